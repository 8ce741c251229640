"""Tiers, summaries, feedback and links between memories that are used together."""

import math
import threading
from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omnimem import Turn
from omnimem.knowledge.usage import strength
from support.ledger import picture

NOW = date(2025, 1, 1)
DAY = 86_400


def days_ago(days):
    return NOW - timedelta(days=days)


def note(id, days, importance=0):
    return Turn(f"The kiln held batch {id}.", at=days_ago(days), id=id, metadata={"importance": importance})


def test_tiers_follow_age_and_score_and_a_dry_run_changes_nothing(memory):
    memory.add_many([note("new", 6), note("week", 8), note("old", 100), note("pinned", 400), note("used", 100, 1)])
    memory.pin("pinned")
    memory.feedback("used", True, now=NOW)
    assert memory.retention("new", now=NOW + timedelta(days=0)).score == pytest.approx(0.361, abs=0.001)
    assert memory.consolidate(now=NOW, dry_run=True).moves.keys() == {"week", "old", "used"}
    assert memory.retention("old").tier == "short" and memory.facts() == []
    assert memory.consolidate(now=NOW).moves == {"week": "mid", "old": "long", "used": "mid"}

    memory.restore("old", now=NOW), memory.pin("pinned", False)
    assert memory.consolidate(now=NOW).moves == {"pinned": "long"}
    assert "old" not in [id for one in memory.episodes(level=2) for id in one.turns]


def test_a_year_shrinks_to_summaries_and_a_specific_question_finds_the_original(open_memory):
    often, once = open_memory("often"), open_memory("once")
    for memory in (often, once):
        memory.add_many(note(f"number{days}", days) for days in range(0, 365, 3))
    for days in (200, 100, 0):
        often.consolidate(now=days_ago(days))
    report = once.consolidate(now=NOW)
    assert report.active < len(once) / 2 and len(once) == 122
    for level in (1, 2, 3):
        assert once.episodes(999, level=level) == often.episodes(999, level=level) != []
    assert once.retention("number300").tier == "long"
    assert once.recall("What about number300?")[0].record.id == once.search("number300")[0].record.id == "number300"


def test_an_archived_turn_ranks_below_its_equal(memory):
    memory.add_many(Turn("Pottery class", at="2020-01-01", session=id, id=id) for id in ("kept", "aged"))
    memory.pin("kept")
    assert memory.search("pottery")[0].record.id == "aged"
    memory.consolidate()
    assert memory.search("pottery")[0].record.id == memory.recall("Was there pottery?")[0].record.id == "kept"


def test_feedback_teaches_one_namespace_what_to_favour(open_memory):
    ana, bo, fixed = open_memory("ana"), open_memory("bo"), open_memory("ana", knowledge={"learning": False})
    for memory in (ana, bo):
        memory.add_many(
            [
                note("vital", 170, 1),
                note("fresh", 1),
                *(note(f"v{n}", 160, 1) for n in range(5)),
                *(note(f"f{n}", 2) for n in range(5)),
            ]
        )
    for n in range(5):
        ana.feedback(f"v{n}", True, now=NOW), ana.feedback(f"f{n}", False, now=NOW)

    def order(memory):
        return [hit.record.id for hit in memory.recall("kiln", k=20, now=NOW) if hit.record.id in ("vital", "fresh")]

    assert order(ana) == ["vital", "fresh"] and order(bo) == order(fixed) == ["fresh", "vital"]
    assert ana.retention("vital", now=NOW).score > bo.retention("vital", now=NOW).score


@pytest.mark.parametrize("learning", [True, False])
def test_use_links_turns_and_changes_no_result_until_a_consolidation(open_memory, learning):
    memory = open_memory(knowledge={"learning": learning, "links": True})
    memory.add_many(
        [Turn("Pottery", [picture("red")], at="2020-01-01", id="one"), Turn("Sailing", at="2021-01-01", id="other")]
    )
    before = memory.search("pottery"), memory.recall("pottery")
    memory.ask("What colour is the pottery?"), memory.context("sailing")
    assert (memory.search("pottery"), memory.recall("pottery")) == before
    assert [one.reasons for one in memory.related("one")] == [["used together"]] * learning
    assert memory.related("one", now=date.today() + timedelta(days=100)) == []
    memory.consolidate()
    assert len(memory.recall("pottery")) == 1 + learning
    memory.forget("other")
    assert memory.related("one") == []


def test_a_question_does_not_wait_for_a_writer(memory, open_memory):
    memory.add("Pottery")
    asking = threading.Thread(target=open_memory().context, args=["pottery"])
    with memory._store.locked():
        asking.start()
        asking.join(30)
        assert not asking.is_alive()


@given(st.lists(st.integers(0, 100 * DAY), min_size=1, max_size=20), st.integers(0, 100))
def test_a_link_fades_by_the_time_elapsed_alone(times, days):
    times, now = sorted(times), max(times)
    start, middle, end = (strength(times, now + n * days * DAY) for n in range(3))
    assert 0 < end <= middle <= start <= 10 and middle / start == pytest.approx(end / middle)


def test_use_together_strengthens_a_link_once_an_occasion():
    assert strength([0], 30 * DAY) == strength([0, 60], 30 * DAY) == pytest.approx(0.1 / math.e)
    assert strength([0, 3600], 3600) == pytest.approx(0.12, abs=0.001)


def test_pins_travel_with_an_export(memory, open_memory, tmp_path):
    memory.add_many([note("kept", 400), note("other", 400)])
    memory.pin("kept")
    memory.export(tmp_path / "export")
    (copy := open_memory("copy")).import_from(tmp_path / "export")
    assert copy.consolidate(now=NOW).moves == {"other": "long"} and copy.retention("kept").pinned
