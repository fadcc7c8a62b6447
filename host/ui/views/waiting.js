// What is waiting and why, and the holds and blocks that are in force.

/** @import { Candidate, Overview, Route, Status } from "../types.js" */

import { element, h } from "../dom.js";
import { groupBy, healthOf, isWaiting } from "../fleet.js";
import {
  actionButton,
  ago,
  blank,
  directiveRow,
  heading,
  imageName,
  message,
  more,
  nothingMatches,
  objectLink,
  pill,
  scopeOf,
  target,
} from "../parts.js";
import { linkTo } from "../route.js";
import { count, matches, sentence, words } from "../text.js";

const MAX_NAMED = 12;

/**
 * One reason why one object is not up to date.
 * @typedef {{status: Status, reason: string, cause: string, image?: string, tone: string}} Item
 */

/**
 * @param {Overview} overview
 * @param {Route} route
 */
export function waitingView({ objects, directives, controllerError }, route) {
  const items = objects
    .filter(isWaiting)
    .flatMap(itemsOf)
    .filter(({ status: { object }, reason, cause, image }) =>
      matches(route.search, [object.namespace, object.name, reason, words(reason), cause, image]),
    );
  // The cause of a failure names a pod, so failures are grouped by their image alone.
  const groups = groupBy(items, ({ status, reason, cause, image }) =>
    JSON.stringify([status.object.namespace, reason, image, reason === "UpdateFailed" || cause]),
  )
    .map(([, group]) => group)
    .sort(([one], [other]) => rank(one) - rank(other));
  const rules = directives.items.filter(({ covers, spec }) =>
    matches(route.search, [covers, spec.action, spec.reason, spec.createdBy]),
  );

  let empty = blank(
    `Nothing is waiting ${scopeOf(route)}`,
    "Every follower has the newest image that its rule allows.",
  );
  if (controllerError) empty = blank("Only the controller knows what is waiting");
  else if (route.search) empty = nothingMatches(route);
  return [
    heading(
      "Waiting",
      `${count(new Set(items.map((own) => own.status)).size, "object")}, for ${count(groups.length, "reason")}`,
    ),
    groups.length === 0 && empty,
    groups.slice(0, route.limit).map((group) => card(group, route)),
    (rules.length > 0 || directives.error) && [
      h("h2.section", "Holds and blocks"),
      h(
        "section.card",
        directives.error
          ? h("p.faint", `They cannot be listed: ${directives.error}`)
          : h("ul.rows", rules.slice(0, route.limit).map(directiveRow)),
      ),
    ],
    more(route, Math.max(groups.length, rules.length)),
  ];
}

/**
 * @param {Status} status
 * @returns {Item[]}
 */
function itemsOf(status) {
  const { health, reasons, candidates = [] } = status;
  const stopped = (/** @type {Candidate} */ { why, image, isRefused }) => ({
    status,
    ...why,
    image,
    tone: isRefused ? "bad" : "warn",
  });
  /** @type {Item[]} */
  const items = candidates.map(stopped);
  if (items.length === 0)
    items.push(...reasons.slice(-1).map((why) => ({ status, ...why, tone: "warn" })));
  if (health && healthOf(status) === "failed") {
    items.push({
      status,
      reason: "UpdateFailed",
      cause: health.reason,
      image: health.images[0],
      tone: "bad",
    });
  }
  return items;
}

/**
 * What a person must act on comes first.
 * @param {Item} item
 */
function rank({ reason, tone }) {
  return [reason === "UpdateFailed", reason === "AwaitingApproval", tone === "warn", true].indexOf(
    true,
  );
}

/**
 * @param {Item[]} group
 * @param {Route} route
 */
function card(group, route) {
  const [{ status, reason, cause, image, tone }] = group;
  const members = [...new Set(group.map((own) => own.status))];
  const { namespace } = status.object;
  const scope = members.length === 1 ? target(status.object) : { namespace };
  const since = members.flatMap((own) => own.since ?? own.health?.updated ?? []).sort()[0];
  const hasRollout = ["AwaitingWave", "RolloutHalted"].includes(reason);
  return h(
    "section.card.waiting",
    h(
      "div.title",
      pill(tone, words(reason)),
      h("h2.grow", `${count(members.length, "object")} in ${namespace} `, ago(since)),
      h(
        "div.buttons",
        reason === "AwaitingApproval" &&
          actionButton("Approve", { action: "approve", ...scope, image }),
        reason === "UpdateFailed" &&
          actionButton("Roll back", { action: "rollback", ...scope, image }),
        hasRollout && element("a.button", { href: linkTo(route, "rollouts") }, "See the rollout"),
        image && tone === "warn" && actionButton("Block", { action: "block", ...scope, image }),
        members.length === 1 &&
          reason !== "Held" &&
          actionButton("Hold", { action: "hold", ...scope }),
      ),
    ),
    image && !cause.includes(image) && h("p", imageName(image)),
    h("p", message(sentence(cause))),
    h(
      "p.line",
      members.slice(0, MAX_NAMED).map((own) => objectLink(route, own.object, false)),
      members.length > MAX_NAMED && h("span.faint", `and ${members.length - MAX_NAMED} more`),
    ),
  );
}
