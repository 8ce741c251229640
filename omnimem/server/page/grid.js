// Squares under month headings, as tall as all of them, of which only those near the window are in the document.

import { h } from "./dom.js";

const [GAP, HEADING, WIDEST, LEAST_COLUMNS] = [3, 52, 176, 3];
const BEYOND = 0.5; // of the window's height, above and below
const [RUSHING, CALM_MS] = [0.25, 120]; // of its height, in one frame

/**
 * `heading(month)` and `cell()` make the elements, and `covered()` is how much of the window's top something hides.
 * `onDraw(cells, position, isCalm)` gets each cell's `{ element, key, month, index }`, those in sight first.
 * It is not calm while the rows rush by.
 */
export function grid({ heading, cell, covered, onDraw }) {
  const element = h("div.grid", { onkeydown: walk, onfocusin });
  const placed = new Map();
  let [counts, sections, columns, pitch, width] = [[], [], LEAST_COLUMNS, 1, 0];
  let [lastTop, calming, stop] = [0, null, null];

  /** How far down the grid its first visible pixel is. */
  const top = () => covered() - element.getBoundingClientRect().top;
  const topOf = (section, index) => section.top + HEADING + Math.floor(index / columns) * pitch;
  const nearest = (month) => sections.find((one) => one.month <= month) ?? sections.at(-1);
  const clamp = (index, section) => Math.max(0, Math.min(section.count - 1, index));

  /** The first cell in sight. It is null above the grid. */
  function position(y = top()) {
    const section = sections.findLast((one) => one.top <= y + 1);
    if (!section) return null;
    const rows = Math.ceil(section.count / columns);
    const index = Math.max(0, Math.min(rows - 1, Math.floor((y + 1 - section.top - HEADING) / pitch))) * columns;
    return { month: section.month, index, beyond: y - topOf(section, index) };
  }

  /** To the nearest earlier month, if that one has nothing. A month's first row comes with its heading. */
  function scrollToCell(month, index, beyond = index < columns ? -HEADING : 0) {
    const section = nearest(month);
    if (section) scrollBy(0, topOf(section, section.month === month ? clamp(index, section) : 0) + beyond - top());
    draw();
  }

  /** What was at the window's top stays there. The last month, too, can be scrolled to the top. */
  function layOut(next = counts) {
    const before = position();
    [counts, width] = [next, element.clientWidth];
    columns = Math.max(LEAST_COLUMNS, Math.ceil(width / WIDEST));
    pitch = (width + GAP) / columns;
    let bottom = 0;
    sections = counts.map(([month, count]) => {
      const section = { month, count, top: bottom };
      section.bottom = bottom += HEADING + Math.ceil(count / columns) * pitch;
      return section;
    });
    const least = sections.length > 1 ? `${sections.at(-1).top}px + 100vh - 4rem` : "0px";
    element.style.height = `max(${bottom}px, ${least})`;
    element.style.setProperty("--cell", `${pitch - GAP}px`);
    for (const one of placed.values()) one.y = null;
    if (before && sections.length) scrollToCell(before.month, before.index, before.beyond);
    else draw();
  }

  /** A heading has the index -1. The cell with the focus stays, wherever it is. */
  function wanted(from, to) {
    const focused = [...placed.values()].find((one) => one.element.contains(document.activeElement));
    return sections.flatMap((section) => {
      const indices = new Set(focused?.month === section.month && focused.index < section.count ? [focused.index] : []);
      if (section.bottom > from && section.top < to) {
        const row = (y) => Math.floor((y - section.top - HEADING) / pitch);
        const end = Math.min(section.count, (row(to) + 1) * columns);
        for (let index = Math.max(0, row(from) * columns); index < end; index += 1) indices.add(index);
        indices.add(-1);
      }
      return [...indices].sort((one, other) => one - other).map((index) => [section, index]);
    });
  }

  function place([section, index]) {
    const { month } = section;
    const key = `${month} ${index}`;
    if (!placed.has(key)) placed.set(key, { key, month, index, y: null, element: index < 0 ? heading(month) : cell() });
    const one = placed.get(key);
    if (one.y === null) {
      one.y = index < 0 ? section.top : topOf(section, index);
      Object.assign(one.element.style, { top: `${one.y}px`, left: `${(Math.max(0, index) % columns) * pitch}px` });
    }
    return one;
  }

  function draw() {
    const [y, height] = [top(), innerHeight - covered()];
    const shown = wanted(y - BEYOND * height, y + (1 + BEYOND) * height).map(place);
    const kept = new Set(shown);
    for (const one of placed.values()) {
      if (kept.has(one)) continue;
      placed.delete(one.key);
      one.element.remove();
    }
    let next = null;
    for (const { element: child } of shown.toReversed()) {
      next = child.isConnected ? child : element.insertBefore(child, next);
    }

    const distance = (one) => Math.max(0, y - one.y - pitch, one.y - y - height);
    const cells = shown.filter((one) => one.index >= 0).sort((one, other) => distance(one) - distance(other));
    if (stop !== document.activeElement) rove((cells.find((one) => one.y >= y) ?? cells[0])?.element);
    const isCalm = Math.abs(y - lastTop) < RUSHING * height;
    lastTop = y;
    clearTimeout(calming);
    if (!isCalm) calming = setTimeout(draw, CALM_MS);
    onDraw(cells, position(y), isCalm);
  }

  /** Tab stops at one cell, and the arrows lead to the others. */
  function rove(next) {
    if (next === stop) return;
    if (stop) stop.tabIndex = -1;
    if ((stop = next)) stop.tabIndex = 0;
  }

  function onfocusin({ target }) {
    if (target.matches(".cell")) rove(target);
  }

  function focusCell(month, index) {
    const section = nearest(month);
    if (!section) return;
    const at = clamp(index, section);
    const above = topOf(section, at) - top() - (at < columns ? HEADING : 0);
    const below = topOf(section, at) + pitch - top() - (innerHeight - covered()) + HEADING + GAP;
    scrollBy(0, above < 0 ? above : Math.max(0, below));
    draw();
    placed.get(`${section.month} ${at}`)?.element.focus({ preventScroll: true });
  }

  function walk(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
    const from = [...placed.values()].find((one) => one.element === event.target);
    if (!step || !from || event.altKey || event.metaKey) return;
    event.preventDefault();
    const at = sections.findIndex((one) => one.month === from.month);
    const [{ count }, newer, older] = [sections[at], sections[at - 1], sections[at + 1]];
    const [index, column] = [from.index + step, from.index % columns];
    const lastRow = (total) => Math.floor((total - 1) / columns) * columns;
    if (index < 0) return newer && focusCell(newer.month, step === -1 ? Infinity : lastRow(newer.count) + column);
    if (index < count || (step > 1 && from.index < lastRow(count))) return focusCell(from.month, index);
    if (older) focusCell(older.month, step === 1 ? 0 : column);
  }

  addEventListener("scroll", () => sections.length && draw(), { passive: true });
  const fit = () => sections.length && (element.clientWidth === width ? draw() : layOut());
  addEventListener("resize", fit);
  new ResizeObserver(() => requestAnimationFrame(fit)).observe(element);
  return { element, layOut, draw, position, scrollToCell, focusCell };
}
