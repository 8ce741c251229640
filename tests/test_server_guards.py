"""What the server refuses: other keys' namespaces, other pages, paths, URLs, active content and too much."""

import base64
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from omnimem import Attachment, ConfigError, MediaError, Memory
from omnimem.server.access import Keys
from omnimem.server.service import Service
from omnimem.server.sources import Allowed
from support.make import photo

ANA, ALL = "ana-" * 5, "all-" * 5
KEYS = Keys({ANA: ["ana"], ALL: ["*"]})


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
    assert answered == {"/v1/namespaces": [], "/v1/jobs": [], "/v1/jobs/{id}": 404, "/v1/media/cookie": 204}
    for route in ("", "/picture"):
        assert client.get(f"/v1/media/{file}{route}?namespace=ana", headers=bearer(ANA)).status_code == 404
    assert client.post("/v1/purge?namespace=ana", headers=bearer(ANA)).status_code == 403
    assert client.get(f"/v1/media/{file}?namespace=bo").status_code == 403  # by Ana's cookie
    client.post("/v1/media/cookie", headers=bearer(ALL))
    assert client.get(f"/v1/media/{file}?namespace=bo").status_code == 200


def test_another_address_needs_a_key(omnimem, tmp_path):
    assert "OMNIMEM_KEY" in omnimem("serve", "--host", "0.0.0.0", status=1).err
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize("text", ["", '"short" = ["a"]', f'"{ANA}" = "ana"', f"{ANA} ana"])
def test_a_faulty_keys_file_is_refused_without_showing_a_key(tmp_path, text):
    (path := tmp_path / "keys.toml").write_text(text)
    with pytest.raises(ConfigError) as raised:
        Keys.load(path)
    assert ANA not in str(raised.value)


def test_a_keys_file_may_come_from_windows(tmp_path):
    (path := tmp_path / "keys.toml").write_bytes(f'"{ANA}" = ["ana"]\r\n'.encode("utf-16"))
    assert Keys.load(path).grant(ANA).namespaces == {"ana"}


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
    entered, go_on = threading.Event(), threading.Event()
    monkeypatch.setattr(Memory, "stats", lambda _: (entered.set(), go_on.wait(), {})[2])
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
