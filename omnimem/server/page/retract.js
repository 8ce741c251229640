// Correct or remove a line of the profile, having shown what that does to each memory that says it.

import { get, post } from "./api.js";
import { modal } from "./dialogs.js";
import { fill, h } from "./dom.js";
import { moment } from "./format.js";
import { memories } from "./reading.js";
import { load } from "./status.js";

const AROUND = 140;
const HISTORY =
  "A changed memory keeps its old words in its history, where no search or answer looks. Forget it to erase them.";
const OTHERS = {
  earlier: ["Said before that", "Without the line, the latest of these can hold again. Tick those that should go too."],
  alike: ["Similar, and left alone", "Tick any that says the same thing."],
};

/** Gives the ids of the records that were changed, or nothing. */
export async function retract(fact, isCorrection) {
  const field = h("textarea", { rows: 2, maxlength: 2000, required: true, dir: "auto", oninput: () => redraw() });
  const [list, status] = [h("div.stack"), h("div", { role: "status" })];
  let [rows, before, records] = [null, "", {}];
  const words = () => (isCorrection ? asSentence(field.value) : null);
  const redraw = () => rows?.forEach((row) => row.draw(words()));

  async function build(signal) {
    rows = null;
    const sources = await get("profile/sources", { id: fact.id }, signal);
    rows = sources
      .filter(({ bearing }) => !(isCorrection && bearing === "earlier"))
      .map((one) => sourceRow(one, words));
    const [first] = sources;
    if (!field.value && first) field.value = before = first.sentence;
    redraw();
    return groups(rows);
  }

  async function action() {
    if (!rows) throw new Error("The memories that say this are still being looked for. Try again when they show.");
    if (isCorrection && field.value === before) throw new Error("The words are as they were. Change them, or cancel.");
    records = Object.fromEntries(
      rows.filter(({ box }) => box.checked).map(({ source }) => [source.record, source.version]),
    );
    fill(status, h("p.waiting", "Saving, and reading these memories again…"));
    try {
      await post("profile/change", { id: fact.id, words: words(), records });
    } catch (error) {
      if (error.status === 409) look();
      throw error;
    } finally {
      fill(status);
    }
  }

  const look = () => load(list, build, "Looking for every memory that says this…");
  look();
  const isDone = await modal({
    title: isCorrection ? "Correct this line" : "Remove this line?",
    content: [
      isCorrection ? h("label", "The right words", field) : h("blockquote", { dir: "auto" }, fact.text),
      isCorrection &&
        h("p.meta", "This rewrites the past. If it was true and has changed since, add a memory instead."),
      list,
      h("p.meta", HISTORY),
      status,
    ],
    verb: isCorrection ? "Save" : "Remove it",
    isDangerous: !isCorrection,
    isEdited: () => isCorrection && field.value !== before,
    action,
  });
  return isDone && Object.keys(records);
}

/** Without its full stop, it would run into the sentence after it. */
function asSentence(typed) {
  return typed.trim().replace(/[\p{L}\p{N}]$/u, "$&.");
}

function groups(rows) {
  const of = (bearing) => rows.filter(({ source }) => source.bearing === bearing).map(({ element }) => element);
  const group = (bearing, legend, advice) =>
    of(bearing).length > 0 &&
    h("fieldset.affected", h("legend", legend), advice && h("p.meta", advice), h("ul", of(bearing)));
  const count = of("same").length;
  return [
    group("same", `Said in ${memories(count)}`, count > 1 && "The line stays as long as one of them says it."),
    Object.entries(OTHERS).map(([bearing, [legend, advice]]) => group(bearing, legend, advice)),
  ];
}

function sourceRow(source, words) {
  const box = h("input", { type: "checkbox", checked: source.bearing === "same", onchange: () => draw(words()) });
  const effect = h("div");
  const said = [...source.cut.words, ...source.heard].join(" … ");

  function draw(instead) {
    fill(
      effect,
      h("p.statement", { dir: "auto" }, box.checked ? h("del", said) : said),
      box.checked && effects(source, instead),
    );
  }
  const element = h("li", h("label.choice", box, h("span.meta", moment(source.at))), effect);
  return { source, box, draw, element };
}

function effects({ cut, rest, heard, is_emptied, is_of_a_file }, instead) {
  const isRemoval = instead === null;
  if (isRemoval && is_emptied)
    return h("p.meta.risky", "It says nothing else, so it is forgotten. That cannot be undone.");
  const [start, end] = [tail(cut.before), head(cut.after)];
  const left = rest.length > 2 * AROUND ? [start, end] : rest;
  const reads = isRemoval ? left : [start, h("ins", instead), end];
  const isRewritten = cut.words.length > 0 || !isRemoval;
  return [
    isRewritten && !(isRemoval && !rest) && h("p.result", h("span.meta", "It will read: "), h("bdi", reads)),
    isRewritten && isRemoval && !rest && h("p.meta", "Its files stay, without words."),
    heard.length > 0 &&
      h(
        "p.meta",
        "A recording cannot be edited. This leaves the profile, but a search or an answer can still find it.",
      ),
    is_of_a_file &&
      cut.words.length > 0 &&
      h("p.meta", "It was made from a file. Editing that file brings the words back."),
  ];
}

const tail = (text) => (text.length > AROUND ? `…${text.slice(-AROUND)}` : text);
const head = (text) => (text.length > AROUND ? `${text.slice(0, AROUND)}…` : text);
