"""OmniMemBench tier files as turns.

Only dialogue, dates, order, media and captions are read. The files' own ids and markers tell
evidence from distractors, so sessions and rounds are named by position instead.
"""

import os
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

from omnimem.base.checks import checked_path
from omnimem.base.errors import InputError
from omnimem.base.text_files import read_text
from omnimem.base.types import Attachment, Failure, Turn
from omnimem.sources.parsing import is_url, objects_in, parse_json, read_date, relative_parts, string_in

TIERS = ("128k", "256k", "512k", "1m")

_CHARACTER_DIGITS = 5
_MEDIA_FOLDER = "multimodal"
_SESSIONS_KEY = "multi_session_dialogues"


@dataclass(frozen=True)
class History:
    """One character's tier file. `root` holds `data/`, and is where media is sought by default."""

    character: str
    tier: str
    path: Path
    root: Path

    def namespace(self, mode: Literal["raw", "caption"]) -> str:
        return f"{self.character}-{self.tier}" + ("-caption" if mode == "caption" else "")

    def turns(self, media: Path | None, mode: Literal["raw", "caption"]) -> list[Turn]:
        """Return one turn per round, in file order. Missing media keeps the path it should have."""
        document = parse_json(read_text(self.path), self.path)
        if not isinstance(document, dict):
            raise InputError(f"{self.path}: a tier file must be a JSON object with the key '{_SESSIONS_KEY}'.")
        folder = self.root if media is None else checked_path(media)
        try:
            turns = list(_turns(document, folder, captions=mode == "caption"))
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from error
        if not turns:
            raise InputError(
                f"{self.path} has no rounds. A tier file lists sessions under '{_SESSIONS_KEY}', "
                "and each session its rounds under 'dialogues'."
            )
        return turns


def tier_name(text: str) -> str:
    """Return a tier as file names spell it: `512K` is `512k`."""
    name = text.strip().lower()
    if name not in TIERS:
        raise InputError(f"There is no tier {text!r}. Choose one of {', '.join(TIERS)}.")
    return name


def character_name(text: str) -> str:
    """Return a character as folder names spell it: `1` is `00001`."""
    name = text.strip()
    return name.lstrip("0").zfill(_CHARACTER_DIGITS) if name.isdecimal() else name


def find_histories(data: Path, tier: str, character: str | None) -> list[History]:
    """Return one character's history, or everyone's. `data` is `data/` or the folder that holds it."""
    tier = tier_name(tier)
    histories = _all_histories(checked_path(data))  # not resolved: the media lie beside a linked `data/`
    of_tier = [history for history in histories if history.tier == tier]
    if not of_tier:
        present = [name for name in TIERS if any(history.tier == name for history in histories)]
        raise InputError(f"{data} has no {tier} tier. Choose one that it has: {', '.join(present)}.")
    if character is None:
        return of_tier
    chosen = [history for history in of_tier if history.character == character_name(character)]
    if not chosen:
        raise InputError(
            f"{data} has no character {character!r} in the {tier} tier. "
            f"Choose one that it has: {', '.join(history.character for history in of_tier)}."
        )
    return chosen


def rebuild_command(characters: Iterable[str]) -> str:
    """Return the command that fetches these characters' media, in a clone of the benchmark's code."""
    runs = ",".join(sorted(set(characters)))
    return "python scripts/rebuild_multimodal/rebuild.py" + (f" --runs {runs}" if runs else "")


def unread_media(turns: Iterable[Turn], failed: Iterable[Failure]) -> list[Failure]:
    """Return a failure for each file that a benchmark's history lacks. A caption stands in for a missing file."""
    attachments = ((turn.id, one) for turn in turns for one in turn.media if isinstance(one, Attachment))
    captioned = {(id, str(one.source)) for id, one in attachments if one.caption}
    return [*{one.source: one for one in failed if not (one.missing and (one.id, one.source) in captioned)}.values()]


def _all_histories(folder: Path) -> list[History]:
    remedy = "Point --data at the folder that holds data/<character>/benchmark_<tier>.json."
    try:
        names = sorted(entry.name for entry in folder.iterdir())
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}. {remedy}") from error
    for candidate in [*(folder / name for name in names if name.lower() == "data"), folder]:
        if histories := list(_histories_in(candidate)):
            return histories
    held = textwrap.shorten(", ".join(names), width=200) or "nothing"
    raise InputError(f"{folder} has no tier files. It holds {held}. {remedy}")


def _histories_in(data: Path) -> Iterator[History]:
    tiers = {f"benchmark_{tier}.json": tier for tier in TIERS}
    for path in sorted(data.glob("*/*")):
        if tier := tiers.get(path.name.lower()):
            yield History(character_name(path.parent.name), tier, path, data.parent)


def _turns(document: dict[str, Any], media: Path, captions: bool) -> Iterator[Turn]:
    for s, session in enumerate(objects_in(document, _SESSIONS_KEY, "top level"), start=1):
        written = string_in(session, "date", f"session {s}").strip()
        at = read_date(written, f"session {s}") if written else None
        for r, round_ in enumerate(objects_in(session, "dialogues", f"session {s}"), start=1):
            place = f"session {s}, round {r}"
            if not round_.keys() & {"user", "assistant", "mm"}:
                raise InputError(f"{place}: a round needs 'user', 'assistant' or 'mm'.")
            attachments = [
                _attachment(item, media, captions, f"{place}, media item {m}")
                for m, item in enumerate(objects_in(round_, "mm", place), start=1)
            ]
            text = f"user: {string_in(round_, 'user', place)}\nassistant: {string_in(round_, 'assistant', place)}"
            yield Turn(text, attachments, at=at, session=f"s{s:03d}", id=f"s{s:03d}.{r:02d}")


def _attachment(item: dict[str, Any], media: Path, captions: bool, place: str) -> Attachment:
    caption = None
    if captions:
        caption = string_in(item, "caption", place).strip() or string_in(item, "description", place).strip()
    url = string_in(item, "url", place).strip()
    source: str | Path
    if not url:
        source = media / f"no url in {place}"  # reported as missing, and its caption is kept
    elif is_url(url):
        source = url
    else:
        source = locate(url, media, place)
    return Attachment(source, caption or None, copy=False)


def locate(url: str, media: Path, place: str) -> Path:
    """Return the file that a url names, or else the path where it is expected."""
    literal, unquoted = (_relative_parts(name, place) for name in (url, unquote(url)))
    depths = [0]
    if unquoted[:1] == (_MEDIA_FOLDER,) and not (media / _MEDIA_FOLDER).is_dir():
        # `media` may be that folder itself, under its own name or another.
        depths = [1] if media.name.lower() == _MEDIA_FOLDER else [1, 0]
    paths = [media.joinpath(*parts[depth:]) for depth in depths for parts in (literal, unquoted)]
    # Path.exists raises on a name that its percent-encoding has made too long.
    return next(filter(os.path.exists, paths), paths[-1])


def _relative_parts(url: str, place: str) -> tuple[str, ...]:
    """Judge by spelling alone, so that links inside the media folder can lead anywhere."""
    if (parts := relative_parts(url)) is None:
        raise InputError(
            f"{place}: the url {url!r} points outside the media folder. "
            "Make it relative to that folder, and name the folder with --media."
        )
    return parts
