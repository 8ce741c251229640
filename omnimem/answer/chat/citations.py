"""Take the citations out of a chat model's reply, and nothing else.

`[1]` may also be an index, a list, a link or the sentence's own object. A citation that is left in does little harm,
and anything else that is taken out changes the answer, so what is in doubt stays.
"""

import re
from dataclasses import dataclass
from typing import Literal, TypeAlias

from omnimem.base.prompts import code_hidden

Role: TypeAlias = Literal["citation", "reference", "content"]
"""A reference names evidence, but its sentence needs it: "According to [1], …"."""

_BRACKET = re.compile(r"\[\d{1,9}(?: *, *\d{1,9})*\]")
_GROUP = re.compile(rf"(?:{_BRACKET.pattern})+")
_INDENTED = re.compile(r"^(?: {4}|\t)(?![ \t]*(?:[-*+•]|\d+[.)]) ).*", re.MULTILINE)
_LABEL = re.compile(rf"^[ \t]*{_BRACKET.pattern}:? +[^\s\[]", re.MULTILINE)
_IN_EXPRESSION = re.compile(r"(?:=|\s[-+*/<>]|[-=]>) *$|(?:[\[{]|\w\()(?:[^\[\]{}()]|\[[^\[\]]*\])*$")
_GOES_ON = re.compile(r"\([^\s()]*\)|\.[a-z_]+\(| *[-+*/]?= | [+*] +[\[\d]")
_WANTS_OBJECT = re.compile(
    r"\b(?:is|are|was|were|be|equals|returns?|the|an|of|to|in|from|with|as|at|by|per|see|and|or)$", re.IGNORECASE
)
_NAME = re.compile(r"[\w.$@:>'-]*\w$")
_WORD = re.compile(r"[^\W_]+(?:['-][^\W_]+)*|[$\d.:-]+")
_CALL = re.compile(r"[\w\])]\((?:[^()]|\([^()]*\))*\)$")


@dataclass(frozen=True)
class Cited:
    """A reply without its citations, and the numbers that it cited, each once."""

    text: str
    numbers: list[int]


@dataclass(frozen=True)
class _Group:
    """Brackets that touch each other, with the rest of their line."""

    start: int
    text: str
    before: str
    after: str
    rest: str

    @property
    def is_attached(self) -> bool:
        return bool(re.search(r"(?:[\w)\]]|[\w)\]][\"'])$", self.before))

    @property
    def is_last(self) -> bool:
        return not re.search(r"\w", self.rest)


def without_citations(reply: str, count: int, source: str) -> Cited:
    """Split a reply from its citations. `count` pieces of evidence were shown; `source` has all words given."""
    groups = _groups(reply)
    has_labels = len(_LABEL.findall(reply)) > 1
    roles = {one: _role(one, count, source, has_labels) for one in groups}
    if any(role == "citation" and not one.is_attached for one, role in roles.items()):
        roles |= {one: "content" for one in groups if one.is_attached}  # the model sets its citations apart

    def brackets(role: Role) -> list[re.Match[str]]:
        chosen = (one for one in groups if roles[one] == role)
        found = (
            bracket for one in chosen for bracket in _BRACKET.finditer(reply, one.start, one.start + len(one.text))
        )
        return [bracket for bracket in found if _cites(bracket[0], count)]

    citations = brackets("citation")
    numbers = (number for bracket in citations or brackets("reference") for number in _numbers(bracket[0]))
    return Cited(_cut(reply, citations), [*dict.fromkeys(numbers)])


def _groups(reply: str) -> list[_Group]:
    prose = _INDENTED.sub(lambda line: "`" * len(line[0]), code_hidden(reply))
    groups = []
    for found in _GROUP.finditer(prose):
        before, rest = prose[: found.start()].rpartition("\n")[2], prose[found.end() :]
        groups.append(_Group(found.start(), found[0], before, rest.partition("\n")[0], rest))
    return groups


def _role(group: _Group, count: int, source: str, has_labels: bool) -> Role:
    if 0 in _numbers(group.text) or _IN_EXPRESSION.search(group.before) or _GOES_ON.match(group.after):
        return "content"
    if not any(_cites(bracket, count) for bracket in _BRACKET.findall(group.text)):
        return "content"
    if group.is_attached:
        return "citation" if _cites(group.text, count) and _follows_prose(group.before, source) else "content"
    before = group.before.rstrip()
    if "," in group.text and _is_list(group, source):
        return "content"
    if not before:
        return "reference" if group.after.startswith(":") or (has_labels and not group.is_last) else "citation"
    if before.endswith(":"):
        return "reference"
    if group.is_last:
        return "citation"
    if f"{before.split()[-1]} {group.text}" in source:
        return "content"
    return "reference" if _WANTS_OBJECT.search(before) else "citation"


def _follows_prose(before: str, source: str) -> bool:
    """Whether brackets that touch this text follow a word or a figure, rather than something that is indexed."""
    if before.endswith("]") or _CALL.search(before):
        return False
    if not (found := _NAME.search(before)):
        return f"{before[-3:]}[" not in source
    name = found[0].lstrip("'")
    if not _WORD.fullmatch(name) or re.search(rf"(?<!\w){re.escape(name)}\[", source):
        return False
    if name[0] in "$0123456789" or not name.isascii():
        return True
    return len(name) > 1 and (name.istitle() or bool(re.search(rf"\b{re.escape(name)}\b", source, re.IGNORECASE)))


def _is_list(group: _Group, source: str) -> bool:
    """Return whether numbers with commas are a list. They cite only at the end of a clause that is whole without."""
    before, numbers = group.before.rstrip(), _numbers(group.text)
    return bool(
        not (before or group.start)
        or before.endswith(":")
        or _WANTS_OBJECT.search(before)
        or len({*numbers}) < len(numbers)
        or re.match(r" *[\w\[]|\W*\[", group.after)
        or group.text.replace(" ", "") in source.replace(" ", "")
    )


def _numbers(brackets: str) -> list[int]:
    return [*map(int, re.findall(r"\d+", brackets))]


def _cites(brackets: str, count: int) -> bool:
    return all(1 <= number <= count for number in _numbers(brackets))


def _cut(reply: str, citations: list[re.Match[str]]) -> str:
    """Remove citations, with the space before them, the commas between them and the parentheses around them."""
    spans: list[tuple[int, int]] = []
    for start, end in (one.span() for one in citations):
        if spans and not reply[spans[-1][1] : start].strip(" ,;"):
            start = spans.pop()[0]
        spans.append((start, end))
    for start, end in reversed(spans):
        before, after = reply[:start], reply[end:]
        if before.endswith("(") and after.startswith(")"):
            before, after = before[:-1], after[1:]
        if not before or before.endswith("\n"):
            after = after.lstrip(" ")
        elif not re.match(r"[\w\[]", after):
            before = before.rstrip(" \t")
        reply = before + (after[1:] if before[-1:] == after[:1] == "." else after)
    return reply.strip()
