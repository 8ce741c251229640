"""One HTML file that needs nothing beside it, and runs no script."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from omnimem_eval import plots, tables
from omnimem_eval.benchmarks.files import write_file
from omnimem_eval.report.failures import MediaOf, gather
from omnimem_eval.report.previews import embed
from omnimem_eval.summary import summarise
from omnimem_eval.types import Result


def write_report(results: Sequence[Result], run: Mapping[str, Any], path: Path, media_of: MediaOf) -> None:
    """`run` is shown as it is, apart from `not_run`, which gives the reason for each system that was left out."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader("omnimem_eval.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    summary = summarise(results)
    failures = gather(results, media_of)
    systems = list(dict.fromkeys(tally.system for tally in summary.tallies))
    page = templates.get_template("report.html").render(
        benchmark=", ".join(dict.fromkeys(result.case.benchmark for result in results)),
        caveat=tables.NO_JUDGE if tables.lacks_judge(summary) else None,
        not_run=run.get("not_run") or {},
        plots=[(table, plots.across_tiers(table, systems)) for table in tables.across_tiers(summary)],
        tiers=[(tier, list(tables.of_tier(summary, tier)), tables.costs(summary, tier)) for tier in summary.tiers],
        failures=failures,
        previews=embed(failures.media),
        run={key: _shown(value) for key, value in run.items() if key != "not_run"},
    )
    write_file(path, page)


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=1, ensure_ascii=False, default=str)
