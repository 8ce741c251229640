// Remember words and files as one record, showing how much has been sent.

import { post, upload } from "./api.js";
import { tile } from "./cards.js";
import { $, button, fill, h } from "./dom.js";
import { fileChips, onPick } from "./files.js";
import { size } from "./format.js";
import { edited, state } from "./state.js";
import { announce, problem } from "./status.js";

const form = $("#new-memory");
const fields = form.querySelector("fieldset");
const outcome = $("#sending");
let files = [];

/** What was last added may since have been corrected or forgotten. */
export function show() {
  if (!fields.disabled) fill(outcome);
}

export function takeFiles(more) {
  setFiles([...files, ...more]);
}

function setFiles(chosen) {
  files = chosen;
  const remove = (rest) => {
    setFiles(rest);
    $("#pick-files").focus();
  };
  fill($("#chosen"), fileChips(files, remove));
}

async function remember() {
  const { text, at, speaker } = Object.fromEntries(new FormData(form));
  if (!text.trim() && !files.length) return fill(outcome, problem(new Error("Write something, or choose a file.")));
  const [sent, namespace] = [files, state.namespace];
  const turn = { text, at: at || null, speaker: speaker.trim() || null };
  const options = progress();
  fields.disabled = true;
  outcome.focus();
  try {
    const record = await (sent.length
      ? upload("records/upload", sent, "turn", turn, options)
      : post("records", turn, options));
    form.reset();
    setFiles(files.filter((file) => !sent.includes(file)));
    edited();
    const warnings = (record.warnings ?? []).map((warning) => h("p.note", { role: "alert" }, warning));
    fill(outcome, h("h2.label", "Remembered"), warnings, namespace === state.namespace && h("ul.tiles", tile(record)));
    announce("Remembered");
  } catch (error) {
    fill(outcome, options.signal.aborted ? h("p.note", "The upload was cancelled.") : problem(error));
  } finally {
    fields.disabled = false;
  }
}

/** Once all is sent the server goes on by itself, so there is nothing left to cancel or to measure. */
function progress() {
  const control = new AbortController();
  const bar = h("progress", { "aria-label": "Upload" });
  const label = h("span", "Sending…");
  const cancel = button("", () => control.abort(), "Cancel");
  fill(outcome, h("div.card.progress", h("div.row", label, cancel), bar));

  function onProgress(sent, total) {
    cancel.hidden = sent === total;
    label.textContent =
      sent < total ? `Sent ${size(sent)} of ${size(total)}` : "Sent. Looking, listening and indexing…";
    if (sent < total) bar.value = sent / total;
    else bar.removeAttribute("value");
  }
  return { signal: control.signal, onProgress };
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  remember();
});
onPick($("#pick-files"), $("#files"), takeFiles);
