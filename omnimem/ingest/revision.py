"""Work out what a file changes in the record that was made of it, keeping whatever the user has corrected."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

from omnimem.base.places import POSITION_KEYS
from omnimem.base.storage import Origin
from omnimem.base.times import DATE_SOURCE
from omnimem.base.types import Record, Report, warn
from omnimem.ingest.catalogue import revise
from omnimem.runtime.tables import Tables
from omnimem.sources.files import FileContent, text_digest
from omnimem.sources.folders import printable

_ANY_ZONE = timedelta(hours=24)


@dataclass(frozen=True)
class Revision:
    """A record's `versions`, oldest first, its file as it was, and the file's `content` now."""

    tables: Tables
    versions: Sequence[Record]
    old: Origin
    content: FileContent

    def changes(self) -> dict[str, Any]:
        """Return the fields that are to change."""
        record, (at, source) = self.versions[-1], self._date()
        metadata = dict(record.metadata)
        if self.old.path != self.content.file.path:
            metadata["path"] = self.content.metadata["path"]
        if (at, source) != (record.at, self._source):
            metadata[DATE_SOURCE] = source
        if self._follows(_position, self.content.tags.position):
            metadata = {name: one for name, one in metadata.items() if name not in POSITION_KEYS}
            metadata |= {name: one for name, one in self.content.metadata.items() if name in POSITION_KEYS}
        fields = {"text": self._text(), "at": at, "metadata": metadata}
        return {name: value for name, value in fields.items() if value != getattr(record, name)}

    def apply(self, key: int, report: Report) -> dict[str, Any]:
        """Make the changes, and return them. A mark tells later runs that this version is not the user's."""
        record, changes = self.versions[-1], self.changes()
        if not self.content.info and "text" in changes and text_digest(record.text) != self.old.digest:
            lost = f"{printable(self.content.file.path)} was edited, which undoes your correction of {record.id}."
            warn(report, f"{lost} That stays in its history; make it in the file to keep it.")
        if changes:
            revise(self.tables, record.id, changes)
            self.tables.marks.add([(self._mark(len(self.versions)), "")], key)
        return changes

    @property
    def _is_edited(self) -> bool:
        return self.old.digest not in (self.content.origin.digest, self.content.whole_digest)

    @property
    def _source(self) -> str | None:
        """What last dated the record. Earlier releases did not note it."""
        return next(filter(None, (one.metadata.get(DATE_SOURCE) for one in reversed(self.versions))), None)

    def _text(self) -> str:
        record, content = self.versions[-1], self.content
        if content.info:
            return content.words if self._follows(lambda one: one.text, content.words) else record.text
        is_uncorrected = text_digest(record.text) == self.old.digest
        return content.text if self._is_edited or is_uncorrected else record.text

    def _date(self) -> tuple[datetime, str]:
        """Return the record's time and its source. A modification time replaces no date, and no earlier one."""
        record, dates = self.versions[-1], self.content.dates(self.tables.store.zone)
        if self._source == "user" or self._was_redated(dates.get("content")):
            return record.at, "user"
        if "content" in dates and self._is_time_of_tagging(dates["content"]):
            if self._source == "content":
                return record.at, "content"
            del dates["content"]
        source, at = next(iter(dates.items()))
        if source != "modified":
            return at, source
        return (record.at, self._source) if self._source else (min(one.at for one in self.versions), source)

    def _was_redated(self, stated: datetime | None) -> bool:
        """Whether the time was last changed by the user, in a version that does not say by whom."""
        for before, after in reversed([*pairwise(self.versions)]):
            if DATE_SOURCE in after.metadata:
                break
            if before.at != after.at:
                is_edit = before.text != after.text and text_digest(after.text) == self.old.digest
                return not (is_edit or after.at == stated)
        return False

    def _is_time_of_tagging(self, stated: datetime) -> bool:
        """Whether a new time in a file's tags is only when a program wrote them, or was passed over before."""
        if not self.content.info or self._source == "sidecar" or stated in {one.at for one in self.versions}:
            return False
        was_read = self._source is not None and not (self._is_edited or self.content.companions)
        return was_read or abs(stated - self.content.modified) < _ANY_ZONE

    def _follows(self, field: Callable[[Record], object], value: object) -> bool:
        """Whether a field takes a new value from the tags. It keeps its own if only the sidecar has gone."""
        is_stated = value or self._is_edited or self.content.sidecar
        if not is_stated or (value or None) == (field(self.versions[-1]) or None):
            return False
        changed = [number for number, pair in enumerate(pairwise(self.versions), 1) if field(pair[0]) != field(pair[1])]
        return not changed or bool(self.tables.marks.notes([self._mark(changed[-1])]))

    def _mark(self, number: int) -> str:
        return f"\0version {self.versions[-1].id} {number}"


def _position(record: Record) -> object:
    return tuple(record.metadata[name] for name in POSITION_KEYS if name in record.metadata)
