// One record in full, in a sheet over the page, with its facts, relations and earlier versions.

import { correct, forget, pinButton } from "./actions.js";
import { get } from "./api.js";
import { relatedTiles } from "./cards.js";
import { $, button, fill, h, icon } from "./dom.js";
import { versions } from "./facts.js";
import { dotted, moment } from "./format.js";
import { isReadOnly } from "./key.js";
import { download, exhibit, pausePlayers } from "./media.js";
import { edited } from "./state.js";
import { announce, load } from "./status.js";

const [sheet, body] = [$("#record"), $("#record-body")];
let origin = null;

export function openRecord(trigger) {
  pausePlayers();
  if (!sheet.open) {
    origin = trigger.dataset.record;
    sheet.showModal();
  }
  show(trigger.dataset.record);
}

function show(id) {
  sheet.dataset.shown = id;
  body.focus();
  sheet.scrollTop = 0;
  load(body, async (signal) => {
    const [record, retention] = await Promise.all([
      get("record", { id }, signal),
      get("record/retention", { id }, signal),
    ]);
    return details(record, retention);
  });
}

function details(record, retention) {
  const { id } = record;
  const errors = h("div");
  const after = (action, done, next) => async () => {
    if (!(await action(record))) return;
    next();
    edited();
    announce(done);
  };
  return [
    h("p.meta", dotted(moment(record.at), record.speaker, record.place)),
    record.text && h("p.text", { dir: "auto" }, record.text),
    !isReadOnly() &&
      h(
        "div.row.wrap",
        pinButton(id, retention.pinned, errors),
        button(
          "",
          after(correct, "Corrected", () => show(id)),
          icon("pen"),
          "Correct",
        ),
        button(
          ".risky",
          after(forget, "Forgotten", () => sheet.close()),
          icon("bin"),
          "Forget",
        ),
      ),
    errors,
    record.media.map(file),
    part("Facts and their history", "facts/history", id, (facts) => versions(facts, (fact) => fact.turns[0] === id)),
    part("Related memories", "record/related", id, relatedTiles),
    part("Earlier versions", "record/history", id, earlier, 2),
    h("dl.properties", properties({ id, session: record.session, tier: retention.tier }), properties(record.metadata)),
  ];
}

function file(media) {
  const perceived = properties({ Shows: media.caption, Says: media.transcript, Reads: media.ocr });
  return h(
    "figure.card",
    exhibit(media).stage,
    h("figcaption", h("dl.properties", h("dt", "File"), h("dd", download(media)), perceived)),
  );
}

function properties(values) {
  return Object.entries(values)
    .filter(([, value]) => value != null && value !== "")
    .map(([name, value]) => [
      h("dt", name),
      h("dd", { dir: "auto" }, typeof value === "string" ? value : JSON.stringify(value)),
    ]);
}

/** Each part loads by itself, and is left out if it has fewer items than `least`. */
function part(title, path, id, render, least = 1) {
  const region = h("section");
  load(region, async (signal) => {
    const items = await get(path, { id }, signal);
    return items.length >= least && [h("h2.label", title), render(items)];
  });
  return region;
}

function earlier(records) {
  const version = ({ at, speaker, text }) =>
    h("li.ended", h("p.meta", dotted(moment(at), speaker)), h("p", { dir: "auto" }, text));
  return h("ol.versions", records.slice(0, -1).map(version));
}

sheet.addEventListener("click", (event) => event.target === sheet && sheet.close());
sheet.addEventListener("close", () => {
  if (sheet.open) return;
  fill(body);
  if (document.activeElement.closest("main")) return;
  // An edit has redrawn the list, and with it the button that had the focus.
  ($(`[data-view]:not([hidden]) [data-record="${CSS.escape(origin)}"]`) ?? $("main")).focus();
});
