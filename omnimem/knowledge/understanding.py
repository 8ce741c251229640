"""Read a turn's claims: drop those that are no facts, and make the rest stand alone, with their kind and names."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from omnimem.base.grammar import FIRST_PERSON, STAND_INS, stand_in, told_of
from omnimem.base.knowledge_storage import Claim
from omnimem.base.types import FactKind, Record
from omnimem.knowledge import reading
from omnimem.knowledge.extraction import dated, is_asserted
from omnimem.knowledge.rewriting import Draft
from omnimem.knowledge.wording import is_of_another, names, tells_of_change, tells_of_decision, values
from omnimem.runtime.workspace import Workspace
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


def understood(workspace: Workspace, records: Mapping[int, Record], drafts: Sequence[Draft]) -> list[Draft]:
    asserted = [one for one in drafts if is_asserted(one.claim.words)]
    sorts = reading.sorts(workspace, [one.claim.words for one in asserted])
    kept = [(one, sort) for one, sort in zip(asserted, sorts, strict=True) if not _is_small_talk(one.claim, sort)]
    lasting = reading.lasting(workspace, [_told(one.claim)[0] for one, _ in kept])
    found = [
        replace(one, claim=_classed(one.claim, records[one.turn], sort, chance))
        for (one, sort), chance in zip(kept, lasting, strict=True)
    ]
    found = _with_names(workspace, [*_with_referents(workspace, records, found)])
    return [_with_speaker(one) for one in _with_questions(workspace, _with_topics(workspace, found))]


def _is_small_talk(claim: Claim, sort: str) -> bool:
    """What names nothing, and is a courtesy or a wish, or speaks only of whom it is said to."""
    if claim.file or values(claim.words):
        return False
    is_of_the_other = _ADDRESSED.search(claim.words) and not _OWN.search(claim.words) and sort != "instruction"
    return (sort in _EMPTY and not _FOR_GOOD.search(claim.words)) or bool(is_of_the_other)


def _classed(claim: Claim, record: Record, sort: str, lasting: float) -> Claim:
    """A standing fact gets a first topic, which `_with_topics` narrows. What is seen is of its moment alone."""
    words = claim.words
    if (claim.file and claim.start is None) or (words.startswith("[") and words.endswith("]")):
        return dated(claim, record.at, "event")
    is_usual = sort in ("habit", "preference") or bool(_FOR_GOOD.search(words))
    lasts = lasting >= (_LASTS_IF_USUAL if is_usual else _LASTS)
    is_state = lasts and (is_usual or sort in ("fact", "instruction") or tells_of_change(words))
    kind: FactKind = "decision" if tells_of_decision(words) else "state" if is_state else "event"
    topic = "other" if _OWN.search(words) else ""
    if (sort == "instruction" or (is_usual and _is_imperative(words))) and not claim.file:
        topic = "instruction" if lasting >= _LASTS_IF_AN_ORDER or _FOR_GOOD.search(words) else ""
    may_change = lasting >= _MAY_LAST or sort == "plan" or kind == "decision" or tells_of_change(words)
    topic = topic if is_state and not claim.passed_on else ""
    return dated(replace(claim, topic=topic, lasting=round(lasting, 2), question="?" * may_change), record.at, kind)


def _is_imperative(words: str) -> bool:
    return bool(
        re.search(r"(?i)\bplease\b|(?:^|, |\bforward |\bon )(?:always|never|don't|do not|stop) (?!been)", words)
    )


def _with_referents(workspace: Workspace, records: Mapping[int, Record], drafts: Sequence[Draft]) -> Iterator[Draft]:
    """A "she" or "he" before any name is looked for in the turn's earlier words, or else in the turn before."""
    for one in drafts:
        found = None if one.claim.file else _THIRD_PERSON.match(one.claim.text)
        before, context = _said_before(workspace, records[one.turn], one) if found else ("", None)
        if found and names(f"x {before}"):
            question = f'In "{one.claim.words}", who does "{found["word"].lower()}" refer to?'
            [(name, doubt)] = reading.answers(workspace, [(f"{before} {one.claim.words}", question)])
            if doubt < _SURE and name in names(f"x {before}".replace(". ", " ")) and not FIRST_PERSON.match(name):
                name += "'s" * (found["word"].lower() in ("his", "her"))
                text = one.claim.text[: found.start("word")] + name + one.claim.text[found.end("word") :]
                is_standing = one.claim.kind == "state" and not one.claim.passed_on and _OWN.search(before)
                topic = one.claim.topic or "other" * bool(is_standing)
                one = replace(one, claim=replace(one.claim, text=text, topic=topic), context=one.context or context)
        yield one


def _said_before(workspace: Workspace, record: Record, draft: Draft) -> tuple[str, int | None]:
    """With the key of the turn before, if they are its words. A fact rests on one other turn at most."""
    own = record.text.partition(draft.claim.words[:20])[0].strip()
    if names(f"x {own}") or draft.claim.passed_on:
        return own[-_BEFORE_CHARACTERS:], None
    key = workspace.turns.neighbours(draft.turn, 1).get(-1)
    for entry in workspace.turns.entries([key] if key else []):
        if not is_assistant(entry.record.speaker):
            return entry.record.text[-_BEFORE_CHARACTERS:], key
    return "", None


def _with_names(workspace: Workspace, drafts: Sequence[Draft]) -> list[Draft]:
    """The entity model tells people and places. What else it finds, the reader sorts."""
    if not (drafts and workspace.models.enabled("entities")):
        return [
            replace(one, claim=replace(one.claim, names=dict.fromkeys(names(one.claim.text), "other")))
            for one in drafts
        ]
    found = workspace.models.get("entities").find([one.claim.text for one in drafts])
    unclear = [
        (one.claim.text, name)
        for one, its in zip(drafts, found, strict=True)
        for name, kind in its
        if kind not in ("person", "place")
    ]
    kinds = dict(zip(unclear, reading.name_kinds(workspace, unclear), strict=True))

    def kind_of(text: str, name: str, kind: str) -> str:
        return "project" if kinds.get((text, name)) == "project" else kind

    return [
        replace(one, claim=replace(one.claim, names={name: kind_of(one.claim.text, name, kind) for name, kind in its}))
        for one, its in zip(drafts, found, strict=True)
    ]


def _with_topics(workspace: Workspace, drafts: Sequence[Draft]) -> list[Draft]:
    """Where a relative lives or works says nothing of the speaker's own home or work."""

    def narrowed(claim: Claim, topic: str) -> Claim:
        return replace(claim, topic="family" if topic in ("home", "work") and is_of_another(claim.words, "") else topic)

    topics = iter(reading.topics(workspace, [_told(one.claim) for one in drafts if one.claim.topic == "other"]))
    return [
        replace(one, claim=narrowed(one.claim, next(topics))) if one.claim.topic == "other" else one for one in drafts
    ]


def _with_questions(workspace: Workspace, drafts: Sequence[Draft]) -> list[Draft]:
    """Only what could cease to hold gets one."""
    asked = iter(reading.questions(workspace, [_told(one.claim) for one in drafts if one.claim.question]))
    return [
        replace(one, claim=replace(one.claim, question=next(asked) or "?")) if one.claim.question else one
        for one in drafts
    ]


def _with_speaker(draft: Draft) -> Draft:
    """The first person stays where a name would be wrong or clumsy, and in a recording, which may be of anyone."""
    claim = draft.claim
    is_plain = not _SEVERAL.search(claim.text) and len(FIRST_PERSON.findall(claim.text)) <= _MOST_RENAMED
    if not claim.speaker or claim.speaker.casefold() in ("user", "me") or claim.file or not is_plain:
        return draft
    return replace(draft, claim=replace(claim, text=told_of(claim.text, claim.speaker)))


def _told(claim: Claim) -> tuple[str, str]:
    name = stand_in([claim.words]) or STAND_INS[0]
    return told_of(claim.words, name), name
