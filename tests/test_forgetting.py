"""Soon no file holds what was forgotten. Nobody else can read a store, and keys are written nowhere."""

import json
import logging
import os
import random
import shutil
import string
import subprocess
import sys
import threading
from hashlib import sha256

import lancedb
import numpy as np
import pytest

from omnimem import Attachment, ConfigError, Memory, ModelError, StoreError, Turn
from omnimem.runtime import erasing
from omnimem_stores import segments
from omnimem_stores.database import digest
from support import benchmark_files
from support.evaluation import Evaluation
from support.ledger import picture
from support.make import photo, recording, toy, video
from support.mock_endpoint import MockEndpoint, failure

KEY = "sk-Zq81LmT0pS3cretV4lue"


def files_in(folder):
    """Read in another process: closing a file here would drop SQLite's locks on it."""
    copy = folder.with_name("inspected")
    shutil.rmtree(copy, ignore_errors=True)
    subprocess.run(["cp", "-r", folder, copy], check=True)
    return copy, {str(path.relative_to(copy)): path.read_bytes() for path in copy.rglob("*") if path.is_file()}


def traces(store, needles):
    """The needles in any file's name or bytes, or in any row or keyword index of any version: LanceDB compresses."""
    copy, files = files_in(store)
    haystacks = [*files.values(), *map(str.encode, files)]
    indexed = set()
    for path in copy.glob("segments/*/*/*.lance"):
        table = lancedb.connect(path.parent).open_table(path.stem)
        for version in table.list_versions():
            table.checkout(version["version"])
            rows = table.to_arrow()
            haystacks += [repr(rows.drop_columns("vector").to_pylist()).encode()]
            haystacks += [chunk.flatten().to_numpy().tobytes() for chunk in rows["vector"].chunks]
            if any(index.columns == ["text"] for index in table.list_indices()):
                indexed |= {
                    name for name, one in needles.items() if one.isalpha() and table.search(one.decode()).to_list()
                }
    return indexed | {name for name, needle in needles.items() if any(needle in one for one in haystacks)}


def secret(seed):
    return "".join(random.Random(seed).choices(string.ascii_lowercase, k=14))


@pytest.mark.parametrize("how", ["close", "forget_all", "command", "purge"])
def test_nothing_is_left_of_what_was_forgotten(open_memory, models, tmp_path, monkeypatch, how):
    monkeypatch.setattr("omnimem_stores.tables.MAX_EXACT_ROWS", 200)
    ana, bo = open_memory("ana"), open_memory("bo")
    words = {
        name: secret(name) for name in ("text", "old", "caption", "speaker", "session", "tag", "id", "name", "place")
    }
    noise = np.random.default_rng(0).integers(200, 250, (64, 96, 3), np.uint8)
    media = [
        photo(tmp_path / f"{words['name']}.png", "yellow"),
        recording(tmp_path / "said.flac", [("banana", 1)]),
        video(tmp_path / "clip.mp4", [(noise, 1)]),
    ]
    shared = photo(tmp_path / "shared.png", "green")
    (alias := tmp_path / f"{words['place']}.png").write_bytes(photo(tmp_path / "in place.png", "blue").read_bytes())
    bo.add("Ours", [shared, Attachment(tmp_path / "in place.png", copy=False)], id="ours")
    ana.add_many(Turn(f"Before number{n}") for n in range(150))
    attached = [(media[0], words["caption"]), *media[1:], shared, Attachment(alias, copy=False)]
    fields = {"speaker": words["speaker"], "session": words["session"], "metadata": {"tag": words["tag"]}}
    ana.add_many([Turn(words["old"], attached, id=words["id"], **fields)], describe="all")
    record = ana.update(words["id"], text=f"{words['text']} with further words")
    ana.add_many(Turn(f"After number{n}") for n in range(150))  # compacts, and builds a vector index

    bo.index()  # the shared photo has got a caption
    ana.consolidate(now="2100-01-01")
    ana.feedback(record.id, True)
    derived = [*ana.facts(limit=999), *(one for level in range(4) for one in ana.episodes(999, level=level))]
    assert any(words["text"] in one.text for one in derived) and any(words["caption"] in one.text for one in derived)

    # What killed processes leave behind, and an evaluation's cache.
    for path in ("staging/dead/1.png", "media/00/orphan.png", "segments/1/gone/new/part", "eval/calls.sqlite"):
        (ana.path / path).parent.mkdir(parents=True, exist_ok=True)
        (ana.path / path).write_bytes(media[0].read_bytes())

    passage = f"{words['speaker']}: {record.text}"
    needles = {name: word.encode() for name, word in words.items()}
    needles |= {path.suffix: path.read_bytes() for path in media}
    needles |= {f"hash of {item.name}": item.id.encode() for item in record.media[:3]}
    needles |= {"transcript": b"banana", "generated caption": b"Something yellow"}
    needles["text vector"] = models.Words("words").encode_passages([passage])[0].tobytes()
    needles["picture vector"] = models.Colours("").encode_queries(["yellow"])[0].tobytes()
    assert traces(ana.path, needles) == needles.keys()

    tables = f"segments/*/{digest('ana').hex()}/*/_indices/*"
    indexes = {path.name for path in ana.path.glob(tables)}
    if how == "command":
        subprocess.run([sys.executable, "-m", "omnimem", "forget", record.id, "--namespace", "ana"], check=True)
    else:
        forgetter = open_memory("ana")
        forgetter.forget_all() if how == "forget_all" else forgetter.forget(record.id)
        bo.purge() if how == "purge" else forgetter.close()
    assert traces(ana.path, needles) == set()
    assert indexes and not indexes & {path.name for path in ana.path.glob(tables)}

    assert [item.id for item in bo.get("ours").media] == [
        sha256(item.path.read_bytes()).hexdigest() for item in bo.get("ours").media
    ]
    assert [bo.search(word)[0].record.id for word in ("green", "blue", "ours")] == ["ours"] * 3
    assert len(ana.search("before after", k=500)) == len(ana) == (0 if how == "forget_all" else 300)
    assert ana.add_many([Turn(words["text"], id=record.id)]).forgotten == 1
    assert ana.check().problems == ana.check().notes == []
    assert alias.exists()


@pytest.mark.parametrize("end", ["pass", "os._exit(0)"])
def test_a_program_that_never_closes_its_memory_erases_on_exit_or_else_the_next_does(open_memory, end):
    memory, needles = open_memory(), {"text": secret(0).encode()}
    memory.add_many([Turn(secret(0), id="gone"), Turn("Stays")])
    memory.close()
    program = f"import os, omnimem; memory = omnimem.Memory(); memory.forget('gone'); {end}"
    assert subprocess.run([sys.executable, "-c", program], check=True, capture_output=True).stderr == b""
    assert bool(traces(memory.path, needles)) == (end != "pass")
    assert [hit.record.text for hit in open_memory().search("stays")] == ["Stays"]
    assert not traces(memory.path, needles)


@pytest.mark.parametrize("soon", ["PAUSE_SECONDS", "LATEST_SECONDS"])
def test_an_open_memory_erases_by_itself_and_tries_again_after_a_failure(memory, monkeypatch, caplog, soon):
    assert erasing.PAUSE_SECONDS < erasing.LATEST_SECONDS < 60
    monkeypatch.setattr(erasing, "PAUSE_SECONDS", 3600)
    monkeypatch.setattr(erasing, "LATEST_SECONDS", 3600)
    monkeypatch.setattr(erasing, soon, 0.1)
    erase, failures, erased = memory._store.erase_forgotten, [StoreError("The disk is full.")], threading.Event()

    def erase_at_last():
        if failures:
            raise failures.pop()
        erase()
        erased.set()

    monkeypatch.setattr(memory._store, "erase_forgotten", erase_at_last)
    memory.forget(memory.add(secret(0)).id)
    assert erased.wait(60) and "The disk is full." in caplog.text
    assert not traces(memory.path, {"text": secret(0).encode()})


def test_many_forgets_cost_one_rewrite_of_their_own_namespace(open_memory, monkeypatch):
    monkeypatch.setattr(erasing, "LATEST_SECONDS", 3600)
    rewritten, rows_of = [], segments.rows_of
    monkeypatch.setattr(segments, "rows_of", lambda table, kept: rewritten.append(len(kept)) or rows_of(table, kept))
    memory = open_memory()
    memory.for_namespace("other").add("Untouched")
    for id in memory.add_many(Turn(f"number{n}") for n in range(50)).ids[3:]:
        memory.forget(id)
    memory.close()
    open_memory().close()
    assert rewritten == [3]


def test_a_backup_holds_nothing_that_was_forgotten(memory, tmp_path):
    memory.forget(memory.add_many([Turn(secret(0)), Turn("Stays")]).ids[0])
    memory.backup(tmp_path / "backup")
    assert not traces(tmp_path / "backup", {"text": secret(0).encode()})


def test_tombstones_do_not_tell_what_was_forgotten(open_memory, tmp_path):
    words = {name: secret(name) for name in ("folder", "note", "text", "chat", "speaker", "said", "line", "id")}
    (folder := tmp_path / words["folder"]).mkdir()
    (folder / f"{words['note']}.md").write_text(f"{words['text']} " * 9)
    (folder / f"WhatsApp Chat with {words['chat']}.txt").write_text(
        f"25/03/2024, 09:15 - {words['speaker']}: {words['said']}"
    )
    (folder / "a.jsonl").write_text(json.dumps({"id": words["id"], "text": words["line"]}))
    needles = {name: word.encode() for name, word in words.items()}
    with open_memory() as memory:
        assert memory.index(folder).added == 3 and traces(memory.path, needles) == needles.keys()
        memory.forget_all()
    assert open_memory().index(folder).forgotten == 3
    assert traces(memory.path, needles) == set()


def test_a_purge_reaches_the_tables_of_an_unfinished_reembedding(open_memory, models):
    memory = open_memory()
    memory.add_many([Turn(secret(0), id="gone"), Turn("Stays", [picture("red")])])
    models.broken["frames"] = 1
    with pytest.raises(ModelError):
        memory.reembed(toy(visual={"model": "other"}))
    assert len(list(memory.path.glob("segments/*"))) == 2
    memory.forget("gone")
    assert traces(memory.path, {"text": secret(0).encode()})
    memory.purge()
    assert not traces(memory.path, {"text": secret(0).encode()})


def test_a_purge_leaves_alone_a_file_on_its_way_in(memory):
    with memory.workspace.tables.store.files.staging() as staging:
        (staging / "arriving").touch()
        memory.purge()
        assert (staging / "arriving").exists()


def test_a_purge_that_a_reader_holds_up_says_so(open_memory, monkeypatch):
    monkeypatch.setattr("omnimem_stores.database._BUSY_SECONDS", 0.1)
    memory = open_memory()
    memory.forget(memory.add(secret(0)).id)
    with memory._store._db.snapshot(), pytest.raises(StoreError, match="another program has been reading"):
        memory.purge()


@pytest.mark.parametrize("before", ["absent", "empty", "shared"])
def test_a_new_store_and_its_copies_are_for_their_owner_only(tmp_path, before):
    store, umask = tmp_path / "new", os.umask(0)
    try:
        if before != "absent":
            store.mkdir()
        if before == "shared":
            (store / "theirs.txt").touch()
        with Memory(store, config=toy()) as memory:
            memory.add("Kiln", [picture("red")])
            memory.backup(tmp_path / "backup"), memory.export(tmp_path / "export")
            guards = [path for path in store.iterdir() if path.name != "theirs.txt"] + [store] * (before != "shared")
            modes = {path: path.stat().st_mode & 0o077 for path in [*guards, tmp_path / "backup", tmp_path / "export"]}
    finally:
        os.umask(umask)
    assert not any(modes.values()), modes


@pytest.mark.parametrize("where", ["environment", "address", "password", "in place of its variable", "unknown setting"])
def test_keys_reach_no_log_report_run_record_or_store(tmp_path, monkeypatch, capsys, caplog, models, where):
    caplog.set_level(logging.DEBUG)
    evaluate = Evaluation(tmp_path, monkeypatch, capsys)
    if where == "environment":
        monkeypatch.setenv("OPENAI_API_KEY", KEY)

    def echo(request):
        return failure(400, f"Refused {request.path} with {request.headers.get('authorization')}")

    with MockEndpoint("Blue", default=echo) as server:
        options = {
            "environment": {"api_key_env": "OPENAI_API_KEY"},
            "address": {"base_url": f"{server.url}?api-version=1&api_key={KEY}"},
            "password": {"base_url": server.url.replace("//", f"//ana:{KEY}@")},
            "in place of its variable": {"api_key_env": KEY},
            "unknown setting": {"api_key": KEY},
        }.get(where, {})
        data = benchmark_files.locomo(tmp_path / "locomo.json", numbers=[26])
        output = evaluate("locomo", data, config=evaluate.chat_config(server, **options), status=1)
        if where in ("environment", "address"):
            assert KEY in json.dumps([(one.path, one.headers) for one in server.requests])
    written = [path.read_bytes().decode("latin-1") for path in tmp_path.glob("out/**/*") if path.is_file()]
    assert written or where == "unknown setting"
    assert [text[:200] for text in (output.out, output.err, caplog.text, *written) if KEY in text] == []


def test_a_key_under_a_wrong_setting_is_not_in_the_errors_cause():
    with pytest.raises(ConfigError, match="api_key is not a setting") as raised:
        toy(api_key=KEY)
    assert KEY not in str(raised.value.__cause__)
