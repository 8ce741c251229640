"""Know a folder's files again after they were moved, renamed, tagged or edited."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from omnimem.errors import MediaError
from omnimem.ingest import perceive
from omnimem.ingest.engines import File
from omnimem.ingest.identity import has_left
from omnimem.ingest.publish import each_entry
from omnimem.media.items import FileInfo
from omnimem.media.jobs import Probe
from omnimem.storage import Mark, Origin
from omnimem.workspace import Workspace

_PART_LENGTHS = [round(16 * 1.2**step) for step in range(74)]  # a shorter part could be guessed from its digest
_SAME_PICTURE = 0.999


@dataclass(frozen=True)
class Item:
    """A readable file: a note with its text, or media with what they are."""

    path: Path
    text: str = ""
    info: FileInfo | None = None

    @property
    def origin(self) -> Origin:
        if self.info:
            return Origin(self.path, self.info.id, is_note=False, essence=self.info.essence)
        return Origin(self.path, text_digest(self.text), is_note=True)


@dataclass(frozen=True)
class Known:
    """The turn that a file was made into, and the file as it was then. Both are None if it was forgotten."""

    key: int | None = None
    origin: Origin | None = None


class KnownFiles:
    """The files of earlier runs. Each stored turn is handed out once.

    Ask `by_content` about all the files of a run first, and then `by_place` about the notes that are left.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._unclaimed = workspace.turns.origins()
        self.keys = set(self._unclaimed)
        self.is_empty = not (self._unclaimed or workspace.marks.has_tombstones())
        self._by_clue: defaultdict[Path | str | None, list[int]] = defaultdict(list)
        for key, origin in self._unclaimed.items():
            clues: set[Path | str | None] = {origin.path, _real(origin.path), origin.digest, origin.essence}
            for clue in clues - {None}:
                self._by_clue[clue].append(key)
        self._moves: defaultdict[Path, set[Path]] = defaultdict(set)
        self._strays: defaultdict[str, list[int]] | None = None

    def by_content(self, item: Item) -> Known | None:
        """A note is the same note when it is edited in its place. Another photo under an old name is a new photo."""
        origin = item.origin
        here, alike = self._having(item.path, _real(item.path)), self._having(origin.digest, origin.essence)
        same = [key for key, old in here.items() if key in alike or (origin.is_note and old.is_note)]
        moved = sorted(
            (key for key, old in alike.items() if has_left(old.path, item.path)),
            key=lambda key: -len(_shared_folders(alike[key].path, item.path)),
        )
        replaced = (key for key in here if self._replaces(item, key))
        if (key := next(iter(same + moved), None) or next(replaced, None)) is not None:
            return self._claim(key, item)
        marks, whole = self._workspace.marks, _whole(origin.digest, item.path.name)
        if not (found := marks.notes([whole, *_contents(origin), *_places(origin)])):
            return None
        for note in filter(None, found.get(whole, ())):
            self._note_move(Path(note), item.path)
        if not origin.is_note or whole in found or any(place in found for place in _places(origin)):
            marks.add(_marks(origin, [item.text]))  # a mere copy of a note may go on to say something else
        return Known()

    def by_place(self, note: Item) -> Known | None:
        """An edited note that has moved along with its neighbours, or that still has much of its text."""
        marks, parts = self._workspace.marks, _possible_parts(note)
        formers = [
            replace(note.origin, path=old / note.path.relative_to(folder))
            for folder in note.path.parents
            for old in sorted(self._moves.get(folder, ()))
        ]
        stored = [key for one in formers for key, old in self._having(one.path).items() if old.is_note]
        is_forgotten = any(marks.is_forgotten(place) for one in formers for place in _places(one))
        if not (stored or is_forgotten):
            stored = [key for part in parts for key in self._stray_notes().get(part, ()) if key in self._unclaimed]
            paths = [Path(path) for notes in marks.notes(parts).values() for path in notes]
            is_forgotten = bool(paths) and all(has_left(path, note.path) for path in paths)
        if stored:
            return self._claim(stored[0], note)
        if is_forgotten:
            marks.add(_marks(note.origin, [note.text]))
            return Known()
        return None

    def _having(self, *clues: Path | str | None) -> dict[int, Origin]:
        keys = (key for clue in clues for key in self._by_clue.get(clue, ()))
        return {key: self._unclaimed[key] for key in keys if key in self._unclaimed}

    def _claim(self, key: int, item: Item) -> Known:
        old = self._unclaimed.pop(key)
        self._note_move(old.path, item.path)
        return Known(key, old)

    def _note_move(self, old: Path, new: Path) -> None:
        if old.parent != new.parent:
            for was, now in _shared_folders(old, new):
                if was not in self._moves[now] and has_left(was, now):
                    self._moves[now].add(was)

    def _stray_notes(self) -> dict[str, list[int]]:
        """The stored notes whose files are gone, by the marks of their parts."""
        if self._strays is None:
            self._strays = defaultdict(list)
            for key, origin in self._unclaimed.items():
                if origin.is_note and not os.path.exists(origin.path):  # noqa: PTH110
                    for text in _written(self._workspace, key, origin):
                        for part in _parts(text, origin.path.name):
                            self._strays[part].append(key)
        return self._strays

    def _replaces(self, item: Item, key: int) -> bool:
        """Whether a file is a whole copy of the damaged one in its place, or looks like one with no noted essence."""
        workspace, new = self._workspace, item.info
        old = next((link.file for entry in workspace.turns.entries([key]) for link in entry.links), None)
        if not (old and new) or old.modality != new.modality:
            return False
        if old.damage:
            return True
        if old.essence or old.duration != new.duration:
            return False
        if new.modality == "audio":
            return True
        [(_, seen)] = perceive.see(workspace, [File(new, item.path)])
        stored = workspace.store.files.pieces(old.id, "visual", workspace.models.producer("visual"))
        return (
            not isinstance(seen, MediaError)
            and len(seen) == len(stored)
            and all(
                one.vector is not None and other.vector is not None and one.vector @ other.vector >= _SAME_PICTURE
                for one, other in zip(seen, stored, strict=True)
            )
        )


def marks_of(workspace: Workspace, keys: Sequence[int]) -> Iterator[Mark]:
    """The tombstones that keep out the files which these turns were made of, or to which they refer in place."""
    origins, files = workspace.turns.origins(keys), workspace.store.files
    unread = [(key, one.digest) for key, one in origins.items() if not (one.is_note or one.essence)]
    paths = {key: path for key, id in unread if (path := files.locate(id))}
    for key, found in zip(paths, workspace.pool.collect(list(map(Probe, paths.values()))), strict=True):
        if not isinstance(found, MediaError):  # else its content alone is known
            origins[key] = replace(origins[key], essence=found[0].essence)
    for key, origin in origins.items():
        yield from _marks(origin, _written(workspace, key, origin) if origin.is_note else ())
    for entry in each_entry(workspace, [key for key in keys if key not in origins]):
        for link in entry.links:
            if link.file and link.source and not link.copy:
                yield _whole(link.file.id, Path(link.source).name), link.source


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _written(workspace: Workspace, key: int, origin: Origin) -> list[str]:
    """A note's text as its file last had it, whatever has been corrected since."""
    return [one.text for one in workspace.turns.history(key) if text_digest(one.text) == origin.digest][:1]


def _marks(origin: Origin, texts: Iterable[str]) -> list[Mark]:
    """Those that can show a move have the path as their note."""
    name = origin.path.name
    telling = [_whole(origin.digest, name), *(part for text in texts for part in _parts(text, name))]
    return [
        *((one, "") for one in (*_contents(origin), *_places(origin))),
        *((one, str(origin.path)) for one in telling),
    ]


def _contents(origin: Origin) -> list[str]:
    return [f"\0content {digest}" for digest in (origin.digest, origin.essence) if digest]


def _places(origin: Origin) -> list[str]:
    return [f"\0place {str(path)!a}" for path in {origin.path, _real(origin.path)} if origin.is_note]


def _whole(digest: str, name: str) -> str:
    return f"\0whole {digest} {name!a}"


def _parts(text: str, name: str) -> list[str]:
    """What an edit leaves of a note: either half under the same name, or nearly all of it under any."""
    size = len(text.strip())
    halves, wholes = ([length for length in _PART_LENGTHS if length <= most][-1:] for most in (size // 2, size))
    return [*_ends(text, name, halves), *_ends(text, "", wholes)]


def _possible_parts(note: Item) -> list[str]:
    """The parts that the note may have had when it was up to three times shorter."""
    size = len(note.text.strip())
    halves, wholes = ([one for one in _PART_LENGTHS if least <= one <= size] for least in (size // 7, size // 3))
    return [*_ends(note.text, note.path.name, halves[::-1]), *_ends(note.text, "", wholes[::-1])]


def _ends(text: str, name: str, lengths: Sequence[int]) -> list[str]:
    text = text.strip()
    return [f"\0part {text_digest(end)} {name!a}" for length in lengths for end in (text[:length], text[-length:])]


def _shared_folders(old: Path, new: Path) -> list[tuple[Path, Path]]:
    """The pairs of folders below which both paths run alike, innermost first."""
    pairs = []
    while old.name == new.name and old != new and old.name:
        pairs.append((old := old.parent, new := new.parent))
    return pairs


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
