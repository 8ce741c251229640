// Store a finished turn: what the person said and sent, and the reply.

import { createHash } from "node:crypto";

import { inlinePictures, listedFiles } from "./attachments.js";
import { isFromPerson, namespaceOfHook } from "./namespace.js";
import { ownWords } from "./text.js";

const SECONDS = 300; // the host stops waiting sooner, and lets the work go on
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
    await store(plugin, namespace, turn, files);
  }

  const reply = messages.slice(last).findLast((message) => message.role === "assistant");
  const text = ownWords(reply?.content);
  if (success && !isMixed && text && text !== SILENCE) {
    await store(plugin, namespace, { ...turnOf(reply, text, context), speaker: "assistant" }, []);
  }
}

export function stableId(...parts) {
  return `openclaw-${createHash("sha256").update(JSON.stringify(parts)).digest("hex").slice(0, 24)}`;
}

function turnOf({ role, idempotencyKey, timestamp }, text, { runId, sessionId, sessionKey }) {
  return {
    id: stableId(sessionId ?? sessionKey, idempotencyKey ?? runId ?? timestamp, role, text),
    text,
    at: timestamp ? new Date(timestamp).toISOString() : undefined,
    session: sessionId ?? sessionKey,
  };
}

/** The server takes a turn whole or not at all. If it fails with its files, the words and each file go alone. */
async function store({ open, warn }, namespace, turn, files) {
  const add = (one, some) => open(namespace, SECONDS).add(one, some);
  if (!turn.text && !files.length) return;
  try {
    await add(turn, files);
  } catch (error) {
    if (!files.length) throw error;
    if (turn.text && !(await add(turn, [])))
      return warn(`An upload failed, but its message is stored. ${error.message}`);
    for (const [index, file] of files.entries()) {
      const alone = { ...turn, id: `${turn.id}-${index + 1}`, text: "" };
      await add(alone, [file]).catch((fault) => warn(`${file.name} was not remembered. ${fault.message}`));
    }
  }
}
