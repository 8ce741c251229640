"""Apply what a language model wrote to a program: one part, several, a patch, or the whole."""

import ast
import re
from collections.abc import Mapping
from itertools import chain
from textwrap import dedent, indent
from typing import Literal, TypeAlias

from omnimem.programs.interface import INSTRUCTIONS, ProgramError

Change: TypeAlias = Literal["logic", "instruction", "constant"]

_PATCH = re.compile(r"^\*\*\* Begin Patch\s*$(.*?)(?:^\*\*\* End Patch|\Z)", re.MULTILINE | re.DOTALL)
_FENCED = re.compile(r"^```(\w*)\s*$(.*?)^```", re.MULTILINE | re.DOTALL)
_HEADING = re.compile(r"\*\*\* |--- |\+\+\+ |```")


def parts_of(source: str) -> dict[str, str]:
    """Return by name the text of each constant and function, or if there is no function, of each method too."""
    found = {name: node for name, node in _definitions(source).items() if name.isidentifier() and name != "__init__"}
    if any(isinstance(node, ast.FunctionDef) and not node.col_offset for node in found.values()):
        found = {name: node for name, node in found.items() if not node.col_offset}
    return {name: _text(source, node) for name, node in found.items()}


def with_body(part: str, body: str) -> str:
    """Return a function with another body under its heading and docstring, unless the body has its own heading."""
    node = ast.parse(part).body[0]
    if not isinstance(node, ast.FunctionDef) or f"def {node.name}(" in body:
        return body
    node.body = [*node.body[: ast.get_docstring(node) is not None], ast.Pass()]
    return f"{ast.unparse(node).removesuffix('    pass')}{indent(dedent(body), '    ')}"


def with_part(source: str, name: str, reply: str) -> str:
    """Replace one part by the reply's. Its imports and new helpers are added, and whatever else it has is left out."""
    code = dedent(next((text for _, text in _FENCED.findall(reply)), reply).strip("\n"))
    old, new = _definitions(source), _definitions(code)
    if name not in new:
        raise ProgramError(f"The code does not define {name}.")
    helpers = [
        f"{_text(code, node)}\n"
        for other, node in new.items()
        if other not in old and isinstance(node, ast.Import | ast.ImportFrom | ast.FunctionDef)
    ]
    lines = _spliced(source, _text(code, new[name])).splitlines()
    first = next(
        node for node in ast.parse(source).body if not isinstance(node, ast.Expr | ast.Import | ast.ImportFrom)
    )
    top = min(one.lineno for one in [first, *getattr(first, "decorator_list", [])]) - 1
    return "\n".join([*lines[:top], *helpers, *lines[top:], ""])


def change_between(old: str, new: str) -> Change | None:
    """Return the deepest way in which two programs differ. Comments, docstrings and spacing do not count."""
    (old_logic, before), (new_logic, after) = _shape(old), _shape(new)
    if old_logic != new_logic:
        return "logic"
    if any(before.get(name) != after.get(name) for name in INSTRUCTIONS):
        return "instruction"
    return None if before == after else "constant"


def note_in(reply: str) -> str:
    return re.split(r"\*\*\* Begin Patch|```", reply)[0].strip().removeprefix("Note:").strip()[:1000]


def apply_reply(source: str, reply: str) -> str:
    """Apply a reply's context patch, or else its whole program, or else its constants and methods."""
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
    return changed


def _spliced(source: str, code: str) -> str:
    """Each constant and method of the code takes the place of the program's of that name."""
    lines, given = source.splitlines(), dedent(code)
    old, new = _definitions(source), _definitions(given)
    if unknown := sorted(new.keys() - old.keys()):
        raise ProgramError(f"The program has nothing like {unknown[0][:60]!r} to replace. Give a patch to add it.")
    for name in sorted(new, key=lambda name: -old[name].lineno):
        lines[old[name].lineno - 1 : old[name].end_lineno] = [
            indent(_text(given, new[name]), " " * old[name].col_offset)
        ]
    return "\n".join(lines) + "\n"


def _parsed(code: str) -> ast.Module:
    try:
        return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise ProgramError(f"The code is not valid Python: {error}.") from error


def _text(code: str, node: ast.stmt) -> str:
    return dedent("\n".join(code.splitlines()[node.lineno - 1 : node.end_lineno]))


def _shape(source: str) -> tuple[str, Mapping[str, str]]:
    """Return the program with its literals blanked, and its definitions with them."""
    tree = _parsed(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
    definitions = {name: ast.dump(node) for name, node in _definitions(ast.unparse(tree)).items()}
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            node.value = None
    return ast.dump(tree), definitions


def _definitions(code: str) -> dict[str, ast.stmt]:
    """By name, with KnowledgeBase's methods in its place. Another statement goes by its text."""
    found: dict[str, ast.stmt] = {}
    for node in _parsed(code).body:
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
    """Return where the old lines begin: after the hunk before them if possible, and exactly if possible."""
    for tidy in (str, str.strip) if old else ():
        for at in chain(range(start, len(lines)), range(start)):
            if [*map(tidy, lines[at : at + len(old)])] == [*map(tidy, old)]:
                return at
    raise ProgramError(f"The patch does not apply: the program does not have these lines in a row: {old[:4]}.")
