"""Fit the weights of the embedded answerer's confidence, or test those in use. docs/results.md has the results.

    python scripts/fit_answers.py DATA STORE fit|test

Needs scipy. The two parts share no question, and only M³Exam's share a history.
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
from omnimem.answer.confidence import confidence
from omnimem.answer.embedded import inquiries, propose
from omnimem.answer.inquiry import Proposal
from omnimem.answer.question import Lead, recalled
from omnimem.answer.steps import results
from omnimem.answer.verdicts import ABSTENTION
from omnimem_eval.benchmarks import BENCHMARKS, locomo, omnimembench, outside
from omnimem_eval.measures import shares
from omnimem_eval.types import Case, Outcome, Question

HERE = Path(__file__).parent
LOCOMO_QUESTIONS, FILE_QUESTIONS = 80, 40
PENALTY = 0.5
THRESHOLDS = (0.0, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
BANDS = (0.0, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.01)


@dataclass(frozen=True)
class Sample:
    """One question: its proposals with how right each is, and how right it is to abstain."""

    proposals: list[tuple[Proposal, float]]
    abstaining: float

    def best(self) -> tuple[float, float]:
        rated = ((confidence(proposal), right) for proposal, right in self.proposals)
        return max(rated, key=lambda pair: pair[0], default=(-1.0, 0.0))


def parts(data: Path, is_test: bool) -> Iterator[tuple[str, Case]]:
    own = HERE.parent / "tests" / "data" / "household" if is_test else HERE / "everyday"
    yield from (("everyday", case) for case in outside.cases(own, [], True))
    for name in ("longmemeval", "m3exam"):
        turn = count(1)
        for case in outside.cases(data / "outside" / name, [], True):
            yield name, replace(case, questions=[one for one in case.questions if next(turn) % 2 == is_test])
    case = locomo.cases(data / "locomo.json", [])[is_test]
    yield "locomo", replace(case, questions=random.Random(0).sample(case.questions, LOCOMO_QUESTIONS))
    case = omnimembench.cases(data / "tiers", ["512k"], [], None, "raw")[is_test]
    yield "tiers", case
    yield "which file", replace(case, benchmark="outside", questions=[*for_files(data, case, is_test)])


def for_files(data: Path, case: Case, seed: int) -> Iterator[Question]:
    """Ask for photos by their captions. Those that the history lacks have no answer."""
    stored = {Path(item.source).name for turn in case.turns for item in turn.media}
    labels = [json.loads(line) for line in (data / "tiers" / "labels.jsonl").read_text().splitlines()]
    for label in random.Random(seed).sample([one for one in labels if one["pool"] == "coco"], FILE_QUESTIONS):
        name = Path(label["url"]).name
        kind, text = (
            "file" if name in stored else outside.UNANSWERABLE,
            f"Which photo shows this: {label['captions'][0]}",
        )
        yield Question(name, text, kind, name, source={"accept": [name]})


def right(case: Case, question: Question, text: str) -> float:
    scores = BENCHMARKS[case.benchmark].score(case, question, Outcome("", question.id, None, [], text), 10)
    return shares(scores, text)["right"]


def samples(case: Case, memory: Memory) -> Iterator[Sample]:
    workspace, view = memory._workspace, memory._view({"now": case.now})
    for question in case.questions:
        asked = [one for one in recalled(workspace, [question.text], 10, view, Lead()) if one.hits]
        made = results(workspace, [propose(workspace, one) for one in inquiries(workspace, asked)]) if asked else []
        proposals = [(one, right(case, question, one.text)) for found, _ in made for one in found]
        yield Sample(proposals, right(case, question, ABSTENTION))


def fit(found: Sequence[Sample]) -> dict[str, float]:
    proposals, scores = zip(*(pair for one in found for pair in one.proposals), strict=True)
    names = sorted({name for one in proposals for name in one.signs})
    rows = np.array([[one.signs.get(name, 0) for name in names] for one in proposals])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = rows @ weights
        value = np.sum(np.logaddexp(0, odds) - scores * odds) + PENALTY * weights @ weights / 2
        return value, rows.T @ (expit(odds) - scores) + PENALTY * weights

    return dict(zip(names, minimize(loss, np.zeros(len(names)), jac=True).x.round(1).tolist(), strict=True))


def right_and_wrong(found: Sequence[Sample], threshold: float) -> str:
    given = [one.best()[1] for one in found if one.best()[0] >= threshold]
    withheld = sum(one.abstaining for one in found if one.best()[0] < threshold)
    return f"{(sum(given) + withheld) / len(found):.2f} / {(len(given) - sum(given)) / len(found):.2f}"


def report(by_set: dict[str, list[Sample]]) -> None:
    everything = [one for found in by_set.values() for one in found]
    print("right / wrong at", *THRESHOLDS, sep=" | ")
    for name, found in {**by_set, "all": everything}.items():
        print(f"{name} ({len(found)})", *(right_and_wrong(found, threshold) for threshold in THRESHOLDS), sep=" | ")
    for low, high in pairwise(BANDS):
        if band := [one.best() for one in everything if low <= one.best()[0] < high]:
            print("confidence {:.2f}: right {:.2f}".format(*np.mean(band, axis=0)), f"of {len(band)}")
    least = Config.load().answer.min_confidence
    for name, found in by_set.items():
        if absent := [one.best()[0] < least for one in found if one.abstaining]:
            print(f"{name}: declined {sum(absent)} of {len(absent)} that have no answer")


def main(data: str, store: str, part: str) -> None:
    by_set, named = defaultdict(list), [pair for pair in parts(Path(data), part == "test") if pair[1].questions]
    for (name, _), (case, memory) in zip(named, indexed((case for _, case in named), store), strict=True):
        by_set[name] += samples(case, memory)
    if part == "test":
        report(by_set)
    else:
        print(fit([one for found in by_set.values() for one in found]))


if __name__ == "__main__":
    main(*sys.argv[1:])
