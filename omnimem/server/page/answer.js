// One question of a conversation: its steps and evidence as they come, and then its answer.

import { get, stream } from "./api.js";
import { evidence, relatedTiles } from "./cards.js";
import { $, button, fill, h } from "./dom.js";
import { day, dotted, excerpt } from "./format.js";
import { isReadOnly } from "./key.js";
import { marks } from "./marks.js";
import { state } from "./state.js";
import { announce, load, problem } from "./status.js";
import { nothingYet } from "./welcome.js";

const EARLY_HITS = 3;
const ACTIONS = {
  recall: "Recalled",
  read: "Read",
  search: "Searched",
  list: "Listed",
  look: "Looked",
  listen: "Listened",
  count: "Counted",
  calculate: "Calculated",
  check: "Checked a possible answer",
};

/** The stated confidence runs 0.1 to 0.2 too high (docs/results.md), so these words claim less than it does. */
const TRUST = [
  [0.85, "Likely right."],
  [0.7, "More likely right than not. Check the evidence."],
  [0.5, "Unsure: answers like this are wrong about as often as right. Check the evidence."],
  [0, "A guess: answers like this are mostly wrong. Check the evidence."],
];
const UNCHECKED = "Not checked: this is the chat model's word. Compare it with the evidence.";

/** Is asked once the `earlier` exchanges have ended. It has a `reply` only if it was neither stopped nor failed. */
export class Exchange {
  reply = null;
  element = h("article.exchange");
  #control = new AbortController();

  constructor(question, files, earlier, retry) {
    this.question = question;
    this.done = this.#run(files, earlier, retry);
  }

  stop() {
    this.#control.abort();
  }

  async #run(files, earlier, retry) {
    const { signal } = this.#control;
    const [steps, found] = [h("ol.steps", { "aria-live": "polite" }), h("ol.hits")];
    const stop = button("", () => [...earlier, this].forEach((one) => one.stop()), "Stop");
    const status = h("div", h("div.row.working", h("p.waiting", "Working on it…"), stop));
    const about = files.length > 0 && h("small", `About ${files.map((file) => file.name).join(", ")}`);
    const heading = h("h2.question", { dir: "auto" }, this.question, about);
    const label = h("h3.label", { hidden: true }, "Found so far");
    const seen = new Set();
    const onStep = (step) => {
      steps.append(stepLine(step));
      for (const hit of step.hits.slice(0, EARLY_HITS).filter(({ record }) => !seen.has(record.id))) {
        seen.add(hit.record.id);
        found.append(evidence(hit));
        label.hidden = false;
      }
    };
    fill(this.element, heading, status, steps, label, found);
    let ending = null;
    try {
      await Promise.all(earlier.map((one) => one.done));
      const body = { question: this.question, as_of: state.asOf, history: earlier.flatMap(messages) };
      this.reply = await stream("ask/stream", body, files, onStep, signal);
    } catch (error) {
      const stopped = h("div.row.working", h("p", { role: "status" }, "Stopped."), button("", retry, "Ask again"));
      ending = signal.aborted ? stopped : problem(error, retry);
    }
    const isFocused = (ending ? status : this.element).contains(document.activeElement);
    if (ending) fill(status, ending);
    else fill(this.element, heading, answer(this.reply, earlier.length > 0));
    if (isFocused) $("#words").focus({ preventScroll: true });
    if (this.reply && this.element.isConnected) announce(dotted(this.reply.text, trust(this.reply)));
  }
}

function messages({ question, reply }) {
  return [{ role: "user", content: question }, ...(reply ? [{ role: "assistant", content: reply.text }] : [])];
}

/** What a step read or weighed is left out, since it may be an answer that is then withheld. */
function stepLine({ action, request, hits }) {
  const isTold = !["recall", "read", "check"].includes(action);
  const count = `${hits.length} ${hits.length === 1 ? "memory" : "memories"}`;
  const isCounted = hits.length > 0 || action === "recall";
  return h("li", dotted(ACTIONS[action], isTold && excerpt(request, 120), isCounted && count));
}

function trust({ abstained, confidence, steps }) {
  if (abstained) return steps.some(({ action }) => action === "check") && "A possible answer was too doubtful to give.";
  return confidence === null ? UNCHECKED : TRUST.find(([least]) => confidence >= least)[1];
}

/** A follow-up has the earlier questions under it, in place of related memories. */
function answer(reply, isFollowUp) {
  const { text, abstained } = reply;
  const hits = abstained ? reply.nearest : reply.evidence;
  const canMark = !abstained && hits.length > 0 && !isReadOnly();
  return [
    h(
      abstained ? "div.answer.abstained" : "div.answer",
      h(state.asOf ? "h3.label" : "h3.unseen", state.asOf ? `Answer as of ${day(state.asOf)}` : "Answer"),
      h(text.length > 90 ? "p.long" : "p", { dir: "auto" }, text),
    ),
    h("div.row.wrap.verdict", h("p.trust", trust(reply)), canMark && marks(hits)),
    reply.notes.map((note) => h("p.note", note)),
    h("details.meta", h("summary", "Steps taken"), h("ol.steps", reply.steps.map(stepLine))),
    hits.length > 0 && [
      h("h3.label", abstained ? "The nearest memories" : "Evidence"),
      h(
        "ol.hits",
        hits.map((hit) => evidence(hit, abstained ? "" : text.replace(/\.$/, ""))),
      ),
      !(state.asOf || abstained || isFollowUp) && related(hits), // relations would show what came after as-of
    ],
    !hits.length && later(async () => !(await get("records", { limit: 1, before: state.asOf })).length && nothingYet()),
  ];
}

function later(build) {
  const region = h("div");
  load(region, build);
  return region;
}

function related(hits) {
  return later(async (signal) => {
    const all = await get("record/related", { id: hits[0].record.id }, signal);
    const others = all.filter(({ record }) => !hits.some((hit) => hit.record.id === record.id)).slice(0, 4);
    return others.length > 0 && [h("h3.label", "Related memories"), relatedTiles(others)];
  });
}
