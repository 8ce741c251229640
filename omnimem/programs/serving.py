"""Let the config's program recall for a namespace."""

import logging
import threading
from collections.abc import Sequence
from pathlib import Path

from omnimem.answer.question import Found, own_recall
from omnimem.base.errors import ConfigError, InputError
from omnimem.base.text_files import read_text
from omnimem.programs.interface import Limits, ProgramError
from omnimem.programs.resources import Resources
from omnimem.programs.running import Running
from omnimem.recall.query import View
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

log = logging.getLogger("omnimem")


def recall_as_configured(tables: Tables, models: Models, questions: Sequence[str], k: int, view: View) -> list[Found]:
    if not (path := models.config.program):
        return own_recall(tables, models, questions, k, view)
    served: _Served = tables.memo.setdefault("program", _Served(Path(path), tables, models))
    try:
        with served.lock:
            return served.recall(questions, k, view)
    except ProgramError as error:
        raise ConfigError(f"The program {path} failed. {error} Mend it, or unset `program`.") from error


class _Served:
    """A program goes on from its saved state. It is written afresh when a turn has changed or gone."""

    def __init__(self, path: Path, tables: Tables, models: Models) -> None:
        self.lock = threading.Lock()
        self._path, self._tables, self._models = path, tables, models
        self._running: Running | None = None

    def recall(self, questions: Sequence[str], k: int, view: View, resumes: bool = True) -> list[Found]:
        """A saved state lacks some things, such as functions given to SQLite. So a fault after one is tried afresh."""
        try:
            running = self._up_to_date(resumes)
            running.save()
            return running.recall(questions, k, view)
        except BaseException as error:
            was_restored = self._running and self._running.is_restored
            self._stop()
            if not (was_restored and isinstance(error, ProgramError)):
                raise
            log.warning("The program is written every turn afresh, as it failed from its saved state. %s", error)
        return self.recall(questions, k, view, resumes=False)

    def _up_to_date(self, resumes: bool) -> Running:
        while self._running is None or not self._running.catch_up():
            self._stop()
            self._running = Running(self._source(), Resources(self._tables, self._models), Limits())
            if resumes:
                self._running.restore()
        return self._running

    def _stop(self) -> None:
        if self._running:
            self._running.close()
            self._running = None

    def _source(self) -> str:
        try:
            return read_text(self._path)
        except InputError as error:
            raise ProgramError(str(error)) from error
