"""Long-term memory that has seen the photos, heard the recordings and watched the videos."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from omnimem.base.errors import (
    ConfigError,
    ConflictError,
    InputError,
    MediaError,
    ModelError,
    ModelUnavailableError,
    NotFoundError,
    OmnimemError,
    StoreError,
)
from omnimem.base.types import (
    Answer,
    Attachment,
    Checkup,
    Consolidation,
    Context,
    Episode,
    Fact,
    Failure,
    Hit,
    Match,
    Media,
    Node,
    Profile,
    Record,
    Relation,
    Report,
    Retention,
    Step,
    Turn,
    Utterance,
    Voice,
)

if TYPE_CHECKING:
    from omnimem.adapters.asynchronous import AsyncMemory
    from omnimem.memory import Memory
    from omnimem.runtime.config import Config

__version__ = "0.1.0"
__all__ = [
    "Answer",
    "AsyncMemory",
    "Attachment",
    "Checkup",
    "Config",
    "ConfigError",
    "ConflictError",
    "Consolidation",
    "Context",
    "Episode",
    "Fact",
    "Failure",
    "Hit",
    "InputError",
    "Match",
    "Media",
    "MediaError",
    "Memory",
    "ModelError",
    "ModelUnavailableError",
    "Node",
    "NotFoundError",
    "OmnimemError",
    "Profile",
    "Record",
    "Relation",
    "Report",
    "Retention",
    "Step",
    "StoreError",
    "Turn",
    "Utterance",
    "Voice",
]

# These libraries read their switch once, when they are imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("LANCEDB_LOG", "error")  # it warns by the screenful whenever a growing index splits

_LAZY = {"AsyncMemory": "omnimem.adapters.asynchronous", "Config": "omnimem.runtime.config", "Memory": "omnimem.memory"}


def __getattr__(name: str) -> Any:
    """Import the heavier names on first use, so that encoders run where pydantic is absent."""
    if name not in _LAZY:
        raise AttributeError(f"module 'omnimem' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
