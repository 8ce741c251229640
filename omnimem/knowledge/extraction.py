"""Cut a turn's words, captions and transcripts into sentences that may be facts, and date them. It needs no model."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time

from omnimem.base.files import TAG_MARK, Files, Piece
from omnimem.base.knowledge_storage import FactContent
from omnimem.base.periods import Period, periods
from omnimem.base.storage import Entry, Store, Turns, speakers_around
from omnimem.base.times import is_undated
from omnimem.base.types import FactKind, Record
from omnimem.base.voices import by_speaker
from omnimem.sources.speakers import Voice, is_event, is_received, stretches, unmarked, voice_of_media

_ASSISTANT = re.compile(r"^assistant:.*?(?=^user:|\Z)", re.IGNORECASE | re.MULTILINE | re.DOTALL)
_ABBREVIATIONS = "".join(rf"(?<!\b{one}\.)" for one in ("Mr", "Mrs", "Ms", "Dr", "St", "Prof", "[A-Z]"))
_BREAK = re.compile(rf"(?<=[.?!]){_ABBREVIATIONS}\s+|(?<=[。\uff01\uff1f])|\n+|; |,? (?=and I )")
_LEANS_BACK = re.compile(r"(?:it|its|they|he|she|his|her|that|this is|now|so|but)\b", re.IGNORECASE)
_SHORT_BUT_WHOLE = re.compile(
    r"I(?:'m| \w+) (?!(?:it|th(?:is|at|em|ose|ese|ere)|h(?:im|ere?)|you|one|so|too|not|both)\b)\w+[.!]"
)
_LOOKS_BACK = re.compile(r"\b(?:\w{2,}ed|was|were|been|had)\b", re.IGNORECASE)
_SECOND_VERB = re.compile(
    r"(\bI(?:'m| am| live| work| have| study) [^.?!,\n]{1,80}?)"
    r",? and (?=(?:live|work|study) (?:in|at|as|for) |(?:am|have) )"
)
_BEGINS = re.compile(r"(?i)\b(?:from|as of|start|begin|mov|switch)")
_SUPPOSED = re.compile(
    r"(?i)^(?:\w+, )?(?:what if\b|(?:imagine|suppose|pretend|maybe|perhaps|hypothetically)\b)"
    r"|\bI (?:\w+ )?wish (?:I|we)\b|\bif (?:I|we) (?:were|had|won|ever)\b"
)
_QUOTED_SPEECH = re.compile(r'["\u201c][^"\u201c\u201d]*\b(?i:i|im|my)\b[^"\u201c\u201d]*["\u201d]')
_FRAGMENT_WORDS, _JOINED_WORDS = 4, 40
_MIN_CHARACTERS, _MAX_CHARACTERS = 8, 500
_REACH = 3


@dataclass(frozen=True)
class DraftFact:
    """A fact of a turn, before it is stored. It may rest on the turn before as well."""

    turn: int
    content: FactContent
    context: int | None = None


def fact_contents(files: Files, entry: Entry, present: Iterable[str | None] = ()) -> Iterator[FactContent]:
    """Yield a turn's sentences, each with its author: words that were passed on are not the speaker's.

    Those of an unknown author are left out, as is what an assistant said, which mostly echoes its user. Other
    people's mail counts as passed on, and a calendar's events give no facts.
    """
    record, present = entry.record, list(present)
    if is_event(record):
        return
    sources: list[tuple[Voice, str | None, Piece]] = [
        (one.voice, None, Piece(None, None, _without_address(unmarked(_ASSISTANT.sub("", one.words)), present)))
        for one in ([] if (record.speaker or "").casefold() == "assistant" else stretches(record))
    ]
    for link in entry.links:
        if link.file and not link.damaged:
            id, voice = link.file.id, voice_of_media(record)
            seen = [Piece(None, None, link.caption)] if link.caption else files.pieces(id, "caption")
            sources += [(voice, id, piece) for piece in seen]
            for heard, phrases in by_speaker(record, id, files.pieces(id, "speech")):
                sources += [(voice_of_media(record, heard), id, piece) for piece in _whole_sentences(phrases)]
    for voice, file, piece in sources:
        if (voice.name or not voice.passed_on) and not piece.text.startswith(TAG_MARK):
            content = FactContent("", "", voice.name, record.at, file=file, start=piece.start, end=piece.end)
            content = replace(content, undated=is_undated(record))
            for words in sentences(piece.text if voice.passed_on else _without_quotations(piece.text)):
                yield replace(content, words=words, text=words, passed_on=voice.passed_on or is_received(record))


def is_asserted(words: str) -> bool:
    """Return False for a mere question or supposition."""
    return not (is_supposed(words) or (words.endswith("?") and not re.search(r"[.!] ", words)))


def is_supposed(words: str) -> bool:
    return bool(_SUPPOSED.search(words))


def identify(*parts: object) -> str:
    """Return an id that the same content gets in any store."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def identify_fact(record: Record, content: FactContent) -> str:
    author = [content.speaker] * content.passed_on
    return f"fact-{identify(record.id, content.words, content.file, content.start, *author)}"


def sentences(text: str) -> Iterator[str]:
    """Yield a text's sentences. A fragment, or one that leans on the sentence before, stays with that one."""
    found: list[str] = []
    for sentence in filter(None, (" ".join(part.split()) for part in _BREAK.split(_with_subjects(text)))):
        pair = [*found[-1:], sentence]
        belongs = _LEANS_BACK.match(sentence) or (any(map(_is_fragment, pair)) and sentence.isascii())
        if found and belongs and sum(len(one.split()) for one in pair) <= _JOINED_WORDS:
            found[-1] += f" {sentence}"
        else:
            found.append(sentence.removeprefix("and "))
    for sentence in found:
        if len(sentence) >= _MIN_CHARACTERS:
            yield from (sentence[at : at + _MAX_CHARACTERS] for at in range(0, len(sentence), _MAX_CHARACTERS))


def dated(content: FactContent, said: datetime, kind: FactKind) -> FactContent:
    """Return the fact with absolute dates, holding from when it was said unless it tells when it began.

    Words that were passed on were written on another day, so their "yesterday" is left as it is. Of those in an undated
    file, only a date with its year counts.
    """
    told = [one for one in periods(content.words, said.date()) if not (one.relative and content.passed_on)]
    told = [one for one in told if not content.undated or (not one.relative and str(one.first.year) in one.phrase)]
    text = content.words
    for phrase, period in {one.phrase: one for one in told if one.relative}.items():
        text = text.replace(phrase, f"{phrase} ({period})", 1)
    day = next((one.day for one in told if _is_beginning(one, content.words, kind, said)), said.date())
    since = said if day == said.date() else datetime.combine(day, time(), said.tzinfo)
    return replace(content, text=text, since=since, kind=kind)


def drafts_of(store: Store, turns: Turns, entries: Sequence[Entry]) -> list[DraftFact]:
    """Return the sentences of these turns that may be facts."""
    return [
        DraftFact(entry.key, content)
        for entry in entries
        for content in fact_contents(store.files, entry, speakers_around(turns, entry.key, _REACH))
    ]


def _is_fragment(sentence: str) -> bool:
    """Short, and unlike "I am vegetarian." not whole by itself."""
    return len(sentence.split()) < _FRAGMENT_WORDS and not _SHORT_BUT_WHOLE.fullmatch(sentence)


def _with_subjects(text: str) -> str:
    """Split "I live in Leeds and work as a nurse" in two, since either may change without the other."""
    return _SECOND_VERB.sub(r"\1 and I ", text)


def _without_quotations(text: str) -> str:
    """Drop the sentences that quote someone else's "I"."""
    marked = _QUOTED_SPEECH.sub("\0.", text)
    return text if marked == text else " ".join(one for one in re.split(r"(?<=[.?!])\s+", marked) if "\0" not in one)


def _without_address(text: str, present: Iterable[str | None]) -> str:
    """Drop the name from "Thanks, Ana!" or "Hey Ana,". It would make all such facts alike."""
    called = sorted({re.escape(one) for name in present if name for one in (name, *name.split()[:1])}, reverse=True)
    if not called:
        return text
    name = rf"(?:{'|'.join(called)})"
    text = re.sub(rf", {name}(?=[.!?]|,(?! \w+,| \w+ and )|$)", "", text)
    return re.sub(rf"^(\w{{2,6}}) {name}(?=[!,])", r"\1", text)


def _is_beginning(period: Period, words: str, kind: FactKind, said: datetime) -> bool:
    """Return True for the date of "I moved in June", and False for that of "the launch is on 3 June"."""
    if period.day > said.date():
        return period.relative and kind != "decision" and bool(_BEGINS.search(words))
    opening = period.phrase.split()[0].casefold()
    return period.relative or opening in ("since", "last") or (opening == "in" and bool(_LOOKS_BACK.search(words)))


def _whole_sentences(phrases: Sequence[Piece]) -> list[Piece]:
    joined: list[Piece] = []
    for phrase in phrases:
        if joined and not joined[-1].text.endswith((".", "?", "!")) and len(joined[-1].text.split()) < _JOINED_WORDS:
            joined[-1] = replace(joined[-1], end=phrase.end, text=f"{joined[-1].text} {phrase.text}")
        else:
            joined.append(phrase)
    return joined
