// What has changed, newest first.

/** @import { Change, Child, History, Route } from "../types.js" */

import { h } from "../dom.js";
import { groupBy } from "../fleet.js";
import {
  ago,
  blank,
  chip,
  heading,
  message,
  more,
  nothingMatches,
  objectLink,
  pill,
  scopeOf,
} from "../parts.js";
import { count, matches, parse } from "../text.js";

const MAX_NAMED = 8;

/**
 * @param {History} history
 * @param {Route} route
 */
export function historyView({ items }, route) {
  const changes = items.filter(({ object, from, to, actor, cause, failure }) =>
    matches(route.search, [object.namespace, object.name, from, to, actor, cause, failure]),
  );
  // The same change within one hour is one entry.
  const groups = groupBy(changes, ({ object, from, to, time, actor, isRollback, failure }) =>
    JSON.stringify([
      object.namespace,
      from,
      to,
      time?.slice(0, 13),
      actor,
      isRollback,
      Boolean(failure),
    ]),
  );
  const entry = (/** @type {(typeof groups)[0]} */ [, group]) =>
    changeEntry(group[0], [
      h("span.faint", `In ${group[0].object.namespace}:`),
      group.slice(0, MAX_NAMED).map(({ object }) => objectLink(route, object, false)),
      group.length > MAX_NAMED && h("span.faint", `and ${group.length - MAX_NAMED} more`),
    ]);
  return [
    heading(
      "History",
      `${count(changes.length, "change")}. Each object keeps its last five updates.`,
    ),
    changes.length === 0
      ? route.search
        ? nothingMatches(route)
        : blank(`No change is on record ${scopeOf(route)}`)
      : h("section.card", h("ol.timeline", groups.slice(0, route.limit).map(entry))),
    more(route, groups.length),
  ];
}

/**
 * One change in a timeline.
 * @param {Change} change
 * @param {Child} [objects]
 */
export function changeEntry(
  { place, from, to, time, actor, cause, signer, isRollback, failure },
  objects,
) {
  const [tone, label] = isRollback
    ? ["warn", "Rolled back"]
    : failure
      ? ["bad", "Failed"]
      : ["good", "Updated"];
  const name = objects ? parse(to ?? from ?? "").repository : place;
  return h(
    `li.${tone}`,
    h(
      "div.line",
      pill(tone, label),
      h("strong", name),
      from && chip(from),
      h("span.faint", "→"),
      to && chip(to),
      h("span.grow"),
      ago(time),
    ),
    h(
      "div.faint",
      actor && `By ${actor}`,
      cause && [": ", message(cause)],
      signer && `, signed by ${signer}`,
    ),
    failure && h("div.failure", message(failure)),
    objects && h("div.line", objects),
  );
}
