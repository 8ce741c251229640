"""Many files, sent in several requests and indexed by one job."""

import json
import os
import threading
import time
import zipfile

from omnimem.server.jobs import Pace
from omnimem.server.keys import Keys
from support.make import photo, video

CHAT = "25/03/2023, 10:00 - Ana: IMG-20230325-WA0001.jpg (file attached)\n25/03/2023, 10:01 - Bo: Lovely.\n"


def begun(client, files):
    params = {"id": client.post("/v1/uploads").json()["id"]}
    for path, content in files.items():
        listing = json.dumps({"files": [{"path": path, "modified": 1_600_000_000}]})
        client.post("/v1/uploads/files", params=params, files={"files": content}, data={"listing": listing})
    return params


def brought(client, files):
    job = client.post("/v1/uploads/index", params=begun(client, files)).json()
    return client.get(f"/v1/jobs/{job['id']}", params={"wait": 60}).json()["result"]


def counts(result):
    return tuple(result[name] for name in ("added", "updated", "unchanged", "forgotten"))


def test_an_upload_is_stored_as_its_folder_is_but_once_and_in_the_stores_own_files(serve, memory, tmp_path):
    client, root, indexed = serve(), tmp_path / "Trip", memory.for_namespace("indexed")
    photo(root / "day 1/IMG_0042.JPG", "red")
    video(root / "day 1/IMG_0042.MOV", [("red", 1)])
    taken = {"title": "IMG_0042.JPG", "photoTakenTime": {"timestamp": "1684045815"}}
    (root / "day 1/IMG_0042.JPG.json").write_text(json.dumps(taken))
    photo(root / "chat/IMG-20230325-WA0001.jpg", "blue")
    (root / "chat/WhatsApp Chat with Ana.txt").write_text(CHAT)
    with zipfile.ZipFile(root / "WhatsApp Chat - Cy.zip", "w") as archive:
        archive.writestr("_chat.txt", "[26/03/2023, 09:00:00] Cy: Ferry at nine.\n[26/03/2023, 09:01:00] Bo: Fine.\n")
    for name, text in {"plan.md": "Buy Zanzibar clay.", "broken.jpg": "no", "setup.exe": "MZ"}.items():
        (root / name).write_text(text)
    files = {path.relative_to(tmp_path).as_posix(): path.read_bytes() for path in root.rglob("*.*")}
    for name in files:
        os.utime(tmp_path / name, (1_600_000_000, 1_600_000_000))

    def held(own):
        fields = ((one.text, one.at, one.speaker, one.session, one.metadata, one.media) for one in own.list())
        return [(*rest, [(item.id, item.name) for item in media]) for *rest, media in fields]

    assert counts(brought(client, {"IMG_0042.JPG": files["Trip/day 1/IMG_0042.JPG"]})) == (1, 0, 0, 0)
    assert counts(brought(client, files)) == (5, 1, 0, 0) and len(memory.list(after="2023-05-14")[0].media) == 2
    memory.forget_all(allow_reimport=True)
    result = brought(client, {**files, "../out.md": b"Out", "/tmp/out.md": b"Out", "Trip/plan.md/a.md": b"In"})
    assert indexed.index(root).added == result["added"] == 6 and held(memory) == held(indexed)
    failed = ["../out.md", "/tmp/out.md", "Trip/plan.md/a.md", "Trip/broken.jpg"]
    assert [[one["source"] for one in result[kind]] for kind in ("failed", "skipped")] == [failed, ["Trip/setup.exe"]]
    assert all(item.path.is_relative_to(memory.path / "media") for one in memory.list() for item in one.media)
    assert "staging" not in json.dumps(result) and b"staging" not in (memory.path / "catalogue.sqlite-wal").read_bytes()
    assert not [*(memory.path / "staging").iterdir()] and memory.check().problems == []

    assert counts(brought(client, files)) == (0, 0, 6, 0)
    assert counts(brought(client, {"Trip/plan.md": b"Another plan.", "copy.md": b"Another plan."})) == (1, 0, 1, 0)
    for one in memory.list():
        memory.forget(one.id)
    assert counts(brought(client, {**files, "alone.mov": files["Trip/day 1/IMG_0042.MOV"]})) == (0, 0, 0, 7)
    assert memory.index(root).added == len(memory) == 0


def test_an_upload_is_its_namespaces_own_and_leaves_nothing_however_it_ends(serve, memory, monkeypatch):
    client, staging, go_on = serve(keys=Keys({"k" * 20: ["ana", "bo"]})), memory.path / "staging", threading.Event()
    client.headers["Authorization"], client.params = "Bearer " + "k" * 20, {"namespace": "ana"}
    params = begun(client, {"a.md": b"Kiln"})
    assert client.post("/v1/uploads/index", params={**params, "namespace": "bo"}).status_code == 404
    assert [one.read_bytes() for one in staging.rglob("*.md")] == [b"Kiln"] and staging.stat().st_mode & 0o77 == 0
    assert client.delete("/v1/uploads", params=params).status_code == 204 and not [*staging.iterdir()]

    monkeypatch.setattr(type(memory), "consolidate", lambda *_, **__: go_on.wait(60))
    client.post("/v1/consolidate")
    job = client.post("/v1/uploads/index", params=begun(client, {"a.md": b"Kiln"})).json()["id"]
    assert client.delete(f"/v1/jobs/{job}").status_code == 204
    go_on.set()
    assert "cancelled" in client.get(f"/v1/jobs/{job}", params={"wait": 60}).json()["error"]
    assert not [*staging.iterdir()] and client.get("/v1/records").json() == []

    monkeypatch.setattr("omnimem.server.uploads._IDLE_MINUTES", 0)
    params, until = begun(client, {}), time.monotonic() + 60
    while [*staging.iterdir()] and time.monotonic() < until:
        time.sleep(0.01)
    assert client.post("/v1/uploads/index", params=params).status_code == 404 and not [*staging.iterdir()]


def test_time_left_is_judged_without_the_wait_for_a_model(monkeypatch):
    pace, told = Pace(), []
    for second, stage, done in [(0, "a", 0), (50, "a", 10), (60, "a", 30), (61, "b", 40)]:
        monkeypatch.setattr("omnimem.server.jobs.monotonic", lambda second=second: second)
        told.append(pace.seconds_left(stage, done, 100))
    assert told == [None, None, 35, None]
