"""Divide a turn into its searchable segments, in each encoder's space."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np

from omnimem.base.files import Files, Perceptions, Piece, captioned
from omnimem.base.periods import periods
from omnimem.base.storage import EncoderRole, Entry, Link, Segment
from omnimem.base.types import Record
from omnimem.base.voices import by_speaker, voice_prefix
from omnimem.ingest.perceive import mean_direction
from omnimem.protocols import Vectors

_PASSAGE_SECONDS = 15.0
_PASSAGE_PAUSE_SECONDS = 3.0
_SCENE_SECONDS = 15.0


@dataclass(frozen=True)
class Candidate:
    """A segment that may become a row. One of text is still to be split and embedded, each passage after `prefix`.

    One that `is_name` is found by its keywords alone: to a text encoder, "IMG 4821.jpg" is somewhat like every query.
    """

    segment: Segment
    modalities: Sequence[str]
    vector: Vectors | None = None
    prefix: str = ""
    voice: str | None = None
    is_name: bool = False


def speaker_prefix(record: Record) -> str:
    """Return what is put before each passage of a turn's words, so that a query can name who said them."""
    return f"{record.speaker}: " if record.speaker else ""


def days_spoken_of(record: Record) -> tuple[date, date] | None:
    """Return the span of the dates in a turn's words, with "last Tuesday" counted from the turn's own date."""
    found = list(periods(record.text, record.at.date())) if record.text else []
    return (min(one.first for one in found), max(one.last for one in found)) if found else None


def text_candidates(files: Files, entry: Entry) -> Iterator[Candidate]:
    """Yield the turn's words, path and place, and its media's passages, captions, transcripts and OCR text.

    Tags are left out: they say nothing that their vector does not. So are file names.
    """
    record = entry.record
    # A turn's words speak for its media too: "kiln day" finds the photo under modality="image".
    modalities = ["text", *(item.modality for item in record.media)]
    yield Candidate(Segment(entry.key, None, None, None, record.text), modalities, prefix=speaker_prefix(record))
    names = [_path_words(record.metadata.get("path"))]
    if location := entry.location:
        yield Candidate(Segment(entry.key, None, None, None, f"Taken in {location.name}"), modalities)
        names.append(location.also_called())
    yield from (Candidate(Segment(entry.key, None, None, None, one), modalities, is_name=True) for one in names)
    for link in entry.links:
        id, kind = (link.file.id, [link.file.modality]) if link.file and not link.damaged else (None, modalities)
        found = files.perceived(id) if id else Perceptions(list)
        written = found["ocr"]
        if id and kind == ["document"]:
            written = [*files.pieces(id, "document"), *(replace(page, end=None) for page in written)]
        for piece in [Piece(None, None, link.caption or ""), *found["caption"], *written]:
            yield Candidate(Segment(entry.key, id, piece.start, piece.end, piece.text), kind)
        for voice, phrases in by_speaker(record, id, found["speech"]) if id and found["speech"] else ():
            for piece in _passages(phrases):
                segment = Segment(entry.key, id, piece.start, piece.end, piece.text)
                yield Candidate(segment, kind, prefix=voice_prefix(voice), voice=voice)


def media_candidates(files: Files, entry: Entry, role: EncoderRole, space: str) -> Iterator[Candidate]:
    """Yield one for each photo, shot or window of sound, with its caption."""
    links: dict[str, Link] = {link.file.id: link for link in entry.links if link.file}
    for id, link in links.items():
        pieces = files.pieces(id, "visual" if role == "visual" else "sound", space)
        assert link.file is not None
        if role == "visual":
            pieces = captioned(pieces, files.pieces(id, "caption"))
            pieces = pieces if link.file.modality == "document" else _in_scene(pieces)
        for piece in pieces:
            segment = Segment(entry.key, id, piece.start, piece.end, link.caption or piece.text)
            yield Candidate(segment, [link.file.modality], piece.vector)


def _path_words(path: Any) -> str:
    return re.sub(r"[/\\_]+", " ", path) if isinstance(path, str) else ""


def _passages(phrases: Sequence[Any]) -> Iterator[Piece]:
    """Join phrases into short passages that overlap, so that a quotation lies whole in one."""
    first = 0
    while first < len(phrases):
        last = first
        while _runs_on(phrases, last) and (
            last == first or phrases[last + 1].end - phrases[first].start <= _PASSAGE_SECONDS
        ):
            last += 1
        yield Piece(phrases[first].start, phrases[last].end, " ".join(one.text for one in phrases[first : last + 1]))
        first = last if _runs_on(phrases, last) else last + 1


def _runs_on(phrases: Sequence[Any], index: int) -> bool:
    return index + 1 < len(phrases) and phrases[index + 1].start - phrases[index].end <= _PASSAGE_PAUSE_SECONDS


def _in_scene(shots: Sequence[Any]) -> list[Piece]:
    """Blend each shot's vector with those around it: people describe scenes, not single shots."""
    if len(shots) < 2:
        return list(shots)
    starts, vectors = np.array([shot.start for shot in shots]), np.stack([shot.vector for shot in shots])
    spans = zip(
        starts.searchsorted(starts - _SCENE_SECONDS), starts.searchsorted(starts + _SCENE_SECONDS, "right"), strict=True
    )
    scenes = [mean_direction(vectors[first:last]) for first, last in spans]
    return [
        Piece(shot.start, shot.end, shot.text, mean_direction(np.stack([shot.vector, scene])))
        for shot, scene in zip(shots, scenes, strict=True)
    ]
