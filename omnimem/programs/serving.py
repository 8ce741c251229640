"""Let the config's program recall for a namespace."""

import threading
from collections.abc import Sequence
from pathlib import Path

from omnimem.base.errors import ConfigError, InputError
from omnimem.base.storage import Scope
from omnimem.base.text_files import read_text
from omnimem.base.types import Hit
from omnimem.programs.interface import Limits, ProgramError
from omnimem.programs.program import Program
from omnimem.programs.resources import Resources
from omnimem.recall.query import View
from omnimem.recall.recall import recall
from omnimem.runtime.config import Config
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_UNFILTERED = Scope(after=[], before=[], modalities=[])


def recall_as_configured(
    tables: Tables, models: Models, questions: Sequence[str], k: int, view: View
) -> list[list[Hit]]:
    """A program knows no filters, and filtering its results would lose evidence. So a filtered query is ours."""
    if not models.config.program or view.scope != _UNFILTERED:
        return recall(tables, models, questions, k, view)
    served: _Served = tables.memo.setdefault("program", _Served())
    with served.lock:
        try:
            return served.recall(tables, models, questions, k, view)
        except BaseException as error:
            served.stop()
            if isinstance(error, ProgramError):
                raise ConfigError(
                    f"The program {models.config.program} failed. {error} Mend it, or unset `program`."
                ) from error
            raise


class _Served:
    """A program's state lasts as long as its process. It is written afresh when a turn has changed or gone."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._running: tuple[Program, Resources] | None = None
        self._written = 0

    def recall(self, tables: Tables, models: Models, questions: Sequence[str], k: int, view: View) -> list[list[Hit]]:
        if self._running is None or not self._running[1].catch_up():
            self.stop()
            fresh = Resources(tables, models)
            self._running, self._written = (Program(_source(models.config), fresh, Limits()), fresh), 0
        program, resources = self._running
        resources.set_view(view)
        for words, raw_text in resources.turns[self._written :]:
            program.write(words, raw_text)
        self._written = len(resources.turns)
        return [resources.evidence(program.read(one), k) if one.strip() else [] for one in questions]

    def stop(self) -> None:
        if self._running:
            self._running[0].close()
            self._running = None


def _source(config: Config) -> str:
    try:
        return read_text(Path(config.program or ""))
    except InputError as error:
        raise ProgramError(str(error)) from error
