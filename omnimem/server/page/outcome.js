// What a job added, passed over and failed on, and why.

import { button, fill, h } from "./dom.js";
import { day, dotted, number } from "./format.js";

const ROWS = 100;
const ORDERS = { dmy: "Day first", mdy: "Month first", ymd: "Year first" };

/** The readings that a chat's refusal offers, as [order, day]. Any other message has none. */
export const readingsIn = (message) =>
  [...message.matchAll(/--date-order (dmy|mdy|ymd) for (\d{4}-\d\d-\d\d)/g)].map(([, ...pair]) => pair);

export const isUndated = ({ reason }) => readingsIn(reason).length > 0;
export const hasFaults = ({ failed, warnings }) => failed.length + warnings.length > 0;

export function summary({ added, updated, unchanged, forgotten, skipped, failed }) {
  const some = (count, words) => count > 0 && `${number(count)} ${words}`;
  const undated = failed.filter(isUndated).length;
  return dotted(
    added ? some(added, added === 1 ? "memory added" : "memories added") : "Nothing added",
    some(updated, "updated"),
    some(unchanged, "already there"),
    some(forgotten, "forgotten earlier"),
    some(skipped.length, "passed over"),
    some(failed.length - undated, "failed"),
    some(undated, undated === 1 ? "chat needs an answer" : "chats need an answer"),
  );
}

export function details({ forgotten, skipped, failed, warnings }) {
  const line = ({ source, reason }) =>
    reason.includes(source) ? reason : [h("strong", { dir: "auto" }, source), `: ${reason}`];
  return [
    list("Failed", failed.filter((one) => !isUndated(one)).map(line), true),
    list("Warnings", warnings.map(withCode), true),
    list("Passed over", skipped.map(line), skipped.length <= 5),
    forgotten > 0 &&
      h("p.note", "What you forgot stays forgotten. To remember such a file after all, add it with some words."),
  ];
}

/** Asks which day the date in a chat's refusal means, and calls `answer` with the order. */
export function dateQuestion(messages, answer) {
  const [, name, written] = /^(.*): the date in (.*) is ambiguous/s.exec(messages[0]);
  const choices = readingsIn(messages[0]).map(([order, at]) =>
    button("", () => answer(order), `${ORDERS[order]}: ${day(at)}`),
  );
  const others = messages.slice(1).map((one) => one.split(": the date in ")[0]);
  return h(
    "fieldset.question-card",
    h("legend", "Which day is ", written, " in ", h("strong", { dir: "auto" }, name), "?"),
    h("p.meta", "Its dates can be read either way, so none of it is stored yet."),
    others.length > 0 && h("p.meta", `The answer also goes for ${others.join(", ")}.`),
    h("div.row.wrap", choices),
  );
}

const withCode = (message) => message.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", part) : part));

function list(title, lines, open) {
  if (!lines.length) return null;
  const [rows, end] = [h("ul"), h("div")];
  const more = () => {
    const shown = rows.children.length;
    rows.append(...lines.slice(shown, shown + ROWS).map((line) => h("li", line)));
    if (rows.children.length === lines.length) fill(end);
  };
  fill(end, button(".quiet", more, "Show more"));
  more();
  return h("details.files", { open }, h("summary", `${title} (${number(lines.length)})`), rows, end);
}
