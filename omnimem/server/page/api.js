// Requests to the server, in the current namespace. A refused key is asked for again, and the request repeated.

import { askForKey, authorization, ticket, UNREACHABLE } from "./key.js";
import { parameters, state } from "./state.js";

function url(path, query = {}) {
  return `/v1/${path}?${parameters({ namespace: state.namespace, ...query })}`;
}

export const mediaUrl = (path, query) => url(`media/${path}`, { ...query, ticket: ticket() });
export const get = (path, query, signal) => request("GET", url(path, query), { signal });
export const post = (path, body, options) => request("POST", url(path, options?.query), { body, ...options });
export const onRecord = (method, path, query, body) => request(method, url(path, query), { body });

/** Files, with the rest of the request as JSON in the form's field `name`. */
export async function upload(path, files, name, body, options) {
  const address = url(path, options.query);
  const { max_upload_bytes: limit } = await request("GET", "/health", { signal: options.signal });
  if (files.reduce((sum, file) => sum + file.size, 0) > limit) {
    throw new Error(`The server takes ${limit / 1e6} MB at once. Send less, or raise its --max-upload.`);
  }
  const form = new FormData();
  form.append(name, JSON.stringify(body));
  for (const file of files) form.append("files", file);
  return request("POST", address, { body: form, ...options });
}

async function request(method, address, options) {
  let reply;
  while ((reply = await send(method, address, options)).status === 401) await askForKey();
  if (reply.status === 200 && reply.response === null) throw new Error(UNREACHABLE); // the reply broke off
  if (reply.status < 400) return reply.response;
  const message = reply.response?.message ?? `The server failed with status ${reply.status}. Its log says why.`;
  throw Object.assign(new Error(message), { status: reply.status });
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
    signal?.addEventListener("abort", () => xhr.abort());
    xhr.send(isJson ? JSON.stringify(body) : body);
  });
}
