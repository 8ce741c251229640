"""Choose a winner on questions that the search did not see, and measure it on yet others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from omnimem.programs.interface import ProgramError
from omnimem_eval.evolve.record import Candidate, FinalTest, Run
from omnimem_eval.evolve.tasks import Asked, Evaluator, Split
from omnimem_eval.summary import RESAMPLES, estimate, paired_gain

_FINALISTS = 3


@dataclass
class Final:
    """`own` is the source of the seed that does as omnimem does. `save` is called whenever scores are added."""

    run: Run
    evaluator: Evaluator
    split: Split
    own: str
    save: Callable[[], None]
    _faults: list[str] = field(default_factory=list)

    def verdict(self) -> FinalTest:
        """The best seed wins a tie. Of children that scored alike on every question, only the first is a finalist."""
        seed = self.run.best(until=0)
        better = {tuple(one.scores): one for one in reversed(self.run.pool) if (one.score or 0) > (seed.score or 0)}
        finalists = sorted(better.values(), key=lambda one: (-(one.score or 0), one.number))[:_FINALISTS]
        if finalists and self.split.choice:
            finalists = sorted([seed, *finalists], key=lambda one: -fmean(self._kept(one, "choice")))
        winner = [*finalists, seed][0]
        scores, baseline = self._kept(winner, "test"), self._kept(seed, "test")
        tested = sum("test" in one.held_out for one in self.run.candidates if one is not seed)
        verdict = FinalTest(
            winner=winner.number,
            seed=seed.number,
            histories=sorted({case.id for case, _ in self.split.test}),
            winner_score=estimate(scores),
            seed_score=estimate(baseline),
            gain=paired_gain(scores, baseline),
            chance=min(1.0, max(1, tested) * chance_of_gain(scores, baseline)),
            faults=self._faults,
        )
        if verdict.is_significant and seed.source != self.own:
            verdict.gain_over_own = paired_gain(scores, self._scores("omnimem's own", self.own, self.split.test))
        return verdict

    def _kept(self, one: Candidate, name: str) -> list[float]:
        if name not in one.held_out:
            one.held_out[name] = self._scores(f"Program {one.number}", one.source, getattr(self.split, name))
            self.save()
        return one.held_out[name]

    def _scores(self, name: str, source: str, asked: Sequence[Asked]) -> list[float]:
        try:
            return [transcript.score for transcript in self.evaluator.run(source, asked)]
        except ProgramError as fault:
            self._faults.append(f"{name} failed, and gets the worst score. {fault}")
            return [self.evaluator.worst] * len(asked)


def chance_of_gain(scores: Sequence[float], baseline: Sequence[float]) -> float:
    """How often so large a gain comes of giving each difference a random sign. Unlike a bootstrap, it holds for few."""
    gains = np.subtract(scores, baseline)
    signs = np.random.default_rng(0).choice([-1, 1], (RESAMPLES, len(gains)))
    return float((1 + np.sum(signs @ gains >= gains.sum() - 1e-9)) / (1 + RESAMPLES))
