// What stays above the timeline and the photos: the filters, a count, and the means to select.

import { fill, h } from "./dom.js";
import { filterBar } from "./filters.js";
import { selection } from "./selection.js";

/** `onSelect` is called when the selection changes. `errors` is in sight wherever the view has been scrolled to. */
export function toolbar(section, onSelect) {
  const [count, errors] = [h("span.meta.count", { role: "status" }), h("div")];
  const [filter, selected] = [filterBar(), selection(section, errors, onSelect)];
  const controls = h("div.controls", filter.toggle, filter.fields, count, selected.start);
  const element = h("div.toolbar", h("div.layers", controls, selected.bar), errors);
  new ResizeObserver(() => section.style.setProperty("--toolbar", `${element.offsetHeight}px`)).observe(element);

  function draw() {
    filter.draw();
    selected.follow();
  }

  /** Nothing that may be forgotten meanwhile stays behind in a hidden view. */
  function clear() {
    filter.dropChoices();
    selected.follow();
    for (const region of [count, errors]) fill(region);
  }
  return { element, count, errors, selected, draw, clear, loadChoices: filter.loadChoices };
}
