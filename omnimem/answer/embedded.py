"""Answer with two small models, neither of which can weigh ten pieces of evidence at once.

What the question asks for decides how. Dates are worked out in code, statements are checked claim by claim,
and summaries are put together from the turns. For the rest, the models propose and the likeliest proposal wins.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from omnimem.answer import lookup, operators
from omnimem.answer.bearing import bearings
from omnimem.answer.claims import verify
from omnimem.answer.inquiry import Inquiry
from omnimem.answer.intents import WORKED_OUT, intents
from omnimem.answer.steps import Steps, run
from omnimem.answer.storyline import summarise
from omnimem.answer.verdicts import abstain, cite
from omnimem.periods import periods
from omnimem.types import Answer, Hit
from omnimem.workspace import Workspace

_ORDERED, _SURELY = 0.3, 0.6
_RIVALRY = 0.2
_VOUCHED_FOR = 0.03


def answer_embedded(workspace: Workspace, asked: Sequence[tuple[str, Sequence[Hit]]], today: date) -> list[Answer]:
    return run(workspace, [_answer(workspace, one, today) for one in inquiries(workspace, asked, today)])


def inquiries(workspace: Workspace, asked: Sequence[tuple[str, Sequence[Hit]]], today: date) -> list[Inquiry]:
    known = zip(asked, intents(workspace, [question for question, _ in asked]), bearings(workspace, asked), strict=True)
    found = [Inquiry(question, hits, intent, bearing) for (question, hits), intent, bearing in known]
    return [
        one
        if one.intent.kind in WORKED_OUT or one.has_current_fact
        else replace(one, hits=_at_the_time_asked(workspace, one, today))
        for one in found
    ]


def _answer(workspace: Workspace, inquiry: Inquiry, today: date) -> Steps[Answer]:
    if inquiry.has_current_fact:  # a small reader would take an outdated value from any other hit
        current, *others = inquiry.hits
        if inquiry.intent.kind == "date":
            others = []
        elif inquiry.intent.kind not in WORKED_OUT:
            direct = yield from lookup.answer(workspace, replace(inquiry, hits=[current]), _VOUCHED_FOR)
            if not direct.abstained:
                return direct
        inquiry = replace(inquiry, hits=[current, *(hit for hit in others if not hit.facts)])
    return (yield from _by_kind(workspace, inquiry, today))


def _by_kind(workspace: Workspace, inquiry: Inquiry, today: date) -> Steps[Answer]:
    kind, hits = inquiry.intent.kind, inquiry.hits
    if kind in ("conflict", "confirm"):
        return (yield from verify(workspace, inquiry, today))
    if kind in WORKED_OUT and not _is_vouched_for(inquiry, today):
        return abstain()
    if kind == "summary":
        return (yield from summarise(workspace, _in_period(inquiry, today) or hits))
    found = None
    if kind == "date":
        found = operators.date_of(workspace, inquiry.question, hits)
    elif kind == "difference":
        found = operators.difference(workspace, inquiry.question, hits)
    elif kind == "elapsed":
        found = operators.elapsed(workspace, inquiry.question, hits, today)
    if found:
        return cite(hits, found[0], [(index, []) for index in found[1]])
    return (yield from lookup.answer(workspace, inquiry))


def _is_vouched_for(inquiry: Inquiry, today: date) -> bool:
    """No model weighs an answer that is worked out, so it needs a relevant hit, or for a summary a period."""
    return inquiry.has_relevant_hit or (inquiry.intent.kind == "summary" and bool(_in_period(inquiry, today)))


def _in_period(inquiry: Inquiry, today: date) -> list[Hit]:
    """The hits of the one period that a question names."""
    named = list(periods(inquiry.question, today))
    return [hit for hit in inquiry.hits if len(named) == 1 and named[0].first <= hit.record.at.date() <= named[0].last]


def _at_the_time_asked(workspace: Workspace, inquiry: Inquiry, today: date) -> Sequence[Hit]:
    """Where a value changed, the hit that held at the time asked about comes first.

    The surer it is that the question asks for the first or the latest, the weaker a hit may be and still win.
    """
    hits = operators.around_event(workspace, inquiry.question, inquiry.hits)
    first, latest = inquiry.intent.scores["first"], inquiry.intent.scores["latest"]
    if max(first, latest) < _ORDERED:
        return hits
    until = next((period.last for period in periods(inquiry.question, today)), None)
    strength = max(first, latest)
    return operators.foremost(hits, latest > first, until, _RIVALRY ** (strength / _ORDERED), strength > _SURELY)
