// The people, the unnamed voices and the places. One that the address names has a page of its own.

import { get } from "./api.js";
import { $, button, fill, h } from "./dom.js";
import { badge, dossier } from "./dossier.js";
import { day, dotted, number } from "./format.js";
import { pageOf } from "./links.js";
import { loadWhileReading, memories } from "./reading.js";
import { change, edited, onChange, SHEET, state } from "./state.js";
import { empty, load } from "./status.js";
import { nameButton, sampleOf } from "./voices.js";

const [FIRST, MORE] = [24, 120];
const title = h("h1", { tabindex: -1 }, "People and places");
const field = h("input", { type: "search", "aria-label": "Find a name", placeholder: "Find a name", oninput: find });
const work = h("div.work", { role: "status", "data-loaded": true });
const [region, page] = [0, 1].map(() => h("div", { "data-loaded": true }));
const [index, lists] = [h("div", h("header.row.wrap.titled", title, field), work, region), h("div")];
/** Kept while only the words to find change. */
let names = null;
let shown = null;

fill($("[data-view=people]"), index, page);

export async function show() {
  const kind = ["person", "place"].find((one) => state[one] !== null);
  const [before, isFromHere] = [shown, !document.activeElement.closest("nav, #time-travel, dialog[open]")];
  shown = kind ? pageOf(kind, state[kind]) : "";
  [index.hidden, page.hidden] = [Boolean(kind), !kind];
  if (before !== shown) scrollTo(0, 0);
  if (kind) await load(page, (signal) => dossier(kind, state[kind], signal));
  else await showIndex();
  if (before !== null && before !== shown && isFromHere) $("[data-view=people] > :not([hidden]) h1")?.focus();
}

function showIndex() {
  load(page, async () => null);
  if (field.value.trim() !== (state.find ?? "")) field.value = state.find ?? "";
  if (names) return draw();
  return loadWhileReading(region, work, reload, async (signal) => {
    names = await get("names", { as_of: state.asOf }, signal);
    return draw();
  });
}

function reload() {
  names = null;
  if (!shown) show();
}

function find() {
  change({ find: field.value.trim() || null }, false);
}

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

function draw() {
  const wanted = folded(state.find ?? "");
  const matches = ({ name, aliases }) => [name, ...aliases].some((one) => folded(one).includes(wanted));
  const { people, voices, places } = names;
  const sections = [
    section("People", people.filter(matches), (one) => card("person", one)),
    section(
      "Voices without a name",
      voices.filter(matches),
      voice,
      voices.filter(({ sample }) => sample).length || FIRST,
    ),
    section("Places", places.filter(matches), (one) => card("place", one)),
  ].filter(Boolean);
  return fill(lists, sections.length ? sections : nothing());
}

function nothing() {
  if (state.find) return empty("No such name", "Try fewer letters, or search the memories for it.");
  return empty(
    state.asOf ? `Nobody and nowhere up to ${day(state.asOf)}` : "Nobody and nowhere yet",
    "Here are those who speak in your chats and recordings, the places of your photos, and those that memories name.",
  );
}

function section(heading, items, render, first = FIRST) {
  if (!items.length) return null;
  const list = h("ul.names", items.slice(0, first).map(render));
  const more = button(".more", extend, "Show more");
  more.hidden = items.length <= first;

  function extend() {
    const added = items.slice(list.children.length, list.children.length + MORE).map(render);
    list.append(...added);
    added[0].querySelector("a").focus();
    more.hidden = list.children.length === items.length;
  }
  return h("section", h("h2.label", `${heading} · ${number(items.length)}`), list, more);
}

function card(kind, { name, records, aliases }) {
  const [own, ...within] = kind === "place" ? name.split(", ") : [name];
  const detail = dotted(memories(records), within.join(", "), aliases.length > 0 && `also ${aliases.join(", ")}`);
  const words = h("span.words", h("span.statement", { dir: "auto" }, own), h("span.meta", detail));
  return h("li.card", h("a.row", { href: pageOf(kind, name) }, badge(kind, name), words));
}

function voice(one) {
  function onNamed() {
    title.focus({ preventScroll: true });
    edited();
  }
  const element = card("person", one);
  element.classList.add("unnamed");
  return fill(
    element,
    h("div.row", element.firstChild, nameButton(one.name, onNamed)),
    one.sample && sampleOf(one.name, one.sample),
  );
}

onChange((changes) => {
  if (Object.keys(changes).some((name) => ![...SHEET, "find"].includes(name))) names = null;
});
// A name may have gone with what was forgotten elsewhere.
document.addEventListener("visibilitychange", () => !document.hidden && state.view === "people" && reload());
