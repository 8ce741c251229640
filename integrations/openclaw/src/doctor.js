// Check each thing that recall and capture depend on.

import { statsLine } from "./format.js";

export async function doctor({ settings, sidecar, outbox }, memory, hostConfig) {
  const { slots, entries } = hostConfig.plugins ?? {};
  const hooks = entries?.omnimem?.hooks ?? {};
  const onOff = (isOn) => (isOn ? "on" : "off");
  const checks = {
    slot() {
      demand(slots?.memory === "omnimem", "Another plug-in has the memory slot.", "slots.memory omnimem");
      return "omnimem is the memory plug-in";
    },
    hooks() {
      const mayRead = hooks.allowConversationAccess === true || !(settings.autoRecall || settings.autoCapture);
      const mayAdd = hooks.allowPromptInjection !== false || !settings.autoRecall;
      demand(mayRead, "OpenClaw keeps the chat from omnimem.", "entries.omnimem.hooks.allowConversationAccess true");
      demand(mayAdd, "OpenClaw blocks recall.", "entries.omnimem.hooks.allowPromptInjection true");
      return `recall is ${onOff(settings.autoRecall)}, capture is ${onOff(settings.autoCapture)}`;
    },
    async server() {
      const { url, health } = await sidecar.server();
      return `omnimem ${health.version} at ${url}${settings.url ? "" : `, on ${settings.store}`}`;
    },
    async memory() {
      const stats = await memory.send("GET", "/v1/stats");
      await memory.search({ query: "hello", k: 1 });
      if (stats.consolidation_problem) throw new Error(`Consolidation failed. ${stats.consolidation_problem}`);
      return `${stats.namespace} can be searched; ${statsLine(stats)}; turns waiting: ${await outbox().size()}`;
    },
  };

  const result = [];
  for (const [name, check] of Object.entries(checks)) {
    try {
      result.push({ name, ok: true, message: await check() });
    } catch (error) {
      result.push({ name, ok: false, message: error.message });
      if (name === "server") break;
    }
  }
  const lines = result.map(({ name, ok, message }) => `${ok ? "ok  " : "FAIL"} ${name}: ${message}`);
  return { result, lines, failed: result.some(({ ok }) => !ok) };
}

function demand(holds, cause, setting) {
  if (!holds) throw new Error(`${cause} Run \`openclaw config set plugins.${setting}\`.`);
}
