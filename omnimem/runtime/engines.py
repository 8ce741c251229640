"""Where files are decoded and encoded. An engine never sees the store, so there is always one writer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from omnimem.base.errors import MediaError
from omnimem.base.files import FileInfo, Piece
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.plugins import load_backend


@dataclass(frozen=True)
class File:
    """`shots` are given to the stages that describe, and a transcript's phrases in their place to find voices."""

    info: FileInfo
    path: Path
    shots: Sequence[Piece] = ()


Found: TypeAlias = tuple[int, list[Piece] | MediaError]
"""A file's position among those given, with what was found in it."""
Perceived: TypeAlias = Iterator[Found]
"""Each file once."""
Stage: TypeAlias = Callable[[Models, DecodePool, Sequence[File]], Perceived]
Engine: TypeAlias = Callable[[Stage, Models, DecodePool, Sequence[File]], Perceived]


def local(stage: Stage, models: Models, decoder: DecodePool, files: Sequence[File]) -> Perceived:
    return stage(models, decoder, files)


def engine_named(name: str) -> Engine:
    engine: Engine = local if name == "local" else load_backend("engine", name)
    return engine
