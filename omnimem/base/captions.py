"""What is said of a file or of one of its shots, from the pieces that were perceived in it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from omnimem.base.storage import Files, Piece

TAG_MARK = "tags: "

_CAPTIONS_IN_SUMMARY = 5


def captioned(shots: Sequence[Piece], captions: Sequence[Piece]) -> list[Piece]:
    """The shots, each with its caption in place of its tags once it has one."""
    written = {caption.start: caption.text for caption in captions}
    return [replace(shot, text=written.get(shot.start, shot.text)) for shot in shots]


def summarise(files: Files, id: str) -> tuple[str | None, str | None, str | None]:
    """A file's caption, transcript and OCR text."""
    seen = files.pieces(id, "caption") or files.pieces(id, "visual") or files.pieces(id, "sound")
    captions = _distinct(piece.text for piece in seen)[:_CAPTIONS_IN_SUMMARY]
    transcript = " ".join(piece.text for piece in files.pieces(id, "speech"))
    ocr = "\n".join(_distinct(piece.text for piece in files.pieces(id, "ocr")))
    return " / ".join(captions) or None, transcript or None, ocr or None


def _distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, texts)))
