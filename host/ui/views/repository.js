// One repository: what can be done about each version, and each container that follows it.

/** @import { Overview, Route, Row, Version } from "../types.js" */

import { h } from "../dom.js";
import { healthOf, repositories, urgencyOf } from "../fleet.js";
import {
  actionButton,
  ago,
  blank,
  chip,
  heading,
  healthPill,
  more,
  nextOf,
  nothingMatches,
  objectLink,
  scopeOf,
  table,
} from "../parts.js";
import { count } from "../text.js";
import { versionTile } from "./images.js";

/**
 * @param {Overview} overview
 * @param {Route} route
 */
export function repositoryView({ objects }, route) {
  const name = route.path.join("/");
  const repository = repositories(objects, route.search).find((own) => own.name === name);
  if (!repository) {
    return [
      heading(name, ""),
      route.search
        ? nothingMatches(route)
        : blank(`Nothing follows this repository ${scopeOf(route)}`),
    ];
  }
  const { rows, versions } = repository;
  const cells = (/** @type {Row} */ row) => [
    [
      objectLink(route, row.status.object),
      h("div.faint", `${row.status.object.kind}, ${row.place.name}`),
    ],
    chip(row.place.image, versions),
    h("code", row.place.rule),
    ago(row.place.since),
    healthPill(healthOf(row.status)),
    nextOf(row, versions),
  ];
  const sorted = rows.toSorted((one, other) => urgencyOf([other]) - urgencyOf([one]));
  return [
    heading(name, `${count(rows.length, "container")}, ${count(versions.length, "version")}`),
    h(
      "ol.versions",
      versions.slice(0, route.limit).map((own) => versionTile(own, versions, buttons(own, route))),
    ),
    h(
      "section.card",
      table(
        ["Object", "Runs", "Rule", "Since", "Health", "Next"],
        sorted.slice(0, route.limit).map(cells),
      ),
    ),
    more(route, Math.max(rows.length, versions.length)),
  ];
}

/**
 * @param {Version} version
 * @param {Route} route
 */
function buttons({ image, running, wanted, refused }, { namespace }) {
  const awaitsApproval = wanted.some(
    ({ next }) => next?.image === image && next.why.reason === "AwaitingApproval",
  );
  return [
    awaitsApproval && actionButton("Approve", { action: "approve", namespace, image }),
    running.some((row) => row.place.since) &&
      actionButton("Roll back", { action: "rollback", namespace, image }),
    (refused.length === 0 || running.length + wanted.length > 0) &&
      actionButton("Block", { action: "block", namespace, image }),
  ];
}
