// For each repository: its versions, and which of them runs in each namespace.

/** @import { Overview, Repository, Route, Row, Version } from "../types.js" */

import { element, h } from "../dom.js";
import { groupBy, healthOf, isWaiting, repositories, urgencyOf } from "../fleet.js";
import {
  actionButton,
  blank,
  chip,
  heading,
  healthBar,
  message,
  more,
  nextOf,
  nothingMatches,
  pill,
  scopeOf,
} from "../parts.js";
import { PAGE_SIZE, address, linkTo } from "../route.js";
import { count, words } from "../text.js";

// The repository's own page has the rest.
const MAX_VERSIONS = 6;
const MAX_NAMESPACES = 12;
const MAX_PER_NAMESPACE = 3;

/**
 * @param {Overview} overview
 * @param {Route} route
 */
export function imagesView({ objects }, route) {
  const all = repositories(objects, route.search);
  const followers = [...new Set(all.flatMap((own) => own.rows.map((row) => row.status)))];
  const failed = followers.filter((own) => healthOf(own) === "failed").length;
  const waiting = followers.filter(isWaiting).length - failed;
  const summary = [
    `${count(followers.length, "object")} on ${count(all.length, "repository", "repositories")}`,
    waiting > 0 && `, ${waiting} waiting`,
    failed > 0 && `, ${failed} failed`,
  ];
  const empty = route.search
    ? nothingMatches(route)
    : blank(
        `Nothing follows an image ${scopeOf(route)}`,
        message(
          "To begin, run `kubectl annotate deployment NAME tagwire.dev/follow=digest`, or create an UpdatePolicy.",
        ),
      );
  return [
    heading(
      "What runs where",
      summary,
      actionButton(route.namespace ? "Hold this namespace" : "Hold everything", {
        action: "hold",
        namespace: route.namespace,
      }),
    ),
    all.length === 0 && empty,
    all.slice(0, route.limit).map((own) => card(own, route)),
    more(route, all.length),
  ];
}

/**
 * @param {Repository} repository
 * @param {Route} route
 */
function card({ name, rows, versions }, route) {
  const href = linkTo(route, "images", name);
  const namespaces = groupBy(rows, (row) => row.status.object.namespace);
  if (namespaces.length > MAX_NAMESPACES)
    namespaces.sort(([, one], [, other]) => urgencyOf(other) - urgencyOf(one));
  const rules = [...new Set(rows.map((row) => row.place.rule))].filter(Boolean);
  const slash = name.lastIndexOf("/") + 1;
  return h(
    "section.card.repository",
    h(
      "div.title",
      h(
        "h2",
        element(
          "a",
          { href },
          h("span.faint", name.slice(0, slash)),
          name.slice(slash) || "No image yet",
        ),
      ),
      h("span.faint", rules.length > 2 ? count(rules.length, "rule") : rules.join(" and ")),
    ),
    h(
      "ol.versions",
      versions.slice(0, MAX_VERSIONS).map((version) => versionTile(version, versions)),
      versions.length > MAX_VERSIONS &&
        h("li.rest", element("a", { href }, `${versions.length - MAX_VERSIONS} older`)),
    ),
    h(
      "div.namespaces",
      namespaces.slice(0, MAX_NAMESPACES).map(([namespace, own]) => {
        const within = address({
          view: "images",
          path: [name],
          namespace,
          search: "",
          limit: PAGE_SIZE,
        });
        return namespaceTile(namespace, own, versions, within);
      }),
      namespaces.length > MAX_NAMESPACES &&
        element("a.rest", { href }, `${namespaces.length - MAX_NAMESPACES} more namespaces`),
    ),
  );
}

/**
 * @param {Version} version
 * @param {Version[]} versions
 * @param {...import("../types.js").Child} buttons
 */
export function versionTile({ image, colour, running, wanted, refused }, versions, ...buttons) {
  const hasFailed = running.some(
    (row) => healthOf(row.status) === "failed" && row.status.health?.images.includes(image),
  );
  const refusal = refused[0]?.status.candidates?.find((own) => own.image === image)?.why.reason;
  const facts = [
    running.length > 0 && `runs in ${running.length.toLocaleString("en")}`,
    wanted.length > 0 && `next for ${wanted.length.toLocaleString("en")}`,
    refused.length > 0 && `kept out of ${refused.length.toLocaleString("en")}`,
  ];
  return h(
    `li.version.colour-${colour}${running.length > 0 ? "" : ".absent"}`,
    h(
      "div.line",
      chip(image, versions),
      hasFailed ? pill("bad", "Failed") : refusal && pill("bad", words(refusal)),
    ),
    h("div.faint", facts.filter(Boolean).join(", ")),
    buttons.length > 0 && h("div.buttons", buttons),
  );
}

/**
 * @param {string} namespace
 * @param {Row[]} rows
 * @param {Version[]} versions
 * @param {string} href
 */
function namespaceTile(namespace, rows, versions, href) {
  const rank = (/** @type {string} */ image) => versions.findIndex((own) => own.image === image);
  const running = groupBy(rows, (row) => row.place.image).sort(
    ([one], [other]) => rank(one) - rank(other),
  );
  const waiting = groupBy(
    rows.filter((row) => nextOf(row, versions)),
    ({ next, status }) => `${next?.image} ${(next?.why ?? status.reasons.at(-1))?.reason}`,
  );
  return element(
    `a.namespace${urgencyOf(rows) === 2 ? ".failing" : ""}`,
    { href },
    h("h3", namespace),
    running
      .slice(0, MAX_PER_NAMESPACE)
      .map(([image, own]) =>
        h(
          "div.line",
          chip(image, versions),
          h("span.faint", `× ${own.length.toLocaleString("en")}`),
        ),
      ),
    running.length > MAX_PER_NAMESPACE &&
      h("div.faint", `and ${running.length - MAX_PER_NAMESPACE} older`),
    healthBar(rows),
    waiting
      .slice(0, MAX_PER_NAMESPACE)
      .map(([, [row]]) =>
        h(
          "div.line.upcoming",
          h("span.faint", row.next?.isRefused ? "Not" : "Next"),
          nextOf(row, versions),
        ),
      ),
  );
}
