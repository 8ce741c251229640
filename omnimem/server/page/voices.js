// Hear a voice, and give it a name, another name, or none.

import { get, post } from "./api.js";
import { opener, startAt } from "./cards.js";
import { modal } from "./dialogs.js";
import { button, fill, h, icon } from "./dom.js";
import { isReadOnly } from "./key.js";
import { excerptPlayer } from "./media.js";
import { announce, problem } from "./status.js";

const SAMPLE_SECONDS = 20;
const SUGGESTED = 200;

export const isNamed = (voice) => !/^Voice \d+$/i.test(voice);

export function sampleOf(voice, { record, media, said }) {
  return [
    startAt(opener(record, `“${said.text}”`), media, said.start),
    excerptPlayer(media, said.start, Math.min(said.end, said.start + SAMPLE_SECONDS), `Hear ${voice}`),
  ];
}

/** `onNamed` is given what the voice is now called. With a `record`, the change can be kept to that one. */
export function nameButton(voice, onNamed, record) {
  if (isReadOnly()) return null;
  const verb = isNamed(voice) ? "Rename" : "Name";
  const element = button(".chip", () => name(voice, verb, onNamed, record), icon("pen"), verb);
  Object.assign(element, { ariaLabel: `${verb} ${voice}` }).dataset.writes = "";
  return element;
}

async function name(voice, verb, onNamed, record) {
  const before = isNamed(voice) ? voice : "";
  const field = h("input", { value: before, required: !before, maxlength: 200, list: "known-names", dir: "auto" });
  const [known, errors] = [h("datalist", { id: "known-names" }), h("div")];
  const choice = (checked, words) => h("label.choice", h("input", { type: "radio", name: "where", checked }), words);
  const [everywhere, here] = [choice(true, "In every recording"), choice(false, "Only in this memory")];
  let named = null;
  get("names").then(
    ({ people }) =>
      fill(
        known,
        people.slice(0, SUGGESTED).map(({ name }) => h("option", { value: name })),
      ),
    (error) => fill(errors, problem({ message: `Names cannot be suggested. ${error.message}` })),
  );
  const isDone = await modal({
    title: `${verb} ${voice}`,
    content: [
      h("label", "Who is this?", field),
      known,
      h(
        "p.meta",
        "Later recordings of this voice get the name too. A name that another voice has joins the two. ",
        before ? "Leave it empty to take the name away." : "Call your own voice “me”.",
      ),
      record && h("fieldset.stack.choices", h("legend.unseen", "Where"), everywhere, here),
      errors,
    ],
    verb: "Save",
    async action() {
      const only = here.control.checked ? record : null;
      named = await post("voices/name", { voice, name: field.value.trim() || null, record: only });
    },
  });
  if (!isDone) return;
  onNamed(named.name);
  announce(`${voice} is now ${named.name}`);
}
