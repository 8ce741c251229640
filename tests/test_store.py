"""The store's folder: its format, its upkeep, and several processes at once."""

import random
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import lancedb
import numpy as np
import pytest
from PIL import Image

from omnimem import Memory, OmnimemError, StoreError, Turn
from omnimem.base.storage import Scope
from omnimem_stores import tables
from support.make import TOY, photo


def in_another_process(store, code):
    script = f"from omnimem import Memory\nwith Memory({str(store)!r}, config={str(TOY)!r}) as memory:\n    {code}"
    return subprocess.Popen([sys.executable, "-c", script])


def table(memory, role):
    [path] = memory.path.glob(f"segments/*/*/{role}*.lance")
    return lancedb.connect(path.parent).open_table(path.stem)


def test_rows_hold_vector_caption_and_times(memory, tmp_path):
    record = memory.add("Kiln", [(photo(tmp_path / "a.png", "red"), "A bowl")], at="2024-03-02T10:00")
    [row] = table(memory, "visual").to_arrow().to_pylist()
    assert (row["text"], row["at"], row["file"], row["start"]) == ("A bowl", record.at, record.media[0].id, None)
    assert row["vector"][0] == pytest.approx(1, abs=0.01)
    assert memory.path.stat().st_mode & 0o077 == 0


def test_parallel_writers_neither_lose_nor_double_a_record(tmp_path):
    code = "[(memory.add(f'Shared {n}', id=f's{n}'), memory.add('Single')) for n in range(15)]"
    assert [writer.wait() for writer in [in_another_process(tmp_path / "store", code) for _ in range(3)]] == [0] * 3
    with Memory(tmp_path / "store") as memory:
        assert len(memory) == table(memory, "text").count_rows() == 15 + 45
        assert len(memory.search("shared", k=100)) == 15


def test_threads_share_a_memory(memory, tmp_path):
    def work(number):
        record = memory.add(f"Thread{number}", [photo(tmp_path / f"{number}.png", "red", shade=number % 3)])
        return record.id in [hit.record.id for hit in memory.search(f"thread{number}")]

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(work, range(16)))
    assert table(memory, "visual").count_rows() == 16


def test_an_open_memory_sees_another_process_write_and_forget(memory):
    memory.add("Earlier pottery", id="old")
    assert len(memory.search("pottery")) == 1
    assert in_another_process(memory.path, "memory.add('Later pottery', id='new'); memory.forget('old')").wait() == 0
    assert [hit.record.id for hit in memory.search("pottery")] == ["new"]


@pytest.mark.slow
def test_thousands_of_single_adds_leave_few_files_and_little_waste(memory, monkeypatch):
    monkeypatch.setattr(tables, "READERS_GRACE", timedelta(microseconds=1))
    for number in range(2000):
        memory.add(f"Entry number{number}")
    files = [path for path in (memory.path / "segments").rglob("*") if path.is_file()]
    rows = table(memory, "text")
    assert rows.stats()["fragment_stats"]["num_fragments"] < tables.WRITES_BETWEEN_COMPACTIONS + 10
    assert rows.index_stats("text_idx").num_unindexed_rows < tables.WRITES_BETWEEN_COMPACTIONS
    assert len(files) < 300
    assert sum(path.stat().st_size for path in files) < 2 * 2000 * 512 * 4
    assert memory.search("number1999")[0].record.text == "Entry number1999"


def test_deleted_tables_are_rebuilt_without_encoding_again(memory, models, tmp_path):
    record = memory.add("Kiln", [photo(tmp_path / "a.png", "red")])
    memory.close()
    shutil.rmtree(memory.path / "segments")
    models.batches.clear()
    with Memory(memory.path) as again:
        again.index()
        assert not models.batches
        assert [again.search(word)[0].record for word in ("kiln", "red")] == [record, record]


def test_a_newer_format_is_refused_untouched(memory):
    memory.close()
    with closing(sqlite3.connect(catalogue := memory.path / "catalogue.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    before = catalogue.read_bytes()
    with pytest.raises(StoreError, match=r"format 99.*Upgrade"):
        Memory(memory.path)
    assert catalogue.read_bytes() == before


@pytest.mark.parametrize("occupant", ["", "catalogue.sqlite", "media/mine.txt"])
def test_a_place_that_holds_something_else_is_refused(tmp_path, occupant):
    path = tmp_path / "place" / occupant
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("someone's own file " * 100)
    with pytest.raises(StoreError, match="place"):
        Memory(tmp_path / "place")
    assert path.read_text().startswith("someone's")


def test_a_large_namespace_gets_an_index_and_is_searched_as_before(memory, monkeypatch):
    chance = random.Random(0)
    words = [f"word{number}" for number in range(60)]
    turns = [Turn(" ".join(chance.sample(words, 6)), speaker=f"s{n % 150}", id=str(n)) for n in range(600)]
    memory.add_many(turns[:300])
    assert [index.columns for index in table(memory, "text").list_indices()] == [["text"]]
    monkeypatch.setattr(tables, "MAX_EXACT_ROWS", 500)
    memory.add_many(turns[300:])
    assert table(memory, "text").index_stats("vector_idx").num_unindexed_rows == 0

    for turn in turns[::60]:
        assert memory.search(turn.text)[0].record.id == turn.id
    rare = memory.search(" ".join(words), speaker="s7")
    assert {hit.record.id for hit in rare} == {"7", "157", "307", "457"}
    memory.add("Pottery after the index was made", id="new")
    memory.update("60", text="Weaving instead")
    memory.forget("0")
    assert [memory.search(word)[0].record.id for word in ("pottery", "weaving")] == ["new", "60"]
    assert "0" not in [hit.record.id for hit in memory.search(turns[0].text)]


def test_single_adds_do_not_splinter_the_vector_index(memory, monkeypatch):
    monkeypatch.setattr(tables, "MAX_EXACT_ROWS", 300)
    monkeypatch.setattr(tables, "WRITES_BETWEEN_COMPACTIONS", 8)
    memory.add_many(Turn(f"Entry number{number}") for number in range(400))
    for number in range(400, 480):
        memory.add(f"Entry number{number}")
    assert table(memory, "text").index_stats("vector_idx").num_indices <= 3
    assert table(memory, "text").stats()["fragment_stats"]["num_fragments"] < 12
    assert memory.search("number470")[0].record.text == "Entry number470"


def last_number(text):
    return int(text.split()[-1])


def test_the_vector_index_filters_first_and_finds_what_a_scan_finds(memory, models, monkeypatch, tmp_path):
    monkeypatch.setattr(tables, "MAX_EXACT_ROWS", 300)
    monkeypatch.setattr(models.Colours, "dimension", 512)
    vectors = np.random.default_rng(0).normal(size=(420, 512)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    monkeypatch.setattr(models.Words, "encode_passages", lambda _, texts: vectors[[*map(last_number, texts)]])
    monkeypatch.setattr(models.Colours, "encode_frames", lambda _, frames: vectors[: len(frames)])
    monkeypatch.setattr(models.Colours, "encode_queries", lambda _, texts: np.resize(vectors, (len(texts), 512)))
    memory.add("", [photo(tmp_path / "a.png", "red")])
    memory.add_many(Turn(str(number), speaker=f"s{number % 100}") for number in range(400))
    assert table(memory, "text").index_stats("vector_idx").num_indexed_rows == 400
    tables.compact(table(memory, "visual"))
    assert not table(memory, "visual").list_indices()

    def nearest(query, scope):
        found = memory.workspace.tables.segments.nearest("text", query, scope, 10)
        return [last_number(segment.text) for segment, _ in found[:10]]

    shared = [len({*nearest(query, Scope())} & {*np.argsort(vectors[:400] @ query)[-10:]}) for query in vectors[400:]]
    assert np.mean(shared) >= 9.5
    assert sorted(nearest(-vectors[7], Scope(speaker="s7"))) == [7, 107, 207, 307]


def test_a_width_that_the_index_does_not_take_is_searched_exactly(memory, models, monkeypatch):
    monkeypatch.setattr(tables, "MAX_EXACT_ROWS", 300)
    monkeypatch.setattr(models.Words, "dimension", 300)
    memory.add_many(Turn(f"Entry number{number}") for number in range(400))
    assert [index.columns for index in table(memory, "text").list_indices()] == [["text"]]
    assert memory.search("number370")[0].record.text == "Entry number370"


def test_the_same_model_at_another_width_is_refused(open_memory, models, monkeypatch):
    open_memory().add("Pottery")
    monkeypatch.setattr(models.Words, "dimension", 256)
    with pytest.raises(OmnimemError, match=r"(?s)(?=.*512 wide)(?=.*256 wide).*reembed"):
        open_memory().add("Weaving")


@pytest.mark.filterwarnings("ignore:optimize.cleanup_older_than")
def test_a_reader_keeps_its_version_for_the_grace_period(memory, monkeypatch):
    memory.add("Pottery")
    reader = table(memory, "text")
    version = reader.version
    memory.add("Weaving")
    tables.compact(table(memory, "text"))
    reader.checkout(version)
    assert reader.to_arrow()["text"].to_pylist() == ["Pottery"]
    monkeypatch.setattr(tables, "READERS_GRACE", timedelta(microseconds=1))
    tables.compact(table(memory, "text"))
    assert version not in [one["version"] for one in table(memory, "text").list_versions()]


def test_media_bytes_stay_out_of_the_tables(memory, tmp_path):
    Image.frombytes("RGB", (600, 600), random.Random(0).randbytes(3 * 600 * 600)).save(path := tmp_path / "noise.png")
    memory.add("Noise", [path])
    assert sum(file.stat().st_size for file in (memory.path / "segments").rglob("*")) < path.stat().st_size / 4


@pytest.mark.parametrize("length", [40, 128])
def test_a_long_word_is_a_keyword(memory, length):
    word = ("bf6eab0c" * 16)[:length]
    memory.add(f"Commit {word}")
    assert len(memory.workspace.tables.segments.keyword(word, Scope(), 5)) == 1


def test_an_old_sqlite_is_refused_with_a_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StoreError, match=r"SQLite 3\.35 or newer.*Upgrade"):
        Memory(tmp_path / "store", config=TOY)


def test_a_connection_is_renewed_before_it_has_cached_many_versions(memory, monkeypatch):
    monkeypatch.setattr("omnimem_stores.tables._VERSIONS_CACHED", 4)
    handles = []
    for number in range(12):
        memory.add(f"Kiln firing {number}")
        handles.append(memory.workspace.tables.segments._tables.get("text"))
    assert len({*map(id, handles)}) == 3
    assert len(memory.search("kiln", k=20)) == 12
