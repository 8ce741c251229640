// Load a view of facts, say which memories are still to be read for them, and load it again once they have been.

import { get, post } from "./api.js";
import { $, button, fill, h } from "./dom.js";
import { counted } from "./format.js";
import { isReadOnly } from "./key.js";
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
    fill(work, progress(pending, () => watch(readNow(pending, signal), signal)));
    if (!pending.working) return;
    while (pending.working) {
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      if (signal.aborted || state.view !== view) return;
      const next = await get("facts/pending", {}, signal);
      if (next.records !== pending.records) fill(work, progress(next));
      pending = next;
    }
    showChanges();
  }

  /** For a server that does not read by itself. */
  async function readNow(pending, signal) {
    $("main").focus({ preventScroll: true }); // the button goes
    fill(work, progress({ ...pending, working: true }));
    let job = await post("consolidate");
    while (!["done", "failed"].includes(job.state)) job = await get(`jobs/${job.id}`, { wait: 1 }, signal);
    if (job.error) throw new Error(job.error);
    if (state.view === view) showChanges();
  }

  function showChanges() {
    if (!region.querySelector("[open], :focus")) return show();
    fill(work, h("div.row", "The facts may have changed.", button("", show, "Show them")));
  }

  const watch = (task, signal) => task.catch((error) => signal.aborted || fill(work, problem(error, show)));

  return load(region, async (signal) => {
    watching?.abort();
    const own = (watching = new AbortController()).signal;
    const before = await get("facts/pending", {}, signal);
    const content = await build(signal, before);
    const pending = before.records && !before.working ? await get("facts/pending", {}, signal) : before;
    watch(follow(pending, own), own);
    return content;
  });
}

function progress({ records, working, problem: message }, readNow) {
  const some = records ? memories(records) : "the memories";
  if (working) return h("p.waiting", `Reading ${some} for facts…`);
  if (message) return problem({ message: `Facts could not be drawn from ${some}. ${message}` });
  const offer = !isReadOnly() && button(".chip", readNow, "Read now");
  return records > 0 && h("p.note.row.wrap", `Not yet read for facts: ${some}.`, offer);
}
