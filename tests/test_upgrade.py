"""What was indexed or forgotten in a store of format 2 is known again. The sample has the store, and its sources."""

import shutil
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from PIL import ExifTags, Image

from support.make import photo
from test_forgetting import traces

KEPT = 6


@pytest.fixture
def home(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("data") / "sources-format-2.zip", tmp_path)
    return tmp_path / "home"


def test_opening_erases_what_was_forgotten_before(home, open_memory, tmp_path):
    needles = {word: word.encode() for word in ("quokkafive", "wombatnine", "numbatkiln")}
    assert traces(tmp_path / "store", needles) == needles.keys()
    memory = open_memory("ana")
    assert (traces(memory.path, needles), len(memory), memory.check().problems) == (set(), KEPT, [])


def test_files_are_known_again_and_then_survive_tagging(home, open_memory):
    memory = open_memory("ana")
    (home / "notes/code.md").write_text("The code has changed.")
    report = memory.index(home)
    assert (report.added, report.forgotten, len(memory)) == (0, 7, KEPT)
    exif = Image.Exif()
    exif[ExifTags.Base.Rating] = 5
    photo(home / "notes/kept.jpg", "red", exif=exif), photo(home / "notes/gone.jpg", "blue", exif=exif)
    report = memory.index(home)
    assert (report.added, report.forgotten, len(memory)) == (0, 7, KEPT)


@pytest.mark.parametrize("hours", [0, 1, 9.5])
def test_chats_are_known_again_in_any_zone(home, open_memory, hours):
    for path in home.glob("chats/*.txt"):
        lines, spelling = [line.split(" - ", 1) for line in path.read_text().splitlines()], "%d/%m/%Y, %H:%M"
        moved = (
            f"{datetime.strptime(at, spelling) + timedelta(hours=hours):{spelling}} - {rest}" for at, rest in lines
        )
        path.write_text("\n".join(moved))
    report = open_memory("ana").index(home / "chats")
    assert (report.added, report.updated, report.forgotten) == (0, 0, 5)


def test_an_old_tombstone_keeps_nothing_out_of_another_chat(home, open_memory):
    (path := home / "WhatsApp Chat with Clay club.txt").write_text("13/03/2024, 09:17 - Bo: Lunch at one?")
    assert open_memory("ana").index(path).added == 1


def test_old_positions_filter_at_once_and_are_searchable_after_indexing(home, open_memory, tmp_path):
    with closing(sqlite3.connect(tmp_path / "store" / "catalogue.sqlite")) as catalogue, catalogue:
        catalogue.execute("UPDATE files SET info = json_set(info, '$.position', json('[41.146, -8.611]'))")
    memory = open_memory("ana")
    assert {hit.record.place for hit in memory.recall("red", place="Portugal")} == {"Porto, Portugal"}
    memory.index()
    assert memory.search("Portugal")[0].matches[0].text == "Taken in Porto, Portugal"
