"""The default preset with its trained weights, on the demo's history."""

import json
import re
import subprocess
import sys
import zipfile
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest

from omnimem import Memory, Turn
from omnimem.media.jobs import Sound

pytestmark = pytest.mark.weights

ROOT = Path(__file__).parent.parent
DEMO_MEDIA = ROOT / "omnimem" / "runtime" / "demo" / "media"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Runs the demo from a wheel, outside the checkout."""
    folder = tmp_path_factory.mktemp("demo")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder)
    code = "import os, omnimem.cli; assert omnimem.__file__.startswith(os.getcwd()); omnimem.cli.main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "demo", "--store", "store", "--json"], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    with Memory(folder / "store", "demo") as memory:
        yield memory, json.loads(done.stdout), done.stderr


def test_the_demo_answers_from_its_media_and_abstains(demo):
    _, answers, status = demo
    expected = [
        ("cat", "photo-1.jpg"),
        ("coffee|espresso", "photo-2.jpg"),
        ("4719", "voicemail.opus"),
        (r"84\.50", "photo-3.png"),
        ("17 May 2024", "video-1.mp4"),  # "on Friday", sent on Saturday 11 May
        ("orange", "video-1.mp4"),
        ("250", "policy.pdf"),
    ]
    *answers, place = answers
    absent = answers.pop(6)
    assert "download" in status.splitlines()[0]
    ours = r".*download|.* left$|.*\d [MG]B\b|Downloading |Converting |Warning: Sounds other than speech"
    assert [line for line in status.splitlines() if not re.match(ours, line)] == []
    for answer, (words, file) in zip(answers, expected, strict=True):
        assert re.search(words, answer["text"], re.IGNORECASE), answer["question"]
        assert answer["evidence"][0]["matches"][0]["media"]["name"] == file
    assert 10 <= answers[4]["evidence"][0]["matches"][0]["start"] < 11
    assert answers[6]["evidence"][0]["matches"][0]["page"] == 2
    assert place["text"].endswith("Florida, United States")
    assert (absent["text"], absent["abstained"]) == ("Not mentioned.", True)


def test_the_demo_invents_nothing_and_words_outrank_pictures(demo):
    memory = demo[0]
    for answer in memory.ask_many(["What is my blood type?", "What is my cat's name?"]):
        assert (answer.text, answer.confidence) == ("Not mentioned.", 0)
    assert "6" in memory.ask("When does the garage close?").text
    assert (memory.search("birthday cake"), memory.context("birthday cake").text) == ([], "")
    assert [one.text for one in memory.ask_many(["Which photo shows a cat?", "Which photo shows a horse?"])] == [
        "photo-1.jpg",
        "Not mentioned.",
    ]
    assert memory.search("cat")[0].record.id == "demo-1"
    assert memory.ask("When did she move in?", media=[DEMO_MEDIA / "photo-1.jpg"]).text == "2 March 2024"
    assert memory.ask("When did I get this?", media=[DEMO_MEDIA / "photo-2.jpg"], before="2024-03-10").abstained
    memory.add("Kiln day! I used celadon glaze.", [DEMO_MEDIA / "photo-2.jpg"], at="2024-05-20")
    answer = memory.ask("Which glaze did I use on kiln day?")
    assert "celadon" in answer.text
    assert answer.confidence >= 0.5
    assert [step.action for step in answer.steps] == ["recall", "read", "read", "check"]


def test_consolidating_does_not_make_the_demo_guess(demo):
    memory = demo[0]
    memory.consolidate()
    assert memory.ask("What is my sister's name?").abstained


def test_uncaptioned_media_are_found_among_notes_and_documents_are_read(demo):
    with Memory(demo[0].path, "bare", {"sound": {"enabled": False}}) as memory:
        memory.add_many(Turn(f"On day {n} we talked about the weather and the long launch meeting") for n in range(200))
        memory.add_many(Turn(media=[path], id=path.name) for path in sorted(DEMO_MEDIA.glob("*-*")))
        [rocket] = memory.search("a rocket on its launch pad at dusk", k=1)
        assert (rocket.record.id, round(rocket.matches[0].start)) == ("video-1.mp4", 5)
        assert memory.recall("Where was the rocket on its launch pad at dusk?")[0].record.id == "video-1.mp4"
        assert memory.search("a submarine under the ice", modality="image") == []
        assert "84.50" in memory.get("photo-3.png").media[0].ocr
        assert memory.get("photo-1.jpg").media[0].ocr is None


def test_without_captions_the_answer_comes_from_looking(tmp_path):
    with Memory(config={"sound": {"enabled": False}}, device="cpu") as memory:
        record = memory.add("Meet the new lodger: <image> <end_of_utterance>", [DEMO_MEDIA / "photo-1.jpg"])
        assert record.media[0].caption.startswith("tags: cat")
        assert "cat" in memory.ask("What kind of animal is the new lodger <image>?").text.lower()
        assert "84.50" in memory.add("", [DEMO_MEDIA / "photo-3.png"]).media[0].ocr


def test_minutes_of_speech_keep_absolute_ordered_times(tmp_path, pool):
    [[speech]] = pool.collect([Sound(ROOT / "tests" / "data" / "speech.opus", 16_000, 60)])
    period = 47
    block = np.zeros(period * 16_000, np.float32)
    block[-len(speech.samples) :] = speech.samples
    with av.open(path := tmp_path / "long.flac", "w") as container:
        track = container.add_stream("flac", rate=16_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.tile(block, 4)[np.newaxis], format="flt", layout="mono")
        frame.sample_rate = 16_000
        container.mux([*track.encode(frame), *track.encode()])
    with Memory(config={"sound": {"enabled": False}, "speech": {"model": "openai/whisper-tiny"}}) as memory:
        [item] = memory.add("", [path]).media
        phrases = memory._store.files.pieces(item.id, "speech")
    assert all(earlier.end <= later.start for earlier, later in pairwise(phrases))
    assert {int(phrase.start // period) for phrase in phrases} == {0, 1, 2, 3}
    assert all(period - speech.end - 0.1 <= phrase.start % period and phrase.end <= 4 * period for phrase in phrases)
    spoken = (ROOT / "tests" / "data" / "speech.txt").read_text().split()
    assert len(item.transcript.split()) == pytest.approx(4 * len(spoken), abs=4)


def test_the_embedded_answerer_hops_counts_follows_changes_and_checks_claims():
    history = [
        ("2024-01-05", "The rent for my studio is 410 pounds a month."),
        ("2024-01-20", "Marek does all my upholstery."),
        ("2024-02-10", "I bought the bandsaw last Tuesday."),
        ("2024-03-01", "Marek has moved to Lisbon."),
        ("2024-04-01", "The rent for my studio has gone up to 465 pounds a month."),
        ("2024-04-12", "Sold the oak wardrobe yesterday."),
        ("2024-04-15", "Marek is allergic to walnuts."),
        ("2024-04-20", "Ines leaves for Norway next month."),
    ]
    expected = {
        "Which city does my upholsterer live in?": "Lisbon",
        "When did I buy the bandsaw?": "6 February 2024",
        "When will Ines leave for Norway?": "May 2024",
        "How many days passed between buying the bandsaw and selling the wardrobe?": "65 days",
        "What is the rent for my studio now?": "465",
        "What was the rent for my studio as of February 2024?": "410",
        "Did I sell the oak wardrobe?": "Yes",
        "Did I sell the oak wardrobe in January?": "No",
        "Does this conflict with what I said: Marek does my upholstery, and Marek has moved to Paris?": "Yes",
        "Does this conflict with what I said: Marek does my upholstery, and Marek has moved to Lisbon?": "No",
        "When did I visit Peru?": "Not mentioned.",
        "What is Marek allergic to?": "walnuts",
        "What is Ines allergic to?": "Not mentioned.",
        "Where has Marek moved to? A) Paris B) Lisbon C) Oslo": "B. Lisbon",
    }
    with Memory(config={"sound": {"enabled": False}}, device="cpu") as memory:
        memory.add_many(Turn(text, at=at) for at, text in history)
        answers = [answer.text for answer in memory.ask_many(expected, now="2024-05-01")]
    given = zip(expected.items(), answers, strict=True)
    assert {question: text for (question, start), text in given if not text.startswith(start)} == {}


def test_an_indirect_change_closes_a_fact_and_answers_follow_the_time_asked():
    history = [
        ("2023-02-01", "I live in Bristol, near the harbour."),
        ("2023-03-01", "My sister lives in Glasgow."),
        ("2023-04-01", "I play the cello on Thursdays."),
        ("2024-06-01", "The new flat in Leeds is noisy."),
    ]
    with Memory(config={"sound": {"enabled": False}}, device="cpu") as memory:
        memory.add_many(Turn(text, at=at, id=at) for at, text in reversed(history))
        assert memory.consolidate().closed == 1
        assert [fact.closed_by for fact in memory.fact_history("2023-02-01")] == ["2024-06-01", None]
        assert "Bristol" in memory.ask("Where do I live?", as_of="2024-01-01").text
        assert "Leeds" in memory.ask("Where do I live?").text
        assert {"Bristol", "Glasgow", "Leeds"} <= {node.name for node in memory.graph("place")}

        other = memory.for_namespace("unconsolidated")
        said = ["I love olives.", "I'm allergic to peanuts.", "I hate olives.", "I'm allergic to shellfish."]
        other.add_many(Turn(text, at=f"202{year}-01-01") for year, text in enumerate(said))
        answer = other.ask("Do I like olives?")
        assert answer.text == "No" and "2022-01-01" in answer.notes[0]
        assert {fact.text for fact in other.context("What should I cook tonight?").profile} == {*said[1:]}
        assert other.context("ok, thanks").text == ""
        assert {"peanuts", "shellfish"} == {*other.ask("What am I allergic to?").text.split(", ")}


def test_only_statements_that_clash_outdate_each_other():
    history = [
        "My tattoo stands for patience and luck.",
        "The door code is 1942.",
        "I sewed a flag for the boat. It stands for courage at sea.",
        "The door code is 6610.",
    ]
    with Memory(config={"sound": {"enabled": False}}, device="cpu") as memory:
        memory.add_many(Turn(text, at=f"2024-0{month}-01") for month, text in enumerate(history, 1))
        assert "no longer true" not in memory.context("What does my tattoo mean?").text
        assert memory.ask("What is the door code?").text == "6610"
        assert memory.consolidate().closed == 1

        moved = memory.for_namespace("moved")
        moved.add("I live in Leeds.", at="2023-01-10")
        moved.add("We finally moved to Bristol last week.", at="2023-09-01")
        assert moved.ask("Where do I live?").text == "Bristol"

        news = [
            "My friend Tom got a new job at Siemens.",
            "We adopted a dog named Rufus.",
            "I've pulled out of the Berlin marathon.",
            "Tom sold his car.",
            "Rufus died yesterday.",
            "I cancelled the Oslo trip.",
        ]
        other = memory.for_namespace("news")
        other.add_many(Turn(text, at=f"2024-0{month}-10") for month, text in enumerate(news, 1))
        other.consolidate()
        assert [fact.text for fact in other.facts(overlapping=(None, None)) if fact.valid_to] == [news[1]]


def test_later_remarks_on_a_subject_do_not_displace_its_answer():
    history = [
        "My favourite style of dance is contemporary.",
        "Dancing brings me so much joy.",
        "I love to dance after a hard day.",
        "Dance is how I express myself.",
        "I have been dancing a lot this week.",
        "I am so passionate about dance.",
        "Dance keeps me going.",
    ]
    with Memory(config={"sound": {"enabled": False}}, device="cpu") as memory:
        memory.add_many(Turn(text, at=f"2024-0{month}-01", speaker="Ana") for month, text in enumerate(history, 1))
        memory.consolidate()
        assert memory.recall("What is Ana's favourite style of dance?")[0].record.text == history[0]
