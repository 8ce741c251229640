// Store a finished turn: what the person said and sent, and the reply.

import { createHash } from "node:crypto";

import { inlinePictures, listedFiles } from "./attachments.js";
import { isFromPerson, namespaceOfHook } from "./namespace.js";
import { ownWords } from "./text.js";

const INCOGNITO = /:incognito-[^:]+$/;
const SILENCE = "NO_REPLY";

export async function capture(plugin, { messages, success }, context) {
  if (!isFromPerson(context) || INCOGNITO.test(context.sessionKey)) return;
  const { inbox, settings } = plugin;
  const namespace = namespaceOfHook(context, settings.owners);
  const { started, pictures } = inbox.run(context);
  const last = messages.findLastIndex((message) => message.role === "user");
  if (last < 0) return;

  // More messages may have been steered into the run, in a shared session even by somebody else.
  const said = messages.filter((one, index) => one.role === "user" && (index === last || one.timestamp >= started));
  const entries = [];
  let isMixed = false;
  for (const message of said) {
    const written = inbox.written(message, context) ?? message;
    const { content, media = [], senderId, senderName, channel = context.channel, provenance } = written;
    const isFirst = message === said[0];
    if (!isFromPerson({ inputProvenance: provenance })) continue;
    if ((senderId || !isFirst) && namespaceOfHook({ ...context, channel, senderId }, settings.owners) !== namespace) {
      isMixed = true;
      continue;
    }
    const inline = inlinePictures(message.content, isFirst ? pictures : 0);
    const files = media.length ? await listedFiles(plugin, media) : inline;
    const turn = { ...turnOf(message, ownWords(content), context), speaker: senderName ?? "user" };
    if (turn.text || files.length) entries.push({ namespace, turn, files });
  }

  const reply = messages.slice(last).findLast((message) => message.role === "assistant");
  const text = ownWords(reply?.content);
  if (success && !isMixed && text && text !== SILENCE) {
    entries.push({ namespace, turn: { ...turnOf(reply, text, context), speaker: "assistant" }, files: [] });
  }
  await plugin.outbox().send(entries);
}

export function stableId(...parts) {
  return `openclaw-${createHash("sha256").update(JSON.stringify(parts)).digest("hex").slice(0, 24)}`;
}

function turnOf({ role, idempotencyKey, timestamp }, text, { runId, sessionId, sessionKey }) {
  return {
    id: stableId(sessionId ?? sessionKey, idempotencyKey ?? runId ?? timestamp, role, text),
    text,
    at: new Date(timestamp || Date.now()).toISOString(),
    session: sessionId ?? sessionKey,
  };
}
