// Start the page, and show the view that the address names.

import * as add from "./add.js";
import * as ask from "./ask.js";
import { $, fill } from "./dom.js";
import * as facts from "./facts.js";
import { onDrop } from "./files.js";
import { dropForgotten } from "./forgotten.js";
import { hasKeyInLink, isReadOnly, signIn, signOut } from "./key.js";
import { pausePlayers } from "./media.js";
import { chooseNamespace, count } from "./namespaces.js";
import { openRecord } from "./record.js";
import { onChange } from "./state.js";
import { load } from "./status.js";
import * as timeline from "./timeline.js";

const VIEWS = { ask, timeline, facts, add };
let isAnswerStale = true;

const current = () => Object.keys(VIEWS).find((name) => location.hash === `#${name}`) ?? "ask";

function reveal() {
  const name = current();
  for (const section of document.querySelectorAll("[data-view]")) section.hidden = section.dataset.view !== name;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  $("#time-travel").hidden = name === "add";
  document.title = `${$("nav [aria-current]").textContent} · omnimem`;
}

/** An answer is costly, so it is kept until something changes. The other views load afresh. */
function refresh() {
  if (current() === "ask") {
    if (!isAnswerStale) return dropForgotten();
    isAnswerStale = false;
  }
  return VIEWS[current()].show();
}

function go(name) {
  if (current() !== name) history.pushState(null, "", `#${name}`);
  reveal();
}

function listen() {
  addEventListener("hashchange", () => {
    if (hasKeyInLink()) return;
    pausePlayers();
    reveal();
    refresh();
    scrollTo(0, 0);
  });
  document.addEventListener("visibilitychange", () => {
    if (document.hidden) return;
    if (current() === "facts") refresh();
    dropForgotten();
  });
  onChange(async (changes) => {
    isAnswerStale = true;
    for (const region of document.querySelectorAll("[data-view][hidden] [data-loaded]")) fill(region);
    await refresh();
    if (!("asOf" in changes)) count();
  });
  onDrop(
    () => (current() === "add" ? "Drop to add to this memory" : "Drop to find its like"),
    (files) => {
      if (current() !== "add") go("ask");
      VIEWS[current()].takeFiles(files);
    },
  );
  document.addEventListener("click", ({ target }) => {
    const trigger = target.closest("[data-record]");
    if (trigger) openRecord(trigger);
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.closest("input, textarea, dialog")) return;
    event.preventDefault();
    go("ask");
    refresh();
    $("#words").select();
  });
}

async function start() {
  await signIn();
  $("#sign-out").hidden = false;
  await chooseNamespace();
  if (isReadOnly()) delete VIEWS.add;
  $("nav [href='#add']").hidden = isReadOnly();
  listen();
  reveal();
  Promise.resolve(refresh()).then(count);
}

addEventListener("hashchange", () => hasKeyInLink() && location.reload()); // a link pasted into an open page
$("#sign-out").addEventListener("click", () => load($("#trouble"), signOut, "Signing out…"));
load($("#trouble"), start);
