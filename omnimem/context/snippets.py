"""Cut the texts of hits into snippets of a few sentences, and rank those by how much they bear on a question."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from omnimem.base.files import TAG_MARK
from omnimem.base.prompts import count_tokens, quote, shorten
from omnimem.base.rows import cells_of
from omnimem.base.storage import Turns
from omnimem.base.times import clock
from omnimem.base.types import Hit, Match, Media
from omnimem.base.voices import is_named, is_other, spoken_by
from omnimem.recall.channels import NO_RELATION
from omnimem.runtime.models import Models
from omnimem.sources.speakers import ROLE, Stretch, Voice, is_assistant, is_personal, stretches, voice_of_media

_EXTRACT_TOKENS = 800
_LEAST_CHARACTERS, _MOST_CHARACTERS = 110, 420
_SOME = f".{{1,{_MOST_CHARACTERS}}}"
_SENTENCE = re.compile(rf"{_SOME}?(?:(?<=\w\w[.!?])\s+|[。\uff01\uff1f]|\n+|\Z)|{_SOME}\s|{_SOME}", re.DOTALL)
_MOST_RANKED = 32
_RANK_VALUE, _ODDS_VALUE, _WORD_VALUE = 0.5, 0.4, 1.0
_REPLY_COST = (1.0, 5.0)
_REPLY_DISTANCE, _QUESTION_DISTANCE = 1.5, 3.0
_STEM_LETTERS = 5
NOUNS = {"image": "picture", "audio": "recording", "video": "video", "document": "document"}


@dataclass(frozen=True)
class Extract:
    """Users' text under a label of ours. `author` is who wrote it, if the record's speaker only passed it on.

    `speaker` is who is heard to say it, in a recording.
    """

    label: str
    text: str
    media: Media | None = None
    author: Voice | None = None
    speaker: str | None = None

    @property
    def is_written(self) -> bool:
        """Whether it is of a document's own text."""
        is_document = self.media is not None and self.media.modality == "document"
        return is_document and self.label.startswith(("page", "text"))


@dataclass(frozen=True)
class Snippet:
    """The `position`th stretch of one extract of the hit at `hit`.

    Its `value` is in log-odds against the best, and its `odds` are the reranker's for its own words.
    """

    hit: int
    extract: Extract
    position: int
    role: str | None
    text: str
    value: float = 0.0
    odds: float = NO_RELATION


def extracts(hit: Hit, tokens: int) -> list[Extract]:
    """Return a hit's texts: its words, then those of the media that matched, then the rest."""
    record = hit.record
    matched = [match.media for match in hit.matches]
    voices = stretches(record)
    found = list(_around(Extract("said", record.text), hit.matches, tokens))
    if record.media:  # long words must leave room for what the media say
        found = [Extract(one.label, shorten(one.text, tokens // 2)) for one in found[:1]]
    found = [part for one in found for part in _by_voice(one, record.text, voices)]
    if isinstance(path := record.metadata.get("path"), str):
        found.append(Extract("file", path))
    if record.place:
        found.append(Extract("place where it was taken", record.place))
    for number, item in enumerate(record.media, start=1):
        noun = NOUNS[item.modality] + (f" {number}" if len(record.media) > 1 else "")
        if is_document := item.modality == "document":
            found += _pages(item, noun, hit.matches)
        is_by_voice = len({one.speaker for one in item.utterances if one.speaker}) > 1 or any(
            is_named(one.speaker) for one in item.utterances
        )
        if is_by_voice:
            found += _spoken(hit, item, noun, tokens // 2)
        for label, text in (
            ("transcript of", None if is_by_voice else item.transcript),
            ("caption of", item.caption),
            ("text in", None if is_document else item.ocr),
        ):
            found += _around(
                _credited(Extract(f"{label} {noun}", text or "", item), voice_of_media(record)),
                hit.matches,
                tokens // 2,
            )
    found.sort(
        key=lambda one: -1 if one.media is None else matched.index(one.media) if one.media in matched else len(matched)
    )
    return found or [Extract("attached", ", ".join(NOUNS[item.modality] for item in record.media))]


def cut(hits: Sequence[Hit]) -> list[Snippet]:
    """Return every snippet, in the order of the hits and of their texts."""
    found: list[Snippet] = []
    for index, hit in enumerate(hits):
        for extract in extracts(hit, _EXTRACT_TOKENS):
            before = "" if extract.media else hit.record.text.partition(extract.text[:80])[0]
            role = next(reversed(ROLE.findall(before)), None)
            for text in [extract.text] if extract.is_written and cells_of(extract.text) else _stretches(extract.text):
                role = opening[1] if not extract.media and (opening := ROLE.match(text)) else role
                found.append(Snippet(index, extract, len(found), role, text))
    return found


def ranked(
    models: Models, turns: Turns, question: str, hits: Sequence[Hit], snippets: Sequence[Snippet]
) -> list[Snippet]:
    """Return the snippets best first: by their hit's rank, the reranker, and the question's words that they add."""
    wanted = stems(question)
    shared = {one: wanted & stems(one.text) for one in snippets}
    priors = {one: _prior(question, hits, one) for one in snippets}
    likely = sorted(snippets, key=lambda one: -priors[one] - _WORD_VALUE * len(shared[one]))[:_MOST_RANKED]
    odds = {one: float(len(shared[one])) for one in likely}
    if likely and models.enabled("reranker"):
        scores = models.reranker.score([(question, one.text) for one in likely])
        odds = dict(zip(likely, scores, strict=True))
    # A hit's score has the reranker's verdict in it already, so that only parts snippets whose hits score alike.
    best = {hits[one.hit].score: odds[one] for one in sorted(likely, key=odds.__getitem__)}
    values = {one: priors[one] + _ODDS_VALUE * (odds[one] - best[hits[one.hit].score]) for one in likely}
    for question_end, reply in _exchanges(turns, hits, snippets):
        asked, replied = (values.get(one, -math.inf) for one in (question_end, reply))
        if not (is_personal(question) and is_assistant(hits[reply.hit].record.speaker)) and asked > replied:
            values[reply] = max(replied, asked - _REPLY_DISTANCE)
        elif replied > asked:
            values[question_end] = max(asked, replied - _QUESTION_DISTANCE)
    found: list[Snippet] = []
    while values:
        one = max(values, key=lambda one: round(values[one] + _WORD_VALUE * len(shared[one] & wanted), 3))
        value = values.pop(one) + _WORD_VALUE * len(shared[one] & wanted) * bool(found)
        found.append(replace(one, value=value, odds=odds.get(one, NO_RELATION)))
        wanted -= shared[one]
    return found


def size(snippets: Sequence[Snippet]) -> int:
    return sum(count_tokens(one.text) for one in snippets)


def stems(text: str) -> set[str]:
    """Return a text's numbers and the beginnings of its longer words."""
    return {word[:_STEM_LETTERS] for word in re.findall(r"\d+|[^\W\d_]{4,}", text.casefold())}


def _exchanges(turns: Turns, hits: Sequence[Hit], snippets: Sequence[Snippet]) -> Iterator[tuple[Snippet, Snippet]]:
    """Yield each question that ends a turn with the start of its reply: neither says much without the other."""
    spoken = [one for one in snippets if not one.extract.media]
    firsts = {turns.key_of(hits[one.hit].record.id): one for one in reversed(spoken)}
    for last in {one.hit: one for one in spoken}.values():
        key = turns.key_of(hits[last.hit].record.id)
        if key is not None and last.text.rstrip().endswith(("?", "\N{FULLWIDTH QUESTION MARK}")):
            reply = firsts.get(turns.neighbours(key, reach=1).get(1, -1))
            if reply and hits[reply.hit].record.speaker != hits[last.hit].record.speaker:
                yield last, reply


def _prior(question: str, hits: Sequence[Hit], one: Snippet) -> float:
    is_reply = is_assistant(one.role or hits[one.hit].record.speaker)
    share = hits[one.hit].score / max(hits[0].score, 1e-9)
    return _RANK_VALUE * math.log(max(share, 1e-9)) - (_REPLY_COST[is_personal(question)] if is_reply else 0)


def _stretches(text: str) -> Iterator[str]:
    """Yield whole sentences, joined while they are short. Each keeps the space that follows it."""
    stretch = ""
    for sentence in _SENTENCE.findall(text):
        if stretch.strip() and (len(stretch) >= _LEAST_CHARACTERS or ROLE.match(sentence)):
            yield stretch
            stretch = ""
        stretch += sentence
    if stretch.strip():
        yield stretch


def _by_voice(said: Extract, whole: str, voices: Sequence[Stretch]) -> list[Extract]:
    """Cut some of a record's words where the voice changes: a passage of a long quotation does not say whose it is."""
    start = whole.index(said.text.removesuffix("…"))
    parts = [
        _credited(replace(said, text=text), one.voice)
        for one in voices
        if (text := said.text[max(0, one.start - start) : max(0, one.end - start)].strip())
    ]
    return parts if any(one.author for one in parts) else [said]


def _credited(extract: Extract, voice: Voice) -> Extract:
    if not voice.passed_on:
        return extract
    name = quote(voice.name) if voice.name else "someone else"
    label = f"{extract.label}, passed on from {name}" if extract.media else f"passed on from {name}"
    return replace(extract, label=label, author=voice)


def _spoken(hit: Hit, item: Media, noun: str, tokens: int) -> Iterator[Extract]:
    """Yield a short transcript voice by voice, and of a long one the passages that matched, each with its speaker."""
    whole = item.transcript or ""
    inside = [one for one in hit.matches if one.media == item and one.text and one.text in whole]
    for one in inside if inside and count_tokens(whole) > tokens else item.utterances:
        label = f"transcript of {noun} at {clock(one.start or 0)}{spoken_by(one.speaker)}"
        extract, voice = Extract(label, one.text, item, speaker=one.speaker), voice_of_media(hit.record, one.speaker)
        yield replace(extract, author=voice) if is_other(one.speaker) else _credited(extract, voice)


def _pages(item: Media, noun: str, matches: Sequence[Match]) -> list[Extract]:
    """Return the passages of a document that matched, and then the rest of it if it is short."""
    paged = [one for one in matches if one.media == item and one.page]
    found = [
        Extract(f"{'picture on ' * one.text.startswith(TAG_MARK)}page {one.page} of {noun}", one.text, item)
        for one in paged
    ]
    if item.ocr and not item.ocr.endswith("…"):
        rest = [line for line in item.ocr.splitlines() if not any(line in one.text for one in paged)]
        prose = "\n".join(line for line in rest if not cells_of(line))
        found += [Extract(f"text in {noun}", text, item) for text in (prose, *filter(cells_of, rest)) if text]
    return found


def _around(whole: Extract, matches: Sequence[Match], tokens: int) -> Iterator[Extract]:
    """Yield all of a short text, and of a long one the passages that matched."""
    if not whole.text.strip():
        return
    inside = [match for match in matches if match.media == whole.media and match.text and match.text in whole.text]
    if count_tokens(whole.text) <= tokens or not inside:
        yield whole
        return
    for match in inside:
        time = "" if match.start is None else f" at {clock(match.start)}"
        yield replace(whole, label=whole.label + time, text=match.text)
