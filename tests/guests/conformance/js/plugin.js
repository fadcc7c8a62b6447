// The JavaScript guest of the conformance suite. Each object's annotations name a scenario and its
// argument; `../cases/` says what must come of it, in every language.

/** @import { Context, Jobs, KubeObject, Reading, StreamTag, Update, WorkloadKind } from "tagwire" */
import {
  definePlugin,
  derivedName,
  hasLabel,
  ImageReference,
  kinds,
  PermanentError,
  podOf,
  pointer,
  RetryableError,
  workloadsWith,
} from "tagwire";

const SCENARIO = "conformance.example/scenario";
const GATE = "conformance.example/gate";
const HEALTH = "conformance.example/health";
const ARGUMENT = "conformance.example/with";
const RESULT = "conformance.plugin.tagwire.dev/result";

const Service = { apiVersion: "v1", kind: "Service" };
const Widget = { apiVersion: "example.com/v1", kind: "Widget" };
const Zone = { apiVersion: "example.com/v1", kind: "Zone" };

export default definePlugin({
  name: "conformance",
  version: "1.0.0",
  settings: { greeting: "", workloads: /** @type {WorkloadKind[]} */ ([]) },
  handles: [
    { ...Widget, annotations: [SCENARIO] },
    { ...kinds.Deployment, annotations: [SCENARIO] },
    { ...kinds.CronJob, labels: ["conformance.example/*"] },
    { ...kinds.Pod, annotations: [SCENARIO], skipControlled: true, status: true, readOnly: true },
  ],
  gates: [kinds.Deployment, Widget].map((kind) => ({ ...kind, annotations: [GATE] })),
  judges: [{ ...kinds.Deployment, annotations: [HEALTH] }],
  reads: [
    {
      ...kinds.ConfigMap,
      selector: hasLabel("conformance.example/read"),
      namespaces: ["platform"],
    },
    kinds.Namespace,
    { ...Zone, clusterScoped: true },
    { ...Service, watch: false },
  ],
  grants: [
    { ...kinds.ConfigMap, verbs: ["create", "patch", "delete"] },
    { ...Widget, fields: ["/spec/example"] },
    { ...kinds.Deployment, post: ["scale"] },
    { ...kinds.Pod, fields: ["/status/message"] },
  ],
  runsJobs: true,
  notifies: ["team"],
  queries: ["tickets"],
  starts: "unless-openshift",
  retry: "eager",
  eventSource: "conformance",

  describe({ settings: { greeting, workloads } }) {
    if (workloads.length > 0) {
      const { handles } = workloadsWith(workloads);
      return { handles: handles.map((kind) => ({ ...kind, annotations: [SCENARIO] })) };
    }
    if (greeting === "converges") return { converges: true };
    if (greeting === "reuses") return { reusesInstances: true };
    if (greeting === "broken") throw new PermanentError("the greeting is broken");
    if (greeting === "any") return { judgesAnyKind: true };
    return greeting === "off" ? { offBecause: "the greeting is off" } : {};
  },

  index({ metadata: { annotations } }, { triggers, report }) {
    switch (annotations[SCENARIO]) {
      case "dropped":
        return report.warning("Dropped", "it follows nothing");
      case "unindexable":
        throw new PermanentError("it cannot be indexed");
      case "stream-tag":
        return triggers.streamTag(streamTag(annotations[ARGUMENT]));
      default:
        return triggers.itself();
    }
  },

  react(object, context) {
    const { [SCENARIO]: name = "images", [ARGUMENT]: argument = "" } = object.metadata.annotations;
    const result = scenarios[name]({ ...context, object, argument, pod: podOf(object)?.spec });
    if (result !== undefined) {
      context.plan.setField(pointer`/metadata/annotations/${RESULT}`, result);
    }
  },

  gate(object, { plugin, images }, { plan, jobs }) {
    switch (object.metadata.annotations[GATE]) {
      case "allow":
        return { allow: true };
      case "wait": {
        const changes = images.map((it) => `${it.container} ${it.path} ${it.previous} ${it.image}`);
        plan.runAgainAfter(60_000);
        return { wait: `${plugin}: ${changes.join(", ")}` };
      }
      case "refuse":
        for (const { image } of images) {
          if (image.includes(object.metadata.annotations[ARGUMENT])) {
            plan.refuse(image, "it is listed");
          }
        }
        return { allow: true };
      case "job": {
        const { name, state } = warmUp(jobs, images[0].image);
        return state === "succeeded" ? { allow: true } : { wait: `${name} ${state}` };
      }
      default:
        throw new RetryableError("the gate is stuck");
    }
  },

  health(object, update, { inputs, plan }) {
    const { [HEALTH]: scenario, [ARGUMENT]: argument = "" } = object.metadata.annotations;
    switch (scenario) {
      case "progressing":
        plan.runAgainAfter(5_000);
        return { progressing: argument };
      case "healthy":
        return { healthy: showUpdate(update) };
      case "failed":
        return { failed: object.status.message };
      case "inputs": {
        const services = inputs.objects(Service, { team: argument });
        return { healthy: show(services, names) };
      }
      case "delete":
        plan.delete(kinds.ConfigMap, "stuck", { uid: argument });
        return { progressing: "it is being deleted" };
      case "error":
        throw new RetryableError(argument);
      default:
        return { noEvidence: "nothing runs" };
    }
  },
});

/** @param {Update} update */
function showUpdate({ since, healthySince, isRollback, mayDelete, images }) {
  const parts = [since.getTime(), healthySince?.getTime() ?? "-"];
  if (isRollback) parts.push("rollback");
  if (mayDelete) parts.push("deleting");
  parts.push(...images.map((it) => `${it.container} ${it.path} ${it.previous} ${it.image}`));
  return `[${parts.join(", ")}]`;
}

/**
 * Any text that a scenario returns is written to the object.
 *
 * @typedef {{ greeting: string, workloads: WorkloadKind[] }} Settings
 * @typedef {{ object: KubeObject, argument: string, pod?: object }} Subject
 * @type {Record<string, (call: Context<Settings> & Subject) => string | void>}
 */
const scenarios = {
  context: ({ settings, now, failedAttempts }) =>
    `${settings.greeting} ${now.getTime()} ${failedAttempts}`,

  identity({ object: { apiVersion, kind, metadata } }) {
    const { namespace, name, uid, labels } = metadata;
    return [apiVersion, kind, namespace, name, uid, labels.team ?? "none"].join(" ");
  },

  references: ({ argument }) => argument.split("\n").map(takeApart).join(", "),

  "stream-tag": ({ argument, inputs }) =>
    show(inputs.streamTag(streamTag(argument)), (tag) =>
      [tag.image, tag.id, tag.source, tag.namespace, tag.name, tag.repository].join(" "),
    ),

  object: ({ argument, inputs }) =>
    show(inputs.object(kinds.ConfigMap, argument), ({ data }) => data.value),

  "on-demand": ({ argument, inputs }) =>
    show(inputs.object(Service, argument), ({ metadata }) => metadata.name),

  objects: ({ argument, inputs }) =>
    show(inputs.objects(kinds.ConfigMap, { team: argument }), names),

  "object-in": ({ argument, inputs }) =>
    show(inputs.objectIn(argument, kinds.ConfigMap, "shared"), ({ data }) => data.value),

  "objects-in": ({ argument, inputs }) =>
    show(inputs.objectsIn(argument, kinds.ConfigMap, { team: "all" }), names),

  namespace: ({ object: { metadata }, inputs }) =>
    show(inputs.object(kinds.Namespace, metadata.namespace ?? ""), (it) => it.metadata.labels.tier),

  zones: ({ inputs }) => show(inputs.objects(Zone), names),

  "derived-name": ({ argument }) => derivedName(argument, "deploy"),

  workload({ object, settings }) {
    const containers = workloadsWith(settings.workloads).podOf(object)?.containers ?? [];
    return containers.map(({ imagePath }) => imagePath).join(", ");
  },

  best({ argument, inputs, plan, report }) {
    const best = inputs.bestImage(argument.split("\n"));
    if (typeof best === "string") report.waiting(`the best is ${best}`);
    else plan.setImage("/spec/example/image", best);
  },

  digest: ({ argument, pod, inputs }) =>
    show(inputs.digest(argument, { ...access(pod), intervalMs: 5000, allowStale: true }), String),

  "fresh-digest": ({ argument, pod, inputs }) => show(inputs.digest(argument, access(pod)), String),

  tags({ argument, pod, inputs }) {
    const shortlist = { rule: "text:.", form: "*" };
    const options = { ...access(pod), poll: false, round: 7, shortlist, allowStale: true };
    return show(inputs.tags(argument, options), (tags) => tags.join(", "));
  },

  pushes: ({ argument, pod, inputs }) =>
    show(inputs.pushes(argument, access(pod)), (pushes) =>
      pushes.map(({ tag, digest, at }) => `${tag} ${digest} ${at.getTime()}`).join(", "),
    ),

  http({ object, argument, inputs }) {
    const options = { query: { for: object.metadata.name }, intervalMs: 60_000, allowStale: true };
    return show(inputs.httpGet("tickets", argument, options), String);
  },

  notice({ object, argument, report }) {
    report.notify(argument, "it waits", { data: { name: object.metadata.name } });
  },

  attestations: ({ argument, pod, inputs }) =>
    show(inputs.attestations(argument, "urn:review", access(pod)), (found) =>
      found
        .map((own) => `${own.predicateType} ${own.signer} ${JSON.stringify(own.predicate)}`)
        .join(", "),
    ),

  facts: ({ argument, pod, inputs }) =>
    show(inputs.facts(argument, access(pod)), (facts) => {
      const texts = [facts.labels, facts.annotations].flatMap(Object.entries);
      return [
        facts.digest,
        facts.created?.getTime() ?? "-",
        facts.size,
        ...facts.platforms,
        ...texts.map(([key, value]) => `${key}=${value}`),
        ...(facts.empty ? ["empty"] : []),
        ...(facts.truncated ? ["truncated"] : []),
      ].join(", ");
    }),

  candidates({ argument, inputs, plan, report }) {
    for (const image of argument.split("\n")) {
      const objection = inputs.objection(image);
      if (!objection) return plan.setImage("/spec/example/image", image);
      report.waiting(`told ${objection.reason}: ${objection.message}`);
      if (!objection.tryNext) return;
    }
  },

  images({ object, argument, inputs, plan }) {
    const tag = inputs.imageOf("web:prod");
    if (!tag) return;
    for (const { imagePath, isInit } of podOf(object)?.containers ?? []) {
      plan.setImage(imagePath, tag.image, { because: isInit ? "init" : "main" });
    }
    plan.notify("team", argument, { data: { name: object.metadata.name } });
  },

  fields({ argument, plan }) {
    plan.setField(pointer`/spec/example/${"a/b~c"}/deep`, [1, true, argument]);
    plan.removeField("/spec/example/old");
  },

  status: ({ object, plan }) => plan.setField("/status/message", `it is ${object.status.phase}`),

  requests({ object, argument, plan }) {
    if (!(RESULT in object.metadata.annotations)) {
      plan.create(configMap("created"));
      plan.patch(kinds.ConfigMap, "patched", { data: { value: "new" } });
      plan.delete(kinds.ConfigMap, "deleted", { uid: argument });
    }
    return "done";
  },

  post({ object, plan }) {
    if (!(RESULT in object.metadata.annotations)) plan.post("scale", { spec: { replicas: 3 } });
    return "done";
  },

  answers({ plan }) {
    const regarding = { ...kinds.ConfigMap, name: "two", uid: "" };
    plan.create(configMap("one"), {
      answers: [
        { code: 409, messageContains: "terminating", means: "failure" },
        { code: 409, means: "success" },
        { code: 403, messageContains: "quota", means: "wait", because: "there is no room" },
      ],
      failureEvents: [{ reason: "NoOne", message: "One is missing", regarding }],
      independent: true,
      permanent: true,
    });
    plan.create(configMap("two"), {
      answers: [{ code: 409, means: "success" }],
      independent: true,
    });
  },

  uses: ({ argument: image, pod, plan }) =>
    plan.setField("/spec/example/image", image, { uses: [{ image, pod }] }),

  approval({ argument, plan }) {
    plan.setField("/spec/example/image", argument, { uses: [{ image: argument }] });
    plan.requireApproval();
  },

  pull: ({ argument, pod, plan }) => plan.pull(argument, { pod }),

  events({ argument, inputs, plan, report }) {
    const regarding = { ...kinds.ConfigMap, name: "other", uid: "uid-of-other" };
    plan.event({ reason: "Announced", message: argument });
    plan.event({ type: "Warning", reason: "Elsewhere", message: "on another object", regarding });
    report.warning("Standing", "a standing fault");
    report.waiting("a standing wait");
    plan.runAgainAfter(90_000);
    inputs.object(kinds.ConfigMap, "wanted").orWarn();
  },

  job({ argument, jobs }) {
    const { name, state } = warmUp(jobs, argument);
    return `${name} ${state}`;
  },

  ungranted: ({ plan }) => plan.setField("/spec/replicas", 0),

  retryable({ argument }) {
    throw new RetryableError(argument);
  },

  permanent({ argument }) {
    throw new PermanentError(argument);
  },

  crash({ argument }) {
    throw new Error(argument);
  },
};

/**
 * @param {Jobs} jobs
 * @param {string} image
 */
function warmUp(jobs, image) {
  const pod = { restartPolicy: "Never", containers: [{ name: "job", image }] };
  return jobs.oncePerImage({ task: "warm-up", image, spec: { template: { spec: pod } } });
}

/** @param {object | undefined} pod */
function access(pod) {
  return { pod, pullSecrets: ["first"] };
}

/** @param {string} name */
function configMap(name) {
  return { ...kinds.ConfigMap, metadata: { name }, data: { value: "new" } };
}

/**
 * @param {string} text `STREAM:TAG`, `NAMESPACE/STREAM:TAG` or `REPOSITORY TAG`.
 * @returns {StreamTag}
 */
function streamTag(text) {
  const [repository, tag] = text.split(" ");
  return tag ? { repository, tag } : text;
}

/** @param {KubeObject[]} objects */
function names(objects) {
  return objects.map(({ metadata }) => metadata.name).join(", ");
}

/** @param {string} text */
function takeApart(text) {
  const image = ImageReference.parse(text);
  if (!image) return "invalid";
  const { registry, path, tag = "-", digest } = image;
  const retagged = image.withTag("new");
  const rebuilt = digest ? retagged.withDigest(digest) : retagged;
  return `${registry} ${path} ${tag} ${digest ? "pinned" : "-"} ${rebuilt}`;
}

/**
 * @template T
 * @param {Reading<T>} reading
 * @param {(value: T) => string} showValue
 */
function show(reading, showValue) {
  switch (reading.state) {
    case "present":
      return showValue(reading.value) + (reading.stale ? ` stale ${reading.stale.reason}` : "");
    case "absent":
      return "absent";
    case "unknown":
      return `unknown ${reading.reason}`;
  }
}
