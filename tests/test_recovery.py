"""Checking and repairing a store, backups, and export and import."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import lancedb
import pytest

from omnimem import Attachment, ConflictError, InputError, Memory, StoreError, Turn
from omnimem.ingest import recovery
from support.evaluation import Evaluation
from support.ledger import picture
from support.make import TOY, photo, recording, toy, video

TEXTS = ["陶器の日，做了三个碗", "Обжиг в печи", "يوم الفخار", "🎂 👨‍👩‍👧", "a\0b\r\n\u2028\x85 \x1e e\u0301 '\"\\"]


def fill(memory, tmp_path):
    """Gives a namespace one of everything."""
    clip = video(tmp_path / "clip.mp4", [("green", 2), ("blue", 2)], sound=[("cherry", 4)])
    media = [(photo(tmp_path / "a b.PNG", "red"), "A bowl"), Attachment(clip, copy=False)]
    memory.add("First draft", media, at="2024-03-02T08:15:00.25-07:00", speaker="Ana", session="", id="kiln")
    memory.update("kiln", text="Kiln morning", metadata={"Topic": ["clay", {"n": 1.5}]})
    memory.add(media=[recording(tmp_path / "note.flac", [("apple", 1)]), picture("yellow")], id="note")
    memory.add_many(Turn(text, at="2024-03-03", id=text) for text in TEXTS)
    memory.forget(memory.add("Regretted", id="gone").id)
    (folder := tmp_path / "notes").mkdir()
    (folder / "todo.txt").write_text("Glaze shopping")
    memory.index(folder)


@pytest.fixture
def full(memory, tmp_path):
    fill(memory, tmp_path)
    return memory


@pytest.fixture(scope="module")
def sample_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    with Memory(folder / "store", config=toy()) as memory:
        fill(memory, folder)
    return memory.path


@pytest.fixture
def copied(sample_store, open_memory, tmp_path):
    """Like `full`, for tests that close it before they damage it, and leave its sources alone."""
    shutil.copytree(sample_store, tmp_path / "store")
    return open_memory()


@pytest.fixture
def omnimem(tmp_path, monkeypatch, capsys):
    return Evaluation(tmp_path, monkeypatch, capsys).omnimem


def contents(memory):
    """All that a user can see, but for where the files lie."""
    return [
        replace(
            version, media=[replace(item, path=item.path.read_bytes()) for item in version.media], at=str(version.at)
        )
        for record in memory.list()
        for version in memory.history(record.id)
    ]


def findable(memory):
    return [[hit.record.id for hit in hits] for hits in memory.search_many(["kiln", "red", "cherry", "apple", *TEXTS])]


def open_table(memory, role):
    [path] = memory.path.glob(f"segments/*/*/{role}*.lance")
    return lancedb.connect(path.parent).open_table(path.stem)


def spoil(memory, pattern, content=b"spoilt"):
    paths = [path for path in memory.path.glob(pattern) if path.is_file()]
    assert paths
    for path in paths:
        path.write_bytes(content)


DAMAGE = {
    "all tables deleted": lambda memory: shutil.rmtree(memory.path / "segments"),
    "one table deleted": lambda memory: shutil.rmtree(next(memory.path.glob("segments/*/*/visual*"))),
    "rows deleted": lambda memory: open_table(memory, "text").delete("turn = 1"),
    "rows doubled": lambda memory: (table := open_table(memory, "visual")).add(table.to_arrow()),
    "rows of no turn": lambda memory: open_table(memory, "sound").update("turn = 1", {"turn": 999}),
    "data spoilt": lambda memory: spoil(memory, "segments/*/*/text*/data/*"),
    "data emptied by a power cut": lambda memory: spoil(memory, "segments/*/*/visual*/data/*", b""),
    "index spoilt": lambda memory: spoil(memory, "segments/*/*/text*/_indices/*/*"),
    "versions emptied": lambda memory: spoil(memory, "segments/*/*/text*/_versions/*", b""),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_tables_are_noticed_and_rebuilt_without_encoding(copied, models, damage):
    assert (copied.check().problems, copied.check().notes) == ([], [])
    before = findable(copied)
    copied.close()
    DAMAGE[damage](copied)
    models.batches.clear()
    with Memory(copied.path) as memory:
        assert "--repair" in memory.check().problems[0]
        repaired = memory.check(repair=True)
        assert (bool(repaired.repaired), repaired.problems, dict(models.batches)) == (True, [], {})
        assert (memory.check().problems, findable(memory)) == ([], before)


@pytest.mark.parametrize("first", ["search", "add", "index"])
def test_tables_deleted_under_an_open_memory_come_back_by_themselves(full, first):
    before = findable(full)
    shutil.rmtree(full.path / "segments")
    {"search": lambda: full.search("kiln"), "add": lambda: full.add("Afterwards"), "index": full.index}[first]()
    assert findable(full) == before and full.check().problems == []


def test_a_query_leaves_a_large_rebuild_to_index_and_says_so(full, monkeypatch, caplog):
    monkeypatch.setattr(recovery, "MAX_TURNS_CAUGHT_UP", 3)
    shutil.rmtree(full.path / "segments")
    assert full.search("kiln") == [] and "omnimem index" in caplog.text
    full.index()
    assert full.search("kiln") and not list((full.path / "unfinished").iterdir())


def test_doctor_names_a_spoilt_original_and_adding_it_again_heals_it(full, omnimem, tmp_path):
    assert ": no faults" in omnimem("doctor", "--store", full.path).out
    copy = full.get("kiln").media[0].path
    copy.write_bytes(copy.read_bytes()[:-1] + b"!")
    (tmp_path / "clip.mp4").unlink()
    check = json.loads(omnimem("doctor", "--store", full.path, "--repair", "--json", status=1).out)["check"]
    assert "a b.PNG of the record kiln" in check["problems"][0] and "clip.mp4" in check["notes"][0]
    assert copy.exists()
    full.add("Again", [tmp_path / "a b.PNG"])
    assert full.check().problems == []


@pytest.mark.parametrize("damage", ["pages", "emptied", "deleted"])
def test_a_damaged_catalogue_is_reported_and_not_replaced(copied, omnimem, damage):
    copied.close()
    catalogue = copied.path / "catalogue.sqlite"
    whole = catalogue.read_bytes()
    catalogue.write_bytes(whole[:40960] + b"\xff" * (len(whole) - 40960) if damage == "pages" else b"")
    if damage == "deleted":
        catalogue.unlink()
    assert "backup" in omnimem("doctor", "--store", copied.path, status=1).err
    assert len(list(copied.path.glob("media/*/*"))) == 3


def test_a_newer_format_is_refused_untouched_even_with_a_log_to_apply(copied, omnimem, tmp_path):
    copied.close()
    script = (
        "import os, sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.execute('PRAGMA user_version = 99'); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, copied.path / "catalogue.sqlite"], check=True)

    def files():
        return {
            path: path.read_bytes() for path in copied.path.rglob("*") if path.is_file() and "-shm" not in path.name
        }

    before = files()
    assert copied.path / "catalogue.sqlite-wal" in before
    for command in (["purge"], ["doctor", "--repair"], ["backup", tmp_path / "copy"], ["add", "x"]):
        assert "format 99" in omnimem(*command, status=1).err
    assert files() == before


def test_a_backup_is_a_whole_store_of_its_own(full, omnimem, open_memory, tmp_path):
    open_memory("bo").add("Sailing")
    omnimem("backup", tmp_path / "copy")
    before = contents(full), findable(full)
    full.close()
    shutil.rmtree(full.path)
    with Memory(tmp_path / "copy") as copy:
        assert ((contents(copy), findable(copy)), copy.namespaces()) == (before, ["bo", "default"])
        assert copy.check().problems == []
    with closing(sqlite3.connect(tmp_path / "copy" / "catalogue.sqlite")) as catalogue:
        assert catalogue.execute("PRAGMA journal_mode").fetchone() == ("wal",)


@pytest.mark.parametrize("method", ["backup", "export"])
def test_a_copy_overwrites_nothing_and_stays_out_of_the_store(full, tmp_path, method):
    for place, cause in (
        (tmp_path / "notes", "not an empty"),
        (tmp_path / "clip.mp4", "not an"),
        (full.path / "x", "inside"),
    ):
        with pytest.raises(InputError, match=cause):
            getattr(full, method)(place)
    with pytest.raises(StoreError, match="Cannot write"):
        getattr(full, method)(tmp_path / "clip.mp4" / "below")
    assert [path.name for path in (tmp_path / "notes").iterdir()] == ["todo.txt"]


def test_export_and_import_carry_a_namespace_whole(full, omnimem, tmp_path):
    assert "Exported 8 records" in omnimem("export", tmp_path / "out").out
    before = contents(full), findable(full)
    (tmp_path / "clip.mp4").unlink()
    (tmp_path / "out").rename(moved := tmp_path / "moved")
    lines = [json.loads(line) for line in (moved / "turns.jsonl").read_text().splitlines()]
    assert lines[0]["media"][1]["perceived"]["transcript"] == "cherry"

    command = ["import", moved, "--store", tmp_path / "other", "--namespace", "new", "--config", TOY]
    assert "8 added" in omnimem(*command).out and "turns: 8 unchanged" in omnimem(*command).out
    with Memory(tmp_path / "other", "new") as other:
        other.export(tmp_path / "again")
        for name in ("turns.jsonl", "forgotten.jsonl"):
            assert (tmp_path / "again" / name).read_bytes() == (moved / name).read_bytes()
        shutil.rmtree(moved)
        assert (contents(other), findable(other)) == before
        assert other.add_many([Turn("Regretted", id="gone")]).forgotten == 1
        (tmp_path / "notes" / "todo.txt").write_text("Glaze bought")
        assert other.index(tmp_path / "notes").updated == 1


def test_a_newer_export_brings_its_corrections_and_deletes_nothing(full, open_memory, tmp_path):
    other = open_memory("other")
    full.export(tmp_path / "old")
    other.import_from(tmp_path / "old")
    full.update("kiln", text="Kiln evening"), full.forget("note"), full.add("New")
    full.export(tmp_path / "new")
    report = other.import_from(tmp_path / "new")
    assert (report.added, report.updated, other.search("evening")[0].record.id) == (1, 1, "kiln")
    assert other.import_from(tmp_path / "old").unchanged == 8 and other.get("kiln").text == "Kiln evening"
    other.forget("note")
    assert other.get("note") is None
    other.update("kiln", text="Mine"), full.update("kiln", text="Theirs"), full.export(tmp_path / "newest")
    with pytest.raises(ConflictError, match="kiln"):
        other.import_from(tmp_path / "newest")


def test_a_file_that_an_export_lacks_is_listed_and_can_be_added_to_it_later(full, tmp_path):
    (tmp_path / "clip.mp4").rename(tmp_path / "aside")
    assert [one.source for one in full.export(tmp_path / "out").failed] == ["clip.mp4"]
    with Memory(tmp_path / "other", config=toy()) as other:
        [failure] = other.import_from(tmp_path / "out").failed
        (tmp_path / "aside").rename(failure.source)
        other.index()
        assert other.search("cherry")[0].record.id == "kiln"


def test_a_file_that_changed_on_its_way_is_reported(full, open_memory, tmp_path):
    full.export(tmp_path / "out")
    photo(next((tmp_path / "out" / "media").glob("*.png")), "black")
    assert "has changed" in open_memory("other").import_from(tmp_path / "out").warnings[0]
