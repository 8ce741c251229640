"""Who spoke when. To the toy models, each pitch is a word and a person."""

import asyncio
import json
from pathlib import Path

import numpy as np
import pytest
from mcp import Client

from omnimem import InputError, NotFoundError
from omnimem.adapters.mcp import Settings
from omnimem.adapters.mcp.tools import Tools, server_of
from omnimem.answer.proposals import where_said
from omnimem.base.errors import ModelUnavailableError
from omnimem.base.storage import BIN
from omnimem.ingest.diarise import _voices, _Window
from omnimem.knowledge.extraction import fact_contents
from omnimem.protocols import Likeness
from support.make import TOY, recording
from test_forgetting import traces

ON = {"enabled": True}


@pytest.fixture
def memory(open_memory):
    return open_memory(speakers=ON)


@pytest.fixture
def record(tmp_path):
    def record(memory, id, *words, seconds=3):
        parts = [part for word in words for part in ((word, seconds), (None, 0.5))]
        return memory.add(media=[recording(tmp_path / f"{id}.flac", parts)], id=id)

    return record


def heard(memory):
    return {one.id: [said.speaker for said in one.media[0].utterances] for one in memory.list()}


def test_a_name_holds_for_earlier_and_later_recordings(memory, record):
    record(memory, "talk", "apple", "banana", "apple"), record(memory, "note", "banana")
    assert heard(memory) == {"talk": ["Voice 1", "Voice 2", "Voice 1"], "note": ["Voice 2"]}
    named = memory.name_voice("voice 2", " Marta  Ek ")
    assert (named.name, named.named, named.turns, named.text) == ("Marta Ek", True, ["talk", "note"], "banana")
    record(memory, "later", "cherry", "banana")
    assert heard(memory)["later"][1] == "Marta Ek" != heard(memory)["later"][0]
    for hits in (memory.search("Marta"), memory.search("apple banana cherry", speaker="Marta Ek")):
        assert {hit.record.id for hit in hits} == {"talk", "note", "later"}
        assert {(one.speaker, one.text) for hit in hits for one in hit.matches} == {("Marta Ek", "banana")}
    assert 'at 0:03, spoken by "Marta Ek": "banana"' in memory.context("What did Marta say about the banana?").text
    assert where_said(memory.workspace.tables.store, memory.search("apple")[0], "banana")[0].speaker == "Marta Ek"
    assert [voice.name for voice in memory.voices()][:2] == ["Marta Ek", "Voice 1"]
    assert memory.check().problems == []


def test_voices_are_joined_corrected_and_unnamed(memory, record):
    record(memory, "a", "apple"), record(memory, "b", "apple", seconds=4), record(memory, "c", "banana")
    memory.name_voice("Voice 1", "Marta"), memory.name_voice("Voice 2", "marta")
    assert [(voice.name, voice.turns) for voice in memory.voices()] == [("Marta", ["a", "b", "c"])]
    memory.name_voice("Marta", "Ben", record="c")
    nobody = memory.name_voice("Marta", None, record="b").name
    record(memory, "d", "banana", seconds=4)
    assert heard(memory) == {"a": ["Marta"], "b": [nobody], "c": ["Ben"], "d": ["Ben"]}
    memory.name_voice(nobody, "Marta's twin")
    assert record(memory, "e", "apple", seconds=5).media[0].utterances[0].speaker.startswith("Voice")
    with pytest.raises(NotFoundError, match="No voice in the record 'a' is called 'Ben'"):
        memory.name_voice("Ben", "Bo", record="a")
    with pytest.raises(InputError, match="give both the same name"):
        memory.name_voice("Ben", "Voice 7")


def test_what_is_unsure_has_no_speaker():
    one, other = np.eye(2, dtype=np.float32)
    spans = np.array([[0, 3], [3, 6], [6, 9], [7, 10], [10, 11]], float)
    phrases = [[one, one], [one, other], [one, one], [one, one], [other]]  # clear, mixed, two at once, brief
    windows = [_Window(at, (0, 0), 1.0, vector) for at, vectors in enumerate(phrases) for vector in vectors]
    assert [piece.start for piece in _voices(spans, windows, Likeness(0.9, 0.9, 0.9))] == [0]


def test_a_name_stays_in_its_namespace_and_goes_with_its_last_recording(memory, record):
    other = memory.for_namespace("bo")
    record(memory, "a", "apple"), record(memory, "b", "apple", seconds=4), record(other, "c", "banana")
    memory.name_voice("Voice 1", "Zebulonia")
    record(other, "a", "apple")
    assert heard(other)["a"] == ["Voice 2"] and not other.search("Zebulonia")
    first, second = (one.voiceprint.tobytes() for one in memory.workspace.tables.voices.all())
    needles = {"name": b"Zebulonia", "a": first, "b": second}
    assert traces(memory.path, needles) == needles.keys()
    other.forget("a"), memory.forget("a"), memory.purge()
    assert heard(memory) == {"b": ["Zebulonia"]} and traces(memory.path, needles) >= {"name", "b"}
    memory.forget("b"), memory.purge()
    assert (memory.voices(), traces(memory.path, needles)) == ([], set())


def test_the_voice_of_a_deleted_file_is_hidden_but_keeps_its_number(memory, record):
    record(memory, "a", "apple")
    turns = memory.workspace.tables.turns
    turns.move(turns.keys(), BIN + memory.namespace)
    record(memory, "b", "banana")
    assert [voice.name for voice in memory.voices()] == ["Voice 2"]


def test_stored_recordings_get_their_voices_once_there_is_a_model(open_memory, models, record, caplog):
    models.broken["weights of timbres"] = 0
    without = open_memory(speakers=ON)
    record(without, "a", "apple"), record(without, "b", "banana")
    assert caplog.text.count("Voices are not told apart") == 1 and without.search("apple")[0].record.id == "a"
    models.broken.clear()
    memory = open_memory(speakers=ON)
    assert not memory.index().warnings and len(memory.voices()) == 2
    models.batches.clear()
    memory.index()
    assert not models.batches["voices"]


@pytest.mark.parametrize("role", ["speech", "speakers"])
def test_names_outlive_a_change_of_model(memory, open_memory, record, role):
    record(memory, "a", "apple", "banana")
    memory.name_voice("Voice 2", "Marta")
    changed = open_memory(**{"speakers": ON, role: {"model": "better", **ON}})
    changed.index()
    assert record(changed, "b", "banana").media[0].utterances[0].speaker == heard(changed)["a"][1] == "Marta"


def test_names_are_exported(memory, record, tmp_path):
    record(memory, "a", "apple", "banana"), record(memory, "b", "banana")
    memory.name_voice("Voice 2", "Marta"), memory.name_voice("Marta", "", record="b")
    memory.export(folder := tmp_path / "export")
    (other := memory.for_namespace("bo")).import_from(folder)
    assert [[name == "Marta" for name in heard(other)[id]] for id in "ab"] == [[False, True], [False]]
    other.name_voice("Marta", "Martha"), other.import_from(folder)
    assert [hit.record.id for hit in other.search("Martha")] == ["a"]
    (lines := folder / "turns.jsonl").write_text(lines.read_text().replace('"spans": [', '"spans": [1, '))
    with pytest.raises(InputError, match="line 1: a voice's 'spans'"):
        other.import_from(folder)


def test_facts_are_of_whoever_was_heard(memory, record):
    record(memory, "a", *["apple"] * 4, *["banana"] * 4)
    memory.name_voice("Voice 1", "me"), memory.name_voice("Voice 2", "Marta")
    tables = memory.workspace.tables
    [entry] = tables.turns.entries(tables.turns.keys())
    assert [one.speaker for one in fact_contents(tables.store.files, entry)] == [None, "Marta"]


def test_the_command_line_http_and_mcp_name_voices(memory, record, omnimem, serve):
    record(memory, "a", "apple")
    assert omnimem("voices").out == "Voice 1  3 s in 1 turn\n    turn a at 0:00: apple\n"
    assert json.loads(omnimem("name-voice", "Voice 1", "Ana", "--json").out)["name"] == "Ana"
    client = serve()
    assert (
        client.post("/v1/voices/name", json={"voice": "Ana", "name": "Bo"}).json() == client.get("/v1/voices").json()[0]
    )
    assert "a.flac at 0:00-0:03, Bo: apple" in omnimem("search", "apple").out
    assert [one["id"] for one in client.get("/v1/records", params={"speaker": "Bo"}).json()] == ["a"]

    async def call():
        async with Client(server_of(tools)) as mcp:
            await mcp.call_tool("name_voice", {"voice": "Bo", "name": "Cy"})
            return (await mcp.call_tool("voices", {})).content[0].text

    tools = Tools(Settings(memory.path, "default", str(TOY)))
    assert '"Cy", 3 s' in asyncio.run(call())
    tools.close()


def test_the_speaker_model_is_downloaded_only_when_used_and_a_failure_names_the_remedy(monkeypatch, tmp_path):
    from omnimem_models import resemblyzer

    monkeypatch.setattr(resemblyzer, "find_spec", lambda name: None)
    monkeypatch.setattr(resemblyzer, "is_offline_mode", lambda: True)
    monkeypatch.setenv("OMNIMEM_CACHE", str(tmp_path))
    encoder = resemblyzer.ResemblyzerEncoder(device="cpu")
    assert encoder.download_bytes() > 0
    with pytest.raises(ModelUnavailableError, match="pip install --no-deps resemblyzer"):
        encoder.encode_windows([np.ones(100, np.float32)])


@pytest.mark.weights
def test_the_real_model_knows_a_voice_at_any_loudness():
    from omnimem.media.audio import stretches
    from omnimem_models.resemblyzer import ResemblyzerEncoder

    encoder, [sound] = ResemblyzerEncoder(), stretches(Path(__file__).with_name("data") / "speech.opus", 16_000, 30)
    windows = list(sound.samples[: 4 * 25_600].reshape(4, -1))
    noise = np.random.default_rng(0).normal(0, 0.1, 25_600).astype(np.float32)
    *voice, quiet, hiss = encoder.encode_windows([*windows, windows[0] / 50, noise])
    assert voice[0] @ quiet > 0.99
    assert np.mean(voice[:2], axis=0) @ np.mean(voice[2:], axis=0) > encoder.likeness.in_phrase > voice[0] @ hiss
