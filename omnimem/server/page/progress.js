// How far some work has got, drawn in place so that nothing beside it loses the focus.

import { h } from "./dom.js";
import { dotted, number } from "./format.js";

export function timeLeft(seconds) {
  if (seconds == null) return "";
  if (seconds < 55) return `about ${Math.max(5, Math.round(seconds / 5) * 5)} seconds left`;
  const minutes = Math.round(seconds / 60);
  if (minutes < 100) return `about ${minutes} ${minutes === 1 ? "minute" : "minutes"} left`;
  return `about ${Math.round(minutes / 60)} hours left`;
}

/** Of a job or a followed folder. The server cannot know how long the later stages will take. */
export function stageOf({ stage, done, total, seconds_left }) {
  if (!stage || done >= total) return { words: stage ? `${stage}…` : "Working…" };
  const left = seconds_left != null && `${timeLeft(seconds_left)} in this step`;
  return { words: dotted(stage, `${number(done)} of ${number(total)}`, left), share: done / total };
}

/** An element with a `set({ words, share })`. Without a share, it shows only that something goes on. */
export function meter() {
  const [label, bar] = [h("p.meta"), h("progress", { "aria-label": "Progress" })];
  const set = ({ words, share }) => {
    label.textContent = words;
    if (share >= 0) bar.value = share;
    else bar.removeAttribute("value");
  };
  return Object.assign(h("div.meter", label, bar), { set });
}
