"""Read the files of a folder that no export has claimed, with their sidecars, and date them."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import MAXYEAR, MINYEAR, UTC, datetime, timedelta, timezone, tzinfo
from pathlib import Path
from typing import Any, TypeAlias

from omnimem.base.checks import checked_text
from omnimem.base.errors import InputError, MediaError
from omnimem.base.files import FileInfo, Stamp
from omnimem.base.places import POSITION_KEYS
from omnimem.base.storage import Origin
from omnimem.base.tags import Tags, merged
from omnimem.base.times import parse_time
from omnimem.base.types import Attachment, Failure, OnProgress, Report
from omnimem.sources.folders import FoundFile, by_folder, has_media_name, printable
from omnimem.sources.formats import UNKNOWN_FORMAT, document_format
from omnimem.sources.name_dates import date_in_name
from omnimem.sources.notes import front_matter_date, without_pictures
from omnimem.sources.pairs import one_shot, shot_name, zone_between
from omnimem.sources.sidecars import Sidecars

_BATCH_FILES = 256
_EARLIEST, _LATEST = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (MINYEAR + 1, MAXYEAR))

Recognise: TypeAlias = Callable[[Sequence[Path]], Sequence[FileInfo | MediaError]]
"""Returns for each file what media it is, or why it is none."""


@dataclass(frozen=True)
class FileContent:
    """A file that makes a turn: a note with its `text` and `pictures`, or media with their `info`.

    `own` is what it says of itself. `companions` are the other files of its shot. `whole_digest` is that of a note's
    text with the pictures still in it, by which earlier releases knew it.
    """

    file: FoundFile
    info: FileInfo | None
    own: Tags
    sidecar: Tags | None
    modified: datetime
    text: str = ""
    pictures: Sequence[Attachment] = ()
    whole_digest: str | None = None
    warning: str | None = None
    companions: Sequence["FileContent"] = ()

    @property
    def origin(self) -> Origin:
        if self.info:
            return Origin(
                self.file.path, self.info.id, is_note=self.info.modality == "document", essence=self.info.essence
            )
        return Origin(self.file.path, text_digest(self.text), is_note=True)

    @property
    def tags(self) -> Tags:
        return merged(filter(None, (self.sidecar, self.own)))

    @property
    def words(self) -> str:
        """A note's text, or the captions and keywords of media."""
        return self.tags.words if self.info else self.text

    @property
    def metadata(self) -> dict[str, Any]:
        path = printable("/".join(self.file.path.parts[len(self.file.root.parts) :]))
        return {"path": path, **dict(zip(POSITION_KEYS, self.tags.position or (), strict=False))}

    def dates(self, zone: tzinfo) -> dict[str, datetime]:
        """Return each date that it has under the name of its source, the most trusted first."""
        is_recording = self.info is not None and self.info.modality == "audio"
        stated = {
            "sidecar": _on_the_local_clock(self.sidecar.taken_at, self.own.taken_at) if self.sidecar else None,
            "content": self.own.taken_at,
            "name": date_in_name(self.file.path.stem, is_recording),
        }
        return {source: parse_time(at, zone) for source, at in {**stated, "modified": self.modified}.items() if at}


def joined(contents: Sequence[FileContent]) -> FileContent:
    """Return the first file of a shot, with the others as its companions."""
    return replace(contents[0], own=merged(one.own for one in contents), companions=contents[1:])


class FileReader:
    """Reads notes and media, and tells `report` of every other file.

    `groups` has the files to read, with the namesakes that may be of one shot together. A file brings these with it,
    and a sidecar brings the files that it describes, unless an export has `claimed` them.
    """

    def __init__(
        self, files: Sequence[FoundFile], claimed: Collection[Path], recognise: Recognise, report: Report
    ) -> None:
        self._recognise, self._report = recognise, report
        report.skipped += [Failure(printable(file.path), file.problem) for file in files if file.problem]
        given, folders = {file.path: file for file in files if not file.problem}, by_folder(files, claimed)
        self._sidecars = {folder: Sidecars(paths) for folder, paths in folders.items()}
        described = {path: self._sidecars[folder].of(path) for folder, paths in folders.items() for path in paths}
        wanted = {path: file for path, file in given.items() if not self._is_sidecar(path)}
        for path, sidecars in described.items():
            for sidecar in given.keys() & sidecars:
                wanted.setdefault(path, replace(given[sidecar], path=path))
        groups: dict[tuple[Path, str], dict[Path, FoundFile]] = {}
        for path, file in wanted.items():
            groups.setdefault(shot_name(path), {})[path] = file
        for path in described:
            if group := groups.get(shot_name(path)):
                group.setdefault(path, replace(next(iter(group.values())), path=path))
        self.groups = [[group[path] for path in sorted(group)] for group in groups.values()]
        used = {one for group in groups.values() for path in group for one in described.get(path, ())}
        self._report_sidecars(used, given)

    def read(self, groups: Sequence[Sequence[FoundFile]], progress: OnProgress) -> Iterator[list[FileContent]]:
        """Yield the content of each file in a list of its own, and that of the files of one shot in one."""
        for start in range(0, len(groups), _BATCH_FILES):
            progress("Reading files", start, len(groups))
            batch = groups[start : start + _BATCH_FILES]
            paths = [file.path for group in batch for file in group if not document_format(file.path)]
            media = dict(zip(paths, self._recognise(paths), strict=True))
            for group in batch:
                contents = {file.path: one for file in group if (one := self._content(file, media.get(file.path)))}
                if shot := one_shot({path: one.info for path, one in contents.items() if one.info}):
                    sidecars = [tags for path in shot if (tags := contents[path].sidecar)]
                    yield [replace(contents.pop(path), sidecar=merged(sidecars) if sidecars else None) for path in shot]
                yield from ([one] for one in contents.values())
        progress("Reading files", len(groups), len(groups))

    def _is_sidecar(self, path: Path) -> bool:
        return path in self._sidecars[path.parent].found or path in self._sidecars[path.parent].albums

    def _report_sidecars(self, used: Collection[Path], given: Collection[Path]) -> None:
        for path, found in (pair for sidecars in self._sidecars.values() for pair in sidecars.found.items()):
            if path in used and isinstance(found, InputError):
                self._report.failed.append(Failure(printable(path), printable(str(found))))
            elif path in given and path not in used:
                self._report.skipped.append(Failure(printable(path), "it is a sidecar, and its file is not beside it"))

    def _content(self, file: FoundFile, info: FileInfo | MediaError | None) -> FileContent | None:
        name = printable(file.path)
        if isinstance(info, MediaError) and not has_media_name(file.path):
            self._report.skipped.append(Failure(name, UNKNOWN_FORMAT))
        elif isinstance(info, MediaError):
            self._report.failed.append(Failure(name, str(info)))
        else:
            try:
                return self._media(file, info) if info else self._note(file)
            except InputError as error:
                self._report.failed.append(Failure(name, printable(str(error))))
        return None

    def _media(self, file: FoundFile, info: FileInfo) -> FileContent:
        own, sidecar = Tags(info.taken_at, info.position, info.words), self._sidecars[file.path.parent].tags(file.path)
        return FileContent(file, info, own, sidecar, _modified(file.path, info.stamp))

    def _note(self, file: FoundFile) -> FileContent:
        """Return a note's content, or else that of the media which it is: it may be a picture under the wrong name."""
        path, format, taken_at, warning = file.path, document_format(file.path), None, None
        assert format is not None
        try:
            text, pictures = without_pictures(whole := format.read(path))
            checked_text(text, "It")
        except InputError:
            [info] = self._recognise([path])
            if isinstance(info, MediaError):
                raise
            return self._media(file, info)
        try:
            taken_at = front_matter_date(text, printable(path))
        except InputError as error:
            warning = str(error)
        sidecar, digest = self._sidecars[path.parent].tags(path), text_digest(whole) if text != whole else None
        return FileContent(file, None, Tags(taken_at), sidecar, _modified(path, None), text, pictures, digest, warning)


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _on_the_local_clock(time: str | None, own: str | None) -> str | None:
    """Return a time in UTC as the camera's clock showed it, if the file tells. Abroad, that may be another day."""
    if not (time and own and time.endswith("+00:00")) or not (ahead := zone_between(own, time)):
        return time
    return datetime.fromisoformat(time).astimezone(timezone(timedelta(seconds=ahead))).isoformat()


def _modified(path: Path, stamp: Stamp | None) -> datetime:
    try:
        seconds = (stamp or Stamp.of(path)).modified / 10**9
    except OSError as error:
        raise InputError(f"it went away while it was being read ({error.strerror})") from error
    if not _EARLIEST <= seconds < _LATEST:
        raise InputError("its modification time is no date; set it with `touch`")
    return datetime.fromtimestamp(seconds, UTC)
