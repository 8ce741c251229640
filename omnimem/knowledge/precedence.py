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

_LIKELY = 0.25
_MUCH_ALIKE, _CROWD, _PERCEIVED = 0.5, 8, 2.0


def current_fact(known: Known, pool: Pool, plan: Plan, contest: Contest) -> int | None:
    best = next(iter(pool.shares()), None)
    if (winner := contest.winner(known)) is None or known.statements[winner].turn == best:
        return winner
    if any(known.replaces(winner, fact) for fact in contest.facts if known.statements[fact].turn == best):
        return winner
    return winner if chance(PRECEDES, compare(known, pool, plan, contest, winner)) >= _LIKELY else None


def compare(known: Known, pool: Pool, plan: Plan, contest: Contest, winner: int) -> dict[str, float]:
    """The winner's own signs, and how it stands to the best turn and to the facts that are not its versions."""
    best, versions = next(iter(pool.shares())), {*known.chain(winner)}
    own = known.of_turn.get(best, [])
    displaced = max(own, key=lambda fact: known.gists[fact] @ gists(plan.view), default=None)
    view = None if displaced is None else known.statements[displaced].vector
    likeness = known.gists @ known.gists[winner]
    crowd = {*(likeness > _MUCH_ALIKE).nonzero()[0].tolist()} - versions
    perceived = max(pool.signals[name].get(best, 0.0) for name in ("perception", "perception of a part"))
    return {
        **contest.facts[winner],
        "answers": contest.chances[winner],
        "has rivals": math.log1p(sum(one for fact, one in contest.chances.items() if fact not in versions)),
        "much discussed": math.log1p(min(_CROWD, len(crowd))),
        "version of the displaced": float(not versions.isdisjoint(own)),
        "like the displaced": 0.0 if displaced is None else float(likeness[displaced]),
        **{f"displaced {name}": 0.0 if view is None else signs(view)[name] for name in ("sets", "event", "pleasantry")},
        "displaced was perceived": min(_PERCEIVED, perceived),
        "asks of an event": signs(plan.view)["event"],
        "asks at length": math.log1p(len(pool.question.split())),
    }
