// One object: its explanation, and its timeline.

/** @import { Candidate, Child, Explanation, Row, Status } from "../types.js" */

import { h } from "../dom.js";
import { healthOf, rowsOf } from "../fleet.js";
import {
  actionButton,
  ago,
  blank,
  directiveRow,
  heading,
  healthPill,
  imageName,
  message,
  pill,
  target,
} from "../parts.js";
import { sentence, shortDigests, words } from "../text.js";
import { changeEntry } from "./history.js";

/** The history has these too, and keeps them for longer. */
const EVENTS_IN_THE_HISTORY = ["ImageUpdated", "RolledBack"];

/** @param {Explanation} explanation */
export function objectView(explanation) {
  const { object, plugins, directives } = explanation;
  const relevant = plugins.filter((own) => own.state !== "not followed");
  const hints = plugins.map((own) => `${own.plugin}: ${own.unblock ?? own.state}`);
  const rules = directives.items.filter(
    ({ spec }) => spec.action === "Hold" || plugins.some((own) => concerns(own, spec.images)),
  );
  return [
    heading(
      object.name,
      `${object.kind} in ${object.namespace}`,
      actionButton("Hold", { action: "hold", ...target(object) }),
    ),
    h(
      "div.columns",
      h(
        "div",
        relevant.length === 0 && blank("No plugin follows this object", ...hints),
        relevant.map((status) => card(status, explanation)),
        rules.length > 0 &&
          h("section.card", h("h2", "Holds and blocks"), h("ul.rows", rules.map(directiveRow))),
      ),
      h("section.card", h("h2", "Timeline"), timeline(explanation)),
    ),
  ];
}

/**
 * Whether a block of `images` is about something that the object has or wants.
 * @param {Status} status
 * @param {string[]} [images]
 */
function concerns({ places = [], candidates = [] }, images = []) {
  const digestOrAll = (/** @type {string} */ image) => image.split("@").at(-1) ?? image;
  return [...places, ...candidates].some((own) =>
    images.some((image) => own.image.includes(digestOrAll(image))),
  );
}

/**
 * @param {Status} status
 * @param {Explanation} explanation
 */
function card(status, { earlierImages }) {
  const {
    plugin,
    state,
    since,
    health,
    unblock,
    triggers,
    rules = [],
    policies = [],
    candidates = [],
  } = status;
  const rows = rowsOf(status);
  const reasons = status.reasons.filter((own) =>
    candidates.every(({ why }) => why.message !== own.message),
  );
  const runs = (/** @type {Row} */ { place: { name, image, since } }) =>
    h(
      "div.line",
      h(
        "span.grow",
        h("strong", name),
        " ",
        image ? imageName(image) : "has no image yet",
        " ",
        ago(since),
      ),
      since &&
        earlierImages.length > 0 &&
        actionButton("Roll back", { action: "rollback", ...target(status.object), image }),
    );
  /** @type {[string, Child[]][]} */
  const facts = [
    [
      "Rule",
      rows
        .filter(({ place }) => place.rule)
        .map(({ place }) => h("div", `${place.name} follows `, h("code", place.rule))),
    ],
    [
      "From",
      rules.map(({ origin, key, value }) =>
        h("div", `${sentence(origin)}, `, h("code", `${key}: ${value}`)),
      ),
    ],
    ["Policies", policies.map((name) => h("div", name))],
    ["Runs", rows.map(runs)],
    [
      "Reads",
      triggers.map(({ input, value }) =>
        h(
          "div",
          shortDigests(input),
          h("span.faint", ` → ${shortDigests(value ?? "you may not read it")}`),
        ),
      ),
    ],
    ["Candidates", candidates.map((own) => candidate(own, status))],
    ["Because", reasons.map((own) => h("div", message(own.cause || own.message)))],
    ["Health", [h("div", healthPill(healthOf(status)), health && [" ", message(health.reason)])]],
    ["To move it", unblock ? [h("div", message(sentence(unblock)))] : []],
  ];
  /** @type {Record<string, string | undefined>} */
  const tones = {
    "up to date": "good",
    pending: "busy",
    failed: "bad",
    unhealthy: "bad",
    unknown: "idle",
  };
  return h(
    "section.card",
    h(
      "div.title",
      h("h2.grow", `Followed by ${plugin}`),
      ago(since),
      pill(tones[state] ?? "warn", sentence(state)),
    ),
    h(
      "dl",
      facts.map(([label, lines]) => lines.length > 0 && [h("dt", label), h("dd", lines)]),
    ),
  );
}

/**
 * @param {Candidate} candidate
 * @param {Status} status
 */
function candidate({ image, isRefused, why, checks }, { object }) {
  const looks = {
    passed: ["good", "passed"],
    stopped: isRefused ? ["bad", "refuses"] : ["warn", "waits"],
    "not-reached": ["idle", "later"],
  };
  return h(
    "div.candidate",
    h(
      "div.line",
      h("span.grow", imageName(image)),
      why.reason === "AwaitingApproval" &&
        actionButton("Approve", { action: "approve", ...target(object), image }),
      !isRefused && actionButton("Block", { action: "block", ...target(object), image }),
    ),
    h(
      "ol.line.checks",
      checks.map(({ name, result }) =>
        h("li", pill(looks[result][0], `${sentence(name)}: ${looks[result][1]}`)),
      ),
    ),
    h("div.faint", message(why.cause)),
  );
}

/** @param {Explanation} explanation */
function timeline({ history, events }) {
  const entries = [
    ...history.map((change) => ({ time: change.time ?? "", node: changeEntry(change) })),
    ...events.items
      .filter(({ reason }) => !EVENTS_IN_THE_HISTORY.includes(reason))
      .map(({ time, isWarning, reason, message: text }) => ({
        time: time ?? "",
        node: h(
          isWarning ? "li.warn" : "li.idle",
          h("div.line", h("strong.grow", words(reason)), ago(time)),
          h("div.faint", message(text)),
        ),
      })),
  ].sort((one, other) => other.time.localeCompare(one.time));
  return [
    entries.length === 0
      ? h("p.faint", "Nothing has happened to it yet.")
      : h(
          "ol.timeline",
          entries.map(({ node }) => node),
        ),
    events.error && h("p.faint", `Its Events cannot be listed: ${events.error}`),
  ];
}
