"""Choose the questions, run the chosen parts, and print their figures."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from omnimem import InputError
from omnimem.cli.output import progress_bars, say, say_json
from omnimem_eval.calls import CachedStore
from omnimem_eval.cases import read_cases, sampled
from omnimem_eval.cli import ConsolidationOptions, Part
from omnimem_eval.consolidation import facts, histories
from omnimem_eval.consolidation.trial import Trial, figures
from omnimem_eval.types import Case

_WITH_OWN_DATA = (Part.CHANGES, Part.REVERSALS, Part.PROFILES)


def run(options: ConsolidationOptions) -> None:
    cases, answers, found = chosen_cases(options), not options.no_answers, {}
    parts = options.only or (list(Part) if cases else _WITH_OWN_DATA)
    if not cases and (needy := {*parts} - {*_WITH_OWN_DATA}):
        raise InputError(f"The part '{min(needy)}' needs a benchmark. Give --tiers or --locomo.")
    with closing(CachedStore(options.store, options.config, options.device)) as store, progress_bars() as progress:
        trial = Trial(store, progress)
        scores = {  # generators, so only the chosen ones run
            Part.CHANGES: facts.changes(trial, options.changes, answers),
            Part.REVERSALS: facts.reversals(trial),
            Part.PROFILES: facts.profiles(trial),
            Part.GAINS: histories.gains(trial, cases, answers),
            Part.AGEING: histories.ageing(trial, cases),
            Part.FEEDBACK: histories.feedback(trial, cases),
            Part.SCALING: histories.scaling(trial, cases),
        }
        for part in dict.fromkeys(parts):
            found[part.value] = list(figures(scores[part]))
            if not options.json:
                say("\n".join([f"\n{part.capitalize()}", *(figure.line() for figure in found[part])]))
    if options.json:
        say_json(found)


def chosen_cases(options: ConsolidationOptions) -> list[Case]:
    """Each benchmark is sampled by itself."""
    given = {"omnimembench": options.tiers, "locomo": options.locomo}
    whole = [read_cases(benchmark, data, options.tier) for benchmark, data in given.items() if data]
    chosen = [_narrowed(found, options.history or [], options.type or []) for found in whole]
    if whole and not any(chosen):
        every = [case for found in whole for case in found]
        raise InputError(
            "No question has that --history and --type. "
            f"The histories are {', '.join(case.id for case in every)}, "
            f"and the types {', '.join(sorted({one.type for case in every for one in case.questions}))}."
        )
    drawn = [sampled(found, options.sample, seed=0) if options.sample and found else found for found in chosen]
    return [case for found in drawn for case in found if case.questions]


def _narrowed(cases: Sequence[Case], names: Sequence[str], types: Sequence[str]) -> list[Case]:
    """LoCoMo's adversarial questions have no answer to find, and are left out unless they are asked for."""
    typed = [
        replace(case, questions=[one for one in case.questions if one.type in (types or {one.type} - {"adversarial"})])
        for case in cases
        if not names or case.id in names
    ]
    return [case for case in typed if case.questions]
