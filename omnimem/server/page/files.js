// Files that are chosen, dropped or pasted.

import { $, h, icon } from "./dom.js";
import { number, size } from "./format.js";
import { notify } from "./status.js";
import { isWelcoming } from "./welcome.js";

const MOST_CHIPS = 12;
const paths = new WeakMap();

/** From the folder that was chosen or dropped, with that folder's name. For a file by itself, its name. */
export const pathOf = (file) => paths.get(file) ?? (file.webkitRelativePath || file.name);
export const folderOf = (file) => /^(.*?)\//.exec(pathOf(file))?.[1];
export const totalSize = (files) => files.reduce((sum, file) => sum + file.size, 0);
export const fileCount = (count) => `${number(count)} ${count === 1 ? "file" : "files"}`;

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
  const receive = async (event, { files, items }) => {
    hint.hidden = true;
    if (!files.length) return;
    event.preventDefault();
    if (!isFree()) return;
    const given = [...items]
      .filter(({ kind }) => kind === "file")
      .map((one) => [one.webkitGetAsEntry(), one.getAsFile()]);
    hint.textContent = "Looking through the folder…";
    hint.hidden = !given.some(([entry]) => entry?.isDirectory);
    const faults = [];
    const found = await Promise.all(given.map(([entry, file]) => (entry?.isDirectory ? inside(entry, faults) : file)));
    hint.hidden = true;
    if (faults.length) notify(`The browser cannot read ${faults.slice(0, 5).join(", ")} (${faults.length} in all).`);
    if (found.flat().length) take(found.flat());
    else if (!faults.length) notify("That folder has no files in it.");
  };
  document.addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    hint.textContent = isWelcoming() ? "Drop to add" : purpose();
    hint.hidden = !isFree();
  });
  document.addEventListener("dragleave", (event) => (hint.hidden ||= !event.relatedTarget));
  document.addEventListener("drop", (event) => receive(event, event.dataTransfer));
  document.addEventListener("paste", (event) => {
    if (!event.clipboardData.types.includes("text/plain")) receive(event, event.clipboardData);
  });
}

/** The files in or under an entry. The paths that cannot be read go to `faults`. */
async function inside(entry, faults) {
  const path = entry.fullPath.slice(1);
  try {
    if (entry.isFile) {
      const file = await new Promise((...settle) => entry.file(...settle));
      paths.set(file, path);
      return [file];
    }
    const [reader, entries] = [entry.createReader(), []];
    for (let some; (some = await new Promise((...settle) => reader.readEntries(...settle))).length; ) {
      entries.push(...some);
    }
    return (await Promise.all(entries.map((one) => inside(one, faults)))).flat();
  } catch {
    faults.push(path);
    return [];
  }
}

/** One for each folder, and for each other file unless they are many. Pressing one calls `keep` with the others. */
export function fileChips(files, keep) {
  const loose = files.filter((file) => !folderOf(file));
  const chip = (name, some, detail, symbol) => {
    const gone = new Set(some);
    const onclick = () => keep(files.filter((other) => !gone.has(other)));
    const attributes = { type: "button", "aria-label": `Remove ${name}`, onclick };
    const small = h("small", detail, size(totalSize(some)));
    return h("button.chip.file", attributes, symbol, h("span", name), small, icon("close"));
  };
  const folders = [...new Set(files.map(folderOf))].filter(Boolean).map((name) => {
    const some = files.filter((file) => folderOf(file) === name);
    return chip(name, some, `${fileCount(some.length)}, `, icon("folder"));
  });
  if (loose.length > MOST_CHIPS) return [...folders, chip(fileCount(loose.length), loose)];
  return [...folders, ...loose.map((file) => chip(file.name, [file]))];
}
