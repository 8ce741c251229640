// `openclaw omnimem doctor`, `stats` and `search`.

import { doctor } from "./doctor.js";
import { hitLine, statsLine } from "./format.js";
import { namespaceOf } from "./namespace.js";

const SECONDS = 300; // a first search may download the models

export const COMMAND = {
  name: "omnimem",
  description: "Check and search the long-term memory",
  hasSubcommands: true,
  machineOutput: ({ argv }) => argv.includes("--json"),
};

export function addCommands(plugin, program, hostConfig) {
  const root = program.command(COMMAND.name).description(COMMAND.description);
  const add = (usage, description, work) =>
    root
      .command(usage)
      .description(description)
      .option("--agent <id>", "Use the operator's memory with this agent", "main")
      .option("--namespace <name>", "Use this namespace instead; stats lists them")
      .option("--json", "Print JSON")
      .action((...given) => run(plugin, work, given.at(-1)));

  add("doctor", "Check the set-up and the server", (memory) => doctor(plugin, memory, hostConfig));
  add("stats", "Count what is stored", stats);
  add("search <words...>", "Find records", search).option("--limit <count>", "How many to show", "10");
}

async function run({ open, sidecar }, work, command) {
  const options = command.opts();
  try {
    const memory = open(options.namespace ?? namespaceOf({ agentId: options.agent }), SECONDS);
    const { result, lines, failed } = await work(memory, command.args, options);
    process.stdout.write(`${options.json ? JSON.stringify(result) : lines.join("\n")}\n`);
    if (failed) process.exitCode = 1;
  } catch (error) {
    process.stderr.write(`${error.message}\n`);
    process.exitCode = 1;
  } finally {
    await sidecar.stop();
  }
}

async function stats(memory) {
  const counts = await memory.send("GET", "/v1/stats");
  const namespaces = await memory.send("GET", "/v1/namespaces");
  const lines = [`${counts.namespace}: ${statsLine(counts)}`, `Namespaces: ${namespaces.join(", ") || "none"}`];
  return { result: { ...counts, namespaces }, lines };
}

async function search(memory, words, { limit }) {
  if (!/^[1-9]\d{0,2}$/.test(limit)) throw new Error(`--limit is ${limit}. Give a whole number from 1 to 999.`);
  const hits = await memory.search({ query: words.join(" "), k: Number(limit) });
  return { result: hits, lines: hits.length ? hits.map(hitLine) : ["Nothing found."] };
}
