"""The loop: score the seeds; then choose a parent, mutate, gate, repair and score, within a budget."""

import math
import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev
from typing import Protocol

import numpy as np

from omnimem import InputError
from omnimem.programs.interface import ProgramError
from omnimem.programs.program import pass_gates
from omnimem.protocols import Vectors
from omnimem_eval.evolve.budget import Budget, SpentError
from omnimem_eval.evolve.cli import Options
from omnimem_eval.evolve.edits import change_between
from omnimem_eval.evolve.record import Candidate, Run, Transcript
from omnimem_eval.evolve.tasks import Asked, Evaluator
from omnimem_eval.evolve.tuner import Mutation, tunable_constants

_TEMPERATURE = 0.15
_ROTATING, _ROTATION_SEED = 5, 42
_FAILURES_KEPT = 6
_K_MEANS_ROUNDS = 20
_LEAST_ASKED, _BEHIND = 10, 1.28  # standard errors


class Mutator(Protocol):
    def can_mutate(self, source: str) -> bool: ...

    def mutate(
        self, run: Run, parent: Candidate, cases: Callable[[], list[Transcript]], rng: random.Random
    ) -> Mutation:
        """`cases` puts the rotating questions to the parent."""


@dataclass
class Search:
    """`save` is called whenever the run has grown. `seen` are the questions to search on."""

    run: Run
    evaluator: Evaluator
    mutator: Mutator
    budget: Budget
    save: Callable[[], None]
    seen: Sequence[Asked]
    options: Options

    def evolve(self, seeds: Mapping[str, str]) -> None:
        self.run.stopped = None
        try:
            for name, source in [*seeds.items()][len(self.run.candidates) :]:
                with self._adding(0, None, f"The seed {name}", source) as candidate:
                    self._score(candidate, self.run.best() if self.run.pool else None)
            if not any(self.mutator.can_mutate(one.source) for one in self.run.pool):
                raise InputError("No seed declares TUNABLE, so there is nothing to tune. Give a --reflector.")
            for iteration in range(self.run.candidates[-1].iteration + 1, self.options.iterations + 1):
                self._breed(iteration)
        except SpentError as error:
            if not self.run.pool:
                raise
            self.run.stopped = str(error)

    @cached_property
    def _split(self) -> tuple[list[Asked], list[Asked]]:
        """The static questions, which alone give a program its score, and the rest, which alone a mutator sees."""
        size = min(self.options.static, math.ceil(len(self.seen) * 2 / 3))
        chosen = {*_representatives(self.evaluator.encode(self.seen), size, self.options.seed)}
        return [self.seen[at] for at in sorted(chosen)], [one for at, one in enumerate(self.seen) if at not in chosen]

    def _rotating(self, parent: Candidate, iteration: int) -> list[Transcript]:
        if not (rest := self._split[1]):
            return []
        chosen = _representatives(self.evaluator.encode(rest), _ROTATING, _ROTATION_SEED + iteration)
        try:
            return [*self.evaluator.run(parent.source, [rest[at] for at in chosen])]
        except ProgramError as fault:
            parent.faults.append(str(fault))
            return []

    def _breed(self, iteration: int) -> None:
        rng = random.Random(f"{self.options.seed} {iteration}")
        pool = [one for one in self.run.pool if self.mutator.can_mutate(one.source)]
        [parent] = rng.choices(pool, [math.exp((one.score or 0.0) / _TEMPERATURE) for one in pool])
        with self._adding(iteration, parent.number, "", parent.source) as child:
            mutation = self.mutator.mutate(self.run, parent, lambda: self._rotating(parent, iteration), rng)
            child.note = mutation.note
            for _ in range(1 + self.options.repairs * mutation.can_repair):
                try:
                    child.source, child.score = mutation.attempt(next(reversed(child.faults), None)), None
                    self._gate(child, parent)
                except ProgramError as fault:
                    child.faults.append(str(fault))
                else:
                    self._score(child, parent)
                if child.scores:
                    break

    def _gate(self, child: Candidate, parent: Candidate) -> None:
        child.change = change_between(parent.source, child.source)
        if not child.change:
            raise ProgramError("It changes nothing.")
        if any(not change_between(one.source, child.source) for one in self.run.scored):
            raise ProgramError("It has been tried already.")
        tunable_constants(child.source)
        pass_gates(child.source, self.evaluator.limits)

    def _score(self, candidate: Candidate, rival: Candidate | None) -> None:
        """One that fails gets the worst score. One that falls behind its rival is not asked the rest."""
        candidate.score, transcripts = self.evaluator.worst, list[Transcript]()
        to_beat, static = rival.scores if rival else [], self._split[0]
        try:
            with closing(self.evaluator.run(candidate.source, static)) as run:
                for transcript in run:
                    transcripts.append(transcript)
                    if len(transcripts) < len(to_beat) and _is_behind([one.score for one in transcripts], to_beat):
                        break
        except ProgramError as fault:
            candidate.faults.append(str(fault))
            return
        candidate.scores, candidate.dropped = [one.score for one in transcripts], len(transcripts) < len(static)
        candidate.score = fmean([*candidate.scores, *to_beat[len(transcripts) :]])
        failed = sorted((one for one in transcripts if one.score < 1), key=lambda one: one.score)
        candidate.failures = failed[:_FAILURES_KEPT]

    @contextmanager
    def _adding(self, iteration: int, parent: int | None, note: str, source: str) -> Iterator[Candidate]:
        began, calls, tokens = time.monotonic(), self.budget.calls, self.budget.tokens
        one = Candidate(number=len(self.run.candidates), iteration=iteration, parent=parent, note=note, source=source)
        yield one
        one.calls, one.tokens = self.budget.calls - calls, self.budget.tokens - tokens
        one.seconds = time.monotonic() - began
        self.run.candidates.append(one)
        self.run.verdict = None
        self.save()


def _is_behind(scores: Sequence[float], rival: Sequence[float]) -> bool:
    gains = [own - its for own, its in zip(scores, rival, strict=False)]
    return len(gains) >= _LEAST_ASKED and fmean(gains) + _BEHIND * stdev(gains) / math.sqrt(len(gains)) < 0


def _representatives(vectors: Vectors, count: int, seed: int) -> list[int]:
    """Choose rows that are unlike each other: for each of so many k-means centroids, the nearest that is not taken."""
    if count >= len(vectors):
        return [*range(len(vectors))]
    centres = vectors[np.random.default_rng(seed).choice(len(vectors), count, replace=False)]
    for _ in range(_K_MEANS_ROUNDS):
        nearest = _distances(centres, vectors).argmin(axis=0)
        for cluster in np.unique(nearest):
            centres[cluster] = vectors[nearest == cluster].mean(axis=0)
    chosen: list[int] = []
    for distances in _distances(centres, vectors):
        distances[chosen] = np.inf
        chosen.append(int(distances.argmin()))
    return sorted(chosen)


def _distances(centres: Vectors, vectors: Vectors) -> Vectors:
    squared: Vectors = (centres**2).sum(axis=1, keepdims=True) - 2 * centres @ vectors.T + (vectors**2).sum(axis=1)
    return squared
