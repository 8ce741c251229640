// Every finished turn waits here until the server has it, so that none is lost while the server is away.

import { deliver, isForgotten } from "./delivery.js";
import { Spool } from "./spool.js";

const FIRST_WAIT_MS = 1000;
const LONGEST_WAIT_MS = 30_000;
const AT_ONCE_MS = 1000;

export class Outbox {
  #plugin;
  #spool;
  #fresh = new Set();
  #failures = new Map();
  #last = Promise.resolve();
  #sending;
  #timer;
  #wait = FIRST_WAIT_MS;
  #complaint;
  #stops = 0;
  #isStopped = false;

  constructor(plugin, folder) {
    this.#plugin = plugin;
    this.#spool = new Spool(folder);
  }

  /** Each entry is `{ namespace, turn, files }`. All are on disk before the first is sent. */
  async send(entries) {
    const finished = Date.now();
    const unkept = [];
    for (const entry of entries) {
      try {
        this.#fresh.add(await this.#spool.put({ ...entry, finished }));
      } catch (error) {
        this.#plugin.warn(`A turn cannot be kept in ${this.#spool.folder}, and gets one try. ${error.message}`);
        unkept.push(entry);
      }
    }
    for (const entry of unkept) await deliver(this.#plugin, entry);
    await this.#flush();
  }

  /** Drops what waits for a namespace, or one turn of it. Gives how many that were, once none is on its way. */
  async discard(namespace, id) {
    let count = 0;
    for (const name of await this.#spool.names()) {
      const entry = await this.#spool.get(name).catch((error) => void this.#plugin.warn(error.message));
      if (entry?.namespace !== namespace || (id !== undefined && entry.turn.id !== id)) continue;
      await this.#spool.remove(name);
      count += 1;
    }
    if (this.#sending?.namespace === namespace) await this.#sending.settled;
    return count;
  }

  async size() {
    return (await this.#spool.names()).length;
  }

  /** Sends what an earlier gateway left. */
  start() {
    this.#isStopped = false;
    return this.#flush();
  }

  stop() {
    this.#stops += 1;
    this.#isStopped = true;
    clearTimeout(this.#timer);
  }

  /** One pass at a time. It never rejects: a failure is logged, and another pass follows. */
  #flush() {
    const stops = this.#stops;
    return (this.#last = this.#last.then(async () => {
      clearTimeout(this.#timer);
      const failure = await this.#pass(() => stops === this.#stops).catch((error) => error);
      if (failure && failure.message !== this.#complaint) {
        this.#plugin.warn(`A turn waits in ${this.#spool.folder}, to be stored later. ${failure.message}`);
      }
      this.#complaint = failure?.message;
      if (failure && !this.#isStopped) this.#timer = setTimeout(() => this.#flush(), this.#wait).unref();
      this.#wait = failure ? Math.min(2 * this.#wait, LONGEST_WAIT_MS) : FIRST_WAIT_MS;
    }));
  }

  /** Gives a failure of one turn, and throws if there is no server. Turns that have failed go last. */
  async #pass(goesOn) {
    const fresh = this.#fresh;
    const failures = (name) => this.#failures.get(name) ?? 0;
    let failure;
    this.#fresh = new Set();
    for (const name of (await this.#spool.names()).sort((one, other) => failures(one) - failures(other))) {
      if (!goesOn()) break;
      await this.#plugin.sidecar.server();
      try {
        await this.#sendOne(name, fresh.has(name));
        this.#failures.delete(name);
      } catch (error) {
        this.#failures.set(name, failures(name) + 1);
        failure ??= error;
      }
    }
    return failure;
  }

  /** Asking what was forgotten counts a whole namespace, so a turn that has not waited goes without it. */
  async #sendOne(name, isFresh) {
    const entry = await this.#spool.get(name);
    if (!entry) return;
    const hasWaited = !isFresh || Date.now() - entry.finished > AT_ONCE_MS;
    const work = async () => (hasWaited && (await isForgotten(this.#plugin, entry))) || deliver(this.#plugin, entry);
    const sent = work();
    this.#sending = { namespace: entry.namespace, settled: Promise.allSettled([sent]) };
    await sent;
    await this.#spool.remove(name);
  }
}
