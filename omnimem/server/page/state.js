// What the page looks at. The address holds it, so a reload or a link shows the same, and Back undoes one step.

/** What is open in the sheet: a record, at the `start` of one of its files. */
export const SHEET = ["record", "file", "start"];

/** What the timeline and the photos are narrowed to. `since` and `until` are days. */
export const FILTERS = ["kind", "person", "place", "since", "until"];
/** How far down they are: `from` counts within the `month`, or without one from the top. */
export const POSITION = ["month", "from"];
/** What is open in the viewer: the `nth` picture of the record `photo`. */
export const VIEWER = ["photo", "nth"];

/** What follows a view's name, as in #ask?search=kiln&record=7. */
const TERMS = ["ask", "after", "search", "like", "find", "ever", ...FILTERS, ...POSITION, ...VIEWER, ...SHEET];
const listeners = [];

/** Without a namespace, the server uses its own. `edits` counts this page's writes. */
export const state = { ...addressed(), edits: 0 };

export const unset = (names) => Object.fromEntries(names.map((name) => [name, null]));

/** The listener is given the part of the state that has changed. */
export function onChange(listener) {
  listeners.push(listener);
}

/** Unless it `isStep`, Back passes over it. Another view or namespace starts afresh, and another day at the top. */
export function change(changes, isStep = true) {
  const differs = (name) => isStep && name in changes && changes[name] !== state[name];
  const dropped = differs("view") || differs("namespace") ? TERMS : differs("asOf") ? POSITION : [];
  const next = { ...state, ...unset(dropped), ...changes };
  if (address(next) !== address(state)) history[isStep ? "pushState" : "replaceState"](null, "", address(next));
  adopt(next);
}

export const edited = () => change({ edits: state.edits + 1 });

export function parameters(values) {
  return new URLSearchParams(Object.entries(values).filter(([, value]) => value != null));
}

export function fragment(values) {
  return withQuery(`#${values.view}`, Object.fromEntries(TERMS.map((name) => [name, values[name]])));
}

function address(values) {
  return withQuery(location.pathname, { namespace: values.namespace, as_of: values.asOf }) + fragment(values);
}

function withQuery(start, values) {
  return [start, String(parameters(values))].filter(Boolean).join("?");
}

function addressed() {
  const [, view, rest] = /^#?(\w*)\??(.*)/.exec(location.hash);
  const [given, terms] = [location.search, rest].map((part) => new URLSearchParams(part));
  return {
    namespace: given.get("namespace") || null,
    asOf: asDay(given.get("as_of")),
    view: ["timeline", "photos", "people", "profile", "facts", "add"].includes(view) ? view : "ask",
    ...Object.fromEntries(TERMS.map((name) => [name, terms.get(name) || null])),
  };
}

function adopt(next) {
  const changes = Object.entries(next).filter(([name, value]) => value !== state[name]);
  Object.assign(state, next);
  if (changes.length) for (const listener of listeners) listener(Object.fromEntries(changes));
}

function asDay(text) {
  return /^\d{4}-\d\d-\d\d$/.test(text) && !Number.isNaN(Date.parse(text)) ? text : null;
}

addEventListener("popstate", () => location.hash.startsWith("#key=") || adopt(addressed()));
