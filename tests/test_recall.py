"""Recall finds the turns that a question needs though they share no word with it."""

from datetime import date

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from omnimem import Turn
from omnimem.base.periods import periods
from omnimem.recall.recall import parts
from omnimem.runtime.plugins import build_backend
from support.make import photo

WORDS = "last next on in 999 a years week ago Friday 29 31st February 2023 1900-13-40 of"


def ids(hits):
    return [hit.record.id for hit in hits]


@pytest.fixture
def memory(memory):
    memory.add_many(Turn(f"filler number{n} chatter", at="2023-01-01", session=f"f{n}") for n in range(70))
    return memory


def test_a_reply_is_found_through_its_question_even_between_other_conversations(memory):
    memory.add_many(
        [
            Turn("Which glaze suits porcelain?", at="2024-03-02T10:00", session="a", id="asked"),
            Turn("Buses run late", at="2024-03-02T10:01", session="b", id="elsewhere"),
            Turn("Celadon, always", at="2024-03-02T10:02", session="a", id="reply"),
        ]
    )
    assert ids(memory.search("porcelain glaze")) == ["asked"]
    assert ids(memory.recall("porcelain glaze")) == ["asked", "reply"]


def test_a_name_leads_to_the_next_turn_and_a_common_word_does_not(memory):
    memory.add("Anything stuffed goes to Marek, my upholsterer", at="2024-01-01", id="bridge")
    memory.add("Marek has a kitten", at="2024-02-01", id="far")
    memory.add("Anything else", at="2024-03-01", id="common")
    memory.add("or anything more", at="2024-04-01")
    assert ids(memory.recall("upholsterer's pet"))[:2] == ["bridge", "far"]


@pytest.mark.parametrize(
    "filters",
    [{"speaker": "Ana"}, {"as_of": "2024-01-01T10:00"}, {"where": {"open": True}}, {"before": "2024-01-01T10:00"}],
)
def test_no_neighbour_or_hop_gets_past_a_filter(memory, filters):
    memory.add("Marek, my upholsterer?", at="2024-01-01T10:00", speaker="Ana", metadata={"open": True}, id="seen")
    memory.add("Hidden reply", at="2024-01-01T10:05", speaker="Bo")
    memory.add("Marek has a kitten", at="2024-02-01", speaker="Bo")
    assert len(memory.recall("upholsterer")) == 3
    assert ids(memory.recall("upholsterer", **filters)) == ["seen"]


def test_a_named_speaker_comes_first(memory):
    for day, speaker in enumerate(["Ana Lima", "Bo (he)"], start=1):
        memory.add("Started pottery", at=f"2024-01-0{day}", speaker=speaker, id=speaker)
    assert ids(memory.recall("What is ana's pottery like?"))[0] == "Ana Lima"
    assert ids(memory.recall("Did Bo (he) start pottery?"))[0] == "Bo (he)"
    assert ids(memory.recall("Ana"))[0] == "Ana Lima"


def test_a_turn_is_found_by_the_day_that_it_speaks_of(memory):
    memory.add("Dinner with friends two months ago", at="2024-05-20", id="about March")
    memory.add("Dinner with friends two weeks ago", at="2024-06-20", id="June")
    for find in (memory.search, memory.recall):
        assert ids(find("dinner with friends in March", now="2024-07-01"))[:2] == ["about March", "June"]


def test_a_date_alone_recalls_its_turns(memory):
    memory.add("Bought shoes", at="2024-03-20", id="March")
    memory.add("Bought socks", at="2024-04-20")
    assert ids(memory.recall("And in March?", now="2024-07-01"))[0] == "March"


def test_each_part_of_a_question_gets_a_place(memory, tmp_path):
    memory.add_many(Turn(f"pottery lesson wheel clay {n}", at=f"2024-01-{n + 1:02}") for n in range(8))
    memory.add("", [photo(tmp_path / "a.png", "green")], at="2024-03-01", id="photo")
    question = "How long was it from the pottery lesson with wheel and clay until I sent you something green?"
    assert "photo" in ids(memory.recall(question))


@seed(0)
@given(st.lists(st.text("abc,.?", min_size=1, max_size=4), min_size=1, max_size=200))
def test_parts_are_few_and_are_spans_of_the_question(words):
    question = " ".join(words)
    found = parts(question)
    assert found[0] == question
    assert len(found) <= 9
    assert all(part in question for part in found)


@seed(0)
@given(
    st.lists(st.sampled_from(WORDS.split())),
    st.dates(date(2, 1, 1), date(9998, 12, 31)),
)
def test_any_words_on_any_day_give_sound_periods(words, today):
    assert all(one.first <= one.day <= one.last for one in periods(" ".join(words), today))


class Reranker:
    """Finds related what mentions a drink, and keeps what it has read."""

    def __init__(self):
        self.read = []

    def score(self, pairs):
        self.read += [text for _, text in pairs]
        return [0.0 if "drink" in text else -11.0 for _, text in pairs]


def reranked(open_memory):
    memory, reranker = open_memory(reranker={"enabled": True}), Reranker()
    memory.workspace.models.build_with(
        lambda role, *more: reranker if role == "reranker" else build_backend(role, *more)
    )
    return memory, reranker


@pytest.mark.parametrize(("k", "count"), [(1, 18), (10, 18), (20, 30), (50, 36)])
def test_the_reranker_reads_few_turns_and_none_twice(open_memory, memory, k, count):
    memory, reranker = reranked(open_memory)
    memory.recall("filler chatter", k)
    assert len(reranker.read) == len({*reranker.read}) == count


@pytest.mark.parametrize(
    ("later", "is_read"),
    [
        ("My mornings feel slow.", False),
        ("My mornings feel slow without coffee.", True),
        ("My mornings feel slow now.", True),
        ("My mornings need Lipton.", True),
        ("My mornings need a drink of tea.", True),
    ],
)
def test_only_a_turn_that_could_hold_a_change_is_read_for_one(open_memory, monkeypatch, later, is_read):
    memory, read = reranked(open_memory)[0], []

    def answers(models, asked):
        read.extend(text for text, _ in asked)
        return [("coffee", 0.0)] * len(asked)

    monkeypatch.setattr("omnimem.knowledge.reading.answers", answers)
    memory.add_many([Turn("In the mornings I drink coffee.", at="2023-01-01"), Turn(later, at="2024-01-01")])
    memory.context("What do I drink in the mornings?")
    assert len(read) == 1 + is_read
