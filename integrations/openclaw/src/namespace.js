// Whose memory a turn may use. Only what the host reports decides it, never the model or a message's text.

const GATEWAY = "webchat"; // the host's name for its own clients: the terminal, the web page, the apps and the API
const SHARED = /^([^:]+):(?:[^:]+:)?(?:group|channel):(.+?)(?::(?:thread|topic):.*)?$/;
const FOR_OTHERS = /(?:^|:)(?:direct|dm|subagent|acp|hook|openai-user|openresponses-user):/;

export function namespaceOf({ agentId, sessionKey = "", channel, senderId }, owners = []) {
  const [, agentOfKey, session = sessionKey] = /^agent:([^:]+):(.*)$/s.exec(sessionKey) ?? [];
  const agent = agentId ?? agentOfKey;
  if (!agent) throw new Error("OpenClaw named no agent, so no memory can be chosen. Use it from an agent's session.");
  const name = (...parts) => ["openclaw", agent, ...parts].map(escape).join("/");

  const group = !FOR_OTHERS.test(session) && SHARED.exec(session);
  if (group) return name(group[1], "group", group[2]);
  if (senderId && channel !== GATEWAY) {
    return owners.includes(`${channel}:${senderId}`) ? name() : name(channel ?? "unknown", "user", senderId);
  }
  const isOperator = (channel ?? GATEWAY) === GATEWAY && !FOR_OTHERS.test(session);
  return isOperator ? name() : name("session", session);
}

export function namespaceOfHook({ agentId, sessionKey, channel, messageProvider, senderId }, owners) {
  return namespaceOf({ agentId, sessionKey, channel: channel ?? messageProvider, senderId }, owners);
}

export function namespaceOfTool({ agentId, sessionKey, messageChannel, requesterSenderId }, owners) {
  return namespaceOf({ agentId, sessionKey, channel: messageChannel, senderId: requesterSenderId }, owners);
}

/** Heartbeats, schedules and messages between agents are nobody's words. */
export function isFromPerson({ trigger = "user", inputProvenance }) {
  return ["user", "manual"].includes(trigger) && (inputProvenance?.kind ?? "external_user") === "external_user";
}

function escape(part) {
  return String(part).replace(/[%/]/g, encodeURIComponent);
}
