"""The commands, as a user runs them, on the toy models."""

import json
import subprocess
import sys

import pytest

from omnimem import Memory
from support.make import TOY, photo, recording
from support.mock_hub import mock_hub


def tier_file(text="Kiln morning"):
    items = [
        {"mm_id": "Q7_image_0", "type": "image", "url": "multimodal/giveaway/1.png", "caption": "Porcelain bowls."},
        {"mm_id": "Q7_image_1", "type": "image", "url": "multimodal/giveaway/2.png"},
        {"mm_id": "Q7_audio_0", "type": "audio", "url": "multimodal/giveaway/3.flac"},
    ]
    rounds = [{"round": "S4:1", "user": text, "assistant": "Filed.", "mm": items}]
    return json.dumps({"multi_session_dialogues": [{"session_id": "S4", "date": "2024-03-02", "dialogues": rounds}]})


def make_media(root):
    folder = root / "multimodal" / "giveaway"
    photo(folder / "1.png", "blue"), photo(folder / "2.png", "red"), recording(folder / "3.flac", [("cherry", 1)])
    return root


@pytest.fixture
def data(tmp_path):
    for character in ("00001", "00002"):
        (folder := tmp_path / "bench" / "data" / character).mkdir(parents=True)
        (folder / "benchmark_512k.json").write_text(tier_file())
    return tmp_path / "bench"


def test_a_tier_is_indexed_and_a_question_answered_with_its_evidence(omnimem, data):
    command = ["--tier", "512K", "--data", make_media(data), "--character", "00001", "--config", TOY]
    done = omnimem("index", *command)
    assert all(words in done.err for words in ("Embedding pictures", "/s", "left"))
    assert all(words in done.out for words in ("00001-512k", "1 added", "3 encoded", "--describe all would take"))
    answer = omnimem("ask", "What was blue on kiln morning?", "--namespace", "00001-512k").out
    assert all(words in answer for words in ("Something blue", "2024-03-02", "turn s001.01", "1.png"))
    assert "3.flac at 0:00-0:01: cherry" in omnimem("search", "cherry", "--namespace", "00001-512k").out
    for leak in ("porcelain", "giveaway", "Q7_image_0"):
        assert json.loads(omnimem("search", leak, "--namespace", "00001-512k", "--json").out) == []


def test_every_character_is_indexed_after_an_estimate(omnimem, data):
    output = omnimem(
        "index", "--tier", "512k", "--data", make_media(data), "--mode", "caption", "--config", TOY, "--json"
    )
    assert "2 characters, 2 turns and 3 distinct files. Estimate" in output.err.splitlines()[0]
    found = [(one["namespace"], one["encoded"], one["reused"]) for one in json.loads(output.out)]
    assert found == [("00001-512k-caption", 3, 0), ("00002-512k-caption", 0, 3)]
    assert "Porcelain bowls" in omnimem("search", "porcelain", "--namespace", "00002-512k-caption").out


def test_a_download_without_media_is_completed_by_the_next_run(omnimem, tmp_path):
    command = ["index", "--tier", "1M", "--character", "1", "--config", TOY]
    with mock_hub({"data/00001/benchmark_1m.json": tier_file().encode()}, tmp_path / "hub"):
        error = omnimem(*command, status=1).err
        assert all(words in error for words in ("3 media files", "rebuild.py --runs 00001", "--media"))
        assert "missing files: 3" in omnimem("stats").out
        assert "1 updated" in omnimem(*command, "--media", make_media(tmp_path / "elsewhere")).out
    with Memory(namespace="00001-1m") as memory:
        assert (len(memory), [item.name for item in memory.list()[0].media]) == (1, ["1.png", "2.png", "3.flac"])


def test_a_folder_lists_what_it_skipped_and_fails_for_what_is_broken(omnimem, tmp_path):
    folder = photo(tmp_path / "in" / "a.png", "red").parent
    (folder / "report.ps").write_text("%!PS")
    assert "report.ps: it is neither" in omnimem("index", folder, "--config", TOY).out
    (folder / "bad.mp4").write_text("1234")
    assert "bad.mp4" in omnimem("index", folder, status=1).err
    assert "1 unchanged" in omnimem("index").out


def test_add_search_reembed_and_forget(omnimem, tmp_path):
    picture = photo(tmp_path / "a.png", "red")
    id = omnimem("add", "Kiln \x1b[2J", "--media", picture, "--metadata", "n=3", "--config", TOY).out.strip()
    shown = omnimem("search", "kiln", "--where", "n=3").out
    assert id in shown
    assert "\x1b" not in shown
    (other := tmp_path / "other.toml").write_text(f"extends = '{TOY}'\n[visual]\nmodel = 'other'")
    assert f"omnimem reembed --config {other}" in omnimem("search", "red", "--config", other, status=1).err
    omnimem("reembed", "--config", other)
    [hit] = json.loads(omnimem("search", "--media", picture, "--config", other, "--json").out)
    assert (hit["record"]["id"], hit["record"]["metadata"]) == (id, {"n": 3})
    assert "Forgot 1 record" in omnimem("forget", id).out
    assert json.loads(omnimem("stats", "--json").out)["namespaces"] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["search", "x", "--store", "nowhere"], "There is no store"),
        (["ask", "x", "--namespace", "defualt"], "Did you mean 'default'"),
        (["index", "--tier", "2M", "--data", "."], "512"),
        (["index", "--character", "1"], "go with --tier"),
        (["forget"], "--all"),
        (["forget", "nobody"], "no record 'nobody'"),
        (["forget", "--all", "--namespace", ""], "cannot be empty"),
        (["search", "x", "--where", "n"], "KEY=VALUE"),
        (["add", "x", "--config", "fats"], "Did you mean 'fast'"),
    ],
)
def test_mistakes_get_a_message_and_no_traceback(omnimem, arguments, message):
    omnimem("add", "Hello", "--config", TOY)
    output = omnimem(*arguments, status=1)
    assert (message in output.err, output.out) == (True, "")


def test_a_correction_is_found_and_keeps_the_earlier_version(omnimem):
    omnimem("add", "The code is 7391", "--id", "code", "--speaker", "Ana", "--at", "2024-03-02", "--config", TOY)
    assert "nothing to correct" in omnimem("correct", "code", status=1).err
    omnimem("correct", "code", "The code is 7319")
    assert json.loads(omnimem("correct", "code", "--speaker", "Bo", "--json").out)["text"] == "The code is 7319"
    assert "7319" in omnimem("search", "code", "--speaker", "Bo").out
    assert "exact name" in omnimem("search", "code", "--speaker", "bo").err
    assert [line.split("  ")[-1] for line in omnimem("history", "code").out.splitlines()] == [
        "Ana: The code is 7391",
        "Ana: The code is 7319",
        "Bo: The code is 7319",
    ]


def test_progress_that_goes_to_a_log_is_written_in_lines(omnimem, tmp_path):
    (tmp_path / "note.txt").write_text("The kiln is hot.")
    logged = omnimem("index", tmp_path / "note.txt", "--config", TOY).err
    assert ("100%" in logged, "\r" in logged) == (True, False)


def test_doctor_reports_device_precision_and_what_is_missing(omnimem, tmp_path):
    (config := tmp_path / "c.toml").write_text(f"extends = '{TOY}'\n[visual]\nbackend = 'siglip'\nmodel = '/no/model'")
    found = json.loads(omnimem("doctor", "--config", config, "--device", "cpu", "--json", status=1).out)
    assert (found["device"], found["precision"] in ("fp32", "bf16"), found["store_exists"]) == ("cpu", True, False)
    assert [one["role"] for one in found["models"] if one["state"] == "unavailable"] == ["visual"]


@pytest.mark.parametrize("code", ["from omnimem import Memory", "from omnimem.cli import main; main()"])
def test_import_and_help_load_no_model_framework(code):
    done = subprocess.run([sys.executable, "-X", "importtime", "-c", code, "--help"], capture_output=True, text=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "omnimem" in imported) == (0, True)
    assert not imported & {"torch", "transformers", "onnxruntime", "lancedb", "av"}


def test_indexing_what_is_unchanged_loads_neither_models_nor_tables(omnimem, data):
    command = ["--tier", "512K", "--data", str(make_media(data)), "--character", "00001"]
    omnimem("index", *command, "--config", TOY)
    again = [sys.executable, "-X", "importtime", "-m", "omnimem.index", *command]
    done = subprocess.run(again, capture_output=True, text=True, check=True)
    assert "1 unchanged" in done.stdout
    assert not {line.split("|")[-1].strip() for line in done.stderr.splitlines()} & {"torch", "lancedb"}


def test_consolidating_and_travelling_in_time(omnimem):
    omnimem("add", "I live in Bristol.", "--at", "2022-01-10", "--id", "old", "--config", TOY)
    omnimem("add", "I live in Leeds now.", "--at", "2023-08-01", "--id", "new")
    assert "omnimem consolidate" in omnimem("facts").err and "to consolidate: 2" in omnimem("stats").out
    assert "Would read 2 turns" in omnimem("consolidate", "--dry-run").out
    assert "2 new facts, 1 closed" in omnimem("consolidate").out
    assert "Bristol" not in omnimem("facts").out and "Leeds" not in omnimem("facts", "--as-of", "2022-06-01").out
    assert len(json.loads(omnimem("facts", "--all", "--json").out)) == 2
    assert "to 2023-08-01, changed by turn new" in omnimem("history", "old").out
    assert "turn new  replaces it" in omnimem("related", "old").out
    assert "2023-08-01: I live in Leeds now." in omnimem("episodes", "--level", 3).out
    assert "Leeds" in omnimem("graph").out
    assert "pinned in the short tier" in omnimem("pin", "old").out and "short tier" in omnimem("restore", "new").out
    assert json.loads(omnimem("feedback", "new", "--not-useful", "--json").out)["tier"] == "short"
    assert "no fact or record 'gone'" in omnimem("history", "gone", status=1).err


def test_a_date_as_a_bound_covers_the_users_whole_day(omnimem):
    times = ["2024-03-01T23:59", "2024-03-02T00:01", "2024-03-02T23:59", "2024-03-03T00:01"]
    ids = [omnimem("add", "Kiln", "--at", at, "--config", TOY).out.strip() for at in times]
    for bound, expected in (("--before", ids[:3]), ("--after", ids[1:])):
        hits = json.loads(omnimem("search", "kiln", bound, "2024-03-02", "--json").out)
        assert {hit["record"]["id"] for hit in hits} == set(expected)
