"""Every reader gives the clean file's result for an ordinary variant of it, and a message of ours for anything else."""

import io
import json
import os
import random
import tomllib
import zipfile
from dataclasses import replace
from datetime import date, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from omnimem import Config, InputError, OmnimemError
from omnimem.base import text_files as text
from omnimem.base.checks import to_attachments, to_record
from omnimem.base.periods import periods
from omnimem.sources import jsonl
from omnimem.sources.parsing import read_date
from omnimem.sources.tiers import History
from omnimem_eval.benchmarks import locomo, longmemeval, omnimembench
from omnimem_stores.rows import with_terms, without_terms
from support import benchmark_files
from support.make import photo

LINES = [
    {"id": "1", "text": "陶器 керамика فخار 🎂", "at": "2024-03-02", "speaker": "Ана", "metadata": {"Topic": "Clay"}},
    {"id": "2", "text": "Bowls", "media": [{"path": "media/a.png", "caption": "Three"}], "history": [{"text": "Bowl"}]},
    {"id": "3", "at": "2024-03-02T10:00+08:00", "origin": {"path": "/notes/a.txt", "digest": "0", "note": True}},
]
CONFIG = 'describe = "off"\n# 陶器\n\n[decode]\nworkers = 3\n\n[answer]\nmax_media = 1\n'


def read_tier(path):
    return History("00001", "128k", path, path.parent).turns(None, "caption")


def read_tier_benchmark(path):
    return omnimembench.cases(path.parents[2], ["128k"], [], None, "raw")


def read_lines(path):
    return [replace(line, place="") for line in jsonl.read_turns(path)]


def as_json(document):
    return json.dumps(document, ensure_ascii=False, indent=1)


def as_lines(document):
    return "".join(json.dumps(one, ensure_ascii=False) + "\n" for one in document)


READERS = {
    "tier": (read_tier, benchmark_files.tier_document(), as_json),
    "omnimembench": (read_tier_benchmark, benchmark_files.tier_document(), as_json),
    "locomo": (lambda path: locomo.cases(path, []), [benchmark_files.locomo_conversation()], as_json),
    "longmemeval": (lambda path: longmemeval.cases(path, []), benchmark_files.longmemeval_document(), as_json),
    "json lines": (read_lines, LINES, as_lines),
    "config": (Config.load, CONFIG, str),
    "note": (text.read_text, "陶器\n\nкерамика 🎂\n", str),
}
SAVED = {
    "UTF-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big-endian and unmarked": lambda text: text.encode("utf-16-be"),
    "Windows line ends": lambda text: text.replace("\n", "\r\n").encode(),
    "old Mac line ends": lambda text: text.replace("\n", "\r").encode(),
}
STRUCTURED = [name for name, (_, document, _) in READERS.items() if not isinstance(document, str)]

fuzz = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 60)),
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=12)
dates = st.from_regex(
    r"\d{1,5}[-/. ]\d{1,2}[-/. ]\d{1,4}([ T]\d\d:\d\d( ?[AP]M|Z| ?[+-]\d\d:?\d\d| [A-Z]{3})?)?", fullmatch=True
)
values = st.recursive(
    scalars | dates | st.sampled_from(["../x", "~nobody/x", "\0", "\ud83d", "http://", "x" * 5000]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=3,
)


@pytest.fixture
def path(tmp_path):
    (folder := tmp_path / "data" / "00001").mkdir(parents=True)
    return folder / "benchmark_128k.json"


def read(name, path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode(errors="backslashreplace"))
    return READERS[name][0](path)


def clean(name):
    _, document, write = READERS[name]
    return write(document)


def places(value):
    """Every container in a document, with each of its keys."""
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(inner)


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", READERS)
def test_encodings_and_line_ends_change_nothing(path, name, saved):
    assert read(name, path, SAVED[saved](clean(name))) == read(name, path, clean(name))


@pytest.mark.parametrize("name", [*STRUCTURED, "config"])
def test_empty_rows_change_nothing(path, name):
    assert read(name, path, "\n" + clean(name).replace("\n", "\n \n\n")) == read(name, path, clean(name))


@pytest.mark.parametrize("name", STRUCTURED)
def test_the_letter_case_of_keys_changes_nothing(path, name):
    def shouted(value):
        if isinstance(value, dict):
            return {key.upper(): inner if key == "metadata" else shouted(inner) for key, inner in value.items()}
        return [*map(shouted, value)] if isinstance(value, list) else value

    _, document, write = READERS[name]
    assert read(name, path, write(shouted(document))) == read(name, path, clean(name))


@pytest.mark.parametrize("name", STRUCTURED)
def test_any_missing_key_is_tolerated_or_the_file_is_named(path, name):
    _, document, write = READERS[name]
    for at in range(len(list(places(document)))):
        parent, key = list(places(copy := json.loads(json.dumps(document))))[at]
        del parent[key]
        try:
            assert read(name, path, write(copy))
        except InputError as error:
            assert path.name in str(error)


@pytest.mark.parametrize(
    "written",
    [
        "2024-03-02",
        "20240302",
        "2024/3/2",
        "2024.03.02",
        "2 March 2024",
        "MAR 2, 2024",
        "Saturday, March 2nd, 2024",
        "2024年3月2日",
    ],
)
def test_dates_are_read_in_other_spellings(written):
    assert read_date(written, "here") == date(2024, 3, 2)
    assert read_date(f"{written} 2:30 pm", "here") == datetime(2024, 3, 2, 14, 30)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ({"at": "02/03/2024"}, "ambiguous"),
        ({"at": 1709337600}, "'at' must be a string"),
        ({"at": "2024-03-02 10:00 PST"}, "time zone"),
        ({"txt": "Kiln"}, "Did you mean 'text'"),
        ({"text": "\ud83d"}, "half a character"),
        ({"metadata": [1]}, "metadata must be a mapping"),
        ({"media": [{"caption": "Bowls"}]}, "needs a 'path'"),
        ({"media": "../outside.png"}, "leads outside"),
        ({"media": "/etc/hostname"}, "leads outside"),
        ({"media": "link.png"}, "leads outside"),
        (["Kiln"], "one object"),
    ],
)
def test_a_mistake_in_json_lines_is_located_before_anything_is_stored(memory, path, tmp_path, line, cause):
    path.with_name("link.png").symlink_to(photo(tmp_path / "outside.png", "red"))
    path.write_text('{"text": "Fine"}\n\n' + json.dumps(line))
    with pytest.raises(InputError, match=f"line 3.*{cause}"):
        memory.import_from(path)
    assert len(memory) == 0


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ({"text": "Kiln", "mood": "good"}, "mood"),
        ({"body": "Kiln"}, "body"),
        ({"role": "user", "content": "Kiln"}, "role"),
        ({"text": "Kiln", "history": [{"txt": "Kil"}]}, "txt"),
        ({"media": [{"path": "a.png", "alt": "Kiln"}]}, "alt"),
    ],
)
@pytest.mark.parametrize("before", [0, 9])
def test_index_names_an_unknown_key_in_json_lines(memory, tmp_path, line, key, before):
    (folder := tmp_path / "notes").mkdir()
    (folder / "rows.jsonl").write_text(as_lines([*({"text": str(number)} for number in range(before)), line]), "utf-8")
    (folder / "note.txt").write_text("Bowls")
    cause = f"line {before + 1}: '{key}' is not a field"
    with pytest.raises(InputError, match=cause):
        memory.index(folder / "rows.jsonl")
    report = memory.index(folder)
    assert (report.added, [cause in one.reason for one in report.failed], report.skipped) == (1, [True], [])


@pytest.mark.parametrize(
    "export",
    [
        lambda role, id: [{"uuid": id, "chat_messages": [{"sender": role, "text": "Kiln"}]}],
        lambda role, id: {
            "id": id,
            "mapping": {"a": {"message": {"author": {"role": role}, "content": {"text": "Kiln"}}}},
        },
        lambda role, id: {
            "id": id,
            "type": "personal_chat",
            "messages": [{"id": id, "date": "2024-03-02", "text": "Kiln"}],
        },
    ],
    ids=["Claude", "ChatGPT", "Telegram"],
)
def test_an_export_that_another_program_has_respelt_is_the_same(memory, tmp_path, export):
    reports = []
    for role, id in ("user", 7), (" User ", 7.0):
        (tmp_path / "chat.json").write_text(json.dumps(export(role, id)))
        reports.append(memory.index(tmp_path / "chat.json"))
    assert [(one.added, one.unchanged) for one in reports] == [(1, 0), (0, 1)]


def test_json_lines_without_ids_are_imported_once(memory, path):
    photo(path.with_name("a.png"), "red")
    path.write_text('{"text": "Yes"}\n{"text": "Yes"}\n{}\n{"Media": "a.png", "session": 4}')
    assert [memory.import_from(path).added for _ in range(2)] == [3, 0]
    assert memory.search("red", session="4")
    path.write_text("\n")
    with pytest.raises(InputError, match="no turns"):
        memory.import_from(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le"])
def test_a_long_file_is_read_by_lines_wherever_its_beginning_ends(path, monkeypatch, encoding):
    lines = ["plain ascii line", "陶器 🎂🎂", "керамика"] * 5
    path.write_bytes("\r\n".join(lines).encode(encoding))
    for size in range(16, 64, 4):
        monkeypatch.setattr(text, "_HEAD_BYTES", size)
        assert list(text.read_lines(path)) == lines
    path.write_bytes(b"plain ascii line\n" * 9 + b"caf\xe9\n")
    with pytest.raises(InputError, match="line 10 is not valid UTF-8"):
        list(text.read_lines(path))


@pytest.mark.parametrize("name", STRUCTURED)
@fuzz
@given(choices=st.lists(st.tuples(st.integers(0, 10**6), values), min_size=1, max_size=3))
def test_fuzzed_documents_raise_only_our_errors(path, name, choices):
    _, document, write = READERS[name]
    copy = json.loads(json.dumps(document))
    for at, value in choices:
        parent, key = (found := list(places(copy)))[at % len(found)]
        parent[key] = value
    try:
        for one in read(name, path, write(copy)):
            for turn in getattr(one, "turns", [getattr(one, "turn", one)]):
                assert to_record(turn, datetime.now().astimezone().tzinfo).id
                to_attachments(turn.media)
    except OmnimemError as error:
        assert str(error).rstrip().endswith((".", "?"))


@pytest.mark.parametrize("name", READERS)
@fuzz
@given(
    edits=st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 9), st.binary(max_size=6)), min_size=1, max_size=4)
)
def test_fuzzed_bytes_raise_only_our_errors(path, name, edits):
    content = bytearray(clean(name).encode())
    for at, length, new in edits:
        content[at % (len(content) + 1) : at % (len(content) + 1) + length] = new
    try:
        read(name, path, bytes(content))
    except OmnimemError as error:
        assert path.name in str(error) or name == "config"


@fuzz
@given(key=st.sampled_from(["extends", "describe", "timezone", "text", "decode", "chat", "other"]), value=values)
def test_fuzzed_settings_raise_only_our_errors(key, value):
    try:
        assert Config.load({**tomllib.loads(CONFIG), key: value}).text.model
    except OmnimemError as error:
        assert str(error)


def test_fuzzed_archives_raise_only_our_errors(path):
    with zipfile.ZipFile(whole := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("locomo.json", clean("locomo"))
    chance, refused = random.Random(0), 0
    for _ in range(300):
        content = bytearray(whole.getvalue())
        content[chance.choice([chance.randrange(len(content)), -chance.randrange(1, 80)])] = chance.randrange(256)
        try:
            read("locomo", path, bytes(content))
        except InputError:
            refused += 1
    assert refused > 100


@fuzz
@given(
    words=st.lists(dates | st.text() | st.sampled_from(["last", "999 years ago", "in", "May", "31", "0 Feb", "2024"])),
    today=st.dates(),
)
def test_fuzzed_words_give_ordered_periods_and_come_back_from_the_index_unchanged(words, today):
    said = " ".join(words)
    assert all(one.first <= one.last for one in periods(said, today))
    assert without_terms(with_terms(said)) == said
    assert without_terms(with_terms(said + " \x1e ")) == said + " \x1e "
