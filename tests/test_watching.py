"""Following a folder, through the system's own notices."""

import asyncio
import json
import os
import shutil
import threading
import time
from contextlib import closing

import httpx
import pytest

from omnimem import InputError
from omnimem.adapters.asynchronous import AsyncMemory
from omnimem.server.app import Settings, serving
from omnimem.server.keys import Keys
from omnimem.server.process import listen
from omnimem.server.sources import Allowed
from omnimem.sources import watching
from support.make import photo, toy, video


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(watching, "SETTLE_SECONDS", 0.2)


@pytest.fixture
def root(tmp_path):
    write(tmp_path / "life/kiln.md", "The kiln is hot")
    write(tmp_path / "life/trips/ghent.md", "Ghent had waffles")
    return tmp_path / "life"


@pytest.fixture
def follow(memory):
    """Starts a watch, and gives a function that takes its rounds until a condition holds, or just the next."""
    stop, started = threading.Event(), []
    (timer := threading.Timer(60, stop.set)).start()

    def start(*roots):
        for earlier in started:
            earlier.close()
        started.append(reports := memory.watch(*roots, stop=stop))

        def until(condition=lambda: True):
            return next(report for report in reports if condition())

        return until

    yield start
    timer.cancel()
    for reports in started:
        reports.close()


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def records(memory):
    return {record.metadata.get("path"): record for record in memory.list()}


def found(memory, word):
    return [hit.record.metadata["path"] for hit in memory.search(word) if word in hit.record.text]


def eventually(condition):
    until = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < until
        time.sleep(0.1)


def test_new_changed_and_moved_files_keep_their_records(memory, root, follow, models):
    until = follow(root)
    assert until().added == 2
    ghent = records(memory)["trips/ghent.md"].id
    memory.update(ghent, text="Ghent had pancakes")
    memory.pin(ghent)
    write(root / ".git/notes.md", "Hidden")
    write(root / "film.md.part", "Unfinished")
    write(root / "trips/2024/leeds.md", "Leeds was wet")
    report = until()
    assert (report.added, report.unchanged, found(memory, "Leeds")) == (1, 0, ["trips/2024/leeds.md"])
    (root / "trips").rename(root / "journeys")
    assert (until().updated, found(memory, "pancakes")) == (2, ["journeys/ghent.md"])
    leeds = records(memory)["journeys/2024/leeds.md"].id
    write(root / "journeys/2024/.swap", "Leeds was dry")
    (root / "journeys/2024/leeds.md").rename(root / "journeys/2024/leeds.md~")
    (root / "journeys/2024/.swap").rename(root / "journeys/2024/leeds.md")
    until()
    assert [one.text for one in memory.history(leeds)][-2:] == ["Leeds was wet", "Leeds was dry"]
    shutil.copy(root / "journeys/ghent.md", root / "ghent.md")  # a move between disks copies, and then deletes
    assert until().added == 1
    (root / "journeys/ghent.md").unlink()
    assert not until().removed
    assert (records(memory)["ghent.md"].id, len(memory), memory.retention(ghent).pinned) == (ghent, 3, True)


def test_a_file_is_read_once_it_is_whole(memory, root, follow, monkeypatch):
    (until := follow(root))()
    monkeypatch.setattr(watching, "SETTLE_SECONDS", 1)

    def dribble():
        with (root / "slow.md").open("w", buffering=1) as file:
            for _ in range(15):
                file.write("word\n")
                time.sleep(0.1)

    threading.Thread(target=dribble).start()
    assert [one.text.split() for one in memory.history(until().ids[0])] == [["word"] * 15]


def test_a_deleted_file_leaves_and_returns_with_all_that_was_its_own(memory, root, follow, tmp_path):
    write(root / "plain.md", "Nothing to add")
    (until := follow(root))()
    kiln, plain = records(memory)["kiln.md"].id, records(memory)["plain.md"].id
    memory.update(kiln, text="I live in Leeds.")
    memory.pin(kiln)
    memory.consolidate()
    assert any(kiln in fact.turns for fact in memory.facts())
    (root / "kiln.md").rename(tmp_path / "trash.md")
    (root / "plain.md").unlink()
    until(lambda: len(memory) == 1)
    assert not (memory.get(kiln) or found(memory, "Leeds") or any(kiln in fact.turns for fact in memory.facts()))
    assert (memory.namespaces(), memory.check().problems) == (["default"], [])
    memory.purge()
    assert (memory.workspace.tables.bin.key_of(plain), memory.workspace.tables.bin.count()) == (None, 1)
    (tmp_path / "trash.md").rename(root / "trips/back.md")
    assert until().ids == [kiln]
    assert found(memory, "Leeds") == ["trips/back.md"] and memory.retention(kiln).pinned
    (root / "trips/back.md").rename(tmp_path / "trash.md")
    assert until().removed == [kiln]
    (tmp_path / "trash.md").rename(root / "trips/back.md")
    assert until().updated == 1


def test_the_bin_gives_back_to_a_plain_index_and_is_forgotten(memory, root, follow, tmp_path):
    write(root / "stays.md", "Stays")
    write(root / "secret.md", "Zanzibar")
    memory.index(root)
    before = records(memory)
    for name in ("kiln.md", "secret.md", "trips"):
        (root / name).rename(tmp_path / name)
    memory.index(root)
    assert len(memory) == 4
    assert len(follow(root)().removed) == 3
    memory.forget(before["secret.md"].id)
    for name in ("kiln.md", "secret.md"):
        (tmp_path / name).rename(root / name)
    assert memory.index(root).forgotten == 1
    assert records(memory)["kiln.md"] == before["kiln.md"] and found(memory, "kiln") == ["kiln.md"]
    memory.forget_all()
    memory.close()
    assert not any(b"waffles" in path.read_bytes() for path in memory.path.rglob("*") if path.is_file())


@pytest.mark.parametrize(("disk", "leaves_folder"), [("", False), ("", True), ("trips", True), ("trips", False)])
def test_an_unplugged_disk_is_no_deletion(memory, root, follow, tmp_path, monkeypatch, disk, leaves_folder):
    disk = root / disk
    if not leaves_folder:
        monkeypatch.setattr(watching, "_is_mount", lambda folder: folder == disk and disk.exists())
        identity = watching._identity
        monkeypatch.setattr(
            watching, "_identity", lambda one: (own := identity(one)) and own._replace(device=one == disk)
        )
    (until := follow(root))()
    disk.rename(tmp_path / "away")
    if leaves_folder:
        disk.mkdir()
    assert "unplugged" in until().warnings[0] and len(memory) == 2
    if root.exists():
        until = follow(root)
        assert "unplugged" in until().warnings[0] and len(memory) == 2
    write(tmp_path / "away/new.md", "Written elsewhere")
    (tmp_path / "away").replace(disk)
    until(lambda: found(memory, "elsewhere"))
    (disk / "new.md").unlink()
    assert len(until(lambda: len(memory) == 2).removed) == 1


def test_a_folder_that_cannot_be_read_keeps_its_records(memory, root, follow):
    memory.index(root)
    write(root / "trips/new.md", "Later")
    (root / "trips").chmod(0)
    until = follow(root)
    try:
        if os.access(root / "trips", os.R_OK):
            pytest.skip("This user reads everything.")
        assert not until().removed
    finally:
        (root / "trips").chmod(0o700)
    until(lambda: len(memory) == 3)


def test_photos_are_renumbered_overwritten_and_claimed_by_their_chat(memory, root, follow):
    photo(root / "1.png", "red"), photo(root / "2.png", "blue")
    turn = {"id": "m1", "text": "Look", "at": "2024-03-02", "media": ["late.png"]}
    write(root / "chat/turns.jsonl", json.dumps(turn))
    (until := follow(root))()
    before = records(memory)
    (root / "2.png").rename(root / "3.png"), (root / "1.png").rename(root / "2.png")
    until(lambda: "1.png" not in records(memory))
    assert [records(memory)[name].id for name in ("2.png", "3.png")] == [before["1.png"].id, before["2.png"].id]
    photo(root / "3.png", "green")
    assert until().removed == [before["2.png"].id]
    photo(root / "chat/late.png", "red", 5)
    assert not until().added and memory.get("m1").media
    shutil.rmtree(root / "chat")
    (root / "kiln.md").unlink()
    assert until(lambda: "kiln.md" not in records(memory)).removed == [before["kiln.md"].id] and memory.get("m1")


def test_a_sidecar_and_a_live_video_join_their_photo_when_they_come(memory, root, follow):
    photo(root / "IMG_0042.JPG", "red")
    (until := follow(root))()
    id = records(memory)["IMG_0042.JPG"].id
    write(root / "@eaDir/IMG_0042.JPG/note.md", "Junk")
    taken = {"title": "IMG_0042.JPG", "photoTakenTime": {"timestamp": "1684045815"}}
    write(root / "IMG_0042.JPG.supplemental-metadata.json", json.dumps(taken))
    assert until().ids == [id] and memory.get(id).at.year == 2023
    video(root / "IMG_0042.MOV", [("red", 1)])
    assert until().ids == [id] and len(memory.get(id).media) == 2
    (root / "IMG_0042.MOV").unlink()
    assert (until().removed, len(memory.get(id).media), len(memory)) == ([], 1, 3)


def test_a_failed_round_is_tried_again_and_the_store_may_lie_inside(memory, root, follow, models, tmp_path):
    (until := follow(tmp_path))()
    models.broken["passages"] = 0
    write(root / "new.md", "Porto was sunny")
    assert "tried again" in until().warnings[0]
    models.broken.clear()
    until()
    assert (found(memory, "Porto"), len(memory)) == (["life/new.md"], 3)


def test_without_notices_the_folder_is_polled(memory, root, follow, monkeypatch):
    def refuse(*paths, **options):
        raise OSError("OS file watch limit reached")

    monkeypatch.setattr("watchfiles.watch", refuse)
    monkeypatch.setattr("omnimem.ingest.watching._POLL_SECONDS", 0.3)
    (until := follow(root))()
    write(root / "new.md", "Porto")
    assert until().added == 1


def test_the_command_and_the_asynchronous_method(omnimem, root, monkeypatch):
    async def first():
        async with AsyncMemory(config=toy()) as memory:
            async for report in memory.watch(root):
                return report
        return None

    assert asyncio.run(first()).added == 2
    assert "not a folder" in omnimem("index", root / "kiln.md", "--watch", status=1).err
    monkeypatch.setattr("omnimem.cli.index.status", lambda text: "Ctrl-C" in text and (root / "kiln.md").unlink())
    monkeypatch.setattr(watching.FollowedFolder, "has_shifted", property(interrupt_once_deleted))
    assert "deleted: 1 file" in omnimem("index", root, "--watch").out


def interrupt_once_deleted(folder):
    if folder.is_new(folder.root / "kiln.md") and folder.is_settled:
        raise KeyboardInterrupt
    return False


def test_nothing_to_watch_is_refused(memory, root):
    with pytest.raises(InputError, match="Name a folder"):
        memory.watch()
    with pytest.raises(InputError, match="date_order"), closing(memory.watch(root, date_order="x")) as reports:
        next(reports)


def test_the_server_follows_allowed_folders_for_those_with_a_key(serve, memory, root, tmp_path):
    write(tmp_path / "keys.toml", f'{"a" * 24} = ["ana"]\n{"r" * 24} = {{ namespaces = ["ana"], read_only = true }}')
    write(tmp_path / "outside/secret.md", "Zanzibar")
    client, ana = serve(keys=Keys.load(tmp_path / "keys.toml"), allowed=Allowed([root])), memory.for_namespace("ana")
    client.params, client.headers["Authorization"] = {"namespace": "ana"}, "Bearer " + "a" * 24
    body, reader = {"path": str(root)}, {"Authorization": "Bearer " + "r" * 24}
    assert client.post("/v1/folders", json={"path": str(tmp_path / "outside")}).status_code == 403
    assert client.post("/v1/folders", json=body, params={"namespace": "ben"}).status_code == 403
    assert client.post("/v1/folders", json=body, headers=reader).status_code == 403
    assert client.post("/v1/folders", json={"path": str(root / "typo")}).status_code == 400
    assert client.post("/v1/folders", json=body).status_code == 202
    eventually(lambda: client.get("/v1/folders").json()[0]["state"] == "following")
    (root / "link.md").symlink_to(tmp_path / "outside/secret.md")
    write(root / "new.md", "Porto")
    eventually(lambda: found(ana, "Porto"))
    assert client.delete("/v1/folders", params=body, headers=reader).status_code == 403
    assert client.delete("/v1/folders", params=body).status_code == 204
    assert (client.get("/v1/folders").json(), client.delete("/v1/folders", params=body).status_code) == ([], 404)
    assert (len(ana), len(memory)) == (3, 0)


def test_followed_folders_survive_a_restart_if_they_are_still_allowed(serve, memory, root, tmp_path):
    write(tmp_path / "other/a.md", "Other")
    settings = Settings(allowed=Allowed([tmp_path / "other"]), consolidating=False, followed=[root])
    with listen("127.0.0.1", 0, settings.keys) as listener, serving(memory, listener, settings) as server:
        key = {"Authorization": f"Bearer {server.key}"}
        httpx.post(f"{server.url}/v1/folders", json={"path": str(tmp_path / "other")}, headers=key, trust_env=False)
    write(root / "new.md", "Porto")
    client = serve()
    eventually(lambda: [one["state"] for one in client.get("/v1/folders").json()] == ["following", "stopped"])
    assert found(memory, "Porto") == ["new.md"]
