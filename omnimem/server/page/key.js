// A key is exchanged for a session at once. Only that session's token is kept, in this tab's sessionStorage.

import { modal } from "./dialogs.js";
import { h } from "./dom.js";

export const UNREACHABLE = "The server does not answer. Check that omnimem serve is still running.";
export const NO_KEY = "This server needs a key.";

const STORED = "omnimem-session";
const KEY_IN_LINK = /^#key=(.*)/;
let session = null;
let asking = null;
let onSession;

/** Settles once this page has a session. */
export const signedIn = new Promise((resolve) => (onSession = resolve));
export const isSignedIn = () => session !== null;
export const isReadOnly = () => session?.read_only ?? true;
export const authorization = () => (session ? bearer(session.token) : {});

/** Pictures and players cannot send a header. They put this in their address, beside the session's cookie. */
export const ticket = () => session?.ticket;

export const hasKeyInLink = () => KEY_IN_LINK.test(location.hash);

/** By the key in the link that the server printed, else as before a reload, else by asking. */
export async function signIn() {
  const key = KEY_IN_LINK.exec(location.hash)?.[1];
  if (key !== undefined) history.replaceState(null, "", location.pathname + location.search);
  if (!(await exchange(key)) && !(await exchange(sessionStorage.getItem(STORED)))) await askForKey();
}

/** If the server does not answer, the session may live on, so this fails and can be tried again. */
export async function signOut() {
  await send("DELETE", session.token);
  session = null;
  sessionStorage.clear();
  location.replace("/");
}

/** Requests that are refused together share one dialog. */
export function askForKey() {
  asking ??= prompt().finally(() => (asking = null));
  return asking;
}

async function prompt() {
  const input = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const advice = "Open the link that omnimem serve printed, or enter a key. Its own is in the store's server.json.";
  const isGiven = await modal({
    title: "This memory is locked",
    content: [h("p", advice), h("label", "Key", input)],
    verb: "Unlock",
    isOfView: false,
    async action() {
      if (!(await exchange(input.value.trim()))) throw new Error("The server does not know that key.");
    },
  });
  if (!isGiven) throw new Error(NO_KEY);
}

/** Tells whether the server knows this key or token. Any other session of this tab ends. */
async function exchange(secret) {
  if (!/^[!-~]+$/.test(secret ?? "")) return false;
  const reply = await send("POST", secret);
  if (!reply.ok) return false;
  const earlier = sessionStorage.getItem(STORED);
  session = await reply.json();
  sessionStorage.setItem(STORED, session.token);
  for (const control of document.querySelectorAll("[data-writes]")) control.hidden = isReadOnly();
  if (earlier && earlier !== session.token) await send("DELETE", earlier);
  onSession();
  return true;
}

/** The reply is a success, or else says that the secret is unknown. */
async function send(method, secret) {
  const reply = await fetch("/v1/session", { method, headers: bearer(secret) }).catch((cause) => {
    throw new Error(UNREACHABLE, { cause });
  });
  if (reply.ok || reply.status === 401) return reply;
  throw new Error(`The server failed with status ${reply.status}. Try again.`);
}

const bearer = (secret) => ({ Authorization: `Bearer ${secret}` });
