/** @import { Kind } from "./kinds.js" */
import { jobLabel } from "./job.js";
import { kinds } from "./kinds.js";

/**
 * What a plugin needs from the host.
 *
 * @typedef {object} Description
 * @property {readonly Handled[]} [handles] The kinds whose objects reach `index` and `react`.
 * @property {readonly Filter[]} [gates] The kinds whose new images must pass `gate`.
 * @property {readonly Filter[]} [judges] The kinds whose updates `health` judges.
 * @property {boolean} [judgesAnyKind] `health` judges every kind that `judges` does not name, too.
 * @property {readonly Read[]} [reads] The kinds that `inputs` may be asked for.
 * @property {readonly Grant[]} [grants] What the plan needs beyond the defaults.
 * @property {readonly string[]} [notifies] The endpoints that the operator must name in
 *   `NAME.yaml`, for `plan.notify`.
 * @property {readonly string[]} [queries] Those that it must have with `read: true`, for
 *   `inputs.httpGet`.
 * @property {boolean} [runsJobs] Adds the read and the grant that `jobs.oncePerImage` needs.
 * @property {"always" | "unless-openshift" | "when-enabled" | "never-on-openshift"} [starts] When
 *   the plugin runs. `enabled` in `NAME.yaml` overrides all but the last.
 * @property {string} [offBecause] Keeps the plugin from starting, for a reason that the host logs.
 * @property {boolean} [converges] A plan that has gone through leaves nothing more to do, so its
 *   write causes no call.
 * @property {boolean} [reusesInstances] Lets a call run in an instance that has served the same
 *   namespace, which is much cheaper. It may find what an earlier call has left in a variable.
 * @property {"steady" | "eager"} [retry] The waits after failures: from 1 s to 30 s, or from 5 ms
 *   to 1000 s with 10 retries a second for the whole plugin.
 * @property {string} [eventSource] The `source.component` of its Events; by default `tagwire`.
 */

/**
 * The host skips an object, with no call, unless it has one of the keys that are listed. A final
 * `*` makes a key a prefix. With neither list, every object passes.
 *
 * @typedef {Kind & {
 *   annotations?: string[],
 *   labels?: string[],
 *   skipControlled?: boolean,
 * }} Filter
 */

/**
 * With `status: true` the plugin sees the status, reacts to it and may write to it. With
 * `readOnly: true` it changes nothing else, so the host needs no right to.
 *
 * @typedef {Filter & { status?: boolean, readOnly?: boolean }} Handled
 */

/**
 * The host keeps every match of `selector` in memory, so make it narrow. With `watch: false` it
 * keeps none: each read by name asks the API server, and a change wakes nobody. Only `health` can
 * then use `inputs.objects`, and it gets the 100 newest.
 *
 * `namespaces` are those for `inputs.objectIn` and `inputs.objectsIn`, which the operator must grant.
 * A cluster-scoped kind needs `clusterScoped`, unless it is one of Kubernetes' own.
 *
 * @typedef {Kind & {
 *   selector?: LabelSelector,
 *   watch?: boolean,
 *   namespaces?: string[],
 *   clusterScoped?: boolean,
 * }} Read
 */

/**
 * @typedef {object} LabelSelector
 * @property {Record<string, string>} [matchLabels]
 * @property {{
 *   key: string,
 *   operator: "In" | "NotIn" | "Exists" | "DoesNotExist",
 *   values?: string[],
 * }[]} [matchExpressions]
 */

/**
 * `verbs` act on other objects of the kind. `fields`, in which `*` is any one key, and the
 * subresources in `post` are those of the object reacted to.
 *
 * @typedef {Kind & {
 *   verbs?: ("create" | "patch" | "delete")[],
 *   fields?: string[],
 *   post?: string[],
 * }} Grant
 */

/**
 * Selects the objects that have this label, whatever its value.
 *
 * @param {string} key
 * @returns {LabelSelector}
 */
export function hasLabel(key) {
  return { matchExpressions: [{ key, operator: "Exists" }] };
}

/** @param {Description & { name: string, version: string }} description */
export function encodeDescription({ runsJobs, ...description }) {
  if (runsJobs) {
    const selector = hasLabel(jobLabel(description.name));
    description.reads = [...(description.reads ?? []), { ...kinds.Job, selector }];
    description.grants = [...(description.grants ?? []), { ...kinds.Job, verbs: ["create"] }];
  }
  return JSON.stringify(description);
}
