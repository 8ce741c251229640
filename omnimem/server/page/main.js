// Start the page, and show the view that the address names.

import * as add from "./add.js";
import * as ask from "./ask.js";
import { $, fill } from "./dom.js";
import * as facts from "./facts.js";
import { onDrop } from "./files.js";
import { dropForgotten } from "./forgotten.js";
import { hasKeyInLink, isReadOnly, isSignedIn, signIn, signOut } from "./key.js";
import { pausePlayers } from "./media.js";
import { chooseNamespace, count } from "./namespaces.js";
import * as people from "./people.js";
import * as photos from "./photos.js";
import * as profile from "./profile.js";
import { openRecord, showRecord } from "./record.js";
import { change, fragment, onChange, SHEET, state, unset, VIEWER } from "./state.js";
import { load } from "./status.js";
import * as timeline from "./timeline.js";
import { showViewer } from "./viewer.js";

const VIEWS = { ask, timeline, photos, people, profile, facts, add };
const links = [...document.querySelectorAll("nav a")];
const leftAt = new Map();

const current = () => (state.view === "add" && isReadOnly() ? "ask" : state.view);
const refresh = () => VIEWS[current()].show();
const dropAdds = () => current() !== "ask" && !isReadOnly();
const linkTo = (name) => links.find((link) => link.dataset.to === name);

/** Another view's link leads back to where that view was left, and the current one's to its start. */
function reveal() {
  const name = current();
  for (const section of document.querySelectorAll("[data-view]")) section.hidden = section.dataset.view !== name;
  leftAt.set(name, fragment({ ...state, ...unset([...SHEET, ...VIEWER]), view: name }));
  for (const link of links) {
    const { to } = link.dataset;
    link.ariaCurrent = to === name ? "page" : null;
    link.href = (to !== name && leftAt.get(to)) || `#${to}`;
  }
  $("#time-travel").hidden = name === "add" && !state.asOf;
  history.scrollRestoration = name === "photos" ? "manual" : "auto"; // the grid goes by the address
  document.title = `${linkTo(name).textContent} · omnimem`;
}

async function follow(changes) {
  const has = (...names) => names.some((name) => name in changes);
  if (has("namespace")) leftAt.clear();
  if (has("asOf")) for (const name of ["timeline", "photos"]) leftAt.delete(name);
  reveal();
  if (has("namespace", "asOf", "edits")) {
    for (const region of document.querySelectorAll("[data-view][hidden] [data-loaded]")) fill(region);
  }
  if (has("view")) {
    pausePlayers();
    scrollTo(0, 0);
  }
  showViewer();
  if (has("namespace", ...SHEET)) showRecord();
  if (Object.keys(changes).some((name) => !SHEET.includes(name))) await refresh();
  if (has("namespace", "edits")) count();
}

function listen() {
  onChange(follow);
  addEventListener("beforeunload", (event) => {
    if (isSignedIn() && (add.hasDraft() || $("dialog[data-edited]"))) event.preventDefault();
  });
  document.addEventListener("visibilitychange", () => {
    if (document.hidden) return;
    if (current() === "facts") refresh();
    if (current() === "photos") photos.reload();
    dropForgotten();
  });
  onDrop(
    () => (dropAdds() ? "Drop to add" : "Drop to ask about it, or find its like"),
    (files) => {
      if (!dropAdds()) return ask.takeFiles(files);
      change({ view: "add" });
      add.takeFiles(files);
    },
  );
  document.addEventListener("click", ({ target }) => {
    const trigger = target.closest("[data-record]");
    if (trigger) openRecord(trigger);
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.closest("input, textarea, dialog")) return;
    event.preventDefault();
    if (current() !== "ask") location.hash = linkTo("ask").hash;
    $("#words").select();
  });
}

async function start() {
  await signIn();
  $("#sign-out").hidden = false;
  await chooseNamespace();
  listen();
  reveal();
  showViewer();
  showRecord();
  Promise.resolve(refresh()).then(count);
}

addEventListener("hashchange", () => hasKeyInLink() && location.reload()); // a link pasted into an open page
$("#sign-out").addEventListener("click", () => load($("#trouble"), signOut, "Signing out…"));
load($("#trouble"), start);
