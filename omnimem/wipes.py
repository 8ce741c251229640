"""When a namespace was last forgotten whole. A client that holds older turns for it must then drop them."""

import hashlib
from datetime import UTC, datetime

from omnimem.workspace import Workspace


def note_wipe(workspace: Workspace) -> None:
    with workspace.store.transaction():
        workspace.store.set_setting(_setting(workspace), datetime.now(UTC).isoformat(timespec="milliseconds"))


def last_wipe(workspace: Workspace) -> str | None:
    """Return the time in ISO 8601, or None if there has been none."""
    noted: str | None = workspace.store.setting(_setting(workspace))
    return noted


def _setting(workspace: Workspace) -> str:
    """The namespace's name may itself be private."""
    return f"wiped {hashlib.sha256(workspace.namespace.encode()).hexdigest()}"
