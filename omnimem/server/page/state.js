// What every view looks at. The address holds it, so a reload or a link shows the same.

const given = new URLSearchParams(location.search);
const listeners = [];

/** Without a namespace, the server uses its own. `edits` counts this page's writes. */
export const state = { namespace: given.get("namespace") || null, asOf: asDay(given.get("as_of")), edits: 0 };

export function onChange(listener) {
  listeners.push(listener);
}

export function change(changes) {
  Object.assign(state, changes);
  const address = new URL(location);
  address.search = parameters({ namespace: state.namespace, as_of: state.asOf });
  history.replaceState(null, "", address);
  for (const listener of listeners) listener(changes);
}

export const edited = () => change({ edits: state.edits + 1 });

export function parameters(values) {
  return new URLSearchParams(Object.entries(values).filter(([, value]) => value != null));
}

function asDay(text) {
  return /^\d{4}-\d\d-\d\d$/.test(text) && !Number.isNaN(Date.parse(text)) ? text : null;
}
