"""Reasoning about time, which small models cannot be trusted with: date of, difference and order."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from itertools import combinations

import numpy as np

from omnimem.answer.passages import spoken
from omnimem.periods import Period, periods
from omnimem.recall.affinity import affinity
from omnimem.recall.parts import parts
from omnimem.recall.search import words_of
from omnimem.types import Hit
from omnimem.workspace import Workspace

_SENTENCE_END = re.compile(r"(?<=[.?!:])\s+|\n")
_DAYS_IN = {"day": 1, "week": 7, "month": 30.44, "year": 365.25}
_UNIT = re.compile(rf"\b({'|'.join(_DAYS_IN)})s\b", re.IGNORECASE | re.ASCII)
_RELATION = re.compile(r"\b(?:(?P<before>before|until)|after|since)\s+(?P<event>[^,;:.?!]+)", re.IGNORECASE)
_TO_COME = re.compile(r"\b(?:when|(?:what|which) \w+)(?:['\u2019]s| (?:is|are|am|do|does|will))\b", re.IGNORECASE)
_OVER = re.compile(r"\b(?:did|was|were|had|since|I \w+ed)\b", re.IGNORECASE)
_DATED = 5
_TELLS_A_TIME = 10.0
_PRIOR = 0.1
_PASSED_OVER = 0.1


def date_of(workspace: Workspace, question: str, hits: Sequence[Hit]) -> tuple[str, list[int]]:
    """Of turns that match about equally, one that tells a time is the likelier to be meant."""
    times = [time_of(workspace, question, hit) for hit in hits[:_DATED]]
    best = max(range(len(times)), key=lambda at: hits[at].score * (_TELLS_A_TIME if times[at].relative else 1))
    return _worded(times[best], hits[best].record.at.date()), [best]


def date_in(workspace: Workspace, question: str, hit: Hit, said: str) -> str:
    """The day or period that some of a hit's words stand for. Without a date in them, the time that it tells of."""
    said_on, ahead = hit.record.at.date(), _lies_ahead(question, words_of(hit))
    told = (one for words in (said, f"on {said}") for one in periods(words, said_on, ahead))
    return _worded(next(told, None) or time_of(workspace, question, hit), said_on)


def difference(workspace: Workspace, question: str, hits: Sequence[Hit]) -> tuple[str, list[int]] | None:
    """The time between the two hits that together cover most of the question."""
    times = [time_of(workspace, question, hit) for hit in hits]
    days = [time.day for time in times]
    pairs = [  # an undated turn may only be going on about what another of its day has dated
        [one, other]
        for one, other in combinations(range(len(hits)), 2)
        if days[one] != days[other]
        and (hits[one].record.at.date() != hits[other].record.at.date() or (times[one].phrase and times[other].phrase))
    ]
    if not pairs:
        return None
    matching = np.add(*affinity(workspace, parts(question), hits))
    prior = _PRIOR * np.log([max(hit.score, 1e-9) for hit in hits])
    pair = max(pairs, key=lambda pair: matching[:, pair].max(axis=1).sum() + prior[pair].sum())
    return _counted(days[pair[0]], days[pair[1]], question), pair


def elapsed(workspace: Workspace, question: str, hits: Sequence[Hit], today: date) -> tuple[str, list[int]]:
    return _counted(time_of(workspace, question, hits[0]).day, today, question), [0]


def foremost(
    hits: Sequence[Hit], latest: bool, until: date | None, rivalry: float, alone: bool = False
) -> Sequence[Hit]:
    """Put the earliest or the latest first, of the hits that have `rivalry` times the best one's score.

    What was said after `until` is left out, and with `alone` the rivals too: a small reader would take
    its value from there.
    """
    known = [hit for hit in hits if until is None or hit.record.at.date() <= until]
    if not known:
        return hits
    rivals = [hit for hit in known if hit.score >= rivalry * known[0].score]
    chosen = (max if latest else min)(rivals, key=lambda hit: hit.record.at)
    others = [hit for hit in known if hit is not chosen and not (alone and hit in rivals)]
    return [replace(chosen, score=hits[0].score), *map(_passed_over, others)]


def around_event(workspace: Workspace, question: str, hits: Sequence[Hit]) -> Sequence[Hit]:
    """Where a question places itself before or after an event, pass over the hits on the other side of it."""
    relation = _RELATION.search(question)
    if not relation or any(periods(relation["event"], hits[0].record.at.date())):
        return hits
    [matching] = np.add(*affinity(workspace, [relation["event"]], hits))
    event = hits[int(matching.argmax())].record.at
    kept = [hit if (hit.record.at < event) == bool(relation["before"]) else _passed_over(hit) for hit in hits]
    return sorted(kept, key=lambda hit: -hit.score) if matching.any() else hits


def _passed_over(hit: Hit) -> Hit:
    return replace(hit, score=hit.score * _PASSED_OVER)


def time_of(workspace: Workspace, question: str, hit: Hit) -> Period:
    """When the thing asked about happened: the date in the turn's most relevant sentence, or else its own."""
    said_on = hit.record.at.date()

    def told(text: str) -> list[tuple[str, Period]]:
        return [(text, one) for one in periods(text, said_on, _lies_ahead(question, text))]

    found = [one for sentence in _SENTENCE_END.split(words_of(hit)) for one in told(sentence)]
    if not found and hit.matches and hit.matches[0].media:
        found = [(text, one) for text, one in told(hit.matches[0].text) if one.unit == "day"][:1]
    if len(found) < 2:
        return found[0][1] if found else Period("", "day", said_on, said_on, said_on, relative=False)
    vectors = workspace.models.get("text").encode_queries([question, *(sentence for sentence, _ in found)])
    return found[int((vectors[1:] @ vectors[0]).round(4).argmax())][1]


def _lies_ahead(question: str, said: str) -> bool:
    return bool(_TO_COME.search(question)) and not _OVER.search(f"{question} {said}")


def _counted(one: date, other: date, question: str) -> str:
    """In the finest unit that the question names."""
    unit = min((name.lower() for name in _UNIT.findall(question)), key=_DAYS_IN.__getitem__, default="day")
    count = round(abs((one - other).days) / _DAYS_IN[unit])
    return f"{count} {unit}{'s' * (count != 1)}"


def _worded(time: Period, said_on: date) -> str:
    """As exact as what was said, and no more."""
    if time.unit in ("week", "weekend"):
        if time.last < said_on <= time.last + timedelta(weeks=1):
            return f"The {time.unit} before {spoken(said_on)}"
        return f"The {time.unit} of {spoken(time.day)}"
    return {"day": spoken(time.day), "month": f"{time.first:%B %Y}", "year": f"{time.first.year}"}[time.unit]
