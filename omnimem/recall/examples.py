"""Query by example: perceive the given media as if they were being added, and store nothing."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from omnimem.errors import MediaError
from omnimem.ingest import perceive
from omnimem.ingest.acquire import acquire, shown, unreadable
from omnimem.ingest.engines import File, Perceived
from omnimem.ingest.perceive import mean_direction
from omnimem.recall.channels import Channel, example_channel, usable_roles
from omnimem.storage import EncoderRole, Piece, Scope
from omnimem.types import Attachment
from omnimem.workspace import Workspace


def from_example(workspace: Workspace, example: Attachment, scope: Scope) -> tuple[list[Channel], str]:
    """Channels for what an example looks and sounds like, and the words of a recording."""

    def pieces(found: Perceived) -> Sequence[Piece]:
        [(_, result)] = found
        if isinstance(result, MediaError):
            raise unreadable(shown(example), result) from result
        return result

    with workspace.store.files.staging() as staging:
        [acquired] = acquire(workspace, [replace(example, copy=False)], staging)
        if isinstance(acquired, MediaError):
            raise unreadable(shown(example), acquired) from acquired
        files, roles = [File(acquired.info, acquired.path)], usable_roles(workspace, scope)
        is_audio = acquired.info.modality == "audio"
        role: EncoderRole = "sound" if is_audio else "visual"
        sense = perceive.hear if is_audio else perceive.see
        vectors = (
            [piece.vector for piece in pieces(sense(workspace, files)) if piece.vector is not None]
            if role in roles
            else []
        )
        said = pieces(perceive.transcribe(workspace, files)) if is_audio and workspace.models.enabled("speech") else []
    channels = [example_channel(workspace, role, mean_direction(np.stack(vectors)))] if vectors else []
    return channels, " ".join(piece.text for piece in said)
