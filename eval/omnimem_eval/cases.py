"""Choose a benchmark's cases and questions, and store their histories."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from omnimem import InputError, MediaError, Memory
from omnimem.base.text_files import read_text
from omnimem.base.types import Describe, OnProgress
from omnimem.cli.output import counted
from omnimem.sources.tiers import rebuild_command, tier_name, unread_media
from omnimem_eval.benchmarks import BENCHMARKS
from omnimem_eval.calls import digest
from omnimem_eval.types import Case

_PATH_ARGUMENTS = ("data", "media")


@dataclass(frozen=True)
class Selection:
    """`arguments` are those of the benchmark's `cases`, with paths as absolute strings. Shards count from 1."""

    benchmark: str
    arguments: dict[str, Any]
    sample: int | None = None
    seed: int = 0
    paraphrases: str | None = None
    shard: int = 1
    shards: int = 1

    def cases(self) -> list[Case]:
        """The sample is drawn first, so that neither paraphrases nor shards change it."""
        paths = {name: Path(self.arguments[name]) for name in _PATH_ARGUMENTS if self.arguments.get(name)}
        cases = BENCHMARKS[self.benchmark].cases(**{**self.arguments, **paths})
        if self.sample is not None:
            cases = sampled(cases, self.sample, self.seed)
        cases = [case for case in cases if case.questions]
        if self.paraphrases:
            cases = _paraphrased(cases, Path(self.paraphrases))
        ours = set(sorted({case.id for case in cases})[self.shard - 1 :: self.shards])
        return [case for case in cases if case.id in ours]


def read_cases(benchmark: str, data: Path | None, tier: str) -> list[Case]:
    """Return all of a benchmark's cases, or those of one of OmniMemBench's tiers."""
    data = data and data.expanduser().absolute()
    if benchmark == "omnimembench":
        return BENCHMARKS[benchmark].cases(data, [tier_name(tier)])
    if data is None:
        raise InputError(f"{benchmark} needs its file. Give --data.")
    return BENCHMARKS[benchmark].cases(data)


def sampled(cases: Sequence[Case], size: int, seed: int) -> list[Case]:
    """Sample the questions that every tier has. Each type gets its share, and one before any gets two."""
    tiers = len({case.tier for case in cases})
    seen = Counter((case.id, question.id) for case in cases for question in case.questions)
    by_type: defaultdict[str, dict[tuple[str, str], str]] = defaultdict(dict)
    for case in cases:
        for question in case.questions:
            if seen[case.id, question.id] == tiers:
                by_type[question.type][case.id, question.id] = digest(seed, case.id, question.text)
    if not by_type:
        raise InputError("These tiers have no question in common to sample. Choose one --tier.")
    queue = [
        (place / len(drawn), drawn[key], key)
        for drawn in by_type.values()
        for place, key in enumerate(sorted(drawn, key=drawn.__getitem__))
    ]
    chosen = {key for _, _, key in sorted(queue)[:size]}
    return [replace(case, questions=[one for one in case.questions if (case.id, one.id) in chosen]) for case in cases]


def read_paraphrases(path: Path) -> dict[str, dict[str, str]]:
    try:
        return TypeAdapter(dict[str, dict[str, str]]).validate_json(read_text(path))
    except ValidationError as error:
        raise InputError(
            f"{path} is not a file of paraphrases: {error.errors()[0]['msg']}. "
            'Write it like {"00001": {"Q7": "Which glaze did I use?"}}.'
        ) from error


def _paraphrased(cases: Sequence[Case], path: Path) -> list[Case]:
    """A question left in its own words would flatter the result, so each must have a paraphrase."""
    texts = read_paraphrases(path)
    for case in cases:
        for question in case.questions:
            if not texts.get(case.id, {}).get(question.id, "").strip():
                raise InputError(
                    f"{path} has no paraphrase of question {question.id} of {case.id}. "
                    "Add one, or choose the questions that it has."
                )
    return [
        replace(case, questions=[replace(one, text=texts[case.id][one.id]) for one in case.questions]) for case in cases
    ]


def index_case(
    memory: Memory, case: Case, progress: OnProgress, describe: Describe | None = None, allow_missing: bool = False
) -> int:
    """Store a history, and return the number of media files that could not be read.

    Unless that is allowed, one raises `MediaError`: a score without the media would measure something else.
    """
    failed = memory.add_many(case.turns, describe=describe, progress=progress).failed
    if (unread := unread_media(case.turns, failed)) and not allow_missing:
        raise MediaError(
            f"{counted(len(unread), 'media file')} of the history {case.id} could not be read, such as "
            f"{unread[0].source}: {unread[0].reason}. {remedy_for_media([case])}"
        )
    return len({failure.source for failure in failed})


def remedy_for_media(cases: Sequence[Case]) -> str:
    """Say what to do about media that these histories lack."""
    if cases[0].benchmark != "omnimembench":
        return "Put them in place, or take them out of the history."
    return (
        f"Run `{rebuild_command(case.id for case in cases)}` in the benchmark's clone. `omnimem eval omnimembench` "
        "takes the folder that holds multimodal/ as --media, and with --allow-missing-media runs without such files."
    )
