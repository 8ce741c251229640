// Photos and videos by month. The server lists them a stretch at a time, as they come near.

import { get } from "./api.js";
import { titleOf } from "./cards.js";
import { $, fill, h, icon } from "./dom.js";
import { filters, isFiltered, noMatches, scope } from "./filters.js";
import { clock, counted, day, dotted, excerpt, month as monthName } from "./format.js";
import { grid } from "./grid.js";
import { isReadOnly } from "./key.js";
import { scrubber } from "./scrubber.js";
import { change, onChange, POSITION, state } from "./state.js";
import { empty, load, problem } from "./status.js";
import { dropThumbnails, fetchThumbnails } from "./thumbnails.js";
import { toolbar } from "./toolbar.js";
import { onViewerClose, viewer } from "./viewer.js";
import { nothingYet } from "./welcome.js";

const [STRETCH, STRETCHES_KEPT, SETTLE_MS] = [100, 100, 250];
const section = $("[data-view=photos]");
const status = h("div.status", { "data-loaded": true });
const bar = toolbar(section, mark);
const slider = scrubber(scrub, { follows: true });
const squares = grid({
  heading: (month) => h("div.month", h("h2", monthName(month)), bar.selected.periodButton(month, monthName(month))),
  cell: () => h("button.cell", { type: "button", tabindex: -1, "aria-label": "Loading", onclick: open }),
  covered: () => bar.element.offsetHeight,
  onDraw,
});
fill(section, h("h1", { tabindex: -1 }, "Photos"), bar.element, status, squares.element, slider.element, viewer);

/** By month and first index. Each has its `pictures` once they have come, and until then a `control`. */
const stretches = new Map();
const painted = new WeakMap();
let counts = new Map();
let [shown, edits, noted, noting] = [null, null, null, null];

const addressed = () => JSON.stringify(POSITION.map((name) => state[name]));

export function show() {
  bar.draw();
  if (shown !== scope()) {
    clear();
    shown = scope();
    return reload();
  }
  if (edits !== state.edits) return reload();
  if (counts.size) followAddress();
}

/** The place in the grid is kept. */
export function reload() {
  edits = state.edits;
  return load(status, async (signal) => {
    const months = await get("pictures/months", filters(), signal);
    dropStretches(() => true);
    fill(bar.errors);
    setCounts(new Map(Object.entries(months)));
    followAddress();
    bar.loadChoices(signal).catch((error) => signal.aborted || fill(bar.errors, problem(error, reload)));
    return counts.size === 0 && nothing(signal);
  });
}

async function nothing(signal) {
  if (isFiltered()) return noMatches();
  const others = await get("records", { limit: 1, before: state.asOf }, signal);
  if (!others.length) return nothingYet();
  if (state.asOf) return empty(`No photos up to ${day(state.asOf)}`, "Choose a later day, or go back to now.");
  return empty("No photos or videos yet", !isReadOnly() && h("a", { href: "#add", "data-writes": true }, "Add some"));
}

function clear() {
  shown = noted = null;
  dropStretches(() => true);
  setCounts(new Map());
  dropThumbnails();
  fill(bar.count);
}

function setCounts(next) {
  counts = next;
  const total = [...counts.values()].reduce((sum, count) => sum + count, 0);
  fill(bar.count, counted(total, ...(state.kind === "video" ? ["video", "videos"] : ["picture", "pictures"])));
  slider.setMonths([...counts]);
  squares.layOut([...counts]);
}

function scrub(month, index, isDone) {
  squares.scrollToCell(month, index);
  if (isDone) noteAddress(true);
}

function followAddress() {
  if (noted === addressed()) return;
  noted = addressed();
  if (state.month) squares.scrollToCell(state.month, parseInt(state.from, 10) || 0);
  else scrollTo(0, 0);
}

function noteAddress(isStep) {
  if (shown !== scope() || !counts.size) return;
  const at = squares.position();
  const changes = { month: at?.month ?? null, from: at?.index ? String(at.index) : null };
  noted = JSON.stringify(POSITION.map((name) => changes[name]));
  change(changes, isStep);
}

function onDraw(cells, at, isCalm) {
  const near = new Set();
  const pictured = [];
  for (const { element, key, month, index } of cells) {
    const offset = index - (index % STRETCH);
    const name = `${month} ${offset}`;
    near.add(name);
    if (isCalm && !stretches.has(name)) fetchStretch(name, month, offset);
    const picture = stretches.get(name)?.pictures?.[index - offset];
    paint(element, picture);
    if (picture) pictured.push({ element, media: picture.media, key: `${key} ${picture.media.id}` });
  }
  dropStretches((name, one) => !near.has(name) && (!one.pictures || stretches.size > STRETCHES_KEPT));
  fetchThumbnails(pictured, isCalm);
  mark();
  if (counts.size) slider.show(at?.month ?? counts.keys().next().value, at?.index ?? 0);
  clearTimeout(noting);
  noting = setTimeout(() => slider.isHeld() || noteAddress(false), SETTLE_MS);
}

/** If the month has changed since it was counted, its other stretches are out of step. */
async function fetchStretch(name, month, offset) {
  const stretch = { month, control: new AbortController() };
  const { signal } = stretch.control;
  stretches.set(name, stretch);
  try {
    const { total, pictures } = await get("pictures", { ...filters(), during: month, offset, limit: STRETCH }, signal);
    stretch.pictures = pictures;
    if (total === counts.get(month)) return squares.draw();
    if (!total) return reload();
    dropStretches((_, other) => other.month === month && other !== stretch);
    setCounts(counts.set(month, total));
  } catch (error) {
    if (!signal.aborted) fill(bar.errors, problem(error, reload));
  }
}

function dropStretches(isDropped) {
  for (const [name, stretch] of stretches) {
    if (!isDropped(name, stretch)) continue;
    stretch.control.abort();
    stretches.delete(name);
  }
}

function paint(cell, picture) {
  if (painted.get(cell) === picture) return;
  painted.set(cell, picture);
  if (!picture) {
    cell.removeAttribute("data-id");
    return (fill(cell).ariaLabel = "Loading");
  }
  const { record, at, text, media } = picture;
  const isVideo = media.modality === "video";
  cell.dataset.id = record;
  cell.ariaLabel = dotted(isVideo && "Video", excerpt(titleOf({ text, media: [media] }), 80), day(at));
  const length = isVideo && h("span.length", icon("play"), clock(media.duration ?? 0));
  fill(cell, length, !isReadOnly() && h("span.tick", icon("check")));
}

function mark() {
  bar.selected.mark(squares.element.querySelectorAll(".cell"), (cell) => cell.dataset.id);
}

function open(event) {
  const picture = painted.get(event.currentTarget);
  if (!picture) return;
  if (bar.selected.takes(event) || event.target.closest(".tick")) return bar.selected.pick(picture.record, event);
  change({ photo: picture.record, nth: picture.nth ? String(picture.nth) : null });
}

// The grid follows to the picture that was looked at last.
onViewerClose(async ({ record, nth, at }) => {
  const [during, before] = [at.slice(0, 7), shown];
  try {
    const { offset } = await get("pictures", { ...filters(), during, start: record, offset: nth, limit: 0 });
    if (shown === before && !$("dialog[open]")) squares.focusCell(during, offset);
  } catch (error) {
    if (shown === before) error.status === 404 ? reload() : fill(bar.errors, problem(error));
  }
});

onChange(() => {
  if (state.view === "photos" || shown === null) return;
  load(status, async () => null); // which drops what is still loading
  clear();
  bar.clear();
});
