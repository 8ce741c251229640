// The day from which every view looks: a date field, and a slider over the days that hold records.

import { $ } from "./dom.js";
import { day, isoDay } from "./format.js";
import { change, onChange, state } from "./state.js";

const DAY_MS = 86_400_000;
const SETTLE_MS = 300;
const [field, slider, now] = [$("#as-of"), $("#scrub"), $("#now")];
let timer;

const toNumber = (at) => Date.parse(isoDay(at)) / DAY_MS;
const slidDay = () => (slider.value === slider.max ? null : isoDay(new Date(slider.value * DAY_MS).toISOString()));

/** The slider's last step, one past the newest record, is now. */
export function setSpan(oldest, newest) {
  slider.disabled = !oldest || !newest;
  [slider.min, slider.max] = slider.disabled ? [0, 1] : [toNumber(oldest.at), toNumber(newest.at) + 1];
  draw(field.value || null);
}

function draw(asOf) {
  if (field.value !== (asOf ?? "")) field.value = asOf ?? "";
  slider.value = asOf ? toNumber(asOf) : slider.max;
  slider.ariaValueText = asOf ? day(asOf) : "Now";
  now.ariaPressed = String(!asOf);
  $("#time-travel").classList.toggle("past", Boolean(asOf));
}

/** Typing and arrow keys pass through many days, and each would cost a query. */
function choose(asOf, delay = SETTLE_MS) {
  clearTimeout(timer);
  timer = setTimeout(() => asOf !== state.asOf && change({ asOf }), delay);
}

field.addEventListener("change", () => {
  const isHalfTyped = !field.validity.valid || field.value.startsWith("0");
  if (!isHalfTyped) choose(field.value || null);
});
slider.addEventListener("input", () => draw(slidDay()));
slider.addEventListener("change", () => choose(slidDay()));
now.addEventListener("click", () => {
  field.value = "";
  draw(null);
  choose(null, 0);
});
onChange(() => draw(state.asOf));
draw(state.asOf);
