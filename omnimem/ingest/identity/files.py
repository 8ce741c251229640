"""Recognise a folder's files after they were moved, renamed, tagged or edited. A note is any document."""

import hashlib
import heapq
import os
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from pathlib import Path

import numpy as np

from omnimem.base.errors import MediaError
from omnimem.base.files import FileInfo, Piece
from omnimem.base.storage import Entry, Mark, Origin, Turns
from omnimem.base.times import DATE_SOURCE
from omnimem.ingest import perceive
from omnimem.ingest.identity import has_left, particulars
from omnimem.ingest.publish import each_entry
from omnimem.media.jobs import Passages, Probe
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.decode_worker import End
from omnimem.runtime.engines import File
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables
from omnimem.sources.files import text_digest
from omnimem.sources.folders import printable
from omnimem.sources.formats import document_format

_BANDS = 24
_SHARED_BANDS = (_BANDS // 3, 2)  # under another name, and under the same: three quarters of the words, and half
_SHARED_BY_DOCUMENTS = 3  # since their particulars must agree too
_COMPARED_CHARACTERS = 200_000
_SAME_PICTURE = 0.98  # the stored vector may be of another precision
_ANY_DOCUMENT = "\0document"
_WORDS_IN_BAND = 4
_MOST_WORDS = 2048
_WORD = re.compile(r"([^\W\u2e80-\uffff]+)|(?=([\u2e80-\uffff]{2}))")  # pairs, in scripts without spaces


@dataclass(frozen=True)
class Note:
    """A file with an unknown text. A document has its `format` instead of `bands`, as it is read only if need be."""

    origin: Origin
    bands: Sequence[str]
    format: str | None = None


@dataclass(frozen=True)
class KnownFile:
    """The turn that a file was made into, and the file as it was then. Both are None if it was forgotten.

    It `is_guess` if the file does not have the very text that was forgotten.
    """

    key: int | None = None
    origin: Origin | None = None
    is_guess: bool = False


class KnownFiles:
    """The files of earlier runs. Each stored turn is handed out once.

    Ask `by_content` about all the files of a run first, and then `by_place` about the notes that are left.
    A turn in the bin leaves it when it is handed out. Given the few paths that have `changed`, only the turns of those
    and of the same content are looked at.
    """

    def __init__(
        self, tables: Tables, models: Models, decoder: DecodePool, changed: Collection[Path] | None = None
    ) -> None:
        self._tables, self._models, self._decoder, self._changed = tables, models, decoder, changed
        self._unclaimed: dict[int, Origin] = {}
        self._keys: set[int] = set()
        self.from_bin: set[int] = set()
        self._by_clue: defaultdict[Path | str | None, list[int]] = defaultdict(list)
        self._load(None if changed is None else tables.turns.made_from(changed))
        self.is_empty = not (self._unclaimed or tables.marks.has_tombstones())
        self._moves: defaultdict[Path, Counter[Path]] = defaultdict(Counter)
        """For each folder, those that it may have been, and how much speaks for each."""
        self._forgotten_met: set[str] = set()

    def by_content(self, origin: Origin, info: FileInfo | None, text: str) -> KnownFile | None:
        """Return the stored or forgotten file with this content, if any. Another photo under an old name is new."""
        if self._changed is not None:
            self._load(self._tables.turns.made_from((), origin.digest))
        here, alike = self._at_path(origin), self._with_clue(origin.digest, origin.essence)
        moved = sorted(
            (key for key, old in alike.items() if has_left(old.path, origin.path) or self._gave_way(old, origin)),
            key=lambda key: -len(_shared_folders(alike[key].path, origin.path)),
        )
        namesakes = (key for key, old in self._with_clue(origin.path.name).items() if has_left(old.path, origin.path))
        replaced = (key for key in chain(here, namesakes) if info and self._replaces(File(info, origin.path), key))
        if (key := next(chain((key for key in here if key in alike), moved, replaced), None)) is not None:
            self._note_move(self._unclaimed[key].path, origin)
            return self._claim(key)
        if origin.is_note and any(old.is_note for old in here.values()):
            return None
        marks, whole = self._tables.marks, _named_content_mark(origin.digest, origin.path.name)
        if not (found := marks.notes([whole, *_content_marks(origin)])):
            return None
        for note in filter(None, found.get(whole, ())):
            self._note_move(Path(note), origin)
        self._forgotten_met.add(origin.digest)
        if not origin.is_note or whole in found:  # a mere copy of a note may go on to say something else
            is_certain = any(one in found for one in _content_marks(origin))
            contents = [(one, "") for one in _content_marks(origin) if is_certain]
            marks.add([*contents, *_file_marks(origin, minhash_bands(text) if is_certain else ())])
        return KnownFile()

    def by_companion(self, origin: Origin) -> KnownFile | None:
        """Return the picture with which this file was stored, if that is gone."""
        keys = (key for key in self._tables.turns.having(origin.digest) if key in self._unclaimed)
        left = (key for key in keys if not (old := self._unclaimed[key]).is_note and has_left(old.path, origin.path))
        return next(map(self._claim, left), None)

    def by_place(self, notes: Sequence[Note]) -> dict[Path, KnownFile]:
        """Return which known file each note is, of those that swapped names, or were edited and perhaps moved."""
        found: dict[Path, KnownFile] = {}
        seen = {_real(note.origin.path) for note in notes}
        for match in (partial(self._renamed, seen), self._in_place, partial(self._similar, self._lost_notes(notes))):
            found |= {one.origin.path: known for one in notes if one.origin.path not in found and (known := match(one))}
        rest = [(one, [*self._former_places(one.origin)]) for one in notes if one.origin.path not in found]
        doubts = Counter(move for _, formers in rest for move, _ in formers)
        for note, formers in rest:
            places = (old for (now, was), old in formers if self._moves[now][was] >= doubts[now, was])
            if known := next(filter(None, (self._in_place(note, old) for old in places)), None):
                found[note.origin.path] = known
        unknown = [one for one in notes if one.format and one.origin.path not in found]
        return found | {one.origin.path: self._kept_out(one) for one in self._forgotten_documents(unknown)}

    def new_id(self, origin: Origin) -> str:
        """Return an id that is the same in two runs at once. Its first choice may belong to a file that moved away."""
        id = f"file-{text_digest(printable(origin.path) + origin.digest)[:16]}"
        while self._is_taken(id, origin) or self._tables.marks.is_forgotten(id):
            id = f"file-{text_digest(id)[:16]}"
        return id

    def _load(self, keys: Sequence[int] | None) -> None:
        """Take in these turns, or all. One in the bin cannot return if its id has been given away since."""
        turns, bin = self._tables.turns, self._tables.bin
        deleted = bin.origins(keys)
        ids = {one.key: one.id for one in bin.originals_with("key", deleted, "")}
        deleted = {key: deleted[key] for key, id in ids.items() if turns.key_of(id) is None}
        self.from_bin.update(deleted)
        for key, origin in (turns.origins(keys) | deleted).items():
            if key not in self._keys:
                self._keys.add(key)
                self._unclaimed[key] = origin
                clues: set[Path | str | None] = {origin.path, _real(origin.path), origin.digest, origin.essence}
                name = None if origin.is_note or origin.essence else origin.path.name  # all that format 2 leaves
                for clue in (clues | {name}) - {None}:
                    self._by_clue[clue].append(key)

    def _is_taken(self, id: str, origin: Origin) -> bool:
        """Whether a turn has the id, other than one that another run has just made of this file."""
        if (key := self._tables.turns.key_of(id)) is None:
            return self._tables.bin.key_of(id) is not None
        return key in self._keys or self._tables.turns.origins([key]).get(key, origin) != origin

    def _gave_way(self, old: Origin, new: Origin) -> bool:
        """Whether other media have taken a file's former name, as when photos are numbered afresh."""
        if old.is_note or old.path == new.path or self._tables.store.files.locate(old.digest, old.path) == old.path:
            return False
        [found] = self._decoder.collect([Probe(old.path)])
        return not isinstance(found, MediaError) and found[0].essence not in (old.essence, new.essence)

    def _renamed(self, seen: set[Path], note: Note) -> KnownFile | None:
        """Return the note that had this text, if its path has other text now."""
        keys = (key for key, old in self._with_clue(note.origin.digest).items() if _real(old.path) in seen)
        return next(map(self._claim, keys), None)

    def _in_place(self, note: Note, former: Origin | None = None) -> KnownFile | None:
        """Return the note that was at its path. A forgotten one has left that if its text was met elsewhere."""
        place = former or note.origin
        if keys := [key for key, old in self._at_path(place).items() if old.is_note]:
            return self._claim(keys[0])
        held = {digest for digests in self._tables.marks.notes(_place_marks(place)).values() for digest in digests}
        return self._kept_out(note) if held and not held & self._forgotten_met else None

    def _similar(self, lost: dict[str, list[int]], note: Note) -> KnownFile | None:
        """Return a note that has left its path and had much of this text. Under another name, it needs more."""
        path = note.origin.path

        def likeliest(paths: Iterable[Path]) -> Path | None:
            shared = Counter(paths).most_common()
            enough = (old for old, count in shared if count >= _SHARED_BANDS[old.name == path.name])
            return next((old for old in enough if old != path and has_left(old, path)), None)

        keys = [key for band in note.bands for key in lost.get(band, ()) if key in self._unclaimed]
        forgotten = (Path(old) for olds in self._tables.marks.notes(note.bands).values() for old in olds if old)
        if old := likeliest(self._unclaimed[key].path for key in keys):
            self._note_move(old, note.origin)
            return self._claim(next(key for key in keys if self._unclaimed[key].path == old))
        if old := likeliest(forgotten):
            self._note_move(old, note.origin)
            return self._kept_out(note)
        return None

    def _forgotten_documents(self, documents: Sequence[Note]) -> list[Note]:
        """Return those that are edits of a forgotten document which has left its path."""
        marks, found, texts = self._tables.marks, [], defaultdict[int, str](str)
        if not (documents and marks.is_forgotten(_ANY_DOCUMENT)):
            return []
        for index, item in self._decoder.stream([Passages(one.origin.path, one.format or "") for one in documents]):
            if not isinstance(item, End):
                texts[index] = _continued(texts[index], item)
                continue
            text, path = texts.pop(index, ""), documents[index].origin.path
            shared = Counter(old for olds in marks.notes(minhash_bands(text)).values() for old in olds if old)
            alike = (Path(old) for old, count in shared.items() if count >= _SHARED_BY_DOCUMENTS)
            sketches = marks.notes(_particulars_mark(old) for old in alike if has_left(old, path)).values()
            if any(particulars.is_edit(text, one) for one in chain(*sketches) if one):
                found.append(documents[index])
        return found

    def _kept_out(self, note: Note) -> KnownFile:
        """Leave a tombstone for this name only, since it may be a new note after all."""
        self._tables.marks.add(_file_marks(note.origin, bands=()))
        return KnownFile(is_guess=True)

    def _former_places(self, origin: Origin) -> Iterator[tuple[tuple[Path, Path], Origin]]:
        """Yield each move of a folder above a note that leads from a known note's path, with that path."""
        for now in origin.path.parents:
            for was in sorted(self._moves.get(now, ())):
                old = replace(origin, path=was / origin.path.relative_to(now))
                if self._at_path(old) or self._tables.marks.notes(_place_marks(old)):
                    yield (now, was), old

    def _at_path(self, origin: Origin) -> dict[int, Origin]:
        return self._with_clue(origin.path, _real(origin.path)) if self._unclaimed else {}

    def _with_clue(self, *clues: Path | str | None) -> dict[int, Origin]:
        keys = (key for clue in clues for key in self._by_clue.get(clue, ()))
        return {key: self._unclaimed[key] for key in keys if key in self._unclaimed}

    def _claim(self, key: int) -> KnownFile:
        if key in self.from_bin:
            self._tables.bin.move([key], self._tables.namespace)
        return KnownFile(key, self._unclaimed.pop(key))

    def _note_move(self, old: Path, new: Origin) -> None:
        """Count a file towards its folders' move. Unrelated folders often share a text, and seldom a photo."""
        if old.parent != new.path.parent:
            for was, now in _shared_folders(old, new.path):
                if was in self._moves[now] or has_left(was, now):
                    self._moves[now][was] += 1 if new.is_note else 2

    def _lost_notes(self, notes: Sequence[Note]) -> dict[str, list[int]]:
        """Return the stored notes whose files are gone, by the bands that they share with these."""
        wanted, lost = {band for note in notes for band in note.bands}, defaultdict(list)
        for key, origin in self._unclaimed.items() if wanted else ():
            if origin.is_note and key not in self.from_bin and not os.path.exists(origin.path):  # noqa: PTH110
                for band in wanted.intersection(minhash_bands(_text_of_file(self._tables.turns, key, origin))):
                    lost[band].append(key)
        return lost

    def _replaces(self, file: File, key: int) -> bool:
        """Whether a file is a whole copy of the damaged one in its place, or looks like one with no noted essence."""
        new = file.info
        old = next((link.file for entry in self._tables.turns.entries([key]) for link in entry.links), None)
        if not old or old.modality != new.modality:
            return False
        if old.damage:
            return True
        if old.essence or old.duration != new.duration:
            return False
        if new.modality == "audio":
            return True
        [(_, seen)] = perceive.embed_pictures(self._models, self._decoder, [file])
        stored = self._tables.store.files.pieces(old.id, "visual", self._models.producer("visual"))
        return (
            not isinstance(seen, MediaError)
            and len(seen) == len(stored)
            and all(
                one.vector is not None and other.vector is not None and one.vector @ other.vector >= _SAME_PICTURE
                for one, other in zip(seen, stored, strict=True)
            )
        )


def tombstones(tables: Tables, decoder: DecodePool, keys: Sequence[int]) -> Iterator[Mark]:
    """Yield the marks that keep out the files which these turns were made of, or to which they refer in place."""
    origins, files = tables.turns.origins(keys), tables.store.files
    unread = [(key, one.digest) for key, one in origins.items() if not (one.is_note or one.essence)]
    paths = {key: path for key, id in unread if (path := files.locate(id))}
    for key, found in zip(paths, decoder.collect(list(map(Probe, paths.values()))), strict=True):
        if not isinstance(found, MediaError):  # else its content alone is known
            origins[key] = replace(origins[key], essence=found[0].essence)
    for key, origin in origins.items():
        yield from ((one, "") for one in _content_marks(origin))
        text = _text_of_file(tables.turns, key, origin) if origin.is_note else ""
        if origin.is_note and (written := reduce(_continued, files.pieces(origin.digest, "document"), "")):
            text = written
            yield from [(_ANY_DOCUMENT, ""), (_particulars_mark(origin.path), particulars.sketch(text))]
        yield from _file_marks(origin, minhash_bands(text))
    for entry in each_entry(tables.turns, keys):
        if entry.key not in origins:
            yield from ((mark, "") for one in _uploaded(tables.turns, entry) for mark in _content_marks(one))
        for link in entry.links:
            if link.file and link.source and not link.copy:
                yield _named_content_mark(link.file.id, Path(link.source).name), link.source
                if entry.key in origins:  # its picture's raw file or video
                    origin = Origin(Path(link.source), link.file.id, is_note=False, essence=link.file.essence)
                    yield from ((one, "") for one in _content_marks(origin))


def is_kept_out(tables: Tables, origin: Origin) -> bool:
    """Whether a file with this content was forgotten."""
    return bool(tables.marks.notes(_content_marks(origin)))


def _uploaded(turns: Turns, entry: Entry) -> list[Origin]:
    """Return the files that a turn was made of, if it has a file's metadata although it came from no folder."""
    if not {"path", DATE_SOURCE} <= entry.record.metadata.keys():
        return []
    path = Path(str(entry.record.metadata["path"]))
    if document_format(path):
        return [Origin(path, text_digest(one.text), is_note=True) for one in turns.history(entry.key)[:1]]
    return [Origin(path, link.file.id, is_note=False, essence=link.file.essence) for link in entry.links if link.file]


def _text_of_file(turns: Turns, key: int, origin: Origin) -> str:
    """Return a note's text as its file last had it, whatever has been corrected since."""
    return next((one.text for one in turns.history(key) if text_digest(one.text) == origin.digest), "")


def _continued(text: str, passage: Piece) -> str:
    """Return a document's text with its next passage, up to the length that is compared."""
    return f"{text}\n{passage.text}" if len(text) < _COMPARED_CHARACTERS else text


def _file_marks(origin: Origin, bands: Iterable[str]) -> list[Mark]:
    """Return a file's marks. Those of its place note its content, and the others its path, to show a move."""
    return [
        *((one, origin.digest) for one in _place_marks(origin)),
        *((one, str(origin.path)) for one in (_named_content_mark(origin.digest, origin.path.name), *bands)),
    ]


def _content_marks(origin: Origin) -> list[str]:
    return [f"\0content {digest}" for digest in (origin.digest, origin.essence) if digest]


def _place_marks(origin: Origin) -> list[str]:
    return [f"\0place {str(path)!a}" for path in {origin.path, _real(origin.path)} if origin.is_note]


def _particulars_mark(path: Path) -> str:
    return f"\0particulars {str(path)!a}"


def _named_content_mark(digest: str, name: str) -> str:
    return f"\0whole {digest} {name!a}"


def _shared_folders(old: Path, new: Path) -> list[tuple[Path, Path]]:
    """Return the pairs of folders below which both paths run alike, innermost first."""
    pairs = []
    while old.name == new.name and old != new and old.name:
        pairs.append((old := old.parent, new := new.parent))
    return pairs


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def minhash_bands(text: str) -> list[str]:
    """Return the marks by which an edited text is recognised (MinHash in bands, after Broder, 1997).

    Each stands for four of the text's words at once, so that it is hard to guess. Two texts that have a share `s` of
    their words in common have a share `s ** 4` of their bands in common. A text without words has none.
    """
    distinct = {(found[1] or found[2]).encode() for found in _WORD.finditer(text.casefold())}
    if not (words := heapq.nsmallest(_MOST_WORDS, distinct, key=zlib.crc32)):
        return []
    hashes = b"".join(hashlib.shake_128(word).digest(4 * _BANDS * _WORDS_IN_BAND) for word in words)
    least = np.frombuffer(hashes, "<u4").reshape(len(words), _BANDS, _WORDS_IN_BAND).min(axis=0)
    return [f"\0band {band.tobytes().hex()}" for band in least]
