"""Have a judge score the outcomes that it has not scored yet."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from omnimem.base.types import OnProgress
from omnimem_eval.benchmarks import BENCHMARKS
from omnimem_eval.judges import Judge
from omnimem_eval.runs.journal import Journal, Line
from omnimem_eval.runs.results import Answered

_AT_ONCE = 4


def judge_all(judge: Judge, name: str, answered: Sequence[Answered], journal: Journal, progress: OnProgress) -> None:
    """Judgments that failed before are tried again."""

    def judged(one: Answered) -> Line:
        verdicts, unjudged = BENCHMARKS[one.case.benchmark].judge(judge, one.case, one.question, one.line.outcome)
        return replace(one.line, judge=name, verdicts=verdicts, unjudged=unjudged)

    due = [one for one in answered if one.line.outcome.error is None and (one.line.judge != name or one.line.unjudged)]
    pool = ThreadPoolExecutor(_AT_ONCE, thread_name_prefix="omnimem-judge")
    try:
        for done, line in enumerate(pool.map(judged, due), start=1):
            journal.append([line])
            progress("Judging", done, len(due))
    finally:
        pool.shutdown(cancel_futures=True)
