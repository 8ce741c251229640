"""A run as one HTML file that needs nothing beside it, and runs no script."""

import difflib
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from omnimem_eval.benchmarks.files import write_file
from omnimem_eval.evolve.record import Candidate, Run


def write_inspector(run: Run, path: Path) -> None:
    templates = Environment(
        loader=PackageLoader("omnimem_eval.evolve"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    last = run.candidates[-1].iteration
    page = templates.get_template("inspector.html").render(
        run=run,
        last=last,
        bests=[run.best(until).score for until in range(last + 1)],
        winner=run.best(),
        places=_places(run),
        diffs={one.number: _diff(run.candidates[one.parent], one) for one in run.candidates if one.parent is not None},
    )
    write_file(path, page)


def _places(run: Run) -> dict[int, tuple[int, int]]:
    """Each program's generation, and its row in the family tree, where a first child is beside its parent."""
    places: dict[int, tuple[int, int]] = {}

    def lay(parent: int | None, generation: int, row: int) -> int:
        for child in (one for one in run.candidates if one.parent == parent):
            places[child.number] = generation, row
            row = max(row + 1, lay(child.number, generation + 1, row))
        return row

    lay(None, 0, 0)
    return places


def _diff(parent: Candidate, child: Candidate) -> list[str]:
    return [*difflib.unified_diff(parent.source.splitlines(), child.source.splitlines(), lineterm="", n=2)][2:]
