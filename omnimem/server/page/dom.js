// Build elements. Strings become text nodes, so nothing that was stored is ever read as markup.

export const $ = (selector) => document.querySelector(selector);

/** h("p.note", { onclick, title: "…" }, "words", [more]). The attributes are optional; empty children are left out. */
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(key.slice("on".length), value);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

export function button(name, onclick, ...children) {
  return h(`button${name}`, { type: "button", onclick }, children);
}

/** One of the symbols in index.html. */
export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.classList.add("icon");
  use.setAttribute("href", `#i-${name}`);
  return fill(svg, use);
}

/** Text with the first occurrence of a phrase marked. */
export function marked(text, phrase) {
  const found = phrase && new RegExp(phrase.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i").exec(text);
  if (!found) return text;
  return [text.slice(0, found.index), h("mark", found[0]), text.slice(found.index + found[0].length)];
}
