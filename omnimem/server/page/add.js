// Remember words and files. Files of which nothing is said go to a job. Sending the same again adds nothing.

import { post, upload } from "./api.js";
import { tile } from "./cards.js";
import { $, button, fill, h } from "./dom.js";
import { fileChips, folderOf, onPick, pathOf } from "./files.js";
import * as folders from "./folders.js";
import { checkYear, day, isoDay, size } from "./format.js";
import { bringIn, isSending } from "./jobs.js";
import { NO_KEY, UNREACHABLE } from "./key.js";
import { modifiedAt } from "./sending.js";
import { edited, onChange, state } from "./state.js";
import { announce, notify, problem } from "./status.js";

const DRAFT = "omnimem-draft";
const TYPED = ["text", "at", "speaker"];
const form = $("#new-memory");
const fields = form.querySelector("fieldset");
const outcome = $("#sending");
let files = [];
let notice = null;

/** The `id` is that of the record which these words become. */
let draft = JSON.parse(sessionStorage.getItem(DRAFT)) ?? {};

const isFilled = () => files.length > 0 || form.elements.text.value.trim() !== "";
export const hasDraft = () => isFilled() || isSending();

export function show() {
  folders.show();
  if (notice) outcome.scrollIntoView({ block: "nearest" });
  notice?.remove();
  notice = null;
}

export function takeFiles(more) {
  const identity = (file) => JSON.stringify([pathOf(file), file.size, file.lastModified]);
  const chosen = new Set(files.map(identity));
  setFiles([...files, ...more.filter((file) => !chosen.has(identity(file)))]);
  form.querySelector(".primary").focus();
}

function setFiles(chosen) {
  files = chosen;
  const remove = (rest) => {
    setFiles(rest);
    $("#pick-files").focus();
  };
  fill($("#chosen"), fileChips(files, remove));
  $("#together").hidden = files.length < 2 || files.some(folderOf);
  if ($("#together").hidden) form.elements.together.checked = false;
  $("#day-label").textContent = files.length ? "Day, if not the file's own" : "Day, if not today";
}

function keepDraft() {
  const id = [...crypto.getRandomValues(new Uint8Array(16))].map((one) => one.toString(16).padStart(2, "0")).join("");
  draft = { id, ...Object.fromEntries(TYPED.map((name) => [name, form.elements[name].value])) };
  sessionStorage.setItem(DRAFT, JSON.stringify(draft));
}

/** What fails stays in the form, and the rest goes on. */
async function remember() {
  const { text, at, speaker, together } = Object.fromEntries(new FormData(form));
  if (!isFilled()) throw new Error("Write something, or choose a file.");
  if (!(text.trim() || at || speaker.trim() || together)) {
    bringIn(files);
    fill(outcome);
    return setFiles([]);
  }
  if (files.some(folderOf)) throw new Error("A folder is added as it is. Clear the words, the day and the speaker.");
  checkYear(at);
  const turn = { text, at: at || null, speaker: speaker.trim() || null };
  const groups = files.length && !together ? files.map((file) => [file]) : [files];
  const [control, namespace, records, errors] = [new AbortController(), state.namespace, [], []];
  fields.disabled = true;
  outcome.focus();
  for (const [number, group] of groups.entries()) {
    const options = progress(control, groups.length > 1 ? `File ${number + 1} of ${groups.length}. ` : "");
    try {
      records.push(await send(turn, group, { ...options, query: { namespace } }));
      setFiles(files.filter((file) => !group.includes(file)));
    } catch (error) {
      if (control.signal.aborted) break;
      const unnamed = group.length === 1 && !error.message.includes(group[0].name);
      errors.push(unnamed ? `${group[0].name}: ${error.message}` : error.message);
      if (error.status === 409) keepDraft(); // it was stored after all, and forgotten since
      if ([UNREACHABLE, NO_KEY].includes(error.message)) break;
    }
  }
  fields.disabled = false;
  if (records.length === groups.length) {
    form.reset();
    draft = {};
    sessionStorage.removeItem(DRAFT);
  }
  if (records.length) edited();
  conclude(records, errors, control.signal.aborted, namespace);
}

function send(turn, group, options) {
  if (!group.length) return post("records", { ...turn, id: draft.id }, options);
  return upload("records/files", group, "turn", { ...turn, modified: group.map(modifiedAt) }, options);
}

function conclude(sent, errors, isCancelled, namespace) {
  const records = [...new Map(sent.map((record) => [record.id, record])).values()];
  const warnings = records.flatMap((record) => record.warnings ?? []);
  const faults = [...errors, ...warnings];
  const isHidden = state.asOf && records.some((record) => isoDay(record.at) > state.asOf);
  const part = (name, some) =>
    some.length > 0 && [
      h("h2.label", name),
      namespace === state.namespace &&
        h(
          "ul.tiles",
          some.map((record) => tile(record)),
        ),
    ];
  const [whole, damaged] = [false, true].map((wanted) => records.filter((one) => "warnings" in one === wanted));
  fill(
    outcome,
    faults.map((message) => problem({ message })),
    isCancelled && h("p.note", "The upload was cancelled."),
    h(
      "div.added",
      records.some((record) => record.session) &&
        h("p.note", "Each message of a chat, mail or event is a memory of its own. Only the first is shown here."),
      isHidden && h("p.note.past", `The other views end at ${day(state.asOf)}. Press Now to see this in them.`),
      part("Damaged, and only partly kept", damaged),
      part("Remembered", whole),
    ),
  );
  if (whole.length) announce(faults.length ? `${whole.length} remembered` : "Remembered");
  if (state.view === "add") outcome.scrollIntoView({ block: "nearest" });
  else if (faults.length) notice = notify(faults[0], " ", h("a", { href: "#add" }, "See what was added"));
}

/** Once all is sent the server goes on by itself, so there is nothing left to cancel or to measure. */
function progress(control, which) {
  const bar = h("progress", { "aria-label": "Upload" });
  const label = h("span", `${which}Sending…`);
  const cancel = button("", () => control.abort(), "Cancel");
  if (outcome.contains(document.activeElement)) outcome.focus();
  fill(outcome, h("div.card.progress", h("div.row", label, cancel), bar));

  function onProgress(sent, total) {
    cancel.hidden = sent === total && !which;
    label.textContent =
      which + (sent < total ? `Sent ${size(sent)} of ${size(total)}` : "Sent. Looking, listening and indexing…");
    if (sent < total) bar.value = sent / total;
    else bar.removeAttribute("value");
  }
  return { signal: control.signal, onProgress };
}

form.addEventListener("input", keepDraft);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  remember().catch((error) => fill(outcome, problem(error)));
});
onPick($("#pick-files"), $("#files"), takeFiles);
onPick($("#pick-folder"), $("#folder"), takeFiles);
// What was added may since have been corrected or forgotten. Errors stay until the next attempt.
onChange((changes) => {
  const isLeft = "view" in changes && state.view !== "add";
  if (isLeft || "edits" in changes || "namespace" in changes) outcome.querySelector(".added")?.remove();
  if ("asOf" in changes) outcome.querySelector(".added .past")?.remove();
});
for (const name of TYPED) form.elements[name].value = draft[name] ?? "";
setFiles([]);
