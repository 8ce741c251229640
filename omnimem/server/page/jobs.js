// Follow each upload from its first byte to its job's result: in full on Add, and in small in the other views.

import { get, post, remove } from "./api.js";
import { tile } from "./cards.js";
import { $, button, fill, h } from "./dom.js";
import { fileCount, onPick } from "./files.js";
import { counted, day, dotted, size } from "./format.js";
import { isReadOnly, NO_KEY, signedIn } from "./key.js";
import { dateQuestion, details, hasFaults, isUndated, summary } from "./outcome.js";
import { meter, stageOf, timeLeft } from "./progress.js";
import { send, withPaths } from "./sending.js";
import { edited, onChange, state } from "./state.js";
import { announce, notify, problem } from "./status.js";

const STORED = "omnimem-jobs";
const [TILES, RETRY_MS, SECONDS_TO_JUDGE] = [4, 2000, 2];
const ADDING = ["upload", "index", "import"];
const AGAIN = "Add the same files again to finish: nothing is stored twice.";
const NOT_SENT = "The page was reloaded while it sent the files, so none was added. Choose them again.";
const [list, bar, reminder] = [$("#jobs"), $("#job-bar"), $("#unsearchable")];
const cards = new Set();

export const isSending = () => [...cards].some((card) => card.sending);

export function bringIn(files) {
  const card = new Card({ count: files.length, namespace: state.namespace });
  card.send(withPaths(files), null);
  card.element.focus();
}

/** Says what an interrupted job has left stored but unsearchable, and offers to finish it. */
export function showUnsearchable({ files, records }) {
  const some = files ? counted(files, "file") : counted(records, "memory", "memories");
  const offer = !isReadOnly() && button(".chip", finish, "Finish now");
  fill(reminder, files + records > 0 && h("p.note.row.wrap", `Stored, but not searchable yet: ${some}.`, offer));
}

async function finish() {
  $("main").focus({ preventScroll: true }); // the button goes
  try {
    const { namespace } = state;
    const { id } = await post("index", {});
    new Card({ id, namespace, isFinishing: true }).follow();
  } catch (error) {
    notify(error.message);
  }
}

/** The tab keeps only `kept` over a reload: ids and a count, and no file's name. */
class Card {
  constructor(kept) {
    this.kept = kept;
    this.meter = meter();
    this.progress = { words: "" };
    this.element = h("li.card.job", { tabindex: -1 });
    cards.add(this);
    list.prepend(this.element);
    fold(list);
  }

  get isHere() {
    return [this.kept.namespace, this.job?.namespace].includes(state.namespace);
  }

  /** `dateOrder` is for the chats whose dates leave it open. */
  async send(items, dateOrder) {
    const { signal } = (this.sending = new AbortController());
    const began = performance.now();
    const onProgress = (sent, total) => {
      const seconds = (performance.now() - began) / 1000;
      const left = sent > 0 && seconds > SECONDS_TO_JUDGE && timeLeft((seconds * (total - sent)) / sent);
      this.advance({ words: dotted(`Sent ${size(sent)} of ${size(total)}`, left), share: sent / total });
    };
    const { namespace } = this.kept;
    Object.assign(this, { items, again: () => this.send(items, dateOrder) });
    this.keep({ id: undefined, hasEnded: false, isSeen: false });
    this.begin(() => this.sending.abort(), "Sending…");
    try {
      this.keep({ upload: (await post("uploads", undefined, { query: { namespace } })).id });
      const job = await send(items, { namespace, id: this.kept.upload }, dateOrder, { signal, onProgress });
      this.keep({ upload: undefined, id: job.id });
      this.follow();
    } catch (error) {
      this.abandon();
      if (signal.aborted) this.end("Cancelled. Nothing was added.");
      else this.fail("The files were not sent", error.message, this.again);
    }
    this.sending = null;
  }

  /** If the server cannot be told, it erases the files by itself. */
  abandon() {
    const { upload: id, namespace } = this.kept;
    this.keep({ upload: undefined });
    if (id) Promise.allSettled([remove("uploads", { id, namespace })]);
  }

  async follow() {
    const path = `jobs/${this.kept.id}`;
    const cancel = () => remove(path).catch((error) => notify(error.message));
    this.begin(cancel, "Working…");
    for (let wait = 0; !["done", "failed"].includes(this.job?.state); wait = 1) {
      try {
        this.job = await get(path, { wait });
      } catch (error) {
        if (error.status === 404) return this.lose();
        if (error.message === NO_KEY) return this.fail("Locked", error.message, () => this.follow());
        this.advance({ words: `${error.message} Trying again…` });
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
        continue;
      }
      if (this.job.cancelled) this.advance({ words: "Stopping after this step…" });
      else this.advance(this.job.state === "waiting" ? { words: "Waiting for another job…" } : stageOf(this.job));
    }
    if (this.kept.hasEnded) return this.conclude();
    this.keep({ hasEnded: true });
    fill(reminder); // until it is counted again
    this.job = { ...this.job, isNews: true };
    edited(); // which concludes it
  }

  /** The result was seen, or else the work may be half done. */
  lose() {
    if (this.kept.hasEnded) return this.dismiss();
    this.keep({ id: undefined });
    this.fail("The server was restarted", `It has lost this job, but keeps what was stored. ${AGAIN}`, this.again);
    edited();
  }

  /** Asks afresh, since the result names nothing that has been forgotten. */
  async refresh() {
    try {
      if (!this.job.isNews) this.job = await get(`jobs/${this.kept.id}`);
      await this.conclude();
    } catch (error) {
      if (error.status === 404) this.dismiss();
      else this.fail("The result cannot be shown", error.message, () => this.refresh());
    }
  }

  async conclude() {
    const { state: ending, cancelled, error, isNews } = this.job;
    let { result } = this.job;
    this.job.isNews = false;
    if (ending === "failed" && cancelled) return this.end("Cancelled", h("p", `What was stored is kept. ${AGAIN}`));
    if (ending === "failed") return this.fail("The job failed", error, this.again);
    if (!result?.ids) return this.end("Finished");
    if (this.kept.isFinishing) {
      this.isFaulty = hasFaults(result);
      return this.end(result.failed.length ? "Not all could be finished" : "Finished", details(result));
    }
    if (this.kept.isAnswered) result = { ...result, failed: result.failed.filter((one) => !isUndated(one)) };
    const ids = this.isHere ? result.ids.slice(-TILES) : [];
    const replies = await Promise.allSettled(ids.map((id) => get("record", { id })));
    const records = replies.flatMap(({ value }) => value ?? []);
    const drawn = JSON.stringify([result, records, state.asOf, this.isHere]);
    if (drawn === this.drawn) return; // which keeps what was unfolded, or half answered
    const undated = result.failed.filter(isUndated);
    const reasons = undated.map(({ reason }) => reason);
    this.isFaulty = hasFaults(result);
    this.end(
      summary(result),
      undated.length > 0 && dateQuestion(reasons, (order) => this.answer(undated, order)),
      details(result),
      state.asOf && h("p.note", `The other views end at ${day(state.asOf)}. Press Now to see later memories.`),
      records.length > 0 && [
        h("h3.label", result.ids.length > records.length ? "Some of the memories" : "The memories"),
        h(
          "ul.tiles",
          records.map((record) => tile(record)),
        ),
      ],
    );
    this.drawn = drawn;
    if (this.element !== list.firstElementChild) fold(this.element);
    if (isNews) announce(summary(result));
  }

  /** The server keeps no file that it did not store, so the chats are sent again, with what lies beside them. */
  answer(undated, order) {
    const again = (items) => {
      this.keep({ isAnswered: true });
      const { ids, failed, skipped } = this.job.result;
      if (ids.length + failed.length + skipped.length > undated.length) this.conclude();
      else this.dismiss();
      const card = new Card({ count: items.length, namespace: this.kept.namespace });
      card.send(items, order);
      card.element.focus();
    };
    const starts = undated.map(({ source }) => /^.*?\.zip(?=\/)/i.exec(source)?.[0] ?? source.replace(/[^/]*$/, ""));
    const isBeside = ({ path }) => starts.some((start) => path.startsWith(start));
    if (this.items) return again(this.items.filter(isBeside));
    const choose = (words, attributes) => {
      const [trigger, input] = [h("button", words), h("input", { type: "file", hidden: true, ...attributes })];
      onPick(trigger, input, (files) => again(withPaths(files)));
      return [trigger, input];
    };
    const choices = [
      choose("Choose the chat", { multiple: true }),
      choose("Choose its folder", { webkitdirectory: true }),
    ];
    const legend = h("legend", "The page was reloaded, so it needs the chat once more, with its media.");
    fill(this.element.querySelector("fieldset"), legend, h("div.row.wrap", choices));
    choices[0][0].focus();
  }

  begin(cancel, words) {
    this.job = this.ending = this.isFaulty = null;
    this.draw(`Adding ${this.what}`, button("", cancel, "Cancel"), this.meter);
    this.advance({ words });
  }

  get what() {
    return this.kept.count ? fileCount(this.kept.count) : "memories";
  }

  advance(progress) {
    this.meter.set((this.progress = progress));
    drawBar();
  }

  fail(title, message, retry) {
    this.isFaulty = true;
    this.end(title, problem({ message }, retry));
  }

  end(title, ...content) {
    this.ending = title;
    this.draw(
      title,
      button(".quiet", () => this.dismiss(), "Dismiss"),
      content,
    );
    drawBar();
  }

  draw(title, control, ...content) {
    this.drawn = null;
    if (this.element.contains(document.activeElement)) this.element.focus();
    const elsewhere = !this.isHere && this.job && h("p.meta", `In the namespace ${this.job.namespace}`);
    fill(this.element, h("div.row", h("h2", title), control), elsewhere, content);
  }

  dismiss() {
    if (this.element.contains(document.activeElement)) $("#pick-files").focus();
    this.element.remove();
    cards.delete(this);
    save();
    drawBar();
  }

  keep(changes) {
    Object.assign(this.kept, changes);
    save();
  }
}

/** Only the latest job shows its lists unasked, so that the form stays near. */
function fold(within) {
  for (const one of within.querySelectorAll("details")) one.open = false;
}

function save() {
  const kept = [...cards].map((card) => card.kept).filter((one) => one.id || one.upload);
  if (kept.length) sessionStorage.setItem(STORED, JSON.stringify(kept));
  else sessionStorage.removeItem(STORED);
}

const small = meter();
const link = h("a", { href: "#add" });
fill(bar, link, small);

/** The oldest job that runs, or else the latest whose end has not been seen on Add. */
function drawBar() {
  for (const card of cards) if (state.view === "add" && card.ending && !card.kept.isSeen) card.keep({ isSeen: true });
  const running = [...cards].filter((card) => !card.ending);
  const card = running[0] ?? [...cards].findLast((one) => !one.kept.isSeen);
  reminder.hidden = running.length > 0 || !["ask", "add"].includes(state.view);
  bar.hidden = !card || state.view === "add";
  if (bar.hidden) return;
  bar.classList.toggle("faulty", Boolean(card.isFaulty));
  link.textContent = card.ending ?? dotted(`Adding ${card.what}`, running.length > 1 && `${running.length} jobs`);
  small.hidden = Boolean(card.ending);
  small.set(card.progress);
}

/** This tab's jobs, and those that add memories for another tab or program. */
async function resume() {
  drawBar();
  if (isReadOnly()) return;
  for (const card of (JSON.parse(sessionStorage.getItem(STORED)) ?? []).map((kept) => new Card(kept))) {
    if (card.kept.id) card.follow();
    else {
      card.abandon();
      card.fail("The files were not sent", NOT_SENT);
    }
  }
  const [{ value: others = [] }] = await Promise.allSettled([get("jobs", { unfinished: true })]); // a view reports it
  const known = new Set([...cards].map((card) => card.kept.id));
  for (const { id, kind, namespace } of others) {
    if (!known.has(id) && ADDING.includes(kind) && !isSending()) new Card({ id, namespace }).follow();
  }
}

onChange((changes) => {
  if ("namespace" in changes) fill(reminder);
  const isStale = ["edits", "namespace", "asOf"].some((name) => name in changes);
  for (const card of cards) if (isStale && card.kept.hasEnded && card.job) card.refresh();
  drawBar();
});
signedIn.then(resume);
