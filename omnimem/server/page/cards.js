// A record as a tile, as a row of the timeline, or as evidence.

import { h, marked } from "./dom.js";
import { day, dotted, excerpt, hour, moment } from "./format.js";
import { exhibit, thumbnail } from "./media.js";

const FILES_SHOWN = 3;

/** record.js opens whatever has a `data-record`. */
export function opener(id, ...children) {
  return h("button.opener", { type: "button", "data-record": id, dir: "auto" }, children);
}

/** Has an opener open its record at this second of a file. A document's pages count as seconds, from 0. */
export function startAt(element, file, start) {
  if (file && start != null) Object.assign(element.dataset, { file, start });
  return element;
}

/** Tags are guesses, so they make no title. */
export function titleOf({ text, media: [first] }) {
  const caption = !first?.caption?.startsWith("tags: ") && first?.caption;
  return excerpt(text.trim() || caption || first?.transcript || first?.name || "No words");
}

export function tile(record, reasons = []) {
  const why = reasons.length > 0 && h("p.reasons", dotted(...reasons));
  const words = h(
    "div.words",
    h("p.meta", dotted(day(record.at), record.speaker)),
    opener(record.id, titleOf(record)),
    why,
  );
  return h("li.card.tile", record.media.slice(0, 1).map(thumbnail), words);
}

export function relatedTiles(relations) {
  return h(
    "ul.tiles",
    relations.map(({ record, reasons }) => tile(record, reasons)),
  );
}

export function row(record) {
  const more = record.media.length - FILES_SHOWN;
  const meta = dotted(hour(record.at), record.speaker, more > 0 && `${record.media.length} files`);
  return h(
    "li.card.entry",
    h("div.words", meta && h("p.meta", meta), opener(record.id, titleOf(record))),
    record.media.length > 0 && h("div.row", record.media.slice(0, FILES_SHOWN).map(thumbnail)),
  );
}

/** The files that matched, or else the record's first. `phrase` is marked, and the matches that quote it lead. */
export function evidence({ record, matches: ranked, facts }, phrase) {
  const quotes = ({ text }) => Boolean(phrase) && text.toLowerCase().includes(phrase.toLowerCase());
  const matches = [...ranked].sort((one, other) => quotes(other) - quotes(one));
  const matched = new Map(matches.filter((match) => match.media).map(({ media }) => [media.id, media]));
  const files = matched.size ? [...matched.values()] : record.media;
  const isQuoted = matches.some(({ media, text }) => text && media?.transcript?.includes(text));
  const title = isQuoted && !record.text.trim() ? files[0].name : titleOf(record);
  const untold = matches.filter((match) => match.start != null || match.text !== title);
  const passage = title.endsWith("…") && matches.find((match) => !match.media)?.text;
  const open = opener(record.id, marked(passage ? excerpt(passage, 600) : title, phrase));
  const aim = (match) => startAt(open, match?.media.id, match?.page ? match.page - 1 : match?.start);
  const exhibits = files.slice(0, FILES_SHOWN).map((media) => exhibit(media, untold, phrase, aim));
  aim(matches.find((match) => match.media && (match.page || match.start != null)));
  const ended = facts.filter((fact) => fact.valid_to);
  return h(
    "li.card.hit",
    exhibits.length > 0 &&
      h(
        "div.stages",
        exhibits.map((one) => one.stage),
      ),
    h(
      "div.words",
      h("p.meta", dotted(moment(record.at), record.speaker, record.place, files[0]?.name !== title && files[0]?.name)),
      open,
      exhibits.map((one) => one.moments),
      ended.map((fact) =>
        h("p.note", `No longer true${fact.undated_end ? "" : ` since ${day(fact.valid_to)}`}: ${fact.text}`),
      ),
    ),
  );
}
