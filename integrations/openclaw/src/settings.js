// The plug-in's settings with their defaults. The host has checked them against the manifest.

import { homedir } from "node:os";
import { join, resolve } from "node:path";

export const DOCTOR = "`openclaw omnimem doctor` checks the set-up.";

const DEFAULTS = {
  command: "omnimem",
  keyVariable: "OMNIMEM_KEY",
  owners: [],
  autoRecall: true,
  autoCapture: true,
  recallSeconds: 8,
  recallTokens: 1000,
};

export function readSettings(given = {}) {
  const settings = { ...DEFAULTS, ...given };
  return {
    ...settings,
    command: withHome(settings.command),
    config: settings.config && withHome(settings.config),
    store: resolve(withHome(settings.store || process.env.OMNIMEM_STORE || dataFolder())),
    url: settings.url?.replace(/\/+$/, ""),
  };
}

/** The user's own key, or undefined. */
export function readKey({ keyVariable }) {
  const key = process.env[keyVariable]?.trim() || undefined;
  if (!key && keyVariable !== DEFAULTS.keyVariable) {
    throw new Error(`$${keyVariable} is empty. Put the key in it where OpenClaw runs, or remove \`keyVariable\`.`);
  }
  if (key && !/^[!-~]+$/.test(key)) {
    throw new Error(`$${keyVariable} is no key. Use ASCII without spaces, as from \`openssl rand -hex 24\`.`);
  }
  return key;
}

function withHome(path) {
  return path.replace(/^~(?=$|[\\/])/, homedir);
}

/** Where the omnimem command keeps its store. */
function dataFolder() {
  if (process.platform === "win32") return join(process.env.LOCALAPPDATA ?? "~/AppData/Local", "omnimem", "omnimem");
  const usual = process.platform === "darwin" ? "~/Library/Application Support" : "~/.local/share";
  return join(process.env.XDG_DATA_HOME?.trim() || usual, "omnimem");
}
