"""The standing facts and instructions about a speaker, and those of them that could matter to a request."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby, islice

from omnimem.base.knowledge_storage import Knowledge
from omnimem.base.prompts import count_tokens, quote
from omnimem.base.storage import Scope
from omnimem.base.types import Fact, Profile
from omnimem.knowledge import reading
from omnimem.knowledge.consolidation import catch_up
from omnimem.knowledge.sentences import is_withheld
from omnimem.knowledge.vectors import cosine, fact_vectors, turns_near
from omnimem.knowledge.versions import FactVersions, to_facts, versions_of
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_HEADINGS = {
    "health": "Health and access",
    "instruction": "How to answer",
    "family": "People",
    "home": "Home",
    "work": "Work",
    "likes": "Likes",
}
_SEARCHES = (
    "What am I allergic to, and what can I not eat?",
    "What illness, medication or disability do I have?",
    "How should you always answer me?",
    "Who is in my family?",
    "Where do I live?",
    "What is my job?",
    "What do I love or hate?",
)
_ALWAYS = ("health", "instruction")
_READ_FOR_A_PROFILE, _READ_FOR_A_REQUEST, _READ_NEAR_A_FACT = 6, 2, 3
_MOST_OF_A_TOPIC, _MOST_BY_LIKENESS = 8, 10
_MESSAGE_CHARACTERS = 500


@dataclass(frozen=True)
class Saying:
    """A record in which something was said, and where in its file `media`, if it was heard."""

    record: str
    at: datetime
    media: str | None
    start: float | None


@dataclass(frozen=True)
class Line:
    """A fact of the profile under its `heading`, and each time that it was `said`, newest first."""

    heading: str
    fact: Fact
    said: list[Saying]


def profile(tables: Tables, models: Models, moment: datetime, speaker: str | None) -> Profile:
    """Return every fact on health, every instruction, and on each other topic the facts likeliest to last."""
    return _written(tables.knowledge, *_chosen(tables, models, moment, speaker, speaker))


def lines(tables: Tables, models: Models, moment: datetime, sought: str | None) -> list[Line]:
    """Return everyone's profile in its order. Among turns that are not read yet, it looks for a `sought` speaker's."""
    known, chosen = _chosen(tables, models, moment, sought, None)
    facts = to_facts(tables.knowledge, known, sorted(chosen, key=lambda fact: _place(known, fact)))
    outlines = tables.knowledge.outlines(known.of_turn)

    def said(fact: int) -> list[Saying]:
        earlier = (known.facts[one] for one in reversed(restatements(known, fact)) if one <= fact)
        found = ((outlines[one.turn], one.content) for one in earlier if one.turn in outlines)
        return [Saying(turn.id, turn.at, its.file, its.start) for turn, its in found if turn.at <= moment]

    return [Line(_HEADINGS[known.facts[place].content.topic], fact, said(place)) for place, fact in facts.items()]


def restatements(known: FactVersions, fact: int) -> list[int]:
    """Return a fact and all that repeat it, at any remove, oldest first."""
    found, waiting = {fact}, [fact]
    while waiting:
        waiting += (new := {*known.repetitions(waiting.pop())} - found)
        found |= new
    return sorted(found)


def profile_for(tables: Tables, models: Models, message: str, moment: datetime, scope: Scope, tokens: int) -> Profile:
    """Return the standing facts nearest to a request, and none for small talk or a question of fact.

    Health and instructions always come, since a request may touch on them in a way that no small model would see.
    """
    message = message[-_MESSAGE_CHARACTERS:]
    if not (message.strip() and tables.has_segments and reading.asks_for_help(models, message)):
        return Profile("", [])
    _read_likeliest(tables, models, scope, _READ_FOR_A_REQUEST, [message])
    known, held = _standing(tables, moment, scope.speaker)
    if not (held := _in_scope(tables, models, known, held, message, scope)):
        return Profile("", [])
    [wanted] = fact_vectors(models, [message])
    ranked = sorted(held, key=lambda fact: -cosine(wanted, known.facts[fact].vector))
    always = [fact for fact in ranked if known.facts[fact].content.topic in _ALWAYS]
    others = [*islice((fact for fact in ranked if fact not in always), _MOST_BY_LIKENESS)]
    facts = to_facts(tables.knowledge, known, [*always[:1], *others[:1], *always[1:], *others[1:]])
    chosen: dict[int, Fact] = {}
    for place, fact in facts.items():
        if count_tokens(_text(known, larger := chosen | {place: fact})) <= tokens:
            chosen = larger
    return _written(tables.knowledge, known, chosen)


def _chosen(
    tables: Tables, models: Models, moment: datetime, sought: str | None, speaker: str | None
) -> tuple[FactVersions, list[int]]:
    _read_likeliest(tables, models, Scope(before=[moment], speaker=sought), _READ_FOR_A_PROFILE, ())
    known, held = _standing(tables, moment, speaker)
    chosen, counts = [], Counter[tuple[str | None, str]]()
    for fact in sorted(held, key=lambda fact: (-known.facts[fact].content.lasting, -fact)):
        content = known.facts[fact].content
        counts[content.speaker, content.topic] += 1
        if content.topic in _ALWAYS or counts[content.speaker, content.topic] <= _MOST_OF_A_TOPIC:
            chosen.append(fact)
    return known, chosen


def _read_likeliest(tables: Tables, models: Models, scope: Scope, depth: int, searches: Sequence[str]) -> None:
    """Of turns that are not consolidated yet, read the likeliest to tell a standing fact, and then to change one."""
    if due := tables.knowledge.due():
        among, last = replace(scope, modalities=()), sorted(due)[-depth:]
        corrected = tables.knowledge.corrected(depth)
        catch_up(
            tables,
            models,
            [*last, *corrected, *_all(turns_near(tables, models, [*_SEARCHES, *searches], depth, among))],
        )
        told = versions_of(tables.knowledge, tables.knowledge.standing()).facts[-_MOST_OF_A_TOPIC * depth :]
        catch_up(
            tables,
            models,
            _all(turns_near(tables, models, [one.content.gist for one in told], _READ_NEAR_A_FACT, among)),
        )


def _standing(tables: Tables, moment: datetime, speaker: str | None) -> tuple[FactVersions, list[int]]:
    """Return the standing facts that hold, oldest first and each once, as places in their versions."""
    known = versions_of(tables.knowledge, tables.knowledge.standing())
    outlines = tables.knowledge.outlines(known.of_turn)

    def was_said(fact: int) -> bool:
        return (turn := known.facts[fact].turn) in outlines and outlines[turn].at <= moment

    held = {
        fact
        for fact, one in enumerate(known.facts)
        if _topic(known, fact) and was_said(fact) and known.holds(fact, moment, was_said)
        if speaker in (None, one.content.speaker) and not is_withheld(tables, one)
    }
    for fact in sorted(held):
        one = known.facts[fact]
        known.facts[fact] = replace(one, content=replace(one.content, topic=_topic(known, fact)))
    return known, sorted(one for one in held if not any(twin > one and twin in held for twin in known.repetitions(one)))


def _topic(known: FactVersions, fact: int) -> str:
    """Return a fact's topic, or that of the fact which it replaced: "I moved to Leeds" is worded as an event."""
    content = known.facts[fact].content
    replaced = (known.facts[one].content.topic for one in known.chain(fact) if one < fact)
    return "" if content.passed_on else content.topic or next(filter(None, replaced), "")


def _in_scope(
    tables: Tables, models: Models, known: FactVersions, facts: Sequence[int], message: str, scope: Scope
) -> list[int]:
    """Return the facts whose turns no filter hides."""
    turns = sorted({known.facts[fact].turn for fact in facts})
    allowed = _all(turns_near(tables, models, [message], len(turns), replace(scope, turns=turns))) if turns else set()
    return [fact for fact in facts if known.facts[fact].turn in allowed]


def _all(found: Iterable[Iterable[int]]) -> set[int]:
    return {turn for turns in found for turn in turns}


def _written(knowledge: Knowledge, known: FactVersions, chosen: Iterable[int]) -> Profile:
    facts = to_facts(knowledge, known, sorted(chosen, key=lambda fact: _place(known, fact)))
    return Profile(_text(known, facts), [*facts.values()])


def _text(known: FactVersions, facts: dict[int, Fact]) -> str:
    """Write the facts under their headings.

    Users' words are quoted as JSON strings, so that none can pose as a heading.
    """
    lines = []
    in_order = sorted(facts, key=lambda fact: _place(known, fact))
    for topic, places in groupby(in_order, lambda fact: known.facts[fact].content.topic):
        lines.append(f"{_HEADINGS[topic]}:")
        for fact in map(facts.__getitem__, places):
            speaker = fact.speaker or ""
            whose = "" if speaker in fact.text or speaker.casefold() == "user" else f"{quote(speaker)}: "
            lines.append(f"- {whose}{quote(fact.text)}" + f" ({fact.valid_from.date()})" * (not fact.undated))
    return "\n".join(lines)


def _place(known: FactVersions, fact: int) -> tuple[int, int]:
    return reading.TOPICS.index(known.facts[fact].content.topic), fact
