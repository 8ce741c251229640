// Stop showing what was forgotten elsewhere: in another tab, by a command or by an agent.

import { get } from "./api.js";
import { change, edited, SHEET, state, unset } from "./state.js";

/** Asks for each record that is on the page. If one has gone, the page is drawn again. */
export async function dropForgotten() {
  const shown = document.querySelectorAll("[data-view]:not([hidden]) [data-record], #record[open] [data-record]");
  const ids = new Set([...shown].map((one) => one.dataset.record));
  if (state.record) ids.add(state.record);
  const replies = await Promise.allSettled([...ids].map((id) => get("record", { id })));
  if (!replies.some(({ reason }) => reason?.status === 404)) return;
  change(unset(SHEET), false);
  edited();
}
