// The server to talk to: the configured one, else the store's running one, else one that is started here.

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

import { announcedUrl } from "./announcement.js";
import { readKey } from "./settings.js";

const START_SECONDS = 120;
const STOP_SECONDS = 35;
const RETRY_SECONDS = 30;
const LAST_WORDS = 1000;

export class Sidecar {
  #settings;
  #warn;
  #finding;
  #running;
  #failure;
  #stops = 0;

  constructor(settings, warn) {
    this.#settings = settings;
    this.#warn = warn;
  }

  /** Looked up for each request, so a server that has died is replaced. Callers at one time share the look-up. */
  async url() {
    return this.#settings.url ?? (this.#finding ??= this.#find().finally(() => (this.#finding = undefined)));
  }

  /** Ends only a server that was started here. */
  async stop() {
    this.#stops += 1;
    if (!this.#running) return;
    const { child, ended } = this.#running;
    const timer = setTimeout(() => child.kill("SIGKILL"), STOP_SECONDS * 1000);
    this.#running = undefined;
    child.kill();
    await ended;
    clearTimeout(timer);
  }

  async #find() {
    const stops = this.#stops;
    const announced = await announcedUrl(this.#settings.store);
    if (this.#running?.url) return this.#running.url;
    if (announced) return announced;
    if (stops !== this.#stops) throw new Error("The plug-in is stopping. Try again when OpenClaw has restarted.");
    if (this.#failure && Date.now() < this.#failure.until) throw this.#failure.error;
    try {
      return await this.#start();
    } catch (error) {
      if (stops === this.#stops) this.#failure = { error, until: Date.now() + RETRY_SECONDS * 1000 };
      await this.stop();
      throw error;
    }
  }

  async #start() {
    const { command, store, config } = this.#settings;
    const options = ["serve", "--port", "0", "--json", "--store", store, ...(config ? ["--config", config] : [])];
    const env = { ...process.env, OMNIMEM_KEY: readKey(this.#settings) };
    const child = spawn(command, options, { env, stdio: ["ignore", "pipe", "pipe"], windowsHide: true });
    const running = { child, ended: ending(child) };
    const kill = () => child.kill();
    this.#running = running;
    process.once("exit", kill);
    child.once("exit", () => this.#running === running && (this.#running = undefined));
    running.ended.then((how) => {
      process.off("exit", kill);
      if (running.url && !child.killed) this.#warn(`The sidecar ${how}. The next request starts another.`);
    });
    running.url = await this.#address(running);
    createInterface(child.stderr).on("line", (line) => child.killed || this.#warn(line));
    for (const handle of [child, child.stdout, child.stderr]) handle.unref(); // a one-off command must be able to end
    return running.url;
  }

  #address({ child, ended }) {
    const remedy = "Install omnimem, set `command` to the path that `which omnimem` prints, and run `omnimem doctor`.";
    let timer;
    return new Promise((resolve, reject) => {
      const fail = (how) => reject(new Error(`\`${this.#settings.command} serve\` ${how}. ${remedy}`));
      timer = setTimeout(fail, START_SECONDS * 1000, `gave no address in ${START_SECONDS} seconds`);
      ended.then(fail);
      createInterface(child.stdout).on("line", (line) => {
        const url = /^\{.*"url": ?"([^"]+)"/.exec(line)?.[1];
        if (url) resolve(url);
      });
    }).finally(() => clearTimeout(timer));
  }
}

/** Resolves to how the process ended, with the last that it said. */
function ending(child) {
  let said = "";
  child.stderr.on("data", (text) => (said = (said + text).slice(-LAST_WORDS)));
  return new Promise((resolve) => {
    child.on("error", (error) => resolve(`could not be run (${error.message})`));
    child.on("close", (status, signal) => resolve(`ended with ${signal ?? `status ${status}`} (${said.trim()})`));
  });
}
