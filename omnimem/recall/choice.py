"""Who recalls: the config's program if it has one, or else we."""

from collections.abc import Sequence

from omnimem.recall.query import View
from omnimem.recall.recall import recall
from omnimem.storage import Scope
from omnimem.types import Hit
from omnimem.workspace import Workspace

_UNFILTERED = Scope(after=[], before=[], modalities=[])


def recall_as_configured(workspace: Workspace, questions: Sequence[str], k: int, view: View) -> list[list[Hit]]:
    """A program knows no filters, and filtering its results would lose evidence. So a filtered query is ours."""
    if not workspace.config.program or view.scope != _UNFILTERED:
        return recall(workspace, questions, k, view)
    from omnimem.programs.serving import recall_by_program

    return recall_by_program(workspace, questions, k, view)
