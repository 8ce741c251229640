"""A summary that invents nothing: the turns of a storyline in order, each with its date and what its media show."""

from collections.abc import Sequence

from omnimem.answer.embedded.passages import Inquiry, format_day
from omnimem.answer.proposals import Proposal
from omnimem.answer.steps import Work
from omnimem.base.files import TAG_MARK
from omnimem.base.periods import periods
from omnimem.base.storage import Store
from omnimem.base.times import is_undated
from omnimem.base.types import Hit, Media
from omnimem.context.media import gather
from omnimem.context.snippets import NOUNS
from omnimem.ingest.describe import caption_prompt
from omnimem.protocols import Picture
from omnimem.recall.hits import words_of
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.sources.speakers import label_length, unmarked

_MAX_WORDS = 230
_MIN_SHARE = 0.01  # of the second hit's score: the best may be the only one that the question describes
_WORDS_SAID, _WORDS_SHOWN = 24, 14


def summarise(
    store: Store, models: Models, decoder: DecodePool, inquiry: Inquiry
) -> Work[tuple[list[Proposal], list[str]]]:
    """Propose the best hits that fit, in order of time. Pictures that have only tags are captioned now."""
    if not (hits := _in_period(inquiry) or ([] if inquiry.relevance.is_slight else inquiry.hits)):
        return [], []
    chosen, room = [], _MAX_WORDS
    for hit in hits:
        length = len(_line(hit, {item.id: "word " * _WORDS_SHOWN for item in hit.record.media}).split())
        if length <= room and hit.score >= _MIN_SHARE * hits[:2][-1].score:
            chosen.append(hit)
            room -= length
    chosen.sort(key=lambda hit: hit.record.at)
    pictures, notes = {}, []
    for hit in chosen if models.can_look() else ():
        shown_media, unseen = gather(store, decoder, [hit], pictures=1, clips=0)
        notes += unseen
        for one in shown_media:
            if isinstance(one.part, Picture) and one.match.media and one.match.text.startswith(TAG_MARK):
                pictures[one.match.media.id] = one.part
    replies = yield "captioner", [caption_prompt(picture) for picture in pictures.values()]
    captions = {id: reply.text for id, reply in zip(pictures, replies, strict=True) if not reply.notes}
    text = "\n".join(_line(hit, captions) for hit in chosen)
    return [Proposal(text, [(hit, []) for hit in chosen], {"summarised": 1.0})], notes


def _in_period(inquiry: Inquiry) -> Sequence[Hit]:
    """The hits of the one period that a question names."""
    named = list(periods(inquiry.question, inquiry.today))
    return [hit for hit in inquiry.hits if len(named) == 1 and named[0].first <= hit.record.at.date() <= named[0].last]


def _line(hit: Hit, captions: dict[str, str]) -> str:
    record = hit.record
    words = unmarked(words_of(hit)).strip()
    label = label_length(words)
    opening = words[:label] + " " + next(iter(words[label:].lstrip("\n").splitlines()), "")
    speaker = f", {record.speaker}" if record.speaker else ""
    shown = [
        f"({NOUNS[item.modality].capitalize()}: {text})" for item in record.media[:2] if (text := _gist(item, captions))
    ]
    day = "Undated" if is_undated(record) else format_day(record.at.date())
    return " ".join([f"{day}{speaker}:", _cut(opening, _WORDS_SAID), *shown])


def _gist(item: Media, captions: dict[str, str]) -> str:
    return _cut(captions.get(item.id) or item.transcript or item.caption or "", _WORDS_SHOWN)


def _cut(text: str, count: int) -> str:
    words = text.split()
    return " ".join(words[:count]) + "…" * (len(words) > count)
