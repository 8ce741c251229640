"""Write and read the files of a run's folder: its record, its pages, and a benchmark's own results."""

import json
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from jinja2 import Environment, PackageLoader, StrictUndefined
from more_itertools import map_reduce
from pydantic import TypeAdapter

from omnimem import InputError
from omnimem_eval.types import Result

Shape = TypeVar("Shape")

RECORD = "run.json"

_NAME_CHARACTERS = 100


def safe_name(name: str) -> str:
    """Return a name as one plain component of a path."""
    return re.sub(r"[^A-Za-z0-9._-]+", "_", name)[:_NAME_CHARACTERS].strip(".") or "unnamed"


def write_results(
    results: Sequence[Result], path_of: Callable[[Result], Path], render: Callable[[Sequence[Result]], str]
) -> list[Path]:
    """Write each group of results that shares a path."""
    groups = map_reduce(results, path_of)
    for path, group in groups.items():
        if len(systems := sorted({result.outcome.system for result in group})) > 1:
            raise InputError(f"The systems {' and '.join(systems)} would both be written to {path}. Rename one.")
        write_file(path, render(group))
    return list(groups)


def write_file(path: Path, text: str) -> None:
    """The file is replaced whole, so a killed command leaves the old one."""
    aside = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        aside.write_text(text, encoding="utf-8", errors="replace")
        aside.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from error


def write_page(path: Path, template: str, **values: object) -> None:
    """Write one HTML file that needs nothing beside it, and runs no script."""
    loader = PackageLoader("omnimem_eval")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    write_file(path, pages.get_template(template).render(values))


def read_record(shape: type[Shape], folder: Path, command: str) -> Shape:
    """Return the `run.json` that a command wrote in a folder."""
    path = folder / RECORD
    try:
        return TypeAdapter(shape).validate_python(json.loads(path.read_bytes()))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Name a folder that was a run's --out.") from error
    except ValueError as error:
        raise InputError(f"{path} is not the record of `omnimem {command}`. Choose another folder.") from error
