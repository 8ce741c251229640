// The key lives in this tab's sessionStorage. Pictures and players cannot send it, so they get a cookie.

import { modal } from "./dialogs.js";
import { h } from "./dom.js";

const STORED = "omnimem-key";
let asking = null;

export const hasKey = () => sessionStorage.getItem(STORED) !== null;

export function authorization(key = sessionStorage.getItem(STORED)) {
  return key ? { Authorization: `Bearer ${key}` } : {};
}

export function setCookie(key) {
  return fetch("/v1/media/cookie", { method: "POST", headers: authorization(key) });
}

export function dropKey() {
  sessionStorage.removeItem(STORED);
  location.replace("/");
}

/** Requests that are refused together share one dialog. */
export function askForKey() {
  asking ??= prompt().finally(() => (asking = null));
  return asking;
}

async function prompt() {
  const input = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const isGiven = await modal({
    title: "This memory is locked",
    content: [h("p", "Enter a key of this server. It is kept in this tab."), h("label", "Key", input)],
    verb: "Unlock",
    async action() {
      const key = input.value.trim();
      if (!/^[!-~]+$/.test(key) || (await setCookie(key)).status === 401) {
        throw new Error("The server does not know that key.");
      }
      sessionStorage.setItem(STORED, key);
    },
  });
  if (!isGiven) throw new Error("This server needs a key.");
}
