"""What the operator chose."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    """With `reads_any_path`, the client is the user's own program, and no folder needs allowing."""

    store: Path | None = None
    namespace: str = "default"
    config: str | None = None
    device: str = "auto"
    folders: Collection[Path] = ()
    hosts: Collection[str] = ()
    reads_any_path: bool = False
    max_media_bytes: int = 900_000
    max_upload_bytes: int = 100 * 10**6
