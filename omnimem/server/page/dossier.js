// The page of a person or a place.

import { get } from "./api.js";
import { opener, startAt, titleOf } from "./cards.js";
import { button, fill, h, icon, marked } from "./dom.js";
import { span } from "./facts.js";
import { day, dotted, excerpt, moment, number } from "./format.js";
import { linked } from "./links.js";
import { thumbnail } from "./media.js";
import { memories } from "./reading.js";
import { change, edited, fragment, state } from "./state.js";
import { empty, report } from "./status.js";
import { isNamed, nameButton, sampleOf } from "./voices.js";

const [FIRST, GROWTH, MOST] = [8, 5, 1000];
const LEAD = 100;
const DAYS = new Intl.DateTimeFormat("en-GB", { dateStyle: "long", timeZone: "UTC" });

export function badge(kind, name) {
  if (kind === "place" || !isNamed(name)) return h("span.badge", icon(kind === "place" ? "place" : "audio"));
  const initials = name.match(/(?<![\p{L}\p{M}'’])\p{L}/gu) ?? [];
  return h("span.badge", { "aria-hidden": "true" }, initials.slice(0, 2).join("").toUpperCase() || icon("person"));
}

export async function dossier(kind, name, signal) {
  const fetched = (limit) => get(kind, { name, as_of: state.asOf, limit }, signal);
  const found = await fetched(FIRST);
  const sections = (kind === "person" ? ofPerson : ofPlace)(found).map((one) => section(one, found, fetched));
  const [own, ...within] = kind === "place" ? found.name.split(", ") : [found.name];
  const detail = dotted(within.join(", "), found.aliases.length > 0 && `Also called ${found.aliases.join(", ")}`);
  const when = state.asOf ? ` up to ${day(state.asOf)}` : "";
  return [
    h("a.row.up", { href: "#people" }, icon("left"), "People and places"),
    h(
      "header.row.subject",
      badge(kind, found.name),
      h("div", h("h1", { tabindex: -1, dir: "auto" }, own), h("p.meta", detail)),
    ),
    found.sample && voice(found.sample),
    sections.some(Boolean) ? sections : empty(`Nothing on ${found.name}${when}`, "No memory has this name."),
  ];
}

function voice(sample) {
  const { speaker } = sample.said;
  function onNamed(person) {
    change({ person }, false);
    edited();
  }
  return h(
    "div.card.unnamed",
    h("div.row", h("h2.meta", "Their voice"), nameButton(speaker, onNamed)),
    sampleOf(speaker, sample),
  );
}

const link = (terms, words) => h("a", { href: fragment(terms) }, words);

function ofPerson({ name, aliases, speaks_as: [person], said, facts }) {
  const hasProfile = [facts, said.records].every((some) => some.some(({ speaker }) => speaker === person));
  return [
    known(hasProfile && link({ view: "profile", person }, "Their profile")),
    photos(said.records.some(hasPicture) && link({ view: "photos", person }, "Those they shared")),
    {
      heading: "What they said",
      part: (found) => [found.said.records, found.said.total],
      list: (records, { speaks_as }) =>
        h(
          "ol.quotes",
          records.map((record) => quote(record, spoken(record, speaks_as))),
        ),
      beside: person && link({ view: "timeline", person }, "In the timeline"),
    },
    mentions([name, ...aliases]),
  ];
}

function ofPlace({ name: place, aliases }) {
  return [
    {
      heading: "Visits",
      part: (found) => [found.visits, found.all_visits],
      list: (visits) => h("ol.visits", visits.map(visit)),
      beside: link({ view: "timeline", place }, "In the timeline"),
    },
    photos(link({ view: "photos", place }, "All photos")),
    known(),
    mentions([place.split(",")[0], ...aliases]),
  ];
}

const hasPicture = ({ media }) => media.some(({ modality }) => ["image", "video"].includes(modality));

/** Facts come without a count, so a full list may have more. */
function known(beside) {
  const item = (fact) =>
    h(
      "li.card.entry",
      h(
        "div.words",
        startAt(opener(fact.turns[0], fact.text), fact.media, fact.start),
        h("p.meta", dotted(span(fact), fact.speaker)),
      ),
    );
  const list = (facts) => h("ol.quotes", facts.map(item));
  return { heading: "What is known", part: ({ facts }) => [facts], list, beside };
}

function photos(beside) {
  const item = ({ record, at, media, text }) => {
    const element = opener(record, thumbnail(media));
    return h("li", Object.assign(element, { ariaLabel: dotted(excerpt(text, 80) || media.name, day(at)) }));
  };
  const list = (pictures) => h("ul.shots", pictures.map(item));
  return { heading: "Photos", part: ({ pictures }) => [pictures.pictures, pictures.total], list, beside };
}

function mentions(spellings) {
  const list = (records) =>
    h(
      "ol.quotes",
      records.map((record) => quote(record, naming(record, spellings))),
    );
  return { heading: "Mentioned in", part: (found) => [found.mentions.records, found.mentions.total], list };
}

function visit({ first, last, records, record }) {
  const days = DAYS.formatRange(new Date(first), new Date(last));
  return h("li.card.entry", h("div.words", opener(record, days), h("p.meta", memories(records))));
}

/** Their first words in a recording, or else the record's. */
function spoken(record, speakers) {
  for (const { id, utterances } of record.media) {
    const said = utterances.find(({ speaker }) => speakers.includes(speaker));
    if (said) return startAt(opener(record.id, excerpt(said.text)), id, said.start);
  }
  return opener(record.id, titleOf(record));
}

/** The words around a name, wherever in the record it is. */
function naming(record, spellings) {
  const passages = record.media.flatMap(({ id, utterances, caption, transcript, ocr }) => [
    ...utterances.map(({ text, start }) => [text, id, start]),
    ...[caption, transcript, ocr].filter(Boolean).map((text) => [text]),
  ]);
  for (const [text, file, start] of [[record.text], ...passages]) {
    const name = spellings.find((one) => text.includes(one));
    if (!name) continue;
    const from = text.indexOf(name) > LEAD ? text.indexOf(" ", text.indexOf(name) - LEAD) + 1 : 0;
    const words = from && from <= text.indexOf(name) ? `…${text.slice(from)}` : text;
    return startAt(opener(record.id, marked(excerpt(words), name)), file, start);
  }
  return opener(record.id, titleOf(record));
}

function quote(record, words) {
  const files = record.media.length > 0 && h("div.row", thumbnail(record.media[0]));
  return h("li.card.entry", h("div.words", h("p.meta", dotted(moment(record.at), record.speaker)), words), files);
}

/** `part` picks its items and their total out of what was `fetched`. It is left out if it has none. */
function section({ heading, part, list, beside }, first, fetched) {
  const [element, errors] = [h("section"), h("div")];

  function draw(found, limit) {
    const [items, total] = part(found);
    const hasMore = limit < MOST && (total ? items.length < total : items.length === limit);
    const more = button(".more", () => extend(Math.min(MOST, limit * GROWTH), items.length, more), "Show more");
    const label = h("h2.label", linked(heading, total && number(total)));
    return (
      items.length > 0 &&
      fill(element, h("header.row", label, beside), list(items, found), hasMore && more, fill(errors))
    );
  }

  async function extend(limit, shown, more) {
    more.textContent = "Loading…";
    try {
      draw(await fetched(limit), limit);
      const openers = [...element.querySelectorAll(".opener")];
      (openers[shown] ?? openers.at(-1)).focus();
    } catch (error) {
      more.textContent = "Show more";
      if (error.name !== "AbortError") report(errors, error);
    }
  }
  return draw(first, FIRST);
}
