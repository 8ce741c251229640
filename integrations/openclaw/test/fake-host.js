// As much of OpenClaw as the plug-in uses, with the events as the real one sends them. tests/test_openclaw.py runs this.

import { randomUUID } from "node:crypto";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import plugin from "../index.js";

export const sample = (name) => join(process.env.SAMPLES, name);
export const newFolder = () => mkdtempSync(join(tmpdir(), "omnimem-"));

export class FakeHost {
  hooks = {};
  warnings = [];

  constructor(settings, state = newFolder()) {
    this.state = state;
    plugin.register({
      pluginConfig: { config: process.env.TOY_CONFIG, recallSeconds: 14, ...settings },
      logger: { warn: (message) => this.warnings.push(message) },
      runtime: { state: { resolveStateDir: () => this.state } },
      on: (name, handler) => (this.hooks[name] = handler),
      registerTool: (make) => (this.makeTools = make),
      registerCli: (add) => (this.addCommands = add),
      registerService: (service) => (this.service = service),
    });
  }

  /** Gives what was recalled, and a way to report the turn's end again. */
  async turn(who, text, { media, reply = "Noted.", success = true, steered = [] } = {}) {
    const context = { runId: randomUUID(), sessionId: "session", trigger: "user", ...who };
    const write = (content, __openclaw) => {
      const message = { role: "user", content, timestamp: Date.now(), idempotencyKey: randomUUID() };
      this.hooks.before_message_write({ message: { ...message, __openclaw } }, context);
      return message;
    };
    this.hooks.before_model_resolve?.({ prompt: text }, context);
    const messages = [
      { role: "user", content: "An earlier turn.", timestamp: 1 },
      write(text, { media, senderId: who.senderId }),
    ];
    const recalled = (await this.hooks.before_prompt_build?.({ prompt: text, messages: [] }, context))?.prependContext;
    messages.push(...steered.map(([senderId, words]) => write(words, { senderId })));
    messages.push({ role: "assistant", content: [{ type: "text", text: reply }], timestamp: Date.now() });
    const end = () => this.hooks.agent_end?.({ messages, success }, context);
    await end();
    return { recalled, end };
  }

  async tool({ agentId, sessionKey, channel, senderId }, name, parameters = {}) {
    const tools = this.makeTools({ agentId, sessionKey, messageChannel: channel, requesterSenderId: senderId });
    const { content } = await tools.find((tool) => tool.name === `omnimem_${name}`).execute("call", parameters);
    return { content, text: content.map((block) => block.text ?? "").join("\n") };
  }

  /** Runs `openclaw omnimem NAME`. */
  async command(name, args = [], options = {}, config = {}) {
    const actions = {};
    const node = (usage) => ({
      command: node,
      description: () => node(usage),
      option: () => node(usage),
      action: (action) => ((actions[usage.split(" ")[0]] = action), node(usage)),
    });
    this.addCommands({ program: node(""), config });
    const writers = [process.stdout.write, process.stderr.write];
    let output = "";
    process.stdout.write = process.stderr.write = (chunk) =>
      typeof chunk === "string" ? (output += chunk) : writers[0].call(process.stdout, chunk); // the test runner's own
    try {
      await actions[name]({ args, opts: () => ({ agent: "main", limit: "10", ...options }) });
      return { output, status: process.exitCode ?? 0 };
    } finally {
      [process.stdout.write, process.stderr.write] = writers;
      process.exitCode = undefined;
    }
  }
}

export function direct(senderId, agentId = "main") {
  return { agentId, sessionKey: `agent:${agentId}:main`, channel: "telegram", senderId };
}
