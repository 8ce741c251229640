// Pin, correct and forget a record.

import { get, onRecord } from "./api.js";
import { titleOf } from "./cards.js";
import { modal } from "./dialogs.js";
import { fill, h, icon } from "./dom.js";
import { checkYear, dotted, moment } from "./format.js";
import { report } from "./status.js";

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
      report(errors, error);
    }
  }
  return draw();
}

/**
 * Only the fields that were changed are sent, so the others keep their seconds and line ends.
 * The record is the last of so many versions as `version` says.
 */
export function correct(record, version, onConflict) {
  const fields = {
    text: h("textarea", { rows: 5, dir: "auto" }, record.text),
    at: h("input", { type: "datetime-local", required: true, value: record.at.slice(0, 16) }),
    speaker: h("input", { value: record.speaker }),
  };
  const before = Object.fromEntries(Object.entries(fields).map(([name, field]) => [name, field.value]));
  // The server reads +00:00 as UTC and converts it, which could move the hour that was typed.
  const offset = record.at.match(/[+-]\d\d:\d\d$/)?.[0].replace("+00:00", "") ?? "";
  const isChanged = (name) => fields[name].value !== before[name];
  const theirs = h("div");

  async function showConflict() {
    const versions = await get("record/history", { id: record.id });
    const { at, speaker, text } = versions.at(-1) ?? record;
    version = versions.length;
    onConflict();
    fill(theirs, h("p.meta", dotted("It now reads", moment(at), speaker)), h("blockquote", { dir: "auto" }, text));
    throw new Error("This memory was changed elsewhere meanwhile. Save again to put your changes over that.");
  }

  return modal({
    title: "Correct this memory",
    content: [
      h("label", "Words", fields.text),
      h("div.pair", h("label", "Time", fields.at), h("label", "Speaker", fields.speaker)),
      h("p.meta", "The present version stays in its history."),
      theirs,
    ],
    verb: "Save",
    isEdited: () => Object.keys(fields).some(isChanged),
    async action() {
      if (isChanged("at")) checkYear(fields.at.value);
      if (isChanged("text") && !fields.text.value.trim() && !record.media.length) {
        throw new Error("Without its words nothing would be left of this memory. Give it some, or forget it.");
      }
      const values = {
        text: fields.text.value,
        at: fields.at.value + offset,
        speaker: fields.speaker.value.trim() || null,
      };
      const changes = Object.fromEntries(Object.entries(values).filter(([name]) => isChanged(name)));
      try {
        await onRecord("PATCH", "record", { id: record.id, version }, changes);
      } catch (error) {
        if (error.status !== 409) throw error;
        await showConflict();
      }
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
