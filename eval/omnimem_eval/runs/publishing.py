"""Print a run's tables, and write its report and the benchmark's own results files."""

import json
import logging
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from omnimem.base.disk import has_store
from omnimem.base.storage import Store
from omnimem.base.types import Media
from omnimem.cli.output import counted, say, say_json, status
from omnimem.runtime.plugins import load_backend
from omnimem_eval.benchmarks import BENCHMARKS
from omnimem_eval.benchmarks.files import write_file
from omnimem_eval.report import write_report
from omnimem_eval.runs.record import Run
from omnimem_eval.runs.results import Answered, judge_of, scored
from omnimem_eval.summary import render_text, summarise
from omnimem_eval.types import Case, Result

log = logging.getLogger("omnimem")


def publish(
    found: Sequence[Answered], run: Run, systems: Sequence[str], stores: Sequence[Path], out: Path | None, as_json: bool
) -> None:
    """Without `out`, nothing is written."""
    if not found:
        status("There are no outcomes to report.")
        return
    results = [scored(one, run.settings["k"]) for one in found]
    overview = run.overview(one.line for one in found)
    overview["judge"] = judge_of(found)
    for key in ("notes", "not_run"):
        overview[key] = {name: text for name, text in overview[key].items() if name in systems}
    summary = summarise(results)
    document = {**summary.as_dict(), "run": overview}
    if as_json:
        say_json(document)
    else:
        say("\n".join([render_text(summary), *_remarks(overview)]))
    if out:
        write_file(out / "summary.json", json.dumps(document, indent=2) + "\n")
        chat = run.config.get("chat")
        llm_name = chat["model"] if chat and chat["enabled"] else "embedded"
        BENCHMARKS[run.settings["benchmark"]].export(results, out, llm_name, run.settings["mode"])
        _write_report(results, overview, stores, out / "report.html")
        status(f"The report is {out / 'report.html'}")


def _remarks(overview: dict[str, Any]) -> list[str]:
    remarks = [f"{name}: {note}" for name, note in overview["notes"].items()]
    remarks += [f"{name}: not run. {why}" for name, why in overview["not_run"].items()]
    unread = overview["unread_media"].items()
    remarks += [f"{name}: {counted(count, 'media file')} could not be read." for name, count in unread]
    return ["", *remarks] if remarks else []


def _write_report(results: Sequence[Result], overview: dict[str, Any], folders: Sequence[Path], path: Path) -> None:
    with ExitStack() as stack:
        opened = (load_backend("store", "folder")(folder) for folder in dict.fromkeys(folders) if has_store(folder))
        stores: list[Store] = [stack.enter_context(closing(store)) for store in opened]
        if not stores:
            log.warning("The store %s is gone, so the report shows no media.", folders[0])

        def media_of(case: Case, id: str) -> list[Media]:
            for turns in (store.turns(case.namespace) for store in stores):
                if (key := turns.key_of(id)) is not None:
                    return turns.entries([key])[0].record.media
            return []

        write_report(results, overview, path, media_of)
