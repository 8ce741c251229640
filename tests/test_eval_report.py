import base64
import io
import json
import re
from dataclasses import replace

import av
import pytest
from PIL import Image

from omnimem import Media
from omnimem_eval.benchmarks import locomo, longmemeval, omnimembench
from omnimem_eval.runs import previews
from omnimem_eval.runs.report import write_report
from omnimem_eval.summary import estimate, render_text, summarise
from omnimem_eval.types import Outcome, Result
from support import benchmark_files as build

MODALITIES = {".jpg": "image", ".flac": "audio", ".mp4": "video"}


@pytest.fixture
def cases(tmp_path):
    return omnimembench.cases(build.omnimembench(tmp_path), ["256k", "128k"], [], None, "raw")


def run(cases, system="mine", right=False, benchmark=omnimembench, **changes):
    results = []
    for case in cases:
        for question in case.questions:
            retrieved = list(question.clues) if right else [turn.id for turn in case.turns[:3]]
            outcome = Outcome(system, question.id, retrieved, [], question.answer if right else "Perhaps")
            outcome = replace(outcome, **changes)
            results.append(Result(case, question, outcome, benchmark.score(case, question, outcome, 10)))
    return results


def media_of(case, name):
    [turn] = [turn for turn in case.turns if turn.id == name]
    return [Media(item.source.name, "", item.source, MODALITIES[item.source.suffix]) for item in turn.media]


def report(tmp_path, results, **details):
    write_report(results, summarise(results), details, tmp_path / "out/report.html", media_of)
    return (tmp_path / "out/report.html").read_text()


def test_intervals_are_seeded_and_of_the_right_width():
    found = estimate([0, 1] * 50)
    assert found == estimate([1] * 50 + [0] * 50)
    assert (found.mean, found.low, found.high, found.n) == pytest.approx((0.5, 0.4, 0.6, 100), abs=0.015)
    assert estimate([1], [0, 0, 0]).mean == 0.5


def test_errors_are_counted_and_tiers_compared_on_common_questions(cases):
    results = run(cases[:1], right=True, evidence_tokens=100, recall_seconds=2) + run(cases[1:])[:3]
    results[0] = replace(results[0], outcome=replace(results[0].outcome, error="down"), scores={})
    results[1] = replace(results[1], unjudged={"llm_judge": "no verdict"})
    summary = summarise(results)
    rows = {row.group: row.scores for row in summary.rows if row.tier == "256k"}
    assert (rows["overall"]["em"].mean, rows["overall"]["em"].n, rows["overall"]["clue_recall"].n) == (1, 7, 6)
    assert [rows[group]["em"].n for group in ("three or more clues", "video", "MH")] == [1, 2, 1]
    assert [(row.tier, row.scores["em"].n) for row in summary.across_tiers] == [("128k", 2), ("256k", 2)]
    tally = json.loads(json.dumps(summary.as_dict()))["tallies"][1]
    assert [tally[key] for key in ("errors", "failed_judgments", "recall_seconds", "evidence_tokens")] == [1, 1, 2, 100]


def test_each_benchmark_has_its_own_groups(tmp_path):
    talks = run(locomo.cases(build.locomo(tmp_path / "a.json"), []), benchmark=locomo)
    assert {row.group: row.scores["f1"].n for row in summarise(talks).rows}["categories 1-4"] == 8
    asked = run(longmemeval.cases(build.longmemeval(tmp_path / "b.json"), []), benchmark=longmemeval)
    asked = [replace(one, scores={"accuracy": value}) for one, value in zip(asked, (0, 1, 0), strict=True)]
    means = {row.group: row.scores["accuracy"].mean for row in summarise(asked).rows}
    assert [means[group] for group in ("overall", "mean of types", "abstention")] == pytest.approx([1 / 3, 0.5, 0])
    assert "Failed questions: 2" in report(tmp_path, asked)


def test_unjudged_measures_are_never_shown_as_judged(cases):
    text = render_text(summarise(run(cases)))
    assert "String match (no judge), by type" in text
    assert "not the benchmark's judged score" in text
    assert "(judged)" not in text
    assert max(map(len, text.splitlines())) <= 120
    judged = render_text(summarise([replace(one, scores={**one.scores, "llm_judge": 1}) for one in run(cases)]))
    assert "Judge's score (judged)" in judged
    assert "Nothing here was judged" not in judged


def test_the_report_holds_each_file_once_and_fetches_nothing(tmp_path, cases):
    results = run(cases) + run(cases, "other") + run(cases, "oracle", right=True)
    page = report(tmp_path, results, not_run={"long": "needs an endpoint"}, config={"store": tmp_path})
    assert all(
        text in page for text in ("needs an endpoint", "data:image/svg+xml,", "failed 4 of 6", "Chat 1 about lawns")
    )
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:href="|src="|url\()([^")]*)', page))
    pictures = [Image.open(io.BytesIO(base64.b64decode(data))) for data in re.findall(r"jpeg;base64,([^)]*)", page)]
    assert sorted(picture.size for picture in pictures) == [(64, 48), (64, 48), (288, 64)]
    [sound] = re.findall(r'mpeg;base64,([^"]*)', page)
    with av.open(io.BytesIO(base64.b64decode(sound))) as container:
        assert container.duration / av.time_base == pytest.approx(1, abs=0.2)
    assert set(re.findall(r'href="#([ts]\d+)"', page)) == set(re.findall(r'<aside id="(\w+)"', page))


def test_stored_text_stays_text(tmp_path, cases):
    markup = '"></style><script>{{ 7*7 }}</script>'
    marked = [
        replace(
            case,
            id=markup,
            turns=[replace(turn, text=markup, speaker=markup, media=()) for turn in case.turns],
            names=dict.fromkeys(case.names, markup),
            questions=[replace(one, text=markup, type=markup, modality=markup) for one in case.questions[:5]],
        )
        for case in cases
    ]
    results = run(marked, markup, answer=markup + "\ud800") + run(marked, error=markup)
    results += run(marked, "notes", retrieved=None, retrieved_texts=[markup])
    page = report(tmp_path, results, not_run={markup: markup}, config={markup: markup})
    assert "<script" not in page
    assert page.count("</style>") == 1
    assert "&lt;script&gt;{{ 7*7 }}" in page


def test_media_that_is_broken_or_over_the_budget_is_noted(tmp_path, cases, monkeypatch):
    (tmp_path / "multimodal/bowl.jpg").unlink()
    monkeypatch.setattr(previews, "BUDGET_BYTES", 2000)
    page = report(tmp_path, run(cases))
    assert "cannot be shown" in page
    assert "left out, to keep the report small" in page
    assert sum(map(len, re.findall(r'base64,([^")]*)', page))) <= 2000


def test_a_run_without_results_has_a_report(tmp_path):
    assert "Failed questions: 0" in report(tmp_path, [])
    assert render_text(summarise([])) == "There are no results."
