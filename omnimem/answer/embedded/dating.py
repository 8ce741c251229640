"""When what a turn tells of happened, and which turns tell of the time that a question asks about."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta

import numpy as np

from omnimem.answer.embedded.passages import format_day
from omnimem.base.periods import Period, periods
from omnimem.base.times import DATE_SOURCE, is_undated
from omnimem.base.types import Hit
from omnimem.context.snippets import stems
from omnimem.recall.channels import affinity
from omnimem.recall.hits import words_of
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_SENTENCE_END = re.compile(r"(?<=[.?!:])\s+|\n")
_CLAUSE_END = re.compile(r"[,;]? (?:and|but|then|until) ")
_SO_FAR = re.compile(r"(\b(?:have|has|ve|s) been\b[^.,]*?) for (?:about |over |almost )?((?:a )?\w+(?: of)? \w+)")
_RELATION = re.compile(r"\b(?:(?P<before>before|until)|after|since)\s+(?P<event>[^,;:.?!]+)", re.IGNORECASE)
_TO_COME = re.compile(r"\b(?:when|(?:what|which) \w+)(?:['\u2019]s| (?:is|are|am|do|does|will))\b", re.IGNORECASE)
_PLANNED = re.compile(r"(?i)\b(?:upcoming|coming up|will|going to|planning|planned|due|scheduled|booked|is on)\b|'ll\b")
_TAKES_EFFECT = re.compile(r"(?i)^(?!.*\b(?:\w\w+ed|was|were|had)\b)\W*(?:from|starting|as of|effective)\b")
_OVER = re.compile(r"\b(?:did|was|were|had|since|I \w+ed)\b", re.IGNORECASE)
_OPEN_ENDED = re.compile(r"(?i)\b(?:by|since|until|before|after|as of|between|from)\b")
_YEAR, _ON_THE_CALENDAR = re.compile(r"\d{4}|\d/\d+/\d"), re.compile(r"\d|^(?!on |last |next )", re.IGNORECASE)
_OF_A_PICTURE = re.compile(r"(?i)\b(?:photo(?:graph(?:ed)?)?|picture|screenshot|selfie)s?\b")
_OF_TELLING = re.compile(
    r"(?i)^\W*(?:when|(?:on )?wh\w+ da\w+) did (?:\S+ ){1,3}"
    r"(?:write (?:about|to)|tell|mention|e-?mail|text|message|reply|announce|inform|notify)\b"
)
_DATED = 5
_TELLS_A_TIME = 10.0
_PASSED_OVER = 0.1
_ROUGHLY, _TOLD_WITHIN = timedelta(days=3), timedelta(days=10)


def best_dated_hit(models: Models, question: str, hits: Sequence[Hit]) -> tuple[Hit, Period]:
    """Return the hit most likely meant, with its time. One that tells a time is preferred."""
    meant = [hit for hit in hits if may_date(question, hit, hits)] or hits
    timed = [(hit, time_of(models, question, hit)) for hit in meant[:_DATED]]
    return max(timed, key=lambda pair: pair[0].score * (_TELLS_A_TIME if pair[1].relative else 1))


def is_picture(hit: Hit) -> bool:
    return any(item.modality in ("image", "video") for item in hit.record.media)


def may_date(question: str, hit: Hit, hits: Sequence[Hit]) -> bool:
    """Whether a hit can be what is asked about, and is not a later reply, or mere words about a picture's subject."""
    wants_picture = _OF_A_PICTURE.search(question) and not _OF_A_PICTURE.search(hit.record.text)
    if wants_picture and not is_picture(hit) and any(map(is_picture, hits)):
        return False
    subject, (_, _, body) = hit.record.metadata.get("subject"), hit.record.text.partition("\n")
    earlier = (one.record for one in hits if one.record.at < hit.record.at and one.record.session == hit.record.session)
    is_reply = subject and any(one.metadata.get("subject") and stems(one.text) >= stems(subject) for one in earlier)
    return not is_reply or bool(hit.record.media or stems(question) & stems(body))


def time_in(models: Models, question: str, hit: Hit, said: str) -> Period:
    """Return the period that some of a hit's words stand for, or without a date in them the one that it tells of."""
    said_on, ahead = hit.record.at.date(), lies_ahead(question, words_of(hit))
    told = (one for words in (said, f"on {said}") for one in periods(words, said_on, ahead))
    return next(told, None) or time_of(models, question, hit)


def time_of(models: Models, question: str, hit: Hit, words: str | None = None) -> Period:
    """Return when the thing asked about happened: the date in the most relevant clause, or else the turn's."""
    said_on, found = hit.record.at.date(), times_told(question, hit, words)
    if not found and hit.matches and hit.matches[0].media:
        found = [pair for pair in times_told(question, hit, hit.matches[0].text) if pair[1].unit == "day"][:1]
    if _OF_TELLING.search(question):  # what a message says will happen does not date the message
        found = [pair for pair in found if pair[1].first <= said_on]
    if len(found) < 2:
        return found[0][1] if found else Period("", "day", said_on, said_on, said_on, relative=False)
    vectors = models.text.encode_queries([question, *(clause for clause, _ in found)])
    return found[int((vectors[1:] @ vectors[0]).round(4).argmax())][1]


def is_known(hit: Hit, time: Period) -> bool:
    """Whether a time stands firm. It does not if it is counted from a file's modification time, or is that time."""
    return not is_undated(hit.record) or bool(_YEAR.search(time.phrase))


def is_dated(hit: Hit) -> bool:
    """Whether a hit has a date that stands firm: its own, or one in its words."""
    told = periods(" ".join([words_of(hit), *(match.text for match in hit.matches)]), hit.record.at.date())
    return not is_undated(hit.record) or any(is_known(hit, one) for one in told)


def as_answer(hit: Hit, time: Period) -> str | None:
    """Put a time into words. Where the turn's own date is unknown, "14 May" gets no year, and "yesterday" is no use."""
    at = hit.record.at
    if not time.phrase and DATE_SOURCE in hit.record.metadata and hit.record.media and f"{at:%d %T}" == "01 00:00:00":
        return f"{at:%Y}" if at.month == 1 else f"{at:%B %Y}"  # which is how a tag of "1988" or "1988-06" is stored
    if is_known(hit, time):
        return describe_period(time, hit.record.at.date())
    return None if time.relative or not _ON_THE_CALENDAR.search(time.phrase) else time.phrase or None


def times_told(question: str, hit: Hit, words: str | None = None) -> list[tuple[str, Period]]:
    """Return each date with its clause. What has gone on "for a year" began a year ago."""
    text = _SO_FAR.sub(r"\1 \2 ago", words_of(hit) if words is None else words)
    return [
        (clause, one)
        for sentence in _SENTENCE_END.split(text)
        for clause in _CLAUSE_END.split(sentence)
        for one in _periods_in(clause, hit.record.at.date(), lies_ahead(question, sentence))
        if one.relative or one.phrase.casefold() not in question.casefold()  # there it is a name: "the May 2020 issue"
    ]


def time_asked(question: str, today: date) -> tuple[Period | None, str]:
    """Return the one period that a question names, and the question without it: readers cannot compare dates."""
    named = [*periods(question, today)]
    if len(named) != 1 or _OPEN_ENDED.search(question):
        return None, question
    return named[0], re.sub(
        rf"(?i)\s*(?:\b(?:in|on|for|during|over) )?{re.escape(named[0].phrase)},?", "", question
    ).strip()


def is_within(told: Period, asked: Period) -> bool:
    """Return whether the periods overlap, with slack: people count back roughly, and tell of events days later."""
    slack = _ROUGHLY * (asked.relative and asked.unit != "day")
    return asked.first - slack <= told.last and told.first <= asked.last + (slack if told.phrase else _TOLD_WITHIN)


def earliest_or_latest(hits: Sequence[Hit], latest: bool, until: date | None, rivalry: float) -> Sequence[Hit]:
    """Put the earliest or the latest first, of the hits that have `rivalry` times the best one's score.

    What was said after `until` is left out: a small reader would take its value from there.
    """
    known = [hit for hit in hits if until is None or hit.record.at.date() <= until]
    if not known:
        return hits
    rivals = [hit for hit in known if hit.score >= rivalry * known[0].score]
    chosen = (max if latest else min)(rivals, key=lambda hit: hit.record.at)
    return [replace(chosen, score=hits[0].score), *(_passed_over(hit) for hit in known if hit is not chosen)]


def around_event(tables: Tables, models: Models, question: str, hits: Sequence[Hit]) -> Sequence[Hit]:
    """Where a question places itself before or after an event, pass over the hits on the other side of it."""
    relation = _RELATION.search(question)
    if not relation or any(periods(relation["event"], hits[0].record.at.date())):
        return hits
    [matching] = np.add(*affinity(tables, models, [relation["event"]], hits))
    event = hits[int(matching.argmax())].record.at
    kept = [hit if (hit.record.at < event) == bool(relation["before"]) else _passed_over(hit) for hit in hits]
    return sorted(kept, key=lambda hit: -hit.score) if matching.any() else hits


def lies_ahead(question: str, said: str = "") -> bool:
    return bool(_TO_COME.search(question)) and not _OVER.search(f"{question} {said}")


def describe_period(time: Period, said_on: date) -> str:
    """Put a period into words, as exact as what was said and no more."""
    if time.unit in ("week", "weekend"):
        if time.last < said_on <= time.last + timedelta(weeks=1):
            return f"The {time.unit} before {format_day(said_on)}"
        return f"The {time.unit} of {format_day(time.day)}"
    return {"day": format_day(time.day), "month": f"{time.first:%B %Y}", "year": f"{time.first.year}"}[time.unit]


def _periods_in(clause: str, said_on: date, ahead: bool) -> list[Period]:
    """Return a clause's dates. If it looks forward, one without a year is the nearest such."""
    found = [*periods(clause, said_on, ahead)]
    if ahead or not (_PLANNED.search(clause) or _TAKES_EFFECT.search(clause)):
        return found
    coming = {one.phrase: one for one in periods(clause, said_on, ahead=True)}
    return [min(one, coming.get(one.phrase, one), key=lambda its: abs(its.day - said_on)) for one in found]


def _passed_over(hit: Hit) -> Hit:
    return replace(hit, score=hit.score * _PASSED_OVER)
