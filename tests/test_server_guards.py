"""What the server refuses: other keys' namespaces, other pages, paths, URLs, active content and too much."""

import base64
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from omnimem import Attachment, ConfigError, MediaError, Memory
from omnimem.server.keys import Grant, Keys
from omnimem.server.routes import records
from omnimem.server.routes.common import new_router
from omnimem.server.service import Service
from omnimem.server.sources import Allowed
from support.make import photo

ANA, ALL, READER = "ana-" * 5, "all-" * 5, "read" * 5
KEYS = Keys({ANA: ["ana"], ALL: ["*"], READER: Grant(frozenset("*"), read_only=True)})


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture
def site(tmp_path):
    """Serves a photo under any name, except that /away redirects to itself under another."""
    content, asked = photo(tmp_path / "served.png", "red").read_bytes(), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(302 if self.path == "/away" else 200)
            self.send_header("Location", f"http://localhost:{self.server.server_port}/secret")
            self.end_headers()
            self.wfile.write(content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_no_route_serves_a_namespace_without_its_key(serve, memory, tmp_path):
    file = memory.for_namespace("bo").add("Secret", [photo(tmp_path / "a.png", "red")], id="t").media[0].id
    client = serve(keys=KEYS)
    job = client.post("/v1/consolidate?namespace=bo", json={"dry_run": True}, headers=bearer(ALL)).json()["id"]
    answered = {}
    for path, operations in client.get("/openapi.json").json()["paths"].items():
        for method, operation in operations.items() if path != "/health" else ():
            takes_id = any((one["name"], one["in"]) == ("id", "query") for one in operation.get("parameters", ()))
            url = f"{path.format(id=job if 'jobs' in path else file)}?namespace=bo{'&id=t' * takes_id}"
            assert client.request(method, url).status_code == 401
            if (reply := client.request(method, url, headers=bearer(ANA), json={})).status_code != 403:
                answered[path] = reply.json() if reply.status_code == 200 else reply.status_code
    assert answered == {"/v1/namespaces": [], "/v1/jobs": [], "/v1/jobs/{id}": 404, "/v1/session": 400}
    for route in ("", "/picture"):
        assert client.get(f"/v1/media/{file}{route}?namespace=ana", headers=bearer(ANA)).status_code == 404
    assert client.post("/v1/purge?namespace=ana", headers=bearer(ANA)).status_code == 403


def test_a_server_without_keys_makes_one_for_its_owner_alone(serve, memory):
    (path := memory.path / "server.json").write_text("{}")
    path.chmod(0o644)
    with path.open() as opened_earlier:
        client = serve()
        assert opened_earlier.read() == "{}"
    announced = json.loads(path.read_text())
    assert announced.keys() == {"url", "instance", "key"} and path.stat().st_mode & 0o777 == 0o600
    del client.headers["Authorization"]
    health = client.get("/health", params={"challenge": "x"})
    assert health.json()["instance"] == announced["instance"] and announced["key"] not in health.text
    assert [client.get("/v1/config", headers=one).status_code for one in ({}, bearer(ALL))] == [401, 401]
    assert client.get("/v1/config", headers=bearer(announced["key"])).is_success


def test_the_users_own_keys_are_not_written_down_and_no_key_is_backed_up(serve, memory, tmp_path):
    client = serve(keys=KEYS)
    made = json.loads((memory.path / "server.json").read_text())["key"]
    assert client.get("/v1/config", headers=bearer(made)).is_success
    memory.backup(tmp_path / "copy")
    for folder, expected in ((memory.path, {made}), (tmp_path / "copy", set())):
        content = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
        assert {key for key in (ANA, ALL, READER, made) if key.encode() in content} == expected


def test_a_command_sends_nothing_to_what_has_taken_a_dead_servers_port(omnimem, memory, monkeypatch):
    heard = []

    class Impostor(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(f"{self.requestline} {self.headers}")
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"instance": "seen", "max_upload_bytes": 10**9, "proof": "0" * 64}).encode())

    monkeypatch.setenv("OMNIMEM_KEY", ALL)
    with ThreadingHTTPServer(("127.0.0.1", 0), Impostor) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        stale = {"url": f"http://127.0.0.1:{server.server_port}", "instance": "seen", "key": ANA}
        (memory.path / "server.json").write_text(json.dumps(stale))
        try:
            omnimem("add", "Private")
        finally:
            server.shutdown()
    [request] = heard
    assert request.startswith("GET /health") and ANA not in request and ALL not in request
    assert [one.text for one in memory.list()] == ["Private"]


def test_a_read_only_key_changes_nothing_by_any_route(serve, memory, tmp_path, monkeypatch):
    router = new_router("new")
    router.routes += records.router.routes
    router.add_api_route("/new", lambda: pytest.fail("It ran."), methods=["PUT"])
    monkeypatch.setattr(records, "router", router)
    file = memory.add("Kiln day", [photo(tmp_path / "a.png", "red")], id="t").media[0].id
    client, uses = serve(keys=KEYS), []
    monkeypatch.setattr(type(memory.workspace.tables.usage), "note_uses", lambda *used: uses.append(used))
    let_in = {
        (method, path.split("/")[2])
        for path, operations in client.get("/openapi.json").json()["paths"].items()
        for method in operations.keys() - {"get"}
        if client.request(method, path, headers=bearer(READER), json={}).status_code != 403
    }
    queries = {("post", name) for name in ("search", "recall", "context", "ask")}
    assert let_in == {*queries, ("post", "session"), ("delete", "session")}
    token = client.post("/v1/session", headers=bearer(READER)).json()["token"]
    assert "read-only" in client.delete("/v1/record?id=t", headers=bearer(token)).json()["message"]
    assert client.get(f"/v1/media/{file}", headers=bearer(READER)).is_success
    for key, count in ((READER, 0), (ALL, 1)):
        assert "Kiln" in client.post("/v1/context", json={"question": "kiln"}, headers=bearer(key)).json()["text"]
        assert len(uses) == count


def test_a_session_shows_media_to_its_cookie_with_its_ticket_until_it_signs_out(serve, memory, tmp_path):
    file = memory.for_namespace("ana").add("Kite", [photo(tmp_path / "a.png", "red")]).media[0].id
    client = serve(keys=KEYS)
    reply, other = (client.post("/v1/session", headers=bearer(ANA)) for _ in range(2))
    session = reply.json()
    assert ANA not in f"{reply.headers} {reply.text}"
    assert client.post("/v1/session", headers=bearer(session["token"])).json() == session

    def status(path=f"/v1/media/{file}", cookies=reply.cookies, **changes):
        query = {"namespace": "ana", "ticket": session["ticket"], **changes}
        return httpx.get(client.base_url.join(path), params=query, cookies=dict(cookies), trust_env=False).status_code

    assert (status(), status(namespace="bo"), status("/v1/records")) == (200, 403, 401)
    assert (status(cookies={}), status(ticket=""), status(cookies=other.cookies)) == (401, 401, 401)
    for half in (session["ticket"], *reply.cookies.values()):
        assert client.get("/v1/namespaces", headers=bearer(half)).status_code == 401
    assert client.delete("/v1/session", headers=bearer(session["token"])).status_code == 204
    assert status() == client.get("/v1/namespaces", headers=bearer(session["token"])).status_code == 401
    assert status(cookies=other.cookies, ticket=other.json()["ticket"]) == 200


def test_another_address_needs_a_key(omnimem, tmp_path):
    assert "OMNIMEM_KEY" in omnimem("serve", "--host", "0.0.0.0", status=1).err
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(
    "text",
    [
        "",
        '"short" = ["a"]',
        f'"{ANA}" = "ana"',
        f"{ANA} ana",
        f'"{ANA}" = {{ namespaces = ["a"], readonly = true }}',
        f'"{ANA}" = {{ namespaces = ["a"], read_only = "yes" }}',
        f'"{ANA}" = {{ read_only = true }}',
    ],
)
def test_a_faulty_keys_file_is_refused_without_showing_a_key(tmp_path, text):
    (path := tmp_path / "keys.toml").write_text(text)
    with pytest.raises(ConfigError) as raised:
        Keys.load(path)
    assert ANA not in str(raised.value)


def test_a_keys_file_may_come_from_windows(tmp_path):
    text = f'"{ANA}" = ["ana"]\r\n"{READER}" = {{ namespaces = ["*"], read_only = true }}\r\n'
    (path := tmp_path / "keys.toml").write_bytes(text.encode("utf-16"))
    assert [*map(Keys.load(path).grant, (ANA, READER))] == [Grant(frozenset({"ana"})), KEYS.grant(READER)]


def test_other_pages_cannot_reach_it(serve):
    client = serve()
    for headers in (
        {"Host": "rebound.example"},
        {"Host": "localhost.example"},
        {"Origin": "https://example.org"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert client.post("/v1/records", json={"text": "Planted"}, headers=headers).status_code == 403
    assert client.get("/v1/records", headers={"Origin": str(client.base_url)}).json() == []
    assert client.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}).status_code == 200


def test_paths_are_read_in_allowed_folders_only(serve, memory, tmp_path):
    inside, outside = photo(tmp_path / "in" / "a.png", "red"), photo(tmp_path / "inside-not" / "b.png", "blue")
    (link := tmp_path / "in" / "link.png").symlink_to(outside)
    client = serve(allowed=Allowed([tmp_path / "in"]))
    for path in (outside, link, f"{inside.parent}/../inside-not/b.png", tmp_path / "absent", f"file://{inside}"):
        for route in ("/v1/records", "/v1/search"):
            assert client.post(route, json={"media": [{"source": str(path)}]}).status_code == 403
    assert client.post("/v1/index", json={"paths": [str(inside.parent)]}).status_code == 403
    assert client.post("/v1/backup", json={"folder": str(tmp_path / "copy")}).status_code == 403
    assert client.post("/v1/reembed", json={"preset": "absent"}).status_code == 400
    stored = client.post("/v1/records", json={"media": [{"source": str(inside)}]}).json()["media"][0]["path"]
    wider = serve(allowed=Allowed([tmp_path]))
    assert wider.post("/v1/records?namespace=bo", json={"media": [{"source": stored}]}).status_code == 403


def test_nothing_hidden_in_an_allowed_folder_is_read_whatever_names_it(serve, memory, tmp_path):
    folder = tmp_path / ".named"
    hidden = photo(folder / ".private" / "passport.png", "red")
    photo(folder / "open.png", "blue")
    (folder / ".private" / "elsewhere").symlink_to(os.devnull)
    client = serve(allowed=Allowed([folder]))

    def job(route, **body):
        return client.get(f"/v1/jobs/{client.post(route, json=body).json()['id']}?wait=60").json()

    assert job("/v1/index", paths=[str(folder)])["result"]["added"] == 1
    assert client.post("/v1/records", json={"media": [{"source": str(hidden)}]}).status_code == 403
    assert client.post("/v1/index", json={"paths": [str(hidden.parent)]}).status_code == 403
    (folder / "turns.jsonl").write_text('{"media": [".private/passport.png"]}')
    assert "may not use" in job("/v1/import", source=str(folder / "turns.jsonl"))["error"]
    assert len(memory) == 1


def test_urls_are_fetched_from_allowed_hosts_only(serve, site, tmp_path):
    host, asked = site
    closed, open_ = serve(allowed=Allowed([tmp_path])), serve(allowed=Allowed(hosts=[host]))
    part = {"type": "image_url", "image_url": {"url": f"http://{host}/a.png"}}
    assert closed.post("/v1/records", json={"media": [{"source": f"http://{host}/a.png"}]}).status_code == 403
    assert closed.post("/v1/records/many", json={"messages": [{"role": "user", "content": [part]}]}).status_code == 403
    (turns := tmp_path / "turns.jsonl").write_text(f'{{"media": ["http://{host}/a.png"]}}')
    job = closed.post("/v1/import", json={"source": str(turns)}).json()["id"]
    assert "may not fetch" in closed.get(f"/v1/jobs/{job}?wait=60").json()["error"]
    assert open_.post("/v1/records", json={"media": [{"source": f"http://{host}/away"}]}).status_code == 403
    assert open_.post("/v1/records", json={"media": [{"source": f"http://{host}/a.png"}]}).status_code == 200
    assert asked == ["/away", "/a.png"]


@pytest.mark.parametrize("name", ["page.html", "drawing.svg", 'a"\r\nSet-Cookie: x.js'])
def test_a_stored_file_is_never_active_content(serve, memory, tmp_path, name):
    content = photo(tmp_path / "a.gif", "red").read_bytes() + b"<script>alert(1)</script>"
    headers = serve().get(f"/v1/media/{memory.add('', [Attachment(content, name=name)]).media[0].id}").headers
    assert (headers["content-type"], headers["x-content-type-options"]) == ("application/octet-stream", "nosniff")
    assert headers["content-disposition"].startswith("attachment") and "sandbox" in headers["content-security-policy"]


def test_a_file_that_was_replaced_in_its_folder_is_not_served(serve, memory, tmp_path):
    memory.index(path := photo(tmp_path / "album" / "a.png", "red"))
    path.write_text("Something else")
    assert "changed" in serve().get(f"/v1/media/{memory.list()[0].media[0].id}").json()["message"]


def test_too_much_is_refused_at_once(serve, memory, monkeypatch):
    client = serve(allowed=Allowed(max_bytes=1000), max_queue=1)
    large = {"media": [{"data": base64.b64encode(bytes(2000)).decode()}]}
    assert client.post("/v1/records", json=large).status_code == 413
    chunked = client.post("/v1/records", content=iter([b" " * 600] * 2), headers={"Content-Type": "application/json"})
    assert chunked.status_code == 413
    entered, go_on, stats = threading.Event(), threading.Event(), memory.stats()
    monkeypatch.setattr(Memory, "stats", lambda _: (entered.set(), go_on.wait(), stats)[2])
    with ThreadPoolExecutor() as threads:
        slow = threads.submit(client.get, "/v1/stats")
        entered.wait(30)
        busy, health = client.get("/v1/records"), client.get("/health")
        go_on.set()
    assert (busy.status_code, busy.headers["retry-after"], health.status_code) == (503, "1", 200)
    assert slow.result().status_code == client.get("/v1/records").status_code == 200


def test_requests_that_wait_for_a_decoder_hold_up_no_other(serve, monkeypatch):
    client, waiting, go_on = serve(), threading.Semaphore(0), threading.Event()

    def stalled(*_):
        waiting.release()
        go_on.wait()
        raise MediaError("Stalled.")

    monkeypatch.setattr(Service, "add", stalled)
    with ThreadPoolExecutor(50) as threads:
        uploads = [threads.submit(client.post, "/v1/records", json={"media": [{"data": "AAAA"}]}) for _ in range(50)]
        try:
            assert all(waiting.acquire(timeout=30) for _ in uploads)
            assert client.get("/v1/records").is_success
        finally:
            go_on.set()
