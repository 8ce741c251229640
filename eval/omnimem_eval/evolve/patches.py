"""Apply a reflector's reply: a context patch, or else a whole program."""

import re
from itertools import chain

from omnimem.programs.interface import ProgramError

_PATCH = re.compile(r"^\*\*\* Begin Patch\s*$(.*?)(?:^\*\*\* End Patch|\Z)", re.MULTILINE | re.DOTALL)
_FENCED = re.compile(r"^```(\w*)\s*$(.*?)^```", re.MULTILINE | re.DOTALL)
_HEADING = re.compile(r"\*\*\* |--- |\+\+\+ |```")


def note_in(reply: str) -> str:
    return re.split(r"\*\*\* Begin Patch|```", reply)[0].strip().removeprefix("Note:").strip()[:1000]


def applied(source: str, reply: str) -> str:
    blocks = _FENCED.findall(reply)
    patches = [*_PATCH.findall(reply), *(text for kind, text in blocks if kind in ("diff", "patch"))]
    programs = [text.lstrip("\n") for kind, text in blocks if "class KnowledgeBase" in text and kind in ("", "python")]
    programs = [text for text in programs if not _PATCH.search(text)]
    if not (patches or programs):
        raise ProgramError("The reply has neither a patch nor a whole program.")
    try:
        changed = _patched(source, patches[0]) if patches else programs[-1]
    except ProgramError:
        if not programs:
            raise
        changed = programs[-1]
    if changed.split() == source.split():
        raise ProgramError("The reply changes nothing.")
    return changed


def _patched(source: str, patch: str) -> str:
    lines, start = source.splitlines(), 0
    for hunk in re.split(r"^@@.*$", patch, flags=re.MULTILINE):
        marked = [line or " " for line in hunk.strip("\n").splitlines() if not _HEADING.match(line)]
        marked = [line if line[0] in " +-" else f" {line}" for line in marked]
        if any(line[0] != " " for line in marked):
            at = _place(lines, [line[1:] for line in marked if line[0] != "+"], start)
            old = iter(lines[at:])
            paired = [(line, line[1:] if line[0] == "+" else next(old)) for line in marked]
            new = [text for line, text in paired if line[0] != "-"]
            lines, start = [*lines[:at], *new, *old], at + len(new)
    return "\n".join(lines) + "\n"


def _place(lines: list[str], old: list[str], start: int) -> int:
    """After the hunk before it, if possible; and exactly, if possible."""
    for tidy in (str, str.strip) if old else ():
        for at in chain(range(start, len(lines)), range(start)):
            if [*map(tidy, lines[at : at + len(old)])] == [*map(tidy, old)]:
                return at
    raise ProgramError(f"The patch does not apply: the program does not have these lines in a row: {old[:4]}.")
