"""A message stays the same record, or stays forgotten, in every export of its chat, and in no other chat."""

import json
import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from support.make import photo

START = datetime(2024, 3, 13, 9, 15, tzinfo=UTC)
TALK = [
    (0, "Ana", "Kiln day!"),
    (2, "Bo", "The door code is 5823"),
    (2, "Bo", "Use the celadon glaze"),
    (3, "Ana", "ok"),
    (870, "Bo", "Good night"),
    (1440, "Ana", "ok"),
]


def export(folder, talk, zone="UTC", title="Bo", spelling="%d/%m/%Y, %H:%M -"):
    """`talk` has each message's minutes since START, its speaker and its text."""
    folder.mkdir(exist_ok=True)
    times = ((START + timedelta(minutes=minutes)).astimezone(ZoneInfo(zone)) for minutes, _, _ in talk)
    lines = (f"{at:{spelling}} {name}: {text}\n" for at, (_, name, text) in zip(times, talk, strict=True))
    (path := folder / f"WhatsApp Chat with {title}.txt").write_text("".join(lines))
    return path


def jsonl(path, *lines):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def texts(memory):
    return [one.text for one in memory.list(limit=999)][::-1]


def counts(report):
    assert report.failed == []
    return report.added, report.updated, report.unchanged, report.forgotten


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Kathmandu", "America/Los_Angeles", "Pacific/Auckland"])
def test_an_export_from_another_time_zone_adds_only_what_is_new(memory, tmp_path, zone):
    ids = memory.index(export(tmp_path / "old", TALK)).ids
    memory.forget(ids[1])
    later = [*TALK, (1441, "Bo", "Bye")]
    assert counts(memory.index(export(tmp_path / "new", later, zone))) == (1, 0, 5, 1)
    assert counts(memory.index(export(tmp_path / "home", later))) == (0, 0, 6, 1)
    assert texts(memory) == [text for _, _, text in later if "5823" not in text]
    assert len({one.session for one in memory.list()}) == 1


@pytest.mark.parametrize("talk", [TALK, TALK[:2], TALK[1:2]])
def test_a_chat_that_was_forgotten_whole_stays_so_in_another_zone(memory, tmp_path, talk):
    memory.index(export(tmp_path / "old", talk))
    memory.forget_all()
    again = export(tmp_path / "new", talk, "Europe/Berlin", spelling="[%d.%m.%y, %H:%M:%S]")
    assert counts(memory.index(again)) == (0, 0, 0, len(talk))


@pytest.mark.parametrize("seed", range(3))
def test_zones_that_differ_by_other_hours_in_summer(memory, tmp_path, seed):
    rng = random.Random(seed)
    minutes = sorted(rng.randrange(40 * 1440) for _ in range(80))
    talk = [(at, rng.choice(["Ana", "Bo"]), rng.choice(["ok", "yes", f"word{at}"])) for at in minutes]
    ids = memory.index(export(tmp_path / "old", talk[:70], "Asia/Tokyo")).ids
    gone = rng.sample(range(70), 20)
    for at in gone:
        memory.forget(ids[at])
    assert counts(memory.index(export(tmp_path / "new", talk[10:], "Europe/London")))[:2] == (10, 0)
    assert texts(memory) == [text for at, (_, _, text) in enumerate(talk) if at not in gone]


def test_a_chat_that_was_read_in_the_wrong_date_order_is_put_right(memory, tmp_path):
    path = export(tmp_path, [(minutes - 11 * 1440, name, text) for minutes, name, text in TALK[:4]])
    memory.forget(memory.index(path, date_order="mdy").ids[1])
    assert counts(memory.index(path, date_order="dmy")) == (0, 3, 0, 1)
    assert {one.at.date().isoformat() for one in memory.list()} == {"2024-03-02"}


@pytest.mark.parametrize("is_whole", [False, True])
@pytest.mark.parametrize(
    "other",
    [
        [(2, "Bo", "Lunch at one?")],
        [(0, "Cy", "Hi all"), (2, "Bo", "Lunch at one?"), (3, "Ana", "ok")],
        [(0, "Ana", "Hi all"), (2, "Bo", "Lunch at one?"), (3, "Ana", "Gladly")],
    ],
)
def test_what_was_forgotten_in_one_chat_keeps_nothing_out_of_another(memory, tmp_path, other, is_whole):
    ids = memory.index(export(tmp_path, TALK)).ids
    for id in ids if is_whole else ids[1:3]:
        memory.forget(id)
    assert counts(memory.index(export(tmp_path, other, title="Clay club"))) == (len(other), 0, 0, 0)
    assert memory.index(tmp_path).added == 0


def test_two_chats_that_ios_names_alike_are_told_apart(memory, tmp_path):
    def ios(folder, talk):
        return export(tmp_path / folder, talk, spelling="[%d/%m/%Y, %H:%M:%S]").rename(tmp_path / folder / "_chat.txt")

    memory.forget(memory.index(ios("a", TALK[1:2])).ids[0])
    assert counts(memory.index(ios("b", [(2, "Bo", "Lunch at one?")]))) == (1, 0, 0, 0)


def test_what_is_said_every_day_is_stored_every_day(memory, tmp_path):
    for day in range(3):
        talk = [(1440 * day, "Ana", "Good morning to you"), (1440 * day + 1, "Bo", "And to you, my dear")]
        assert counts(memory.index(export(tmp_path / str(day), talk))) == (2, 0, 0, 0)


def test_two_files_may_number_their_lines_alike(memory, tmp_path):
    root = tmp_path / "in"
    for name in ("a", "b"):
        jsonl(root / f"{name}.jsonl", {"id": 1, "text": f"First of {name}"}, {"id": 2, "text": f"Second of {name}"})
    assert [counts(memory.index(root)) for _ in range(2)] == [(4, 0, 0, 0), (0, 0, 4, 0)]
    assert memory.get("1").text == "First of a"
    memory.forget("1")
    jsonl(root / "c.jsonl", {"id": 1, "text": "First of c"})
    moved = root.rename(tmp_path / "moved")
    jsonl(moved / "b.jsonl", {"id": 1, "text": "First of b, edited"}, {"id": 2, "text": "Second of b"})
    assert counts(memory.index(moved)) == (1, 1, 2, 1)
    assert sorted(texts(memory)) == ["First of b, edited", "First of c", "Second of a", "Second of b"]


def test_a_line_does_not_overwrite_a_turn_that_was_added_under_its_id(memory, tmp_path):
    memory.add("My own words", id="1")
    assert counts(memory.index(jsonl(tmp_path / "a.jsonl", {"id": 1, "text": "A line"}))) == (1, 0, 0, 0)
    assert memory.get("1").text == "My own words"


def test_an_edited_line_follows_its_file_or_stays_forgotten(memory, tmp_path):
    lines = [{"id": "x", "text": "Tpyo", "at": "2024-03-02"}, {"id": "y", "text": "Secret", "at": "2024-03-02"}]
    memory.index(jsonl(tmp_path / "a.jsonl", *lines))
    memory.forget("y")
    lines[0]["text"], lines[1]["text"] = "Typo", "Secret!"
    assert counts(memory.index(jsonl(tmp_path / "a.jsonl", *lines))) == (0, 1, 0, 1)
    assert [one.text for one in memory.history("x")] == ["Tpyo", "Typo"]


@pytest.mark.parametrize("gone", range(3))
def test_photos_of_one_minute_keep_their_order_when_their_files_arrive(memory, tmp_path, gone):
    colours = ["red", "green", "blue"]
    memory.forget(memory.index(export(tmp_path / "old", [(0, "Bo", "<Media omitted>")] * 3)).ids[gone])
    for colour in colours:
        photo(tmp_path / "new" / f"{colour}.png", colour)
    export(tmp_path / "new", [(0, "Bo", f"{colour}.png (file attached)") for colour in colours])
    assert counts(memory.index(tmp_path / "new")) == (0, 2, 0, 1)
    assert [colour for colour in colours if not memory.search(colour)] == [colours[gone]]


def test_one_shared_line_does_not_make_two_files_one(memory, tmp_path):
    for name in ("a", "b"):
        lines = [{"id": 1, "text": "Hello"}, *({"id": n, "text": f"{name}{n}"} for n in (2, 3))]
        memory.index(path := jsonl(tmp_path / f"{name}.jsonl", *lines))
        path.unlink()
    assert sorted(texts(memory)) == ["Hello", "a2", "a3", "b2", "b3"]


def test_a_forgotten_line_without_an_id_stays_so_when_it_is_tagged(memory, tmp_path):
    lines = [{"text": "Secret"}, {"text": "Kiln"}]
    memory.forget(memory.index(jsonl(tmp_path / "a.jsonl", *lines)).ids[0])
    memory.index(jsonl(tmp_path / "a.jsonl", *({**line, "metadata": {"tag": "old"}} for line in lines)))
    assert texts(memory) == ["Kiln"]


def test_lines_that_overwrote_each_other_in_format_2_are_both_restored(memory, tmp_path):
    memory.update(memory.add("First of a", id="1").id, text="First of b")
    memory.forget(memory.add("Second of b", id="2").id)
    for name in ("a", "b"):
        lines = {"id": 1, "text": f"First of {name}"}, {"id": 2, "text": f"Second of {name}"}
        jsonl(tmp_path / "in" / f"{name}.jsonl", *lines)
    for _ in range(2):
        memory.index(tmp_path / "in")
        assert sorted(texts(memory)) == ["First of a", "First of b"]
