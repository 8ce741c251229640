"""Put a question to the evidence's words and pictures, and collect what the two small models propose."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from omnimem.answer.inquiry import Inquiry, Proposal
from omnimem.answer.passages import Passage, joined
from omnimem.answer.spelling import as_written, is_invented, with_its_name
from omnimem.answer.steps import Work
from omnimem.answer.verdicts import where_said
from omnimem.base.prompts import REFUSAL, reading_prompt
from omnimem.base.storage import Store
from omnimem.base.types import Step
from omnimem.context.media import gather
from omnimem.context.snippets import stems
from omnimem.protocols import Prompt, Reply
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models

_LOOK = "{question}\nGive a very brief answer."
NAMING = re.compile(r"(?i)(?<=\w) (?:names?|named|called)\b")
_FOR_A_NAME = re.compile(rf"{NAMING.pattern}|^\W*(?:who|whom|whose)\b")
_NEXT_PASSAGE = re.compile(r"(?:\\n|\s)?On \d+ \w+ \d{4}, \w+ said:")
_READ_TOKENS, _SEEN_TOKENS = 32, 16
_LOOKED_AT_HITS, _MIN_SHARE_SEEN = 3, 0.1
_UNSTATED_CONFIDENCE, _UNSTATED_DOUBT = 0.5, 0.02


@dataclass(frozen=True)
class Reading:
    """The reader's reply, the passage that holds it if one does, and its chance that the passages hold no answer."""

    text: str
    source: Passage | None
    doubt: float
    hesitation: float

    @property
    def is_quoted(self) -> bool:
        """Whether it stands in someone's words, and not only in a date or a tag of ours."""
        return self.source is not None and _holds(self.source.words, self.text)

    def signs(self) -> dict[str, float]:
        doubt = min(max(self.doubt, 0.001), 0.995)
        return {"doubt": math.log(doubt / (1 - doubt)) / 3, "hesitation": self.hesitation}


def read(question: str, groups: Sequence[Sequence[Passage]]) -> Work[list[Reading]]:
    """One reading of each group."""
    texts = [joined(group) for group in groups]
    question = groups[0][0].reworded(question) if groups else question
    prompts = [reading_prompt(text, question, _READ_TOKENS) for text in texts]
    found = []
    for group, given, reply in zip(groups, texts, (yield "reader", prompts), strict=True):
        text = with_its_name(as_written(_NEXT_PASSAGE.split(reply.text)[0].strip(" ."), given), given)
        doubt = _UNSTATED_DOUBT if reply.doubt is None else reply.doubt
        if (
            group[0].restored(text) in ("", "you")
            or REFUSAL in text.casefold()
            or is_invented(text, f"{given} {question}")
        ):
            text, doubt = "", 1.0
        holders = (one for part in (lambda one: one.words, str) for one in group if _holds(part(one), text))
        found.append(Reading(text, next(holders, None), doubt, _hesitation(reply)))
    return found


def as_read(store: Store, inquiry: Inquiry, reading: Reading, group: Sequence[Passage]) -> Proposal:
    words = stems(reading.text) or {reading.text.casefold()}
    source = reading.source or max(group, key=lambda one: len(words & stems(one.text)))
    echo = len(words & stems(inquiry.question)) / len(words)
    signs = {
        "read": 1.0,
        **reading.signs(),
        "echoes the question": echo * (" or " not in inquiry.question),
        "no name where one is asked": float(bool(NAMING.search(inquiry.question)) and reading.text.islower()),
        "share of its hit": max(-5.0, math.log(inquiry.share(source.hit))) / 3,
        "its picture is described": inquiry.in_media(source.hit),
        "beside a picture": float(any(item.modality != "audio" for item in source.hit.record.media)),
    }
    return Proposal(source.restored(reading.text), [(source.hit, where_said(store, source.hit, reading.text))], signs)


def look(store: Store, models: Models, decoder: DecodePool, inquiry: Inquiry) -> Work[tuple[list[Proposal], list[str]]]:
    """What the vision-language model sees in the best picture, and notes on what it could not be shown.

    A picture does not tell what someone is called, unless that is written in it.
    """
    may_look = models.enabled("captioner") and models.config.answer.max_media
    hits = [hit for hit in inquiry.hits[:_LOOKED_AT_HITS] if inquiry.share(hit) >= _MIN_SHARE_SEEN]
    shown_media, notes = gather(store, decoder, hits, pictures=1 if may_look else 0, clips=0)
    if (
        not shown_media
        or not (media := shown_media[0].match.media)
        or (_FOR_A_NAME.search(inquiry.question) and not media.ocr)
    ):
        return [], notes
    hit, asked = hits[shown_media[0].index], _LOOK.format(question=inquiry.question)
    [reply] = yield "captioner", [Prompt([shown_media[0].part, asked], max_tokens=_SEEN_TOKENS)]
    yield Step("look", inquiry.question, reply.text, [hit])
    text, notes = reply.text.strip(" ."), [*notes, *reply.notes]
    is_written = text.casefold() in (media.ocr or "").casefold()
    if not text or not reply.finished or reply.notes or (_FOR_A_NAME.search(inquiry.question) and not is_written):
        return [], notes
    signs = {
        "seen": 1.0,
        "seen with hesitation": _hesitation(reply),
        "seen in the best hit": float(hit is inquiry.hits[0]),
        "seen where the words are relevant": min(1.0, 1 + inquiry.in_words),
        "seen in a video": float(media.modality == "video"),
        "seen in print": float(bool(media.ocr)),
    }
    return [Proposal(text, [(hit, [shown_media[0].match])], signs)], notes


def _holds(text: str, reply: str) -> bool:
    return bool(reply and re.search(rf"(?<!\w){re.escape(reply)}(?!\w)", text, re.IGNORECASE))


def _hesitation(reply: Reply) -> float:
    """0 for a reply that the model found certain. Longer replies are less likely however sure it is."""
    confidence = _UNSTATED_CONFIDENCE if reply.confidence is None else reply.confidence
    return -math.log(max(confidence, 1e-4)) / math.sqrt(max(1, len(reply.text.split())))
