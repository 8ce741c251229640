"""Propose where the asker was at some time, from where the photos and videos of that time were taken."""

import re

from omnimem.answer.embedded.dating import time_asked
from omnimem.answer.proposals import Proposal
from omnimem.answer.question import Question
from omnimem.base.types import Hit

_ASKING_WHERE = re.compile(
    r"(?i)\W*(?:in |to )?(?:where|wh(?:at|ich) (?P<kind>cit(?:y|ies)|towns?|countr(?:y|ies)|places?)) "
    r"(?:was|were|did|have|had) (?:I|we)(?: (?:go|gone|been|travel(?:led)?|visit(?:ed)?|stay(?:ed)?|spend))?"
    r"(?: (?:in|to|at))?\W*"
)


def whereabouts(question: Question) -> list[Proposal]:
    """Return the places of a period in order of time, if the question asks for nothing else and any are known."""
    period, undated = time_asked(question.text, question.today)
    if not (period and question.during and (asked := _ASKING_WHERE.fullmatch(undated))):
        return []
    places: dict[str, Hit] = {}
    for hit in sorted(question.during(period.first, period.last), key=lambda hit: hit.record.at):
        if (place := hit.record.place) and period.first <= hit.record.at.date() <= period.last:
            is_for_country = (asked["kind"] or "").casefold().startswith("countr")
            places.setdefault(place.rpartition(", ")[2] if is_for_country else place, hit)
    sources = [(hit, ()) for hit in places.values()]
    return [Proposal("; ".join(places), sources, {"located": 1.0})] if places else []
