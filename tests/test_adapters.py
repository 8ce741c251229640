"""Chat messages, async use, the benchmark runner's interface, and the page that shows them."""

import asyncio
import base64
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pytest

from omnimem import AsyncMemory, InputError, Memory, ModelError, NotFoundError, OmnimemError, Turn
from omnimem.adapters.omnimembench import OmniMem
from omnimem.sources.openai_messages import to_turn
from support.make import TOY, photo, recording, toy, video


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def user(*parts):
    return {"role": "user", "content": list(parts)}


def test_messages_bring_their_media(memory, tmp_path):
    picture, sound = encoded(photo(tmp_path / "a.png", "red")), encoded(recording(tmp_path / "a.flac", [("apple", 1)]))
    film = encoded(video(tmp_path / "a.mp4", [("green", 1)]))
    parts = user(
        {"type": "text", "text": "Look"},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{picture}", "detail": "low"}},
        {"type": "input_audio", "input_audio": {"data": sound, "format": "flac"}},
        {"type": "file", "file": {"filename": "walk.mp4", "file_data": f"data:video/mp4;base64,{film}"}},
        {"type": "input_file", "filename": "paper.pdf", "file_data": "JVBERi0xLjQK"},
    )
    fields = {"id": "m1", "name": "Ana", "at": "2024-03-02", "session": "s", "metadata": {"n": 1}}
    messages = [
        {"role": "developer", "content": "Be brief"},
        parts | fields,
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c"}]},
        {"role": "tool", "content": "42"},
        {"type": "function_call_output", "output": "42"},
        {"role": "assistant", "id": "m2", "content": [{"type": "output_text", "text": "Lovely"}]},
        Turn("A turn", id="m3"),
    ]
    report = memory.add_many(messages)
    assert (report.ids, [one.source for one in report.failed]) == (["m1", "m2", "m3"], ["paper.pdf"])
    record = memory.get("m1")
    assert (record.text, record.speaker, record.session, record.metadata) == ("Look", "Ana", "s", {"n": 1})
    assert [(item.name, item.modality) for item in record.media] == [
        ("image.png", "image"),
        ("audio.flac", "audio"),
        ("walk.mp4", "video"),
    ]
    assert (memory.get("m2").speaker, memory.search("apple")[0].record.id) == ("assistant", "m1")
    assert memory.add_many(messages).unchanged == 3


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image_url", "image_url": "https://example.invalid/a"},
        {"type": "input_image", "image_url": "https://example.invalid/a"},
        {"type": "video_url", "video_url": {"url": "https://example.invalid/a"}},
        {"type": "input_audio", "input_audio": {"data": "https://example.invalid/a"}},
        {"type": "input_file", "file_url": "https://example.invalid/a"},
    ],
)
def test_a_url_stays_a_url(part):
    assert [item.source for item in to_turn(user(part)).media] == ["https://example.invalid/a"]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (user({"type": "image_url", "image_url": {"url": "/photos/a"}}), "never a local path"),
        (user({"type": "video_url", "video_url": {"url": "file:///photos/a.mp4"}}), "never a local path"),
        (user({"type": "input_audio", "input_audio": {"data": "/sounds/a.wav"}}), "must be base64"),
        (user({"type": "file", "file": {"file_id": "file-1"}}), "file_id"),
        (user({"type": "image_url", "image_url": {"url": 3}}), "as a string"),
        (user({"type": "text", "text": None}), "needs a string"),
        (user({"type": ["hologram"]}), "hologram"),
        ({"role": "user", "content": 3}, "string or a list"),
        ({"text": "Kiln day"}, "needs a role"),
    ],
)
def test_a_bad_message_says_why(message, cause):
    with pytest.raises(InputError, match=cause):
        to_turn(message)


def test_messages_in_the_wrong_place_are_pointed_to_the_right_one(memory):
    with pytest.raises(InputError, match="to add_many"):
        memory.add([user("Kiln day")])
    with pytest.raises(InputError, match="Put it in a list"):
        memory.add_many(user("Kiln day"))
    assert len(memory) == 0


def test_async_memory_has_every_method():
    methods = {name for name, value in vars(Memory).items() if inspect.isfunction(value) and name[0] != "_"}
    assert methods <= vars(AsyncMemory).keys()
    for name in methods - {"for_namespace", "ask_stream", "watch"}:
        assert inspect.iscoroutinefunction(getattr(AsyncMemory, name))
        assert inspect.signature(getattr(AsyncMemory, name)) == inspect.signature(getattr(Memory, name))
    for name in ("ask_stream", "watch"):
        own = getattr(AsyncMemory, name)
        assert inspect.isasyncgenfunction(own)
        assert inspect.signature(own).parameters == inspect.signature(getattr(Memory, name)).parameters
    assert inspect.signature(AsyncMemory) == inspect.signature(Memory)


def test_async_calls_leave_the_loop_free(tmp_path):
    async def main():
        async with AsyncMemory(tmp_path / "store", "ana", toy()) as ana:
            released = threading.Event()
            adding = asyncio.create_task(ana.add_many([Turn("Kiln day")], progress=lambda *_: released.wait(30)))
            await asyncio.sleep(0.01)
            assert not adding.done()
            released.set()
            [id] = (await adding).ids
            assert (await ana.count(), await ana.for_namespace("bo").get(id)) == (1, None)
            with pytest.raises(NotFoundError):
                await ana.forget("unknown")

    asyncio.run(main())


def bench(tmp_path, mode="raw", **more):
    args = SimpleNamespace(store=tmp_path / "store", config=TOY, encoder=SimpleNamespace(emb_mode=mode), **more)
    return OmniMem(SimpleNamespace(args=args))


def round_(id, text, **media):
    return {"text": text, "image": None, "timestamp": "2024-03-02", "dialogue_id": id, "session_id": id[:-2], **media}


@pytest.mark.parametrize("mode", ["raw", "caption"])
def test_the_runner_stores_in_one_phase_and_asks_in_another(mode, tmp_path, models, caplog):
    image = {"path": str(photo(tmp_path / "a.png", "blue")), "caption": "Glazed bowls", "img_id": "Q7_image_0"}
    writer = bench(tmp_path, mode, allow_missing_media=True)
    writer.store(round_("S4:1", "user: Kiln day", image=image))
    writer.store(round_("D001:1", "user: Cello lesson", audio={"url": str(tmp_path / "gone.wav"), "caption": ""}))
    writer.save_state(tmp_path / "states" / "state.pkl")
    writer.reset()
    writer.store(round_("S1:1", "user: Another character's cello"))
    assert "cello" in writer.recall("cello")
    assert "gone.wav" in caplog.text
    writer.close()

    reader = bench(tmp_path, mode, topk=1)
    reader.reset()
    reader.load_state(tmp_path / "states" / "state.pkl")

    def ask(question):
        return reader.recall({"text": question, "image": None}), reader._local.last_retrieved_ids

    with ThreadPoolExecutor(2) as pool:
        ([entry], first), (_, second) = pool.map(ask, ["blue", "cello"])
    assert (first, second) == (["S4:1"], ["D001:1"])
    assert entry["text"].startswith("timestamp: 2024-03-02\nuser: Kiln day")
    assert (entry["image"], "Glazed bowls" in entry["text"]) == ((image, False) if mode == "raw" else (None, True))
    assert bool(reader.memory.search("glazed")) == (mode == "caption")
    assert {record.session for record in reader.memory.list()} == {"s001", "s002"}
    reader.close()


def test_the_runners_media_are_found_where_they_are_rebuilt(tmp_path, models):
    folder = tmp_path / "clone" / "multimodal"
    picture = photo(folder / "x" / "a b.png", "blue")
    sound, film = recording(folder / "a.flac", [("apple", 1)]), video(folder / "v.mp4", [("red", 1)])
    image = {"path": str(tmp_path / "clone/data/image/multimodal/x/a%20b.png"), "caption": "", "img_id": ""}
    memory = bench(tmp_path)
    memory.store(round_("S1:1", "user: Listen", audio={"url": "multimodal/a.flac"}, video={"url": "multimodal/v.mp4"}))
    memory.store(round_("S1:2", "user: Look", image=image))
    heard = memory.recall({"text": "apple", "image": None})[0]
    assert (heard["audio"]["url"], heard["video"]["url"]) == (str(sound), str(film))
    assert memory.recall({"text": "", "image": image})[0]["image"]["path"] == str(picture)
    memory.close()


@pytest.mark.parametrize(
    ("mode", "fault", "cause"),
    [
        ("raw", {"video": {"url": "multimodal/gone.mp4", "caption": "A film"}}, r"gone\.mp4.*`media`"),
        ("caption", {"image": {"path": __file__, "caption": "Bowls"}}, "Cannot read .*test_adapters"),
        ("raw", {"timestamp": "soon"}, "soon"),
    ],
)
def test_a_history_that_lost_something_is_neither_saved_nor_asked(tmp_path, models, mode, fault, cause):
    memory = bench(tmp_path, mode)
    for number in range(33):
        with suppress(OmnimemError):  # as the runner does
            memory.store({**round_("S1:1", "user: Cello lesson"), **({} if number else fault)})
    for step in (memory.save_state, memory.recall):
        with pytest.raises(OmnimemError, match=cause):
            step(str(tmp_path / "state.pkl"))
    assert not (tmp_path / "state.pkl").exists()
    memory.reset()
    assert memory.recall("cello") == ""
    memory.close()


def test_in_caption_mode_a_caption_stands_in_for_a_missing_file(tmp_path, models):
    memory = bench(tmp_path, "caption")
    memory.store(round_("S1:1", "user: Listen", audio={"url": "multimodal/gone.wav", "caption": "A cello"}))
    assert "A cello" in memory.recall("cello")
    memory.close()


def test_the_runner_loses_no_round_to_a_failure(tmp_path, models):
    memory = bench(tmp_path)
    memory.store(round_("S1:1", "user: Cello lesson"))
    models.broken["passages"] = 0
    with pytest.raises(ModelError):
        memory.recall("cello")
    models.broken.clear()
    assert ("Cello lesson" in memory.recall("cello"), len(memory.memory)) == (True, 1)
    memory.close()
