// Find the server that is running on a store, and make sure that it is the one that answers.

import { createHmac, randomUUID } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";

const GREETING_MS = 10_000;

/** The `url` and `key` that a server left in the store, or undefined. A killed server leaves them behind. */
export async function readAnnouncement(store) {
  const path = join(store, "server.json");
  try {
    const { url, key } = JSON.parse(await readFile(path, "utf8")) ?? {};
    return URL.canParse(url) && typeof key === "string" ? { url, key } : undefined;
  } catch (error) {
    if (error.code === "ENOENT" || error instanceof SyntaxError) return undefined;
    throw new Error(`Cannot use ${path}: ${error.message}. Check the \`store\` setting.`, { cause: error });
  }
}

/** The announced server, if what listens on its port shows that it has the key. The key itself is not sent. */
export async function proved(announcement) {
  if (!announcement) return undefined;
  const challenge = randomUUID();
  const health = await greet(announcement.url, challenge);
  const isOurs = health?.proof === createHmac("sha256", announcement.key).update(challenge).digest("hex");
  return isOurs ? { ...announcement, health } : undefined;
}

/** What an omnimem server says of itself, or undefined if nothing or something else listens there. */
export async function greet(url, challenge = "") {
  try {
    const options = { redirect: "error", signal: AbortSignal.timeout(GREETING_MS) };
    const health = await (await fetch(`${url}/health?${new URLSearchParams({ challenge })}`, options)).json();
    return health?.instance && health.max_upload_bytes ? health : undefined;
  } catch (error) {
    if (error instanceof SyntaxError || error instanceof TypeError || error.name === "TimeoutError") return undefined;
    throw error;
  }
}
