import assert from "node:assert/strict";
import { once } from "node:events";
import { copyFileSync, existsSync, mkdirSync, readFileSync, readdirSync } from "node:fs";
import { rmSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { FakeHost, direct, newFolder, sample } from "./fake-host.js";

const store = newFolder();
const settings = { store };
const host = new FakeHost(settings);
const announced = () => JSON.parse(readFileSync(join(store, "server.json")));

const namespaceOf = (sender) => `openclaw/main/telegram/user/${sender}`;
const outboxOf = (one) => join(one.state, "omnimem", "outbox");

function request(method, route, sender, query) {
  const { url, key } = announced();
  const parameters = new URLSearchParams({ namespace: namespaceOf(sender), ...query });
  return fetch(`${url}${route}?${parameters}`, { method, headers: { Authorization: `Bearer ${key}` } });
}

async function records(sender) {
  return (await (await request("GET", "/v1/records", sender)).json()).reverse();
}

async function texts(sender) {
  return (await records(sender)).map((record) => record.text).sort();
}

async function listening(t, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** A host that reaches the sidecar through a relay. `meddle` may answer instead, or forward and lose the reply. */
async function behindRelay(t, meddle) {
  const url = await listening(t, async (incoming, response) => {
    const body = incoming.method === "POST" ? Buffer.concat(await incoming.toArray()) : undefined;
    const { authorization = "", "content-type": type = "" } = incoming.headers;
    const options = { method: incoming.method, body, headers: { authorization, "content-type": type } };
    const forward = () => fetch(announced().url + incoming.url, options);
    const reply = (await meddle(String(body ?? ""), forward)) ?? (await forward());
    response.writeHead(reply.status).end(await reply.text());
  });
  process.env.TEST_KEY = announced().key;
  const relayed = new FakeHost({ url, keyVariable: "TEST_KEY", autoRecall: false });
  t.after(() => relayed.service.stop());
  return relayed;
}

const busy = () => Response.json({ message: "Busy." }, { status: 503 });

async function until(holds) {
  for (let tries = 0; !(await holds()); tries += 1) {
    assert.ok(tries < 1200, `Not in a minute: ${holds}`);
    await sleep(50);
  }
}

const emptied = (one) => until(() => !readdirSync(outboxOf(one)).length);

before(() =>
  Promise.all([host.tool(direct("x"), "memory_list"), new FakeHost(settings).tool(direct("x"), "memory_list")]),
);
after(() => host.service.stop());

test("a turn is stored once, and what was recalled never", async () => {
  await (await host.turn(direct("ana"), "My kayak is named Heron.")).end();
  const { recalled } = await host.turn(direct("ana"), "Is the kayak named?", { success: false });
  assert.match(recalled, /Heron/);
  await host.turn(direct("ana"), `${recalled}\nIt leaks.`, { reply: `Sorry. ${recalled}` });
  assert.deepEqual(await texts("ana"), [
    "Is the kayak named?",
    "It leaks.",
    "My kayak is named Heron.",
    "Noted.",
    "Sorry.",
  ]);
});

test("senders, agents and groups do not share", async () => {
  await host.turn(direct("bo"), "My locker code is 4711.");
  const group = { ...direct("bo"), sessionKey: "agent:main:telegram:group:5" };
  for (const who of [direct("cy"), direct("bo", "work"), group, { agentId: "main" }]) {
    assert.doesNotMatch((await host.tool(who, "retrieve", { query: "locker code" })).text, /4711/);
    assert.equal((await host.turn(who, "What is the locker code?")).recalled, undefined);
  }
  await host.turn(direct("di"), "One.", {
    steered: [
      ["di", "Two."],
      ["bo", "Three."],
    ],
  });
  await host.turn(direct("di"), "Four.", { steered: [[undefined, "Five."]] });
  assert.deepEqual(await texts("di"), ["Four.", "One.", "Two."]);
});

test("only what people say is stored", async () => {
  for (const odd of [
    { trigger: "heartbeat" },
    { inputProvenance: { kind: "inter_session" } },
    { sessionKey: "agent:main:dashboard:incognito-1" },
  ]) {
    await host.turn({ ...direct("ed"), ...odd }, "Check the list.");
  }
  await host.turn(direct("ed"), "Half an emoji \ud83d", { reply: "NO_REPLY" });
  assert.deepEqual(await texts("ed"), ["Half an emoji \ufffd"]);
});

test("listed attachments are stored and recall their like; a path in the text does neither", async () => {
  mkdirSync(join(host.state, "media", "inbound"), { recursive: true });
  copyFileSync(sample("tone.wav"), join(host.state, "media", "inbound", "a.wav"));
  const blue = { path: sample("blue.png"), contentType: "image/png" };
  const media = [blue, { url: "media://inbound/a.wav", kind: "audio" }, { path: sample("red.png"), kind: "document" }];
  await host.turn(direct("flo"), `Kiln day!\n[media attached: ${sample("red.png")} (image/png)]`, { media });
  assert.deepEqual(
    (await records("flo"))[0].media.map((file) => file.name),
    ["blue.png", "a.wav"],
  );
  assert.match((await host.turn(direct("flo"), "", { media: [blue] })).recalled, /Kiln day!.*blue\.png/);
  const { content } = await host.tool(direct("flo"), "retrieve", { query: "blue" });
  assert.equal(content.find((block) => block.type === "image").mimeType, "image/jpeg");
});

test("a broken or missing attachment costs only itself", async () => {
  writeFileSync(sample("broken.png"), "not a picture");
  const media = ["broken.png", "gone.png", "red.png"].map((name) => ({ path: sample(name), kind: "image" }));
  await (await host.turn(direct("gil"), "Three photos.", { media })).end();
  assert.deepEqual(await texts("gil"), ["", "Noted.", "Three photos."]);
  assert.match(host.warnings.join("\n"), /left out.*gone\.png[^]*broken\.png was not remembered/);
});

test("the tools store, list, end an episode, and erase only when confirmed", async () => {
  const use = async (name, parameters) => (await host.tool(direct("hal"), name, parameters)).text;
  const { end } = await host.turn(direct("hal"), "I keep bees.");
  const stored = await use("process_turn", { text: "I keep bees on the roof." });
  assert.match(stored, /<omnimem-recalled>[^]*I keep bees\./);
  await use("process_assistant", { text: "Honey is due in July." });
  assert.match(await use("retrieve", { query: "honey due", strongRetrieve: true }), /July/);
  await assert.rejects(use("process_turn", { text: " " }), /empty/);
  assert.match(await use("session_end"), /episode/);
  for (const confirm of [undefined, false, "true"]) await assert.rejects(use("memory_forget", { confirm }), /Nothing/);
  await assert.rejects(use("memory_forget", { confirm: true, id: "" }));
  assert.match(await use("memory_list"), /records: 4/);
  await use("memory_forget", { confirm: true, id: /openclaw-\w+/.exec(stored)[0] });
  assert.equal(await use("memory_forget", { confirm: true }), "Records erased: 3");
  await end();
  assert.deepEqual(await texts("hal"), []);
});

test("the commands use the running server, and leave it running", async () => {
  const other = new FakeHost({ ...settings, command: "never-run" });
  await host.turn({ agentId: "cli" }, "The spare key is under the fern.");
  assert.match((await other.command("search", ["spare", "key"], { agent: "cli" })).output, /under the fern/);
  assert.equal(JSON.parse((await other.command("stats", [], { agent: "cli", json: true })).output).records, 2);
  assert.equal((await other.command("search", ["key"], { limit: "many" })).status, 1);
  const { output, status } = await other.command("doctor");
  assert.match(output, /FAIL hooks.*allowConversationAccess true`.\nok +server.*\nok +memory/);
  assert.equal(status, 1);
  assert.ok(announced());
});

test("a configured url needs its key, unless it is the store's server", async () => {
  const { url, key } = announced();
  process.env.TEST_KEY = key;
  assert.match((await new FakeHost({ url, store }).tool(direct("x"), "memory_list")).text, /records/);
  assert.match((await new FakeHost({ url, keyVariable: "TEST_KEY" }).tool(direct("x"), "memory_list")).text, /records/);
  await assert.rejects(new FakeHost({ url }).tool(direct("x"), "memory_list"), /valid key.*\$OMNIMEM_KEY/);
  await assert.rejects(
    new FakeHost({ url, keyVariable: "UNSET" }).tool(direct("x"), "memory_list"),
    /\$UNSET is empty/,
  );
});

test("the chat goes on if memory cannot start, is down or is slow", async (t) => {
  const cases = [
    [{ store: newFolder(), command: join(newFolder(), "missing") }, /could not be run.*`command`/],
    [{ store: newFolder(), command: process.execPath }, /ended with status 1.*`command`/s],
    [{ url: await listening(t, (request) => request.destroy()) }, /gave no answer.*doctor/],
    [{ url: await listening(t, () => {}), recallSeconds: 0.1, autoCapture: false }, /did not answer in 0.1 seconds/],
  ];
  for (const [given, warning] of cases) {
    const troubled = new FakeHost(given);
    assert.equal((await troubled.turn(direct("x"), "Hello.")).recalled, undefined);
    assert.match(troubled.warnings[0], warning);
    await troubled.service.stop();
  }
});

test("a turn that finds no server waits in private, and the next gateway stores it once", async () => {
  const down = new FakeHost({ store: newFolder(), command: join(newFolder(), "missing") });
  copyFileSync(sample("blue.png"), sample("fleeting.png"));
  const media = [{ path: sample("fleeting.png"), kind: "image" }];
  await (await down.turn(direct("ida"), "The tent is in the loft.", { media })).end();
  await down.service.stop();
  const finished = Date.now();
  rmSync(sample("fleeting.png"));
  const kept = readdirSync(down.state, { recursive: true }).map((name) => statSync(join(down.state, name)));
  assert.ok(kept.some((one) => one.isFile()) && kept.every((one) => !(one.mode & 0o077)));
  const damaged = join(outboxOf(down), "1-damaged");
  mkdirSync(damaged);
  writeFileSync(join(damaged, "turn.json"), "{");

  const next = new FakeHost(settings, down.state);
  next.service.start();
  await until(() => next.warnings.length);
  assert.match(next.warnings[0], /1-damaged cannot be read/);
  assert.deepEqual(readdirSync(outboxOf(next)), ["1-damaged"]);
  rmSync(damaged, { recursive: true });
  const [said, reply, ...more] = await records("ida");
  assert.deepEqual([said.text, reply.text, more], ["The tent is in the loft.", "Noted.", []]);
  assert.equal(said.media[0].name, "fleeting.png");
  assert.ok(Date.parse(reply.at) <= finished);
});

test("a turn that fails blocks no other, and only one that is refused for good is given up", async (t) => {
  let isBusy = true;
  const relayed = await behindRelay(t, (body) => {
    if (body.includes("Hopeless")) return Response.json({ error: "InputError", message: "No." }, { status: 400 });
    return isBusy && body.includes("Unlucky") ? busy() : undefined;
  });
  for (const text of ["Unlucky.", "Hopeless.", "Fine."]) await relayed.turn(direct("jo"), text, { success: false });
  assert.deepEqual(await texts("jo"), ["Fine."]);
  isBusy = false;
  await emptied(relayed);
  assert.deepEqual(await texts("jo"), ["Fine.", "Unlucky."]);
  assert.match(relayed.warnings.join("\n"), /stored later. Busy[^]*not remembered. No/);
});

test("what is forgotten while it waits does not come back", async (t) => {
  let isBusy = true;
  const relayed = await behindRelay(t, async (body, forward) => {
    if (isBusy && body.includes("reply is lost")) await forward();
    return isBusy && body ? busy() : undefined;
  });
  const say = (sender, text) => relayed.turn(direct(sender), text, { success: false });
  await say("kim", "The reply is lost.");
  await request("DELETE", "/v1/record", "kim", { id: (await records("kim"))[0].id });
  await say("lu", "Erased by the tool.");
  await relayed.tool(direct("lu"), "memory_forget", { confirm: true });
  await say("lu", "Said afterwards.");
  await say("mo", "Erased by another program.");
  await request("DELETE", "/v1/records", "mo", { confirm: namespaceOf("mo") });
  isBusy = false;
  await emptied(relayed);
  assert.deepEqual([await texts("kim"), await texts("lu"), await texts("mo")], [[], ["Said afterwards."], []]);
});

test("a stopped server is replaced, and whoever has its port is sent nothing", async (t) => {
  const { instance, key } = announced();
  const health = await (await fetch(`${announced().url}/health?challenge=old`)).text();
  await host.service.stop();
  assert.ok(!existsSync(join(store, "server.json")));
  const seen = [];
  const url = await listening(t, (request, response) => {
    seen.push([request.url.split("?")[0], request.headers.authorization]);
    response.end(health);
  });
  writeFileSync(join(store, "server.json"), JSON.stringify({ url, instance, key }));
  await assert.rejects(new FakeHost({ url, store }).tool(direct("ana"), "memory_list"), /gave no answer/);
  assert.match((await host.tool(direct("ana"), "retrieve", { query: "kayak named" })).text, /Heron/);
  assert.deepEqual(seen, Array(2).fill(["/health", undefined]));
});
