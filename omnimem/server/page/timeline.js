// Records by day, newest first. Only one page of them is ever in the document.

import { get } from "./api.js";
import { row } from "./cards.js";
import { $, h } from "./dom.js";
import { day, isoDay, number, weekday } from "./format.js";
import { isReadOnly } from "./key.js";
import { onChange, state } from "./state.js";
import { empty, load } from "./status.js";

const PAGE = 50;
let offset = 0;

export const show = () => load($("#days"), page);

export function nothingYet() {
  if (state.asOf) return empty(`Nothing up to ${day(state.asOf)}`, "Choose a later day, or go back to now.");
  if (isReadOnly()) return empty("Nothing is remembered yet", "This key is read-only.");
  return empty(
    "Nothing is remembered yet",
    h("a", { href: "#add" }, "Add a memory"),
    ", or run omnimem index on a folder.",
  );
}

async function page(signal) {
  const found = await get("records", { limit: PAGE + 1, offset, before: state.asOf }, signal);
  if (!found.length && offset) {
    offset -= PAGE; // the last record of the last page was forgotten
    return page(signal);
  }
  if (!found.length) return nothingYet();
  const records = found.slice(0, PAGE);
  const hasOlder = found.length > PAGE;
  return [byDay(records).map(section), (offset > 0 || hasOlder) && pager(records.length, hasOlder)];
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

function pager(shown, hasOlder) {
  const turn = (step) => () => {
    offset += step * PAGE;
    $("[data-view=timeline] h1").focus();
    scrollTo(0, 0);
    show();
  };
  return h(
    "div.row.pager",
    h("button", { disabled: !offset, onclick: turn(-1) }, "Newer"),
    h("span.meta", `${number(offset + 1)}–${number(offset + shown)}`),
    h("button", { disabled: !hasOlder, onclick: turn(1) }, "Older"),
  );
}

onChange((changes) => {
  if (!("edits" in changes)) offset = 0;
});
