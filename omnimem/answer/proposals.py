"""Put a question to the best hits' texts and pictures, and collect what the two small models propose."""

from dataclasses import dataclass
from typing import Literal

from omnimem.answer.evidence import Evidence
from omnimem.answer.inquiry import Inquiry
from omnimem.answer.passages import passage
from omnimem.answer.spelling import as_written, is_invented, with_its_name
from omnimem.answer.steps import Steps
from omnimem.protocols import Prompt, Reply
from omnimem.types import Match

_READ = "{passage}\n\nQuestion: {question}\nAnswer:"
_LOOK = "{question}\nGive a very brief answer."
_ALWAYS_TOGETHER, _MOST_TOGETHER = 3, 4
_MIN_SHARE_TOGETHER, _MIN_SHARE_ALONE, _MIN_SHARE_SEEN = 0.02, 0.1, 0.005
_DESCRIBED = 2.2
_SURE = 0.3
_UNSTATED_CONFIDENCE = 0.5


@dataclass(frozen=True)
class Proposal:
    """One model's answer, and the hit that it came from."""

    text: str
    confidence: float
    hit: int
    way: Literal["together", "alone", "look"]
    picture: Match | None = None


def read(inquiry: Inquiry, evidence: Evidence) -> Steps[list[Proposal]]:
    """The reader gets the best hits together, and then the best one alone, or for a list each of them."""
    every = range(len(evidence.hits))
    together = [
        at for at in every[:_MOST_TOGETHER] if at < _ALWAYS_TOGETHER or inquiry.share(at) >= _MIN_SHARE_TOGETHER
    ]
    alone = [[at] for at in every if inquiry.share(at) >= _MIN_SHARE_ALONE][
        : None if inquiry.intent.kind == "list" else 1
    ]
    groups = [together, *alone] if len(together) > 1 else alone
    texts = [_READ.format(passage=passage(evidence, group), question=inquiry.question) for group in groups]
    replies = yield "reader", [Prompt([text], max_tokens=32) for text in texts]
    proposals = []
    for group, reply in zip(groups, replies, strict=True):
        given = passage(evidence, group)
        text = with_its_name(as_written(_bare(reply), given), given)
        if text and text.casefold() != "unanswerable" and not is_invented(text, f"{given} {inquiry.question}"):
            source = next((at for at in group if text.casefold() in passage(evidence, [at]).casefold()), group[0])
            proposals.append(Proposal(text, _confidence(reply), source, "together" if len(group) > 1 else "alone"))
    return proposals


def look(inquiry: Inquiry, evidence: Evidence, was_read: bool) -> Steps[tuple[list[Proposal], list[str]]]:
    """What the vision-language model sees, and its notes on what it could not be shown.

    Looking is slow. A picture that the question itself describes is skipped if a likely answer `was_read`,
    and a second look is only for another frame of the same hit, when the first left doubt.
    """
    proposals: list[Proposal] = []
    notes: list[str] = []
    for exhibit in evidence.exhibits:
        if any(one.hit != exhibit.index or one.confidence > _SURE for one in proposals):
            break
        is_described = inquiry.bearing(exhibit.index).perceived > _DESCRIBED
        if (is_described and was_read) or inquiry.share(exhibit.index) < _MIN_SHARE_SEEN:
            continue
        [reply] = yield "captioner", [Prompt([exhibit.part, _LOOK.format(question=inquiry.question)], max_tokens=16)]
        notes += reply.notes
        if _bare(reply) and reply.finished and not reply.notes:
            proposals.append(Proposal(_bare(reply), _confidence(reply), exhibit.index, "look", exhibit.match))
    return proposals, notes


def _bare(reply: Reply) -> str:
    return reply.text.strip(" .")


def _confidence(reply: Reply) -> float:
    return _UNSTATED_CONFIDENCE if reply.confidence is None else reply.confidence
