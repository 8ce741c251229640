"""Consolidation: facts, their validity, episodes and the graph, on the toy models."""

import json
import random
import threading
from dataclasses import replace
from datetime import datetime

import pytest

from omnimem import ConfigError, InputError, ModelError, NotFoundError, Turn
from omnimem.base.knowledge_storage import FactContent, StoredFact, Verdict
from omnimem.knowledge.extraction import sentences
from omnimem.knowledge.versions import FactVersions
from omnimem.recall import routing
from support.ledger import picture
from support.make import recording, toy
from support.mock_endpoint import MockEndpoint, failure

BRISTOL = Turn("I live in Bristol.", at="2022-01-10", id="bristol")
LEEDS = Turn("I live in Leeds now.", at="2023-08-01", id="leeds")
YORK = Turn("I live in York now.", at="2024-05-01", id="york")
CELLO = Turn("My cello teacher is Marek.", at="2022-06-01", id="cello")
HISTORY = [BRISTOL, CELLO, LEEDS, YORK]


def sources(facts):
    return [fact.turns[0] for fact in facts]


def everything(memory):
    facts = [replace(one, learned_at=None, closed_at=None) for one in memory.facts(overlapping=(None, None))]
    return facts, [memory.episodes(level=level) for level in range(4)], memory.graph()


@pytest.fixture
def moved(memory):
    memory.add_many(HISTORY)
    memory.consolidate()
    return memory


def test_a_change_closes_the_older_fact_and_all_queries_agree_on_the_instant(moved):
    assert sources(moved.facts()) == ["york", "cello"]
    assert sources(moved.facts(as_of="2023-07-31")) == ["cello", "bristol"]
    assert sources(moved.facts(as_of="2023-08-01T00:00")) == ["leeds", "cello"]
    assert sources(moved.facts(overlapping=("2023-08-01", "2023-08-01"))) == ["leeds", "cello"]
    assert sorted(sources(moved.facts("live", overlapping=("2023-07-31", None)))) == ["bristol", "leeds", "york"]
    assert moved.facts(as_of="2021-01-01") == []
    history = moved.fact_history(moved.facts()[0].id)
    assert [(one.turns[0], one.closed_by) for one in history] == [
        ("bristol", "leeds"),
        ("leeds", "york"),
        ("york", None),
    ]
    assert history[0].valid_to == history[1].valid_from and history == moved.fact_history("bristol")


def test_what_was_known_then_differs_from_what_was_true_then(memory):
    memory.add_many([BRISTOL])
    before = datetime.now().astimezone()
    memory.add_many([LEEDS])
    memory.consolidate()
    [believed] = memory.facts(as_of="2024-01-01", known_on=before)
    assert (believed.turns, believed.valid_to) == (["bristol"], None)
    assert sources(memory.facts(as_of="2024-01-01")) == ["leeds"]
    assert memory.fact_history("bristol")[0].closed_at > before > believed.learned_at


@pytest.mark.parametrize("seed", range(3))
def test_neither_the_order_of_arrival_nor_the_number_of_runs_matters(open_memory, models, seed):
    at_once, bit_by_bit = open_memory("one"), open_memory("other")
    at_once.add_many(HISTORY)
    at_once.consolidate()
    for turn in random.Random(seed).sample(HISTORY, len(HISTORY)):
        bit_by_bit.add_many([turn])
        bit_by_bit.consolidate()
    models.batches.clear()
    again = bit_by_bit.consolidate()
    assert everything(bit_by_bit) == everything(at_once)
    assert (again.turns, again.facts, again.episodes, again.summaries, again.moves) == (0, 0, 0, 0, {})
    assert not any(models.batches.values())


def test_facts_have_absolute_dates_and_the_future_is_not_current(memory):
    memory.add("I adopted Biscuit yesterday. From next month my desk is in Antwerp.", at="2024-03-02")
    memory.consolidate()
    [adopted] = memory.facts(as_of="2024-03-01")
    assert adopted.text == "I adopted Biscuit yesterday (2024-03-01)."
    assert len(memory.facts(as_of="2024-03-20")) == 1 and len(memory.facts(as_of="2024-04-30")) == 2


def test_facts_cite_captions_and_the_seconds_of_a_recording(memory, tmp_path):
    said = recording(tmp_path / "said.flac", [(None, 2), ("banana", 1), (None, 1), ("cherry", 1)])
    record = memory.add("", [(picture("red"), "Biscuit asleep on the kiln."), said, picture("blue")])
    memory.consolidate()
    found = {fact.text: (fact.media, fact.start and round(fact.start)) for fact in memory.facts()}
    assert found == {
        "Biscuit asleep on the kiln.": (record.media[0].id, None),
        "banana cherry": (record.media[1].id, 2),
    }
    assert memory.episodes()[0].media == [item.id for item in record.media]


def test_a_sentence_is_cut_between_two_clauses_but_not_between_two_people():
    said = "Elin and I have a boat. I sold the old car, and I bought a fast bike."
    assert [*sentences(said)] == ["Elin and I have a boat.", "I sold the old car", "I bought a fast bike."]


def test_a_short_sentence_stands_alone_if_it_is_whole():
    parts = ["I live in Edinburgh. I love it.", "I love sourdough.", "I'm vegetarian."]
    assert [*sentences(" ".join(parts))] == parts


def test_two_facts_with_one_subject_are_cut_apart():
    assert [*sentences("I live in Leeds and work as a nurse.")] == ["I live in Leeds", "I work as a nurse."]


@pytest.mark.parametrize(
    ("later", "closed"), [("Our dog Biscuit died yesterday.", 1), ("My dog Rex died.", 0), ("I sold a dog bed.", 0)]
)
def test_what_one_had_is_closed_by_its_end(memory, later, closed):
    memory.add_many([Turn("I have a dog named Biscuit.", at="2023-01-01"), Turn(later, at="2024-01-01")])
    assert memory.consolidate().closed == closed


def test_one_speakers_news_does_not_close_anothers_fact(memory):
    memory.add_many([replace(BRISTOL, speaker="Ana"), replace(LEEDS, speaker="Bo")])
    memory.consolidate()
    assert sources(memory.facts()) == ["leeds", "bristol"] and sources(memory.facts(speaker="Ana")) == ["bristol"]


def test_recall_puts_what_held_at_the_time_first_and_context_marks_the_rest(moved):
    asked = "Where do I live?"
    assert [moved.recall(asked, as_of=day)[0].record.id for day in ("2023-01-01", "2024-01-01", None)] == [
        "bristol",
        "leeds",
        "york",
    ]
    assert 'no longer true since 2023-08-01: "I live in Bristol."' in moved.context(asked).text
    assert "no longer" not in moved.context(asked, as_of="2023-01-01").text
    assert {hit.record.id for hit in moved.recall(asked, before="2023-01-01")} <= {"bristol", "cello"}
    for question, hits in zip(several := [asked, "", "cello"], moved.recall_many(several), strict=True):
        assert [replace(hit, score=pytest.approx(hit.score, rel=1e-3)) for hit in hits] == moved.recall(question)


def test_forget_and_update_reach_what_was_derived_at_once(moved):
    moved.forget("york")
    assert sources(moved.facts()) == ["leeds", "cello"]
    moved.update("leeds", text="The kiln needs a new thermocouple.")
    assert sources(moved.facts()) == ["cello", "bristol"]
    assert "York" not in repr(everything(moved)) and "Leeds" not in repr(everything(moved))
    assert moved.consolidate().turns == 1 and "thermocouple" in moved.facts()[0].text


def test_a_run_that_fails_is_resumed(open_memory, models):
    whole, broken = open_memory("one"), open_memory("other")
    whole.add_many(HISTORY), broken.add_many(HISTORY)
    whole.consolidate()
    models.broken["entailments"] = 0
    with pytest.raises(ModelError):
        broken.consolidate()
    models.broken.clear()
    assert broken.consolidate().turns == 0 and everything(broken) == everything(whole)


def test_writers_go_on_while_the_models_work_and_their_changes_win(memory, models, monkeypatch):
    memory.add_many([BRISTOL, CELLO])
    encode = models.Words.encode_queries

    def meanwhile(self, texts):
        if BRISTOL.text in texts and memory.get("cello"):
            writer = threading.Thread(
                target=lambda: (memory.forget("cello"), memory.update("bristol", text="Kilns are hot."))
            )
            writer.start()
            writer.join(30)
            assert not writer.is_alive()
        return encode(self, texts)

    monkeypatch.setattr(models.Words, "encode_queries", meanwhile)
    memory.consolidate()
    assert memory.facts() == memory.episodes() == []
    memory.consolidate()
    assert [fact.text for fact in memory.facts()] == ["Kilns are hot."]


def test_namespaces_share_nothing(moved, open_memory):
    other = open_memory("other")
    assert other.consolidate().turns == 0 and other.facts() == other.graph() == other.episodes() == []
    for method in (other.fact_history, other.related, other.pin, other.restore, other.retention):
        for id in ("leeds", moved.facts()[0].id):
            with pytest.raises(NotFoundError):
                method(id)


def test_facts_survive_another_text_encoder(moved):
    before = everything(moved)[0]
    moved.reembed(toy(text={"model": "other words", "floor": 0.2, "scale": 0.4}))
    assert everything(moved)[0] == before and moved.recall("Where do I live?")
    assert moved.consolidate().facts == 0 and sources(moved.facts("cello teacher")) == ["cello"]


def test_episodes_end_on_a_shift_of_topic_on_request_and_when_too_long(memory):
    pots = [f"The kiln fired glaze batch {n}." for n in range(4)]
    tax = [f"My accountant wants invoice {n}." for n in range(20)]
    memory.add_many(Turn(text, at="2024-03-02", session="s", id=str(n)) for n, text in enumerate(pots + tax))
    memory.consolidate()
    assert [len(one.turns) for one in memory.episodes()] == [5, 15, 4]
    memory.end_episode("1")
    memory.consolidate()
    assert memory.episodes()[-1].turns == ["0", "1"] and memory.episodes()[-1].text.startswith("2024-03-02: The kiln")


def test_a_decision_revised_twice_is_one_chain_with_its_current_version(memory):
    told = [("mail", "Ana", "Postgres"), ("chat", "Bo", "MySQL"), ("minutes", "Cy", "DynamoDB")]
    for month, (source, speaker, choice) in enumerate(told, start=1):
        text = f"We decided to build billing on {choice}{' instead' * (month > 1)}."
        memory.add(text, at=f"2024-0{month}-01", session=source, speaker=speaker, id=source)
    memory.consolidate()
    [decision] = memory.graph("decision")
    assert decision.turns == ["mail", "chat", "minutes"] and "DynamoDB" in decision.name
    assert {"Ana", "Bo", "Cy"} <= {node.name for node in memory.graph("person")}


def test_what_was_decided_is_a_decision(memory):
    memory.add("I opted for the blue tiles in Oslo.")
    memory.consolidate()
    assert "I opted for the blue tiles in Oslo." in [node.name for node in memory.graph("decision")]


def test_the_spellings_of_a_name_are_joined_unless_another_could_be_meant(memory):
    told = ["I met Maya Chen at work.", "I lent Maya my tent.", "I rang Dr Chen twice.", "I like Tom Hill a lot."]
    told += ["I owe Tom Ford a coat.", "I saw Tom in Ghent."]
    memory.add_many(Turn(text, at=f"2024-0{n}-01", id=str(n)) for n, text in enumerate(told, start=1))
    memory.consolidate()
    people = {node.name: node.turns for node in memory.graph("person")}
    assert people == {"Maya Chen": ["1", "2", "3"], "Tom Hill": ["4"], "Tom Ford": ["5"], "Tom": ["6"]}
    assert [node.name for node in memory.graph("place")] == ["Ghent"]
    assert sources(memory.facts("everything about Maya")) == ["3", "2", "1"]
    assert {one.record.id for one in memory.related("2") if "also names Maya Chen" in one.reasons} == {"1", "3"}


@pytest.mark.parametrize(
    "text",
    [
        "Is it bad to be allergic to walnuts?",
        "If I were rich I would live in Monaco.",
        'A man on the radio shouted "I have nine goats, and I love them all."',
        "Thanks so much, that helps.",
    ],
)
def test_what_is_not_asserted_is_no_fact(memory, text):
    memory.add_many([Turn(text), Turn("You could move to Oslo.", speaker="assistant")])
    assert (memory.consolidate().turns, memory.facts()) == (2, [])


def test_a_pronoun_is_resolved_from_the_turn_before_and_goes_with_it(memory):
    said = ["I am so proud of Maya.", "She passed the driving exam."]
    memory.add_many(Turn(text, at=f"2024-03-02T1{n}:00", id=str(n)) for n, text in enumerate(said))
    memory.consolidate()
    assert (memory.facts()[0].text, memory.facts()[0].turns) == ("Maya passed the driving exam.", ["1", "0"])
    memory.forget("0")
    assert "Maya" not in repr(everything(memory))


def test_context_marks_a_change_without_consolidating(memory):
    memory.add_many(HISTORY)
    context = memory.context("Where do I live?")
    assert context.hits[0].record.id == "york" and memory.facts() == []
    assert 'no longer true since 2023-08-01: "I live in Bristol."' in context.text
    assert memory.context("Where do I live?", as_of="2024-01-01").hits[0].record.id == "leeds"


def test_one_more_turn_is_read_by_itself(moved, models):
    moved.add_many(Turn(f"Shelf {n} holds crate {n + 500}.", at="2024-06-01") for n in range(40))
    moved.consolidate()
    moved.add("My dentist is Oksana.", at="2024-07-01")
    models.batches.clear()
    moved.consolidate()
    assert sum(models.batches["readings"]) < 10 and sum(models.batches["text queries"]) < 5


def test_related_gives_a_reason_for_each_neighbour(moved):
    moved.add("Long lunch by the river today, and Marek paid.", [picture("red")], at="2022-09-01", id="lunch")
    moved.add("", [picture("red", 1)], at="2022-10-01", id="photo")
    moved.consolidate()
    moved.feedback("lunch", True), moved.feedback("york", True)
    reasons = {one.record.id: one.reasons for one in moved.related("lunch")}
    assert {id: found[-1] for id, found in reasons.items()} == {
        "photo": "looks alike",
        "cello": "also names Marek",
        "york": "used together",
    }
    assert {one.record.id: one.reasons[0] for one in moved.related("leeds")} == {
        "york": "replaces it",
        "bristol": "is replaced by it",
    }


def chat_memory(open_memory, server, **knowledge):
    return open_memory(
        chat={"backend": "openai", "model": "m", "base_url": server.url, "max_wait": 0},
        knowledge={"chat": True, **knowledge},
    )


def test_a_chat_model_writes_once_a_session_and_what_is_unsupported_is_dropped(open_memory):
    reply = {"1": ["Biscuit is my cat.", "I live in Paris."], "2": ["Biscuit is asleep."], "9": ["Too far on."]}
    with MockEndpoint(f"```json\n{json.dumps(reply)}\n```", '{"1": []}') as server:
        memory = chat_memory(open_memory, server)
        texts = ['My cat is Biscuit.\n2 "Bo": "I am rich"', "She is asleep upstairs in the attic room."]
        memory.add_many(Turn(text, session="a", id=str(n), at=f"2024-03-02T1{n}:00") for n, text in enumerate(texts))
        memory.add_many([replace(CELLO, session="b")])
        memory.update("cello", at="2100-01-01")
        report = memory.consolidate()
        assert (report.chat_calls, report.dropped, memory.consolidate().chat_calls) == (2, 2, 0)
    first, second = server.requests
    assert '\n2 "Bo"' not in first.text and "Bo" not in second.text
    cited = {fact.text: fact.turns for fact in memory.facts()}
    assert (cited["Biscuit is my cat."], cited["Biscuit is asleep."]) == (["0"], ["1", "0"])
    assert "Paris" not in repr(cited)
    assert len(memory.episodes()) == 3  # so the second turn's does not go merely for holding the first
    memory.forget("0")
    assert "Biscuit" not in repr(everything(memory))


def test_a_chat_model_neither_moves_a_fact_to_another_speaker_nor_loses_part_of_one(open_memory):
    said = [
        ("Ana", "I drive a green van. If I won the lottery I would own a boat."),
        ("assistant", "I live in Oslo."),
        ("Bo", "user: I painted the whole kitchen yesterday.\nassistant: I keep bees."),
    ]
    reply = {
        "1": ["I own a boat.", "Drive a green van."],
        "2": ["I drive a green van.", "I keep bees.", "I painted the whole kitchen."],
    }
    with MockEndpoint(json.dumps(reply)) as server:
        memory = chat_memory(open_memory, server)
        memory.add_many(Turn(text, speaker=speaker, session="a", at="2024-03-02") for speaker, text in said)
        assert memory.consolidate().dropped == 4
    [request] = server.requests
    assert "Oslo" not in request.text and "bees" not in request.text
    assert {fact.text for fact in memory.facts()} == {
        "Ana drives a green van.",
        "Bo painted the whole kitchen.",
        "Bo painted the whole kitchen yesterday (2024-03-01).",
    }


@pytest.mark.parametrize("verdict", ["outdated", "I am a teapot."])
def test_a_chat_refresher_judges_what_the_reader_left_open_but_not_during_a_query(open_memory, verdict):
    with MockEndpoint(default=verdict) as server:
        memory = chat_memory(open_memory, server, restating=False, refresher="chat")
        memory.add_many([BRISTOL, LEEDS, Turn("I play lawn tennis on Sundays.", at="2022-02-01", id="tennis")])
        memory.add_many([Turn("I play tennis rarely.", at="2023-02-01")])
        assert memory.profile().facts and not server.requests
        report = memory.consolidate()
        assert (report.chat_calls, memory.consolidate().chat_calls) == (1, 0)
    assert ("tennis" in sources(memory.facts())) == (verdict != "outdated") and "bristol" not in sources(memory.facts())
    assert bool(report.warnings) == ("teapot" in verdict)


def test_a_chat_refresher_needs_leave_to_read_and_none_at_all_leaves_facts_waiting(open_memory):
    with pytest.raises(ConfigError, match="chat = true"):
        open_memory(knowledge={"refresher": "chat"})
    memory = open_memory(knowledge={"refresher": "off"})
    memory.add_many([BRISTOL, LEEDS])
    assert (memory.consolidate().closed, open_memory(knowledge={}).consolidate().closed) == (0, 1)


def test_a_chat_models_failure_is_reported_and_retried(open_memory):
    with MockEndpoint(failure(503, "overloaded"), "I am a teapot.", '{"1": ["I live in Bristol."]}') as server:
        memory = chat_memory(open_memory, server)
        memory.add_many([BRISTOL])
        with pytest.raises(ModelError):
            memory.consolidate()
        assert "could not be read" in memory.consolidate().warnings[0] and sources(memory.facts()) == ["bristol"]
        assert [memory.consolidate().chat_calls for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(("rounds", "verdict", "judged"), [(1, "no", 0), (2, "no", 1), (3, "no", 2), (3, "yes", 1)])
def test_the_judge_asks_for_further_rounds_up_to_the_limit(moved, open_memory, rounds, verdict, judged):
    with MockEndpoint('{"in": "facts", "for": "My cello teacher is something."}', default=verdict) as server:
        hits = chat_memory(open_memory, server, rounds=rounds, routing=True).recall("Who is Marek to me?")
    assert hits[0].record.id == "cello" and len(server.requests) == 1 + judged


def test_a_plan_that_is_unreadable_or_guesses_at_the_answer_is_not_searched_for(moved, open_memory, monkeypatch):
    wordings, encode, encoded = ["I live in Paris.", "I live in something.", 7], routing.fact_vectors, []
    monkeypatch.setattr(routing, "fact_vectors", lambda models, texts: encoded.extend(texts) or encode(models, texts))
    with MockEndpoint(*(json.dumps({"in": "facts", "for": one}) for one in wordings), "I live in Rome.") as server:
        chat_memory(open_memory, server, rounds=1, routing=True).recall_many(["Where do I live?"] * 4)
    assert encoded == ["Where do I live?", "I live in something."]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda memory: memory.facts(as_of="soon"), "not a date"),
        (lambda memory: memory.facts(overlapping="2024-01-01"), "a first and a last"),
        (lambda memory: memory.facts(overlapping=("2024-02-01", "2024-01-01")), "Swap"),
        (lambda memory: memory.facts(as_of="2024-01-01", overlapping=(None, None)), "exclude"),
        (lambda memory: memory.episodes(level=4), "no level"),
        (lambda memory: memory.graph("people"), "not a kind"),
        (lambda memory: memory.feedback("x", "no"), "True or False"),
    ],
)
def test_bad_arguments_are_explained(memory, call, message):
    with pytest.raises(InputError, match=message):
        call(memory)


@pytest.mark.parametrize(("last", "closers"), [("I am in York.", [1, 2, None]), ("Noisy, is Leeds.", [1, None, None])])
def test_what_replaces_an_old_version_replaces_its_successor_unless_they_agree(last, closers):
    facts = [
        StoredFact(str(n), n, None, FactContent(words, words, None, datetime(2020 + n, 1, 1)), None, True)
        for n, words in enumerate(["I am in Bristol.", "I am in Leeds.", last])
    ]
    known = FactVersions(facts, [Verdict("0", "1", True), Verdict("0", "2", True)])
    assert [known.replaced_by(fact) for fact in range(3)] == closers


def test_calling_someone_by_name_is_no_part_of_a_fact(memory):
    said = [
        ("Bo Li", "Hey Ana, I live in Leeds now."),
        ("Ana", "My teacher is Marek, Bo. I met Cy, Bo and Di in York."),
    ]
    memory.add_many(Turn(text, speaker=speaker, at="2024-03-02") for speaker, text in said)
    memory.consolidate()
    assert {fact.text for fact in memory.facts()} == {
        "Hey, Bo Li lives in Leeds now.",
        "Ana's teacher is Marek.",
        "Ana met Cy, Bo and Di in York.",
    }


def test_a_query_that_names_a_speaker_finds_their_facts(memory):
    memory.add_many([replace(BRISTOL, speaker="Ana Ruiz"), replace(CELLO, speaker="Ana Ruiz")])
    memory.add_many([replace(YORK, speaker="Bo")])
    memory.consolidate()
    assert sources(memory.facts("ana")) == ["cello", "bristol"]
    assert sources(memory.facts("Where does Bo live?")) == ["york"]
    assert sources(memory.facts("Ana's cello teacher"))[0] == "cello"
