"""Query by example: perceive the given media as if they were being added, and store nothing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from omnimem.base.errors import MediaError
from omnimem.base.storage import EncoderRole, Piece, Scope, Segments, Store
from omnimem.base.types import Attachment
from omnimem.ingest import perceive
from omnimem.ingest.acquire import acquire, shown, unreadable
from omnimem.ingest.perceive import mean_direction
from omnimem.recall.channels import Channel, example_channel, usable_roles
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.engines import File, Perceived
from omnimem.runtime.models import Models


@contextmanager
def borrowed(store: Store, decoder: DecodePool, example: Attachment) -> Iterator[File]:
    """The example as a file, for as long as it is needed. A fault in it is raised with its name."""
    with store.files.staging() as staging:
        [acquired] = acquire(store, decoder, [replace(example, copy=False)], staging)
        try:
            if isinstance(acquired, MediaError):
                raise acquired
            yield File(acquired.info, acquired.path)
        except MediaError as error:
            raise unreadable(shown(example), error) from error


def from_example(
    segments: Segments, models: Models, decoder: DecodePool, file: File, scope: Scope
) -> tuple[list[Channel], str]:
    """Channels for what an example looks and sounds like, and the words of a recording."""
    is_audio = file.info.modality == "audio"
    role: EncoderRole = "sound" if is_audio else "visual"
    sense = perceive.embed_sound if is_audio else perceive.embed_pictures
    sensed = _pieces(sense(models, decoder, [file])) if role in usable_roles(models, segments, scope) else []
    vectors = [piece.vector for piece in sensed if piece.vector is not None]
    said = _pieces(perceive.transcribe(models, decoder, [file])) if is_audio and models.enabled("speech") else []
    channels = [example_channel(segments, role, mean_direction(np.stack(vectors)))] if vectors else []
    return channels, " ".join(piece.text for piece in said)


def _pieces(found: Perceived) -> Sequence[Piece]:
    [(_, result)] = found
    if isinstance(result, MediaError):
        raise result
    return result
