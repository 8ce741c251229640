// omnimem for OpenClaw's memory slot. Registering starts nothing: the host also does it merely to list plug-ins.

import { join } from "node:path";

import { capture } from "./src/capture.js";
import { COMMAND, addCommands } from "./src/cli.js";
import { Client } from "./src/client.js";
import { Inbox } from "./src/inbox.js";
import { Outbox } from "./src/outbox.js";
import { recall } from "./src/recall.js";
import { readSettings } from "./src/settings.js";
import { Sidecar } from "./src/sidecar.js";
import { TOOL_NAMES, makeTools } from "./src/tools.js";

/** The host evaluates this module several times in one process, and the copies must share what has state. */
function shared(name, make) {
  return (globalThis[Symbol.for(`omnimem ${name}`)] ??= make());
}

function register(api) {
  const settings = readSettings(api.pluginConfig);
  const { store, command, config, url, keyVariable } = settings;
  const warn = (message) => api.logger.warn(`omnimem: ${message}`);
  const server = JSON.stringify([store, command, config, url, keyVariable]);
  const sidecar = shared(server, () => new Sidecar(settings, warn));
  const inbox = shared("inbox", () => new Inbox());
  const plugin = {
    settings,
    sidecar,
    inbox,
    warn,
    open: (namespace, seconds) => new Client(sidecar, settings, namespace, seconds),
    stateFolder: () => api.runtime.state.resolveStateDir(process.env),
    outbox() {
      const folder = join(plugin.stateFolder(), "omnimem", "outbox");
      return shared(`${server} ${folder}`, () => new Outbox(plugin, folder));
    },
  };
  const harmless = (work, loss) => (event, context) =>
    work(plugin, event, context).catch((error) => void warn(`${loss} ${error.message}`));

  api.on("before_message_write", (event, context) => inbox.noteMessage(event.message, context));
  if (settings.autoRecall) api.on("before_prompt_build", harmless(recall, "This turn goes on without memory."));
  if (settings.autoCapture) {
    api.on("before_model_resolve", (event, context) => inbox.noteRun(event, context));
    api.on("agent_end", harmless(capture, "This turn was not remembered."));
  }
  api.registerTool((context) => makeTools(plugin, context), { names: TOOL_NAMES });
  api.registerCli(({ program, config }) => addCommands(plugin, program, config), { descriptors: [COMMAND] });
  api.registerService({
    id: "omnimem",
    start() {
      sidecar.server().catch((error) => warn(error.message)); // the gateway waits for neither
      plugin.outbox().start();
    },
    stop() {
      plugin.outbox().stop();
      return sidecar.stop();
    },
  });
}

export default {
  id: "omnimem",
  name: "omnimem",
  description: "Long-term memory with photos, recordings and videos.",
  kind: "memory",
  register,
};
