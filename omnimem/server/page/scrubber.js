// A slider along the edge, over the months from the newest down. A month's share of it grows with its count.

import { fill, h } from "./dom.js";
import { month as monthName } from "./format.js";

const LEAST_SHARE = 0.25; // of an average month's
const YEARS_APART = 0.045; // of the track
const LINGER_MS = 900;
const STEPS = {
  ...{ ArrowUp: -1, ArrowLeft: -1, PageUp: -12, Home: -Infinity },
  ...{ ArrowDown: 1, ArrowRight: 1, PageDown: 12, End: Infinity },
};

/**
 * `onMove(month, index, isDone)` is told where it has been moved to: `index` counts within the month.
 * One that `follows` the scrolling names its month meanwhile.
 */
export function scrubber(onMove, { follows = false } = {}) {
  const [years, thumb, bubble] = [h("div"), h("span.thumb"), h("span.bubble")];
  const attributes = { role: "slider", tabindex: 0, "aria-label": "Month", "aria-orientation": "vertical" };
  const element = h("div.scrubber", { ...attributes, hidden: true }, years, thumb, bubble);
  let [months, current, isHeld, lingering] = [[], -1, false, null];

  const put = (mark, share) => ((mark.style.top = `${(share * 100).toFixed(1)}%`), mark);

  /** `counts` has the newest month first. */
  function setMonths(counts) {
    const total = counts.reduce((sum, [, count]) => sum + count, 0);
    let top = 0;
    months = counts.map(([month, count]) => {
      const share = (count / total + LEAST_SHARE / counts.length) / (1 + LEAST_SHARE);
      return { month, count, share, top: (top += share) - share };
    });
    current = -1;
    let last = -1;
    const begins = ({ month }, at) => month.slice(0, 4) !== months[at - 1]?.month.slice(0, 4);
    const spaced = months.filter(begins).filter((one) => one.top - last >= YEARS_APART && ((last = one.top), true));
    fill(years, spaced.map((one) => put(h("span.year", one.month.slice(0, 4)), one.top)));
    Object.assign(element, { hidden: months.length < 2, ariaValueMin: 0, ariaValueMax: months.length - 1 });
  }

  function point(at, index) {
    const { month, count, share, top } = months[at];
    put(bubble, top + (share * index) / count);
    if (bubble.dataset.month !== month) fill(bubble, monthName((bubble.dataset.month = month)));
  }

  function show(month, index) {
    const at = months.findIndex((one) => one.month === month);
    if (at < 0) return;
    if (at !== current) Object.assign(element, { ariaValueNow: (current = at), ariaValueText: monthName(month) });
    if (isHeld || !element.matches(":hover") || element.matches(":focus-visible")) point(at, index);
    put(thumb, months[at].top + (months[at].share * index) / months[at].count);
  }

  function move(at, index, isDone) {
    show(months[at].month, index);
    onMove(months[at].month, index, isDone);
  }

  function under({ clientY }) {
    const box = element.getBoundingClientRect();
    const where = Math.max(0, (clientY - box.top) / box.height);
    const at = Math.max(0, months.findLastIndex((one) => one.top <= where));
    const { top, share, count } = months[at];
    return [at, Math.min(count - 1, Math.floor(((where - top) / share) * count))];
  }

  function hold(wanted) {
    element.classList.toggle("held", (isHeld = wanted));
  }

  element.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    element.setPointerCapture(event.pointerId);
    hold(true);
    move(...under(event), false);
  });
  element.addEventListener("pointermove", (event) => (isHeld ? move(...under(event), false) : point(...under(event))));
  element.addEventListener("pointerup", (event) => isHeld && move(...under(event), true));
  element.addEventListener("lostpointercapture", () => hold(false));
  element.addEventListener("keydown", (event) => {
    if (!(event.key in STEPS) || event.altKey || event.metaKey) return;
    event.preventDefault();
    hold(event.repeat);
    move(Math.max(0, Math.min(months.length - 1, current + STEPS[event.key])), 0, !event.repeat);
  });
  addEventListener("scroll", () => {
    if (!follows || element.hidden) return;
    element.classList.add("moving");
    clearTimeout(lingering);
    lingering = setTimeout(() => element.classList.remove("moving"), LINGER_MS);
  });
  for (const ending of ["keyup", "blur"]) {
    element.addEventListener(ending, () => isHeld && (hold(false), move(current, 0, true)));
  }
  return { element, setMonths, show, isHeld: () => isHeld };
}
