"""What `omnimem eval` does, from its options to its exit status."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omnimem.base.errors import InputError, OmnimemError
from omnimem.base.redaction import redacted
from omnimem.cli.output import counted, progress_bars, status
from omnimem.memory import Memory
from omnimem.runtime.config import Config
from omnimem_eval.judges import Judge, judge_model, judge_name
from omnimem_eval.runs.cache import Cache
from omnimem_eval.runs.calls import Calls
from omnimem_eval.runs.digests import digest
from omnimem_eval.runs.journal import Journal
from omnimem_eval.runs.judging import judge_all
from omnimem_eval.runs.publishing import publish
from omnimem_eval.runs.record import Pass, Run, read_run, save_run
from omnimem_eval.runs.results import Answered, answered
from omnimem_eval.runs.runner import Runner
from omnimem_eval.runs.selection import Selection, read_paraphrases
from omnimem_eval.systems.registry import find_systems

if TYPE_CHECKING:
    from omnimem_eval.cli import Options


def evaluate(selection: Selection, options: "Options") -> None:
    systems, cases = find_systems(options.system or ["omnimem"]), selection.cases()
    out = (options.out or Path("omnimem-eval", selection.benchmark)).expanduser()
    store = (options.store or out / "store").expanduser().absolute()
    config = _config(store, options)
    record = Pass(selection, list(systems), str(store), options.device, options.batch, not options.no_cache)
    run = Run(_settings(selection, options), redacted(config.model_dump(mode="json")), [record])
    journal = Journal(out)
    with ExitStack() as stack:
        calls = Calls(stack.enter_context(closing(Cache(store / "eval" / "calls.sqlite"))) if record.cache else None)
        judge = _judge(options, calls)

        def save() -> None:
            record.models = calls.usage()
            save_run(out, run, journal)

        save()
        stack.callback(save)
        progress = stack.enter_context(progress_bars())
        answers, lenient = not options.no_answers, options.allow_missing_media
        runner = Runner(
            systems, config, options.describe, options.k, answers, calls, journal, record, progress, lenient
        )
        for case in cases:
            if runner.run(case):
                save()
        if judge:
            due = list(answered(cases, record.systems, journal))
            with runner.timed("judging"):
                judge_all(judge, judge_name(options.judge), due, journal, progress)
    found = list(answered(cases, record.systems, journal))
    publish(found, read_run(out), record.systems, [store], out if selection.shards == 1 else None, options.json)
    if not cases:
        status(f"Shard {selection.shard}/{selection.shards} is empty: there are fewer histories than shards.")
    if selection.shards > 1:
        status(f"When every shard is done, run `omnimem eval report {out}`, adding any other shards' folders.")
    if cases:
        _check(found, record)


def merge(folders: Sequence[Path], out: Path, moved: Mapping[str, Any], as_json: bool) -> None:
    refusal = "These runs have different settings ({}). Report them apart."
    run = reduce(lambda ours, theirs: ours.join(theirs, refusal), map(read_run, folders))
    selections = [_moved(one.selection, moved) for one in run.passes]
    cases = [case for selection in {digest(one): one for one in selections}.values() for case in selection.cases()]
    systems = list(dict.fromkeys(name for one in run.passes for name in one.systems))
    found = list(answered(cases, systems, Journal(*folders)))
    if not found:
        raise InputError("These folders hold no outcome for the data as it is now. Check --data, or run again.")
    for gap in _gaps(selections, found, {(case.namespace, one.id) for case in cases for one in case.questions}):
        status(f"Warning: {gap}")
    stores = [*(Path(one.store) for one in run.passes), *(folder / "store" for folder in folders)]
    publish(found, run, systems, stores, out, as_json)


def _config(store: Path, options: "Options") -> Config:
    """As given or as the store recorded. Opening it also refuses encoders that are not the store's."""
    with Memory(store, config=options.config, device=options.device) as memory:
        return memory.config


def _settings(selection: Selection, options: "Options") -> dict[str, Any]:
    """What the outcomes in one folder must have in common, besides the config."""
    return {
        "benchmark": selection.benchmark,
        "mode": selection.arguments.get("mode", "raw"),
        "k": options.k,
        "answers": not options.no_answers,
        "describe": options.describe,
        "sample": selection.sample,
        "seed": selection.sample and selection.seed,
        "paraphrases": selection.paraphrases and digest(read_paraphrases(Path(selection.paraphrases))),
    }


def _judge(options: "Options", calls: Calls) -> Judge | None:
    if not (options.judge or options.judge_url):
        return None
    address = options.judge_url or os.environ.get("JUDGE_API_BASE") or os.environ.get("LLM_API_BASE")
    model = judge_model(options.judge, options.judge_url)
    return Judge(calls.watch("judge", model, [judge_name(options.judge), address]))


def _check(found: Sequence[Answered], record: Pass) -> None:
    if errors := [one.line.outcome for one in found if one.line.outcome.error is not None]:
        raise OmnimemError(
            f"{counted(len(errors), 'question')} failed; running this command again retries them. "
            f"The first, {errors[0].question} of {errors[0].system}: {errors[0].error}"
        )
    if not found:
        raise InputError(" ".join(f"{name} cannot be run. {why}" for name, why in record.not_run.items()))


def _moved(selection: Selection, moved: Mapping[str, Any]) -> Selection:
    return replace(selection, arguments={name: moved.get(name, value) for name, value in selection.arguments.items()})


def _gaps(selections: Sequence[Selection], found: Sequence[Answered], asked: set[tuple[str, str]]) -> list[str]:
    """What keeps the systems' figures from covering the same, whole set of questions."""
    present = {(one.shard, one.shards) for one in selections}
    absent = {(shard, shards) for _, shards in present for shard in range(1, shards + 1)} - present
    counts = Counter(one.line.outcome.system for one in found)
    return [
        *(f"Shard {shard}/{shards} is not among these runs." for shard, shards in sorted(absent)),
        *(f"{name} has outcomes for {n} of {len(asked)} questions." for name, n in counts.items() if n < len(asked)),
    ]
