"""The batched pipeline: sharing, resuming, describing and changing encoders."""

import logging
import threading
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from omnimem import Attachment, ConfigError, MediaError, Memory, ModelError, Turn
from omnimem.protocols import Hardware
from omnimem.runtime.plugins import build_backend
from support.make import photo, recording, toy, video

OTHER_WORDS = {"model": "other words", "floor": 0.2, "scale": 0.4}
OTHER_COLOURS = {"model": "other colours"}


def ids(hits):
    return [hit.record.id for hit in hits]


@pytest.fixture
def album(tmp_path):
    return [Turn(f"Snap {n}", [photo(tmp_path / f"{n}.png", "red", shade=n)], id=str(n)) for n in range(10)]


def test_files_share_batches_and_are_encoded_once_for_all_namespaces(open_memory, models, album):
    stages = []
    report = open_memory("512k").add_many(album[:8], progress=lambda *step: stages.append(step))
    assert (report.encoded, models.batches["frames"]) == (8, [4, 4])
    assert ("Embedding pictures", 8, 8) in stages
    larger = open_memory("1m")
    report = larger.add_many(album)
    assert (report.encoded, report.reused, models.batches["frames"]) == (2, 8, [4, 4, 2])
    assert sum(models.batches["passages"]) == 10
    assert len(larger.search("red", k=20)) == 10


@pytest.mark.parametrize("error", [None, ModelError, KeyboardInterrupt])
def test_saving_beside_the_model_keeps_all_that_it_made(memory, models, tmp_path, monkeypatch, error):
    monkeypatch.setattr("omnimem.ingest.indexer._SAVE_EVERY_SECONDS", 0)
    monkeypatch.setattr("omnimem.ingest.indexer._PUBLISH_EVERY_TURNS", 8)
    (folder := tmp_path / "kiln").mkdir()
    for number in range(40):
        photo(folder / f"{number}.png", "red", shade=number)
    encode = models.Colours.encode_frames

    def breaking(self, frames):
        if error and len(models.batches["frames"]) == 6:
            raise error("Stopped.")
        return encode(self, frames)

    with monkeypatch.context() as patch, pytest.raises(error) if error else nullcontext():
        patch.setattr(models.Colours, "encode_frames", breaking)
        memory.index(folder)
    assert memory.index(folder).encoded == (16 if error else 0)
    assert sum(models.batches["frames"]) == 40
    assert len(memory.search("red", k=50)) == 40
    assert not memory.check().problems


@pytest.mark.parametrize("breaks", [False, True])
def test_photos_are_embedded_while_later_turns_are_stored(memory, models, album, monkeypatch, breaks):
    monkeypatch.setattr("omnimem.ingest.catalogue._BATCH_TURNS", 4)
    began, encode = threading.Event(), models.Colours.encode_frames

    def noting(self, frames):
        is_first = not began.is_set()
        began.set()
        if breaks and is_first:
            raise ModelError("Not now.")
        return encode(self, frames)

    def slowly():
        yield from album[:9]
        assert began.wait(60)
        yield album[9]

    monkeypatch.setattr(models.Colours, "encode_frames", noting)
    report = memory.add_many(slowly())
    assert (report.encoded, report.reused, report.failed) == (10, 0, [])
    assert len(memory.search("red", k=20)) == 10


def test_on_cuda_every_picture_is_captioned_but_only_what_looks_written_is_read(open_memory, album, monkeypatch):
    read = []
    memory = open_memory(describe="auto", ocr={"enabled": True})
    held = memory.workspace.models
    held.hardware = Hardware("cuda", "a card", 1, "bf16", 1e5)
    held.build_with(
        lambda role, *rest: (
            SimpleNamespace(read=read.append, threads=2) if role == "ocr" else build_backend(role, *rest)
        )
    )
    monkeypatch.setattr("omnimem.ingest.describe.suggests_writing", lambda tags: False)
    assert memory.add_many(album).described == 10
    assert not read
    memory.index(describe="all")
    assert len(read) == 10


def test_an_interrupted_run_resumes(memory, models, album):
    models.broken["frames"] = 2
    with pytest.raises(ModelError):
        memory.add_many(album)
    assert len(memory.search("snap")) == 10
    models.broken.clear()
    report = memory.add_many(album)
    assert report.unchanged == 10
    assert 2 <= report.encoded <= 4
    assert len(memory.search("red", k=20)) == 10


def test_describing_comes_second_resumes_and_replaces_the_tags(memory, models, album):
    models.broken["prompts"] = 1
    report = memory.add_many(album, describe="all")
    assert "Captioning stopped" in report.warnings[0]
    assert len(memory.search("red", k=20)) == 10
    assert 0 < memory.stats()["pending"]["shots_to_caption"] < 10
    models.broken.clear()
    memory.index(describe="all")
    assert {record.media[0].caption for record in memory.list()} == {"Something red."}
    assert len(memory.search("something")) == 10
    assert memory.index(describe="all").described == 0


def test_a_picture_that_the_captioner_refuses_costs_only_its_own_caption(memory, models, album, tmp_path, monkeypatch):
    reply = models.Onlooker._reply

    def squeamish(self, prompt):
        if "blue" in (found := reply(self, prompt)).text:
            raise ModelError("It declined.")
        return found

    monkeypatch.setattr(models.Onlooker, "_reply", squeamish)
    report = memory.add_many([Turn("", [photo(tmp_path / "odd.png", "blue")]), *album], describe="all")
    [warning] = report.warnings
    assert "odd.png" in warning and "It declined" in warning
    assert memory.stats()["pending"]["shots_to_caption"] == 1 and memory.search("blue")


def test_every_shot_is_described_at_its_own_time(memory, tmp_path):
    memory.add_many([Turn("", [video(tmp_path / "v.mp4", [("red", 3), ("blue", 3)])])], describe="all")
    [hit] = memory.search("something blue")
    assert (hit.matches[0].text, hit.matches[0].start) == ("Something blue.", 3)
    assert hit.record.media[0].caption == "Something red. / Something blue."


def test_without_sound_weights_it_warns_once_and_a_later_run_fills_the_gap(open_memory, models, tmp_path, caplog):
    models.broken["weights of pitches"] = 0
    memory = open_memory()
    with caplog.at_level(logging.WARNING, "omnimem"):
        for pitch in ("whistle", "apple"):
            memory.add("", [recording(tmp_path / f"{pitch}.flac", [(pitch, 1)])], id=pitch)
    assert len(caplog.records) == 1
    assert (ids(memory.search("apple")), memory.search("whistle")) == (["apple"], [])
    models.broken.clear()
    later = open_memory()
    assert later.index().encoded == 2
    assert ids(later.search("whistle")) == ["whistle"]
    assert len(models.batches["clips"]) == 2


@pytest.mark.parametrize("change", [{"text": OTHER_WORDS}, {"visual": OTHER_COLOURS}, {"text": {"variant": "b"}}])
def test_another_encoder_is_refused_even_at_equal_width(memory, open_memory, album, change):
    memory.add_many(album[:1])
    with pytest.raises(ConfigError, match="omnimem reembed --config"):
        open_memory(**change)


def test_other_models_and_unused_encoders_may_change(memory, open_memory, album):
    memory.add("Only words so far")
    open_memory(visual=OTHER_COLOURS, speech={"model": "other notes"}).add_many(album[:1])
    with Memory(memory.path) as recorded:
        assert recorded.config.visual.model == "other colours"
        assert ids(recorded.search("red")) == ["0"]


def test_reembedding_switches_every_namespace_only_when_it_is_complete(open_memory, models, album):
    ana, bo = open_memory("ana"), open_memory("bo")
    ana.add_many(album)
    bo.add("Pottery class", id="b")
    new = toy(text=OTHER_WORDS, visual=OTHER_COLOURS)
    models.broken["frames"] = len(models.batches["frames"]) + 1
    with pytest.raises(ModelError):
        ana.reembed(new)
    assert ana.stats()["encoders"] == {"text": "words", "visual": "colours"}
    assert len(ana.search("red")) == 10
    models.broken.clear()
    with Memory(ana.path, "bo") as follower:
        assert ana.reembed(new).encoded < 10
        assert follower.stats()["encoders"] == {"text": "other words", "visual": "other colours"}
        assert ids(follower.search("pottery")) == ["b"]
    assert len(ana.search("red")) == 10
    assert len(list((ana.path / "segments").iterdir())) == 1
    with pytest.raises(ConfigError, match="reembed"):
        bo.search("pottery")


def test_writes_during_reembedding_reach_the_new_space(open_memory, album):
    memory, writer = open_memory(), open_memory()
    memory.add_many(album[:3])

    def write_once(stage, done, total):
        if stage == "Embedding pictures" and writer.get("0"):
            writer.forget("0")
            writer.add("Latecomer", album[5].media, id="late")

    memory.reembed(toy(visual=OTHER_COLOURS), progress=write_once)
    assert set(ids(memory.search("red"))) == {"1", "2", "late"}


def test_reembedding_does_not_silently_lose_moved_files(memory, tmp_path):
    source = photo(tmp_path / "a.png", "red")
    memory.add("Snap", [Attachment(source, copy=False)], id="t")
    source.unlink()
    with pytest.raises(MediaError, match="--skip-missing"):
        memory.reembed(toy(visual=OTHER_COLOURS))
    assert ids(memory.search("red")) == ["t"]
    assert len(memory.reembed(toy(visual=OTHER_COLOURS), skip_missing=True).failed) == 1
    assert ids(memory.search("snap")) == ["t"]


def test_stats_count_each_file_once_and_only_in_their_namespace(open_memory, tmp_path):
    ana, bo, red = open_memory("ana"), open_memory("bo"), photo(tmp_path / "red.png", "red")
    ana.add_many([Turn("One", [red]), Turn("Two", [red, tmp_path / "later.png"]), Turn("Three")])
    bo.add("Mine", [photo(tmp_path / "blue.png", "blue"), photo(tmp_path / "green.png", "green")])
    counted = [(one["records"], one["media"], one["pending"]["missing_files"]) for one in (ana.stats(), bo.stats())]
    assert counted == [(3, {"image": 1}, 1), (1, {"image": 2}, 0)]
