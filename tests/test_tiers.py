import json
from datetime import UTC, date, datetime
from pathlib import Path
from urllib.parse import quote

import pytest

from omnimem.base.errors import InputError
from omnimem.base.types import Attachment, Turn
from omnimem.sources.tiers import History, find_histories, rebuild_command, tier_name


def sample():
    bowls = {"mm_id": "Q7_image_0", "type": "image", "url": "multimodal/a.jpg", "evidence_id": "Q7_hop1"}
    media = [
        bowls | {"caption": "Blue bowls.", "description": "Bowls."},
        {"mm_id": "Q7_image_1", "type": "image", "url": "multimodal/b.jpg", "caption": ""},
    ]
    evidence = [
        {"round": "S4:1", "user": "Kiln day <image> <image> ", "assistant": "Filed.", "mm": media},
        {"round": "S4:2", "user": "Two\nlines", "assistant": "Noted."},
    ]
    distractor = [{"round": "D001:1", "user": "Rain again.", "assistant": "Pity."}]
    return {
        "character_profile": {"persona_summary": "A potter."},
        "multi_session_dialogues": [
            {"session_id": "S4", "date": "2024-03-02", "dialogues": evidence},
            {"session_id": "D001", "date": "2024-03-05", "dialogues": distractor, "is_distractor": True},
        ],
        "QAs": [{"question": "Which glaze?", "answer": "Blue", "clue": ["S4:1"]}],
    }


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    return path


def history(root, document):
    touch(root / "data/00001/benchmark_512k.json").write_text(json.dumps(document))
    [found] = find_histories(root, "512k", None)
    return found


def sessions(*listed):
    return {"multi_session_dialogues": list(listed)}


def attachment(root, item, media=None, mode="raw"):
    [turn] = history(root, sessions({"dialogues": [{"user": "Look", "mm": [item]}]})).turns(media, mode)
    return turn.media[0]


def source(root, url, media=None):
    return attachment(root, {"url": url}, media).source


def dated(root, text):
    document = sessions({}, {"date": text, "dialogues": [{"user": "Hi"}]})
    return history(root, document).turns(None, "raw")[0].at


@pytest.fixture
def data(tmp_path):
    touch(tmp_path / "data/00003/Benchmark_512K.JSON")
    touch(tmp_path / "data/00001/benchmark_512k.json")
    touch(tmp_path / "data/00001/benchmark_128k.json")
    touch(tmp_path / "data/00001/._benchmark_512k.json")
    touch(tmp_path / "data/.DS_Store")
    return tmp_path


def test_tier_names():
    assert [tier_name(text) for text in ("128k", "512K", "1M")] == ["128k", "512k", "1m"]
    with pytest.raises(InputError, match="128k, 256k, 512k, 1m"):
        tier_name("64k")


@pytest.mark.parametrize("given", [".", "data", "data/00001/.."])
def test_histories_are_found_from_either_folder(data, given, monkeypatch):
    monkeypatch.chdir(data)
    assert find_histories(Path(given), "512K", None) == [
        History("00001", "512k", data / "data/00001/benchmark_512k.json", data),
        History("00003", "512k", data / "data/00003/Benchmark_512K.JSON", data),
    ]


@pytest.mark.parametrize("character", ["3", "003", "00003"])
def test_a_character_needs_no_padding(data, character):
    [found] = find_histories(data, "512k", character)
    assert (found.namespace("raw"), found.namespace("caption")) == ("00003-512k", "00003-512k-caption")


@pytest.mark.parametrize(
    ("folder", "tier", "character", "message"),
    [
        (".", "1m", None, "no 1m tier.*128k, 512k"),
        (".", "512k", "2", "no character '2'.*00001, 00003"),
        ("data/00003", "512k", None, "It holds Benchmark_512K.JSON.*--data"),
        ("elsewhere", "512k", None, "elsewhere: No such file.*--data"),
        ("data/00001/benchmark_512k.json", "512k", None, "Cannot read.*--data"),
    ],
)
def test_errors_list_what_is_there(data, folder, tier, character, message):
    with pytest.raises(InputError, match=message):
        find_histories(data / folder, tier, character)


def test_one_round_is_one_turn(tmp_path):
    media = [Attachment(tmp_path / "multimodal" / name, copy=False) for name in ("a.jpg", "b.jpg")]
    first, second = date(2024, 3, 2), date(2024, 3, 5)
    assert history(tmp_path, sample()).turns(None, "raw") == [
        Turn("user: Kiln day <image> <image> \nassistant: Filed.", media, first, session="s001", id="s001.01"),
        Turn("user: Two\nlines\nassistant: Noted.", [], first, session="s001", id="s001.02"),
        Turn("user: Rain again.\nassistant: Pity.", [], second, session="s002", id="s002.01"),
    ]


@pytest.mark.parametrize("mode", ["raw", "caption"])
def test_ids_markers_and_questions_change_nothing(tmp_path, mode):
    expected = history(tmp_path, sample()).turns(None, mode)
    scrambled = sample() | {"QAs": "gone", "character_profile": None, "note": "extra"}
    for session in scrambled["multi_session_dialogues"]:
        session.update(session_id="D9", summary="A summary.", _mm_estimated=True)
        session["is_distractor"] = not session.get("is_distractor")
        for round_ in session["dialogues"]:
            round_["round"] = "D9:9"
            for item in round_.get("mm", []):
                item.update(mm_id="D0042_audio_0", evidence_id="Q1_hop6")
                item.pop("description", None)
    assert history(tmp_path, scrambled).turns(None, mode) == expected


@pytest.mark.parametrize(
    ("item", "caption"),
    [
        ({"caption": "Rain.", "description": "Wind."}, "Rain."),
        ({"caption": "", "description": "Wind."}, "Wind."),
        ({"caption": " ", "description": None}, None),
        ({}, None),
    ],
)
def test_captions_are_read_in_caption_mode_only(tmp_path, item, caption):
    assert attachment(tmp_path, item | {"url": "a.wav"}, mode="caption").caption == caption
    assert attachment(tmp_path, item | {"url": "a.wav"}, mode="raw").caption is None


def test_missing_keys_are_tolerated(tmp_path):
    document = sessions({"date": "2024-03-02"}, {"dialogues": [{"user": "Hi", "mm": None}]})
    assert history(tmp_path, document).turns(None, "raw") == [
        Turn("user: Hi\nassistant: ", [], session="s002", id="s002.01")
    ]


def test_an_item_without_a_url_is_a_missing_file_with_its_caption(tmp_path):
    found = attachment(tmp_path, {"caption": "Rain."}, mode="caption")
    assert (found.source.name, found.caption) == ("no url in session 1, round 1, media item 1", "Rain.")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024/03/02", date(2024, 3, 2)),
        ("20240302", date(2024, 3, 2)),
        (" 2 March 2024", date(2024, 3, 2)),
        ("31.01.2024", date(2024, 1, 31)),
        ("02/29/2024", date(2024, 2, 29)),
        ("03/03/2024", date(2024, 3, 3)),
        ("2024-03-02 00:00", datetime(2024, 3, 2)),
        ("2024-03-02T09:30:00Z", datetime(2024, 3, 2, 9, 30, tzinfo=UTC)),
        ("1:05 pm on 8 May, 2023", datetime(2023, 5, 8, 13, 5)),
    ],
)
def test_other_spellings_of_dates(tmp_path, text, expected):
    assert dated(tmp_path, text) == expected


@pytest.mark.parametrize("text", ["01/02/2024", "13/03/24", "March 2024", "2 March", "2024-02-30", "soon"])
def test_doubtful_dates_are_refused(tmp_path, text):
    with pytest.raises(InputError, match=f"session 2: .*'{text}'.*YYYY-MM-DD"):
        dated(tmp_path, text)


def test_web_addresses_stay_strings(tmp_path):
    assert source(tmp_path, "https://example.invalid/a%20b.jpg") == "https://example.invalid/a%20b.jpg"


def test_a_percent_encoded_name_is_literal_only_if_that_exists(tmp_path):
    assert source(tmp_path, "multimodal/a%20b.jpg") == tmp_path / "multimodal/a b.jpg"
    literal = touch(tmp_path / "multimodal/a%20b.jpg")
    assert source(tmp_path, "multimodal/a%20b.jpg") == literal


def test_a_name_too_long_when_encoded_is_found(tmp_path):
    path = touch(tmp_path / ("音" * 40))
    assert source(tmp_path, quote(path.name)) == path


@pytest.mark.parametrize("url", ["multimodal\\x\\a.jpg", "./multimodal/x/a.jpg", "multimodal/y/../x/a.jpg"])
def test_other_spellings_of_paths(tmp_path, url):
    assert source(tmp_path, url) == tmp_path / "multimodal/x/a.jpg"


@pytest.mark.parametrize(
    "url", ["/a.jpg", "../a.jpg", "multimodal/../../a.jpg", "%2e%2e/a.jpg", "C:\\a.jpg", "file:///a.jpg"]
)
def test_urls_outside_the_media_folder_are_refused(tmp_path, url):
    with pytest.raises(InputError, match=r"session 1, round 1, media item 1: .* outside the media folder"):
        source(tmp_path, url)


def test_a_linked_media_folder_works(tmp_path):
    target = touch(tmp_path / "disk/a.jpg")
    (tmp_path / "bench").mkdir()
    (tmp_path / "bench/multimodal").symlink_to(target.parent)
    assert source(tmp_path / "bench", "multimodal/a.jpg").samefile(target)


@pytest.mark.parametrize("given", ["disk", "disk/multimodal"])
def test_the_media_folder_may_be_multimodal_or_its_parent(tmp_path, given):
    present = touch(tmp_path / "disk/multimodal/x/a.jpg")
    assert source(tmp_path, "multimodal/x/a.jpg", tmp_path / given) == present
    assert source(tmp_path, "multimodal/x/b.jpg", tmp_path / given) == present.with_name("b.jpg")


def test_the_media_folder_may_be_renamed(tmp_path):
    present = touch(tmp_path / "media/x/a.jpg")
    assert source(tmp_path, "multimodal/x/a.jpg", tmp_path / "media") == present


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([], "must be a JSON object"),
        ({}, "has no rounds"),
        (sessions({"dialogues": []}), "has no rounds"),
        ({"multi_session_dialogues": {}}, "'multi_session_dialogues' must be a list"),
        (sessions({}, "S2"), "entry 2 of 'multi_session_dialogues' must be an object"),
        (sessions({"date": 45353}), "session 1: 'date' must be a string"),
        (sessions({"dialogues": [{"text": "Hi"}]}), "session 1, round 1: a round needs"),
        (sessions({"dialogues": [{"user": ["Hi"]}]}), "session 1, round 1: 'user' must be a string"),
        (sessions({"dialogues": [{"mm": "a.jpg"}]}), "session 1, round 1: 'mm' must be a list"),
    ],
)
def test_wrong_shapes_are_located(tmp_path, document, message):
    with pytest.raises(InputError, match=f"benchmark_512k.json.*{message}"):
        history(tmp_path, document).turns(None, "raw")


def test_a_truncated_file_is_located(tmp_path):
    found = history(tmp_path, sample())
    found.path.write_text('{\n"multi_session_dialogues": [')
    with pytest.raises(InputError, match=r"benchmark_512k\.json is not valid JSON \(line 2.*get it again"):
        found.turns(None, "raw")


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    found = history(tmp_path, sample())
    expected = found.turns(None, "caption")
    found.path.write_text(json.dumps(sample(), indent=2), encoding="utf-16", newline="\r\n")
    assert found.turns(None, "caption") == expected


def test_rebuild_command():
    script = "python scripts/rebuild_multimodal/rebuild.py"
    assert rebuild_command(["00003", "00001", "00003"]) == f"{script} --runs 00001,00003"
    assert rebuild_command([]) == script
