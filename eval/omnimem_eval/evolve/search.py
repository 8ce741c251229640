"""The loop: score the seeds; choose a parent, mutate, gate, repair and score, within a budget; test the winner."""

import json
import math
import random
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Protocol

import numpy as np

from omnimem import InputError, OmnimemError
from omnimem.programs.interface import ProgramError
from omnimem.programs.program import pass_gates
from omnimem.protocols import ChatModel, Prompt, Reply, Vectors
from omnimem_eval.calls import estimate_tokens, prompt_texts
from omnimem_eval.evolve.cli import Options
from omnimem_eval.evolve.record import Candidate, FinalTest, Run, Transcript
from omnimem_eval.evolve.reflector import UnusableReplyError
from omnimem_eval.evolve.tasks import Asked, Evaluator
from omnimem_eval.evolve.tuner import tunable_constants
from omnimem_eval.summary import estimate, paired_gain

SEARCH_SHARE = 0.8  # the rest is for the final test
_USAGE = re.compile(r'^\{"tokens": (\d+),', re.MULTILINE)
_TEMPERATURE = 0.15
_ROTATING, _ROTATION_SEED = 5, 42
_FAILURES_KEPT = 6
_K_MEANS_ROUNDS = 20


class SpentError(OmnimemError):
    """The budget does not cover another call."""


class Budget:
    """Counts and logs calls of language models, and refuses the one that would go over. It resumes from its log."""

    def __init__(self, log: Path, max_calls: int | None, max_tokens: int | None) -> None:
        earlier = [*map(int, _USAGE.findall(log.read_text()))] if log.is_file() else []
        self.calls, self.tokens, self.share = len(earlier), sum(earlier), SEARCH_SHARE
        self._log, self._limits = log, {"calls": max_calls, "tokens": max_tokens}

    def call(self, role: str, model: ChatModel, prompt: Prompt) -> Reply:
        texts = prompt_texts(prompt)
        sent = sum(map(estimate_tokens, texts))
        for name, needed in (("calls", self.calls + 1), ("tokens", self.tokens + sent + prompt.max_tokens)):
            if (limit := self._limits[name]) is not None and needed > self.share * limit:
                raise SpentError(f"The budget of {limit:,} {name} does not cover more. Raise --max-{name} to go on.")
        [reply] = model.complete([prompt])
        tokens = sent + estimate_tokens(reply.text)
        self.calls, self.tokens = self.calls + 1, self.tokens + tokens
        with self._log.open("a") as file:
            file.write(json.dumps({"tokens": tokens, "role": role, "prompt": texts, "reply": reply.text}) + "\n")
        return reply


@dataclass(frozen=True)
class Metered:
    """A chat model whose calls are charged to a budget."""

    budget: Budget
    role: str
    model: ChatModel

    def complete(self, prompts: Sequence[Prompt]) -> list[Reply]:
        return [self.budget.call(self.role, self.model, prompt) for prompt in prompts]


class Mutator(Protocol):
    def can_mutate(self, source: str) -> bool: ...

    def mutate(
        self, run: Run, parent: Candidate, cases: Callable[[], list[Transcript]], rng: random.Random
    ) -> tuple[str, str]:
        """A note and a new source. `cases` puts the rotating questions to the parent."""

    def repair(self, source: str, fault: str) -> str | None: ...


@dataclass
class Search:
    """`save` is called whenever the run has grown. `seen` are the questions of the histories to search on."""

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
                    self._score(candidate)
            if not any(self.mutator.can_mutate(one.source) for one in self.run.pool):
                raise InputError("No seed declares TUNABLE, so there is nothing to tune. Give a --reflector.")
            for iteration in range(self.run.candidates[-1].iteration + 1, self.options.iterations + 1):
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
                scores[one.number] = [transcript.score for transcript in self.evaluator.run(one.source, unseen)]
            except ProgramError as fault:
                scores[one.number] = [0.0] * len(unseen)
                faults.append(f"Program {one.number} failed, and scores 0. {fault}")
            except SpentError as error:
                self.run.stopped = f"There was no final test. {error}"
                return
        self.run.verdict = FinalTest(
            winner=winner.number,
            seed=seed.number,
            histories=[*dict.fromkeys(case.id for case, _ in unseen)],
            winner_score=estimate(scores[winner.number]),
            seed_score=estimate(scores[seed.number]),
            gain=paired_gain(scores[winner.number], scores[seed.number]),
            faults=faults,
        )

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
            return self.evaluator.run(parent.source, [rest[at] for at in chosen])
        except ProgramError as fault:
            parent.faults.append(str(fault))
            return []

    def _breed(self, iteration: int) -> None:
        rng = random.Random(f"{self.options.seed} {iteration}")
        pool = [one for one in self.run.pool if self.mutator.can_mutate(one.source)]
        [parent] = rng.choices(pool, [math.exp((one.score or 0.0) / _TEMPERATURE) for one in pool])
        with self._adding(iteration, parent.number, "", parent.source) as child:
            try:
                child.note, child.source = self.mutator.mutate(
                    self.run, parent, lambda: self._rotating(parent, iteration), rng
                )
                self._score(child)
            except UnusableReplyError as fault:
                child.note, child.faults = fault.note, [str(fault)]
            for _ in range(self.options.repairs):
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
            tunable_constants(candidate.source)
            pass_gates(candidate.source, self.evaluator.limits)
            candidate.score = 0.0
            transcripts = self.evaluator.run(candidate.source, self._split[0])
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
