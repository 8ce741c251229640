// Load a view of facts, say which memories are still to be read for them, and load it again once they have been.

import { get } from "./api.js";
import { button, fill, h } from "./dom.js";
import { counted } from "./format.js";
import { state } from "./state.js";
import { load, problem } from "./status.js";

const POLL_MS = 1000;
let watching = null;

export const memories = (count) => counted(count, "memory", "memories");

/** `build(signal, pending)` fills the region, and `work` tells of the reading. `show` loads the view again. */
export function loadWhileReading(region, work, show, build) {
  const { view } = state;

  /** A list that is in use is left as it is. */
  async function follow(pending, signal) {
    if (signal.aborted) return;
    fill(work, progress(pending));
    if (!pending.working) return;
    while (pending.working) {
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      if (signal.aborted || state.view !== view) return;
      const next = await get("facts/pending", {}, signal);
      if (next.records !== pending.records) fill(work, progress(next));
      pending = next;
    }
    if (!region.querySelector("[open], :focus")) return show();
    fill(work, h("div.row", "The facts may have changed.", button("", show, "Show them")));
  }

  return load(region, async (signal) => {
    watching?.abort();
    const watch = (watching = new AbortController()).signal;
    const before = await get("facts/pending", {}, signal);
    const content = await build(signal, before);
    const pending = before.records && !before.working ? await get("facts/pending", {}, signal) : before;
    follow(pending, watch).catch((error) => watch.aborted || fill(work, problem(error, show)));
    return content;
  });
}

function progress({ records, working, problem: message }) {
  const some = records ? memories(records) : "the memories";
  if (working) return h("p.waiting", `Reading ${some} for facts…`);
  if (message) return problem({ message: `Facts could not be drawn from ${some}. ${message}` });
  return records > 0 && h("p.note", `Not yet read for facts: ${some}. Run omnimem consolidate.`);
}
