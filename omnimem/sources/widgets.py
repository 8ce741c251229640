"""ChatGPT writes its widgets into a reply as U+E200, a kind, arguments after each U+E202, and U+E201."""

import json
import re

from omnimem.sources.parsing import as_list, as_text

_WIDGET = re.compile("\ue200([^\ue200\ue201]*)\ue201|\ue200(\\w*\ue202[^\ue200\ue201\n]*)")
_MARKERS = re.compile("[\ue200-\ue206]")
_TITLED = ("url", "link", "link_title", "video", "navlist")


def without_widgets(text: str) -> str:
    """Return a reply as it was read: with the names and titles that its widgets showed, and nothing else of them."""
    return _MARKERS.sub("", _WIDGET.sub(lambda found: _shown(*(found[1] or found[2] or "").split("\ue202")), text))


def _shown(kind: str, first: str = "", *_: str) -> str:
    if kind in _TITLED:
        return "" if re.fullmatch(r"turn\d+\w+", first) else first
    if not kind.endswith("entity"):
        return ""
    try:
        names = as_list(json.loads(first))  # its sort or id, its name, and a gloss
    except (ValueError, RecursionError):
        names = re.findall(r'"([^"]*)"', first) if first.startswith("[") else [first]
    return "".join(map(as_text, names[1:2] or names))
