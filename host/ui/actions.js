// The dialog that shows an action's exact effect, and carries it out once that is confirmed.

/** @import { Action, Child } from "./types.js" */

import { asFailure, request } from "./api.js";
import { byId, h, update } from "./dom.js";

const dialog = byId("dialog", HTMLDialogElement);
const effects = byId("effects", HTMLElement);
const reason = byId("reason", HTMLInputElement);
const duration = byId("duration", HTMLSelectElement);
const cancel = byId("cancel", HTMLButtonElement);
const confirm = byId("confirm", HTMLButtonElement);

const TAKES_A_REASON = ["approve", "hold", "block", "rollback", "abortRollout"];
const IS_DRASTIC = ["block", "rollback", "abortRollout"];

/** Counts what the dialog has been asked to show, so that a late answer replaces nothing newer. */
let turn = 0;

/**
 * @param {string} label
 * @param {Action} action
 * @param {() => void} onDone
 */
export function ask(label, action, onDone) {
  const body = () => ({ ...action, reason: reason.value, duration: duration.value || undefined });
  const preview = async () => {
    const own = ++turn;
    confirm.disabled = true;
    try {
      /** @type {{effects: string[], command: string}} */
      const shown = await request("preview", body());
      if (own !== turn) return;
      const lines = shown.effects.map((line) => h("li", line));
      update(
        effects,
        h("h3", "This will happen"),
        h("ul", lines),
        h("h3", "The same from a shell"),
        h("pre", shown.command),
      );
      confirm.disabled = false;
    } catch (error) {
      if (own === turn) finish(problem("This cannot be done", error));
    }
  };
  confirm.onclick = async () => {
    const own = ++turn;
    confirm.disabled = true;
    showFields(false, false);
    update(effects, h("p.faint", "Working…"));
    const result = await request("run", body()).then(
      (/** @type {{lines: string[]}} */ { lines }) => [
        h("h3.good", "Done"),
        h("pre", lines.join("\n")),
      ],
      (error) =>
        problem(
          asFailure(error).status === 0
            ? "It is not known whether this was done"
            : "This has failed",
          error,
        ),
    );
    if (own === turn) finish(result);
    onDone();
  };

  reason.value = duration.value = "";
  duration.onchange = preview;
  showFields(TAKES_A_REASON.includes(action.action), action.action === "hold");
  update(byId("dialog-title", HTMLElement), `${label}?`);
  update(effects, h("p.faint", "Working out what this will do…"));
  update(cancel, "Cancel");
  update(confirm, label);
  confirm.className = IS_DRASTIC.includes(action.action) ? "danger" : "primary";
  confirm.hidden = false;
  dialog.showModal();
  void preview();
}

/**
 * @param {boolean} hasReason
 * @param {boolean} hasDuration
 */
function showFields(hasReason, hasDuration) {
  byId("reason-field", HTMLElement).hidden = !hasReason;
  byId("duration-field", HTMLElement).hidden = !hasDuration;
}

/**
 * @param {string} title
 * @param {unknown} error
 */
function problem(title, error) {
  return [h("h3.bad", title), h("pre", asFailure(error).message)];
}

/** @param {Child} content */
function finish(content) {
  showFields(false, false);
  update(effects, content);
  update(cancel, "Close");
  confirm.hidden = true;
  cancel.focus();
}

cancel.onclick = () => dialog.close();
// Enter in the field for the reason neither confirms nor throws the text away.
dialog.onsubmit = (event) => event.preventDefault();
