"""The second pass: read the text in pictures, and caption them with a vision-language model."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from typing import Any

from omnimem.base.errors import MediaError, ModelError
from omnimem.base.files import TAG_MARK, Files, Piece
from omnimem.base.limits import MAX_SCANNED_PAGES
from omnimem.ingest.batching import map_in_batches
from omnimem.media.jobs import PromptPictures, Sheets, Stills
from omnimem.protocols import ChatModel, Picture, Pixels, Prompt
from omnimem.runtime import stock
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.engines import File, Perceived
from omnimem.runtime.models import Models

OCR_SIDE = 2000
_CAPTION_SIDE = 1024
_CAPTION_REQUEST = "Describe this image in one sentence."
_CAPTION_TOKENS = 64


def looks_written(files: Files, id: str) -> bool:
    """Whether any shot of a file looks like a document, a chart or a screen."""
    return any(suggests_writing(shot.text) for shot in files.pieces(id, "visual"))


def read_writing(models: Models, decoder: DecodePool, files: Sequence[File]) -> Perceived:
    """Yield the text in each photo and scanned page, and in those shots of a video that look written."""
    ocr = models.ocr
    shots = [*map(_written_shots, files)]
    threads = getattr(ocr, "threads", 1)

    def text(sheets: Sequence[Pixels]) -> str:
        return "\n".join(filter(None, map(ocr.read, sheets)))

    def texts(pictures: Sequence[Sequence[Pixels]]) -> list[str]:
        with ThreadPoolExecutor(threads) as pool:
            return [*pool.map(text, pictures)]

    return _per_shot(decoder, files, shots, Sheets, OCR_SIDE, texts, batch_size=1 if threads == 1 else 4 * threads)


def caption(models: Models, decoder: DecodePool, files: Sequence[File]) -> Perceived:
    """Yield a sentence for each photo or shot."""
    captioner = models.captioner

    def write(pictures: Sequence[Picture]) -> Sequence[str | MediaError]:
        try:
            return _captions(captioner, pictures)
        except ModelError:
            _captions(captioner, [_blank()])  # this raises too, unless the fault lay with a picture
            return [_caption_alone(captioner, picture) for picture in pictures]

    batch_size = 4 if models.hardware.device == "cpu" else 64
    return _per_shot(decoder, files, [file.shots for file in files], PromptPictures, _CAPTION_SIDE, write, batch_size)


def caption_prompt(picture: Picture) -> Prompt:
    return Prompt([picture, _CAPTION_REQUEST], max_tokens=_CAPTION_TOKENS)


def middle(start: float | None, end: float | None) -> float | None:
    return None if start is None or end is None else (start + end) / 2


def _captions(captioner: ChatModel, pictures: Sequence[Picture]) -> list[str]:
    replies = captioner.complete([caption_prompt(picture) for picture in pictures])
    if refusals := [note for reply in replies for note in reply.notes]:
        raise ModelError(f"The captioner was not shown the picture: {refusals[0]} Choose one that sees.")
    return [reply.text if reply.finished else reply.text + "…" for reply in replies]


def _caption_alone(captioner: ChatModel, picture: Picture) -> str | MediaError:
    try:
        return _captions(captioner, [picture])[0]
    except ModelError as error:
        return MediaError(f"the captioner takes other pictures, but not this one ({str(error).partition('. ')[0]})")


def _blank() -> Picture:
    from PIL import Image

    Image.new("RGB", (224, 224), "grey").save(buffer := BytesIO(), "JPEG")
    return Picture(buffer.getvalue())


def _per_shot(
    decoder: DecodePool,
    files: Sequence[File],
    shots: Sequence[Sequence[Piece]],
    job: type[Stills],
    side: int,
    process: Callable[[Sequence[Any]], Sequence[str | MediaError]],
    batch_size: int,
) -> Perceived:
    """Turn the middle frame of every shot into text."""
    jobs = [
        job(file.path, file.info.modality, [middle(shot.start, shot.end) for shot in its_shots], side)
        for file, its_shots in zip(files, shots, strict=True)
    ]
    for index, texts in map_in_batches(decoder.stream(jobs, ahead=batch_size), process, batch_size):
        if isinstance(texts, MediaError):
            yield index, texts
        elif refused := next((one for one in texts if isinstance(one, MediaError)), None):
            yield index, refused
        else:
            pairs = zip(shots[index], texts, strict=True)
            yield index, [Piece(shot.start, shot.end, str(text)) for shot, text in pairs if text]


def _written_shots(file: File) -> list[Piece]:
    if file.info.modality == "document":
        return [Piece(page, page + 1, "") for page in file.info.scanned[:MAX_SCANNED_PAGES]]
    return [shot for shot in file.shots if shot.start is None or suggests_writing(shot.text)]


def suggests_writing(tags: str) -> bool:
    """Whether a picture's tags make it a document, a chart or a screen."""
    return not set(tags.removeprefix(TAG_MARK).split(", ")).isdisjoint(stock.texts("writing"))
