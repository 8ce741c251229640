"""The mutator that needs no model: it changes the numbers and choices that a program declares in TUNABLE."""

import ast
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from omnimem.programs.interface import ProgramError, check_source
from omnimem_eval.evolve.record import Candidate, Run, Transcript

_TRIES = 100
_STEP, _JUMP = 0.3, 0.25


@dataclass(frozen=True)
class Mutation:
    """`attempt` returns a child's source, given why the last attempt failed, if there was one."""

    note: str
    attempt: Callable[[str | None], str]
    can_repair: bool = True


class Tuner:
    def can_mutate(self, source: str) -> bool:
        return bool(tunable_constants(source))

    def mutate(
        self, run: Run, parent: Candidate, cases: Callable[[], list[Transcript]], rng: random.Random
    ) -> Mutation:
        """One or two values move, to a program that the run has not had."""
        constants, seen = tunable_constants(parent.source), {one.source for one in run.candidates}
        for _ in range(_TRIES):
            names = rng.sample(sorted(constants), min(len(constants), rng.choice((1, 2))))
            old = {name: ast.literal_eval(constants[name][0]) for name in names}
            new = {name: _moved(old[name], constants[name][1], rng) for name in names}
            source = parent.source
            for name, value in new.items():
                source = _replaced(source, tunable_constants(source)[name][0], repr(value))
            if source not in seen:
                break
        changes = [f"{name} from {old[name]!r} to {new[name]!r}" for name in names if old[name] != new[name]]
        return Mutation("; ".join(changes) or "No value is left to try", lambda _: source, can_repair=False)


def tunable_constants(source: str) -> dict[str, tuple[ast.expr, Any]]:
    """Return each constant's value in the source, and its range as a pair or its choices as a list. Nothing is run."""
    constants = {
        node.targets[0].id: node.value
        for node in check_source(source).body
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
    }
    try:
        spaces = dict(ast.literal_eval(constants["TUNABLE"])) if "TUNABLE" in constants else {}
        if not all(_fits(ast.literal_eval(constants[name]), space) for name, space in spaces.items()):
            raise ValueError("a range is not two numbers in order, or its constant is not a number")
    except (ValueError, TypeError, KeyError) as error:
        raise ProgramError(
            f"TUNABLE is not valid ({error!r:.200}). It maps the names of plain constants to (low, high) or [choices]."
        ) from error
    return {name: (constants[name], space) for name, space in spaces.items()}


def _fits(value: object, space: object) -> bool:
    if isinstance(space, tuple):
        return len(space) == 2 and all(isinstance(one, int | float) for one in (value, *space)) and space[0] <= space[1]
    return isinstance(space, list) and bool(space)


def _moved(value: Any, space: Any, rng: random.Random) -> Any:
    if isinstance(space, list):
        return rng.choice(space)
    low, high = space
    moved = rng.uniform(low, high) if rng.random() < _JUMP else rng.gauss(value, _STEP * (high - low))
    moved = min(high, max(low, moved))
    return round(moved) if isinstance(low, int) and isinstance(high, int) else float(f"{moved:.3g}")


def _replaced(source: str, node: ast.expr, text: str) -> str:
    """Columns count bytes."""
    lines = source.encode().splitlines(keepends=True)
    last = (node.end_lineno or node.lineno) - 1
    middle = lines[node.lineno - 1][: node.col_offset] + text.encode() + lines[last][node.end_col_offset :]
    return b"".join([*lines[: node.lineno - 1], middle, *lines[last + 1 :]]).decode()
