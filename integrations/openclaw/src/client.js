// Requests to one namespace of the server, all within one deadline.

import { DOCTOR } from "./settings.js";

const FORM_BYTES = 10_000;
const FINAL_STATUSES = [400, 413, 415, 422];

export class Client {
  #sidecar;
  #settings;
  #namespace;
  #seconds;
  #signal;

  constructor(sidecar, settings, namespace, seconds) {
    this.#sidecar = sidecar;
    this.#settings = settings;
    this.#namespace = namespace;
    this.#seconds = seconds;
    this.#signal = AbortSignal.timeout(Math.ceil(seconds * 1000));
  }

  /** Undefined if the id is taken or was forgotten. A file is `{ name, blob }`. */
  async add(turn, files = []) {
    try {
      return await this.#post("/v1/records", turn, "turn", files);
    } catch (error) {
      if (error.status === 409) return undefined;
      throw error;
    }
  }

  search(search, files = []) {
    return this.#post("/v1/search", search, "search", files);
  }

  context(question, { k = 8, tokens, media = 0 }) {
    return this.#post("/v1/context", { question, k, max_tokens: tokens, max_media: media });
  }

  /** If the server refuses, the error has its `status`, and `isFinal` if the fault lies with what was sent. */
  async send(method, route, query = {}, { body, headers, bytes = 0 } = {}) {
    const { url, key, health } = await this.#inTime(this.#sidecar.server());
    if (bytes > health.max_upload_bytes) {
      // Sent, it would look like a broken connection.
      throw refusal(`The server takes at most ${health.max_upload_bytes} bytes. Raise its --max-upload.`, 413);
    }
    const address = `${url}${route}?${new URLSearchParams({ ...query, namespace: this.#namespace })}`;
    let reply, found;
    try {
      headers = { ...headers, Authorization: `Bearer ${key}` };
      reply = await fetch(address, { method, body, headers, redirect: "error", signal: this.#signal });
      found = reply.status === 204 ? undefined : await reply.json();
    } catch (error) {
      if (this.#signal.aborted) throw this.#late();
      if (reply?.status === 413) throw refusal(`A proxy at ${url} takes nothing so large. Raise its limit.`, 413);
      const cause = reply ? `status ${reply.status}, without JSON` : (error.cause ?? error).message;
      throw new Error(`The server at ${url} gave no answer (${cause}). ${DOCTOR}`, { cause: error });
    }
    if (reply.ok) return found;
    const remedy = reply.status === 401 ? ` Put it in $${this.#settings.keyVariable} where OpenClaw runs.` : "";
    const message = found?.message ?? `The server at ${url} answered with status ${reply.status}. ${DOCTOR}`;
    throw refusal(message + remedy, reply.status, found?.error);
  }

  #post(route, fields, name, files = []) {
    const json = JSON.stringify(fields, (_, value) => (typeof value === "string" ? value.toWellFormed() : value));
    const bytes = files.reduce((sum, file) => sum + file.blob.size + FORM_BYTES, Buffer.byteLength(json));
    if (!files.length)
      return this.send("POST", route, {}, { body: json, headers: { "Content-Type": "application/json" }, bytes });
    const body = new FormData();
    body.set(name, json);
    for (const file of files) body.append("files", file.blob, file.name);
    return this.send("POST", `${route}/upload`, {}, { body, bytes });
  }

  /** A start that outlasts the deadline goes on, for the next request. */
  #inTime(promise) {
    return new Promise((resolve, reject) => {
      const giveUp = () => reject(this.#late());
      if (this.#signal.aborted) giveUp();
      this.#signal.addEventListener("abort", giveUp);
      promise.then(resolve, reject).finally(() => this.#signal.removeEventListener("abort", giveUp));
    });
  }

  #late() {
    return new Error(`Memory did not answer in ${this.#seconds} seconds. It may be loading its models. ${DOCTOR}`);
  }
}

function refusal(message, status, kind) {
  const isFinal = FINAL_STATUSES.includes(status) && kind !== "ConfigError";
  return Object.assign(new Error(message), { status, isFinal });
}
