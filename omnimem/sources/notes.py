"""What a note holds besides its words: a date in its front matter, and pictures written out in base64."""

import hashlib
import re
from base64 import b64decode
from datetime import UTC, datetime

from omnimem.base.errors import InputError
from omnimem.base.tags import plausible
from omnimem.base.types import Attachment
from omnimem.sources.name_dates import date_in_name
from omnimem.sources.parsing import read_date

_FRONT_MATTER = re.compile(r"(?s)\s*(---|\+\+\+)[ \t]*\n(.*?)\n(?:\1|\.\.\.)[ \t]*(?:\n|$)")
# Read line by line, since people's YAML is often invalid elsewhere: "title: Re: the boiler".
_FIELD = re.compile(r"""(?m)^["']?([A-Za-z][\w -]{2,20})["']?[ \t]*[:=](.{0,100})$""")
_DATE_KEYS = (
    *("created", "createdat", "createdon", "createddate", "createdtime", "datecreated", "creationdate"),
    *("date", "datetime", "published", "pubdate", "publishdate"),
)
_UNIX_TIME = re.compile(r"(1\d{9})(?:\d{3})?")
_PICTURE = re.compile(
    r"(?i)data:image/([\w.+-]+)(?:;[\w=.-]+){0,3};base64,([a-z\d+/\s]++=*+(?=\s*[)\"'>])|[a-z\d+/]++=*)", re.ASCII
)


def front_matter_date(text: str, place: str) -> str | None:
    """Return the ISO time at which a note's YAML or TOML says it was made, or raise if that is unclear."""
    found = _FRONT_MATTER.match(text)
    fields = {re.sub("[-_ ]", "", key).lower(): value for key, value in _FIELD.findall(found[2] if found else "")}
    problem = None
    for value in (fields.get(key, "").partition(" #")[0].strip(" \t\"'[]") for key in _DATE_KEYS):
        try:
            if re.search(r"\d", value) and (time := _time(value, place)):
                return time
        except InputError as error:
            problem = problem or error
    if problem:
        raise problem
    return None


def without_pictures(text: str) -> tuple[str, list[Attachment]]:
    """Return a text with a name in place of each inline picture, and the pictures. A drawing in SVG is dropped."""
    pictures: dict[str, Attachment] = {}

    def named(found: re.Match[str]) -> str:
        kind, figures = found[1].lower().partition("+")[0][:8], "".join(found[2].split()).rstrip("=")
        data = b64decode(figures[: len(figures) - (len(figures) % 4 == 1)] + "==")  # it may have been cut anywhere
        name = f"picture-{hashlib.sha256(data).hexdigest()[:8]}.{kind}"
        if kind != "svg":
            pictures[name] = Attachment(data, name=name)
        return name

    return _PICTURE.sub(named, text), list(pictures.values())


def _time(value: str, place: str) -> str | None:
    if counted := _UNIX_TIME.fullmatch(value):
        return plausible(datetime.fromtimestamp(int(counted[1]), UTC).isoformat())
    try:
        return plausible(read_date(value, place).isoformat())
    except InputError:
        if time := date_in_name(value):  # which makes no more of "2023-05-14 14:30 CEST" than it can
            return time
        raise
