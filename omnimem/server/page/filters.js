// The filters of the timeline and the photos: kind, person, place and days. The address holds them.

import { get } from "./api.js";
import { button, fill, h } from "./dom.js";
import { change, FILTERS, POSITION, state, unset } from "./state.js";
import { empty } from "./status.js";

const KINDS = { image: "Photos", video: "Videos", audio: "Recordings", document: "Documents", text: "Words alone" };

const TYPING_MS = 400;

export const isFiltered = () => FILTERS.some((name) => state[name]);

/** As the server takes them. */
export function filters() {
  const [before] = [state.until, state.asOf].filter(Boolean).sort();
  const pictured = state.view === "photos" || null;
  return { kind: state.kind, speaker: state.person, place: state.place, after: state.since, before, pictured };
}

/** It changes whenever other memories may be on show. */
export const scope = () => JSON.stringify([state.namespace, state.view, filters()]);

const narrow = (changes) => change({ ...changes, ...unset(POSITION) });

export function noMatches() {
  const isReversed = state.since && state.since > filters().before;
  const advice = isReversed ? "The first day is after the last. " : "Nothing passes all of these filters. ";
  return empty("Nothing matches", advice, button(".chip", () => narrow(unset(FILTERS)), "Show everything"));
}

/** On a phone, the `fields` are behind the `toggle`. */
export function filterBar() {
  const lists = { kind: list("kind", "Kind"), person: list("person", "Person"), place: list("place", "Place") };
  const days = { since: dayField("since"), until: dayField("until") };
  const clear = button(".quiet", () => (narrow(unset(FILTERS)), lists.kind.focus()), "Clear filters");
  const dated = h("div.row", h("label", "From", days.since), h("label", "To", days.until));
  const fields = h("div.filters", { role: "group", "aria-label": "Filters" }, Object.values(lists), dated, clear);
  const toggle = button(".toggle", () => (toggle.ariaExpanded = String(toggle.ariaExpanded !== "true")));
  toggle.ariaExpanded = "false";
  let [facets, loaded] = [null, null];

  function draw() {
    const named = (counts = {}) => Object.keys(counts).sort(new Intl.Collator().compare);
    const kinds = Object.keys(KINDS).filter((kind) => facets?.kinds[kind]);
    const isSeen = (kind) => state.view !== "photos" || ["image", "video"].includes(kind);
    offer(lists.kind, "Any kind", kinds.filter(isSeen), (kind) => KINDS[kind] ?? kind);
    offer(lists.person, "Anyone", named(facets?.speakers));
    offer(lists.place, "Anywhere", named(facets?.places));
    for (const [name, field] of Object.entries(days)) {
      if (field.value !== (state[name] ?? "")) field.value = state[name] ?? "";
      field.classList.toggle("set", Boolean(state[name]));
    }
    const count = FILTERS.filter((name) => state[name]).length;
    clear.hidden = !count;
    fill(toggle, count ? `Filters (${count})` : "Filters").classList.toggle("set", count > 0);
  }

  /** One filter does not narrow the choices of another, so that each can be changed. */
  async function loadChoices(signal) {
    const wanted = JSON.stringify([state.namespace, state.asOf, state.edits]);
    if (wanted === loaded) return;
    facets = await get("records/facets", { before: state.asOf, pictured: filters().pictured }, signal);
    loaded = wanted;
    draw();
  }

  function dropChoices() {
    facets = loaded = null;
    draw();
  }
  return { toggle, fields, draw, loadChoices, dropChoices };
}

function list(name, label) {
  return h("select", { name, "aria-label": label, onchange: ({ target }) => narrow({ [name]: target.value || null }) });
}

/** Options that stay the same are left alone, since the list may be open. */
function offer(select, any, values, title = (value) => value) {
  const chosen = state[select.name] ?? "";
  const all = [...new Set(["", ...values, chosen])];
  if (all.length !== select.length || all.some((value, at) => value !== select[at].value)) {
    fill(select, all.map((value) => h("option", { value }, value ? title(value) : any)));
  }
  select.value = chosen;
  select.classList.toggle("set", chosen !== "");
}

/** Typing passes through many days, and each would be a step. */
function dayField(name) {
  let timer;
  const field = h("input", { name, type: "date", min: "1000-01-01", max: "9998-12-31" });
  field.addEventListener("change", () => {
    const { view } = state;
    clearTimeout(timer);
    const take = () => field.validity.valid && view === state.view && narrow({ [name]: field.value || null });
    timer = setTimeout(take, TYPING_MS);
  });
  return field;
}
