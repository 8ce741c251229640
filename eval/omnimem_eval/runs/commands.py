"""What `omnimem eval` does: run a benchmark or merge runs, print the tables, and write the report."""

import json
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from omnimem import InputError, Media, Memory, OmnimemError
from omnimem.base.disk import has_store
from omnimem.base.redaction import redacted
from omnimem.cli.output import counted, progress_bars, say, say_json, status
from omnimem_eval.benchmarks import BENCHMARKS
from omnimem_eval.benchmarks.omnimembench_scores import write_scores
from omnimem_eval.calls import CachedStore, digest
from omnimem_eval.cases import Selection, read_paraphrases
from omnimem_eval.cli import Options
from omnimem_eval.files import write_file
from omnimem_eval.runs.caveats import caveats, gaps, mark
from omnimem_eval.runs.estimate import render_estimate
from omnimem_eval.runs.preflight import preflight
from omnimem_eval.runs.record import Answered, Journal, Pass, Run, save_run, with_earlier
from omnimem_eval.runs.report import MediaOf, write_report
from omnimem_eval.runs.runner import Runner
from omnimem_eval.summary import render_text, summarise
from omnimem_eval.systems.base import find_systems
from omnimem_eval.types import Case

_SAVE_EVERY_SECONDS = 5

log = logging.getLogger("omnimem")


def evaluate(selection: Selection, options: Options) -> None:
    if options.judge_prompts and not (selection.benchmark == "omnimembench" and (options.judge or options.judge_url)):
        raise InputError("--judge-prompts is for OmniMemBench with a --judge. Name one, or leave it out.")
    systems, cases = find_systems(options.system or ["omnimem"]), selection.cases()
    out, is_cached = (options.out or Path("omnimem-eval", selection.benchmark)).expanduser(), not options.no_cache
    store = CachedStore(options.store or out / "store", options.config, options.device, is_cached)
    with closing(store), progress_bars() as progress:
        record = Pass(selection, list(systems), str(store.path), options.device, options.batch, is_cached)
        run = Run(_settings(selection, options), redacted(store.config.model_dump(mode="json")), [record])
        journal = Journal(out)
        runner = Runner(systems, store, options, journal, record, progress)
        if options.preflight or options.estimate:
            with_earlier(out, run)
            record.estimate = preflight(runner, cases, out)
            if options.estimate:
                say(json.dumps(record.estimate, indent=2) if options.json else render_estimate(record.estimate))
                return
            status(render_estimate(record.estimate))
        _run(runner, cases, run, out)
    found = journal.answered(cases, record.systems)
    whole_out = out if selection.shards == 1 else None
    _publish(found, cases, Run.load(out), record.systems, [store.path], whole_out, options.json)
    if not cases:
        status(f"Shard {selection.shard}/{selection.shards} is empty: there are fewer histories than shards.")
    if selection.shards > 1:
        status(f"When every shard is done, run `omnimem eval report {out}`, adding any other shards' folders.")
    if errors := [one.line.outcome for one in found if one.line.outcome.error is not None]:
        raise OmnimemError(
            f"{counted(len(errors), 'question')} failed; running this command again retries them. "
            f"The first, {errors[0].question} of {errors[0].system}: {errors[0].error}"
        )
    if cases and not found:
        raise InputError(" ".join(f"{name} cannot be run. {why}" for name, why in record.not_run.items()))


def merge(folders: Sequence[Path], out: Path, moved: Mapping[str, Any], as_json: bool) -> None:
    """`moved` has the new places of the runs' `data` and `media`."""
    refusal = "These runs have different settings ({}). Report them apart."
    run = reduce(lambda ours, theirs: ours.join(theirs, refusal), map(Run.load, folders))
    selections = [_moved(one.selection, moved) for one in run.passes]
    cases = [case for selection in {digest(one): one for one in selections}.values() for case in selection.cases()]
    systems = list(dict.fromkeys(name for one in run.passes for name in one.systems))
    found = Journal(*folders).answered(cases, systems)
    if not found:
        raise InputError("These folders hold no outcome for the data as it is now. Check --data, or run again.")
    _warn_of_gaps(selections, cases, found)
    stores = [*(Path(one.store) for one in run.passes), *(folder / "store" for folder in folders)]
    _publish(found, cases, run, systems, stores, out, as_json)


def _run(runner: Runner, cases: Sequence[Case], run: Run, out: Path) -> None:
    """The record is saved on the way, so that a killed command loses little of its counts."""

    def save() -> float:
        runner.record.models = runner.store.calls.usage()
        save_run(out, run, runner.journal)
        return time.monotonic()

    saved = save()
    try:
        for case in cases:
            if runner.run(case):
                saved = save()
        for _ in runner.judge(runner.unjudged(cases)):
            if time.monotonic() - saved > _SAVE_EVERY_SECONDS:
                saved = save()
    finally:
        save()


def _settings(selection: Selection, options: Options) -> dict[str, Any]:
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


def _moved(selection: Selection, moved: Mapping[str, Any]) -> Selection:
    return replace(selection, arguments={name: moved.get(name, value) for name, value in selection.arguments.items()})


def _warn_of_gaps(selections: Sequence[Selection], cases: Sequence[Case], found: Sequence[Answered]) -> None:
    """Say what keeps the systems' figures from covering the same, whole set of questions."""
    present = {(one.shard, one.shards) for one in selections}
    for absent in sorted({(shard, shards) for _, shards in present for shard in range(1, shards + 1)} - present):
        log.warning("Shard %d/%d is not among these runs.", *absent)
    for gap in gaps(found, cases):
        log.warning("%s", gap)


def _publish(
    found: Sequence[Answered],
    cases: Sequence[Case],
    run: Run,
    systems: Sequence[str],
    stores: Sequence[Path],
    out: Path | None,
    as_json: bool,
) -> None:
    """Print the tables. With `out`, also write the summary, the report and the benchmark's own results files."""
    if not found:
        status("There are no outcomes to report.")
        return
    results = [one.scored(run.settings["k"]) for one in found]
    overview = run.overview(one.line for one in found)
    overview["judge"] = _judge_of(found)
    for key in ("notes", "not_run"):
        overview[key] = {name: text for name, text in overview[key].items() if name in systems}
    summary = summarise(results, caveats(found, cases, overview))
    document = {**summary.as_dict(), "run": overview}
    if as_json:
        say_json(document)
    else:
        say("\n".join([render_text(summary), *_remarks(overview)]))
    if out:
        write_file(out / "summary.json", json.dumps(document, indent=2) + "\n")
        chat = run.config.get("chat")
        llm_name = chat["model"] if chat and chat["enabled"] else "embedded"
        benchmark, mode = run.settings["benchmark"], run.settings["mode"]
        mark(BENCHMARKS[benchmark].export(results, out, llm_name, mode), summary.caveats)
        if benchmark == "omnimembench":
            write_scores(results, out, llm_name, overview, summary.caveats)
        with _stored_media(stores) as media_of:
            write_report(results, summary, overview, out / "report.html", media_of)
        status(f"The report is {out / 'report.html'}")


def _judge_of(found: Sequence[Answered]) -> str | None:
    """Return the one judge of these outcomes, if they have any."""
    judges = sorted({one.line.judge for one in found if one.line.judge})
    if len(judges) > 1:
        raise InputError(f"These outcomes were judged by {' and '.join(judges)}. Run them again with one --judge.")
    return judges[0] if judges else None


def _remarks(overview: dict[str, Any]) -> list[str]:
    remarks = [f"{name}: {note}" for name, note in overview["notes"].items()]
    remarks += [f"{name}: not run. {why}" for name, why in overview["not_run"].items()]
    unread = overview["unread_media"].items()
    remarks += [f"{name}: {counted(count, 'media file')} could not be read." for name, count in unread]
    return ["", *remarks] if remarks else []


@contextmanager
def _stored_media(folders: Sequence[Path]) -> Iterator[MediaOf]:
    """Yield a function that finds a turn's media in the first of these stores that has it."""
    with ExitStack() as stack:
        stores = [stack.enter_context(Memory(folder)) for folder in dict.fromkeys(folders) if has_store(folder)]
        if not stores:
            log.warning("The store %s is gone, so the report shows no media.", folders[0])

        def media_of(case: Case, id: str) -> list[Media]:
            records = (store.for_namespace(case.namespace).get(id) for store in stores)
            return next((record.media for record in records if record), [])

        yield media_of
