"""Build answers: one that cites its evidence, or an abstention."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from omnimem.base.storage import StepName, Store
from omnimem.base.types import Answer, Hit, Match

ABSTENTION = "Not mentioned."

_TEXT_STEPS: tuple[StepName, ...] = ("speech", "ocr", "caption")


def abstain(notes: Iterable[str] = ()) -> Answer:
    return Answer(ABSTENTION, [], abstained=True, notes=[*dict.fromkeys(notes)], confidence=0.0)


def cite(
    text: str, sources: Iterable[tuple[Hit, Sequence[Match]]], notes: Iterable[str], confidence: float | None = None
) -> Answer:
    """Each source is a hit, and the parts of it that gave the answer. Those are listed first."""
    cited = []
    for hit, used in sources:
        spans: dict[object, Match] = {}
        for match in [*used, *hit.matches]:
            spans.setdefault((match.media, match.start), match)
        cited.append(replace(hit, matches=list(spans.values())))
    return Answer(text, cited, abstained=False, notes=list(dict.fromkeys(notes)), confidence=confidence)


def where_said(store: Store, hit: Hit, answer: str) -> list[Match]:
    """The first phrase, OCR text or caption of a hit's media that holds an answer."""
    found = (
        Match(item, piece.start, piece.end, piece.text)
        for item in hit.record.media
        for step in _TEXT_STEPS
        for piece in store.files.pieces(item.id, step)
        if answer.casefold() in piece.text.casefold()
    )
    return [] if answer.casefold() in hit.record.text.casefold() else list(islice(found, 1))
