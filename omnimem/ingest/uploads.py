"""Make a turn of uploaded files: dated as a folder's files are, and with an id that sending them again repeats."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import count, zip_longest
from pathlib import Path

from omnimem.base.disk import writing_in
from omnimem.base.times import DATE_SOURCE
from omnimem.base.types import Report, Turn, quietly
from omnimem.ingest.acquire import Streamed, name_of, plain_suffix, recognise
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.tables import Tables
from omnimem.sources.files import FileContent, FileReader
from omnimem.sources.folders import FoundFile

_STEM_BYTES = 200


def turn_of(
    tables: Tables, decoder: DecodePool, given: Turn, files: Sequence[Streamed], modified: Sequence[float]
) -> Turn:
    """Return the turn with the files, which were last `modified` at these seconds of Unix time.

    Without a time it takes the earliest that they state, and without words their captions.
    """
    turn = replace(given, media=files, id=_id(tables, given, files))
    if (key := tables.turns.key_of(str(turn.id))) and (versions := tables.turns.history(key)):
        return replace(turn, text=versions[0].text, at=versions[0].at, metadata=versions[0].metadata)
    pairs = zip_longest(files, modified[: len(files)])
    contents = [one for file, seconds in pairs for one in _read(tables, decoder, file, seconds)]
    if not given.text.strip():
        turn = replace(turn, text="\n".join(dict.fromkeys(one.words for one in contents if one.info and one.words)))
    if given.at is None and (found := _date(tables, contents, has_words=bool(given.text.strip()))):
        return replace(turn, at=found[0], metadata={DATE_SOURCE: found[1]})
    return turn


def _id(tables: Tables, turn: Turn, files: Sequence[Streamed]) -> str:
    """What was forgotten gets another, since to upload it is to ask for it."""
    digest = hashlib.sha256(json.dumps([turn.text, str(turn.at), turn.speaker]).encode())
    for file in files:
        digest.update(hashlib.file_digest(file.stream, "sha256").digest())  # type: ignore[call-overload]
        file.stream.seek(0)
    ids = (hashlib.sha256(b"%s %d" % (digest.digest(), number)).hexdigest()[:32] for number in count())
    return next(id for id in ids if not tables.marks.is_forgotten(id))


def _read(tables: Tables, decoder: DecodePool, file: Streamed, modified: float | None) -> list[FileContent]:
    """Return what indexing would make of the file, or nothing. Storing it tells what is wrong with it."""
    name = name_of(file)
    stem = re.sub(r"[^\w .,()-]", "_", Path(name).stem).encode()[:_STEM_BYTES].decode(errors="ignore").strip(".")
    with tables.store.files.staging() as staging, writing_in(tables.store.path):
        with (path := staging / f"{stem or 'file'}{plain_suffix(name)}").open("wb") as copy:
            shutil.copyfileobj(file.stream, copy)
        file.stream.seek(0)
        if modified is not None:
            os.utime(path, (modified, modified))
        reader = FileReader([FoundFile(staging, path)], (), partial(recognise, tables.store, decoder), Report())
        return [one for shot in reader.read(reader.groups, quietly) for one in shot]


def _date(tables: Tables, contents: Sequence[FileContent], has_words: bool) -> tuple[datetime, str] | None:
    """Return a time and its source. Words that were just written are not dated by a modification time."""
    best = [(at, source) for one in contents for source, at in [*one.dates(tables.store.zone).items()][:1]]
    stated = [one for one in best if one[1] != "modified"]
    return min(stated if stated or has_words else best, default=None)
