"""Read the files that describe others beside them: XMP, and the JSON of Google Takeout."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from omnimem.base.errors import InputError
from omnimem.base.limits import MAX_SIDECAR_BYTES
from omnimem.base.places import POSITION_KEYS
from omnimem.base.tags import Tags, merged, of_xmp, on_earth, own_words, plausible
from omnimem.base.text_files import read_text
from omnimem.sources.folders import has_media_name
from omnimem.sources.parsing import as_dict, as_list, parse_json

_SUPPLEMENT = ".supplemental-metadata"
_KEPT_CHARACTERS = 46  # of a sidecar's name in a Takeout, before its number and ".json"
_HEAD_BYTES = 4096
_TAKEOUT = re.compile(rb'(?i)"(?:photoTakenTime|imageViews|albumData)"|"date"\s*:\s*{\s*"timestamp"')
_DECIMAL = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:e-[0-9]+)?")
_NUMBERED = re.compile(r"(?s)(.*?)(\(\d+\))?")
_EDITED = re.compile(
    r"-(?:edited|effects|smile|mix|bearbeitet|modifié|modificato|(?:ha )?editado|editat|bewerkt|edytowane|redigerad"
    r"|redigeret|redigert|muokattu|upraveno|измененный|編集済み|已修改|수정됨)(?=(?:\(\d+\))?$)"
)


class Sidecars:
    """The sidecars among one folder's files. `found` has what each says, or why it cannot be read."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.found: dict[Path, Tags | InputError] = {}
        self.albums: set[Path] = set()
        """Takeout's descriptions of the folder, whose date is not that of its photos."""
        self._xmp = {_folded(path.stem): path for path in paths if path.suffix.lower() == ".xmp"}
        titles: dict[Path, str] = {}
        for path in paths:
            try:
                if path.suffix.lower() == ".xmp":
                    self.found[path] = _read_xmp(path)
                elif path.suffix.lower() == ".json" and _is_takeout(path):
                    fields = as_dict(parse_json(read_text(path, MAX_SIDECAR_BYTES), path))
                    if fields.keys() & {"phototakentime", "imageviews", "geodata"} and "date" not in fields:
                        self.found[path], titles[path] = _takeout_tags(fields), _folded(str(fields.get("title")))
                    elif fields.keys() & {"date", "albumdata"}:
                        self.albums.add(path)
            except InputError as error:
                self.found[path] = error
        described = {path: _described(path) for path in self.found if path.suffix.lower() == ".json"}
        self._json = {key: path for path, key in described.items()}
        for path, (name, number) in sorted(described.items(), key=lambda pair: pair[1]):
            if (title := titles.get(path, name)).startswith(name) and title != name:  # its own name is cut short
                self._json.setdefault((title, number), path)
                self._json.setdefault((title, ""), path)
            self._json.setdefault((f"{Path(name).stem}-edited", number), path)  # which may be in another format

    def of(self, path: Path) -> list[Path]:
        """Return a file's sidecars. XMP comes first, since it is where people correct what Google has."""
        if not self.found or path in self.found:
            return []
        is_media = has_media_name(path)
        xmp = [self._xmp.get(_folded(name)) for name in (path.name, *[path.stem] * is_media)]
        takeout = next(filter(None, map(self._json.get, _takeout_keys(path))), None) if is_media else None
        return [one for one in (*xmp, takeout) if one]

    def tags(self, path: Path) -> Tags | None:
        """Return what a file's sidecars say, or None if it has none that can be read."""
        read = [tags for one in self.of(path) if isinstance(tags := self.found[one], Tags)]
        return merged(read) if read else None


def _read_xmp(path: Path) -> Tags:
    text = read_text(path, MAX_SIDECAR_BYTES)
    if not re.search(r"</(?:rdf:RDF|x:x[am]pmeta)\s*>|<x:xmpmeta[^<>]*/>", text):
        raise InputError(f"{path} is not XMP, or is cut short. Have its program write it again.")
    return of_xmp(text)


def _is_takeout(path: Path) -> bool:
    """Whether a JSON file is named as Takeout's sidecars are, or begins as they and its albums do."""
    if _SUPPLEMENT[:4] in path.name.lower() and has_media_name(Path(_described(path)[0])):
        return True
    try:
        with path.open("rb") as file:
            return bool(_TAKEOUT.search(file.read(_HEAD_BYTES).replace(b"\0", b"")))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error


def _takeout_tags(fields: dict[str, Any]) -> Tags:
    """Its `creationTime` is that of the upload, and a position of zeros is none."""
    seconds = str(as_dict(fields.get("phototakentime")).get("timestamp"))
    taken = datetime.fromtimestamp(int(seconds), UTC) if re.fullmatch(r"-?[0-9]{1,10}", seconds) else None
    places = (as_dict(fields.get(name)) for name in ("geodata", "geodataexif"))
    pairs = ([str(place.get(name)) for name in POSITION_KEYS] for place in places)
    positions = (on_earth(*map(float, pair)) for pair in pairs if all(map(_DECIMAL.fullmatch, pair)))
    people = (str(as_dict(one).get("name") or "") for one in as_list(fields.get("people")))
    words = own_words([str(fields.get("description") or "")], people)
    return Tags(plausible(taken.isoformat()) if taken else None, next(filter(None, positions), None), words)


def _described(sidecar: Path) -> tuple[str, str]:
    """Return as much as a Takeout sidecar's name has of its file's, and the number that tells namesakes apart."""
    name, number = _numbered(_folded(sidecar.stem))
    return _without_supplement(name), number


def _takeout_keys(path: Path) -> Iterator[tuple[str, str]]:
    """Yield what `_described` may give for a file's sidecar, the likeliest first."""
    whole, suffix = _folded(path.stem), path.suffix.lower()
    stem, number = _numbered(original := _EDITED.sub("", whole))
    yield from [(whole + suffix, ""), (original + suffix, ""), (stem + suffix, number), (stem, number)]
    name = stem + suffix
    for cut in (name[:_KEPT_CHARACTERS], name.encode(errors="replace")[:_KEPT_CHARACTERS].decode(errors="ignore")):
        yield _without_supplement(cut), number
    if original != whole:
        yield f"{stem}-edited", number


def _numbered(stem: str) -> tuple[str, str]:
    found = _NUMBERED.fullmatch(stem)
    assert found is not None
    return found[1], found[2] or ""


def _without_supplement(name: str) -> str:
    head, dot, tail = name.rpartition(".")
    return head if dot and _SUPPLEMENT.startswith(dot + tail) else name


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()
