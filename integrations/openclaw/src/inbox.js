// What the host reports before a turn, and no longer has when the turn ends.
//
// `agent_end` gets a message as the model saw it: with the host's notes, without its recordings and videos, and with
// any picture whose path stood in the text. The copy written to the transcript has the bare words and the attachments.

import { ownWords } from "./text.js";

const KEPT = 500;

export class Inbox {
  #messages = new Map();
  #newest = new Map();
  #runs = new Map();

  noteMessage(message, { sessionKey }) {
    if (message?.role === "assistant") this.#newest.delete(sessionKey);
    if (message?.role !== "user") return;
    const { media = [], senderId, senderName, transport } = message.__openclaw ?? {};
    const { content, provenance } = message;
    const noted = { content: ownWords(content), media, senderId, senderName, channel: transport?.channel, provenance };
    keep(this.#newest, sessionKey, noted);
    if (message.idempotencyKey) keep(this.#messages, `${sessionKey}\n${message.idempotencyKey}`, noted);
  }

  /** A run may try several models. Its start is that of the first try. */
  noteRun({ attachments = [] }, { runId }) {
    const pictures = attachments.filter((one) => one.kind === "image").length;
    if (runId && !this.#runs.has(runId)) keep(this.#runs, runId, { started: Date.now(), pictures });
  }

  /** The transcript's copy of a message. */
  written({ idempotencyKey }, { sessionKey }) {
    return this.#messages.get(`${sessionKey}\n${idempotencyKey}`);
  }

  unanswered({ sessionKey }) {
    return this.#newest.get(sessionKey);
  }

  run({ runId }) {
    return this.#runs.get(runId) ?? { started: Infinity, pictures: 0 };
  }
}

function keep(map, key, value) {
  map.delete(key);
  map.set(key, value);
  if (map.size > KEPT) map.delete(map.keys().next().value);
}
