"""A proposed answer, how likely it is to be right, and the cited answer or abstention that it becomes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from omnimem.base.files import StepName, match_in
from omnimem.base.storage import Store
from omnimem.base.types import Answer, Hit, Match
from omnimem.base.voices import with_speaker

ABSTENTION = "Not mentioned."

_TEXT_STEPS: tuple[StepName, ...] = ("speech", "document", "ocr", "caption")
WEIGHTS = {
    "a file": -1.4,
    "a file among others like it": -0.5,
    "a file as described": 0.4,
    "a file as recalled": 0.7,
    "a file well ahead": 0.9,
    "a list": 0.3,
    "beside a picture": -0.7,
    "checked": 0.0,
    "checked in parts": 1.3,
    "checked surely": 1.7,
    "checked where the words are relevant": 0.6,
    "counted": 2.3,
    "counted as described": 1.1,
    "counted where the words are relevant": 1.0,
    "dated": -1.6,
    "dated as described": 1.2,
    "dated as recalled": 1.0,
    "dated in dispute": -0.5,
    "dated where the words are relevant": 0.8,
    "dated with doubt": -1.2,
    "dated with more doubt than its rival": -1.0,
    "doubt": -1.0,
    "doubt alone": -0.3,
    "echoes the question": -2.5,
    "followed by a value of its sort": -3.2,
    "follows a value of its sort": 1.4,
    "foremost in time": 2.5,
    "found only alone": -0.7,
    "hesitation": -0.8,
    "in order": 0.9,
    "its picture is described": 0.9,
    "listed with doubt": 0.2,
    "located": 2.2,  # set, not fitted: no fitting set has positions
    "no name where one is asked": -1.3,
    "not found alone": -0.5,
    "on the calendar": 2.0,
    "outdone in time": -3.0,
    "picked": 0.6,
    "picked from the evidence": 1.2,
    "picked surely": 0.8,
    "picked where the words are relevant": 2.7,
    "read": -0.3,
    "read beside a total": -0.8,
    "read where it must be worked out": -0.4,
    "rivalled": -1.1,
    "seen": 1.6,
    "seen in a video": -1.2,
    "seen in print": 0.4,
    "seen in the best hit": 0.4,
    "seen where the words are relevant": 0.3,
    "seen with hesitation": -1.7,
    "share of its hit": 0.6,
    "subtracted": 1.9,
    "summarised": 1.0,
    "summed": 1.8,
    "things counted": 2.1,
    "unclear statements": -0.7,
}
"""`scripts/fit_answers.py` fits these."""


@dataclass(frozen=True)
class Proposal:
    """A reply, the hits that it rests on with the parts that gave it, and the features that `confidence` weighs.

    A chat model's reply that could not be checked has no features. One with a `fault` has been refuted.
    """

    text: str
    sources: Sequence[tuple[Hit, Sequence[Match]]]
    features: Mapping[str, float] | None
    fault: str = ""

    def with_features(self, more: Mapping[str, float]) -> "Proposal":
        return replace(self, features={**(self.features or {}), **more})


def abstain(notes: Iterable[str] = ()) -> Answer:
    return Answer(ABSTENTION, [], abstained=True, notes=[*dict.fromkeys(notes)], confidence=0.0)


def cite(
    text: str, sources: Iterable[tuple[Hit, Sequence[Match]]], notes: Iterable[str], confidence: float | None = None
) -> Answer:
    """Return an answer with its evidence. Each source is a hit, and the parts that gave the answer, which go first."""
    cited = []
    for hit, used in sources:
        spans: dict[object, Match] = {}
        for match in [*used, *hit.matches]:
            spans.setdefault((match.media, match.start, match.page and match.text), match)
        cited.append(replace(hit, matches=list(spans.values())))
    return Answer(text, cited, abstained=False, notes=list(dict.fromkeys(notes)), confidence=confidence)


def where_said(store: Store, hit: Hit, answer: str) -> list[Match]:
    """Return the first phrase, OCR text or caption of a hit's media that holds an answer, if its words do not.

    In a document it is one of the passages that matched, since the same words may stand on many pages.
    """
    paged = (
        match for match in hit.matches if match.page and answer.casefold() in " ".join(match.text.casefold().split())
    )
    found = (
        with_speaker(match_in(item, piece.start, piece.end, piece.text))
        for item in hit.record.media
        for step in _TEXT_STEPS
        for piece in store.files.pieces(item.id, step)
        if answer.casefold() in piece.text.casefold()
    )
    return [] if answer.casefold() in hit.record.text.casefold() else list(islice(chain(paged, found), 1))


def confidence(proposal: Proposal) -> float | None:
    """Return how often a proposal with these features is right, by a logistic model. None if it is unchecked."""
    if proposal.fault or proposal.features is None:
        return 0.0 if proposal.fault else None
    odds = sum(WEIGHTS.get(name, 0) * value for name, value in proposal.features.items())
    return round((1 + math.tanh(odds / 2)) / 2, 2)
