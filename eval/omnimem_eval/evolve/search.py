"""The loop: score the seeds; then choose a parent, mutate, gate, repair and score; then test on unseen histories."""

import math
import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Protocol

from omnimem.base.errors import InputError
from omnimem.programs.interface import ProgramError
from omnimem.programs.program import pass_gates
from omnimem_eval.evolve.arena import Arena, Asked
from omnimem_eval.evolve.budget import Budget, SpentError
from omnimem_eval.evolve.clusters import representatives
from omnimem_eval.evolve.record import Candidate, Run, Transcript, Verdict
from omnimem_eval.evolve.reflector import UnusableReplyError
from omnimem_eval.evolve.tuner import declared
from omnimem_eval.summary import estimate

_TEMPERATURE = 0.15
_ROTATING, _ROTATION_SEED = 5, 42
_FAILURES_KEPT = 6


class Mutator(Protocol):
    def can_mutate(self, source: str) -> bool: ...

    def mutate(
        self, run: Run, parent: Candidate, cases: Callable[[], list[Transcript]], chance: random.Random
    ) -> tuple[str, str]:
        """A note and a new source. `cases` puts the rotating questions to the parent."""

    def repair(self, source: str, fault: str) -> str | None: ...


@dataclass
class Search:
    """`save` is called whenever the run has grown. `seen` are the questions of the histories to search on."""

    run: Run
    arena: Arena
    mutator: Mutator
    budget: Budget
    save: Callable[[], None]
    seen: Sequence[Asked]
    static_size: int
    repairs: int
    seed: int

    def evolve(self, seeds: Mapping[str, str], iterations: int) -> None:
        self.run.stopped = None
        try:
            for name, source in [*seeds.items()][len(self.run.candidates) :]:
                with self._adding(0, None, f"The seed {name}", source) as candidate:
                    self._score(candidate)
            if not any(self.mutator.can_mutate(one.source) for one in self.run.pool):
                raise InputError("No seed declares TUNABLE, so there is nothing to tune. Give a --reflector.")
            for iteration in range(self.run.candidates[-1].iteration + 1, iterations + 1):
                self._breed(iteration)
        except SpentError as error:
            if not self.run.pool:
                raise
            self.run.stopped = str(error)

    def test(self, unseen: Sequence[Asked]) -> None:
        winner, seed, faults = self.run.best(), self.run.best(until=0), []
        if self.run.verdict and self.run.verdict.winner == winner.number:
            return
        self.run.verdict, self.budget.share, scores = None, 1.0, {}
        for one in {winner.number: winner, seed.number: seed}.values():
            try:
                scores[one.number] = [transcript.score for transcript in self.arena.run(one.source, unseen)]
            except ProgramError as fault:
                scores[one.number] = [0.0] * len(unseen)
                faults.append(f"Program {one.number} failed, and scores 0. {fault}")
            except SpentError as error:
                self.run.stopped = f"There was no final test. {error}"
                return
        self.run.verdict = Verdict(
            winner=winner.number,
            seed=seed.number,
            histories=[*dict.fromkeys(case.id for case, _ in unseen)],
            winner_score=estimate(scores[winner.number]),
            seed_score=estimate(scores[seed.number]),
            gain=estimate([new - old for new, old in zip(scores[winner.number], scores[seed.number], strict=True)]),
            faults=faults,
        )

    @cached_property
    def _split(self) -> tuple[list[Asked], list[Asked]]:
        """The static questions, which alone give a program its score, and the rest, which alone a mutator sees."""
        size = min(self.static_size, math.ceil(len(self.seen) * 2 / 3))
        chosen = {*representatives(self.arena.encode(self.seen), size, self.seed)}
        return [self.seen[at] for at in sorted(chosen)], [one for at, one in enumerate(self.seen) if at not in chosen]

    def _rotating(self, parent: Candidate, iteration: int) -> list[Transcript]:
        if not (rest := self._split[1]):
            return []
        chosen = representatives(self.arena.encode(rest), _ROTATING, _ROTATION_SEED + iteration)
        try:
            return self.arena.run(parent.source, [rest[at] for at in chosen])
        except ProgramError as fault:
            parent.faults.append(str(fault))
            return []

    def _breed(self, iteration: int) -> None:
        chance = random.Random(f"{self.seed} {iteration}")
        pool = [one for one in self.run.pool if self.mutator.can_mutate(one.source)]
        [parent] = chance.choices(pool, [math.exp((one.score or 0.0) / _TEMPERATURE) for one in pool])
        with self._adding(iteration, parent.number, "", parent.source) as child:
            try:
                child.note, child.source = self.mutator.mutate(
                    self.run, parent, lambda: self._rotating(parent, iteration), chance
                )
                self._score(child)
            except UnusableReplyError as fault:
                child.note, child.faults = fault.note, [str(fault)]
            for _ in range(self.repairs):
                if child.scores or not self._repair(child):
                    break

    def _repair(self, child: Candidate) -> bool:
        try:
            if (source := self.mutator.repair(child.source, child.faults[-1])) is None:
                return False
            child.source = source
            self._score(child)
        except ProgramError as fault:
            child.faults.append(str(fault))
        return True

    def _score(self, candidate: Candidate) -> None:
        """One that passes its gates and fails later scores 0."""
        candidate.score = None
        try:
            declared(candidate.source)
            pass_gates(candidate.source, self.arena.limits)
            candidate.score = 0.0
            transcripts = self.arena.run(candidate.source, self._split[0])
        except ProgramError as fault:
            candidate.faults.append(str(fault))
            return
        candidate.scores = [one.score for one in transcripts]
        candidate.score = fmean(candidate.scores)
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
        if self.run.verdict and self.run.verdict.winner != self.run.best().number:
            self.run.verdict = None
        self.save()
