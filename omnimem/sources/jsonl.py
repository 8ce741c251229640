"""Turns as JSON Lines, with their media beside them. docs/formats.md describes the format."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field, FiniteFloat, TypeAdapter, ValidationError

from omnimem.base.errors import InputError
from omnimem.base.limits import MAX_EXPORT_BYTES
from omnimem.base.storage import Origin, Tombstone
from omnimem.base.text_files import read_lines
from omnimem.base.types import Attachment, Record, Turn
from omnimem.runtime.plugins import suggest
from omnimem.sources.exports import DERIVED_ID, Export, SourceTurn
from omnimem.sources.parsing import folded, is_url, objects_in, parse_json, read_date, relative_parts, string_in

TURNS, FORGOTTEN = "turns.jsonl", "forgotten.jsonl"

_FIELDS = ("text", "at", "speaker", "session", "metadata")
_TURN_KEYS = ("id", *_FIELDS, "media", "history", "origin", "pinned")
_MEDIA_KEYS = ("path", "name", "caption", "sha256", "perceived", "voices")
_LINE_BREAKS = {ord(one): f"\\u{ord(one):04x}" for one in "\x85\u2028\u2029"}  # to some readers
_SPANS: TypeAdapter[list[tuple[float, float]]] = TypeAdapter(
    Annotated[list[tuple[FiniteFloat, FiniteFloat]], Field(min_length=1)]
)


class ExportedVoice(NamedTuple):
    """Who speaks at `spans` of the file that a turn has at `position`."""

    turn: str | None
    position: int
    file: str
    name: str
    spans: list[tuple[float, float]]
    is_chosen: bool
    place: str


def recognises(export: Export) -> bool:
    """Take every such file, so that a wrong key is reported, except the tombstones beside their turns."""
    return export.path.name != FORGOTTEN or not export.bundle.has(str(export.folder / TURNS))


def read(export: Export, path: Path) -> Iterator[SourceTurn]:
    """Yield the turns of a file that `index` has found. Unlike `import`, that fetches no URL."""
    if export.path.name == TURNS and (member := export.claim(FORGOTTEN).member):
        forgotten = export.bundle.document(member, path.with_name(FORGOTTEN), MAX_EXPORT_BYTES)
        export.tombstones += read_tombstones(forgotten)
    for turn in read_turns(path):
        files = []
        for item in turn.media:
            assert isinstance(item, Attachment)
            source = item.source.relative_to(path.parent) if isinstance(item.source, Path) else item.source
            file = export.claim(str(source))
            files.append(replace(file, name=item.name or file.name, caption=item.caption))
        if export.keeps(turn.text, files):
            yield replace(turn, media=(), files=files)


def read_turns(path: Path) -> Iterator[SourceTurn]:
    """Yield a file's turns. A line without an id gets one from its content, so that reading it again adds nothing."""
    seen: Counter[bytes] = Counter()
    for place, fields in objects(path):
        id = _name(fields, "id", place)
        if not id:
            content = hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).digest()[:12]
            seen[content] += 1
            id = f"{DERIVED_ID}{content.hex()}-{seen[content]}"
        turn = turn_of(fields, id, place, path.parent)
        earlier = [_earlier(folded(one), id, place) for one in objects_in(fields, "history", place)]
        if (pinned := fields.get("pinned")) not in (None, True, False):
            raise InputError(f"{place}: 'pinned' must be true or false, without quotes.")
        origin, hashes = _origin(fields, place), _hashes(fields, turn, place)
        line = place.rpartition(", ")[2]
        yield SourceTurn(**vars(turn), earlier=earlier, origin=origin, pinned=bool(pinned), hashes=hashes, place=line)


def turn_of(fields: Mapping[str, Any], id: str, place: str, folder: Path) -> Turn:
    """Return the turn of one line, whose media lie in `folder`."""
    _check_keys(fields, _TURN_KEYS, place)
    media = [_attachment(item, folder, place) for item in _media(fields, place)]
    return replace(_turn(fields, id, place), media=media)


def read_voices(path: Path) -> Iterator[ExportedVoice]:
    """Yield the voices that an export has names for, or in which the user took one away."""
    for place, fields in objects(path):
        for position, item in enumerate(_media(fields, place)):
            for voice in map(folded, objects_in(item, "voices", place)):
                try:
                    spans = _SPANS.validate_python(voice.get("spans"))
                except ValidationError as error:
                    raise InputError(f"{place}: a voice's 'spans' must be seconds, like [[0, 4.2]].") from error
                own = _name(fields, "id", place), position, string_in(item, "sha256", place).lower()
                yield ExportedVoice(*own, string_in(voice, "name", place), spans, voice.get("chosen") is True, place)


def read_tombstones(path: Path) -> Iterator[Tombstone]:
    for place, fields in objects(path):
        digest, note = string_in(fields, "digest", place), string_in(fields, "note", place)
        if not (re.fullmatch("[0-9a-fA-F]{32}", digest) and re.fullmatch("(?:[0-9a-fA-F]{2})*+", note)):
            raise InputError(
                f"{place}: 'digest' must be 32 hexadecimal digits, and 'note' pairs of them. "
                "Export the namespace again."
            )
        yield Tombstone(bytes.fromhex(digest), bytes.fromhex(note))


def tombstone_fields(tombstone: Tombstone) -> dict[str, str]:
    return {name: value.hex() for name, value in tombstone._asdict().items() if value}


def as_line(fields: Mapping[str, Any]) -> str:
    return json.dumps(fields, ensure_ascii=False).translate(_LINE_BREAKS) + "\n"


def fields_of(record: Record) -> dict[str, Any]:
    return {name: getattr(record, name) for name in _FIELDS} | {"at": record.at.isoformat()}


def origin_fields(origin: Origin) -> dict[str, Any]:
    """A path that is not UTF-8 is written with replacement characters; its file is then known by content."""
    return {"path": os.fsencode(origin.path).decode(errors="replace"), "digest": origin.digest, "note": origin.is_note}


def objects(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each line's object, with its place for messages."""
    for number, line in enumerate(read_lines(path), start=1):
        if text := line.removeprefix("\ufeff").strip():  # files that were joined keep their marks
            place = f"{path}, line {number}"
            fields = parse_json(text, place, fold_keys=False)
            if not isinstance(fields, dict):
                raise InputError(f'{place} must be one object, like {{"text": "Kiln day!", "at": "2024-03-02"}}.')
            if fields:
                yield place, folded(fields)


def _check_keys(fields: Mapping[str, Any], known: Collection[str], place: str) -> None:
    for key in fields:
        if key not in known:
            own = " Keys of your own go in 'metadata'." * ("metadata" in known)
            raise InputError(f"{place}: {key!r:.40} is not a field, and would be lost.{own} {suggest(key[:40], known)}")


def _earlier(fields: Mapping[str, Any], id: str, place: str) -> Turn:
    _check_keys(fields, _FIELDS, place)
    return _turn(fields, id, place)


def _turn(fields: Mapping[str, Any], id: str, place: str) -> Turn:
    at = string_in(fields, "at", place).strip()
    return Turn(
        string_in(fields, "text", place),
        at=read_date(at, place) if at else None,
        speaker=_name(fields, "speaker", place),
        session=_name(fields, "session", place),
        metadata=fields.get("metadata"),
        id=id,
    )


def _name(fields: Mapping[str, Any], key: str, place: str) -> str | None:
    value = fields.get(key)
    return None if value is None else str(value) if type(value) is int else string_in(fields, key, place)


def _media(fields: Mapping[str, Any], place: str) -> Iterator[dict[str, Any]]:
    media = fields.get("media") or []
    for one in media if isinstance(media, list) else [media]:
        item = folded(one) if isinstance(one, dict) else {"path": one}
        _check_keys(item, _MEDIA_KEYS, place)
        yield item


def _hashes(fields: Mapping[str, Any], turn: Turn, place: str) -> dict[Path, str]:
    return {
        one.source: string_in(item, "sha256", place).lower()
        for one, item in zip(turn.media, _media(fields, place), strict=True)
        if isinstance(one, Attachment) and isinstance(one.source, Path) and item.get("sha256")
    }


def _attachment(item: Mapping[str, Any], folder: Path, place: str) -> Attachment:
    path, caption, name = string_in(item, "path", place), _name(item, "caption", place), _name(item, "name", place)
    if is_url(path):
        return Attachment(path, caption, name)
    if not path:
        raise InputError(f"{place}: a media item needs a 'path'.")
    parts = relative_parts(path)
    if parts is None or not Path(os.path.realpath(folder.joinpath(*parts))).is_relative_to(folder.resolve()):
        raise InputError(f"{place}: the path {path!r:.100} leads outside {folder}. Put the file in there.")
    return Attachment(folder.joinpath(*parts), caption, name)


def _origin(fields: Mapping[str, Any], place: str) -> Origin | None:
    if (origin := fields.get("origin")) is None:
        return None
    if not isinstance(origin, dict) or "\0" in string_in(origin := folded(origin), "path", place):
        raise InputError(f"{place}: 'origin' is not as an export writes it. Leave it out.")
    return Origin(Path(string_in(origin, "path", place)), string_in(origin, "digest", place), bool(origin.get("note")))
