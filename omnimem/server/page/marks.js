// Mark an answer right or wrong. Feedback adds up and cannot be taken back, so a mark waits a while before it is sent.

import { onRecord } from "./api.js";
import { button, fill, h } from "./dom.js";
import { state } from "./state.js";
import { report } from "./status.js";

const UNDO_MS = 8000;
const held = new Set();

/** Each cited memory gets the mark once. */
export function marks(hits) {
  const { namespace } = state;
  const waiting = new Set(hits.map(({ record }) => record.id));
  const errors = h("div");
  const choices = [button(".chip", () => mark(true), "Right"), button(".chip", () => mark(false), "Wrong")];
  const group = h("div.row.wrap", { role: "group", "aria-label": "Mark this answer" });
  const offer = () => fill(group, "Was it", choices, errors);

  function mark(useful) {
    const words = useful ? "Marked right." : "Marked wrong. If a memory is at fault, open it and correct it.";
    const [said, undo] = [h("p", { tabindex: -1 }, words), button(".chip", takeBack, "Undo")];
    const timer = setTimeout(send, UNDO_MS);
    held.add(send);
    fill(errors);
    fill(group, said, undo);
    said.focus();

    function release() {
      clearTimeout(timer);
      held.delete(send);
    }

    function takeBack() {
      release();
      offer();
      choices[useful ? 0 : 1].focus();
    }

    async function send() {
      release();
      if (document.activeElement === undo) said.focus();
      undo.remove();
      const give = (id) =>
        onRecord("POST", "record/feedback", { id, useful, namespace }).then(() => waiting.delete(id));
      try {
        await Promise.all([...waiting].map(give));
      } catch (error) {
        offer();
        report(errors, error);
      }
    }
  }
  return offer();
}

// A tab that is left may never come back.
document.addEventListener("visibilitychange", () => held.forEach((send) => send()));
