// What holds, or held on the chosen day. Each fact unfolds into its history.

import { get } from "./api.js";
import { opener, startAt } from "./cards.js";
import { $, h } from "./dom.js";
import { day, dotted } from "./format.js";
import { loadWhileReading } from "./reading.js";
import { change, state } from "./state.js";
import { empty, load } from "./status.js";

const LIMIT = 100;
const form = $("#fact-query");
const [region, work] = [$("#fact-list"), $("#fact-work")];
let found = null;

export function show() {
  if (found !== state.find) form.elements.query.value = (found = state.find) ?? "";
  form.elements.ever.checked = state.ever !== null;
  return loadWhileReading(region, work, show, list);
}

/** Oldest first. `isOwn` picks those to stress. */
export function versions(facts, isOwn) {
  const version = (fact) =>
    h(
      fact.valid_to ? "li.ended" : "li",
      { "aria-current": isOwn(fact) && "true" },
      h("p.meta", dotted(span(fact), fact.speaker)),
      startAt(opener(fact.turns[0], fact.text), fact.media, fact.start),
    );
  return h("ol.versions", facts.map(version));
}

async function list(signal) {
  const query = state.find ?? "";
  const when = state.ever ? { ever: true, before: state.asOf } : { as_of: state.asOf };
  const facts = await get("facts", { query, limit: LIMIT + 1, ...when }, signal);
  if (!facts.length && query) return empty("No such facts", "Try other words, or another day.");
  if (!facts.length) {
    const title = state.asOf ? `No facts as of ${day(state.asOf)}` : "No facts yet";
    return empty(title, "They are drawn from memories when the store is consolidated.");
  }
  return [
    h("ul.facts", facts.slice(0, LIMIT).map(item)),
    facts.length > LIMIT && h("p.note", `These are the first ${LIMIT}. Words or an earlier day find the rest.`),
  ];
}

function item(fact) {
  const history = h("div.history");
  const build = async (signal) => [
    h("h2.label", "History"),
    versions(await get("facts/history", { id: fact.id }, signal), ({ id }) => id === fact.id),
  ];
  const summary = h(
    "summary",
    h("span.words", h("span.statement", { dir: "auto" }, fact.text), h("span.meta", dotted(span(fact), fact.speaker))),
    h("span.tag", fact.valid_to ? "no longer true" : fact.kind),
  );
  return h(
    "li.card",
    h("details", { ontoggle: ({ target }) => target.open && load(history, build) }, summary, history),
  );
}

export function span({ kind, valid_from: from, valid_to: to, undated, undated_end }) {
  if (to) return `${undated ? "Undated," : day(from)} until ${undated_end ? "an unknown day" : day(to)}`;
  if (undated) return "Undated";
  return kind === "event" ? day(from) : `Since ${day(from)}`;
}

function find() {
  const terms = { find: form.elements.query.value.trim() || null, ever: form.elements.ever.checked ? "1" : null };
  if (terms.find === state.find && terms.ever === state.ever) show();
  else change(terms);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  find();
});
form.elements.ever.addEventListener("change", find);
form.elements.query.addEventListener("input", ({ target }) => target.value || find());
