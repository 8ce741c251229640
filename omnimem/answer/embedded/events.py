"""Propose what follows from the dates of events: the time between them, or their order."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from itertools import combinations

import numpy as np

from omnimem.answer.embedded import dating
from omnimem.answer.embedded.findings import (
    distinct,
    hits_of,
    read_each,
    related_statements,
    search_statements,
    selection_features,
    without_assistant,
)
from omnimem.answer.embedded.passages import Inquiry, as_text, format_day, passages
from omnimem.answer.proposals import Proposal
from omnimem.answer.steps import Work, chance_of
from omnimem.base.periods import NUMBERS, Period, periods
from omnimem.base.question_forms import end_of
from omnimem.base.types import Hit, Step
from omnimem.context.snippets import stems
from omnimem.protocols import Prompt, Reply
from omnimem.recall.channels import affinity
from omnimem.recall.hits import distinct_hits
from omnimem.recall.recall import parts
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_DAYS_IN = {"day": 1, "week": 7, "month": 30.44, "year": 365.25}
_UNIT = re.compile(rf"\b({'|'.join(_DAYS_IN)})s\b", re.IGNORECASE | re.ASCII)
_ASKING = re.compile(
    r"(?i)\bhow (?:many \w+|long|much time)(?: ago)?"
    r"|\b(?:passed|elapsed|gone by|went by|(?:are|were) there|did it take(?: for)?(?: me to)?)\b"
)
_LINK = re.compile(r"(?i)\b(?:between|from|since|after|before|until|when|and|to(?= the| my)|(?=did I))\b")
_UNTIL_TODAY = re.compile(r"(?i)\b(?:ago|since|(?:have|has) \w+ been)\b")
_HAS_TWO_ENDS = re.compile(r"(?i)\bdid\b.*\b(?:take|spend|last|stay)\b|\b(?:between|apart|gap|before|after)\b")
_UNTIL_THEN = re.compile(r"(?i)\w.* (?:when|before|until|by the time) ")
_LISTED = re.compile(r"(?s)(?P<asking>[^,:?]*)[,:?] (?P<events>.+(?: or |, ).+)")
_BETWEEN_EVENTS = re.compile(r",? or |, (?:and )?(?![^()]*\))")
_ORDER_OF = re.compile(
    rf"(?i)\b(?:what (?:is|was) the order of|in (?:what|which) order (?P<verb>did \w+ \w+))"
    rf"(?: the| my)?(?: (?P<count>{'|'.join(NUMBERS)}))? (?P<things>[^,?]+)"
)
_NAME = re.compile(r"(?<=[a-z] )(?<!did )(?<!has )[A-Z][a-z]+\b(?!['\u2019]s)")  # but not that of its subject
_MENTIONED = "{passage}\n\nDoes this text mention {event}?\n\nOPTIONS:\n- yes\n- no"
_PRIOR, _DESCRIBED, _AS_WELL = 0.1, 0.5, 0.9
_AS_RELATED, _UNDECIDED = 4.0, 0.6
_DENIED = (0.5, 0.85)  # without a word in common, and with one
_TOKENS, _MOST_EVENTS, _MOST_READ = 200, 5, 10


def time_between(tables: Tables, models: Models, decoder: DecodePool, inquiry: Inquiry) -> Work[list[Proposal]]:
    """Propose the time from an event until today, or between the two events that the question names."""
    question, hits = inquiry.question, without_assistant(inquiry.question, inquiry.hits)
    events = [one.strip(" ,.?") for one in _LINK.split(_ASKING.sub("", question)) if stems(one)]
    if inquiry.relevance.is_slight:
        return []
    if _UNTIL_TODAY.search(question) and not _UNTIL_THEN.match(question):
        hit, time = _when(tables, models, decoder, inquiry, question, hits)
        found: list[tuple[Hit, date]] = [(hit, time.day), (hit, inquiry.today)]
        is_plain = "ago" in question or "since" in question or bool(time.phrase)
    else:
        found = _named_events(tables, models, decoder, inquiry, events) or _two_events(
            tables, models, question, events, hits
        )
        is_plain = len(events) > 1 or bool(_HAS_TWO_ENDS.search(question))
    if not (found and is_plain):
        return []
    unit = min((name.lower() for name in _UNIT.findall(question)), key=_DAYS_IN.__getitem__, default="day")
    count = round(abs((found[0][1] - found[1][1]).days) / _DAYS_IN[unit])
    used, written = distinct_hits(hit for hit, _ in found), " - ".join(str(day) for _, day in found)
    text = f"{count} {unit}{'s' * (count != 1)}"
    return (yield from _checked(tables, models, decoder, inquiry, written, text, [(event, used) for event in events]))


def events_to_order(inquiry: Inquiry) -> list[str]:
    """Return the things in "Which came first, this or that?" or "Put these in order: this, that"."""
    found = _LISTED.fullmatch(inquiry.question)
    is_choice = found and " or " in found["events"] and end_of(f"{found['asking']}?")[0]
    is_sequence = found and inquiry.form == "sequence" and inquiry.question[found.end("asking")] == ":"
    return (
        _BETWEEN_EVENTS.split(found["events"].rstrip(" ?."))[:_MOST_EVENTS]
        if found and (is_choice or is_sequence)
        else []
    )


def order(
    tables: Tables, models: Models, decoder: DecodePool, inquiry: Inquiry, events: Sequence[str]
) -> Work[list[Proposal]]:
    """Propose the order of events. Each is dated by the question, or else by the turn that matches it best."""
    dated = []
    for event in events:
        hit, time = _when(tables, models, decoder, inquiry, event, _hits_about(tables, models, inquiry, event))
        dated.append(((next(periods(event, inquiry.today), None) or time).day, event, hit))
    dated.sort(key=lambda one: one[0])
    if inquiry.form != "sequence" and end_of(inquiry.question.partition(",")[0].partition(":")[0] + "?")[0] == "last":
        dated.reverse()
    if dated[0][0] == dated[1][0]:
        return []
    text = ", ".join(event for _, event, _ in dated[: None if inquiry.form == "sequence" else 1])
    written = "; ".join(f"{event}: {format_day(day)}" for day, event, _ in dated)
    return (
        yield from _checked(
            tables, models, decoder, inquiry, written, text, [(event, [hit]) for _, event, hit in dated]
        )
    )


def sequence(tables: Tables, models: Models, decoder: DecodePool, inquiry: Inquiry) -> Work[list[Proposal]]:
    """Propose, oldest first, the things of one kind that a question does not name."""
    period, question = dating.time_asked(re.split(r",? from (?=\w+ to )", inquiry.question)[0], inquiry.today)
    if not (asked := _ORDER_OF.search(question)):
        return []
    which = inquiry.reworded(f"Which {asked['things']} {asked['verb'] or ''}".strip() + "?")
    findings = yield from read_each(
        models, which, search_statements(tables, models, decoder, which, which.topic)[:_MOST_READ]
    )
    told = [one for one in findings if one.is_told and (not period or dating.is_within(one.time, period))]
    items = distinct(question, told)
    expected = NUMBERS.index(asked["count"].lower()) + 1 if asked["count"] else len(items)
    if (
        len({one.time.day for one in items}) < 2
        or len(items) != expected
        or not all(map(dating.is_dated, hits_of(items)))
    ):
        return []
    return [
        Proposal(
            ", ".join(one.text for one in items),
            [(hit, []) for hit in hits_of(items)],
            selection_features("in order", findings, len(told) - len(items)),
        )
    ]


def _when(
    tables: Tables, models: Models, decoder: DecodePool, inquiry: Inquiry, event: str, hits: Sequence[Hit]
) -> tuple[Hit, Period]:
    """Return the hit that dates an event, and that date. An event is often spoken of many times, and dated once."""
    if not hits[0].record.media and (
        found := related_statements(tables, models, decoder, inquiry.reworded(event), hits[:_MOST_EVENTS])
    ):
        near = [one for one in found if one.odds > found[0].odds - _AS_RELATED]
        timed = [(one.hit, dating.time_of(models, event, one.hit, one.said)) for one in near]
        if dated := [(hit, time) for hit, time in timed if time.phrase]:
            return dated[0]
    return dating.best_dated_hit(models, event, hits)


def _named_events(
    tables: Tables, models: Models, decoder: DecodePool, inquiry: Inquiry, events: Sequence[str]
) -> list[tuple[Hit, date]]:
    """Return each of two events' hit and day, by a search of its own, if their words say when they were."""
    if len(events) != 2 or inquiry.hits[0].record.media:
        return []
    found = [
        _when(tables, models, decoder, inquiry, event, _hits_about(tables, models, inquiry, event)) for event in events
    ]
    is_dated = all(time.phrase for _, time in found) and found[0][1].day != found[1][1].day
    return [(hit, time.day) for hit, time in found if is_dated]


def _two_events(
    tables: Tables, models: Models, question: str, events: Sequence[str], hits: Sequence[Hit]
) -> list[tuple[Hit, date]]:
    """Return the two dated hits that cover most of the question, or one that dates both events."""
    matching = np.add(*affinity(tables, models, [*dict.fromkeys([*parts(question), *events])], hits))
    prior = _PRIOR * np.log([max(hit.score, 1e-9) for hit in hits])

    def cover(chosen: list[int]) -> float:
        return float(matching[:, chosen].max(axis=1).sum() + prior[chosen].sum())

    times = [dating.time_of(models, question, hit) for hit in hits]
    pairs = [  # an undated turn may only be going on about what another of its day has dated
        [one, other]
        for one, other in combinations(range(len(hits)), 2)
        if times[one].day != times[other].day
        and (hits[one].record.at.date() != hits[other].record.at.date() or (times[one].phrase and times[other].phrase))
    ]
    pair = max(pairs, key=cover, default=[])
    days = [*dict.fromkeys(one.day for _, one in dating.times_told(question, hits[0]) if one.unit == "day")]
    if len(days) == 2 and (not pair or cover([0]) >= _AS_WELL * cover(pair)):
        return [(hits[0], day) for day in days]
    return [(hits[at], times[at].day) for at in pair]


def _hits_about(tables: Tables, models: Models, inquiry: Inquiry, event: str) -> Sequence[Hit]:
    """Return the hits for one event, best first. A question's own hits may all be of its other event."""
    if inquiry.search and (hits := inquiry.search(event)):
        return without_assistant(inquiry.question, hits)
    hits = without_assistant(inquiry.question, inquiry.hits)
    return [hits[int(np.add(*affinity(tables, models, [event], hits)).argmax())]]


def _checked(
    tables: Tables,
    models: Models,
    decoder: DecodePool,
    inquiry: Inquiry,
    written: str,
    text: str,
    events: Sequence[tuple[str, Sequence[Hit]]],
) -> Work[list[Proposal]]:
    """Propose the text only if each event's turn tells of it, or its picture shows it."""
    used = distinct_hits(hit for _, hits in events for hit in hits)
    if not all(map(dating.is_dated, used)):
        return []
    described = max(map(inquiry.media_relevance, used), default=0.0)
    prompts, unknown = [], []
    for event, hits in events if described < _DESCRIBED else ():
        level = [replace(hit, score=1.0) for hit in hits]
        if found := passages(tables, models, decoder, inquiry.reworded(f"{inquiry.question} {event}"), level, _TOKENS):
            asked = _MENTIONED.format(passage=as_text(found), event=found[0].reworded(event))
            prompts.append(Prompt([asked], max_tokens=4, choices=("yes", "no")))
            known = stems(" ".join([as_text(found), *(hit.record.text for hit in hits)]))
            if not stems(" ".join(_NAME.findall(dating.time_asked(event, inquiry.today)[1]))) <= known:
                return []
            unknown.append(len(stems(event) - known) / max(1, len(stems(event))))
    denials = [_denial(reply) for reply in (yield "reader", prompts)]
    if any(denial > _DENIED[share < 1] for denial, share in zip(denials, unknown, strict=True)):
        return []
    yield Step("calculate", written, text, used)
    features = {
        "counted": 1.0,
        "counted as described": described,
        "counted where the words are relevant": inquiry.text_relevance,
    }
    return [Proposal(text, [(hit, []) for hit in used], features)] if used else []


def _denial(reply: Reply) -> float:
    """Return the chance that a reply denies. One that is neither yes nor no is not taken for much."""
    return chance_of("no", reply) if reply.text.casefold().startswith(("yes", "no")) else _UNDECIDED
