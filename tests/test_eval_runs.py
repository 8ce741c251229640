"""Runs resume, split, cache and merge without mixing unlike outcomes."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pytest

from omnimem.protocols import Picture, Prompt, Reply
from omnimem_eval.calls import Cache, Calls
from omnimem_eval.cases import Selection
from support import benchmark_files
from support.evaluation import Evaluation, systems
from support.make import photo
from support.mock_endpoint import MockEndpoint, failure

BM25 = systems("bm25")


@pytest.fixture
def evaluate(tmp_path, monkeypatch, capsys, models):
    return Evaluation(tmp_path, monkeypatch, capsys)


@pytest.fixture
def tiers(tmp_path):
    return benchmark_files.omnimembench(tmp_path / "tiers")


@pytest.fixture
def locomo(tmp_path):
    return benchmark_files.locomo(tmp_path / "locomo.json", numbers=[26])


def test_a_run_records_itself_and_leaves_the_users_store_alone(evaluate, tiers):
    output = evaluate("omnimembench", tiers, "--tier", "256K", "--tier", "128k", "--json")
    printed, run = json.loads(output.out), evaluate.read("run.json")
    assert [(one["tier"], one["questions"]) for one in printed["tallies"]] == [("128k", 8), ("256k", 8)]
    assert run["config"]["text"]["model"] == "words" and run["versions"]["omnimem"]
    assert run["tokens"]["evidence"]["omnimem"]["mean"] > 0 and run["tokens"]["models"]["text"]["calls"] > 0
    assert run["time"]["seconds"].keys() == {"indexing", "omnimem"}
    assert len(list(evaluate.root.glob("out/result_debug/embedded/omnimem_raw/*/00001/00001_results.json"))) == 2
    assert (evaluate.root / "out" / "report.html").is_file() and "report.html" in output.err
    assert not (evaluate.root / "store").exists()


def test_questions_share_batches_and_namespaces_share_models(evaluate, tmp_path, models, monkeypatch):
    built = []
    monkeypatch.setattr(models.Words, "__init__", _counting(models.Words.__init__, built))
    data = benchmark_files.locomo(tmp_path / "locomo.json", numbers=[26, 30])
    evaluate("locomo", data, "--system", "naive-rag", "--no-answers", "--no-cache", "--batch", 3)
    assert ([size for size in models.batches["text queries"] if size > 1], len(built)) == ([3, 2, 3, 2], 1)
    assert not models.batches["prompts"] and not list(tmp_path.glob("out/store/eval/calls*"))


def _counting(build, built):
    def counted(self, *arguments, **options):
        built.append(self.__class__)
        build(self, *arguments, **options)

    return counted


def test_a_run_resumes_after_a_torn_line(evaluate, locomo):
    first = evaluate("locomo", locomo, *BM25, "--json").out
    path = evaluate.root / "out" / "outcomes.jsonl"
    torn = path.read_bytes()[:-40]
    path.write_bytes(torn)
    second = evaluate("locomo", locomo, *BM25, "--json")
    assert "Line 5" in second.err and json.loads(second.out)["rows"] == json.loads(first)["rows"]
    resumed = path.read_bytes()
    assert resumed.startswith(torn) and len(resumed.splitlines()) == 6
    evaluate("locomo", locomo, *BM25)
    assert path.read_bytes() == resumed


class Interrupted:
    def __init__(self, history):
        pass

    def recall(self, questions, k):
        if "animals" in questions[0]:
            raise KeyboardInterrupt
        return [[] for _ in questions]


def test_an_interrupted_run_can_be_reported(evaluate, locomo):
    evaluate("locomo", locomo, "--system", f"{__name__}:Interrupted", "--batch", 2, status=130)
    assert "2 of 5 questions" in evaluate.omnimem("eval", "report", evaluate.root / "out").err


def test_a_failing_question_is_an_error_that_is_retried(evaluate, locomo):
    def reply(request):
        return failure(403, "forbidden") if "Bo adopt" in request.text else "A cat [1]"

    with MockEndpoint(default=reply) as server:
        config = evaluate.chat_config(server)
        assert "1 question failed" in evaluate("locomo", locomo, *BM25, config=config, status=1).err
        assert [one["answer"] for one in evaluate.outcomes().values()] == ["A cat"] * 4 + [None]
        server.default = "A dog [1]"
        evaluate("locomo", locomo, *BM25, config=evaluate.chat_config(server, timeout=5.0))
    assert [one["answer"] for one in evaluate.outcomes().values()] == ["A cat"] * 4 + ["A dog"]


class Stillborn:
    def __init__(self, history):
        raise KeyError("oops")


def test_a_system_that_cannot_start_stops_no_other(evaluate, locomo):
    error = evaluate("locomo", locomo, *systems(f"{__name__}:Stillborn", "bm25"), status=1).err
    assert "5 questions failed" in error and "KeyError: 'oops'" in error
    assert sum(one["error"] is None for one in evaluate.outcomes().values()) == 5


@pytest.mark.parametrize("change", [["-k", 3], ["--no-answers"], ["--sample", 2]])
def test_other_settings_are_refused(evaluate, locomo, change):
    evaluate("locomo", locomo, *BM25)
    before = evaluate.read("run.json")
    assert "other settings" in evaluate("locomo", locomo, *BM25, *change, status=1).err
    assert evaluate.read("run.json") == before
    evaluate("locomo", locomo, *BM25, *change, out="other")
    folders = [evaluate.root / "out", evaluate.root / "other"]
    assert "different settings" in evaluate.omnimem("eval", "report", *folders, status=1).err


def test_another_config_is_refused(evaluate, locomo):
    evaluate("locomo", locomo, *BM25)
    with MockEndpoint() as server:
        assert "config.chat" in evaluate("locomo", locomo, *BM25, config=evaluate.chat_config(server), status=1).err


def test_a_changed_question_is_asked_again(evaluate, locomo):
    evaluate("locomo", locomo, *BM25)
    locomo.write_text(locomo.read_text().replace("Which pets", "What pets"))
    printed = json.loads(evaluate("locomo", locomo, *BM25, "--json").out)
    assert (len(evaluate.lines()), printed["tallies"][0]["questions"]) == (6, 5)


def test_media_that_cannot_be_read_stop_a_run_and_make_new_outcomes_when_they_turn_up(evaluate, tiers):
    (tiers / "multimodal" / "bowl.jpg").write_text("no picture")
    assert "bowl.jpg" in evaluate("omnimembench", tiers, *BM25, status=1).err
    (tiers / "multimodal" / "bowl.jpg").unlink()
    assert "rebuild.py --runs 00001" in evaluate("omnimembench", tiers, *BM25, status=1).err
    assert "1 media file could not be read" in evaluate("omnimembench", tiers, *BM25, "--allow-missing-media").out
    photo(tiers / "multimodal" / "bowl.jpg", "blue")
    assert "could not be read" not in evaluate("omnimembench", tiers, *BM25).out
    assert len(evaluate.lines()) == 16


@pytest.mark.parametrize("outs", [["one", "two"], ["one", "one"]])
def test_shards_merge_into_the_whole(evaluate, tmp_path, outs):
    data = benchmark_files.locomo(tmp_path / "locomo.json", numbers=[26, 30, 41])
    options = [*BM25, "--sample", 12, "--store", tmp_path / "shared"]
    evaluate("locomo", data, *options, out="whole")
    evaluate("locomo", data, *options, "--shard", "1/2", out=outs[0])
    assert {line["case"] for line in evaluate.lines(outs[0])} == {"26", "41"}
    assert "Shard 2/2" in evaluate.omnimem("eval", "report", tmp_path / outs[0]).err
    evaluate("locomo", data, *options, "--shard", "2/2", out=outs[1])
    moved = shutil.move(data, tmp_path / "moved.json")
    folders = [tmp_path / out for out in outs]
    assert "Warning" not in evaluate.omnimem("eval", "report", *folders, "--out", tmp_path / "all", "--data", moved).err
    assert evaluate.read("summary.json", "all")["rows"] == evaluate.read("summary.json", "whole")["rows"]


@pytest.mark.parametrize("shard", ["0/2", "3/2", "half"])
def test_a_wrong_shard(evaluate, locomo, shard):
    assert "like 2/4" in evaluate("locomo", locomo, "--shard", shard, status=1).err


def test_a_sample_is_stratified_seeded_and_the_same_in_every_tier(tmp_path):
    document = benchmark_files.tier_document()
    kinds = ["SH"] * 40 + ["MH"] * 20 + ["SUM"]
    document["QAs"] = [{"type": kind, "question": f"Why {n}?", "answer": "-"} for n, kind in enumerate(kinds)]
    for character, tier in [("00001", "128k"), ("00001", "1m"), ("00002", "128k")]:
        benchmark_files.write_json(tmp_path / "data" / character / f"benchmark_{tier}.json", document)

    def sample(tiers, seed=0):
        arguments = {"data": str(tmp_path), "tiers": tiers, "characters": [], "media": None, "mode": "raw"}
        return [case.questions for case in Selection("omnimembench", arguments, 10, seed).cases()]

    small, large = sample(["128k", "1m"])
    assert [small] == [large] == sample(["1m"]) != sample(["1m"], seed=1)
    assert Counter(question.type for question in small) == {"SH": 6, "MH": 3, "SUM": 1}


def test_paraphrases_replace_every_question(evaluate, tiers, tmp_path):
    texts = {question["question_id"]: "Leeds" for question in benchmark_files.tier_document()["QAs"]}
    path = benchmark_files.write_json(tmp_path / "paraphrases.json", {"00001": texts})
    evaluate("omnimembench", tiers, *BM25, "--paraphrases", path)
    assert [one["retrieved"] for one in evaluate.outcomes().values()] == [["s003.01"]] * 8
    assert "paraphrases" in evaluate("omnimembench", tiers, *BM25, status=1).err
    for content, message in (({"00001": {"Q1": "Leeds"}}, "no paraphrase of question Q2"), ([], "Write it like")):
        benchmark_files.write_json(path, content)
        assert message in evaluate("omnimembench", tiers, "--paraphrases", path, status=1).err


def test_a_second_run_on_the_store_calls_no_model(evaluate, locomo, models):
    options = ["--store", evaluate.root / "shared"]
    with MockEndpoint(default="A cat [1]") as server:
        config = evaluate.chat_config(server)
        evaluate("locomo", locomo, *options, config=config)
        calls = len(server.requests)
        models.batches.clear()
        evaluate("locomo", locomo, *options, config=config, out="again")
        assert len(server.requests) == calls > 0 and not any(models.batches.values())
        evaluate("locomo", locomo, *options, config=evaluate.chat_config(server, model="other"), out="other")
        assert len(server.requests) == 2 * calls
    assert evaluate.read("summary.json", "again")["rows"] == evaluate.read("summary.json")["rows"]
    assert evaluate.read("run.json")["tokens"]["models"]["chat"]["estimated_prompt_tokens"] > 0
    assert evaluate.read("run.json", "again")["tokens"]["models"]["chat"].keys() == {"cached"}


class Echo:
    def __init__(self):
        self.asked = []

    def complete(self, prompts):
        self.asked += prompts
        return [Reply("é", 0.1, finished=False, notes=("a note",)) for _ in prompts]

    def score(self, pairs):
        self.asked += pairs
        return [-np.inf if not passage else len(passage) / 3 for _, passage in pairs]

    def encode_queries(self, texts):
        self.asked += texts
        return np.array([[len(text), 0.1] for text in texts], np.float32)


@dataclass(frozen=True)
class RicherPrompt(Prompt):
    mood: str = ""


@pytest.mark.parametrize(
    ("method", "items"),
    [
        ("complete", [Prompt(["a"]), Prompt(["a"], "b"), Prompt([Picture(b"1")]), Prompt([Picture(b"2")])]),
        ("complete", [RicherPrompt(["a"], mood="calm"), RicherPrompt(["a"], mood="curt")]),
        ("score", [("a", "b"), ("ab", ""), ("a", "bc")]),
        ("encode_queries", ["a", "bb"]),
    ],
)
def test_the_cache_keeps_each_item_exactly(tmp_path, method, items):
    model, expected = Echo(), getattr(Echo(), method)(items * 2)
    for given in (items[:1], items * 2):
        with closing(Cache(tmp_path / "calls.sqlite")) as cache:
            found = getattr(Calls(cache).wrap("any", model, "echo"), method)(given)
    assert model.asked == items
    assert type(found) is type(expected) and np.array_equal(found, expected)


def test_a_finished_run_is_judged_once(evaluate, tmp_path):
    data = benchmark_files.longmemeval(tmp_path / "questions.json")
    evaluate("longmemeval", data, *BM25)
    with MockEndpoint(default="Yes.") as server:
        for _ in range(2):
            judged = evaluate("longmemeval", data, *BM25, "--judge", "umpire", "--judge-url", server.url, "--json")
    assert [request.body["model"] for request in server.requests] == ["umpire"] * 3
    reported = json.loads(evaluate.omnimem("eval", "report", tmp_path / "out", "--json").out)
    assert reported["rows"] == json.loads(judged.out)["rows"] and reported["run"]["judge"] == "umpire"
    assert [list(line["verdicts"].values()) for line in evaluate.lines()[3:]] == [[1.0]] * 3


def test_a_folder_without_a_run(evaluate, tmp_path):
    assert "a run's --out" in evaluate.omnimem("eval", "report", tmp_path, status=1).err


def test_help_loads_nothing_heavy():
    script = (
        "import atexit, sys; from omnimem.cli import main; sys.argv[1:] = ['--help'];"
        "atexit.register(lambda: print({'torch', 'lancedb', 'nltk', 'pydantic'} & sys.modules.keys())); main()"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "Compare memory systems" in printed and printed.endswith("set()\n")


def test_a_broken_command_breaks_no_other(evaluate, tmp_path, monkeypatch):
    (info := tmp_path / "faulty-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: faulty\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[omnimem.command]\nfaulty = faulty_command:app\n")
    (tmp_path / "faulty_command.py").write_text("1 / 0")
    monkeypatch.syspath_prepend(tmp_path)
    assert "faulty" in evaluate.omnimem("--help").out
    assert "locomo" in evaluate.omnimem("eval", "--help").out
    assert "division by zero" in evaluate.omnimem("faulty", "--any", "thing", status=1).err
