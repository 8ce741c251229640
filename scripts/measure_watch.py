"""Measure how soon a change in a followed folder of notes is searchable. docs/results.md has the results.

PYTHONPATH=tests/support/plugin python scripts/measure_watch.py tests/support/toy.toml 100 10000
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from omnimem import Memory

ROUNDS = 5


def measure(config: str, notes: int, folder: Path) -> None:
    (root := folder / "notes").mkdir()
    for number in range(notes):
        (root / f"{number}.md").write_text(f"Note {number} is about errand {number * 7919}.")
    changes: dict[str, Callable[[int], object]] = {
        "new": lambda n: (root / f"new-{n}.md").write_text(f"A new thought, number {n}."),
        "edited": lambda n: (root / f"{n}.md").write_text(f"Note {n} was thought over."),
        "moved": lambda n: (root / f"{n}.md").rename(root / f"moved-{n}.md"),
        "deleted": lambda n: (root / f"moved-{n}.md").unlink(),
    }
    with Memory(folder / "store", config=config) as memory:
        reports = memory.watch(root)

        def timed(change: Callable[[], object]) -> tuple[float, float]:
            wall, cpu = time.monotonic(), time.process_time()
            change()
            next(reports)  # a round is searchable once it is reported
            return time.monotonic() - wall, time.process_time() - cpu

        print(f"{notes:,} notes, catching up: {timed(lambda: None)[1]:.1f} CPU s")
        for name, change in changes.items():
            wall, cpu = map(median, zip(*(timed(partial(change, n)) for n in range(ROUNDS)), strict=True))
            print(f"  {name}: {wall:.2f} s, {cpu:.3f} CPU s")
        reports.close()


if __name__ == "__main__":
    for size in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as scratch:
            measure(sys.argv[1], int(size), Path(scratch))
