// Choose a namespace, and show what it holds.

import { get } from "./api.js";
import { setSpan } from "./as-of.js";
import { modal } from "./dialogs.js";
import { $, fill, h } from "./dom.js";
import { number } from "./format.js";
import { showUnsearchable } from "./jobs.js";
import { isReadOnly } from "./key.js";
import { change, state } from "./state.js";

const KINDS = { image: "Pictures", audio: "Recordings", video: "Videos" };
const picker = $("#namespace");
let names = [];
let counting = null;

/** The address's namespace or the server's own; if the key does not cover that, the first that it does. */
export async function chooseNamespace() {
  names = await get("namespaces");
  try {
    await get("records", { limit: 0 });
  } catch (error) {
    if (error.status !== 403) throw error;
    if (names.length) change({ namespace: names[0] }, false);
    else if (!(await askForName())) throw error;
  }
  draw(state.namespace);
}

/** Counting reads every record, so no view waits for it. */
export async function count() {
  counting?.abort();
  const { signal } = (counting = new AbortController());
  try {
    const stats = await get("stats", {}, signal);
    const media = Object.entries(KINDS).map(([kind, name]) => [name, stats.media[kind]]);
    const counts = [["Memories", stats.records], ...media.filter(([, total]) => total)];
    fill(
      $("#counts"),
      counts.map(([name, total]) => [h("dt", name), h("dd", number(total))]),
    );
    draw(stats.namespace);
    showUnsearchable(stats.unsearchable);
    const ends = [Math.max(0, stats.records - 1), 0].map((offset) =>
      get("records", { limit: 1, offset, by_day: true }, signal),
    );
    setSpan(...(await Promise.all(ends)).flat());
  } catch {
    if (!signal.aborted) fill($("#counts")); // the view meets the same fault, and reports it
  }
}

function draw(current) {
  if (current && !names.includes(current)) names.push(current);
  const options = names.map((name) => h("option", { value: name, selected: name === current }, name));
  fill(picker, !current && h("option", { value: "", selected: true, disabled: true }, "…"), options);
}

function askForName() {
  const input = h("input", { required: true, autocomplete: "off" });
  return modal({
    title: "Open a namespace",
    content: [
      !isReadOnly() && h("p", "One that holds nothing yet begins with its first memory."),
      h("label", "Name", input),
    ],
    verb: "Open",
    async action() {
      await get("records", { namespace: input.value, limit: 0 });
      draw(input.value);
      change({ namespace: input.value });
    },
  });
}

picker.addEventListener("change", () => change({ namespace: picker.value }));
$("#other-namespace").addEventListener("click", askForName);
