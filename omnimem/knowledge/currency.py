"""Of the facts that could answer a question, find the one that holds at the time asked about."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import islice

import numpy as np

from omnimem.knowledge.known import Known
from omnimem.knowledge.lens import gists, meanings, signs
from omnimem.knowledge.retriever import Plan
from omnimem.knowledge.weights import ANSWERS, chance
from omnimem.knowledge.wording import figures, is_of_another, share_in, stems, tells_of_change, values, words_in
from omnimem.periods import periods
from omnimem.question_forms import end_of, form_of
from omnimem.recall.context import admit_turns
from omnimem.recall.pool import Pool
from omnimem.times import last_moment
from omnimem.workspace import Workspace

_PAST = re.compile(r"\b(?:did|didn't|was|were|had|used to)\b", re.IGNORECASE)
_ELSEWHEN = re.compile(r"\b(?:before|until|previous(?:ly)?|former(?:ly)?|original(?:ly)?|used to)\b", re.IGNORECASE)
_OF_THE_ASKER = re.compile(r"\b(?:I|me|my|we|us|our)\b", re.IGNORECASE)
_SEARCHED, _CANDIDATES, _RECALLED, _SUSPECTS = 24, 8, 3, 3
_LIKELY = 0.25


@dataclass(frozen=True)
class Contest:
    """The facts that might answer one question at `moment`, oldest first, each with its signs."""

    moment: datetime
    facts: dict[int, dict[str, float]]

    @cached_property
    def chances(self) -> dict[int, float]:
        return {fact: chance(ANSWERS, found) for fact, found in self.facts.items()}

    def winner(self, known: Known) -> int | None:
        """The likeliest to answer the question while no later one does, or else what has replaced that."""
        chances = self.chances
        turn = {fact: known.statements[fact].turn for fact in chances}
        latest = {
            fact: own
            * math.prod(1 - value for other, value in chances.items() if other > fact and turn[other] != turn[fact])
            for fact, own in chances.items()
        }
        best = max(latest, key=latest.__getitem__, default=None)
        if best is None or max(chances.values()) < _LIKELY:
            return None
        for fact in chances:
            best = fact if known.replaces(fact, best) else best
        return best


def contests(workspace: Workspace, known: Known, pools: Sequence[Pool], plans: Sequence[Plan]) -> list[Contest]:
    moments = [_moment_asked(workspace, known, pool) for pool in pools]
    chosen = [
        _candidates(known, pool, plan, moment) if moment else []
        for pool, plan, moment in zip(pools, plans, moments, strict=True)
    ]
    pairs = [
        (pool.question, known.statements[fact].claim.words)
        for pool, facts in zip(pools, chosen, strict=True)
        for fact in facts
    ]
    odds = iter(workspace.models.get("reranker").score(pairs) if pairs and workspace.models.enabled("reranker") else ())
    return [
        Contest(moment or pool.view.moment, _signs(known, pool, plan, {fact: next(odds, -6.0) for fact in facts}))
        for pool, plan, moment, facts in zip(pools, plans, moments, chosen, strict=True)
    ]


def _moment_asked(workspace: Workspace, known: Known, pool: Pool) -> datetime | None:
    """None unless the question asks how one thing stands at one time."""
    form, question = form_of(pool.question), pool.question
    if end_of(question)[0] == "first" or _ELSEWHEN.search(question):
        return None
    if form == "date":  # of something that is planned, and has been moved
        return pool.view.moment if not _PAST.search(question) and _has_changed(known, pool) else None
    if form in ("conflict", "summary", "sequence", "span", "list"):
        return None
    if not _PAST.search(question):
        return pool.view.moment
    if period := next(periods(question, pool.view.today), None):
        until = last_moment(period.last, workspace.store.zone)
        return min(pool.view.moment, until) if _has_changed(known, pool) else None
    return pool.view.moment if pool.view.looks_back else None


def _has_changed(known: Known, pool: Pool) -> bool:
    best = (fact for turn in islice(pool.shares(), 1) for fact in known.of_turn.get(turn, ()))
    return any(len(known.chain(fact)) > 1 for fact in best)


def _candidates(known: Known, pool: Pool, plan: Plan, moment: datetime) -> list[int]:
    """Those most like the question, those of the best turns, and whatever replaced the likeliest."""
    likeness = known.gists @ gists(plan.view)

    def is_eligible(fact: int) -> bool:
        one = known.statements[fact]
        return one.vector is not None and one.claim.since <= moment

    near = [*islice(filter(is_eligible, np.argsort(-likeness, kind="stable").tolist()), _SEARCHED)]
    recalled = [
        max(known.of_turn[turn], key=likeness.__getitem__)
        for turn in islice(pool.shares(), _RECALLED)
        if turn in known.of_turn
    ]
    versions = [one for fact in near[:2] for one in known.chain(fact)[-_CANDIDATES:]]
    versions += [one for fact in recalled[:1] for one in known.suspects(fact)[:_SUSPECTS]]
    admit_turns(pool, [known.statements[fact].turn for fact in (*near, *versions)])

    people = {*pool.speakers, *known.authors_in(pool.question)}
    is_personal = bool(people or _OF_THE_ASKER.search(pool.question))

    def is_in_view(fact: int) -> bool:
        one = known.statements[fact]
        is_theirs = not people or one.claim.speaker in people or bool(one.claim.names.keys() & people)
        is_hearsay = is_personal and one.claim.passed_on and one.claim.speaker not in people
        return is_theirs and not is_hearsay and is_eligible(fact) and one.turn in pool.turns

    found = sorted({*islice(filter(is_in_view, near), _CANDIDATES), *filter(is_in_view, [*recalled, *versions])})
    # A figure in the question, as in "room 12", says which of many like things is meant.
    named = {fact: len(figures(pool.question) & words_in(known.statements[fact].claim.words)) for fact in found}
    is_of_a_time = any(periods(pool.question, pool.view.today))
    return [fact for fact in found if is_of_a_time or named[fact] == max(named.values())]


def _signs(known: Known, pool: Pool, plan: Plan, odds: Mapping[int, float]) -> dict[int, dict[str, float]]:
    likeness = {fact: float(known.gists[fact] @ gists(plan.view)) for fact in odds}
    best, shares = max(likeness.values(), default=0.0), pool.shares()
    found = {}
    for fact in odds:
        one = known.statements[fact]
        assert one.vector is not None
        ties = [
            (verdict, other < fact, math.exp(4 * (likeness[other] - best)))
            for other in odds
            if (verdict := known.verdicts.get((min(fact, other), max(fact, other))))
        ]
        leaders = [other for other in odds if likeness[other] == best and other != fact]
        found[fact] = {
            "any": 1.0,
            "alike": likeness[fact],
            "less alike than the best": best - likeness[fact],
            "alike in meaning": float(meanings(one.vector) @ meanings(plan.view)),
            "like the best": max((float(known.gists[fact] @ known.gists[other]) for other in leaders), default=0.6),
            "read as relevant": min(2.0, (odds[fact] + 11.5) / 10),
            "read as related": min(1.0, (odds[fact] + 11.5) / 3),
            "behind in recall": min(12.0, -math.log(shares[one.turn] + 1e-9)) / 5,
            "has its words": share_in(stems(pool.question), stems(one.claim.words)),
            "is of another": float(is_of_another(one.claim.words, pool.question)),
            "tells of a change": float(tells_of_change(one.claim.words)),
            "gives a value": float(bool(values(one.claim.words) - words_in(pool.question))),
            "replaces another": max(
                (verdict.replaces * weight for verdict, is_later, weight in ties if is_later), default=0.0
            ),
            "is replaced": max(
                (verdict.replaces * weight for verdict, is_later, weight in ties if not is_later), default=0.0
            ),
            "repeats another": max((verdict.repeats * weight for verdict, _, weight in ties), default=0.0),
            **signs(one.vector),
        }
    return found
