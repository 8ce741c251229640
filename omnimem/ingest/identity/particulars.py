"""Tell an edited document from another that was made from the same template, such as next month's bill.

Both keep most of the words. But an edit mostly adds and removes, while the next bill has other dates, figures and
names in the place of the old ones. Of those, a sketch keeps too few bits to work any of them out.
"""

import calendar
import json
import re
import zlib

_MONTHS = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in calendar.month_name[1:])
_DATE = re.compile(
    rf"\b(?:\d\d?\w{{0,2}} )?(?i:{_MONTHS})\b(?<!may)(?: \d\d?\b)?"
    r"|\b(?:\d{1,4}[./-]\d\d?[./-]\d{2,4}|\d\d?[/-]\d{4}|(?:19|20)\d\d(?:-\d\d)?|Q[1-4])\b"
)
_FIGURE_OR_NAME = re.compile(r"\d+(?:[.,]\d+)*|(?<=[\w,:] )[^\W\d_a-z]\w+")
_KINDS = ((_DATE, 0), (_FIGURE_OR_NAME, 2))  # each with how many of them any edit may replace
_EDITED_SHARE = 0.1
_SLOTS_FOR_EACH = 128


def sketch(text: str) -> str:
    """Return what `is_edit` needs to know of a text."""
    kinds = [{*pattern.findall(text)} for pattern, _ in _KINDS]
    sizes = [_SLOTS_FOR_EACH * (len(found) + 2) for found in kinds]
    return json.dumps([(size, sorted(_slots(found, size))) for found, size in zip(kinds, sizes, strict=True)])


def is_edit(text: str, sketched: str) -> bool:
    """Whether a text has replaced few of the particulars of the one that was sketched."""
    for (pattern, allowed), (size, slots) in zip(_KINDS, json.loads(sketched), strict=True):
        old, new = {*slots}, _slots({*pattern.findall(text)}, size)
        if min(len(old - new), len(new - old)) > max(allowed, _EDITED_SHARE * len(old)):
            return False
    return True


def _slots(words: set[str], size: int) -> set[int]:
    return {zlib.crc32(word.encode()) % size for word in words}
