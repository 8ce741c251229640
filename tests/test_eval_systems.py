"""What each system recalls, and what it shows its model."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from omnimem import InputError
from support import benchmark_files
from support.evaluation import Evaluation, play_along, systems
from support.make import recording
from support.mock_endpoint import MockEndpoint

BOWL, RENT, LEEDS, KETTLE, KAYAK, RAISED = "s001.01", "s001.02", "s003.01", "s003.02", "s004.01", "s004.02"
LONG = ("long-omni", "long-vl", "long-text")


@pytest.fixture
def evaluate(tmp_path, monkeypatch, capsys, models):
    return Evaluation(tmp_path, monkeypatch, capsys)


@pytest.fixture
def data(tmp_path):
    root = benchmark_files.omnimembench(tmp_path / "data", tiers=["128k"])
    recording(root / "multimodal" / "kettle.flac", [("cherry", 1)])
    return root


@pytest.fixture
def recall(evaluate, data):
    """The turns that each system recalls for each of some questions."""

    def run(questions, names, *options, **settings):
        document = benchmark_files.tier_document()
        document["QAs"] = [{"question_id": text, "type": "SH", "question": text, "answer": "-"} for text in questions]
        benchmark_files.write_json(data / "data" / "00001" / "benchmark_128k.json", document)
        evaluate("omnimembench", data, "--no-answers", *systems(*names), *options, **settings)
        return {key: outcome["retrieved"] for key, outcome in evaluate.outcomes().items()}

    return run


def test_all_systems_run_or_say_why_not(evaluate, data):
    printed = evaluate("omnimembench", data, "--system", "all", "-k", 2).out
    outcomes, run = evaluate.outcomes(), evaluate.read("run.json")
    assert run["not_run"].keys() - {"mem0"} == set(LONG)
    assert "long-vl: not run. It needs a long-context model" in printed
    assert "Importance is constant" in printed and "Routed by the reader model" in printed
    assert len(outcomes) == 8 * (14 - len(run["not_run"]))
    assert all(len(one["retrieved"] or ()) <= 2 and one["answer"] for one in outcomes.values())
    assert outcomes["window", "Q1"]["retrieved"] == [RAISED, KAYAK]
    assert set(outcomes["oracle", "Q2"]["retrieved"]) == {LEEDS, KAYAK}
    assert outcomes["oracle", "Q7"]["retrieved"] == []
    assert (outcomes["none", "Q1"]["retrieved"], outcomes["none", "Q1"]["answer"]) == (None, "Not mentioned.")


def test_text_baselines_read_transcripts_and_only_multimodal_ones_see(recall):
    found = recall(["cherry", "blue"], ["bm25", "naive-rag", "multimodal-rag", "graph-walk"], "-k", 1)
    assert found["bm25", "cherry"] == found["naive-rag", "cherry"] == [KETTLE]
    assert found["multimodal-rag", "blue"] == found["graph-walk", "blue"] == [BOWL]
    assert found["bm25", "blue"] == [] and found["naive-rag", "blue"] != [BOWL]


def test_text_baselines_read_supplied_captions(recall):
    found = recall(["blue"], ["bm25", "naive-rag"], "-k", 1, "--mode", "caption")
    assert list(found.values()) == [[BOWL], [BOWL]]


def test_baselines_encode_no_turn_again(recall, models):
    recall(["rent"], ["window"])
    models.batches.clear()
    recall(["rent"], ["all"])
    assert not models.batches["passages"] and not models.batches["frames"]


def test_routing_by_the_chat_model(recall, evaluate):
    with MockEndpoint(default=play_along) as server:
        questions = ["the kayak", "the bowl", "the wheel", "Leeds"]
        found = recall(questions, ["universal-rag"], config=evaluate.chat_config(server))
    kayak, bowl, wheel, leeds = found.values()
    assert (kayak, bowl, wheel, leeds[0]) == ([KAYAK], [BOWL, "s002.01"], [], LEEDS)


def test_generative_agents_weigh_similarity_then_importance_then_recency(recall, evaluate):
    with MockEndpoint(default=play_along) as server:
        found = recall(["Leeds"], ["generative-agents"], "-k", 4, config=evaluate.chat_config(server))
    assert found["generative-agents", "Leeds"] == [LEEDS, RAISED, RENT, KAYAK]


def test_the_walk_ranks_only_what_it_reaches(evaluate, tmp_path):
    conversation = benchmark_files.locomo_conversation()
    conversation["session_2"] = [
        {"speaker": "Ana", "dia_id": f"D2:{n}", "text": f"topic{n // 4} filler{n // 4}"} for n in range(80)
    ]
    conversation["qa"] = [{"question": "topic9", "answer": "-", "evidence": [], "category": 4}]
    path = benchmark_files.write_json(tmp_path / "26.json", conversation)
    evaluate("locomo", path, "--no-answers", "--system", "graph-walk", "-k", 80)
    [outcome] = evaluate.outcomes().values()
    assert all("topic9" in text for text in outcome["retrieved_texts"][:4])
    assert 4 < len(outcome["retrieved"]) < 30


@pytest.mark.parametrize(
    ("name", "pictures", "clips", "written"),
    [("long-omni", 3, 1, []), ("long-vl", 3, 0, ["cherry"]), ("long-text", 0, 0, ["cherry", "A blue bowl."])],
)
def test_long_context_shows_the_whole_history(evaluate, data, name, pictures, clips, written):
    with MockEndpoint(default="Blue") as server:
        config = evaluate.chat_config(server, max_audio=8)
        evaluate("omnimembench", data, "--system", name, "--mode", "caption", config=config)
    request, outcome = server.requests[0], evaluate.outcomes()[name, "Q1"]
    assert (len(server.requests), len(request.images), len(request.clips)) == (8, pictures, clips)
    assert [text for text in ("cherry", "A blue bowl.") if text in request.text] == written
    assert re.search(r"A potter.*2024-03-02.*Kiln day.*450 pounds.*Today is 2024-05-20", request.text, re.DOTALL)
    assert (outcome["answer"], outcome["retrieved"]) == ("Blue", None) and outcome["evidence_tokens"] > 100


def test_long_context_is_not_scored_on_part_of_the_media(evaluate, data):
    with MockEndpoint(default="Blue") as server:
        evaluate("omnimembench", data, *systems("long-omni", "none"), config=evaluate.chat_config(server))
    assert "max_audio" in evaluate.read("run.json")["not_run"]["long-omni"]
    assert sum("Kiln day," in request.text for request in server.requests) == 1
    assert {(system, one["answer"]) for (system, _), one in evaluate.outcomes().items()} == {("none", "Blue")}


@pytest.mark.skipif(not find_spec("mem0"), reason="needs the mem0 extra")
def test_mem0_runs_locally_and_leaves_nothing(recall, evaluate):
    found = recall(["Leeds", " cherry "], ["mem0"])
    assert [ids[0] for ids in found.values()] == [LEEDS, KETTLE]
    assert not sys.modules["mem0.memory.telemetry"].MEM0_TELEMETRY
    assert not list(evaluate.root.glob("out/store/eval/mem0-*"))


def test_mem0_without_its_package(evaluate, data, monkeypatch):
    monkeypatch.setitem(sys.modules, "mem0", None)
    assert "omnimem[mem0]" in evaluate("omnimembench", data, "--system", "mem0", status=1).err


def test_the_adapter_of_the_manual(recall, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[1] / "docs" / "evaluation.md").read_text()
    (tmp_path / "overlap.py").write_text(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    (info := tmp_path / "overlap-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: overlap\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[omnimem.system]\noverlap = overlap:Overlap\n")
    monkeypatch.syspath_prepend(tmp_path)
    found = recall(["my sister moved"], ["overlap", "overlap:Overlap"], "-k", 1)
    assert list(found.values()) == [[LEEDS], [LEEDS]]


class Unruly:
    def __init__(self, history):
        pass

    def recall(self, questions, k):
        return [["nowhere"] if "kayak" in question else [RENT, RENT, BOWL, LEEDS] for question in questions]


def test_an_adapter_is_held_to_k_known_turns(evaluate, data):
    name = f"{__name__}:Unruly"
    assert "'nowhere', which is no turn's id" in evaluate("omnimembench", data, "--system", name, "-k", 2, status=1).err
    assert evaluate.outcomes()[name, "Q1"]["retrieved"] == [RENT, BOWL]
    assert [question for (_, question), one in evaluate.outcomes().items() if one["error"]] == ["Q2"]


@pytest.mark.parametrize(("name", "message"), [("bm52", "Did you mean 'bm25'"), ("no_such:System", "PYTHONPATH")])
def test_an_unknown_system_is_refused_before_any_work(evaluate, data, name, message):
    assert message in evaluate("omnimembench", data, "--system", name, status=1).err
    assert not (evaluate.root / "out").exists()


def test_a_memory_answers_from_the_callers_hits_alone(open_memory, endpoint):
    memory = open_memory(chat={"backend": "openai", "model": "mock", "base_url": endpoint.url})
    for text in ("The kiln is blue", "The cello is red"):
        memory.add(text, at="2024-01-01")
    [kiln], [cello] = memory.search_many(["kiln", "cello"], k=1)
    endpoint.default = "Blue [1]"
    given, declined = memory.ask_many(["What colour is the kiln?"] * 2, hits=[[kiln], []], now="2024-02-01")
    assert (given.text, given.evidence[0].record, declined.abstained) == ("Blue", kiln.record, True)
    assert not any("cello" in request.text for request in endpoint.requests)
    for hit, other in ((kiln, cello), (cello, kiln)):
        text = memory.context("What colour are the kiln and the cello?", hits=[hit]).text
        assert hit.record.text in text and other.record.text not in text
    for hits, message in (([[kiln], []], "one for each"), ([["an id"]], "Hit objects"), ([kiln], "must be a list")):
        with pytest.raises(InputError, match=message):
            memory.ask_many(["Why?"], hits=hits)
    with pytest.raises(InputError, match="one or the other"):
        memory.context("Why?", hits=[kiln], history=[{"role": "user", "content": "Kiln day!"}])
