// Waiting, empty and error states.

import { $, button, fill, h } from "./dom.js";

const loads = new WeakMap();

/** Fills a region with what `build(signal)` gives. A newer load of the same region cancels this one. */
export async function load(region, build, waiting = "Loading…") {
  loads.get(region)?.abort();
  const control = new AbortController();
  loads.set(region, control);
  region.ariaBusy = "true";
  fill(region, h("p.waiting", { role: "status" }, waiting));
  const content = await build(control.signal).catch((error) => problem(error, () => load(region, build, waiting)));
  if (control.signal.aborted) return;
  region.ariaBusy = null;
  fill(region, content);
}

export function problem(error, retry) {
  return h("div.problem", { role: "alert" }, h("p", error.message), retry && button("", retry, "Try again"));
}

/** Puts an error in a region, or if that is out of sight, at the top of the page until it is dismissed. */
export function report(region, error) {
  if (region.isConnected) fill(region, problem(error));
  else notify(error.message);
}

export function notify(...words) {
  const dismiss = button("", () => notice.remove(), "Dismiss");
  const notice = h("div.problem", { role: "alert" }, h("p", words), dismiss);
  $("#notices").append(notice);
  return notice;
}

export function empty(title, ...advice) {
  return h("div.empty", h("h2", title), h("p", advice));
}

/** For screen readers. */
export function announce(text) {
  $("#announcer").textContent = text;
}
