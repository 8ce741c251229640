// Hold a conversation, or search by words and by example files.

import * as add from "./add.js";
import { get, post, upload } from "./api.js";
import { evidence, tile } from "./cards.js";
import { abandon, conversation, dropAnswer, dropAnswers, following, questions } from "./conversation.js";
import { $, fill, h } from "./dom.js";
import { fileChips, folderOf, onPick } from "./files.js";
import { dropForgotten } from "./forgotten.js";
import { isReadOnly } from "./key.js";
import { change, onChange, state } from "./state.js";
import { announce, empty, load } from "./status.js";
import { isWelcoming, nothingYet } from "./welcome.js";

const HITS = 20;
const [words, results] = [$("#words"), $("#results")];
/** An address cannot hold files, so its `like` names some of these. */
const exampleSets = new Map();
let examples = [];
let query = null;
let shown = null;

/** What is shown is kept until something changes. */
export function show() {
  const wanted = JSON.stringify([state.ask, state.after, state.search, state.like]);
  if (wanted === shown) return dropForgotten();
  const isAsking = state.ask !== null;
  const files = (!isAsking && exampleSets.get(state.like)) || [];
  const text = (!isAsking && state.search) || "";
  if (text !== (query?.text ?? "")) words.value = text;
  words.placeholder = isAsking ? "Ask a follow-up, or search" : "Ask, search, or drop a file";
  setExamples(files);
  query = text || files.length ? { text, files } : null;
  shown = wanted;
  abandon(questions());
  if (isAsking) return load(results, async () => conversation(exampleSets, retry) ?? lostExample()).then(dropForgotten);
  if (state.like && !files.length) return load(results, lostExample);
  return query ? load(results, search, "Searching…") : load(results, latest);
}

/** A folder is there to be added, and so is anything that is dropped on an empty store. */
export function takeFiles(files) {
  if (isReadOnly() || !(isWelcoming() || files.some(folderOf))) return takeExamples(files);
  change({ view: "add" });
  add.takeFiles(files);
}

/** Files wait for the question that is being typed or followed. Otherwise their like is looked for at once. */
function takeExamples(files) {
  const isTyped = ![query?.text, ""].includes(words.value.trim());
  setExamples(files);
  if (state.view !== "ask" || !(isTyped || state.ask)) {
    words.value = "";
    run(false);
  }
  words.focus();
}

async function lostExample() {
  return empty("This was about a file", "The page does not keep it. Choose or drop it again.");
}

function setExamples(files) {
  examples = files;
  const remove = (rest) => {
    setExamples(rest);
    if (query?.files.length) run(false);
    words.focus();
  };
  fill($("#examples"), files.length > 0 && h("span.meta", "Ask about, or find the like of"), fileChips(files, remove));
}

function run(isAsked) {
  const text = words.value.trim() || null;
  const like = examples.length ? (exampleSets.get(state.like) === examples ? state.like : String(Date.now())) : null;
  if (like) exampleSets.set(like, examples);
  if (!text && !like && isAsked && state.ask) return;
  const ask = isAsked ? text : null;
  const terms = { ask, after: ask && following(), search: ask ? null : text, like };
  if (ask) words.value = "";
  abandon();
  dropAnswer(terms);
  shown = null;
  change({ view: "ask", ...terms });
  if (shown === null) show(); // the same is asked again
}

function retry() {
  abandon();
  shown = null;
  show();
  words.focus({ preventScroll: true });
}

async function latest(signal) {
  const records = await get("records", { limit: 12, by_day: true, before: state.asOf }, signal);
  if (!records.length) return nothingYet();
  return [
    h("h2.label", "Latest memories"),
    h(
      "ul.tiles",
      records.map((record) => tile(record)),
    ),
  ];
}

async function search(signal) {
  const body = { query: query.text, k: HITS, as_of: state.asOf };
  const hits = await (query.files.length
    ? upload("search/upload", query.files, "search", body, { signal })
    : post("search", body, { signal }));
  announce(`${hits.length} found`);
  if (!hits.length)
    return empty("Nothing matches", state.asOf ? "Try other words, or a later day." : "Try other words.");
  return [
    h("h2.label", "Best matches"),
    h(
      "ol.hits",
      hits.map((hit) => evidence(hit)),
    ),
  ];
}

$("#query").addEventListener("submit", (event) => {
  event.preventDefault();
  run(true);
});
$("#search").addEventListener("click", () => run(false));
onPick($("#pick-example"), $("#example"), takeExamples);
onChange((changes) => {
  if (!["namespace", "asOf", "edits"].some((name) => name in changes)) return;
  shown = null;
  dropAnswers();
});
