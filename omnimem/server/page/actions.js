// Pin, correct and forget a record.

import { onRecord } from "./api.js";
import { titleOf } from "./cards.js";
import { modal } from "./dialogs.js";
import { fill, h, icon } from "./dom.js";
import { problem } from "./status.js";

export function pinButton(id, isPinned, errors) {
  const element = h("button", { type: "button", title: "A pinned memory does not age", onclick: toggle });
  const draw = () => {
    element.ariaPressed = String(isPinned);
    return fill(element, icon("pin"), isPinned ? "Pinned" : "Pin");
  };

  async function toggle() {
    const pinned = !isPinned;
    try {
      await onRecord("POST", "record/pin", { id, pinned });
      isPinned = pinned;
      fill(errors);
      draw();
    } catch (error) {
      fill(errors, problem(error));
    }
  }
  return draw();
}

/** Only the fields that were changed are sent, so the others keep their seconds and line ends. */
export function correct(record) {
  const fields = {
    text: h("textarea", { rows: 5, dir: "auto" }, record.text),
    at: h("input", { type: "datetime-local", required: true, value: record.at.slice(0, 16) }),
    speaker: h("input", { value: record.speaker }),
  };
  const before = Object.fromEntries(Object.entries(fields).map(([name, field]) => [name, field.value]));
  // The server reads +00:00 as UTC and converts it, which could move the hour that was typed.
  const offset = record.at.match(/[+-]\d\d:\d\d$/)?.[0].replace("+00:00", "") ?? "";
  return modal({
    title: "Correct this memory",
    content: [
      h("label", "Words", fields.text),
      h("div.pair", h("label", "Time", fields.at), h("label", "Speaker", fields.speaker)),
      h("p.meta", "The present version stays in its history."),
    ],
    verb: "Save",
    action() {
      const values = {
        text: fields.text.value,
        at: fields.at.value + offset,
        speaker: fields.speaker.value.trim() || null,
      };
      const changes = Object.entries(values).filter(([name]) => fields[name].value !== before[name]);
      return onRecord("PATCH", "record", { id: record.id }, Object.fromEntries(changes));
    },
  });
}

export function forget(record) {
  return modal({
    title: "Forget this memory?",
    content: [
      h("blockquote", { dir: "auto" }, titleOf(record)),
      h("p", "Its earlier versions and the facts drawn from it go too. This cannot be undone."),
    ],
    verb: "Forget it",
    isDangerous: true,
    action: () => onRecord("DELETE", "record", { id: record.id }),
  });
}
