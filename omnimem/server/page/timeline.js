// Records by day, newest first. Only one page of them is ever in the document.

import { get } from "./api.js";
import { row } from "./cards.js";
import { $, fill, h } from "./dom.js";
import { filters, isFiltered, noMatches } from "./filters.js";
import { counted, day, isoDay, number, weekday } from "./format.js";
import { scrubber } from "./scrubber.js";
import { change, onChange, state } from "./state.js";
import { load, problem } from "./status.js";
import { toolbar } from "./toolbar.js";
import { nothingYet } from "./welcome.js";

const PAGE = 50;
const [view, days] = [$("[data-view=timeline]"), $("#days")];
const bar = toolbar(view, mark);
const slider = scrubber((month, _, isDone) => isDone && turnTo(before(month)));
days.before(bar.element);
days.after(slider.element);
let months = [];

const total = (counts) => counts.reduce((sum, [, count]) => sum + count, 0);
const before = (month) => total(months.filter(([other]) => other > month));
const from = (offset) => (offset > 0 ? String(offset) : null);

export function show() {
  bar.draw();
  fill(bar.errors);
  return load(days, page).then(mark);
}

async function page(signal) {
  const offset = Math.max(0, parseInt(state.from, 10) || 0);
  const list = (query) => get("records", { ...filters(), by_day: true, ...query }, signal);
  const found = await list({ limit: PAGE + 1, offset });
  if (!found.length && offset) {
    // The last record of the last page was forgotten, or the address is an old one.
    const earlier = await list({ limit: 1, offset: Math.max(0, offset - PAGE) });
    return change({ from: from(earlier.length ? offset - PAGE : 0) }, false);
  }
  count(found[0], offset, signal).catch((error) => signal.aborted || fill(bar.errors, problem(error, show)));
  if (!found.length) return isFiltered() ? noMatches() : nothingYet();
  const records = found.slice(0, PAGE);
  const hasOlder = found.length > PAGE;
  return [byDay(records).map(section), (offset > 0 || hasOlder) && pager(offset, records.length, hasOlder)];
}

/** The page does not wait for this. */
async function count(first, offset, signal) {
  months = Object.entries(await get("records/months", filters(), signal));
  fill(bar.count, counted(total(months), "memory", "memories"));
  slider.setMonths(months);
  const month = first?.at.slice(0, 7);
  if (!slider.isHeld()) slider.show(month, offset - before(month));
  await bar.loadChoices(signal);
}

function byDay(records) {
  const found = new Map(records.map(({ at }) => [isoDay(at), []]));
  for (const record of records) found.get(isoDay(record.at)).push(record);
  return [...found];
}

function section([at, records]) {
  const name = h("h2", h("time", { datetime: at }, day(at)), h("small", weekday(at)));
  return h("section.day", h("header", name, bar.selected.periodButton(at, day(at))), h("ol", records.map(row)));
}

function turnTo(offset) {
  scrollTo(0, 0);
  change({ from: from(offset) });
}

function pager(offset, shown, hasOlder) {
  const turn = (step) => () => {
    view.querySelector("h1").focus();
    turnTo(offset + step * PAGE);
  };
  return h(
    "div.row.pager",
    h("button", { disabled: !offset, onclick: turn(-1) }, "Newer"),
    h("span.meta", `${number(offset + 1)}–${number(offset + shown)}`),
    h("button", { disabled: !hasOlder, onclick: turn(1) }, "Older"),
  );
}

function mark() {
  bar.selected.mark(days.querySelectorAll(".opener"), (opener) => opener.dataset.record);
}

days.addEventListener("click", (event) => {
  const opener = event.target.closest(".opener");
  if (!opener || !bar.selected.takes(event)) return;
  event.stopPropagation(); // or it would open
  bar.selected.pick(opener.dataset.record, event);
});

onChange((changes) => {
  if (!("namespace" in changes || ("view" in changes && state.view !== "timeline"))) return;
  load(days, async () => null); // which drops what is still loading
  slider.setMonths((months = []));
  bar.clear();
});
