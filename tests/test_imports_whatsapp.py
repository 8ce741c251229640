"""WhatsApp's spellings, and ids for messages that have none."""

import random
from contextlib import nullcontext
from datetime import datetime, timedelta
from functools import partial

import pytest

from omnimem import InputError
from omnimem.sources.bundles import Folder
from omnimem.sources.exports import Export
from omnimem.sources.formats import read_export


@pytest.fixture
def read(tmp_path):
    def read_lines(*lines, order=None, name="_chat.txt", encoding="utf-8"):
        (tmp_path / name).write_text("\n".join(lines), encoding, newline="\r\n")
        export = Export(Folder(tmp_path), name, order)
        return export.turns if read_export(export, partial(nullcontext, tmp_path)) else None

    return read_lines


def chat(path, *lines):
    path.write_text("".join(f"25/03/2024, {line}\n" for line in lines))
    return path


@pytest.mark.parametrize(
    "stamp",
    [
        "3/25/24, 9:05\u202fPM -",
        "\u200e[3/25/24, 9:05:00\u202fPM]",
        "25/3/2024, 9:05 p.\xa0m. -",
        "25.03.24, 21:05 -",
        "25.03.24, 9:05 abends -",
        "25/03/2024 à 21:05 -",
        "[25.3.2024 klo 21.05.00]",
        "25/03/24 21.05 -",
        "[25-03-2024 21:05:00]",
        "2024-03-25, 9:05 p.m. -",
        "2024/3/25 晚上9:05 -",
        "2024. 3. 25. 오후 9:05 -",
        "٢٥\u200f/٣\u200f/٢٠٢٤، ٩:٠٥ م -",
        "25/03/2024 21:05:00:",
    ],
)
def test_a_time_is_read_as_each_region_spells_it(read, stamp):
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        [turn] = read(f"{stamp} Ana: Note: hot - very", encoding=encoding)
        assert (turn.at, turn.speaker, turn.text) == (datetime(2024, 3, 25, 21, 5), "Ana", "Note: hot - very")


def test_a_time_is_never_guessed(read):
    with pytest.raises(InputError, match="24-hour clock"):
        read("25/03/2024, 9:05 xy - Ana: Hi")
    with pytest.raises(InputError, match="fit no one order"):
        read("25/03/2024, 9:05 - Ana: Hi", "03/26/2024, 9:05 - Ana: Hi")
    with pytest.raises(InputError, match="dmy for 2024-03-02 or --date-order mdy for 2024-02-03"):
        read("02/03/24, 9:05 - Ana: Hi")
    assert read("02/03/24, 9:05 - Ana: Hi", order="mdy")[0].at.month == 2
    assert read(*(f"{day}/24, 9:05 - Ana: Hi" for day in ("01/02", "02/02", "01/03")))[0].at.month == 2


def test_any_chat_is_dated_rightly_or_refused(read):
    rng, refused = random.Random(7), 0
    for _ in range(200):
        order, day = rng.choice([("dmy", "%d/%m/%y"), ("mdy", "%m/%d/%y"), ("dmy", "%d.%m.%Y"), ("ymd", "%Y-%m-%d")])
        spelling = rng.choice([f"{day}, %H:%M -", f"[{day}, %I:%M:%S\u202f%p]"])
        start, span = datetime(2015, 1, 1) + timedelta(rng.randrange(3000)), rng.choice([2000, 20_000, 900_000])
        times = sorted(start + timedelta(minutes=rng.randrange(span)) for _ in range(rng.randint(1, 6)))
        lines = [f"{at:{spelling}} Ana: Hi" for at in times]
        try:
            messages = read(*lines)
        except InputError:
            messages, refused = read(*lines, order=order), refused + 1
        assert [message.at for message in messages] == times
    assert 0 < refused < 60


def test_notices_attachments_and_long_messages(read, tmp_path):
    (tmp_path / "a b.jpg").touch()
    android = [
        'Ana changed the subject to "Clay: 2"',
        "Ana: One\n\n[26/03/2024, 10:00:00] Bo: pasted",
        "Ana: \u200ea b.jpg (tiedosto liitteenä)\nBowls",
        "Ana: <Medien ausgeschlossen>",
        "Ana: see notes.txt (the new one)",
        "Ana: This message was deleted",
        "Ana: Two <This message was edited>",
    ]
    ios = [
        "Clay: \u200eAna added you",
        "~\u202fAna: One\n\n[26.03.2024, 10:00:00] Bo: pasted",
        "Ana: Bowls \u200e< pièce jointe : a b.jpg >",
        "Ana: \u200eimage omitted",
        "Ana: see notes.txt (the new one)",
        "Ana: \u200eMissed voice call",
        "Ana: Two \u200e<This message was edited>",
    ]
    for stamp, lines in (("25/03/2024, 09:15 -", android), ("[25/03/2024, 09:15:00]", ios)):
        first, *rest = read(*(f"{stamp} {line}" for line in lines))
        assert (first.speaker, first.text.count("\n")) == ("Ana", 2)
        assert [(one.text, *(file.member for file in one.files)) for one in rest] == [
            ("Bowls", "a b.jpg"),
            ("", None),
            ("see notes.txt (the new one)",),
            ("Two",),
        ]


@pytest.mark.parametrize(
    "text",
    [
        "25/03/2024, 09:15 - Dentist: bring the card\n26/03/2024, 10:00 - Garage: tyres",
        "25/03/2024, 09:15 - Woke late\n26/03/2024, 10:00 - Idea: a kiln",
        "[25/03/2024 09:15:00] INFO: up\n[25/03/2024 09:15:01] ERROR: x\n[25/03/2024 09:15:02] INFO: down",
        "25/03/2024, 09:15 - Work: a\n25/03/2024, 10:00 - Home: b\n26/03/2024, 9:00 - Work: c\n26/03/2024, 9:30 - Nap",
        "Bo wrote:\n25/03/2024, 09:15 - Bo: Hi",
    ],
)
def test_notes_and_logs_are_not_chats(read, text):
    assert read(text, name="notes.txt") is None


def test_an_edit_is_an_update_unless_the_message_was_forgotten(memory, tmp_path):
    lines = ["09:15 - Ana: ok", "09:15 - Ana: ok", "09:15 - Ana: At nine", "09:16 - Bo: Secret"]
    old = chat(tmp_path / "WhatsApp Chat with Bo.txt", *lines)
    memory.forget(memory.index(old).ids[-1])
    edited = [f"{line}! <This message was edited>" for line in lines[2:]]
    report = memory.index(chat(tmp_path / "WhatsApp Chat with Bo (1).txt", lines[0], *edited, "09:17 - Bo: ok"))
    assert (report.added, report.updated, report.unchanged, report.forgotten) == (1, 1, 1, 1)
    assert memory.index(old).unchanged == 3
    assert [one.text for one in memory.list()] == ["ok", "At nine!", "ok", "ok"]


def test_a_renamed_contact_brings_back_nothing_that_was_forgotten_or_corrected(memory, tmp_path):
    lines = ["09:15 - Ana: Hi", "09:16 - {}: Hello", "09:17 - {}: Secret", "09:18 - {}: Code 7391", "09:19 - Ana: ok"]

    def export(name):
        return chat(tmp_path / f"WhatsApp Chat with {name}.txt", *(line.format(name) for line in lines))

    ids = memory.index(export("Bo")).ids
    memory.forget(ids[2])
    memory.update(ids[3], text="Code 7319")
    for name, last in (("Bo Lind", "09:20 - {}: Bye"), ("Bo Lind", "09:21 - {}: Wait"), ("Bosse", "09:22 - {}: No")):
        lines.append(last)
        report = memory.index(export(name))
        assert (report.added, report.updated, report.forgotten) == (1, 0, 1)
    assert [one.text for one in memory.list()][::-1] == ["Hi", "Hello", "Code 7319", "ok", "Bye", "Wait", "No"]
    assert len({one.session for one in memory.list()}) == 1


def test_what_was_sent_to_two_chats_is_in_both(memory, tmp_path):
    for name in ("Bo", "Cy"):
        chat(
            tmp_path / f"WhatsApp Chat with {name}.txt",
            "09:15 - Ana: Hi all",
            f"09:16 - {name}: Hi",
            f"09:17 - Ana: {name}?",
        )
    assert [memory.index(tmp_path).added for _ in range(2)] == [6, 0]
    assert len({(one.session, one.metadata["chat"]) for one in memory.list()}) == 2


@pytest.mark.parametrize("seed", range(2))
def test_overlapping_exports_in_any_order_store_each_message_once(memory, tmp_path, seed):
    rng = random.Random(seed)
    minutes = sorted(rng.randrange(10, 22) for _ in range(40))
    lines = [f"09:{minute} - {rng.choice(['Ana', 'Bo'])}: {rng.choice(['ok', 'yes', 'no'])}" for minute in minutes]
    parts = [lines[: rng.randint(25, 35)], lines[rng.randint(5, 15) :], lines]
    rng.shuffle(parts)
    memory.index(*(chat(tmp_path / f"chat {number}.txt", *part) for number, part in enumerate(parts)))
    assert sorted(f"{one.at:%H:%M} - {one.speaker}: {one.text}" for one in memory.list()) == sorted(lines)
    assert len({one.session for one in memory.list()}) == 1


def test_a_name_may_hold_quotes_but_a_quoted_subject_is_no_name(memory, tmp_path):
    lines = '10:00 - Bob "Bobby" Smith: The code is 4719', '10:01 - Ana changed the subject from "Us" to "Plan: go"'
    memory.index(chat(tmp_path / "WhatsApp Chat with Bob.txt", *lines))
    assert [(one.speaker, one.text) for one in memory.list()] == [('Bob "Bobby" Smith', "The code is 4719")]


def test_a_pasted_list_of_dates_stays_in_its_message(read):
    pasted = ["25/03/2024 10:00 - dentist", "20/04/2024, 10:00 - garage"]
    said = read(
        "25/03/2024, 09:15 - Bo :): Plans",
        *pasted,
        "25/03/2024, 09:16 - Bo added Jim",
        "26/03/2024, 08:00 - Jim 6'2\": Fine",
    )
    assert [(one.speaker, one.text) for one in said] == [
        ("Bo :)", "\n".join(["Plans", *pasted])),
        ("Jim 6'2\"", "Fine"),
    ]
