// The questions that the address names, newest first. Each is a pair of its words and the name of its files.

import { Exchange } from "./answer.js";
import { $, button, h } from "./dom.js";
import { excerpt } from "./format.js";
import { change, state, unset } from "./state.js";

/** The server heeds so many questions before a follow-up, so no more are asked again after a reload or an edit. */
const HEEDED = 2;
/** Answers are costly, so each is kept, under the questions that led to it. */
const exchanges = new Map();

const keyOf = (questions, at) => JSON.stringify(questions.slice(0, at + 1));

export function questions({ ask, after, like } = state) {
  if (ask === null) return [];
  const earlier = [...new URLSearchParams(after ?? "")].map(([files, text]) => [text, files || null]);
  return [...earlier, [ask, like]];
}

/** The `after` of a question that is asked now. One that was stopped or failed is not followed. */
export function following() {
  const answered = questions().filter((_, at, all) => at < all.length - 1 || exchanges.get(keyOf(all, at))?.reply);
  return String(new URLSearchParams(answered.map(([text, like]) => [like ?? "", text]))) || null;
}

/** Stops and drops the unanswered, but for those that are `wanted`. */
export function abandon(wanted = []) {
  const keys = wanted.map((_, at) => keyOf(wanted, at));
  for (const [key, exchange] of exchanges) {
    if (exchange.reply || keys.includes(key)) continue;
    exchange.stop();
    exchanges.delete(key);
  }
}

/** What is asked anew is answered anew, since the store may have changed. */
export function dropAnswer(terms) {
  exchanges.delete(JSON.stringify(questions(terms)));
}

export function dropAnswers() {
  abandon();
  exchanges.clear();
}

/** Gives nothing if a question would have to be asked again without its files. */
export function conversation(fileSets, retry) {
  const [all, shown] = [questions(), []];
  for (const [at, [text, like]] of all.entries()) {
    const key = keyOf(all, at);
    if (!exchanges.has(key)) {
      if (at < all.length - 1 - HEEDED) continue;
      if (like && !fileSets.has(like)) return null;
      exchanges.set(key, new Exchange(text, fileSets.get(like) ?? [], shown.slice(-HEEDED), retry));
    }
    shown.push(exchanges.get(key));
  }
  const [newest, ...earlier] = shown.reverse();
  return [
    h("div.row.end.afresh", button(".chip", startAfresh, "New conversation")),
    newest.element,
    earlier.length > 0 && [h("h2.label", "Earlier in this conversation"), h("ol.earlier", earlier.map(folded))],
  ];
}

function startAfresh() {
  change(unset(["ask", "after", "like"]));
  $("#words").focus();
}

function folded(exchange) {
  const said = h("span.statement", { dir: "auto" }, "…");
  exchange.done.then(() => (said.textContent = excerpt(exchange.reply?.text ?? "No answer", 120)));
  const summary = h("summary", h("span.words", h("span.meta", { dir: "auto" }, exchange.question), said));
  return h("li.card", h("details", summary, exchange.element));
}
