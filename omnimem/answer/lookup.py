"""Answer a question of fact with the likeliest of the models' proposals, or abstain if none is likely."""

from collections.abc import Sequence
from itertools import islice

from omnimem.answer.evidence import Evidence, assemble
from omnimem.answer.inquiry import Inquiry
from omnimem.answer.proposals import Proposal, look, read
from omnimem.answer.steps import Steps
from omnimem.answer.verdicts import abstain, cite
from omnimem.answer.weighing import chance
from omnimem.storage import StepName
from omnimem.types import Answer, Hit, Match
from omnimem.workspace import Workspace

MIN_CHANCE = 0.15

_LIKELY = 0.5
_HITS, _PICTURES = 5, 2
_TEXT_STEPS: tuple[StepName, ...] = ("speech", "ocr", "caption")


def answer(workspace: Workspace, inquiry: Inquiry, min_chance_read: float = MIN_CHANCE) -> Steps[Answer]:
    """A fact may vouch for what is read in its turn, but not for a guess from a picture."""
    evidence, proposals, notes = yield from propose(workspace, inquiry)
    chances = [chance(inquiry, evidence, one, proposals) for one in proposals]
    ranked = sorted(zip(chances, proposals, strict=True), key=lambda pair: -pair[0])
    likely = [one for value, one in ranked if value >= (MIN_CHANCE if one.picture else min_chance_read)]
    if not likely or _is_beside_the_point(inquiry):
        return abstain([*notes, *_near_miss(inquiry)])
    chosen = _distinct(likely) if inquiry.intent.kind == "list" else likely[:1]
    sources = {
        one.hit: [one.picture] if one.picture else _where_said(workspace, evidence.hits[one.hit], one.text)
        for one in chosen
    }
    return cite(evidence.hits, ", ".join(one.text for one in chosen), list(sources.items()), notes)


def propose(workspace: Workspace, inquiry: Inquiry) -> Steps[tuple[Evidence, list[Proposal], list[str]]]:
    """The evidence that the models were given, their proposals, and notes on what they could not be shown."""
    limits = workspace.config.answer
    pictures = min(_PICTURES, limits.max_media) if workspace.models.enabled("captioner") else 0
    evidence = assemble(workspace, inquiry.hits[:_HITS], limits.max_tokens, pictures)
    proposals = yield from read(inquiry, evidence)
    was_read = any(chance(inquiry, evidence, one, proposals) > _LIKELY for one in proposals)
    seen, notes = yield from look(inquiry, evidence, was_read)
    return evidence, [*proposals, *seen], [*evidence.notes, *notes]


def _is_beside_the_point(inquiry: Inquiry) -> bool:
    """The reader answers anything from anywhere. Without a picture to go by, some hit must be about the question."""
    best = range(len(inquiry.hits[:3]))
    is_unrelated = all(inquiry.bearing(at).is_unrelated and not inquiry.hits[at].record.media for at in best)
    return is_unrelated and not inquiry.has_current_fact


def _distinct(proposals: Sequence[Proposal]) -> list[Proposal]:
    """The items of a list: one from each hit, and none that is part of another."""
    kept: list[Proposal] = []
    for one in proposals:
        text = one.text.casefold()
        if not any(one.hit == old.hit or text in old.text.casefold() or old.text.casefold() in text for old in kept):
            kept.append(one)
    return kept


def _near_miss(inquiry: Inquiry) -> list[str]:
    """Small models also give up on questions that are too hard for them, so say where to look."""
    if inquiry.bearing(0).is_slight:
        return []
    record = inquiry.hits[0].record
    return [f"The nearest turn is {record.id} of {record.at.date()}, but no answer was found in it."]


def _where_said(workspace: Workspace, hit: Hit, answer: str) -> list[Match]:
    """The first phrase, OCR text or caption of a hit's media that holds an answer."""
    found = (
        Match(item, piece.start, piece.end, piece.text)
        for item in hit.record.media
        for step in _TEXT_STEPS
        for piece in workspace.store.files.pieces(item.id, step)
        if answer.casefold() in piece.text.casefold()
    )
    return [] if answer.casefold() in hit.record.text.casefold() else list(islice(found, 1))
