// The pieces that several views are made of.

/** @import { Action, Child, Directive, Key, Route, Row, Version } from "./types.js" */

import { element, h } from "./dom.js";
import { HEALTH, groupBy, healthOf } from "./fleet.js";
import { PAGE_SIZE, address, argumentOf, linkTo } from "./route.js";
import { age, count, parse, shortDigests, words } from "./text.js";

/** @type {Record<string, [tone: string, label: string]>} */
const HEALTH_LOOKS = {
  failed: ["bad", "Failed"],
  unknown: ["warn", "Unknown"],
  progressing: ["busy", "Progressing"],
  soaking: ["busy", "Soaking"],
  healthy: ["good", "Healthy"],
  "no-evidence": ["idle", "No evidence"],
  settled: ["idle", "No recent update"],
};

/**
 * @param {string} tone
 * @param {...Child} content
 */
export function pill(tone, ...content) {
  return h(`span.pill.${tone}`, content);
}

/** @param {string} state */
export function healthPill(state) {
  const [tone, label] = HEALTH_LOOKS[state] ?? HEALTH_LOOKS.unknown;
  return pill(tone, label);
}

/**
 * How the health of `rows` divides, as a bar and in words.
 * @param {Row[]} rows
 */
export function healthBar(rows) {
  const groups = new Map(groupBy(rows, (row) => healthOf(row.status)));
  const parts = HEALTH.filter((state) => groups.has(state)).map((state) => {
    const [tone, label] = HEALTH_LOOKS[state];
    return { tone, label: label.toLowerCase(), number: groups.get(state)?.length ?? 0 };
  });
  const text = parts.map(
    ({ label, number }) =>
      `${number.toLocaleString("en")} ${label === "no recent update" ? "with " : ""}${label}`,
  );
  return h(
    "div.health",
    h(
      "div.meter",
      parts.map(({ tone, number }) => element(`span.${tone}`, { grow: number })),
    ),
    h("span.faint", text.join(", ")),
  );
}

/**
 * The tag and the short digest of an image, in the colour of its version.
 * @param {string} image
 * @param {Version[]} [versions]
 */
export function chip(image, versions = []) {
  if (!image) return h("span.faint", "no image yet");
  const { tag, digits } = parse(image);
  const colour = versions.find((own) => own.image === image)?.colour;
  const label = tag || digits ? [tag, digits && h(tag ? "small" : "span", digits)] : "latest";
  return element(
    `span.chip${colour === undefined ? "" : `.colour-${colour}`}`,
    { title: image },
    label,
  );
}

/**
 * A whole image, with a short digest.
 * @param {string} image
 */
export function imageName(image) {
  return element("code.image", { title: image }, shortDigests(image));
}

/**
 * A message of tagwire's, in which commands stand between backticks.
 * @param {string} text
 */
export function message(text) {
  return text
    .split("`")
    .map((part, index) => (index % 2 ? h("code.command", part) : shortDigests(part)));
}

/**
 * @param {Route} route
 * @param {Key} key
 */
export function objectLink(route, key, withNamespace = true) {
  const href = linkTo(route, "objects", key.namespace, ...argumentOf(key).split("/"));
  const title = `${key.kind} ${key.namespace}/${key.name}`;
  return element(
    "a.object",
    { href, title },
    withNamespace && h("span.faint", `${key.namespace}/`),
    key.name,
  );
}

/**
 * A button that asks for confirmation, and then acts.
 * @param {string} label
 * @param {Action} action
 */
export function actionButton(label, action) {
  const tone = action.action === "approve" ? ".primary" : "";
  return element(`button${tone}`, { type: "button", "data-action": JSON.stringify(action) }, label);
}

/**
 * The part of an action that says which object it is for.
 * @param {Key} key
 */
export function target(key) {
  return { namespace: key.namespace, object: argumentOf(key) };
}

/** @param {string | null | undefined} time */
export function ago(time) {
  return (
    time &&
    element(
      "time.faint",
      { datetime: time, title: new Date(time).toLocaleString() },
      `${age(time)} ago`,
    )
  );
}

/**
 * What is next for a container, and why it has not gone in.
 * @param {Row} row
 * @param {Version[]} versions
 */
export function nextOf({ next, status }, versions) {
  const why = next?.why ?? (status.candidates ? undefined : status.reasons.at(-1));
  return (
    why &&
    h(
      "span.next",
      next && chip(next.image, versions),
      pill(next?.isRefused ? "bad" : "warn", words(why.reason)),
    )
  );
}

/**
 * A hold or a block, with the button that lifts it.
 * @param {Directive} directive
 */
export function directiveRow({ object, covers, created, spec }) {
  const isHold = spec.action === "Hold";
  const until = spec.until && `until ${new Date(spec.until).toLocaleString()}`;
  const details = [
    spec.reason && `“${spec.reason}”`,
    spec.createdBy && `by ${spec.createdBy}`,
    until,
  ];
  return h(
    "li.row",
    pill(isHold ? "warn" : "bad", spec.action),
    h(
      "div.grow",
      h("div", shortDigests(covers)),
      h("div.faint", shortDigests(details.filter(Boolean).join(" ")), " ", ago(created)),
    ),
    actionButton(isHold ? "Resume" : "Unblock", {
      action: "lift",
      namespace: object.namespace,
      name: object.name,
    }),
  );
}

/**
 * @param {string} title
 * @param {Child} summary
 * @param {...Child} actions
 */
export function heading(title, summary, ...actions) {
  return h(
    "div.heading",
    h("div.grow", h("h1", title), h("p.faint", summary)),
    h("div.buttons", actions),
  );
}

/**
 * What a view shows in place of its content.
 * @param {string} title
 * @param {...Child} explanation
 */
export function blank(title, ...explanation) {
  return h(
    "section.blank",
    h("h2", title),
    explanation.map((line) => h("p", line)),
  );
}

/** @param {Route} route */
export function nothingMatches({ search }) {
  return blank("Nothing matches", `Nothing here has all the words of “${search}”.`);
}

/** @param {Route} route */
export function scopeOf({ namespace }) {
  return namespace ? `in ${namespace}` : "in any namespace";
}

/**
 * A link to more of a list that has `total` items, if not all are shown.
 * @param {Route} route
 * @param {number} total
 */
export function more(route, total) {
  const href = address({ ...route, limit: Math.max(route.limit, PAGE_SIZE) * 4 });
  return (
    total > route.limit &&
    element("a.more", { href }, `Show more of the ${count(total - route.limit, "other")}`)
  );
}

/**
 * On a narrow screen, each row becomes a list of labelled cells.
 * @param {string[]} header
 * @param {Child[][]} rows
 */
export function table(header, rows) {
  const cell = (/** @type {Child} */ content, /** @type {number} */ column) =>
    element("td", { "data-label": header[column] }, content);
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        header.map((name) => element("th", { scope: "col" }, name)),
      ),
    ),
    h(
      "tbody",
      rows.map((row) => h("tr", row.map(cell))),
    ),
  );
}
