// What the memory holds to be lastingly true of someone: each line with its sources, to correct or remove.

import { get } from "./api.js";
import { opener, startAt } from "./cards.js";
import { $, button, fill, h, icon } from "./dom.js";
import { day, number } from "./format.js";
import { isReadOnly } from "./key.js";
import { linked, personLink } from "./links.js";
import { loadWhileReading, memories } from "./reading.js";
import { retract } from "./retract.js";
import { change, onChange, state } from "./state.js";
import { empty } from "./status.js";

const SOURCES_SHOWN = 4;
const title = h("h1", { tabindex: -1 }, "What it knows about me");
const whose = h("select", { onchange: () => change({ person: whose.value }) });
const choice = h("label.row", { hidden: true }, "Whose", whose);
const [outcome, work] = [0, 1].map(() => h("div.work", { role: "status", "data-loaded": true }));
const region = h("div", { "data-loaded": true });
/** What was last changed from here, until the next profile has told how that came out. */
let done = null;

fill($("[data-view=profile]"), h("header.row.wrap.titled", title, choice), outcome, work, region);

onChange((changes) => ("namespace" in changes || "view" in changes) && (done = null));

export function show() {
  fill(outcome);
  return loadWhileReading(region, work, show, async (signal, { records }) => {
    const wait = `Looking through ${memories(records)} not yet read. The first time, this can take a minute or two.`;
    if (records) fill(region, h("p.waiting", { role: "status" }, wait));
    const { speaker, speakers, lines } = await get(
      "profile/lines",
      { as_of: state.asOf, speaker: state.person },
      signal,
    );
    offer(speaker, speakers);
    fill(outcome, done && h("p.note", told(done, lines)));
    done = null;
    if (!lines.length) return nothing(speaker);
    return [
      [...Map.groupBy(lines, ({ heading }) => heading)].map(([heading, own]) =>
        h(
          "section",
          h("h2.label", heading),
          h(
            "ul.card.profile",
            own.map((one) => item(one, lines)),
          ),
        ),
      ),
      h(
        "p.meta.aside",
        "Apart from health and how to answer, each heading shows up to eight lines. The rest are under ",
        h("a", { href: "#facts" }, "Facts"),
        ". ",
        speaker !== "me" && ["See also the page of ", personLink(speaker), "."],
      ),
    ];
  });
}

function offer(speaker, speakers) {
  const all = [...new Set([...speakers, speaker])];
  title.textContent = `What it knows about ${speaker}`;
  fill(
    whose,
    all.map((name) => h("option", { value: name }, name === "me" ? "Mine" : name)),
  ).value = speaker;
  choice.hidden = all.length < 2;
}

function nothing(speaker) {
  const who = speaker === "me" ? "you say about yourself" : `${speaker} says about themselves`;
  return empty(
    state.asOf ? `Nothing lasting was known on ${day(state.asOf)}` : "Nothing lasting is known yet",
    `Here is what ${who}: health, how to answer, people, home, work and likes.`,
  );
}

function item(line, lines) {
  const { fact, said } = line;
  const source = ({ record, at, media, start }) => startAt(opener(record, day(at)), media, start);
  const more = said.length - SOURCES_SHOWN;
  const action = (name, symbol, verb) => {
    const element = button(name, () => act(verb), icon(symbol), verb);
    return Object.assign(element, { ariaLabel: `${verb}: ${fact.text}` });
  };

  async function act(verb) {
    const records = await retract(fact, verb === "Correct");
    if (!records) return;
    done = { verb, fact, records, before: new Set(lines.map((one) => one.fact.id)) };
    title.focus({ preventScroll: true });
    const stay = state.view === "profile" && { person: whose.value }; // another's may now be the fullest
    change({ ...stay, edits: state.edits + 1 }, false);
  }

  return h(
    "li.row.wrap",
    h(
      "div.words",
      h("p.statement", { dir: "auto" }, fact.text),
      h(
        "p.meta.sources",
        fact.media ? "Heard on " : "Said on ",
        linked(...said.slice(0, SOURCES_SHOWN).map(source), more > 0 && `${number(more)} more`),
      ),
    ),
    !isReadOnly() &&
      h("div.row", { "data-writes": true }, action(".quiet", "pen", "Correct"), action(".quiet", "bin", "Remove")),
  );
}

/** Says what became of a change, from the profile as it now is. */
function told({ verb, fact, records, before }, lines) {
  const fresh = lines.filter((one) => !before.has(one.fact.id));
  const isKept = lines.some((one) => one.fact.text === fact.text);
  const isRead = fresh.some(({ said }) => said.some(({ record }) => records.includes(record)));
  return [
    `${verb === "Correct" ? "Corrected in" : "Removed from"} ${memories(records.length)}. `,
    isKept && "The line is still here, since another memory says it. ",
    verb === "Correct" && !isRead && "The new words are saved, but have made no new line in the profile. ",
    fresh.length > 0 &&
      `New here: ${fresh
        .slice(0, SOURCES_SHOWN)
        .map((one) => `“${one.fact.text}”`)
        .join(", ")}`,
  ];
}
