// Find the server that is running on a store.

import { readFile } from "node:fs/promises";
import { join } from "node:path";

const GREETING_MS = 10_000;

/** Its address, or undefined. A killed server leaves its file behind, and its port may have gone to another program. */
export async function announcedUrl(store) {
  const path = join(store, "server.json");
  try {
    const { url, instance } = JSON.parse(await readFile(path, "utf8"));
    const reply = await fetch(`${url}/health`, { redirect: "error", signal: AbortSignal.timeout(GREETING_MS) });
    return instance && (await reply.json()).instance === instance ? url : undefined;
  } catch (error) {
    // No file, half a file or a stranger's reply, or nobody listening.
    if (error.code === "ENOENT" || error instanceof SyntaxError || error instanceof TypeError) return undefined;
    const remedy = error.name === "TimeoutError" ? "Restart the server that it names" : "Check the `store` setting";
    throw new Error(`Cannot use ${path}: ${error.message}. ${remedy}.`, { cause: error });
  }
}
