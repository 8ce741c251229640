"""Remove turns, and leave the tombstones that keep their sources out."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime

from omnimem.ingest.checks import checked_text
from omnimem.ingest.identity import files, slots
from omnimem.ingest.operations import key_of
from omnimem.ingest.publish import remove_rows
from omnimem.runtime.workspace import Workspace


def forget(workspace: Workspace, id: str) -> None:
    if workspace.turns.key_of(checked_text(id, "id")) is not None or not workspace.marks.is_forgotten(id):
        _remove(workspace, [key_of(workspace, id)], keep_out=True)


def forget_all(workspace: Workspace, allow_reimport: bool) -> int:
    note_wipe(workspace)
    keys = workspace.turns.keys()
    _remove(workspace, keys, keep_out=not allow_reimport)
    return len(keys)


def _remove(workspace: Workspace, keys: Sequence[int], keep_out: bool) -> None:
    """Without `keep_out`, the namespace loses its tombstones too."""
    marks = [*files.marks_of(workspace, keys), *slots.marks_of(workspace.turns, keys)] if keep_out else []
    with workspace.store.locked():
        with workspace.store.transaction():
            if keep_out:
                workspace.marks.add(marks)
                workspace.marks.entomb(keys)
            else:
                workspace.marks.clear()
            workspace.turns.delete(keys)
            workspace.store.note_forgetting(workspace.namespace)
        remove_rows(workspace, keys)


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
