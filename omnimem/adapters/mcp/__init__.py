"""A memory as the tools of the Model Context Protocol."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    """With `is_local`, the client started this process, and the folders that it works in are allowed too."""

    store: Path | None = None
    namespace: str = "default"
    config: str | None = None
    device: str = "auto"
    folders: Collection[Path] = ()
    hosts: Collection[str] = ()
    is_local: bool = False
    max_media_bytes: int = 900_000
    max_upload_bytes: int = 100 * 10**6
