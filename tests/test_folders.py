"""Folders of media and notes."""

import os
from datetime import datetime
from pathlib import Path

import pytest
from PIL import ExifTags, Image

from omnimem import InputError
from omnimem.base.files import Stamp
from omnimem.ingest import catalogue, folders
from omnimem_stores import files
from support.make import photo, video


def by_path(memory):
    return {record.metadata["path"]: record for record in memory.list()}


def exif(taken, gps=None):
    tags = Image.Exif()
    tags.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
    tags.get_ifd(ExifTags.IFD.GPSInfo).update(gps or {})
    return tags


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "archive"
    photo(root / "trips" / "lisbon_2019" / "a.png", "red")
    (root / "notes.md").write_text("The boiler is called Bertha.", encoding="utf-16")
    return root


def test_files_are_dated_placed_and_found_by_their_relative_path(memory, folder):
    south_west = {1: "S", 2: (33.0, 30.0, 0.0), 3: "W", 4: (70.0, 15.0, 0.0)}
    photo(folder / "gps.jpg", "blue", exif=exif("2008:10:22 16:28:39", south_west))
    photo(folder / "midnight.jpg", "green", exif=exif("2010:05:06 24:10:00"))
    video(folder / "clip.mp4", [("white", 1)], metadata={"creation_time": "2014-08-25T18:10:46Z"})
    os.utime(photo(folder / "unset.jpg", "black", exif=exif("0000:00:00 00:00:00")), (1e9, 1e9))
    assert memory.index(folder).added == 6
    records = by_path(memory)
    assert records["gps.jpg"].at.replace(tzinfo=None) == datetime(2008, 10, 22, 16, 28, 39)
    assert (records["gps.jpg"].metadata["latitude"], records["gps.jpg"].metadata["longitude"]) == (-33.5, -70.25)
    assert records["midnight.jpg"].at.isoformat() == "2010-05-06T00:10:00+08:00"
    assert records["clip.mp4"].at.isoformat() == "2014-08-26T02:10:46+08:00"
    assert records["unset.jpg"].at.timestamp() == 1e9
    assert records["notes.md"].text == "The boiler is called Bertha."
    assert memory.search("lisbon")[0].record.media[0].path == folder / "trips" / "lisbon_2019" / "a.png"
    assert memory.search("archive") == []
    assert not (memory.path / "media").exists()


def test_each_odd_file_costs_only_itself(memory, folder):
    (folder / "dangling.jpg").symlink_to(folder / "nowhere")
    (folder / "loop").symlink_to(folder)
    (folder / "report.pdf").write_bytes(b"%PDF-1.4")
    (folder / ".hidden").write_text("x")
    (folder / "empty.txt").touch()
    (folder / "broken.mp4").write_text("1234")
    (folder / "cut.png").write_bytes(photo(folder / "cut.png", "blue", shade=900).read_bytes()[:120])
    os.mkfifo(folder / "pipe.wav")
    photo(folder / os.fsdecode(b"caf\xe9.png"), "green")
    photo(folder / "no-extension", "yellow", format="JPEG")
    report = memory.index(folder)
    skipped, failed = ({os.path.basename(one.source) for one in found} for found in (report.skipped, report.failed))  # noqa: PTH119
    assert skipped == {"dangling.jpg", "loop", ".hidden", "empty.txt", "pipe.wav"}
    assert failed == {"broken.mp4", "cut.png", "report.pdf"}
    reasons = {Path(one.source).name: one.reason for one in report.skipped + report.failed}
    assert reasons["dangling.jpg"] == "it is a link to nothing"
    assert reasons["pipe.wav"] == "it is not a regular file"
    assert all(words in reasons[name] for name, words in [("loop", "link to a folder"), ("cut.png", "damaged")])
    assert "caf\\xe9.png" in by_path(memory)
    assert report.added == len(memory) == 4
    assert memory.search("green")[0].record.media[0].path.is_file()
    assert memory.index(folder).unchanged == 4


def test_records_follow_files_that_are_moved_or_edited(memory, models, folder):
    memory.index(folder)
    before = by_path(memory)
    moved = folder.rename(folder.with_name("moved"))
    (moved / "trips").rename(moved / "journeys")
    assert memory.index(moved).updated == 2
    (moved / "notes.md").write_text("The boiler is called Gertrude.")
    report = memory.index(moved)
    assert (report.added, report.updated, report.unchanged) == (0, 1, 1)
    after = by_path(memory)
    assert {record.id for record in after.values()} == {record.id for record in before.values()}
    assert after["journeys/lisbon_2019/a.png"].media[0].path.is_file()
    assert (memory.search("bertha"), memory.search("trips"), len(memory.search("gertrude"))) == ([], [], 1)
    assert memory.history(before["notes.md"].id)[0].text.endswith("Bertha.")
    assert models.batches["frames"] == [1]


def test_a_new_photo_under_an_old_name_is_a_new_record(memory, tmp_path):
    for shade, colour in enumerate(("red", "blue")):
        memory.index(photo(tmp_path / "card" / "IMG_1.png", colour, shade=30 * shade))
    assert [len(memory.search(colour)) for colour in ("red", "blue")] == [1, 1]


def test_copies_are_separate_records_of_one_file(memory, folder):
    photo(folder / "copy.png", "red")
    (folder / "twin.txt").write_bytes((folder / "notes.md").read_bytes())
    report = memory.index(folder, folder)
    assert (report.added, report.encoded, len(memory)) == (4, 1, 4)


def test_corrections_and_forgetting_survive_another_run(memory, folder):
    memory.index(folder)
    note, picture = (record for _, record in sorted(by_path(memory).items()))
    memory.update(picture.id, text="Tram 28")
    memory.forget(note.id)
    (folder / "notes.md").write_text("Edited since.")
    assert memory.index(folder).forgotten == 1
    assert [record.text for record in memory.list()] == ["Tram 28"]


def test_a_path_that_does_not_exist_is_an_error(memory, tmp_path):
    with pytest.raises(InputError, match="nowhere does not exist"):
        memory.index(tmp_path / "nowhere")


def test_forgotten_files_stay_so_wherever_they_were_or_go(memory, folder):
    memory.index(folder)
    moved = folder.rename(folder.with_name("moved"))
    memory.index(moved)
    assert memory.forget_all() == 2
    assert [memory.index(path).forgotten for path in (moved, moved / "trips")] == [2, 1]
    assert (memory.index(moved.rename(folder.with_name("again"))).forgotten, len(memory)) == (2, 0)
    memory.forget_all(allow_reimport=True)
    assert memory.index(folder.with_name("again")).added == 2


def test_a_file_keeps_its_record_when_its_metadata_is_replaced_or_it_is_emptied(memory, folder):
    memory.index(folder)
    note = by_path(memory)["notes.md"]
    memory.update(note.id, metadata={"topic": "heating"})
    (folder / "notes.md").write_text("")
    assert memory.index(folder).added == 0
    assert (memory.get(note.id).metadata, memory.search("bertha")) == ({"topic": "heating"}, [])


def test_a_file_overwritten_at_the_same_size_is_not_taken_for_the_old_one(memory, tmp_path):
    os.utime(path := photo(tmp_path / "in" / "a.bmp", "red"), (1e9, 1e9))
    memory.index(path)
    id, locate = memory.list()[0].media[0].id, memory.workspace.tables.store.files.locate
    os.utime(photo(path, "blue"), (1.1e9, 1.1e9))
    assert locate(id) is None
    photo(path, "red")
    assert locate(id) == path


def test_a_touched_file_is_hashed_once(memory, folder, monkeypatch):
    memory.index(folder)
    [item], hashed, sha256 = memory.search("red")[0].record.media, [], files.sha256
    monkeypatch.setattr(files, "sha256", lambda path: hashed.append(path) or sha256(path))
    os.utime(item.path, (1e9, 1e9))
    for _ in range(3):
        assert memory.workspace.tables.store.files.locate(item.id) == item.path
        files._hash_at.cache_clear()  # as in a new process
    assert hashed == [item.path]


def after_acquiring(monkeypatch, module, action):
    name = "recognise" if module is folders else "acquire"
    acquire = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: (acquire(*arguments), action())[0])


def test_a_file_that_changes_after_hashing_does_not_lend_its_looks_to_the_old_content(open_memory, tmp_path):
    memory, other = open_memory(), open_memory("other")
    red = (path := photo(tmp_path / "in" / "a.bmp", "red")).read_bytes()
    with pytest.MonkeyPatch.context() as patch:
        after_acquiring(patch, folders, lambda: photo(path, "blue", shade=9))
        assert ["changed" in one.reason for one in memory.index(path).failed] == [True]
    assert (memory.index(path).added, len(memory.search("blue"))) == (1, 1)
    other.add("", [red])
    assert [len(other.search(colour)) for colour in ("red", "blue")] == [1, 0]


@pytest.mark.parametrize("module", [folders, catalogue])
def test_a_file_deleted_during_the_run_costs_only_itself(memory, folder, monkeypatch, module):
    path = photo(folder / "gone.png", "blue")
    after_acquiring(monkeypatch, module, lambda: path.unlink(missing_ok=True))
    [failure] = memory.index(folder).failed
    assert (failure.source, failure.missing) == (str(path), True)
    assert [len(memory.search(word)) for word in ("red", "bertha")] == [1, 1]


def test_a_file_from_the_far_future_is_indexed(memory, folder):
    os.utime(photo(folder / "late.png", "blue"), (1.1e10, 1.1e10))
    assert (memory.index(folder).added, memory.index(folder).unchanged) == (3, 3)


def test_a_time_that_is_no_date_costs_only_its_file(memory, folder, monkeypatch):
    monkeypatch.setattr(Stamp, "of", lambda path: Stamp(path.stat().st_size, 10**22))  # few file systems hold it
    report = memory.index(folder)
    assert [(Path(one.source).name, "touch" in one.reason) for one in report.failed] == [("notes.md", True)]
    assert report.added == 1


def test_a_backup_among_the_files_is_not_indexed(memory, tmp_path):
    memory.add("Private", [photo(tmp_path / "red.png", "red")])
    memory.backup(tmp_path / "home/backup")
    photo(tmp_path / "home/blue.png", "blue")
    report = memory.for_namespace("bo").index(tmp_path / "home")
    assert (report.added, ["a backup" in one.reason for one in report.skipped]) == (1, [True])


def test_a_forgotten_note_stays_so_when_it_is_moved_and_later_edited(memory, folder):
    memory.index(folder)
    memory.forget(by_path(memory)["notes.md"].id)
    moved = folder.rename(folder.with_name("moved"))
    (moved / "new.md").write_bytes((moved / "notes.md").read_bytes())  # as from a template
    assert memory.index(moved).forgotten == 2
    for name in ("notes.md", "new.md"):
        (moved / name).write_text(f"Edited {name}")
    assert (memory.index(moved).forgotten, [one.text for one in memory.list() if one.text]) == (1, ["Edited new.md"])


def test_an_edit_that_undoes_a_correction_is_warned_of(memory, folder):
    memory.index(folder)
    (folder / "notes.md").write_text("The code is 5823.")
    assert not [one for one in memory.index(folder).warnings if "correction" in one]
    memory.update(by_path(memory)["notes.md"].id, text="The code is 9047.")
    (folder / "notes.md").write_text("The code is 5823. Bring a towel.")
    assert [one for one in memory.index(folder).warnings if "undoes your correction" in one]
