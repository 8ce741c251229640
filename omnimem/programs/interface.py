"""What a program must define, may import, and may use up."""

import ast
from dataclasses import dataclass

from omnimem.base.errors import OmnimemError

CLASSES = ("KnowledgeItem", "Query", "KnowledgeBase")
INSTRUCTIONS = ("INSTRUCTION_KNOWLEDGE_ITEM", "INSTRUCTION_QUERY", "INSTRUCTION_RESPONSE", "ALWAYS_ON_KNOWLEDGE")
SETTINGS = {"MIN_CONFIDENCE": 0.0, "ROOM": 1.0, "OWN_LAYOUT": False}
"""The constants that a program may define for the answerer, with their defaults."""
IMPORTS = (
    *("json", "re", "math", "hashlib", "collections", "dataclasses", "typing", "datetime", "textwrap", "sqlite3"),
    *("chromadb", "__future__", "bisect", "functools", "heapq", "itertools", "operator", "statistics", "string"),
)

_MAX_SOURCE_CHARACTERS = 100_000


class ProgramError(OmnimemError):
    """A program is faulty, or has overstepped a limit."""


class ToolError(OmnimemError):
    """A request to the toolkit cannot be met. The program is told, and may go on."""


@dataclass(frozen=True)
class Limits:
    """All but the memory are for one read or write. The time that the toolkit takes is not the program's."""

    seconds: float = 60.0
    memory_bytes: int = 1 << 30
    read_characters: int = 3000
    model_calls: int = 1
    searches: int = 32
    requests: int = 1000


def check_source(source: str) -> ast.Module:
    """The gates that need not run it. They help its author; the sandbox does not rely on them."""
    if len(source) > _MAX_SOURCE_CHARACTERS:
        raise ProgramError(f"It has over {_MAX_SOURCE_CHARACTERS:,} characters. Shorten it.")
    try:
        tree = ast.parse(source, "program.py")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ProgramError(f"It is not valid Python: {error}.") from error
    if missing := [name for name in CLASSES if name not in _classes(tree)]:
        raise ProgramError(f"It has no class {missing[0]}. Define {', '.join(CLASSES)}.")
    for node in ast.walk(tree):
        names = [one.name for one in node.names] if isinstance(node, ast.Import) else []
        for name in [node.module or "."] if isinstance(node, ast.ImportFrom) else names:
            if name.partition(".")[0] not in IMPORTS:
                raise ProgramError(f"It imports {name}. Use only: {', '.join(IMPORTS)}.")
    return tree


def _classes(tree: ast.Module) -> set[str]:
    return {node.name for node in tree.body if isinstance(node, ast.ClassDef)}
