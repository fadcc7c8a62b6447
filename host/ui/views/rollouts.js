// The rollouts, each with its waves.

/** @import { Overview, Rollout, Route } from "../types.js" */

import { element, h } from "../dom.js";
import {
  actionButton,
  ago,
  blank,
  heading,
  imageName,
  message,
  more,
  nothingMatches,
  pill,
  scopeOf,
} from "../parts.js";
import { linkTo } from "../route.js";
import { count, matches, sentence, words } from "../text.js";

const MAX_MEMBERS = 8;

/** @type {Record<string, string | undefined>} Of phases, and of the states of members. */
const TONES = {
  Progressing: "busy",
  Updating: "busy",
  Complete: "good",
  Healthy: "good",
  Failed: "bad",
  Aborted: "bad",
};

/** @param {Rollout} rollout */
export function isActive({ status }) {
  return ["Pending", "Progressing"].includes(status.phase);
}

/** @param {Rollout} rollout */
function isHalted({ status }) {
  return TONES[status.phase] === "bad";
}

/**
 * @param {Overview} overview
 * @param {Route} route
 */
export function rolloutsView({ rollouts }, route) {
  const all = rollouts.items
    .filter(({ object, spec, status }) =>
      matches(route.search, [object.namespace, spec.policy, spec.image, status.phase]),
    )
    .sort(
      (one, other) =>
        Number(isActive(other)) - Number(isActive(one)) ||
        Number(isHalted(other)) - Number(isHalted(one)) ||
        (other.status.since ?? "").localeCompare(one.status.since ?? ""),
    );
  let empty = blank(
    `There is no rollout ${scopeOf(route)}`,
    message("A policy with `rollout` sends each new image out in waves."),
  );
  if (rollouts.error) empty = blank("The rollouts cannot be listed", sentence(rollouts.error));
  else if (route.search) empty = nothingMatches(route);
  return [
    heading("Rollouts", `${all.filter(isActive).length} going on, ${all.length} in all`),
    all.length === 0 && empty,
    all.slice(0, route.limit).map((own) => card(own, route)),
    more(route, all.length),
  ];
}

/**
 * @param {Rollout} rollout
 * @param {Route} route
 */
function card(rollout, route) {
  const {
    object: { namespace, name },
    spec,
    status,
  } = rollout;
  const { phase, total, updated, healthy } = status;
  const canGoBack = isHalted(rollout) && !status.rollsBack && updated > 0;
  const parts = {
    good: healthy,
    [isHalted(rollout) ? "bad" : "busy"]: updated - healthy,
    empty: total - updated,
  };
  return h(
    "section.card.rollout",
    h(
      "div.title",
      h(
        "div.grow",
        h("h2", imageName(spec.image)),
        h(
          "div.faint",
          `Policy ${spec.policy} ${namespace ? `in ${namespace}` : "of the cluster"}, begun `,
          ago(status.since),
        ),
      ),
      status.isStalled && pill("warn", "Stalled"),
      pill(TONES[phase] ?? "idle", phase),
      (isActive(rollout) || canGoBack) &&
        actionButton(isHalted(rollout) ? "Roll back" : "Abort and roll back", {
          action: "abortRollout",
          namespace,
          name,
        }),
      isHalted(rollout) && actionButton("Resume", { action: "resumeRollout", namespace, name }),
    ),
    h(
      "div.health",
      h(
        "div.meter",
        Object.entries(parts).map(
          ([tone, number]) => number > 0 && element(`span.${tone}`, { grow: number }),
        ),
      ),
      h("span.faint", `${healthy} healthy and ${updated} updated, of ${total}`),
    ),
    h(
      "ol.waves",
      Array.from({ length: Math.min(status.waves, 21) }, (_, index) =>
        wave(index + 1, rollout, route),
      ),
    ),
    status.message &&
      h(
        isHalted(rollout) ? "p.note.bad" : "p.note",
        status.failedOn && `${status.failedOn}: `,
        message(status.failedOn ? status.message : sentence(status.message)),
      ),
  );
}

/**
 * @param {number} number
 * @param {Rollout} rollout
 * @param {Route} route
 */
function wave(number, rollout, route) {
  const { phase, wave: current, waves, total, members } = rollout.status;
  const placed = members.filter((own) => own.state !== "Skipped");
  const own = placed.filter((member) => member.wave === number);
  let [tone, label] = ["idle", isActive(rollout) ? "To come" : "Not reached"];
  if (number < current || phase === "Complete") [tone, label] = ["good", "Passed"];
  else if (number === current)
    [tone, label] = isActive(rollout) ? ["busy", "Under way"] : [TONES[phase] ?? "idle", phase];

  const member = (/** @type {typeof own[0]} */ { object, state }) => {
    const path = object.split("/");
    const attributes = {
      href: linkTo(route, "objects", ...path),
      title: `${object}: ${words(state)}`,
    };
    return element(`a.pill.${TONES[state] ?? "idle"}`, attributes, path.at(-1));
  };
  // The last wave takes all that are left, and so lists nobody.
  const rest =
    number === current || phase === "Complete"
      ? count(total - placed.length, "object")
      : "All the rest";
  return h(
    `li.wave.${tone}`,
    h("div.line", h("h3", `Wave ${number}`), h("span.state", label)),
    h(
      "div.line",
      own.slice(0, MAX_MEMBERS).map(member),
      own.length > MAX_MEMBERS && h("span.faint", `and ${own.length - MAX_MEMBERS} more`),
      own.length === 0 && number === waves && h("span.faint", rest),
    ),
  );
}
