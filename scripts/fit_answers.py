"""Fit the weights of the embedded answerer's confidence, or test those in use. docs/results.md has the results.

    python scripts/fit_answers.py DATA STORE fit
    python scripts/fit_answers.py DATA STORE test [REWORDED]

Needs scipy. The two parts share no question, and only M³Exam's share a history. `test` draws
docs/answers.png. REWORDED is a JSON object from questions to other wordings; those are then asked both ways instead.
"""

import json
import random
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, pairwise
from pathlib import Path

import numpy as np
from fitting import indexed
from scipy.optimize import minimize
from scipy.special import expit

from omnimem import Config, Memory
from omnimem.answer.embedded.propose import propose
from omnimem.answer.proposals import ABSTENTION, Proposal, confidence
from omnimem.answer.question import Preamble, recall_questions, up_to_date
from omnimem.answer.steps import results
from omnimem.recall.query import resolve
from omnimem_eval.benchmarks import BENCHMARKS, locomo, omnimembench, outside
from omnimem_eval.metrics import shares
from omnimem_eval.types import Case, Outcome, Question

HERE = Path(__file__).parent
LOCOMO_QUESTIONS = 80
FILE_QUESTIONS = {False: 120, True: 40}  # to fit, and to test
PENALTY = 0.25
WORTH = {"assistant": 0.4}  # its counts and sums are far tidier than those of real chats
LEAST = Config.load().answer.min_confidence
THRESHOLDS = (0.0, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
BANDS = (0.0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 1.01)


@dataclass(frozen=True)
class Sample:
    """One question: its proposals with how right each is, and how right it is to abstain."""

    proposals: list[tuple[Proposal, float]]
    abstaining: float

    def best(self) -> tuple[float, float]:
        rated = ((confidence(proposal) or 0.0, right) for proposal, right in self.proposals)
        return max(rated, key=lambda pair: pair[0], default=(-1.0, 0.0))


def parts(data: Path, is_test: bool) -> Iterator[tuple[str, Case]]:
    for own in [HERE.parent / "tests" / "data" / "household"] if is_test else [HERE / "everyday", HERE / "assistant"]:
        yield from ((own.name, case) for case in outside.cases(own, [], True))
    for name in ("longmemeval", "m3exam"):
        turn = count(1)
        for case in outside.cases(data / "outside" / name, [], True):
            yield name, replace(case, questions=[one for one in case.questions if next(turn) % 2 == is_test])
    case = locomo.cases(data / "locomo.json")[is_test]
    yield "locomo", replace(case, questions=random.Random(0).sample(case.questions, LOCOMO_QUESTIONS))
    case = omnimembench.cases(data / "tiers", ["512k"])[is_test]
    yield "tiers", case
    yield "which file", replace(case, benchmark="outside", questions=[*for_files(data, case, is_test)])


def for_files(data: Path, case: Case, is_test: bool) -> Iterator[Question]:
    """Ask for photos by their captions. Those that the history lacks have no answer."""
    stored = {Path(item.source).name for turn in case.turns for item in turn.media}
    labels = [json.loads(line) for line in (data / "tiers" / "labels.jsonl").read_text().splitlines()]
    photos = [one for one in labels if one["pool"] == "coco"]
    for label in random.Random(is_test).sample(photos, FILE_QUESTIONS[is_test]):
        name = Path(label["url"]).name
        kind = "file" if name in stored else outside.UNANSWERABLE
        yield Question(name, f"Which photo shows this: {label['captions'][0]}", kind, name, source={"accept": [name]})


def right(case: Case, question: Question, text: str) -> float:
    scores = BENCHMARKS[case.benchmark].score(case, question, Outcome("", question.id, None, [], text), 10)
    return shares(scores, text)["right"]


def samples(case: Case, memory: Memory) -> Iterator[Sample]:
    tables, models, decoder = memory.workspace
    view = resolve({"now": case.now}, tables)
    for question in case.questions:
        [asked] = recall_questions(tables, models, decoder, [question.text], 10, view, Preamble())
        works = [propose(tables, models, decoder, up_to_date(tables, models, asked))] if asked.hits else []
        made = results(models, works)
        proposals = [(one, right(case, question, one.text)) for found, _ in made for one in found]
        yield Sample(proposals, right(case, question, ABSTENTION))


def fit(by_set: dict[str, list[Sample]]) -> dict[str, float]:
    rated = ((*pair, WORTH.get(name, 1)) for name in by_set for one in by_set[name] for pair in one.proposals)
    proposals, scores, worth = zip(*rated, strict=True)
    names = sorted({name for one in proposals for name in one.features})
    rows = np.array([[one.features.get(name, 0) for name in names] for one in proposals])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = rows @ weights
        value = worth @ (np.logaddexp(0, odds) - scores * odds) + PENALTY * weights @ weights / 2
        return value, rows.T @ (worth * (expit(odds) - scores)) + PENALTY * weights

    return dict(zip(names, minimize(loss, np.zeros(len(names)), jac=True).x.round(1).tolist(), strict=True))


def right_and_wrong(found: Sequence[Sample], threshold: float) -> tuple[float, float]:
    given = [one.best()[1] for one in found if one.best()[0] >= threshold]
    withheld = sum(one.abstaining for one in found if one.best()[0] < threshold)
    return (sum(given) + withheld) / len(found), (len(given) - sum(given)) / len(found)


def bands(found: Sequence[Sample]) -> list[tuple[float, float, int]]:
    """The mean confidence, the share that is right, and the number of replies."""
    grouped = ([one.best() for one in found if low <= one.best()[0] < high] for low, high in pairwise(BANDS))
    return [(*np.mean(band, axis=0), len(band)) for band in grouped if band]


def report(by_set: dict[str, list[Sample]]) -> None:
    everything = [one for found in by_set.values() for one in found]
    print("right / wrong at", *THRESHOLDS, sep=" | ")
    for name, found in {**by_set, "all": everything}.items():
        cells = ("{:.2f} / {:.2f}".format(*right_and_wrong(found, threshold)) for threshold in THRESHOLDS)
        print(f"{name} ({len(found)})", *cells, sep=" | ")
    for band in bands(everything):
        print("confidence {:.2f}: right {:.2f} of {}".format(*band))
    for name, found in by_set.items():
        if absent := [one.best()[0] < LEAST for one in found if one.abstaining]:
            print(f"{name}: declined {sum(absent)} of {len(absent)} that have no answer")


def draw(by_set: dict[str, list[Sample]]) -> None:
    from matplotlib.figure import Figure

    everything = [one for found in by_set.values() for one in found]
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    reliability, curve = figure.subplots(1, 2)
    stated, right, counts = np.array(bands(everything)).T
    reliability.plot([0, 1], [0, 1], ":", color="grey")
    reliability.errorbar(stated, right, 1.96 * np.sqrt(right * (1 - right) / counts), fmt="o-", color="black")
    reliability.set(title="Reliability, with 95% intervals", xlabel="confidence", ylabel="share right")
    for name, found in {**by_set, "all": everything}.items():
        points = np.array([right_and_wrong(found, threshold) for threshold in np.linspace(0, 1, 21)])
        [line] = curve.plot(points[:, 1], points[:, 0], label=f"{name} ({len(found)})")
        curve.plot(*right_and_wrong(found, LEAST)[::-1], "o", color=line.get_color())
    curve.set(title="As min_confidence falls; dots are the default", xlabel="wrong", ylabel="right")
    curve.legend(fontsize="small")
    figure.savefig(HERE.parent / "docs" / "answers.png", dpi=90)


def compare(named: Sequence[tuple[str, Case]], store: str, reworded: dict[str, str]) -> None:
    chosen = [replace(case, questions=[one for one in case.questions if one.text in reworded]) for _, case in named]
    before, after = [], []
    for case, memory in indexed((case for case in chosen if case.questions), store):
        before += samples(case, memory)
        questions = [replace(one, text=reworded[one.text]) for one in case.questions]
        after += samples(replace(case, questions=questions), memory)
    for name, found in {"as written": before, "reworded": after}.items():
        print(f"{name} ({len(found)}):", "{:.2f} / {:.2f}".format(*right_and_wrong(found, LEAST)))


def main(data: str, store: str, part: str, reworded: str = "") -> None:
    by_set, named = defaultdict(list), [pair for pair in parts(Path(data), part == "test") if pair[1].questions]
    if reworded:
        compare(named, store, json.loads(Path(reworded).read_text()))
        return
    for (name, _), (case, memory) in zip(named, indexed((case for _, case in named), store), strict=True):
        by_set[name] += samples(case, memory)
    if part == "test":
        report(by_set)
        draw(by_set)
    else:
        print(fit(by_set))


if __name__ == "__main__":
    main(*sys.argv[1:])
