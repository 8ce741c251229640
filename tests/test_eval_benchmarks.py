import json
import zipfile
from datetime import date, datetime
from pathlib import Path

import pytest

from omnimem import InputError
from omnimem.sources.tiers import find_histories
from omnimem_eval.benchmarks import BENCHMARKS, locomo, longmemeval, omnimembench
from omnimem_eval.cases import read_cases
from omnimem_eval.types import Outcome, Result
from support import benchmark_files as build


def tier_case(folder, document=None):
    build.write_json(folder / "data/00001/benchmark_128k.json", document or build.tier_document())
    [case] = omnimembench.cases(folder, ["128K"], ["1"], None, "raw")
    return case


def score(benchmark, case, index, answer=None, retrieved=None, error=None, k=10):
    return benchmark.score(case, case.questions[index], Outcome("s", "", retrieved, [], answer, error), k)


def result(case, index, system="mine", answer="x", retrieved=None, error=None):
    question = case.questions[index]
    return Result(case, question, Outcome(system, question.id, retrieved, ["a text"], answer, error), {})


@pytest.mark.parametrize("mode", ["raw", "caption"])
def test_a_case_is_the_history_that_indexing_stores(tmp_path, mode):
    build.omnimembench(tmp_path, characters=("00001", "00002"), media=False)
    cases = omnimembench.cases(tmp_path, ["128k", "256k", "128K"], [], None, mode)
    assert [(case.tier, case.id) for case in cases] == [(t, c) for t in ("128k", "256k") for c in ("00001", "00002")]
    [history] = find_histories(tmp_path, "256k", "2")
    assert (cases[3].namespace, cases[3].turns) == (history.namespace(mode), history.turns(None, mode))
    assert cases[3].now == date(2024, 5, 20)
    assert [case.questions[1].clues for case in cases[1:3]] == [["s003.01", "s004.01"], ["s004.01", "s005.01"]]


def test_a_tier_file_is_scored_on_words_and_ids(tmp_path):
    case = tier_case(tmp_path)
    scores = score(omnimembench, case, 1, "The red one", ["s003.01", "s003.01", "s001.01", "s004.01"], k=3)
    assert (scores["clue_recall"], scores["id_precision"], scores["id_hit_rate"]) == (0.5, 0.5, 1)
    assert (scores["string_match"], scores["em"], scores["f1"]) == (1, 0, pytest.approx(2 / 3))
    assert score(omnimembench, case, 6, retrieved=["s001.01"]) == {"id_recall": 0, "id_precision": 0, "id_hit_rate": 0}
    assert "id_recall" not in score(omnimembench, case, 0, "Blue")
    assert score(omnimembench, case, 0, retrieved=["s001.01"], error="down") == {}


@pytest.mark.parametrize(
    ("index", "answer", "expected"),
    [
        (0, "blue " * 30, 1),
        (0, "blue " * 31, 0),
        (0, "", 0),
        (5, "Yes, she moved to Leeds.", 1),
        (5, "No. Or yes.", 0),
        (5, "Yesterday", 0),
        (6, "Not mentioned.", 1),
        (7, "Leeds " * 250, 0.5),
        (7, "Leeds " * 251, 0),
    ],
)
def test_string_match(tmp_path, index, answer, expected):
    assert score(omnimembench, tier_case(tmp_path), index, answer)["string_match"] == expected


def test_the_real_layout_has_no_string_match_and_may_name_unknown_rounds(tmp_path):
    asked = {"type": "ADV", "question": "?", "answer": "Yes", "full_answer": None, "clue": ["S1:1", "S9:9"]}
    chains = [["text", "image"], ["text"], ["audio", "video"], []]
    questions = [asked | {"evidence_chain": [{"type": kind} for kind in chain]} for chain in chains]
    case = tier_case(tmp_path, build.tier_document() | {"QAs": questions})
    assert [question.modality for question in case.questions] == ["image", "text", "mixed", None]
    assert case.questions[0].clues == ["s001.01"]
    scores = score(omnimembench, case, 0, "Yes", ["s001.01"])
    assert scores["id_recall"] == 0.5
    assert "string_match" not in scores
    [path] = omnimembench.export([result(case, 0)], tmp_path, "llm", "raw")
    assert json.loads(path.read_text())[0]["clue_texts"] == [case.turns[0].text, ""]


@pytest.mark.parametrize(
    ("questions", "message"),
    [
        ([], "has no questions"),
        ([{"answer": "x"}], "'qas', entry 1, 'question': field required"),
        (["x"], "entry 1: must be an object"),
        ([{"question_id": "Q1", "question": "?", "answer": 1}] * 2, "'Q1' more than once"),
    ],
)
def test_bad_questions_are_named(tmp_path, questions, message):
    with pytest.raises(InputError, match=message):
        tier_case(tmp_path, build.tier_document() | {"QAs": questions})


def test_the_official_results_file(tmp_path):
    case = tier_case(tmp_path)
    results = [result(case, 7, retrieved=["s003.01", "s002.01", "s003.01"]), result(case, 0, answer=None, error="down")]
    [path] = omnimembench.export(results, tmp_path, "org/llm", "raw")
    assert path == tmp_path / "result_debug/org_llm/mine_raw/benchmark_128k/00001/00001_results.json"
    summary, failed = json.loads(path.read_text())
    assert datetime.strptime(summary.pop("timestamp"), "%Y-%m-%d %H:%M:%S")
    assert summary.pop("clue_texts")[0] == "user: My sister Ida moved to Leeds.\nassistant: A big step."
    assert summary == {
        "sample_id": "00001",
        "question_id": "SUM_1",
        "session_id": "S2",
        "speaker_a": "user",
        "speaker_b": "assistant",
        "category": "SUM",
        "question": "Sum up Ida's year.",
        "system_answer": "x",
        "original_answer": "Leeds, a red kayak.",
        "full_answer": "",
        "status": "ok",
        "has_retrieval": True,
        "retrieved_ids": ["S2:1", "D001:1"],
        "retrieved_texts": ["a text"],
        "clue": ["S2:1", "S3:1", "S3:2"],
        "nuggets": build.tier_document()["QAs"][7]["nuggets"],
    }
    assert [failed[key] for key in ("status", "system_answer", "nuggets", "has_retrieval")] == [
        "error",
        "",
        None,
        False,
    ]


def test_names_cannot_leave_the_folder_or_overwrite_each_other(tmp_path):
    case = tier_case(tmp_path)
    [path] = omnimembench.export([result(case, 0, "../../x")], tmp_path / "out", "..", "raw")
    assert path.resolve().relative_to(tmp_path / "out").parts[:3] == ("result_debug", "unnamed", "_.._x_raw")
    with pytest.raises(InputError, match="Rename one"):
        omnimembench.export([result(case, 0, "a/b"), result(case, 0, "a:b")], tmp_path, "llm", "raw")


def test_locomo_reads_alike_in_every_layout(tmp_path):
    [case] = locomo.cases(build.locomo(tmp_path / "all.json"), ["conv-26"])
    flat = build.write_json(tmp_path / "flat/26.json", build.locomo_conversation())
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.write(flat, "data/v2/26.json")
        archive.writestr("__MACOSX/data/v2/._26.json", b"\0")
    assert all(locomo.cases(path, []) == [case] for path in (flat, flat.parent, tmp_path / "all.zip"))
    assert (case.namespace, case.now) == ("locomo-26", datetime(2023, 7, 2, 9, 30))
    assert [(turn.id, turn.speaker) for turn in case.turns] == [
        ("s001.01", "Ana"),
        ("s001.02", "Bo"),
        ("s002.01", "Ana"),
    ]
    assert case.turns[0].text == "I got a cat. [shares a photo: a grey cat]"


@pytest.mark.parametrize(
    ("evidence", "clues"),
    [
        (["D2:1 D2:2", "D2:1"], ["s001.01", "s001.02"]),
        (["D", "D:10:1"], ["s002.01"]),
        (["D2:02", "D10:19"], ["s001.02"]),
    ],
)
def test_locomo_evidence_is_repaired(tmp_path, evidence, clues):
    document = build.locomo_conversation()
    document["qa"][0]["evidence"] = evidence
    [case] = locomo.cases(build.write_json(tmp_path / "26.json", document), [])
    assert case.questions[0].clues == clues


def test_locomo_scores_each_category_its_own_way(tmp_path):
    [case] = locomo.cases(build.locomo(tmp_path / "all.json"), ["30"])
    answers = [(0, "dogs, a fish"), (1, "2022."), (2, "Yes"), (3, "big dog"), (4, "It is not mentioned."), (4, "A dog")]
    assert [score(locomo, case, *pair)["f1"] for pair in answers] == pytest.approx([0.5, 1, 1, 2 / 3, 1, 0])
    assert score(locomo, case, 0, retrieved=["s001.01", "s002.01"], k=1) == {"evidence_recall": 0.5}
    assert score(locomo, case, 2, retrieved=["s001.01"]) == {}
    [path] = locomo.export([result(case, 1, retrieved=["s001.02"])], tmp_path, "llm", "raw")
    [row] = json.loads(path.read_text())
    assert (row["sample_id"], row["answer"], row["prediction"], row["retrieved"]) == ("conv-30", 2022, "x", ["D2:2"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"session_2_date_time": "05/08/2023"}, "ambiguous"),
        ({"session_2_date_time": None}, "session_2_date_time"),
        ({"session_2": None, "session_10": []}, "has no turns"),
        ({"session_2": [{"text": "Hi"}]}, "'session_2', entry 1, 'speaker'"),
        ({"qa": [{"question": "?", "category": 1}]}, "has no 'answer'"),
        ({"qa": [{"question": "?", "category": 9}]}, "'category'"),
    ],
)
def test_bad_locomo_files_are_explained(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        locomo.cases(build.write_json(tmp_path / "26.json", build.locomo_conversation() | change), [])


def test_wrong_files_and_choices_are_explained(tmp_path):
    talks, questions = build.locomo(tmp_path / "a.json"), build.longmemeval(tmp_path / "b.json")
    (tmp_path / "c.json").write_text("[{")
    for benchmark, path, chosen, message in [
        (locomo, talks, ["7"], "has: 26, 30"),
        (locomo, questions, [], "this benchmark's"),
        (locomo, tmp_path / "c.json", [], "not valid JSON"),
        (locomo, tmp_path / "absent.json", [], "Cannot read"),
        (longmemeval, questions, ["zz"], "has: ab12"),
        (longmemeval, talks, [], "this benchmark's"),
    ]:
        with pytest.raises(InputError, match=message):
            benchmark.cases(path, chosen)


def test_longmemeval_histories_are_sorted_and_tell_nothing(tmp_path):
    path = build.longmemeval(tmp_path / "s.json")
    cases = longmemeval.cases(path, [])
    assert longmemeval.cases(path, ["ef56_abs"]) == cases[2:]
    assert len({case.namespace for case in cases}) == 3
    assert [turn.id for turn in cases[0].turns] == ["s001.01", "s002.01", "s002.02"]
    assert cases[0].turns[2].text == "user: My pet is a cat.\nassistant: Lovely."
    assert (cases[0].now, cases[1].questions[0].answer) == (datetime(2023, 5, 30, 9, 10), "10")
    visible = repr((cases[2].id, cases[2].namespace, cases[2].turns))
    assert not any(mark in visible for mark in ("answer", "_abs", "sharegpt", "ef56"))


def test_longmemeval_retrieval_and_hypotheses(tmp_path):
    document = build.longmemeval_document()
    *_, user, assistant = document[1]["haystack_sessions"][0]
    user["has_answer"], assistant["has_answer"] = False, True
    plain, told, abstention = longmemeval.cases(build.write_json(tmp_path / "s.json", document), [])
    scores = score(longmemeval, plain, 0, retrieved=["s001.01", "s002.01", "s002.02"], k=2)
    assert (scores["turn_recall_any"], scores["session_recall_all"], scores["session_ndcg_any"]) == (0, 1, 1)
    assert told.questions[0].clues == ["s002.02"]
    assert all(score(longmemeval, case, 0, retrieved=["s002.02"]) == {} for case in (told, abstention))
    results = [result(plain, 0, answer="A\ncat"), result(told, 0, answer=None, error="down")]
    [path] = longmemeval.export(results, tmp_path, "llm", "raw")
    assert path.read_text() == '{"question_id": "ab12", "hypothesis": "A\\ncat"}\n'


def test_longmemeval_roles_are_read_in_any_case_or_refused(tmp_path):
    document = build.longmemeval_document()
    message = document[0]["haystack_sessions"][0][2]
    message["role"] = " User"
    [case] = longmemeval.cases(build.write_json(tmp_path / "s.json", document), ["ab12"])
    assert case.questions[0].source["user_evidence"] == ["s002.02"]
    message["role"] = "human"
    with pytest.raises(InputError, match="entry 3, 'role'"):
        longmemeval.cases(build.write_json(tmp_path / "s.json", document), [])


def test_longmemeval_lists_must_be_parallel(tmp_path):
    document = build.longmemeval_document()
    document[1]["haystack_dates"].pop()
    with pytest.raises(InputError, match="entry 2 has 2 session ids, 1 dates"):
        longmemeval.cases(build.write_json(tmp_path / "s.json", document), [])


def test_every_benchmark_can_be_read_whole(tmp_path):
    files = {
        "omnimembench": build.omnimembench(tmp_path / "tiers", media=False),
        "locomo": build.locomo(tmp_path / "a.json"),
        "longmemeval": build.longmemeval(tmp_path / "b.json"),
        "outside": Path(__file__).with_name("data") / "household",
    }
    assert all(read_cases(name, files[name], "128K")[0].benchmark == name for name in BENCHMARKS)
