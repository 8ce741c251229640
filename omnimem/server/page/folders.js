// Follow folders on the server's machine, and show how each is doing while Add is open.

import { get, post, remove } from "./api.js";
import { $, button, fill, h, icon } from "./dom.js";
import { dateQuestion, readingsIn } from "./outcome.js";
import { meter, stageOf } from "./progress.js";
import { edited, state } from "./state.js";
import { announce, load, problem, report } from "./status.js";

const [POLL_MS, MOST_PROBLEMS] = [1500, 20];
const STATES = { indexing: "Reading it for the first time", following: "Following", stopped: "Stopped" };
const [list, region] = [$("#followed"), $("#follow")];
const [trouble, errors] = [h("li", { hidden: true }), h("div")];
const rows = new Map();
let namespace;
let polling = null;

export function show() {
  if (namespace !== state.namespace) {
    namespace = state.namespace;
    rows.clear();
    fill(list, trouble);
    fill(errors);
    load(region, async (signal) => [offer(await get("folders/allowed", {}, signal)), errors]);
  }
  poll();
}

function offer(allowed) {
  if (!allowed.length) {
    const command = h("code", "omnimem serve --allow-folder ~/Pictures");
    return h("p.note", "This server may not read any folder. To let it, start it like this: ", command);
  }
  const path = h("input", { required: true, value: allowed[0], list: "allowed", autocomplete: "off" });
  const onsubmit = (event) => {
    event.preventDefault();
    follow(path.value.trim(), null);
  };
  return h(
    "form.stack",
    { onsubmit },
    h("div.row", h("label", "Folder on the server's machine", path), h("button", "Follow")),
    h("p.meta", `It may read ${allowed.join(", ")}, and any folder within.`),
    h(
      "datalist",
      { id: "allowed" },
      allowed.map((value) => h("option", { value })),
    ),
  );
}

const follow = (path, order) => act(post("folders", { path, date_order: order }), `Following ${path}`);

async function act(request, done) {
  fill(errors);
  try {
    await request;
    announce(done);
  } catch (error) {
    report(errors, error);
  }
  poll();
}

/** It goes on in other views while a folder is at work, so that they are refreshed when it is done. */
async function poll() {
  polling?.abort();
  const { signal } = (polling = new AbortController());
  let isBusy = false;
  try {
    const folders = await get("folders", { namespace }, signal);
    isBusy = folders.some(isAtWork);
    trouble.hidden = true;
    draw(folders);
  } catch (error) {
    if (signal.aborted) return;
    fill(trouble, problem(error, poll)).hidden = false;
    return;
  }
  setTimeout(() => !signal.aborted && (isBusy || state.view === "add") && poll(), POLL_MS);
}

const isAtWork = (folder) => folder.state === "indexing" || folder.stage !== "";

function draw(folders) {
  for (const [path, row] of rows) {
    if (folders.some((one) => one.path === path)) continue;
    if (row.element.contains(document.activeElement)) $("#following-title").focus();
    row.element.remove();
    rows.delete(path);
  }
  let isChanged = false;
  for (const folder of folders) {
    const row = rows.get(folder.path) ?? newRow(folder);
    isChanged ||= folder.changes !== row.changes;
    row.changes = folder.changes;
    row.state.textContent = STATES[folder.state];
    row.meter.hidden = !isAtWork(folder);
    row.meter.set(stageOf(folder));
    if (row.told !== (row.told = JSON.stringify(folder.problems))) fill(row.problems, problemsOf(folder));
  }
  if (isChanged) edited();
}

function newRow({ path, changes }) {
  const row = { changes, state: h("p.meta"), meter: meter(), problems: h("div.stack") };
  const stop = button(".quiet", () => act(remove("folders", { path }), "Its memories stay"), "Unfollow");
  stop.ariaLabel = `Unfollow ${path}`;
  const title = h("div", h("strong", { dir: "auto" }, path), row.state);
  row.element = h("li.card.job", h("div.row", icon("folder"), title, stop), row.meter, row.problems);
  rows.set(path, row);
  list.append(row.element);
  return row;
}

function problemsOf({ path, state: condition, problems }) {
  const undated = problems.filter((one) => readingsIn(one).length);
  const others = problems.filter((one) => !undated.includes(one));
  if (condition === "stopped") return problem({ message: problems.join(" ") }, () => follow(path, null));
  const more = others.length > MOST_PROBLEMS && h("li", `And ${others.length - MOST_PROBLEMS} more.`);
  const lines = [others.slice(0, MOST_PROBLEMS).map((one) => h("li", one)), more];
  return [
    undated.length > 0 && dateQuestion(undated, (order) => follow(path, order)),
    others.length > 0 && h("details.files", { open: true }, h("summary", "Problems"), h("ul", lines)),
  ];
}
