// The server to talk to: the configured one, else the store's running one, else one that is started here.

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

import { greet, proved, readAnnouncement } from "./announcement.js";
import { DOCTOR, readKey } from "./settings.js";

const START_SECONDS = 120;
const STOP_SECONDS = 35;
const RETRY_SECONDS = 30;
const LAST_WORDS = 1000;
const LOOPBACK = /^http:\/\/localhost(?=[:/]|$)/i;

export class Sidecar {
  #settings;
  #warn;
  #finding;
  #running;
  #failure;
  #stops = 0;
  #isOnStore = false;

  constructor(settings, warn) {
    this.#settings = settings;
    this.#warn = warn;
  }

  /**
   * Its `url`, `key` and `health`. Looked up for each request, so a server that has died is replaced, and whatever has
   * taken its port is sent nothing. Callers at one time share the look-up.
   */
  server() {
    this.#finding ??= (this.#settings.url ? this.#reach() : this.#find()).finally(() => (this.#finding = undefined));
    return this.#finding;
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

  /** Once the address is known to be that of the store's server, nothing else will do there. */
  async #reach() {
    const { url, store, keyVariable } = this.#settings;
    const key = readKey(this.#settings);
    const announcement = await readAnnouncement(store);
    const isAnnounced = announcement?.url === url.replace(LOOPBACK, "http://127.0.0.1");
    if ((this.#isOnStore ||= isAnnounced)) {
      const server = isAnnounced && (await proved(announcement));
      if (!server) throw new Error(`The server of ${store} gave no answer at ${url}. Start it. ${DOCTOR}`);
      return { ...server, key: key ?? server.key };
    }
    const health = await greet(url);
    if (!health) throw new Error(`The server at ${url} gave no answer, or is not omnimem. ${DOCTOR}`);
    if (!key) throw new Error(`The server at ${url} needs a valid key. Put it in $${keyVariable} where OpenClaw runs.`);
    return { url, key, health };
  }

  async #find() {
    const stops = this.#stops;
    const found = (await proved(this.#running?.server)) ?? (await this.#announced());
    if (found) return found;
    if (this.#running) throw new Error(`The sidecar gave no answer. ${DOCTOR}`);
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

  async #announced() {
    return proved(await readAnnouncement(this.#settings.store));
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
      if (running.server && !child.killed) this.#warn(`The sidecar ${how}. The next request starts another.`);
    });
    await this.#listening(running);
    running.server = await this.#announced();
    if (!running.server) throw new Error(`\`${command} serve\` left no key in ${store}. Upgrade omnimem.`);
    createInterface(child.stderr).on("line", (line) => child.killed || this.#warn(line));
    for (const handle of [child, child.stdout, child.stderr]) handle.unref(); // a one-off command must be able to end
    return running.server;
  }

  #listening({ child, ended }) {
    const remedy = "Install omnimem, set `command` to the path that `which omnimem` prints, and run `omnimem doctor`.";
    let timer;
    return new Promise((resolve, reject) => {
      const fail = (how) => reject(new Error(`\`${this.#settings.command} serve\` ${how}. ${remedy}`));
      timer = setTimeout(fail, START_SECONDS * 1000, `gave no address in ${START_SECONDS} seconds`);
      ended.then(fail);
      createInterface(child.stdout).on("line", (line) => /^\{.*"url":/.test(line) && resolve());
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
