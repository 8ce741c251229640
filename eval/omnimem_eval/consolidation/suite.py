"""Run the chosen parts, and print their figures."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from omnimem.base.errors import InputError
from omnimem.cli.output import progress_bars, say, say_json
from omnimem.memory import Memory
from omnimem.sources.tiers import tier_name
from omnimem_eval.consolidation import changes, histories, profiles
from omnimem_eval.consolidation.trial import Figure, Trial
from omnimem_eval.runs.cache import Cache
from omnimem_eval.runs.calls import Calls
from omnimem_eval.runs.selection import Selection, sampled
from omnimem_eval.types import Case


def cases(
    tiers: str | None, tier: str, locomo: str | None, names: list[str], types: Sequence[str], sample: int | None
) -> list[Case]:
    """LoCoMo's adversarial questions have no answer to find, and are left out."""
    arguments: dict[str, dict[str, Any]] = {
        "omnimembench": {"data": tiers, "media": None, "tiers": [tier_name(tier)], "characters": [], "mode": "raw"},
        "locomo": {"data": locomo, "conversations": []},
    }
    whole = [Selection(benchmark, given).cases() for benchmark, given in arguments.items() if given["data"]]
    chosen = [_narrowed(found, names, types) for found in whole]
    if whole and not any(chosen):
        every = [case for found in whole for case in found]
        raise InputError(
            "No question has that --history and --type. "
            f"The histories are {', '.join(case.id for case in every)}, "
            f"and the types {', '.join(sorted({one.type for case in every for one in case.questions}))}."
        )
    drawn = [sampled(found, sample, seed=0) if sample and found else found for found in chosen]
    return [case for found in drawn for case in found if case.questions]


def _narrowed(cases: Sequence[Case], names: Sequence[str], types: Sequence[str]) -> list[Case]:
    named = [case for case in cases if case.id in (names or [case.id])]
    typed = [
        replace(case, questions=[one for one in case.questions if one.type in (types or {one.type} - {"adversarial"})])
        for case in named
    ]
    return [case for case in typed if case.questions]


def run(
    parts: Sequence[str],
    cases: Sequence[Case],
    topics: Path | None,
    answers: bool,
    store: Path,
    config: str | None,
    device: str,
    as_json: bool,
) -> None:
    if not cases and (needy := {*parts} - {"changes", "reversals", "profiles"}):
        raise InputError(f"The part {min(needy)!r} needs a benchmark. Give --tiers or --locomo.")
    with Memory(store, config=config, device=device) as memory:
        settings = memory.config
    found = {}
    with closing(Cache(store / "eval" / "calls.sqlite")) as cache, progress_bars() as progress:
        trial = Trial(store, settings, device, Calls(cache), progress)
        measures: dict[str, Callable[[], list[Figure]]] = {
            "changes": lambda: changes.measure(trial, topics or changes.SHIPPED, answers),
            "reversals": lambda: changes.reversals(trial),
            "profiles": lambda: profiles.measure(trial, profiles.SHIPPED),
            "gains": lambda: histories.gains(trial, cases, answers),
            "ageing": lambda: histories.ageing(trial, cases),
            "feedback": lambda: histories.feedback(trial, cases),
            "scaling": lambda: histories.scaling(trial, cases),
        }
        for part in parts:
            found[part] = measures[part]()
            if not as_json:
                say("\n".join([f"\n{part.capitalize()}", *map(_line, found[part])]))
    if as_json:
        say_json(found)


def _line(figure: Figure) -> str:
    value, gain = figure.value, figure.gain
    interval = f" [{value.low:.2f}, {value.high:.2f}] n={value.n}" if value.n > 1 else ""
    paired = f"  {gain.mean:+.3f} [{gain.low:+.3f}, {gain.high:+.3f}]" if gain else ""
    return f"  {figure.measure:<40}{figure.arm:<24}{value.mean:.3f}{interval}{paired}"
