// What to do first, while a namespace is empty.

import { $, h, icon } from "./dom.js";
import { day } from "./format.js";
import { isReadOnly } from "./key.js";
import { state } from "./state.js";
import { empty } from "./status.js";

const WAYS = [
  ["image", "Add files or a folder", "Photos, recordings, videos, documents and notes, as many as you like."],
  ["people", "Import a chat", "An export from WhatsApp, Telegram, ChatGPT or Claude, a mailbox or a calendar."],
  ["folder", "Follow a folder", "What is put there later is remembered by itself."],
];

/** Whether the guidance is on show. There is then nothing to ask about, so a dropped file is one to add. */
export const isWelcoming = () => $("[data-view]:not([hidden]) .ways") !== null;

export function nothingYet() {
  if (state.asOf) return empty(`Nothing up to ${day(state.asOf)}`, "Choose a later day, or go back to now.");
  if (isReadOnly()) return empty("Nothing is remembered yet", "This key is read-only.");
  const way = ([symbol, title, words]) =>
    h("li.card", icon(symbol), h("h3", h("a", { href: "#add", "data-writes": true }, title)), h("p", words));
  return [
    empty("Nothing is remembered yet", "Bring something in first. Then ask about it here, in your own words."),
    h("ul.ways", WAYS.map(way)),
  ];
}
