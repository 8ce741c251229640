"""What is left of a run, and what that will cost at the rates of a probe."""

import mimetypes
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from omnimem import Memory, Turn
from omnimem.base.checks import to_attachments
from omnimem.cli.output import duration
from omnimem_eval.runs.record import Answered
from omnimem_eval.runs.runner import Runner
from omnimem_eval.summary import aligned
from omnimem_eval.types import Case, Question

Cost: TypeAlias = dict[str, float]
"""By the names in `COSTS`. Calls and tokens are those of the chat model and the judge."""

COSTS = ("calls", "estimated_prompt_tokens", "estimated_reply_tokens", "seconds")
ANSWERS, RETRIEVALS = "judging answers", "judging retrievals"


@dataclass
class Work:
    """What is still to do. `cases` have questions to be put, by system, and `files` are paths or URLs by kind."""

    cases: list[tuple[Case, dict[str, list[Question]]]]
    unjudged: list[Answered]
    turns: int
    files: dict[str, list[str]]

    def __bool__(self) -> bool:
        return bool(self.cases or self.unjudged)


@dataclass
class Rates:
    """The cost of one item of each stage. `key` stands for the settings under which they were measured.

    The systems in `reading` are handed the whole history, which in the probe had so many `turns`.
    """

    key: str
    stages: dict[str, Cost] = field(default_factory=dict)
    retrieving: list[str] = field(default_factory=list)
    reading: list[str] = field(default_factory=list)
    turns: int = 1


def work_left(runner: Runner, cases: Sequence[Case]) -> Work:
    """A file that several histories share is encoded once."""
    due = [(case, questions) for case in cases if (questions := runner.unanswered(case))]
    with runner.store.open("default") as memory:
        turns = sum(max(0, len(case.turns) - len(memory.for_namespace(case.namespace))) for case, _ in due)
        files = files_of(turn for case, _ in due for turn in case.turns)
        fresh = {kind: [one for one in some if not _is_encoded(memory, one)] for kind, some in files.items()}
    return Work(due, runner.unjudged(cases), turns, fresh)


def files_of(turns: Iterable[Turn]) -> dict[str, list[str]]:
    """Return the distinct paths and URLs, by the kind that their names suggest."""
    files = defaultdict(list)
    for source in dict.fromkeys(str(item.source) for turn in turns for item in to_attachments(turn.media)):
        kind = (mimetypes.guess_type(source)[0] or "").partition("/")[0]
        files[f"{kind if kind in ('image', 'audio', 'video') else 'other'} files"].append(source)
    return files


def estimate(work: Work, rates: Rates, answers: bool) -> dict[str, Cost]:
    """Return each stage's number of items and cost, and their total. Replies that the cache holds will cost less."""
    items = Counter({"turns": work.turns, **{kind: len(files) for kind, files in work.files.items()}})
    weights: defaultdict[str, float] = defaultdict(float)
    judged = [(one.line.outcome.system, one.question) for one in work.unjudged]
    for case, due in work.cases:
        for name, questions in due.items():
            items.update({f"{name}: turns": len(case.turns), f"{name}: questions": len(questions)})
            if name in rates.reading:
                weights[f"{name}: questions"] += len(questions) * len(case.turns) / rates.turns
            judged += [(name, one) for one in questions if f"{name}: questions" in rates.stages]
    items[ANSWERS] = len(judged) * answers
    items[RETRIEVALS] = sum(name in rates.retrieving and bool(one.clues) for name, one in judged)
    stages = {stage: _scaled(rate, items[stage], weights.get(stage)) for stage, rate in rates.stages.items()}
    stages = {stage: cost for stage, cost in stages.items() if cost["items"]}
    return stages | {"total": {name: sum(cost[name] for cost in stages.values()) for name in COSTS}}


def render_estimate(stages: Mapping[str, Cost]) -> str:
    lines = [["", "items", "calls", "prompt tokens", "reply tokens", "time"]]
    for stage, cost in stages.items():
        counts = (f"{cost[name]:,.0f}" if cost.get(name) else "-" for name in ("items", *COSTS[:-1]))
        lines.append([stage, *counts, duration(cost["seconds"])])
    return f"Still to do, estimated from a small probe:\n{aligned(lines)}"


def _scaled(rate: Cost, items: int, weight: float | None) -> Cost:
    """With a `weight`, prompts and time grow with the history, and the number of replies does not."""
    factors = dict.fromkeys(("estimated_prompt_tokens", "seconds"), weight) if weight else {}
    return {"items": items, **{name: round(rate[name] * factors.get(name, items)) for name in COSTS}}


def _is_encoded(memory: Memory, source: str) -> bool:
    files = memory.workspace.tables.store.files
    info = files.recognise(Path(source)) if os.path.isfile(source) else None  # noqa: PTH113 (a name may be too long)
    return info is not None and any(files.done(step, [info.id]) for step in ("visual", "speech", "sound", "document"))
