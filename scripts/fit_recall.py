"""Fit the weights of recall's signals. docs/results.md has the results.

python scripts/fit_recall.py DATA STORE

Needs scipy. The printed recalls come from weights that were fitted without the question's own history.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from fitting import FOLDS, histories
from scipy.optimize import minimize
from scipy.special import expit

from omnimem.recall.pool import WEIGHTS
from omnimem.recall.query import resolve
from omnimem.recall.recall import gather

PENALTY = 1e-4
K = 10
RIVALS = 120
TEMPERING = 0.45  # changes no ranking, but keeps the scores near the odds that later stages take them for


@dataclass(frozen=True)
class Sample:
    """One question's pool: a row of signals for each turn, and whether it is a clue."""

    fold: int
    benchmark: str
    type: str
    signals: np.ndarray
    is_clue: np.ndarray
    clues: int


def samples(data: str, store: str) -> Iterator[Sample]:
    for fold, case, memory in histories(data, store):
        asked = [one for one in case.questions if one.has_evidence]
        tables, models, _ = memory.workspace
        view = resolve({"now": case.now}, tables)
        for question, pool in zip(asked, gather(tables, models, [one.text for one in asked], K, view), strict=True):
            clues = {tables.turns.key_of(id) for id in question.clues}
            signals = np.array([[pool.signals[name].get(turn, 0) for name in WEIGHTS] for turn in pool.turns])
            is_clue = np.array([turn in clues for turn in pool.turns])
            yield Sample(fold, case.benchmark, question.type, signals, is_clue, len(clues))


def fit(found: Sequence[Sample]) -> np.ndarray:
    """Lower the logarithm of each clue's softened rank. Both benchmarks count alike, and no weight is negative."""
    sizes = Counter(one.benchmark for one in found)
    leads, worth = [], []
    for one in found:
        others = one.signals[~one.is_clue]
        rivals = others[np.argsort(-others.sum(axis=1))[:RIVALS]]
        leads += [rivals - clue for clue in one.signals[one.is_clue]]
        worth += [1 / (len(sizes) * sizes[one.benchmark] * one.clues)] * one.is_clue.sum()
    clue, lead = np.repeat(np.arange(len(leads)), [len(one) for one in leads]), np.concatenate(leads)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        beaten = expit(lead @ weights)
        rank = K / 2 + np.bincount(clue, beaten)
        slope = ((worth / rank)[clue] * beaten * (1 - beaten)) @ lead
        return worth @ np.log(rank) + PENALTY * weights @ weights, slope + 2 * PENALTY * weights

    return TEMPERING * minimize(loss, np.ones(len(WEIGHTS)), jac=True, bounds=[(0, None)] * len(WEIGHTS)).x


def held_out(found: Sequence[Sample]) -> str:
    recalls = defaultdict(list)
    for fold in range(FOLDS):
        weights = fit([one for one in found if one.fold != fold])
        for one in (one for one in found if one.fold == fold):
            recall = one.is_clue[np.argsort(-one.signals @ weights)[:K]].sum() / one.clues
            for group in (one.benchmark, *([one.type] if one.type == "MH" else [])):
                recalls[group].append(recall)
    return ", ".join(f"{group} {np.mean(values):.3f}" for group, values in recalls.items())


def main(data: str, store: str) -> None:
    found = list(samples(data, store))
    print(dict(zip(WEIGHTS, fit(found).round(1).tolist(), strict=True)))
    print("held out:", held_out(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
