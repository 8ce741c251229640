"""Which of WhatsApp's lines are messages: odd spaces, odd names, and lines that were pasted with their stamps."""

import sys
from contextlib import nullcontext
from datetime import datetime
from functools import partial

import pytest

from omnimem.sources.bundles import Folder
from omnimem.sources.exports import Export
from omnimem.sources.formats import read_export

SPACES = [one for one in map(chr, range(sys.maxunicode)) if one.isspace() and one > "~"] + ["\t", "  ", " \xa0"]
MARKS = "\xad\u061c\u200b\u200c\u200d\u200f\u202a\u202c\u2060\u2068\ufeff"
ANDROID, IOS = "25/03/2024, 9:05 PM - ", "[25/03/2024, 9:05:00 PM] "


@pytest.fixture
def read(tmp_path):
    (tmp_path / "a b.jpg").touch()

    def read_lines(*lines, encoding="utf-8", order=None):
        (tmp_path / "_chat.txt").write_text("\n".join(lines), encoding)
        export = Export(Folder(tmp_path), "_chat.txt", order)
        return export.turns if read_export(export, partial(nullcontext, tmp_path)) else None

    return read_lines


def said(messages):
    return [(one.speaker, one.text) for one in messages]


@pytest.mark.parametrize(
    ("line", "text", "files"),
    [
        (f"{ANDROID}Ana Li: Hi", "Hi", []),
        (f"{IOS}Ana Li: Hi", "Hi", []),
        (f"{ANDROID}Ana Li: a b.jpg (file attached)", "", ["a b.jpg"]),
        (f"{IOS}Ana Li: \u200e<attached: a b.jpg>", "", ["a b.jpg"]),
        (f"{ANDROID}Ana Li: <Media omitted>", "", [None]),
        (f"{IOS}Ana Li: \u200eimage omitted", "", [None]),
        (f"{ANDROID}Ana Li: Hi <This message was edited>", "Hi", []),
    ],
)
def test_any_space_or_invisible_mark_may_stand_at_any_gap(read, line, text, files):
    gaps = [*SPACES, *(gap for mark in MARKS for gap in (f" {mark}", f"{mark} "))]
    places = [at for at, character in enumerate(line) if character == " "]
    lines = [line[:at] + gap + line[at + 1 :] for at in places for gap in gaps]
    lines += [line.replace(" ", gap) for gap in gaps] + [mark + line + mark for mark in MARKS]
    messages = read(*lines)
    assert len(messages) == len(lines)
    for one, written in zip(messages, lines, strict=True):
        found = one.at, one.speaker, one.text.strip(MARKS + " "), [file.member for file in one.files]
        assert found == (datetime(2024, 3, 25, 21, 5), "Ana Li", text, files), ascii(written)


def test_a_mark_may_take_the_place_of_a_space_and_the_words_keep_theirs(read):
    words = "5\xa0km with 👨\u200d👩\u200d👧"
    lines = [
        f"{ANDROID.replace(' ', MARKS[2])}Ana:\u200b{words}",
        f"{ANDROID}Ana: \u200e{words}",
        f"{ANDROID}Ana:{words}",
    ]
    assert [one.text.lstrip(MARKS) for one in read(*lines)] == [words] * 3


@pytest.mark.parametrize(
    "name",
    ["Bo " * 60 + "Li", 'Bo "the potter', "„Bo", "Bo «kiln» Li", '"Re: Bo"', "+44 7700 900123", "🏺", "Bo - work"],
)
def test_any_name_is_a_speaker(read, name):
    assert said(read(f"{ANDROID}Ana: Hi", f'{ANDROID}{name}: Say "when"')) == [("Ana", "Hi"), (name, 'Say "when"')]


def test_a_chat_saved_in_a_legacy_encoding_is_read(read):
    line = "25/03/2024,\xa009:15\xa0-\xa0Šárka:\xa0Zítra v půl třetí přijde řemeslník."
    assert said(read(line, encoding="cp1250")) == [("Šárka", "Zítra v půl třetí přijde řemeslník.")]


@pytest.mark.parametrize("last", [[], ["26/03/2024, 12:01 - Bo: Thanks"]])
@pytest.mark.parametrize(
    ("lead", "pasted"),
    [
        ("Look", ["02/03/2024, 09:15 - Bo: No nuts", "02/03/2024, 09:16 - Ana: Why?"]),
        ("Look", ["26/03/2024, 08:00 - Cyril: No nuts"]),
        ("He wrote:", ["26/03/2024, 11:58 - Cyril: No nuts"]),
        ("You said:", ["26/03/2024, 08:00 - Bo: No nuts"]),
        ("Look", ["26/03/2024, 11:50 - Bo: Hi"]),
        ("Plans", ["26/03/2024, 12:00 - dentist", "and then lunch"]),
    ],
)
def test_lines_pasted_in_the_exports_own_style_stay_in_their_message(read, lead, pasted, last):
    messages = read("26/03/2024, 11:50 - Bo: Hi", f"26/03/2024, 12:00 - Ana: {lead}", *pasted, *last)
    assert said(messages) == [("Bo", "Hi"), ("Ana", "\n".join([lead, *pasted])), *[("Bo", "Thanks")] * len(last)]


@pytest.mark.parametrize(
    "times",
    [
        ["27/10/2024, 02:50", "27/10/2024, 02:55", "27/10/2024, 02:05", "27/10/2024, 02:06"],
        ["25/03/2024, 09:00", "25/03/2024, 15:00", "25/03/2024, 09:01", "25/03/2024, 15:01"],
        ["25/03/2024, 09:00", "25/03/2025, 09:01", "25/03/2024, 09:02", "25/03/2024, 09:03"],
        ["25/03/2025, 09:00", *(f"25/03/2024, 09:{minute:02}" for minute in range(60))],
    ],
    ids=["summer time ends", "sent while offline", "one is misdated", "the clock is set back"],
)
def test_a_message_that_is_merely_out_of_order_is_its_own(read, times):
    lines = [f"{time} - {('Ana', 'Bo')[number % 2]}: Word {number}" for number, time in enumerate(times)]
    assert len(read(*lines)) == len(lines)
