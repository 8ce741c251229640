// One record in full, in a sheet over the page, with its facts, relations and earlier versions.

import { correct, forget, pinButton } from "./actions.js";
import { get } from "./api.js";
import { opener, relatedTiles, titleOf } from "./cards.js";
import { $, button, fill, h, icon } from "./dom.js";
import { versions } from "./facts.js";
import { described, dotted, isoDay, moment } from "./format.js";
import { isReadOnly } from "./key.js";
import { linked, nameChips, personLink, placeLink } from "./links.js";
import { download, exhibit, pausePlayers } from "./media.js";
import { change, edited, SHEET, state, unset } from "./state.js";
import { announce, load } from "./status.js";
import { transcript } from "./transcript.js";

const [sheet, body] = [$("#record"), $("#record-body")];
let origin = null;

export function openRecord(trigger) {
  const { record, file = null, start = null } = trigger.dataset;
  change({ record, file, start });
  if (!sheet.open) showRecord();
}

/** Opens the record that the address names, or closes the sheet. */
export function showRecord() {
  const id = state.record;
  if (id === null) return sheet.close();
  pausePlayers();
  if (!sheet.open) {
    origin = id;
    sheet.showModal();
  }
  body.focus();
  sheet.scrollTop = 0;
  load(body, async (signal) => {
    const [history, retention] = await Promise.all([
      get("record/history", { id }, signal),
      get("record/retention", { id }, signal),
    ]);
    return details(history, retention);
  });
}

function details(history, retention) {
  const record = history.at(-1);
  const { id } = record;
  const errors = h("div");
  const after = (action, done, next) => async () => {
    if (!(await action(record, history.length, showRecord))) return;
    if (state.record === id) next();
    edited();
    announce(done);
  };
  return [
    h("p.meta", linked(moment(record.at), personLink(record.speaker), placeLink(record.place))),
    record.text && h("p.text", { dir: "auto" }, record.text),
    !isReadOnly() &&
      h(
        "div.row.wrap",
        { "data-writes": true },
        pinButton(id, retention.pinned, errors),
        button("", after(correct, "Corrected", showRecord), icon("pen"), "Correct"),
        button(
          ".risky",
          after(forget, "Forgotten", () => change(unset(SHEET), false)),
          icon("bin"),
          "Forget",
        ),
      ),
    errors,
    record.media.map((media) => file(media, id)),
    part("People and places in it", "record/names", id, nameChips),
    part(record.session || record.speaker ? "In its conversation" : "On that day", "record/neighbours", id, thread),
    part("Facts and their history", "facts/history", id, (facts) => versions(facts, (fact) => fact.turns[0] === id)),
    part("Related memories", "record/related", id, relatedTiles),
    history.length > 1 && h("section", h("h2.label", "Earlier versions"), earlier(history)),
    h("dl.properties", properties({ id, session: record.session, tier: retention.tier }), properties(record.metadata)),
  ];
}

function file(media, id) {
  const perceived = properties({ Shows: described(media.caption ?? ""), Reads: media.ocr });
  const start = media.id === state.file && Math.max(0, Number(state.start) || 0);
  const match = media.modality === "document" ? { page: Math.floor(start) + 1 } : { start };
  const shown = exhibit(media, start ? [{ media, text: "", ...match }] : []);
  return h(
    "figure.card",
    shown.stage,
    media.transcript && shown.playFrom && transcript(id, media, shown, start || 0),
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

/** Each part loads by itself, and is left out if it has no items. */
function part(title, path, id, render) {
  const region = h("section");
  load(region, async (signal) => {
    const items = await get(path, { id }, signal);
    const content = items.length > 0 && render(items, id);
    return content && [h("h2.label", title), content];
  });
  return region;
}

function thread(records, id) {
  const known = records.filter((one) => one.id === id || !state.asOf || isoDay(one.at) <= state.asOf);
  const message = (one) =>
    h(
      "li",
      { "aria-current": one.id === id && "true" },
      h("p.meta", dotted(moment(one.at), one.speaker)),
      one.id === id ? h("p", { dir: "auto" }, titleOf(one)) : opener(one.id, titleOf(one)),
    );
  return known.length > 1 && h("ol.thread", known.map(message));
}

function earlier(records) {
  const version = ({ at, speaker, text, replaced_at }) =>
    h(
      "li.ended",
      h("p.meta", `Changed on ${moment(replaced_at)}`),
      h("p", { dir: "auto" }, text),
      h("p.meta", dotted(`Dated ${moment(at)}`, speaker)),
    );
  return h("ol.versions", records.slice(0, -1).map(version));
}

sheet.addEventListener("click", (event) => event.target === sheet && sheet.close());
sheet.addEventListener("close", () => {
  if (sheet.open) return;
  change(unset(SHEET));
  load(body, async () => null); // which also drops what is still loading
  if (document.activeElement.closest("main")) return;
  // An edit has redrawn the list, and with it the button that had the focus.
  ($(`[data-view]:not([hidden]) [data-record="${CSS.escape(origin)}"]`) ?? $("main")).focus();
});
