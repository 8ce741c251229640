// Turns on disk, readable by their owner alone. Each is a folder that appears whole or not at all.

import { randomUUID } from "node:crypto";
import { openAsBlob } from "node:fs";
import { mkdir, open, readFile, readdir, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";

const PRIVATE_FOLDER = { recursive: true, mode: 0o700 };
const PRIVATE_FILE = { mode: 0o600, flush: true };
const UNFINISHED = ".part";
const ABANDONED_MS = 3_600_000;

/** An entry is `{ namespace, turn, files, finished }`, and a file `{ name, blob }`. */
export class Spool {
  #count = 0;

  constructor(folder) {
    this.folder = folder;
  }

  /** Gives the entry's name. Its files are copied, since the host clears its own away. */
  async put({ files, ...fields }) {
    const name = `${Date.now()}-${String(this.#count++).padStart(9, "0")}-${randomUUID()}`;
    const aside = join(this.folder, name + UNFINISHED);
    await mkdir(aside, PRIVATE_FOLDER);
    try {
      for (const [index, { blob }] of files.entries()) {
        await writeFile(join(aside, String(index)), blob.stream(), PRIVATE_FILE);
      }
      const json = JSON.stringify({ ...fields, names: files.map((file) => file.name) });
      await writeFile(join(aside, "turn.json"), json, PRIVATE_FILE);
      await sync(aside);
      await rename(aside, join(this.folder, name));
    } finally {
      await rm(aside, { recursive: true, force: true });
    }
    await sync(this.folder);
    return name;
  }

  /** Oldest first. What a killed process left half written is removed. */
  async names() {
    const names = ((await unlessGone(readdir(this.folder))) ?? []).filter((name) => /^\d+-/.test(name)).sort();
    for (const name of names.filter((one) => one.endsWith(UNFINISHED))) {
      if (Date.now() - parseInt(name, 10) > ABANDONED_MS) await this.remove(name);
    }
    return names.filter((name) => !name.endsWith(UNFINISHED));
  }

  /** Undefined if it has gone meanwhile. */
  async get(name) {
    const folder = join(this.folder, name);
    try {
      const json = await unlessGone(readFile(join(folder, "turn.json"), "utf8"));
      if (json === undefined) return void (await this.remove(name)); // its removal may have been cut short
      const { names, ...fields } = JSON.parse(json);
      const files = names.map(async (one, at) => ({ name: one, blob: await openAsBlob(join(folder, String(at))) }));
      return { ...fields, files: await Promise.all(files) };
    } catch (error) {
      throw new Error(`${folder} cannot be read (${error.code ?? error.name}). Delete it.`, { cause: error });
    }
  }

  async remove(name) {
    await rm(join(this.folder, name, "turn.json"), { force: true });
    await rm(join(this.folder, name), { recursive: true, force: true });
  }
}

function unlessGone(reading) {
  return reading.catch((error) => (error.code === "ENOENT" ? undefined : Promise.reject(error)));
}

async function sync(folder) {
  if (process.platform === "win32") return; // where a folder cannot be opened
  const handle = await open(folder);
  await handle.sync().finally(() => handle.close());
}
