// The six tools, which match AMA's. None takes a namespace or a path. The host shows the model whatever they throw.

import { stableId } from "./capture.js";
import { recordLine, statsLine } from "./format.js";
import { namespaceOfTool } from "./namespace.js";
import { asData, ownWords } from "./text.js";

const SECONDS = 60;
const NEWEST = 10;

const field = (type, description) => ({ type, description });

const TOOLS = {
  omnimem_process_turn: {
    description:
      "Store something that the user said in long-term memory, and get the earlier memories that bear on it.",
    properties: { text: field("string", "The user's words.") },
    required: ["text"],
    async run(call, { text }) {
      const earlier = await retrieve(call, words(text), false);
      return [...(await remember(call, text, "user")), ...earlier];
    },
  },
  omnimem_process_assistant: {
    description: "Store a reply or a conclusion of yours in long-term memory.",
    properties: { text: field("string", "Your words.") },
    required: ["text"],
    run: (call, { text }) => remember(call, text, "assistant"),
  },
  omnimem_retrieve: {
    description:
      "Search long-term memory: earlier talk, photos, recordings and videos. Matching pictures come back too.",
    properties: {
      query: field("string", "A question, or what to look for."),
      strongRetrieve: field("boolean", "Fetch three times as much."),
    },
    required: ["query"],
    run: (call, { query, strongRetrieve }) => retrieve(call, words(query), strongRetrieve),
  },
  omnimem_memory_list: {
    description: "Count what long-term memory holds, and list its newest records.",
    async run({ memory }) {
      const stats = await memory.send("GET", "/v1/stats");
      const newest = await memory.send("GET", "/v1/records", { limit: NEWEST });
      return [say(statsLine(stats)), ...(newest.length ? [say(asData(newest.map(recordLine).join("\n")))] : [])];
    },
  },
  omnimem_memory_forget: {
    description: "Erase one record, or without an id all long-term memory of this user or group. It cannot be undone.",
    properties: {
      confirm: field("boolean", "True only if the user has asked for this erasure."),
      id: field("string", "The record to erase."),
    },
    required: ["confirm"],
    async run({ memory, namespace, outbox }, { confirm, id }) {
      if (confirm !== true) throw new Error("Nothing was erased. Ask the user, then call again with `confirm: true`.");
      const waiting = await outbox().discard(namespace, id);
      if (id === undefined)
        return [say(`Records erased: ${waiting + (await memory.send("DELETE", "/v1/records", { confirm: namespace }))}`)];
      await memory.send("DELETE", "/v1/record", { id }).catch((error) => {
        if (!(waiting && error.status === 404)) throw error;
      });
      return [say("Records erased: 1")];
    },
  },
  omnimem_session_end: {
    description: "Mark the end of a topic or a conversation, so that long-term memory closes an episode here.",
    async run({ memory }) {
      await memory.send("POST", "/v1/episodes/end");
      return [say("The episode ends after the newest record.")];
    },
  },
};

export const TOOL_NAMES = Object.keys(TOOLS);

export function makeTools({ open, settings, outbox }, context) {
  return Object.entries(TOOLS).map(([name, { description, properties = {}, required = [], run }]) => ({
    name,
    label: name.replaceAll("_", " "),
    description: settings.autoCapture && properties.text ? `${description} This chat is stored already.` : description,
    parameters: { type: "object", properties, required, additionalProperties: false },
    async execute(callId, parameters) {
      const namespace = namespaceOfTool(context, settings.owners);
      const session = context.sessionId ?? context.sessionKey;
      const call = { memory: open(namespace, SECONDS), namespace, session, callId, settings, outbox };
      return { content: await run(call, parameters ?? {}), details: { namespace } };
    },
  }));
}

async function remember({ memory, session, callId }, given, speaker) {
  const text = words(given);
  const id = stableId(session, callId, speaker, text);
  const record = await memory.add({ id, text, speaker, session });
  return [say(record ? `Stored as ${id}.` : `${id} was stored before, and is left as it is.`)];
}

async function retrieve({ memory, settings }, question, isStrong) {
  const scale = isStrong ? 3 : 1;
  const limits = { k: 8 * scale, tokens: settings.recallTokens * scale, media: 2 * scale };
  const { hits, text, parts, notes } = await memory.context(question, limits);
  if (!hits.length) return [say("Nothing in memory bears on that.")];
  const ids = hits.map((hit, index) => `[${index + 1}] has the id ${JSON.stringify(hit.record.id)}`);
  return [say(asData([text, "", ...ids, ...notes].join("\n"))), ...parts.slice(1).flatMap(exhibit)];
}

/** After its text, a context has pictures, each under a label that is the server's own. */
function exhibit(part) {
  if (part.type === "text") return [say(part.text)];
  const [, mimeType, data] = /^data:([^;]+);base64,(.*)$/.exec(part.image_url?.url) ?? [];
  return data ? [{ type: "image", data, mimeType }] : [];
}

function words(text) {
  const own = typeof text === "string" && ownWords(text);
  if (!own) throw new Error("The text is empty, or only repeats recalled memory. Give new words.");
  return own;
}

function say(text) {
  return { type: "text", text };
}
