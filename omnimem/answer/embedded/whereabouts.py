"""Propose where the asker was at some time, or when they were somewhere, from where their photos were taken."""

import re

from omnimem.answer.embedded.dating import time_asked
from omnimem.answer.embedded.passages import format_day
from omnimem.answer.proposals import Proposal
from omnimem.answer.question import Question
from omnimem.base.places import Location
from omnimem.base.times import is_undated
from omnimem.base.types import Hit

_ASKING_WHERE = re.compile(
    r"(?i)\W*(?:in |to )?(?:where|wh(?:at|ich) (?P<kind>cit(?:y|ies)|towns?|countr(?:y|ies)|places?)) "
    r"(?:was|were|did|have|had) (?:I|we)(?: (?:go|gone|been|travel(?:led)?|visit(?:ed)?|stay(?:ed)?|spend))?"
    r"(?: (?:in|to|at))?\W*"
)
_ASKING_WHEN = re.compile(
    r"(?i)\W*when (?:(?:was|were) (?:I|we) in|did (?:I|we) (?:visit|(?:go|travel) to)) (?P<place>.+)"
)


def whereabouts(question: Question) -> list[Proposal]:
    """Return a period's places in order of time, or a place's times, if the question asks for nothing else."""
    if asked := _ASKING_WHEN.fullmatch(question.text):
        return _visits(question, asked["place"])
    period, undated = time_asked(question.text, question.today)
    if not (period and question.during and (asked := _ASKING_WHERE.fullmatch(undated))):
        return []
    places: dict[str, Hit] = {}
    for hit in sorted(question.during(period.first, period.last), key=lambda hit: hit.record.at):
        is_then = period.first <= hit.record.at.date() <= period.last and not is_undated(hit.record)
        if is_then and (place := hit.record.place):
            is_for_country = (asked["kind"] or "").casefold().startswith("countr")
            places.setdefault(place.rpartition(", ")[2] if is_for_country else place, hit)
    sources = [(hit, ()) for hit in places.values()]
    return [Proposal("; ".join(places), sources, {"located": 1.0})] if places else []


def _visits(question: Question, place: str) -> list[Proposal]:
    """Give months for more than one day, since the hits may be only some of a journey's photos."""
    there = (hit for hit in question.hits if hit.record.place and Location(hit.record.place, ()).is_in(place))
    days = {hit.record.at.date(): hit for hit in there if not is_undated(hit.record)}
    times = {f"{day:%B %Y}" if len(days) > 1 else format_day(day): days[day] for day in sorted(days)}
    return [Proposal("; ".join(times), [(hit, ()) for hit in times.values()], {"located": 1.0})] if times else []
