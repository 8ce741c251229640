"""The LangGraph store, against LangGraph's own and inside a graph."""

import asyncio
import random
from typing import TypedDict

import pytest
from langgraph.graph import START, StateGraph
from langgraph.store.base import BaseStore, GetOp, PutOp
from langgraph.store.memory import InMemoryStore

from omnimem import Attachment, InputError, MediaError
from omnimem.adapters.langgraph import OmnimemStore
from support.make import photo

NAMESPACES = [("a",), ("a", "b"), ("a", "b", "c"), ("ab",), ("b", "c")]
PREFIXES = [(), ("z",), *NAMESPACES]
FILTERS = [
    None,
    {"n": 1},
    {"n": {"$gt": 0, "$lte": 2}},
    {"n": {"$lt": 2.5}, "text": {"$ne": "cello"}},
    {"n": {"$gte": "2"}},
    {"inner": {"flag": True}},
    {"inner": {"flag": {"$eq": False}}},
    {"tags": ["x"]},
    {"absent": None},
]
ANA = ("users", "ana")


@pytest.fixture
def store(memory):
    return OmnimemStore(memory)


def plain(items):
    return [(item.namespace, item.key, item.value) for item in items if item]


def test_it_behaves_like_the_store_in_memory(store):
    chance, model = random.Random(0), InMemoryStore()

    def operation():
        place = chance.choice(NAMESPACES), chance.choice(["k", "l"])
        value = {
            "text": chance.choice(["cello", "kiln", ""]),
            "n": chance.randrange(4),
            "inner": {"flag": chance.random() < 0.5, "other": None},
            "tags": chance.choice([[], ["x"], ["x", "y"]]),
        }
        put = PutOp(*place, value, index=chance.choice([None, False, ["text"]]))
        return chance.choice([put, put, PutOp(*place, None), GetOp(*place)])

    for _ in range(20):
        ops = [operation() for _ in range(chance.randint(1, 4))]
        assert plain(store.batch(ops)) == plain(model.batch(ops))
        for filter in FILTERS:
            prefix = chance.choice(PREFIXES)
            expected = sorted(plain(model.search(prefix, filter=filter, limit=99)), key=lambda item: item[0])
            assert plain(store.search(prefix, filter=filter, limit=99)) == expected
            assert plain(store.search(prefix, filter=filter, limit=2, offset=1)) == expected[1:3]
        ranked = store.search(prefix, query="cello", filter=(filter := chance.choice(FILTERS)), limit=99)
        assert sorted(plain(ranked), key=repr) == sorted(plain(model.search(prefix, filter=filter, limit=99)), key=repr)
        choice = {
            "prefix": chance.choice([None, ("a",), ("*", "b")]),
            "suffix": chance.choice([None, ("c",)]),
            "max_depth": chance.choice([None, 1, 2]),
        }
        occupied = InMemoryStore()  # the model also lists namespaces that were only read, or emptied
        occupied.batch(PutOp(item.namespace, item.key, {}) for item in model.search((), limit=99))
        assert store.list_namespaces(**choice) == occupied.list_namespaces(**choice)


def test_a_key_outlives_its_forgotten_ids(store, memory):
    for number in range(6):
        store.put(ANA, "k", {"n": number})
        assert OmnimemStore(memory).get(ANA, "k").value == {"n": number}
        [record] = memory.list()
        memory.forget(record.id) if number % 2 else store.delete(ANA, "k")
        assert (store.get(ANA, "k"), store.list_namespaces(), len(memory)) == (None, [], 0)


def test_an_overwrite_keeps_the_time_of_creation(store):
    store.put(ANA, "k", {})
    first = store.get(ANA, "k")
    store.put(ANA, "k", {"text": "cello"})
    second = store.get(ANA, "k")
    assert first.updated_at == first.created_at == second.created_at < second.updated_at


def test_a_query_ranks_what_is_indexed_under_the_prefix(store, memory):
    memory.add("A cello that is no item")
    store.put(("users", "bo"), "other", {"text": "cello"})
    store.put(ANA, "hidden", {"text": "cello"}, index=False)
    store.put(ANA, "field", {"text": "cello", "title": "kiln"}, index=["title"])
    store.put(ANA, "near", {"text": "cello lessons every week", "n": 1})
    store.put(ANA, "best", {"text": "cello"})
    found = store.search(ANA, query="cello")
    assert [(item.key, item.score is not None) for item in found] == [
        ("best", True),
        ("near", True),
        ("hidden", False),
        ("field", False),
    ]
    [deep] = store.search(ANA, query="cello", filter={"n": {"$gt": 0}}, limit=1)
    assert (deep.key, deep.score is not None) == ("near", True)
    assert OmnimemStore(memory.for_namespace("other")).search((), query="cello") == []
    with pytest.raises(InputError, match="not an operator"):
        store.search(ANA, filter={"n": {"$in": [1]}})


def test_media_are_kept_changed_and_never_taken_from_a_string(store, memory, tmp_path, monkeypatch):
    red, blue = photo(tmp_path / "red.png", "red"), photo(tmp_path / "blue.png", "blue")
    store.put(ANA, "k", {"media": [str(red)]})
    assert (store.get(ANA, "k").value, memory.list()[0].media) == ({"media": [str(red)]}, [])
    store.put(ANA, "k", {"media": [Attachment(red)]})
    store.put(ANA, "k", store.get(ANA, "k").value | {"n": 1})
    for bad, error in [([Attachment(tmp_path / "gone.png")], MediaError), (Attachment(red), InputError)]:
        with pytest.raises(error):
            store.put(ANA, "k", {"media": bad})
    with monkeypatch.context() as patch:  # as if killed before the old record was forgotten
        patch.setattr(memory, "forget", lambda id: None)
        store.put(ANA, "k", {"media": [*store.get(ANA, "k").value["media"], Attachment(blue)]})
    [item] = store.search(ANA, query="red")
    assert item.value == store.get(ANA, "k").value
    assert [one.name for one in item.value["media"]] == ["red.png", "blue.png"]
    store.delete(ANA, "k")
    assert len(memory) == 0


class State(TypedDict):
    said: str
    recalled: list[str]


def test_a_graph_remembers_between_runs_sync_and_async(store):
    def step(state: State, *, store: BaseStore):
        found = store.search(ANA, query=state["said"])
        store.put(ANA, state["said"], {"text": state["said"]})
        return {"recalled": [item.key for item in found if item.score]}

    async def async_step(state: State, *, store: BaseStore):
        found = await store.asearch(ANA, query=state["said"])
        await asyncio.gather(*(store.aput(ANA, "last", {"n": number}) for number in range(3)))
        return {"recalled": [item.key for item in found if item.score]}

    def graph(node):
        return StateGraph(State).add_node("step", node).add_edge(START, "step").compile(store=store)

    assert graph(step).invoke({"said": "cello lessons"})["recalled"] == []
    assert graph(step).invoke({"said": "kiln day"})["recalled"] == []
    assert asyncio.run(graph(async_step).ainvoke({"said": "cello"}))["recalled"] == ["cello lessons"]
    assert len(store.search(ANA)) == 3
