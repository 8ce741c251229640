"""A run is checked and estimated before it starts, and its files say what kind of result they hold."""

import json
import shutil

import pytest

from omnimem_eval import rubrics
from support import benchmark_files
from support.evaluation import Evaluation, systems
from support.mock_endpoint import MockEndpoint, failure


@pytest.fixture
def tiers(tmp_path, models):
    return benchmark_files.omnimembench(tmp_path / "tiers")


@pytest.fixture
def evaluate(tiers, monkeypatch, capsys):
    return Evaluation(tiers.parent, monkeypatch, capsys)


def sensible(request):
    """Judges by equal words, but finds nothing to say of the wheel."""
    *system, user = (message["content"] for message in request.body["messages"])
    if not system:
        return user.splitlines()[0]
    asked = json.JSONDecoder().raw_decode(user)[0]
    if "wheel" in asked["question"]:
        return "Hard to say."
    if "facts" in asked:
        return json.dumps(dict.fromkeys(asked["facts"], 0))
    if "clues" in asked:
        return json.dumps({"clue_coverage": [1] * len(asked["clues"]), "entry_relevance": [0] * len(asked["entries"])})
    return json.dumps({"score": int(asked["reference"].lower() in asked["answer"].lower())})


def test_all_failed_checks_are_named_with_their_remedies_and_nothing_runs(evaluate, tiers, monkeypatch, models):
    (tiers / "multimodal" / "bowl.jpg").unlink()
    usage = shutil.disk_usage(tiers)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=10**7))
    with MockEndpoint(default='{"score": 1}') as judge, MockEndpoint(default="Which word?") as chat:
        options = ["--preflight", "--judge", "umpire", "--judge-url", judge.url]
        error = evaluate("omnimembench", tiers, *options, config=evaluate.chat_config(chat), status=1).err
        remedies = ["4 checks failed", "rebuild.py --runs 00001", "Make room", "stronger --judge", "larger context"]
        assert [remedy for remedy in remedies if remedy not in error] == []
        judge.script(sensible, sensible, failure(400, "exceeds the available context size"))
        assert "tokens failed" in evaluate("omnimembench", tiers, *options, status=1).err
    assert "Cannot connect" in evaluate("omnimembench", tiers, *options, status=1).err
    assert not any(models.batches.values()) and not (evaluate.root / "out" / "run.json").exists()


def test_the_estimate_takes_off_what_is_done_and_the_files_carry_their_caveats(evaluate, tiers):
    with MockEndpoint(default=sensible) as judge:
        options = [*systems("bm25"), "--tier", "128k", "--judge", "umpire", "--judge-url", judge.url, "--json"]
        both = [*options, "--tier", "256k"]
        whole = json.loads(evaluate("omnimembench", tiers, *both, "--estimate").out)
        assert (whole["image files"]["items"], whole["turns"]["items"], whole["total"]["calls"]) == (2, 18, 30)
        assert not (evaluate.root / "out" / "outcomes.jsonl").exists()
        evaluate("omnimembench", tiers, *options)
        judge.requests.clear()
        [scorers_own] = evaluate.root.glob("out/result_debug/*/*/benchmark_128k/ALL_evaluate_result.json")
        scorers_own.write_text("{}")
        summary = json.loads(evaluate("omnimembench", tiers, *both, "--preflight").out)
    left = evaluate.read("run.json")["passes"][-1]["estimate"]
    assert "image files" not in left and (left["turns"]["items"], left["total"]["calls"]) == (10, 16)
    assert sum(rubrics.GRADE in request.text and "bicycle" in request.text for request in judge.requests) == 2
    assert len(judge.requests) <= 3 + left["total"]["calls"]

    assert [(one["failed_judgments"], one["unparsable_replies"]) for one in summary["tallies"]] == [(1, 5)] * 2
    assert summary["agreement"]["same"]["n"] >= 7
    folder = evaluate.root / "out/result_debug/embedded/bm25_raw/benchmark_256k"
    marked = ["00001/caveats.txt", "00001/00001_evaluate_result.json", "ALL_evaluate_result.json"]
    for path in [*(folder / name for name in marked), evaluate.root / "out/report.html"]:
        words = ("not comparable with published", "8 questions at 256k, where it has 1,312", "2 judgments gave no")
        assert all(some in path.read_text() for some in words)
    scores = json.loads((folder / "ALL_evaluate_result.json").read_text())
    [ours] = [row["scores"] for row in summary["rows"] if (row["tier"], row["group"]) == ("256k", "overall")]
    assert scores["overall_statistics"]["avg_overall_metrics_final"]["LLM_JUDGE"] == ours["llm_judge"]["mean"]
    assert scores["overall_statistics"]["llm_judge_counts"] == {"valid": 7, "failed": 1}
    assert {"Clue_Coverage": 1} in scores["individual_results"][0]["avg_category_metrics_final"]["SH"]
    assert scorers_own.read_text() == "{}"


def test_a_system_that_reads_whole_histories_is_estimated_by_their_length(evaluate, tiers):
    with MockEndpoint(default=lambda request: request.text.splitlines()[0]) as chat:
        options = [*systems("long-text"), "--estimate", "--json"]
        config = evaluate.chat_config(chat)
        short, long = (
            json.loads(evaluate("omnimembench", tiers, *options, "--tier", tier, config=config).out)["total"]
            for tier in ("128k", "256k")
        )
    assert short["calls"] == long["calls"] == 8
    assert long["estimated_prompt_tokens"] == pytest.approx(short["estimated_prompt_tokens"] * 10 / 8, abs=2)


def test_the_official_judge_on_a_sample_is_marked_as_that_and_so_is_its_leniency(evaluate, tiers):
    with MockEndpoint(default='{"score": 1}') as judge:
        options = ["--judge", "zai/GLM-5.2", "--judge-url", judge.url, "--sample", 2, "-k", 3]
        printed = evaluate("omnimembench", tiers, *systems("none"), *options).out
    assert all(words in printed for words in ("omnimem's wording", "--sample 2 --seed 0", "K is 3", "too high"))
    assert "not comparable" not in printed and "1 judgment gave no verdict" in printed  # a grade is no list of nuggets
