"""Whether the latest fact on a subject goes before the turn that recall found best.

It does if that turn's answer is out of date. In a chat that often returns to a subject, most later remarks replace
nothing, and a question about a picture is not answered by any.
"""

import math

from omnimem.knowledge.currency import Contest
from omnimem.knowledge.known import Known
from omnimem.knowledge.lens import gists, signs
from omnimem.knowledge.retriever import Plan
from omnimem.knowledge.weights import PRECEDES, chance
from omnimem.recall.pool import Pool

_LIKELY = 0.3
_MUCH_ALIKE, _PERCEIVED = 0.5, 2.0
_FEW, _MANY = 4, 8


def current_fact(known: Known, pool: Pool, plan: Plan, contest: Contest) -> int | None:
    """The answerer reads this fact's turn by itself first, so even the best turn's is given only where that is safe."""
    if (winner := contest.winner(known)) is None:
        return None
    best, replaced = next(iter(pool.shares())), [fact for fact in contest.facts if known.replaces(winner, fact)]
    if known.statements[winner].turn == best:
        return winner if replaced or _crowd(known, winner, [winner]) < _FEW else None
    if any(known.statements[fact].turn == best for fact in replaced):
        return winner
    return winner if chance(PRECEDES, compare(known, pool, plan, contest, winner)) >= _LIKELY else None


def compare(known: Known, pool: Pool, plan: Plan, contest: Contest, winner: int) -> dict[str, float]:
    """The winner's own signs, and how it stands to the best turn and to the facts that are not its versions."""
    best, versions = next(iter(pool.shares())), {*known.chain(winner)}
    own = known.of_turn.get(best, [])
    displaced = max(own, key=lambda fact: known.gists[fact] @ gists(plan.view), default=None)
    view = None if displaced is None else known.statements[displaced].vector
    crowd = _crowd(known, winner, [winner] if displaced is None else [winner, displaced])
    perceived = max(pool.signals[name].get(best, 0.0) for name in ("perception", "perception of a part"))
    return {
        **contest.facts[winner],
        "answers": contest.chances[winner],
        "has rivals": math.log1p(sum(one for fact, one in contest.chances.items() if fact not in versions)),
        "much discussed": math.log1p(min(_MANY, crowd)),
        "version of the displaced": float(not versions.isdisjoint(own)),
        "like the displaced": 0.0 if displaced is None else float(known.gists[winner] @ known.gists[displaced]),
        **{f"displaced {name}": 0.0 if view is None else signs(view)[name] for name in ("sets", "event", "pleasantry")},
        "displaced was perceived": min(_PERCEIVED, perceived),
        "asks of an event": signs(plan.view)["event"],
        "asks at length": math.log1p(len(pool.question.split())),
    }


def _crowd(known: Known, winner: int, facts: list[int]) -> int:
    """How many facts are much like one of these, without being versions of the winner."""
    is_alike = (known.gists @ known.gists[facts].T).max(axis=1) > _MUCH_ALIKE
    return len({*is_alike.nonzero()[0].tolist()} - {*known.chain(winner)})
