"""Put a question to the evidence's words and pictures, and hold each reply against its source."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from omnimem.answer.embedded.passages import Inquiry, Passage, as_text
from omnimem.answer.proposals import Proposal, where_said
from omnimem.answer.steps import Work
from omnimem.base.files import TAG_MARK
from omnimem.base.periods import NUMBERS
from omnimem.base.prompts import REFUSAL, reading_prompt
from omnimem.base.storage import Store
from omnimem.base.types import Hit, Step
from omnimem.context.media import gather
from omnimem.context.snippets import stems
from omnimem.ingest.describe import suggests_writing
from omnimem.protocols import Prompt, Reply
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models

_LOOK = "{question}\nGive a very brief answer."
NAMING = re.compile(r"(?i)(?<=\w) (?:names?|named|called)\b")
_FOR_A_NAME = re.compile(rf"{NAMING.pattern}|^\W*(?:who|whom|whose)\b")
_KIND_ASKED = re.compile(r"(?i)\b(?:wh(?:ich|at)|name of (?:the|my|our)) (\w+)")  # a hotel's name has "Hotel" in it
_NEXT_PASSAGE = re.compile(r"(?:\\n|\s)?On \d+ \w+ \d{4}, \w+ said:")
_READ_TOKENS, _SEEN_TOKENS = 32, 16
_LOOKED_AT_HITS, _MIN_SHARE_SEEN = 3, 0.1
_UNSTATED_CONFIDENCE, _UNSTATED_DOUBT = 0.5, 0.02
NUMBER = re.compile(rf"(?ai)(?<![\w.:/-])(?:\d+(?:,\d{{3}})*(?:\.\d+)?|{'|'.join(NUMBERS)})(?![\w:/]|-\d)")
_AROUND_WORDS = ".,;:!?\"'()"
_STEM_LETTERS = 4
_PLACING = re.compile(r"(?:near|by|in|on|at|off|next to|close to|outside) ")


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

    def features(self) -> dict[str, float]:
        doubt = min(max(self.doubt, 0.001), 0.995)
        return {"doubt": math.log(doubt / (1 - doubt)) / 3, "hesitation": self.hesitation}


def read(question: str, groups: Sequence[Sequence[Passage]]) -> Work[list[Reading]]:
    """Return the reader's answer from each group of passages. An invented one is dropped."""
    texts = [as_text(group) for group in groups]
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


def to_proposal(store: Store, inquiry: Inquiry, reading: Reading, group: Sequence[Passage]) -> Proposal:
    """Return a reading as a proposal, with its source and features."""
    words = stems(reading.text) or {reading.text.casefold()}
    source = reading.source or max(group, key=lambda one: len(words & stems(one.text)))
    kind = stems(" ".join(_KIND_ASKED.findall(inquiry.question))) if reading.text.istitle() else set()
    echo = len(words & stems(inquiry.question) - (kind if words - kind else set())) / len(words)
    features = {
        "read": 1.0,
        **reading.features(),
        "echoes the question": echo * (" or " not in inquiry.question),
        "no name where one is asked": float(bool(NAMING.search(inquiry.question)) and reading.text.islower()),
        "share of its hit": max(-5.0, math.log(inquiry.share(source.hit))) / 3,
        "its picture is described": inquiry.media_relevance(source.hit),
        "beside a picture": float(any(item.modality in ("image", "video") for item in source.hit.record.media)),
    }
    return Proposal(
        source.restored(reading.text), [(source.hit, where_said(store, source.hit, reading.text))], features
    )


def look(store: Store, models: Models, decoder: DecodePool, inquiry: Inquiry) -> Work[tuple[list[Proposal], list[str]]]:
    """Return what the vision-language model sees in the best picture, and notes on what it could not be shown.

    A picture does not tell what someone is called, unless that is written in it.
    """
    hits = [hit for hit in inquiry.hits[:_LOOKED_AT_HITS] if inquiry.share(hit) >= _MIN_SHARE_SEEN]
    hits = [hit for hit in hits if not _is_all_read(hit)]
    shown_media, notes = gather(store, decoder, hits, pictures=int(models.can_look()), clips=0)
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
    features = {
        "seen": 1.0,
        "seen with hesitation": _hesitation(reply),
        "seen in the best hit": float(hit is inquiry.hits[0]),
        "seen where the words are relevant": min(1.0, 1 + inquiry.text_relevance),
        "seen in a video": float(media.modality == "video"),
        "seen in print": float(bool(media.ocr)),
    }
    return [Proposal(text, [(hit, [shown_media[0].match])], features)], notes


def _is_all_read(hit: Hit) -> bool:
    """Whether a hit has only documents, and was not found by a picture in one. The model would misread their print."""
    best = next((match.text for match in hit.matches if match.page), "")
    is_pictured = best.startswith(TAG_MARK) and not suggests_writing(best)
    return not is_pictured and all(item.modality == "document" for item in hit.record.media)


def as_written(reply: str, source: str) -> str:
    """Return the source's words that a reply was copied from, with the characters that the reader lacks."""
    wanted = [skeleton for skeleton in map(_skeleton, reply.split()) if skeleton]
    if not wanted or re.search(rf"(?<!\w){re.escape(reply)}(?!\w)", source, re.IGNORECASE):
        return reply
    words = [word for word in re.finditer(r"\S+", source) if _skeleton(word[0])]
    skeletons = [_skeleton(word[0]) for word in words]
    for first in range(len(words)):
        if skeletons[first : first + len(wanted)] == wanted:
            return source[words[first].start() : words[first + len(wanted) - 1].end()].strip(_AROUND_WORDS)
    return reply


def with_its_name(reply: str, source: str) -> str:
    """Extend "near the harbour" to "Bristol, near the harbour", where the source has that."""
    found = re.search(rf"(?<=[a-z] )(?:[A-Z]\w+ )*[A-Z]\w+, {re.escape(reply)}", source)
    return found[0] if found and _PLACING.match(reply) else reply


def is_invented(reply: str, source: str) -> bool:
    """Return whether a reply has a number or a name that its source lacks."""
    written = {*numbers_in(source), *map(Decimal, re.findall(r"\d+(?:\.\d+)?", source))}
    if not written.issuperset(numbers_in(reply)):
        return True
    words = re.findall(r"\w+", reply)
    is_name = bool(words) and all(word.istitle() and word not in ("Yes", "No") for word in words)
    return is_name and not any(word[:_STEM_LETTERS].casefold() in source.casefold() for word in words)


def numbers_in(text: str) -> list[Decimal]:
    """Return a text's numbers, in digits or words, but not those of a time or a code."""
    found = (one.casefold().replace(",", "") for one in NUMBER.findall(text))
    return [Decimal(NUMBERS.index(one) + 1 if one in NUMBERS else one) for one in found]


def overlap(one: str, other: str) -> bool:
    """Whether one reply is within the other. Unlike numbers never are."""
    mine, theirs = ({*numbers_in(text)} for text in (one, other))
    is_within = one.casefold() in other.casefold() or other.casefold() in one.casefold()
    return is_within and (mine <= theirs or theirs <= mine)


def _holds(text: str, reply: str) -> bool:
    return bool(reply and re.search(rf"(?<!\w){re.escape(reply)}(?!\w)", text, re.IGNORECASE))


def _hesitation(reply: Reply) -> float:
    """Return 0 for a certain reply, and more for a less likely one, allowing for its length."""
    confidence = _UNSTATED_CONFIDENCE if reply.confidence is None else reply.confidence
    return -math.log(max(confidence, 1e-4)) / math.sqrt(max(1, len(reply.text.split())))


def _skeleton(word: str) -> str:
    return re.sub("[^A-Za-z0-9]", "", word).lower()
