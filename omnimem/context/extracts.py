"""The texts of a hit that a model gets to read, cut to a budget around what matched."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from omnimem.base.prompts import count_tokens, shorten
from omnimem.base.times import clock
from omnimem.base.types import Hit, Match, Media
from omnimem.sources.speakers import Stretch, Voice, stretches, voice_of_media

NOUNS = {"image": "picture", "audio": "recording", "video": "video"}


@dataclass(frozen=True)
class Extract:
    """Users' text under a label of ours. `author` is who wrote it, if the record's speaker only passed it on."""

    label: str
    text: str
    media: Media | None = None
    author: Voice | None = None


def extracts(hit: Hit, tokens: int) -> list[Extract]:
    """The words, then the media that matched, then the rest."""
    record = hit.record
    matched = [match.media for match in hit.matches]
    voices = stretches(record)
    found = list(_around(Extract("said", record.text), hit.matches, tokens))
    if record.media:  # long words must leave room for what the media say
        found = [Extract(one.label, shorten(one.text, tokens // 2)) for one in found[:1]]
    found = [part for one in found for part in _by_voice(one, record.text, voices)]
    if isinstance(path := record.metadata.get("path"), str):
        found.append(Extract("file", path))
    for number, item in enumerate(record.media, start=1):
        noun = NOUNS[item.modality] + (f" {number}" if len(record.media) > 1 else "")
        for label, text in (
            ("transcript of", item.transcript),
            ("caption of", item.caption),
            ("text in", item.ocr),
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
    name = json.dumps(voice.name, ensure_ascii=False) if voice.name else "someone else"
    label = f"{extract.label}, passed on from {name}" if extract.media else f"passed on from {name}"
    return replace(extract, label=label, author=voice)


def _around(whole: Extract, matches: Sequence[Match], tokens: int) -> Iterator[Extract]:
    """All of a short text, and of a long one the passages that matched."""
    if not whole.text.strip():
        return
    inside = [match for match in matches if match.media == whole.media and match.text and match.text in whole.text]
    if count_tokens(whole.text) <= tokens or not inside:
        yield whole
        return
    for match in inside:
        time = "" if match.start is None else f" at {clock(match.start)}"
        yield replace(whole, label=whole.label + time, text=match.text)
