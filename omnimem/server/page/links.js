// Links to the page of a person or a place.

import { h, icon } from "./dom.js";
import { fragment } from "./state.js";

/** `kind` is "person" or "place". */
export const pageOf = (kind, name) => fragment({ view: "people", [kind]: name });

export const personLink = (name) => name && h("a", { href: pageOf("person", name), dir: "auto" }, name);
export const placeLink = (name) => name && h("a", { href: pageOf("place", name), dir: "auto" }, name);

/** Like `dotted`, for elements too. */
export const linked = (...parts) => parts.filter(Boolean).map((part, at) => [at > 0 && " · ", part]);

export function nameChips(names) {
  const chip = ({ name, kind }) =>
    h("li", h("a.chip.name", { href: pageOf(kind, name), dir: "auto" }, icon(kind), name));
  return h("ul.row.wrap", names.map(chip));
}
