// Put what bears on a message, and what is like its attachments, before it.

import { listedFiles } from "./attachments.js";
import { hitLine } from "./format.js";
import { isFromPerson, namespaceOfHook } from "./namespace.js";
import { asData, ownWords } from "./text.js";

const MAX_QUESTION_CHARACTERS = 2000;
const LOOKALIKES = 3;

export async function recall(plugin, event, context) {
  if (!isFromPerson(context)) return undefined;
  const { owners, recallSeconds, recallTokens } = plugin.settings;
  const memory = plugin.open(namespaceOfHook(context, owners), recallSeconds);
  const question = ownWords(event.currentUserMessage ?? event.prompt).slice(-MAX_QUESTION_CHARACTERS);
  const [evidence, lookalikes] = await Promise.all([
    question && memory.context(question, { tokens: recallTokens }),
    likeAttachments(plugin, memory, context),
  ]);
  const text = [evidence.text, lookalikes].filter(Boolean).join("\n\n");
  return text ? { prependContext: asData(text) } : undefined;
}

/** A bad or long attachment must not cost the turn what its words recall. */
async function likeAttachments(plugin, memory, context) {
  const files = await listedFiles(plugin, plugin.inbox.unanswered(context)?.media);
  try {
    const hits = files.length ? await memory.search({ k: LOOKALIKES }, files) : [];
    return hits.length ? ["Nearest to the attachments:", ...hits.map(hitLine)].join("\n") : "";
  } catch (error) {
    plugin.warn(`Nothing was recalled by the attachments. ${error.message}`);
    return "";
  }
}
