"""Apply a reflector's reply: a context patch, or else a whole program, or else some of its constants and methods."""

import ast
import re
from itertools import chain
from textwrap import dedent, indent

from omnimem.programs.interface import ProgramError

_PATCH = re.compile(r"^\*\*\* Begin Patch\s*$(.*?)(?:^\*\*\* End Patch|\Z)", re.MULTILINE | re.DOTALL)
_FENCED = re.compile(r"^```(\w*)\s*$(.*?)^```", re.MULTILINE | re.DOTALL)
_HEADING = re.compile(r"\*\*\* |--- |\+\+\+ |```")


def note_in(reply: str) -> str:
    return re.split(r"\*\*\* Begin Patch|```", reply)[0].strip().removeprefix("Note:").strip()[:1000]


def applied(source: str, reply: str) -> str:
    blocks = _FENCED.findall(reply)
    patches = [*_PATCH.findall(reply), *(text for kind, text in blocks if kind in ("diff", "patch"))]
    code = [text.lstrip("\n") for kind, text in blocks if kind in ("", "python") and not _PATCH.search(text)]
    programs = [text for text in code if "class KnowledgeBase" in text]
    if not (patches or code):
        raise ProgramError("The reply has neither a patch nor any code.")
    try:
        changed = _patched(source, patches[0]) if patches else programs[-1] if programs else _spliced(source, code[-1])
    except ProgramError:
        if not programs:
            raise
        changed = programs[-1]
    if changed.split() == source.split():
        raise ProgramError("The reply changes nothing.")
    return changed


def _spliced(source: str, code: str) -> str:
    """Each constant and method of the code takes the place of the program's of that name."""
    lines, given = source.splitlines(), dedent(code)
    old, new = _definitions(source), _definitions(given)
    if unknown := sorted(new.keys() - old.keys()):
        raise ProgramError(f"The program has nothing like {unknown[0][:60]!r} to replace. Give a patch to add it.")
    for name in sorted(new, key=lambda name: -old[name].lineno):
        text = "\n".join(given.splitlines()[new[name].lineno - 1 : new[name].end_lineno])
        lines[old[name].lineno - 1 : old[name].end_lineno] = [indent(text, " " * old[name].col_offset)]
    return "\n".join(lines) + "\n"


def _definitions(code: str) -> dict[str, ast.stmt]:
    """By name, with KnowledgeBase's methods in its place. Another statement goes by its text."""
    try:
        body = ast.parse(code).body
    except (SyntaxError, ValueError, RecursionError) as error:
        raise ProgramError(f"The code is not valid Python: {error}.") from error
    found: dict[str, ast.stmt] = {}
    for node in body:
        for one in node.body if isinstance(node, ast.ClassDef) and node.name == "KnowledgeBase" else [node]:
            if isinstance(one, ast.FunctionDef):
                found[one.name] = one
            else:
                found[ast.unparse(one.targets[0] if isinstance(one, ast.Assign) else one)] = one
    return found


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
