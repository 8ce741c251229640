"""Choose which pictures, frames and stretches of sound of the evidence to show, and decode them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from omnimem.base.errors import MediaError
from omnimem.base.files import Files, Piece, match_in
from omnimem.base.prompts import quote
from omnimem.base.storage import Store
from omnimem.base.times import clock
from omnimem.base.types import Hit, Match, Media
from omnimem.context.previews import cut
from omnimem.context.snippets import NOUNS
from omnimem.ingest.describe import OCR_SIDE, middle
from omnimem.media.jobs import PromptClip, PromptPictures, Region, Sheets
from omnimem.protocols import Clip, Part, Picture
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.decode_worker import Job
from omnimem.runtime.engines import File
from omnimem.runtime.models import Models

_PICTURE_SIDE = 1024
_CLIP_SECONDS = 30.0
_PER_HIT_AT_FIRST = 2


@dataclass(frozen=True)
class ShownMedia:
    """Part of the media of the hit at `index`, as a model is shown it."""

    index: int
    match: Match
    part: Picture | Clip

    def parts(self) -> list[Part]:
        """A label, and the picture or clip."""
        second = middle(self.match.start, self.match.end) if isinstance(self.part, Picture) else self.match.start
        when = f", page {self.match.page}" if self.match.page else "" if second is None else f", at {clock(second)}"
        return [f"From the {NOUNS[_media(self.match).modality]} of [{self.index + 1}]{when}:", self.part]


def gather(
    store: Store, decoder: DecodePool, hits: Sequence[Hit], pictures: int, clips: int
) -> tuple[list[ShownMedia], list[str]]:
    """Return the pictures and clips of the best hits, and a note on each that could not be had."""
    files = store.files
    views = [list(_views(files, hit)) for hit in hits] if pictures else []
    ranked = [(index, match) for index, found in enumerate(views) for match in found[:_PER_HIT_AT_FIRST]]
    ranked += [(index, match) for index, found in enumerate(views) for match in found[_PER_HIT_AT_FIRST:]]
    sounds = ((index, match) for index, hit in enumerate(hits) for match in _sounds(hit))
    chosen: list[tuple[int, Match, Job]] = []
    notes: list[str] = []
    for candidates, limit, job in ((ranked, pictures, _picture_job), (sounds, clips, _clip_job)):
        present = (pair for pair in candidates if _is_present(files, pair[1], notes))
        chosen += [(index, match, job(match)) for index, match in islice(present, limit)]
    shown_media = []
    decoded = decoder.collect([job for _, _, job in chosen])
    for (index, match, _), parts in zip(chosen, decoded, strict=True):
        if isinstance(parts, MediaError):
            notes.append(f"{_media(match).path} could not be looked at: {parts}.")
        else:
            shown_media.append(ShownMedia(index, match, parts[0]))
    return shown_media, list(dict.fromkeys(notes))


def media_to_show(
    decoder: DecodePool, index: int, match: Match, region: Region | None = None, is_sound: bool = False
) -> ShownMedia:
    """Return one picture, region or stretch of sound. Raises `MediaError` if it cannot be had."""
    job = _clip_job(match) if is_sound else replace(_picture_job(match), region=region)
    return ShownMedia(index, match, cut(decoder, _media(match), job))


def text_in(models: Models, decoder: DecodePool, match: Match, region: Region) -> str:
    """Return the text in a region of a picture or frame."""
    item = _media(match)
    sheets = cut(decoder, item, Sheets(item.path, item.modality, [second_shown(match)], OCR_SIDE, region))
    return "\n".join(filter(None, map(models.ocr.read, sheets)))


def shown_file(decoder: DecodePool, file: File, said: str) -> list[Part]:
    """Return the prompt's parts for a file shown with a question: its picture or middle frame, or its words."""
    modality = file.info.modality
    if modality == "audio":
        return [f"The asker plays a recording, which says: {quote(said)}"]
    if modality == "document" and not file.info.pages:
        return [f"The asker shows a document, which begins: {quote(said)}"]
    second = middle(0.0, file.info.duration) if modality == "video" else None
    [pictures] = decoder.collect([PromptPictures(file.path, modality, [second], _PICTURE_SIDE)])
    if isinstance(pictures, MediaError):
        raise pictures
    return [f"The asker shows this {NOUNS[modality]}:", pictures[0]]


def second_shown(match: Match) -> float | None:
    """Return the second whose picture stands for a match."""
    return match.page - 1 if match.page else middle(match.start, match.end)


def _views(files: Files, hit: Hit) -> Iterator[Match]:
    """Yield the shots that matched, then the rest: often the words name an occasion and the picture shows it."""
    matched = [match for match in hit.matches if match.media and match.media.modality != "audio"]
    others = [Match(item, None, None, item.caption or "") for item in hit.record.media if item.modality != "audio"]
    seen = set()
    for match in [*matched, *others]:
        item = _media(match)
        shots = files.pieces(item.id, "visual")
        second = second_shown(match)
        if item.pages and second is not None:  # any page can be drawn, whether or not it has a vector
            shots = [Piece(second, second + 1, "")]
        elif second is None:  # the longest shots say most about the whole
            shots = sorted(shots, key=lambda shot: (shot.start or 0) - (shot.end or 0))[:_PER_HIT_AT_FIRST]
        else:
            shots = [shot for shot in shots if (shot.start or 0) <= second][-1:]
        for shot in shots:
            if (item.id, shot.start) not in seen:
                seen.add((item.id, shot.start))
                yield match_in(item, shot.start, shot.end, item.caption or "")


def _sounds(hit: Hit) -> Iterator[Match]:
    for item in hit.record.media:
        if item.modality == "audio":
            start = next((match.start for match in hit.matches if match.media == item), None) or 0.0
            yield Match(item, start, min(start + _CLIP_SECONDS, item.duration or start + _CLIP_SECONDS), "")


def _is_present(files: Files, match: Match, notes: list[str]) -> bool:
    item = _media(match)
    if files.locate(item.id) is None:
        notes.append(f"{item.path} has moved or changed, so it was not looked at. If it moved, index its new folder.")
        return False
    return True


def _picture_job(match: Match) -> PromptPictures:
    item = _media(match)
    return PromptPictures(item.path, item.modality, [second_shown(match)], _PICTURE_SIDE)


def _clip_job(match: Match) -> Job:
    return PromptClip(_media(match).path, match.start or 0.0, match.end or _CLIP_SECONDS)


def _media(match: Match) -> Media:
    assert match.media is not None
    return match.media
