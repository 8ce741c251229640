// Select memories, and forget them. A selection is a set of ids, and ends when the view or its filters change.

import { forgetMany } from "./actions.js";
import { get } from "./api.js";
import { $, button, fill, h, icon } from "./dom.js";
import { filters, scope } from "./filters.js";
import { counted } from "./format.js";
import { isReadOnly } from "./key.js";
import { edited } from "./state.js";
import { announce, report } from "./status.js";

/** `start` is the button that begins a selection, and `bar` takes the filters' place while it lasts. */
export function selection(section, errors, onChange) {
  const [ids, periods] = [new Set(), new Map()];
  let [control, anchor, within, pending, isConfirming] = [null, null, null, 0, false];

  const start = h("button", { type: "button", "data-writes": true, onclick: () => (begin(), all.focus()) }, "Select");
  const total = h("strong", { role: "status" });
  const all = button("", () => add({}), "Select all");
  const forget = h("button.danger", { type: "button", onclick: confirm }, icon("bin"), "Forget");
  const stop = h("button.quiet", { type: "button", "aria-label": "Stop selecting", onclick: end }, icon("close"));
  const hint = h("span.meta", "Shift selects a range.");
  const bar = h("div.selection", { role: "group", "aria-label": "Selection", hidden: true });
  fill(bar, stop, total, hint, all, forget);

  function draw() {
    section.classList.toggle("selecting", control !== null);
    bar.hidden = !control;
    bar.ariaBusy = pending ? "true" : null;
    fill(total, `${counted(ids.size, "memory", "memories")} selected`);
    forget.disabled = !ids.size || pending > 0;
    onChange();
  }

  function begin() {
    control ??= new AbortController();
    within = scope();
    draw();
  }

  function end() {
    const hadFocus = bar.contains(document.activeElement);
    control?.abort();
    control = anchor = null;
    ids.clear();
    periods.clear();
    draw();
    if (hadFocus) start.focus({ preventScroll: true });
  }

  /** The server lists them, since most are not in the document. */
  async function add(query, take = (found) => found.forEach((id) => ids.add(id))) {
    pending += 1;
    begin();
    const { signal } = control;
    try {
      take(await get("records/ids", { ...filters(), ...query }, signal));
      fill(errors);
    } catch (error) {
      if (!signal.aborted) report(errors, error);
    }
    pending -= 1;
    draw();
  }

  /** With Shift, all from the one before to this one. */
  function pick(id, { shiftKey }) {
    const first = anchor;
    anchor = id;
    if (shiftKey && first !== null) return add({ first, last: id });
    if (!ids.delete(id)) ids.add(id);
    begin();
  }

  const hasPeriod = (during) => periods.get(during)?.every((id) => ids.has(id)) ?? false;

  /** Selects a day or a month, or lets go of it if all of it is selected. */
  function periodButton(during, name) {
    const take = (found) => {
      periods.set(during, found);
      const act = hasPeriod(during) ? "delete" : "add";
      for (const id of found) ids[act](id);
    };
    const attributes = { type: "button", "data-writes": true, "data-period": during, "aria-label": `Select ${name}` };
    const pressed = { "aria-pressed": String(hasPeriod(during)), onclick: () => add({ during }, take) };
    return !isReadOnly() && h("button.tick", { ...attributes, ...pressed }, icon("check"));
  }

  async function confirm() {
    if (forget.disabled || isConfirming) return;
    isConfirming = true;
    const { signal } = control;
    const { pictured, kind } = filters();
    try {
      const gone = await forgetMany([...ids], pictured ? (kind ? [kind] : ["image", "video"]) : null, signal);
      if (gone === null) return;
      end();
      edited();
      announce(`Forgot ${counted(gone, "memory", "memories")}`);
    } catch (error) {
      if (!signal.aborted) report(errors, error);
    } finally {
      isConfirming = false;
    }
  }

  document.addEventListener("keydown", (event) => {
    if (!control || $("dialog[open]") || event.target.closest("input, select, textarea")) return;
    const isAll = event.key === "a" && (event.ctrlKey || event.metaKey);
    const act = isAll ? () => add({}) : { Escape: end, Delete: confirm }[event.key];
    if (!act) return;
    event.preventDefault();
    act();
  });

  return {
    start,
    bar,
    pick,
    periodButton,
    /** Whether a click on a memory selects it, and does not open it. */
    takes: (event) => !isReadOnly() && (control !== null || event.shiftKey || event.ctrlKey || event.metaKey),
    follow: () => control && within !== scope() && end(),
    /** Shows on these buttons whether their memories are selected, and on those of days and months. */
    mark(buttons, idOf) {
      for (const one of buttons) one.ariaPressed = control && String(ids.has(idOf(one)));
      for (const one of section.querySelectorAll("[data-period]")) {
        one.ariaPressed = String(hasPeriod(one.dataset.period));
      }
    },
  };
}
