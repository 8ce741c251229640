// Ask a question, or search by words and by example files.

import { get, post, upload } from "./api.js";
import { evidence, relatedTiles, tile } from "./cards.js";
import { $, fill, h } from "./dom.js";
import { fileChips, onPick } from "./files.js";
import { dropForgotten } from "./forgotten.js";
import { day } from "./format.js";
import { change, onChange, state } from "./state.js";
import { announce, empty, load } from "./status.js";
import { nothingYet } from "./timeline.js";

const HITS = 20;
const words = $("#words");
/** An address cannot hold files, so its `like` names some of these. */
const exampleSets = new Map();
let examples = [];
let query = null;
let shown = null;

/** An answer is costly, so it is kept until something changes. */
export function show() {
  const wanted = JSON.stringify([state.ask, state.search, state.like]);
  if (wanted === shown) return dropForgotten();
  const files = exampleSets.get(state.like) ?? [];
  const text = state.ask ?? state.search ?? "";
  if (text !== (query?.text ?? "") || files.length) words.value = text;
  setExamples(files);
  query = text || files.length ? { text, files, isQuestion: state.ask !== null } : null;
  shown = wanted;
  if (state.like && !files.length) return load($("#results"), lostExample);
  const waiting = query ? (query.isQuestion ? "Looking through the evidence…" : "Searching…") : undefined;
  return load($("#results"), query ? (query.isQuestion ? answer : search) : latest, waiting);
}

export function takeFiles(files) {
  words.value = "";
  setExamples(files);
  run(false);
}

async function lostExample() {
  return empty("This search was by a file", "The page does not keep it. Choose or drop it again.");
}

function setExamples(files) {
  examples = files;
  $("#ask-now").textContent = files.length ? "Search" : "Ask";
  $("#search").hidden = files.length > 0;
  const remove = (rest) => {
    setExamples(rest);
    run(false);
    words.focus();
  };
  fill($("#examples"), files.length > 0 && h("span.meta", "Looking for the like of"), fileChips(files, remove));
}

function run(isQuestion) {
  const text = words.value.trim() || null;
  const like = examples.length ? (exampleSets.get(state.like) === examples ? state.like : String(Date.now())) : null;
  if (like) exampleSets.set(like, examples);
  shown = null;
  change({ view: "ask", ask: isQuestion ? text : null, search: isQuestion ? null : text, like });
  if (shown === null) show(); // the same is asked again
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

async function answer(signal) {
  const reply = await post("ask", { question: query.text, as_of: state.asOf }, { signal });
  const text = reply.abstained ? "The memory does not say." : reply.text;
  const phrase = reply.abstained ? "" : text.replace(/\.$/, "");
  const hits = reply.abstained ? reply.nearest : reply.evidence;
  announce(text);
  return [
    h(
      reply.abstained ? "div.answer.abstained" : "div.answer",
      h("h2.label", state.asOf ? `Answer as of ${day(state.asOf)}` : "Answer"),
      h(text.length > 90 ? "p.long" : "p", { dir: "auto" }, text),
    ),
    reply.confidence > 0 && h("p.note", `About ${Math.round(reply.confidence * 10)} in 10 answers like this are right.`),
    reply.notes.map((note) => h("p.note", note)),
    hits.length > 0 && [
      h("h2.label", reply.abstained ? "What came closest" : "Evidence"),
      h(
        "ol.hits",
        hits.map((hit) => evidence(hit, phrase)),
      ),
      !state.asOf && neighbours(hits), // relations know nothing of as-of, and would show what came later
    ],
  ];
}

function neighbours(hits) {
  const region = h("div");
  load(region, async (signal) => {
    const all = await get("record/related", { id: hits[0].record.id }, signal);
    const others = all.filter(({ record }) => !hits.some((hit) => hit.record.id === record.id)).slice(0, 4);
    return others.length > 0 && [h("h2.label", "Related memories"), relatedTiles(others)];
  });
  return region;
}

$("#query").addEventListener("submit", (event) => {
  event.preventDefault();
  run(!examples.length);
});
$("#search").addEventListener("click", () => run(false));
onPick($("#pick-example"), $("#example"), takeFiles);
onChange((changes) => {
  if (["namespace", "asOf", "edits"].some((name) => name in changes)) shown = null;
});
