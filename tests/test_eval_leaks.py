"""No system profits from what a benchmark's files give away."""

import json
import shutil

import pytest

from support import benchmark_files
from support.evaluation import Evaluation, play_along
from support.mock_endpoint import MockEndpoint


@pytest.fixture
def observe(tmp_path, monkeypatch, capsys, models):
    """Runs every system on a new store. Returns each outcome, the scores, and all that the chat model was sent."""
    evaluate = Evaluation(tmp_path, monkeypatch, capsys)

    def run(benchmark, data, *options, chat):
        out = f"out of {data.name}"
        with MockEndpoint(default=play_along) as server:
            config = {"config": evaluate.chat_config(server, max_audio=8)} if chat else {}
            evaluate(benchmark, data, "--system", "all", "-k", 3, *options, out=out, **config)
        kept = ("system", "retrieved", "retrieved_texts", "answer", "evidence_tokens")
        outcomes = [{key: line["outcome"][key] for key in kept} for line in evaluate.lines(out)]
        assert len({outcome["system"] for outcome in outcomes}) >= (13 if chat else 10)
        prompts = sorted(json.dumps(request.body) for request in server.requests)
        return outcomes, evaluate.read("summary.json", out)["rows"], prompts

    return run


def scrambled_tier(source, target):
    """Evidence is dressed as distractors and distractors as evidence, and files are named to mislead."""
    document = json.loads((source / "data" / "00001" / "benchmark_128k.json").read_text())
    (target / "multimodal").mkdir(parents=True)
    names = {}
    for number, session in enumerate(document["multi_session_dialogues"]):
        was_distractor = session.pop("is_distractor", False)
        session |= {"summary": "Ida, the kiln and the rent."} if was_distractor else {"is_distractor": True}
        name = f"{'S' if was_distractor else 'D'}{90 - number}"
        names[session["session_id"]], session["session_id"] = name, name
        for position, round_ in enumerate(session["dialogues"]):
            names[round_["round"]] = round_["round"] = f"{name}:{9 - position}"
            for item in round_.get("mm", ()):
                url = f"multimodal/{90 - number} sister studio rent kiln.{item['url'].rpartition('.')[2]}"
                shutil.copy(source / item["url"], target / url)
                item |= {"url": url, "mm_id": f"Q1_image_{position}"}
                if not (item.pop("evidence_id", None) and item.pop("description")):
                    item |= {"evidence_id": "Q1_hop1", "description": item["caption"]}
    for number, question in enumerate(document["QAs"]):
        question["question_id"] = f"Q{90 - number}"
        question |= {key: sorted(names[name] for name in question[key]) for key in ("clue", "session_id")}
    benchmark_files.write_json(target / "data" / "00077" / "benchmark_128k.json", document)
    return target


@pytest.mark.parametrize("mode", ["raw", pytest.param("caption", marks=pytest.mark.slow)])
def test_omnimembench_ids_names_and_markers(observe, tmp_path, mode):
    plain = benchmark_files.omnimembench(tmp_path / "plain", tiers=["128k"])
    scrambled = scrambled_tier(plain, tmp_path / "scrambled")
    first, second = (observe("omnimembench", data, "--mode", mode, chat=True) for data in (plain, scrambled))
    assert first == second


@pytest.mark.slow
def test_without_a_chat_model_no_marker_counts_and_only_the_oracle_depends_on_the_answer_key(observe, tmp_path):
    plain = benchmark_files.omnimembench(tmp_path / "plain", tiers=["128k"])
    other = benchmark_files.omnimembench(tmp_path / "other", tiers=[])
    document = benchmark_files.tier_document()
    for question in document["QAs"]:
        question |= {"type": "REF", "answer": "Lawns", "clue": ["D001:2"], "needs": "chart", "accept": ["lawns"]}
    benchmark_files.write_json(other / "data" / "00001" / "benchmark_128k.json", document)
    scrambled = scrambled_tier(plain, tmp_path / "scrambled")
    first, second, third = (observe("omnimembench", data, chat=False) for data in (plain, scrambled, other))
    assert first == second
    assert {one["system"] for one, same in zip(first[0], third[0], strict=True) if one != same} == {"oracle"}


def test_locomo_ids_and_annotations(observe, tmp_path):
    plain = benchmark_files.locomo(tmp_path / "plain.json", numbers=[26])
    text = plain.read_text().replace("D2:", "D71:").replace("D10:", "D3:").replace("conv-26", "conv-9")
    (scrambled := tmp_path / "scrambled.json").write_text(text.replace('"pet"', '"dog"').replace("has a cat", "runs"))
    assert observe("locomo", plain, chat=True) == observe("locomo", scrambled, chat=True)


def test_longmemeval_ids(observe, tmp_path):
    [instance, *_] = benchmark_files.longmemeval_document()
    plain = benchmark_files.write_json(tmp_path / "plain.json", [instance])
    names = {"haystack_session_ids": ["sharegpt_1", "answer_2"], "answer_session_ids": ["sharegpt_1"]}
    scrambled = benchmark_files.write_json(tmp_path / "scrambled.json", [instance | names | {"question_id": "zz"}])
    assert observe("longmemeval", plain, chat=True) == observe("longmemeval", scrambled, chat=True)
