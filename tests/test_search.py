"""Channels, filters and fusion."""

import random
from datetime import date

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from omnimem import InputError, Turn
from omnimem.base.periods import periods
from support.make import photo, recording, video
from support.tiny_checkpoints import tiny_clap


def ids(hits):
    return [hit.record.id for hit in hits]


def test_an_uncaptioned_photo_beats_a_thousand_notes(memory, tmp_path):
    memory.add_many(Turn(f"Note {number} mentions something about the weather") for number in range(1000))
    memory.add("", [photo(tmp_path / "a.png", "yellow")], id="photo")
    memory.add("", [photo(tmp_path / "b.png", "blue")], id="unrelated")
    hits = memory.search("something yellow")
    assert ids(hits)[0] == "photo"
    assert "unrelated" not in ids(memory.search("something yellow", k=2000))
    assert hits[0].matches[0].media.name == "a.png"
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


def test_a_video_is_found_at_the_second_of_its_shot_or_its_words(memory, tmp_path):
    clip = video(tmp_path / "v.mp4", [("red", 4), ("green", 4), ("blue", 4)], sound=[(None, 9), ("cherry", 2)])
    record = memory.add("", [clip])
    seen, heard = (memory.search(word)[0].matches for word in ("green", "cherry"))
    assert (seen[0].start, seen[0].end) == pytest.approx((4, 8), abs=0.3)
    assert any(match.text == "cherry" and match.start == pytest.approx(9, abs=0.3) for match in heard)
    assert record.media[0].transcript == "cherry"


def test_one_long_recording_is_one_hit_and_hides_no_other(memory, tmp_path):
    memory.add("", [recording(tmp_path / "long.flac", [("banana", 0.5), (None, 4)] * 130)], id="long")
    memory.add("Buy one banana among many other groceries today please", id="note")
    hits = memory.search("banana")
    assert ids(hits) == ["long", "note"]
    assert len(hits[0].matches) > 1


def test_the_end_of_a_long_text_is_found(memory):
    memory.add("Filler words here. " * 2000 + "The safe opens with xylophone.", id="long")
    [hit] = memory.search("xylophone")
    assert "xylophone" in hit.matches[0].text
    assert len(hit.matches[0].text) < 1000


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("我今天在北京吃了烤鸭", "烤鸭"),
        ("Я люблю синий чай", "ЧАЙ"),
        ("東京タワーに行きました", "東京"),
        ("Two dogs ran", "dog"),
        ("ذهبت إلى السوق أمس", "السوق"),
        ("ذَهَبْتُ إِلَى السُّوقِ", "السوق"),
        ("Купили ёлку", "елку"),
        ("Party🎂tonight", "🎂"),
        ("👍🏽", "👍"),
        ("Off to 🇵🇹", "🇵🇹"),
    ],
)
def test_keywords_are_found_at_once_in_any_script(memory, text, query):
    memory.add("Something else entirely 🎈 🇵🇱")
    record = memory.add(text)
    [hit] = memory.search(query)
    assert (hit.record.id, hit.record.text, hit.matches[0].text) == (record.id, text, text)


def test_file_names_are_not_searchable(memory, tmp_path):
    memory.add("Listen", [photo(tmp_path / "rooster" / "rooster.png", "red")])
    assert memory.search("rooster") == []


@pytest.mark.parametrize(
    "narrow",
    [
        {"speaker": "O'Hara"},
        {"session": 'x" OR 1=1 --'},
        {"where": {"n": 1.0}},
        {"before": "2020-01-01"},
        {"as_of": date(2020, 1, 1)},
        {"after": "2020-01-01", "before": "2020-01-01T23:59"},
    ],
)
def test_filters_apply_before_ranking_in_every_channel(memory, tmp_path, narrow):
    media = [photo(tmp_path / "a.png", "red"), recording(tmp_path / "a.flac", [("whistle", 1)])]
    fields = {"speaker": "O'Hara", "session": 'x" OR 1=1 --', "metadata": {"n": 1}}
    rare = Turn("Pottery among several other longer words", media, "2020-01-01T18:00", id="rare", **fields)
    memory.add_many([rare, *(Turn("Pottery", media, "2024-01-01", metadata={"n": 2}) for _ in range(150))])
    for query in ("pottery", "red", "whistle"):
        assert ids(memory.search(query, **narrow)) == ["rare"]


def test_a_tiny_namespace_is_not_drowned_by_a_huge_one(open_memory):
    open_memory("huge").add_many(Turn("Pottery") for _ in range(600))
    tiny = open_memory("tiny")
    record = tiny.add("Pottery among several other longer words")
    assert ids(tiny.search("pottery")) == [record.id]


def test_any_text_is_only_text_in_a_filter_or_a_query(memory):
    memory.add("Control record", speaker="control", metadata={"control": "control"})

    @settings(max_examples=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
    @given(st.text(st.sampled_from("'\"\\%_;()[]*:~\0\n -aé") | st.characters(codec="utf-8"), min_size=1))
    def check(text):
        record = memory.add("Target record", speaker=text, session=text, metadata={text: text})
        assert ids(memory.search(f"record {text}", speaker=text, session=text, where={text: text})) == [record.id]
        memory.forget(record.id)

    check()
    assert len(memory) == 1


def test_modality_narrows_to_records_and_matches_of_that_kind(memory, tmp_path):
    memory.add("Kiln with red glaze", id="text")
    memory.add("Kiln morning", [photo(tmp_path / "a.png", "red")], id="image")
    memory.add("", [video(tmp_path / "a.mp4", [("red", 1)])], id="video")
    assert ids(memory.search("red", modality="video")) == ["video"]
    assert ids(memory.search("red", modality="text")) == ["text"]
    [hit] = memory.search("kiln", modality="image")
    assert hit.matches[0].media.modality == "image"


def test_days_are_the_users_days(memory):
    times = {"naive": "2024-03-02T00:30", "utc": "2024-03-01T23:00Z", "abroad": "2024-03-02T23:30-05:00"}
    memory.add_many(Turn("Breakfast", at=at, id=id) for id, at in {**times, "eve": "2024-03-01T23:59"}.items())
    assert set(ids(memory.search("breakfast", after="2024-03-02", before="2024-03-02"))) == set(times)
    assert ids(memory.search("breakfast", before="2024-03-01T16:00Z")) == ["eve"]


def test_last_week_is_relative_to_now_which_defaults_to_as_of(memory):
    memory.add_many(Turn("Dinner was lovely", at=f"2024-03-{day:02}", id=str(day)) for day in (5, 12, 19, 26))
    assert ids(memory.search("dinner last week", now="2024-03-13"))[0] == "5"
    assert ids(memory.search("dinner last week", as_of="2024-03-20")) == ["12", "19", "5"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Yesterday", ["2024-02-29"]),
        ("three days ago, not next year", ["2024-02-27", "2025-01-01 to 2025-12-31"]),
        ("last month", ["2024-02-01 to 2024-02-29"]),
        ("a week ago", ["2024-02-19 to 2024-02-25"]),
        ("last Friday, this Monday, next Fri", ["2024-02-23", "2024-02-26", "2024-03-08"]),
        ("on Tuesday, or last weekend", ["2024-02-27", "2024-02-24 to 2024-02-25"]),
        ("in June, last March", ["2023-06-01 to 2023-06-30", "2023-03-01 to 2023-03-31"]),
        ("on Monday 3rd of July, 2021 and Feb 9", ["2021-07-03", "2024-02-09"]),
        ("during 2019, until May 2020", ["2019-01-01 to 2019-12-31", "2020-05-01 to 2020-05-31"]),
        ("the last week of term, for a year", []),
        ("I may 3 times march in the last sun of 31 June", []),
    ],
)
def test_relative_dates(text, expected):
    assert [str(period) for period in periods(text, date(2024, 3, 1))] == expected


def test_search_by_example_stores_nothing(memory, tmp_path):
    for colour in ("red", "blue"):
        memory.add("", [photo(tmp_path / f"{colour}.png", colour)], id=colour)
    memory.add("", [recording(tmp_path / "a.flac", [("apple", 1)])], id="apple")
    assert ids(memory.search("", media=[photo(tmp_path / "q.jpg", "blue", shade=3)])) == ["blue"]
    assert ids(memory.search("", media=[recording(tmp_path / "q.flac", [("apple", 2)])])) == ["apple"]
    assert memory.stats()["media"] == {"audio": 1, "image": 2}


def test_many_queries_share_a_batch_and_rank_as_single_ones(memory, models, tmp_path):
    words = ["pottery", "garden", "bicycle", "letter", "red", " "]
    choose = random.Random(0)
    memory.add_many(Turn(" ".join(choose.choices(words, k=4))) for _ in range(40))
    memory.add("", [photo(tmp_path / "a.png", "red")])
    assert memory.search_many(words) == [memory.search(word) for word in words]
    assert models.batches["text queries"][0] == len(words) - 1
    assert memory.recall_many(words, k=3) == [memory.recall(word, k=3) for word in words]


def test_an_uncalibrated_channel_finds_its_own(memory, tmp_path):
    for pitch in ("hum", "whistle"):
        memory.add("", [recording(tmp_path / f"{pitch}.flac", [(pitch, 2)])], id=pitch)
    assert ids(memory.search("a whistle")) == ["whistle"]
    assert memory.get("hum").media[0].transcript is None
    assert memory.get("hum").media[0].caption.startswith("tags: ")


def test_a_channel_of_noise_does_not_crowd_out_the_others(open_memory, tmp_path):
    memory = open_memory(sound={"backend": "clap", "model": str(tiny_clap(tmp_path / "clap"))})
    sounds = [[(("hum", "whistle")[n % 2], 0.5 + n / 10), (None, n % 3)] for n in range(24)]
    memory.add_many(Turn("", [recording(tmp_path / f"{n}.flac", parts)]) for n, parts in enumerate(sounds))
    topics = ["pottery", "gardening", "bicycles", "letters"]
    memory.add_many(Turn(f"{topic} lesson {n}") for topic in topics for n in range(10))
    for hits in memory.search_many(topics):
        assert sum(not hit.record.media for hit in hits) >= 8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"query": "x", "k": 0}, "at least 1"),
        ({"query": "x", "modality": "images"}, "Did you mean 'image'"),
        ({"query": "x", "befor": "2024-01-01"}, "Did you mean 'before'"),
        ({"query": "x", "after": "spring"}, "after='spring' is not a date"),
    ],
)
def test_bad_queries_are_explained(memory, arguments, message):
    with pytest.raises(InputError, match=message):
        memory.search(**arguments)


def test_a_path_is_found_by_its_words_and_has_no_meaning(memory, models, monkeypatch):
    monkeypatch.setattr("omnimem_stores.tables.MAX_EXACT_ROWS", 256)
    memory.add_many([Turn("", metadata={"path": f"Porto/IMG_{number}.jpg"}) for number in range(300)])
    assert not models.batches["passages"]
    memory.add("Porto IMG 7.jpg", id="same words")
    memory.add("The kiln cracked", id="kiln", metadata={"path": "n1.md"})
    assert memory.search("12")[0].record.metadata["path"] == "Porto/IMG_12.jpg"
    assert [hit.record.id for hit in memory.search("cracked kiln")] == ["kiln"]
    assert models.batches["passages"] == [1, 1]
    assert not memory.check().problems
