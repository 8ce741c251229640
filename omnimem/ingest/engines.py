"""Where files are decoded and encoded. An engine never sees the store, so there is always one writer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeAlias

from omnimem.errors import MediaError
from omnimem.media.items import FileInfo
from omnimem.media.pool import DecodePool
from omnimem.plugins import load_backend
from omnimem.storage import Piece
from omnimem.toolkit import Toolkit


@dataclass(frozen=True)
class File:
    """`shots` are given to the stages that describe."""

    info: FileInfo
    path: Path
    shots: Sequence[Piece] = ()


class Rig(Protocol):
    """The models and decoders of one process."""

    @property
    def models(self) -> Toolkit: ...

    @property
    def pool(self) -> DecodePool: ...


Perceived: TypeAlias = Iterator[tuple[int, list[Piece] | MediaError]]
"""Each file's position among those given, once, with what was found in it."""
Stage: TypeAlias = Callable[[Rig, Sequence[File]], Perceived]
Engine: TypeAlias = Callable[[Stage, Rig, Sequence[File]], Perceived]


def local(stage: Stage, rig: Rig, files: Sequence[File]) -> Perceived:
    return stage(rig, files)


def engine_named(name: str) -> Engine:
    engine: Engine = local if name == "local" else load_backend("engine", name)
    return engine
