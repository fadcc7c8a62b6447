// The plugins of each shard, with their state, grants and errors.

/** @import { Grant, Overview, Plugin, Route } from "../types.js" */

import { h } from "../dom.js";
import { ago, blank, heading, message, nothingMatches, pill } from "../parts.js";
import { matches, sentence, shortDigests } from "../text.js";

/** @type {Record<string, string | undefined>} */
const TONES = { running: "good", off: "idle", refused: "bad" };

/**
 * @param {Overview} overview
 * @param {Route} route
 */
export function pluginsView({ plugins: shards }, route) {
  const all = shards.flatMap(([, plugins]) => plugins);
  const isShown = (/** @type {Plugin} */ own) =>
    matches(route.search, [
      own.name,
      own.state,
      own.lastError,
      ...own.kinds.map(({ kind }) => kind),
    ]);
  const rank = (/** @type {Plugin} */ own) => (own.state === "off" ? 2 : Number(!own.lastError));
  return [
    heading(
      "Plugins",
      `${all.filter((own) => own.state === "running").length} of ${all.length} are running`,
    ),
    shards.length === 0
      ? blank("Only the controller knows its plugins")
      : !all.some(isShown) && nothingMatches(route),
    shards.map(([shard, plugins]) => [
      shards.length > 1 && h("h2.section", `The shard ${shard}`),
      h(
        "div.grid",
        plugins
          .filter(isShown)
          .sort((one, other) => rank(one) - rank(other))
          .map(card),
      ),
    ]),
  ];
}

/** @param {Plugin} plugin */
function card({
  name,
  version,
  digest,
  state,
  kinds,
  gates,
  judgesHealth,
  grants,
  lastError,
  lastErrorTime,
}) {
  const names = (/** @type {{kind: string}[]} */ all) => all.map(({ kind }) => kind).join(", ");
  return h(
    "section.card.plugin",
    h(
      "div.title",
      h("div.grow", h("h2", name), h("div.faint", `${version} ${shortDigests(digest)}`)),
      pill(TONES[state] ?? "busy", sentence(state)),
    ),
    lastError &&
      h(
        state === "off" ? "p.note" : "p.note.bad",
        message(sentence(lastError)),
        " ",
        ago(lastErrorTime),
      ),
    state === "running" &&
      h(
        "dl",
        kinds.length > 0 && [h("dt", "Handles"), h("dd", names(kinds))],
        gates.length > 0 && [h("dt", "Gates"), h("dd", names(gates))],
        judgesHealth && [h("dt", "Judges"), h("dd", "The health of updates")],
        h("dt", "Grants"),
        h("dd", grants.length > 0 ? grants.map(describe) : "None beyond the defaults"),
      ),
  );
}

/** @param {Grant} grant */
function describe({ kind, verbs = [], fields = [], post = [], readIn = [], canStartPods }) {
  const rights = [
    ...verbs,
    ...fields.map((own) => `set ${own}`),
    ...post.map((own) => `post to ${own}`),
    ...readIn.map((own) => `read in ${own}`),
  ];
  return h(
    "div",
    h("strong", kind),
    `: ${rights.join(", ")} `,
    canStartPods && pill("warn", "Can start pods"),
  );
}
