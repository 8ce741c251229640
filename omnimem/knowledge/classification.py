"""Classify a turn's sentences: drop those that are no facts, and give the rest their kind, topic and names."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from omnimem.base.grammar import FIRST_PERSON, STAND_INS, stand_in, told_of
from omnimem.base.knowledge_storage import FactContent
from omnimem.base.storage import Turns
from omnimem.base.types import FactKind, Record
from omnimem.knowledge import reading
from omnimem.knowledge.extraction import DraftFact, dated, is_asserted
from omnimem.knowledge.words import is_of_another, names, tells_of_change, tells_of_decision, values
from omnimem.runtime.models import Models
from omnimem.sources.speakers import is_assistant

_THIRD_PERSON = re.compile(r"(?:[^A-Z]|\bI\b|\A[A-Z])*?\b(?P<word>[Ss]he|[Hh]e|[Hh]is|Her)\b")
_OWN = re.compile(rf"{FIRST_PERSON.pattern}|\b(?i:i|im|ive|mine|us)\b")
_SEVERAL = re.compile(r"\b(?:[Ww]e|[Oo]ur|us)\b|\w and I\b|\bmyself\b")
_ADDRESSED = re.compile(r"(?i)\byour?\b")
_FOR_GOOD = re.compile(r"(?i)\b(?:always|never|every|permanently|forever|from now on)\b")
_LASTS, _LASTS_IF_USUAL, _LASTS_IF_AN_ORDER, _MAY_LAST = 0.5, 0.25, 0.72, 0.2
_MOST_RENAMED = 2
_EMPTY = ("wish", "greeting", "compliment")
_SURE = 0.3
_BEFORE_CHARACTERS = 400


def classify(
    models: Models, turns: Turns, records: Mapping[int, Record], drafts: Sequence[DraftFact]
) -> list[DraftFact]:
    """Return the drafts that are facts, each worded to stand alone."""
    asserted = [one for one in drafts if is_asserted(one.content.words)]
    sorts = reading.sorts(models, [one.content.words for one in asserted])
    kept = [(one, sort) for one, sort in zip(asserted, sorts, strict=True) if not _is_small_talk(one.content, sort)]
    lasting = reading.lasting(models, [_told(one.content)[0] for one, _ in kept])
    found = [
        replace(one, content=_with_kind(one.content, records[one.turn], sort, chance))
        for (one, sort), chance in zip(kept, lasting, strict=True)
    ]
    found = _with_names(models, [*_with_referents(models, turns, records, found)])
    return [_with_speaker(one) for one in _with_questions(models, _with_topics(models, found))]


def _is_small_talk(content: FactContent, sort: str) -> bool:
    """Return whether it names nothing and is a courtesy or a wish, or speaks only of the listener."""
    if content.file or values(content.words):
        return False
    is_of_the_other = _ADDRESSED.search(content.words) and not _OWN.search(content.words) and sort != "instruction"
    return bool(sort in _EMPTY or is_of_the_other) and not _FOR_GOOD.search(content.words)


def _with_kind(content: FactContent, record: Record, sort: str, lasting: float) -> FactContent:
    """Set a fact's kind and date, and a first topic that `_with_topics` narrows. What is seen is an event."""
    words = content.words
    if (content.file and content.start is None) or (words.startswith("[") and words.endswith("]")):
        return dated(content, record.at, "event")
    is_usual = sort in ("habit", "preference") or bool(_FOR_GOOD.search(words))
    lasts = lasting >= (_LASTS_IF_USUAL if is_usual else _LASTS)
    is_state = lasts and (is_usual or sort in ("fact", "instruction") or tells_of_change(words))
    kind: FactKind = "decision" if tells_of_decision(words) else "state" if is_state else "event"
    topic = "other" if _OWN.search(words) else ""
    if (sort == "instruction" or (is_usual and _is_imperative(words))) and not content.file:
        is_for_good = lasting >= _LASTS_IF_AN_ORDER or _FOR_GOOD.search(words)
        topic = (
            "instruction" if is_for_good and "path" not in record.metadata else ""
        )  # a file's are steps, as in a recipe
    may_change = lasting >= _MAY_LAST or sort == "plan" or kind == "decision" or tells_of_change(words)
    topic = topic if is_state and not content.passed_on else ""
    return dated(replace(content, topic=topic, lasting=round(lasting, 2), question="?" * may_change), record.at, kind)


def _is_imperative(words: str) -> bool:
    return bool(
        re.search(r"(?i)\bplease\b|(?:^|, |\bforward |\bon )(?:always|never|don't|do not|stop) (?!been)", words)
    )


def _with_referents(
    models: Models, turns: Turns, records: Mapping[int, Record], drafts: Sequence[DraftFact]
) -> Iterator[DraftFact]:
    """Replace a "she" or "he" by the name from the turn's earlier words, or else from the turn before."""
    for one in drafts:
        found = None if one.content.file else _THIRD_PERSON.match(one.content.text)
        before, context = _said_before(turns, records[one.turn], one) if found else ("", None)
        if found and names(f"x {before}"):
            question = f'In "{one.content.words}", who does "{found["word"].lower()}" refer to?'
            [(name, doubt)] = reading.answers(models, [(f"{before} {one.content.words}", question)])
            if doubt < _SURE and name in names(f"x {before}".replace(". ", " ")) and not FIRST_PERSON.match(name):
                name += "'s" * (found["word"].lower() in ("his", "her"))
                text = one.content.text[: found.start("word")] + name + one.content.text[found.end("word") :]
                is_standing = one.content.kind == "state" and not one.content.passed_on and _OWN.search(before)
                topic = one.content.topic or "other" * bool(is_standing)
                one = replace(one, content=replace(one.content, text=text, topic=topic), context=one.context or context)
        yield one


def _said_before(turns: Turns, record: Record, draft: DraftFact) -> tuple[str, int | None]:
    """Return the words before a fact, and the key of the turn before if they are that turn's."""
    own = record.text.partition(draft.content.words[:20])[0].strip()
    if names(f"x {own}") or draft.content.passed_on:
        return own[-_BEFORE_CHARACTERS:], None
    key = turns.neighbours(draft.turn, 1).get(-1)
    for entry in turns.entries([key] if key else []):
        if not is_assistant(entry.record.speaker):
            return entry.record.text[-_BEFORE_CHARACTERS:], key
    return "", None


def _with_names(models: Models, drafts: Sequence[DraftFact]) -> list[DraftFact]:
    """Add the names in each fact. The entity model tells people and places, and the reader sorts the rest."""
    if not (drafts and models.enabled("entities")):
        return [
            replace(one, content=replace(one.content, names=dict.fromkeys(names(one.content.text), "other")))
            for one in drafts
        ]
    found = models.entities.find([one.content.text for one in drafts])
    unclear = [
        (one.content.text, name)
        for one, its in zip(drafts, found, strict=True)
        for name, kind in its
        if kind not in ("person", "place")
    ]
    kinds = dict(zip(unclear, reading.name_kinds(models, unclear), strict=True))

    def kind_of(text: str, name: str, kind: str) -> str:
        return "project" if kinds.get((text, name)) == "project" else kind

    return [
        replace(
            one, content=replace(one.content, names={name: kind_of(one.content.text, name, kind) for name, kind in its})
        )
        for one, its in zip(drafts, found, strict=True)
    ]


def _with_topics(models: Models, drafts: Sequence[DraftFact]) -> list[DraftFact]:
    """Give standing facts their topics. Where a relative lives or works counts as family."""

    def narrowed(content: FactContent, topic: str) -> FactContent:
        return replace(
            content, topic="family" if topic in ("home", "work") and is_of_another(content.words, "") else topic
        )

    topics = iter(reading.topics(models, [_told(one.content) for one in drafts if one.content.topic == "other"]))
    return [
        replace(one, content=narrowed(one.content, next(topics))) if one.content.topic == "other" else one
        for one in drafts
    ]


def _with_questions(models: Models, drafts: Sequence[DraftFact]) -> list[DraftFact]:
    """Give each fact that could cease to hold a question that it answers."""
    asked = iter(reading.questions(models, [_told(one.content) for one in drafts if one.content.question]))
    return [
        replace(one, content=replace(one.content, question=next(asked) or "?")) if one.content.question else one
        for one in drafts
    ]


def _with_speaker(draft: DraftFact) -> DraftFact:
    """Put the speaker's name for "I", unless that would be wrong or clumsy, or it is from a recording."""
    content = draft.content
    is_plain = not _SEVERAL.search(content.text) and len(FIRST_PERSON.findall(content.text)) <= _MOST_RENAMED
    if not content.speaker or content.speaker.casefold() in ("user", "me") or content.file or not is_plain:
        return draft
    return replace(draft, content=replace(content, text=told_of(content.text, content.speaker)))


def _told(content: FactContent) -> tuple[str, str]:
    name = stand_in([content.words]) or STAND_INS[0]
    return told_of(content.words, name), name
