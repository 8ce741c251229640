"""Leave a key in the store for as long as a server runs."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from omnimem.base.disk import writing_in


@contextmanager
def left_at(path: Path, text: str) -> Iterator[Path]:
    """The file is new, and its owner's alone from the start, whatever was at the path or has that open."""
    with writing_in(path.parent):
        descriptor, aside = tempfile.mkstemp(".partial", path.name, path.parent)
        try:
            with os.fdopen(descriptor, "w", encoding="utf-8") as file:
                file.write(text)
            Path(aside).replace(path)
        finally:
            Path(aside).unlink(missing_ok=True)
    try:
        yield path
    finally:
        with suppress(FileNotFoundError):  # a later server has taken it over, and ended
            if path.read_text("utf-8") == text:
                path.unlink()
