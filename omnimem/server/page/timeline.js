// Records by day, newest first. Only one page of them is ever in the document.

import { get } from "./api.js";
import { row } from "./cards.js";
import { $, h } from "./dom.js";
import { day, isoDay, number, weekday } from "./format.js";
import { isReadOnly } from "./key.js";
import { change, state } from "./state.js";
import { empty, load } from "./status.js";

const PAGE = 50;

export const show = () => load($("#days"), page);

export function nothingYet() {
  if (state.asOf) return empty(`Nothing up to ${day(state.asOf)}`, "Choose a later day, or go back to now.");
  if (isReadOnly()) return empty("Nothing is remembered yet", "This key is read-only.");
  const way = (title, ...words) => h("li.card", h("h3", title), h("p", words));
  const run = (command) => ["Run ", h("code", `omnimem ${command}`)];
  const add = h("a", { href: "#add", "data-writes": true }, "Add a memory");
  return [
    empty("Nothing is remembered yet", "Bring something in first. Then ask about it here, in your own words."),
    h(
      "ul.ways",
      way("A few files or a note", add, ": write it down, or choose photos, recordings, videos and documents."),
      way("A folder or a chat export", run("index FOLDER"), " on this store and namespace, and reload."),
      way("An example", run("demo"), " on this store, reload, and choose the namespace demo."),
    ),
  ];
}

async function page(signal) {
  const offset = Math.max(0, parseInt(state.from, 10) || 0);
  const found = await get("records", { limit: PAGE + 1, offset, by_day: true, before: state.asOf }, signal);
  if (!found.length && offset) {
    // The last record of the last page was forgotten, or the address is an old one.
    const before = await get("records", { limit: 1, offset: Math.max(0, offset - PAGE), before: state.asOf }, signal);
    return change({ from: from(before.length ? offset - PAGE : 0) }, false);
  }
  if (!found.length) return nothingYet();
  const records = found.slice(0, PAGE);
  const hasOlder = found.length > PAGE;
  return [byDay(records).map(section), (offset > 0 || hasOlder) && pager(offset, records.length, hasOlder)];
}

function byDay(records) {
  const days = new Map(records.map(({ at }) => [isoDay(at), []]));
  for (const record of records) days.get(isoDay(record.at)).push(record);
  return [...days];
}

function section([at, records]) {
  return h(
    "section.day",
    h("h2", h("time", { datetime: at }, day(at)), h("small", weekday(at))),
    h("ol", records.map(row)),
  );
}

const from = (offset) => (offset > 0 ? String(offset) : null);

function pager(offset, shown, hasOlder) {
  const turn = (step) => () => {
    $("[data-view=timeline] h1").focus();
    scrollTo(0, 0);
    change({ from: from(offset + step * PAGE) });
  };
  return h(
    "div.row.pager",
    h("button", { disabled: !offset, onclick: turn(-1) }, "Newer"),
    h("span.meta", `${number(offset + 1)}–${number(offset + shown)}`),
    h("button", { disabled: !hasOlder, onclick: turn(1) }, "Older"),
  );
}
