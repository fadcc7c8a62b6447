// The followers, arranged by repository and version.

/** @import { Repository, Row, Status, Version } from "./types.js" */

import { matches, parse } from "./text.js";

const COLOURS = 8;
const NATURAL = new Intl.Collator("en", { numeric: true });

/** The states of health, worst first. Without one, no update is being watched. */
export const HEALTH = [
  "failed",
  "unknown",
  "progressing",
  "soaking",
  "healthy",
  "no-evidence",
  "settled",
];

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => string} keyOf
 * @returns {[string, T[]][]}
 */
export function groupBy(items, keyOf) {
  /** @type {Map<string, T[]>} */
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return [...groups];
}

/**
 * @param {Status} status
 * @returns {Row[]}
 */
export function rowsOf(status) {
  return (status.places ?? []).map((place) => {
    const own = (status.candidates ?? []).filter((candidate) => candidate.place === place.name);
    return { status, place, next: own.findLast((candidate) => !candidate.isRefused) ?? own[0] };
  });
}

/** @param {Status} status */
export function healthOf(status) {
  return status.health?.state ?? "settled";
}

/**
 * Whether something keeps it from being up to date.
 * @param {Status} status
 */
export function isWaiting(status) {
  return status.reasons.length > 0 || healthOf(status) === "failed";
}

/**
 * Those that need a person come first.
 * @param {Status[]} objects
 * @param {string} search
 * @returns {Repository[]}
 */
export function repositories(objects, search) {
  const rows = objects.flatMap(rowsOf).filter(({ status, place, next }) => {
    const { namespace, kind, name } = status.object;
    return matches(search, [
      namespace,
      kind,
      name,
      place.name,
      place.image,
      place.rule,
      next?.image,
    ]);
  });
  return groupBy(rows, ({ place, next }) => parse(next?.image ?? place.image).repository)
    .map(([name, own]) => ({ name, rows: own, versions: versionsOf(own), urgency: urgencyOf(own) }))
    .sort((one, other) => other.urgency - one.urgency || NATURAL.compare(one.name, other.name));
}

/** @param {Row[]} rows */
export function urgencyOf(rows) {
  if (rows.some((row) => healthOf(row.status) === "failed")) return 2;
  return Number(rows.some((row) => isWaiting(row.status)));
}

/**
 * @param {Row[]} rows
 * @returns {Version[]}
 */
function versionsOf(rows) {
  /** @type {Map<string, Version>} */
  const versions = new Map();
  const of = (/** @type {string} */ image) => {
    const version = versions.get(image) ?? {
      image,
      colour: 0,
      running: [],
      wanted: [],
      refused: [],
    };
    versions.set(image, version);
    return version;
  };
  for (const row of rows) {
    if (row.place.image) of(row.place.image).running.push(row);
    for (const { image, place, isRefused } of row.status.candidates ?? []) {
      if (place === row.place.name) of(image)[isRefused ? "refused" : "wanted"].push(row);
    }
  }
  // Among the digests of one tag, one that has yet to go in is the newest.
  const arrival = (/** @type {Version} */ own) =>
    own.running[0]?.place.since ?? (own.running[0] ? "" : "9");
  const sorted = [...versions.values()].sort(
    (one, other) =>
      NATURAL.compare(parse(other.image).tag, parse(one.image).tag) ||
      arrival(other).localeCompare(arrival(one)),
  );
  // A version keeps its colour when a newer one comes, unless the two would look alike.
  /** @type {number[]} */
  const taken = [];
  for (const version of sorted.toReversed()) {
    version.colour =
      [...version.image].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 9973, 0) %
      COLOURS;
    while (taken.slice(1 - COLOURS).includes(version.colour))
      version.colour = (version.colour + 1) % COLOURS;
    taken.push(version.colour);
  }
  return sorted;
}
