"""The words of a mail: decoded from any charset, taken out of HTML, and without the history that a reply quotes."""

import re
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header

from omnimem.base.html_text import parsed, runs
from omnimem.base.text_files import decode_head
from omnimem.sources.parsing import INVISIBLE, as_text
from omnimem.sources.speakers import begins_forward

_SUPERSETS = {
    **dict.fromkeys(("iso-8859-1", "latin1", "latin-1"), "cp1252"),
    **dict.fromkeys(("gb2312", "gbk"), "gb18030"),
    **dict.fromkeys(("ks_c_5601-1987", "euc-kr"), "cp949"),
    **{"shift_jis": "cp932", "iso-8859-8-i": "iso-8859-8", "windows-874": "cp874"},
}
"""Mail programs name one charset and write a larger one."""
_ENCODED_WORDS = re.compile(r"(?:=\?[^?\s]+\?[bBqQ]\?[^?]*\?=(?:\s+(?==\?))?)+")
_DEEPEST_QUOTE = 10
_RULED = re.compile(r"_{8,}$|-{2,} ?[^-]{1,40}--+$|-{8,}$")
_FIELD = re.compile(r"\**[^\W\d][\w -]{0,15}[:\uff1a]")
_SENDER = re.compile(r"(?i)\**(?:from|von|de|da|van|от|od|från|fra|发件人|差出人) ?[:\uff1a]")
_ATTRIBUTION = re.compile(r"(?=.*(?:\d[:.]\d\d|\d{4}|@)).*[:\uff1a]$|.* wrote:$")
_WROTE_ON = re.compile(r"On .*\d.* wrote:$")
_HEADER_FIELDS, _LONGEST_LINE = 3, 300


def decoded(data: bytes, charset: str | None) -> str:
    """Return bytes as text. Valid UTF-8 is taken as such whatever its label, and a label that fails is ignored."""
    label = (charset or "utf-8").lower()
    for encoding in [*["utf-8-sig"] * (not data.isascii()), _SUPERSETS.get(label, label)]:
        with suppress(ValueError, LookupError):  # the next one stands in
            return as_text(data.decode(encoding)).replace("\r\n", "\n").replace("\0", "")
    return decode_head(data) or data.decode("cp1252", "replace").replace("\0", "")


def header_text(raw: str, charset: str | None = None) -> str:
    """Return a header's value on one line, with its encoded words and its raw bytes decoded."""

    def words(found: re.Match[str]) -> str:
        try:
            parts = decode_header(found[0])
        except HeaderParseError:
            return found[0]
        return "".join(part if isinstance(part, str) else decoded(part, label) for part, label in parts)

    text = raw if raw.isascii() else decoded(raw.encode(errors="surrogateescape"), charset)
    return " ".join(_ENCODED_WORDS.sub(words, text).split())


def unflowed(text: str, deletes_spaces: bool) -> str:
    """Return text of `format=flowed` with its soft line breaks taken out."""
    return re.sub(r"(?m)(?<!^--) \n(?=[^>\n])", "" if deletes_spaces else " ", re.sub(r"(?m)^ ", "", text))


def from_html(html: str) -> str:
    """Return the text that HTML shows, with `>` before quoted lines and a table's rows on a line each."""
    body, parts = parsed(html).body, list[str]()
    for run in runs(body, with_alt=False) if body else ():
        mark = "> " * min(run.quoted, _DEEPEST_QUOTE)
        if text := re.sub(f"[ {INVISIBLE}]{{2,}}", " ", run.text).strip():
            parts += [(" | ", f"\n{mark}", f"\n\n{mark}")[run.gap] if parts else mark, text.replace("\n", f"\n{mark}")]
    return "".join(parts)


def without_history(reply: str) -> str:
    """Return a reply's own words, whether above, below or between those it quotes, and whatever it forwards."""
    lines, kept = reply.split("\n"), list[str]()
    bare = [line.strip()[:_LONGEST_LINE] for line in lines]
    for number, line in enumerate(bare):
        if begins_forward(line):
            kept += lines[number:]
            break
        if _begins_history(bare, number):
            break
        if not line.startswith(">"):
            kept.append(lines[number])
        elif number and not bare[number - 1].startswith(">"):
            _drop_attribution(kept)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(kept)).strip()


def _begins_history(lines: list[str], number: int) -> bool:
    """Whether all from this line on is an earlier mail, which Outlook and some phones quote without `>`."""
    line = lines[number]
    if not (_RULED.match(line) or _SENDER.match(line) or _WROTE_ON.match(line)):
        return False
    following = [one for one in lines[number + 1 : number + 2 + 2 * _HEADER_FIELDS] if one]
    if _WROTE_ON.match(line):
        return not any(one.startswith(">") for one in following[:1])
    header = (following if _RULED.match(line) else [line, *following])[:_HEADER_FIELDS]
    is_header = len(header) == _HEADER_FIELDS and all(map(_FIELD.match, header)) and _SENDER.match(header[0])
    is_journey = is_header and not re.search(r"(?im)@|^\W*(?:subject|sent)\b|\d:\d\d", "\n".join(following))
    return "original message" in line.lower() or bool(is_header and not is_journey)


def _drop_attribution(kept: list[str]) -> None:
    """Remove the "On Monday, Cyril wrote:" at the end of some lines, which may have been wrapped."""
    while kept and not kept[-1].strip():
        kept.pop()
    if len(kept) > 1 and re.match(r"<?\S*@|wrote:|\S+ <", kept[-1]) and re.search(r"\d[:.]\d\d", kept[-2]):
        kept[-2:] = [" ".join(kept[-2:])]
    if kept and len(kept[-1]) < _LONGEST_LINE and _ATTRIBUTION.match(kept[-1].strip()):
        kept.pop()
    kept.append("")
