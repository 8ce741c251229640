// Pin, correct and forget records.

import { get, onRecord, post } from "./api.js";
import { titleOf } from "./cards.js";
import { modal } from "./dialogs.js";
import { fill, h, icon } from "./dom.js";
import { checkYear, counted, dotted, moment, number } from "./format.js";
import { edited, state } from "./state.js";
import { report } from "./status.js";

const AT_ONCE = 2000;
const NOUNS = { image: "photo", video: "video", audio: "recording", document: "document" };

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
  const which = { id: record.id, namespace: state.namespace }; // unsaved words outlast a step Back

  async function showConflict() {
    const versions = await get("record/history", which);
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
        await onRecord("PATCH", "record", { ...which, version }, changes);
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

/**
 * Asks first, and gives the number of records that went, or null if it was called off.
 * If they were chosen by their pictures, `seen` has the kinds of file that were on show.
 */
export async function forgetMany(ids, seen, signal) {
  const query = { namespace: state.namespace }; // Back may lead to another meanwhile
  const parts = [];
  for (let at = 0; at < ids.length; at += AT_ONCE) parts.push(ids.slice(at, at + AT_ONCE));
  const losses = [];
  for (const part of parts) losses.push(await post("records/forget", { ids: part, dry_run: true }, { query, signal }));
  const sum = (read) => losses.reduce((total, loss) => total + (read(loss) ?? 0), 0);
  const total = sum((loss) => loss.records);
  if (!total) return 0;

  const memories = counted(total, "memory", "memories");
  const progress = h("progress", { max: total, value: 0, hidden: true, "aria-label": "Forgotten so far" });
  let gone = 0;
  const isDone = await modal({
    title: `Forget ${memories}?`,
    content: [...describeLoss(sum, seen), progress],
    verb: `Forget ${memories}`,
    isDangerous: true,
    async action() {
      progress.hidden = parts.length < 2;
      try {
        for (; parts.length; parts.shift()) {
          gone += (await post("records/forget", { ids: parts[0] }, { query })).records;
          progress.value = gone;
        }
      } catch (cause) {
        edited();
        throw new Error(`${cause.message} At least ${number(gone)} of ${number(total)} are forgotten.`, { cause });
      }
    },
  });
  return isDone ? gone : null;
}

function describeLoss(sum, seen) {
  const listed = (parts) => new Intl.ListFormat("en-GB").format(parts);
  const some = (count, ...noun) => (count ? [counted(count, ...noun)] : []);
  const files = (kinds) => kinds.flatMap((kind) => some(sum((loss) => loss.files[kind]), NOUNS[kind]));
  const shown = files(seen ?? Object.keys(NOUNS));
  const words = some(sum((loss) => loss.with_words), "memory", "memories").map((so) => `the words of ${so}`);
  const unseen = seen ? [...files(Object.keys(NOUNS).filter((kind) => !seen.includes(kind))), ...words] : [];
  const events = some(sum((loss) => loss.events), "calendar event");
  return [
    shown.length > 0 && h("p", `That includes ${listed(shown)}.`),
    unseen.length > 0 && h("p", "A memory is forgotten whole, so these go too: ", h("strong", listed(unseen)), "."),
    events.length > 0 && h("p", "Mail takes its invitations with it: ", h("strong", events), "."),
    h("p", "Earlier versions and the facts drawn from them go as well. This cannot be undone."),
  ];
}
