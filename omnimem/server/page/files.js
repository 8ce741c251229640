// Files that are chosen, dropped or pasted.

import { $, h, icon } from "./dom.js";
import { size } from "./format.js";

export function onPick(trigger, input, take) {
  trigger.addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    if (input.files.length) take([...input.files]);
    input.value = "";
  });
}

/** Anywhere on the page, unless a dialog is open. `purpose()` says what a drop will do. */
export function onDrop(purpose, take) {
  const hint = $("#drop-hint");
  const hasFiles = (event) => event.dataTransfer?.types.includes("Files");
  const isFree = () => !$("dialog[open]");
  const receive = (event, { files }) => {
    hint.hidden = true;
    if (!files.length) return;
    event.preventDefault();
    if (isFree()) take([...files]);
  };
  document.addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    hint.textContent = purpose();
    hint.hidden = !isFree();
  });
  document.addEventListener("dragleave", (event) => (hint.hidden ||= !event.relatedTarget));
  document.addEventListener("drop", (event) => receive(event, event.dataTransfer));
  document.addEventListener("paste", (event) => {
    if (!event.clipboardData.types.includes("text/plain")) receive(event, event.clipboardData);
  });
}

/** Pressing one calls `keep` with the others. */
export function fileChips(files, keep) {
  return files.map((file) => {
    const onclick = () => keep(files.filter((other) => other !== file));
    const attributes = { type: "button", "aria-label": `Remove ${file.name}`, onclick };
    return h("button.chip.file", attributes, h("span", file.name), h("small", size(file.size)), icon("close"));
  });
}
