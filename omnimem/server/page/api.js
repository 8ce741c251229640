// Requests to the server, in the current namespace. A refused key is asked for again, and the request repeated.

import { askForKey, authorization, ticket, UNREACHABLE } from "./key.js";
import { parameters, state } from "./state.js";

function url(path, query = {}) {
  return `/v1/${path}?${parameters({ namespace: state.namespace, ...query })}`;
}

export const mediaUrl = (path, query) => url(`media/${path}`, { ...query, ticket: ticket() });
export const get = (path, query, signal) => request("GET", url(path, query), { signal });
export const post = (path, body, options) => request("POST", url(path, options?.query), { body, ...options });
export const remove = (path, query) => request("DELETE", url(path, query), {});
export const uploadLimit = async (signal) => (await request("GET", "/health", { signal })).max_upload_bytes;
export const onRecord = (method, path, query, body) => request(method, url(path, query), { body });

/** Files, with the rest of the request as JSON in the form's field `name`. */
export async function upload(path, files, name, body, options) {
  const address = url(path, options.query);
  await checkSize(files, 1, options.signal);
  const form = new FormData();
  form.append(name, JSON.stringify(body));
  for (const file of files) form.append("files", file);
  return request("POST", address, { body: form, ...options });
}

/** Calls `onStep` for each step, and gives the answer. Aborting hangs up, which stops the server's work. */
export async function stream(path, fields, files, onStep, signal) {
  const address = url(path);
  if (files.length) await checkSize(files, 4 / 3, signal);
  const body = JSON.stringify({ ...fields, media: await Promise.all(files.map(inBase64)) });
  const broken = (cause) => Promise.reject(new Error(UNREACHABLE, { cause }));
  const headers = () => ({ ...authorization(), "Content-Type": "application/json" });
  const open = () => fetch(address, { method: "POST", headers: headers(), body, signal }).catch(broken);
  let reply;
  while ((reply = await open()).status === 401) await askForKey();
  const isJson = reply.headers.get("Content-Type") === "application/json";
  if (!reply.ok) throw refusal(reply.status, isJson && (await reply.json()));
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read().catch(broken);
    if (done) return broken();
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const { step, answer, message } of lines.map((line) => JSON.parse(line))) {
      if (answer) return answer;
      if (!step) throw new Error(message);
      onStep(step);
    }
  }
}

function inBase64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: reader.result.split(",").at(-1) });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Choose it again.`));
    reader.readAsDataURL(file);
  });
}

/** Sending makes the files larger by the factor `growth`. */
async function checkSize(files, growth, signal) {
  const limit = Math.floor((await uploadLimit(signal)) / growth);
  if (files.reduce((sum, file) => sum + file.size, 0) > limit) {
    throw new Error(`The server takes ${limit / 1e6} MB at once. Send less, or raise its --max-upload.`);
  }
}

function refusal(status, body) {
  const message = body?.message ?? `The server failed with status ${status}. Its log says why.`;
  return Object.assign(new Error(message), { status });
}

async function request(method, address, options) {
  let reply;
  while ((reply = await send(method, address, options)).status === 401) await askForKey();
  if (reply.status === 200 && reply.response === null) throw new Error(UNREACHABLE); // the reply broke off
  if (reply.status < 400) return reply.response;
  throw refusal(reply.status, reply.response);
}

/** Unlike fetch, XMLHttpRequest tells how much has been sent. */
function send(method, address, { body, signal, onProgress }) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const xhr = new XMLHttpRequest();
    const isJson = body !== undefined && !(body instanceof FormData);
    const headers = { ...authorization(), ...(isJson && { "Content-Type": "application/json" }) };
    xhr.open(method, address);
    xhr.responseType = "json";
    for (const [name, value] of Object.entries(headers)) xhr.setRequestHeader(name, value);
    xhr.onload = () => resolve(xhr);
    xhr.onerror = () => reject(new Error(UNREACHABLE));
    xhr.onabort = () => reject(signal?.reason ?? new Error(UNREACHABLE));
    if (onProgress) xhr.upload.onprogress = (event) => onProgress(event.loaded, event.total);
    const abort = () => xhr.abort();
    signal?.addEventListener("abort", abort);
    xhr.onloadend = () => signal?.removeEventListener("abort", abort);
    xhr.send(isJson ? JSON.stringify(body) : body);
  });
}
