"""What a file or its sidecar states of when and where it was made, and what its owner wrote about it."""

import html
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

from omnimem.base.places import Position

RAW_SUFFIXES = frozenset(
    ".3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .iiq .kdc .mef .mos .mrw .nef .nrw .orf .pef .raf .rw2 .rwl .sr2 .srf "  # noqa: SIM905
    ".srw".split()
)

_TIME = re.compile(
    r"""(?P<year>\d{4}) (?: [-:/._ ]? (?P<month>\d\d?) (?: [-:/._ ]? (?P<day>\d\d?)
        (?: [-:T_ ]* (?P<hour>\d\d?) [-:._]? (?P<minute>\d\d) (?: [-:._]? (?P<second>\d\d) (?:[.,]\d+)? )?
            \ ?(?P<half>[AP]M)? \ ?(?P<offset>Z|UTC|[+-]\d\d(?::?\d\d)?)? )? )? )? (?!\d)""",
    re.VERBOSE | re.ASCII,
)
_EARLIEST_YEAR = 1000
# What the clocks of Windows, spreadsheets, NTP, QuickTime and Unix show when they were never set.
_EPOCHS = [datetime(*day) for day in ((1601, 1, 1), (1899, 12, 30), (1900, 1, 1), (1904, 1, 1), (1970, 1, 1))]
_BEFORE_EPOCH, _AFTER_EPOCH = timedelta(hours=12), timedelta(hours=24)  # in the westernmost zone; after running a while
_XMP_ANGLE = re.compile(r"(-?\d{1,3}(?:\.\d+)?(?:,\d\d?(?:\.\d+)?){0,2}) ?([NSEW]?)", re.ASCII)
_MOST_CHARACTERS, _STOCK_CHARACTERS = 10_000, 300
# What cameras and programs write where a caption belongs.
_STOCK = re.compile(
    r"""(?ix) (?:[\w.-]+\ ){0,3} (?:digital\ (?:still\ )?camera|dsc|camera\ pictures?) (?:\ [\w.-]*\d[\w.-]*)?
    | samsung(?:\ (?:csc|camera))? | <.*> | dcim\b.* | exif_jpeg\w* | lead\ technologies.* | (?:apple|ace)mark
    | (?:created|processed|edited|made|converted|generated|compressed)\ (?:with|by|using)
      \ (?:the\ )?(?:gimp|vsco|adobe|snapseed|picsart|moldiv|imagemagick|ezgif|jpeg).*
    | default | untitled | screenshot | (?:binary|user)\ ?comments? | (?:my\ beautiful\ )?picture | image | jpeg | none
    | (?-i:cof|dav|mde|sdr|[rf]?hdrp?l?|ptr|btr?[fy]|bst|[fv]bt|edf|nor|ozedf|oznor\w*|qrf|rbt|rpt|smart)
    | [a-z_]{0,5}[-_\ ]?\d{4,}[\d_-]*(?:\.\w{3,4})? | \S+\.(?:jpe?g|png|heic|tiff?) | [\W_0]*
    | [{\[]\s*".* | (?:[\w-]+\ ?[:=][^;]*;\s*){2}.*"""
)


@dataclass(frozen=True)
class Tags:
    """An ISO time, a position, and captions and keywords with a line for each."""

    taken_at: str | None = None
    position: Position | None = None
    words: str = ""


def merged(tags: Iterable[Tags]) -> Tags:
    """Return the first time and the first position that any of them has, and the words of all."""
    every = list(tags)
    return Tags(
        next((one.taken_at for one in every if one.taken_at), None),
        next((one.position for one in every if one.position), None),
        "\n".join(dict.fromkeys(line for one in every for line in one.words.splitlines())),
    )


def own_words(captions: Iterable[str], keywords: Iterable[str] = ()) -> str:
    """Return a line for each caption that a person wrote, and one for the keywords."""

    def tidied(texts: Iterable[str]) -> list[str]:
        lines = (" ".join(text[:_MOST_CHARACTERS].replace("\0", " ").split()) for text in texts)
        return list(dict.fromkeys(line.encode(errors="replace").decode() for line in lines if line))

    written = [line for line in tidied(captions) if not _STOCK.fullmatch(line[:_STOCK_CHARACTERS])]
    return "\n".join(filter(None, [*written, ", ".join(tidied(keywords))[:_MOST_CHARACTERS]]))


def xmp_values(xmp: str, *names: str) -> list[str]:
    """Return the values of XMP properties, as attributes, elements or lists. Packets are often not well-formed XML."""
    values = []
    for name in names:
        if found := re.search(rf"""{name}\s*=\s*(?:"([^"]*)|'([^']*))|<({name})(?:\s[^<>]*)?(?<!/)>""", xmp):
            inner = xmp[found.end() :].partition(f"</{found[3]}")[0] if found[3] else found[1] or found[2] or ""
            values += re.split(r"<[^<>]*>", inner.replace("<![CDATA[", "").replace("]]>", ""))
    return [html.unescape(one).strip() for one in values if one.strip()]


def xmp_time(xmp: str, *names: str) -> str | None:
    return next(filter(None, map(plausible, xmp_values(xmp, *names))), None)


def of_xmp(xmp: str) -> Tags:
    """Return what an XMP packet states. The times at which a file or its tags were changed do not count."""
    angles = [_XMP_ANGLE.fullmatch(one) for one in xmp_values(xmp, "exif:GPSLatitude", "exif:GPSLongitude")]
    position = [degrees(map(float, one[1].split(",")), one[2] in ("S", "W")) for one in angles if one]
    captions = xmp_values(xmp, "dc:title", "photoshop:Headline", "dc:description")
    return Tags(
        xmp_time(xmp, "exif:DateTimeOriginal", "photoshop:DateCreated", "x[am]p:CreateDate"),
        on_earth(*position) if len(position) == 2 else None,
        own_words(captions, xmp_values(xmp, "dc:subject")),
    )


def plausible(text: str) -> str | None:
    """An ISO time, unless it is no time at all, a clock that was never set, or in the future."""
    found = _TIME.match(text.strip())
    try:
        time = _from_fields(found) if found else parsedate_to_datetime(text)  # as PNG would have it
    except (ValueError, OverflowError):
        return None
    is_vague = found is not None and not int(found["day"] or 0)  # "1970" is what somebody typed
    is_unset = any(-_BEFORE_EPOCH <= time.replace(tzinfo=None) - epoch < _AFTER_EPOCH for epoch in _EPOCHS)
    is_possible = time.year >= _EARLIEST_YEAR and time.date() <= (datetime.now(UTC) + timedelta(days=1)).date()
    return time.isoformat() if is_possible and (is_vague or not is_unset) else None


def _from_fields(found: re.Match[str]) -> datetime:
    """An unknown month or day is the first. Hour 24 is how some phones write the hour after midnight."""
    year, month, day, hour, minute, second = (int(field or 0) for field in found.groups()[:6])
    if found["half"]:
        hour = hour % 12 + (12 if found["half"] == "PM" else 0)
    local = f"{year:04}-{month or 1:02}-{day or 1:02}T{0 if hour == 24 else hour:02}:{minute:02}:{second:02}"
    return datetime.fromisoformat(local + (found["offset"] or "").replace("UTC", "Z"))


def degrees(parts: Iterable[float], is_negative: bool) -> float:
    angle = sum(part / 60.0**place for place, part in enumerate(parts))
    return -angle if is_negative else angle


def on_earth(latitude: float, longitude: float) -> Position | None:
    """None for what is out of range, and for the zeros that a device without a fix writes."""
    position = round(latitude, 6), round(longitude, 6)
    return position if any(position) and abs(latitude) <= 90 and abs(longitude) <= 180 else None
