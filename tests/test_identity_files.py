"""A file stays the same record, or stays forgotten, whatever people ordinarily do to it."""

import shutil
from datetime import date, datetime

import numpy as np
import pytest
from PIL import ExifTags, Image

from omnimem import Attachment
from support.make import photo, video

BOILER = "The boiler is called Bertha, and it is serviced every March by the plumber from Leeds."
CODE = "The door code is 5823, and the spare key lies under the second flowerpot from the left."


def by_name(memory):
    return {record.metadata["path"].rpartition("/")[2]: record for record in memory.list()}


def counts(report):
    assert report.failed == []
    return report.added, report.updated, report.unchanged, report.forgotten


def shot(path, seed, **tags):
    exif = Image.Exif()
    exif.update({ExifTags.Base[name]: value for name, value in tags.items()})
    Image.fromarray(np.random.default_rng(seed).integers(0, 255, (48, 64, 3), np.uint8)).save(path, exif=exif)
    return path


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "archive"
    photo(root / "trips" / "tram.png", "red")
    (root / "boiler.md").write_text(BOILER)
    (root / "code.md").write_text(CODE)
    return root


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
@pytest.mark.parametrize("is_moved", [False, True])
def test_a_rated_photo_is_the_same_photo(memory, tmp_path, suffix, is_moved):
    (root := tmp_path / "in").mkdir()
    for seed, name in enumerate(("kept", "gone")):
        shot(root / f"{name}.{suffix}", seed)
    memory.index(root)
    kept = memory.update(by_name(memory)[f"kept.{suffix}"].id, text="Tram 28")
    memory.forget(by_name(memory)[f"gone.{suffix}"].id)
    root = root.rename(tmp_path / "moved") if is_moved else root
    for seed, name in enumerate(("kept", "gone")):
        shot(root / f"{name}.{suffix}", seed, Rating=5, DateTime=f"{datetime.now():%Y:%m:%d %H:%M:%S}")
    assert [counts(memory.index(root)) for _ in range(2)] == [(0, 1, 0, 1), (0, 0, 1, 1)]
    [now] = memory.list()
    assert (now.id, now.text, now.at, now.media[0].path) == (kept.id, "Tram 28", kept.at, root / f"kept.{suffix}")
    assert memory.check().problems == []
    shot(root / f"gone.{suffix}", seed=2)
    assert counts(memory.index(root)) == (1, 0, 1, 0)


def test_a_date_that_another_program_corrected_is_followed(memory, tmp_path):
    for taken in ("2000:01:01 10:00:00", "2019:07:14 10:00:00"):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
        memory.index(photo(tmp_path / "in" / "a.jpg", "red", exif=exif))
    assert [record.at.date() for record in memory.list()] == [date(2019, 7, 14)]


def test_a_forgotten_video_stays_so_with_another_title(memory, tmp_path):
    memory.forget(memory.index(video(tmp_path / "a.mp4", [("red", 1)])).ids[0])
    assert counts(memory.index(video(tmp_path / "b.mp4", [("red", 1)], metadata={"title": "Tram"}))) == (0, 0, 0, 1)


@pytest.mark.parametrize("edit", [lambda text: f"{text} Or so I think.", lambda _: "Quite another text."])
def test_notes_are_followed_when_their_folder_is_renamed_and_they_are_edited(memory, folder, edit):
    memory.index(folder)
    before = by_name(memory)
    memory.forget(before["code.md"].id)
    moved = folder.rename(folder.with_name("renamed"))
    (moved / "boiler.md").write_text(edit(BOILER))
    (moved / "code.md").write_text(edit(CODE) + " Edited.")
    (moved / "new.md").write_text("Buy clay.")
    assert [counts(memory.index(moved)) for _ in range(2)] == [(1, 2, 0, 1), (0, 0, 3, 1)]
    after = by_name(memory)
    assert (after["boiler.md"].id, after["boiler.md"].text) == (before["boiler.md"].id, edit(BOILER))
    assert after.keys() == {"tram.png", "boiler.md", "new.md"}


@pytest.mark.parametrize("is_forgotten", [False, True])
def test_a_lone_note_is_known_by_what_is_left_of_its_text(memory, tmp_path, is_forgotten):
    (old := tmp_path / "old").mkdir()
    (old / "code.md").write_text(CODE)
    [id] = memory.index(old).ids
    if is_forgotten:
        memory.forget(id)
    new = old.rename(tmp_path / "new")
    (new / "code.md").write_text(CODE.replace("5823", "9047"))
    assert counts(memory.index(new)) == ((0, 0, 0, 1) if is_forgotten else (0, 1, 0, 0))


def test_a_note_of_the_same_name_in_another_folder_is_another_note(memory, folder, tmp_path):
    memory.index(folder)
    memory.forget(by_name(memory)["code.md"].id)
    (other := tmp_path / "work").mkdir()
    (other / "code.md").write_text("We write Python.")
    (other / "boiler.md").write_text("The office has none.")
    assert counts(memory.index(other)) == (2, 0, 0, 0)
    shutil.rmtree(folder)
    (other.rename(folder.with_name("third")) / "notes.md").write_text("Unrelated.")
    assert counts(memory.index(folder.with_name("third"))) == (1, 2, 0, 0)


@pytest.mark.parametrize("first", ["link", "target"])
def test_a_folder_that_left_a_link_behind_is_one_folder(memory, folder, tmp_path, first):
    memory.index(folder)
    before = by_name(memory)
    memory.forget(before.pop("code.md").id)
    target = shutil.copytree(folder, tmp_path / "disk" / "archive")
    shutil.rmtree(folder)
    folder.symlink_to(target)
    (target / "code.md").write_text("Rewritten.")
    (target / "boiler.md").write_text("Replaced.")
    for path in (folder, target, folder) if first == "link" else (target, folder, target):
        report = memory.index(path)
        assert (report.added, report.forgotten) == (0, 1)
    assert memory.index(folder, target).added == 0
    assert {name: one.id for name, one in by_name(memory).items()} == {name: one.id for name, one in before.items()}
    assert by_name(memory)["boiler.md"].text == "Replaced."


def test_a_folder_and_a_link_to_it_in_one_run_are_stored_once(memory, folder, tmp_path):
    (tmp_path / "link").symlink_to(folder)
    assert memory.index(folder, tmp_path / "link").added == len(memory) == 3


def test_a_forgotten_attachment_does_not_come_back_as_a_loose_file(memory, folder):
    memory.forget(memory.add("Look", [Attachment(folder / "trips" / "tram.png", copy=False)]).id)
    assert counts(memory.index(folder / "trips")) == (0, 0, 0, 1)


def test_tombstones_travel_with_an_export(memory, open_memory, folder, tmp_path):
    memory.index(folder)
    memory.forget(by_name(memory)["code.md"].id)
    memory.export(tmp_path / "out")
    other = open_memory("other")
    other.import_from(tmp_path / "out")
    moved = folder.rename(folder.with_name("renamed"))
    (moved / "code.md").write_text(f"{CODE} Edited.")
    report = other.index(moved)
    assert (report.added, report.forgotten, len(other)) == (0, 1, 2)


@pytest.mark.parametrize("name", ["code.md", "renamed.md"])
def test_edits_all_over_a_moved_note_do_not_bring_it_back(memory, tmp_path, name):
    lines = [f"Step{n} takes clay{n} and glaze{n}." for n in range(20)]
    (old := tmp_path / "code.md").write_text("\n".join(lines))
    memory.forget(memory.index(old).ids[0])
    old.unlink()
    lines[1], lines[17] = "Step1 takes sand.", "Step17 takes time."
    (tmp_path / "archive").mkdir()
    (tmp_path / "archive" / name).write_text("\n".join(["# Recipe", *lines, "The end"]))
    assert counts(memory.index(tmp_path / "archive")) == (0, 0, 0, 1)


def test_a_name_that_a_forgotten_note_has_left_is_free(memory, folder):
    memory.index(folder)
    memory.forget(by_name(memory)["code.md"].id)
    (folder / "code.md").rename(folder / "monday.md")
    (folder / "code.md").write_text("Buy clay.")
    assert [counts(memory.index(folder)) for _ in range(2)] == [(1, 0, 2, 1), (0, 0, 3, 1)]


def test_a_kept_note_may_take_the_name_of_a_forgotten_one(memory, folder):
    memory.index(folder)
    before = by_name(memory)
    memory.forget(before["code.md"].id)
    (folder / "boiler.md").replace(folder / "code.md")
    (folder / "boiler.md").write_text("Buy clay.")
    assert counts(memory.index(folder)) == (1, 1, 1, 0)
    assert (by_name(memory)["code.md"].id, by_name(memory)["code.md"].text) == (before["boiler.md"].id, BOILER)


def test_other_text_in_a_forgotten_notes_place_is_named_and_comes_in_when_renamed(memory, folder):
    memory.index(folder)
    memory.forget(by_name(memory)["code.md"].id)
    (folder / "code.md").write_text("Buy clay.")
    assert ["code.md is kept out" in one for one in memory.index(folder).warnings] == [True]
    assert counts(memory.index(folder)) == (0, 0, 2, 1)
    (folder / "code.md").rename(folder / "shopping.md")
    assert counts(memory.index(folder)) == (1, 0, 2, 0)


def test_one_shared_text_does_not_make_two_folders_one(memory, tmp_path):
    for name, notes in (("a", (BOILER, CODE)), ("b", ("Plant tulips.", "Water them."))):
        (root := tmp_path / name).mkdir()
        for file, text in zip(("LICENSE.txt", "notes.md", "todo.md"), ("Free to use.", *notes), strict=True):
            (root / file).write_text(text)
        memory.index(root)
        shutil.rmtree(root)
    assert {BOILER, CODE, "Plant tulips.", "Water them."} < {record.text for record in memory.list()}
