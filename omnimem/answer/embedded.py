"""Answer with two small models: they propose, code does the dates. Only what is likely right is given."""

import re
from collections.abc import Sequence
from dataclasses import replace

from omnimem.answer import choices, counting, operators
from omnimem.answer.claims import verify
from omnimem.answer.confidence import confidence
from omnimem.answer.inquiry import Inquiry, Proposal
from omnimem.answer.intents import WORKED_OUT, Intent, intents
from omnimem.answer.lookup import look_up
from omnimem.answer.question import Question
from omnimem.answer.steps import Work
from omnimem.answer.storyline import summarise
from omnimem.answer.verdicts import abstain, cite
from omnimem.context.evidence import asks_for_file
from omnimem.context.relevance import relevance
from omnimem.periods import periods
from omnimem.types import Answer, Hit, Step
from omnimem.workspace import Workspace

_ORDERED, _SURELY = 0.3, 0.6
_RIVALRY = 0.2
_YES_OR_NO = re.compile(r"(?i)\W*(?:is|are|am|was|were|do|does|did|has|have) (?!you )(?:(?! or )[^,.:?])+\W*")


def answer_embedded(workspace: Workspace, questions: Sequence[Question]) -> list[Work[Answer]]:
    return [_answer(workspace, one) for one in inquiries(workspace, questions)]


def inquiries(workspace: Workspace, questions: Sequence[Question]) -> list[Inquiry]:
    found = []
    for one, intent in zip(questions, intents(workspace, [one.text for one in questions]), strict=True):
        if _YES_OR_NO.fullmatch(one.text) and intent.kind not in ("conflict", "summary"):
            intent = Intent({**dict.fromkeys(intent.scores, 0.0), "confirm": 1.0})
        text, hits = _at_the_time_asked(workspace, one, intent)
        topic = replace(one, text=text).topic
        outdated = [hit for hit in one.hits if any(fact.closed_by == hits[0].record.id for fact in hit.facts)]
        bearing = relevance(workspace, one.topic, [*hits, *(hit for hit in outdated if hit not in hits)])
        found.append(Inquiry(text, topic, one.today, hits, intent, bearing, outdated))
    return found


def propose(workspace: Workspace, inquiry: Inquiry) -> Work[tuple[list[Proposal], list[str]]]:
    """Every reply that could be given, and notes on the media that could not be looked at."""
    kind, has_options = inquiry.intent.kind, bool(choices.options_of(inquiry.question)[1])
    if kind in ("conflict", "confirm") and not has_options:
        return (yield from verify(workspace, inquiry))
    if kind == "summary" and not has_options:
        return (yield from summarise(workspace, inquiry))
    if inquiry.relevance.is_none:
        return [], []
    if has_options:
        return (yield from choices.pick_option(workspace, inquiry)), []
    if asks_for_file(inquiry.question) and (files := choices.pick_file(inquiry)):
        return files, []
    if events := counting.events_to_order(inquiry.question):
        return (yield from counting.order(workspace, inquiry, events)), []
    return (yield from look_up(workspace, inquiry))


def _answer(workspace: Workspace, inquiry: Inquiry) -> Work[Answer]:
    proposals, notes = yield from propose(workspace, inquiry)
    if not proposals:
        return abstain(notes)
    best = max(proposals, key=confidence)
    is_given = confidence(best) >= workspace.config.answer.min_confidence
    yield Step("check", best.text, f"{confidence(best):.0%} likely" + ", so it is not given" * (not is_given))
    return cite(best.text, best.sources, notes, confidence(best)) if is_given else abstain(notes)


def _at_the_time_asked(workspace: Workspace, question: Question, intent: Intent) -> tuple[str, Sequence[Hit]]:
    """Where a value changed, the hit that held at the time asked about comes first.

    The surer it is that the question asks for the first or the latest, the weaker a hit may be and still win.
    Once an "as of" has been dealt with, it is taken out of the question: the reader would look for that date.
    """
    text, (best, *others) = question.text, question.hits
    period = next(periods(text, question.today), None)
    undated = re.sub(rf"(?i),? ?\bas (?:of )?{re.escape(period.phrase)},?", "", text) if period else text
    if any(fact.valid_to is None for fact in best.facts):  # a small reader would take an outdated value from the others
        others = [hit for hit in others if not period or undated == text or hit.record.at.date() <= period.last]
        return undated, [best, *(hit for hit in others if not hit.facts and intent.kind != "date")]
    if intent.kind in WORKED_OUT or counting.events_to_order(text) or counting.asks_for_sum(text):
        return text, question.hits
    hits = operators.around_event(workspace, text, question.hits)
    first, latest = intent.scores["first"], intent.scores["latest"]
    if (strength := max(first, latest)) < _ORDERED:
        return text, hits
    rivalry, until = _RIVALRY ** (strength / _ORDERED), period.last if period else None
    hits = operators.foremost(hits, latest > first, until, rivalry, strength > _SURELY)
    return undated if until and hits[0].record.at.date() <= until else text, hits
