"""`omnimem eval`. Loaded for `omnimem --help` too, so all that is slow is imported by the commands."""

import re
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from omnimem import InputError
from omnimem.cli.options import Config, Device, Json, expand_groups

app = Typer(help="Compare memory systems on a benchmark.", no_args_is_help=True, rich_markup_mode=None)


@dataclass(frozen=True)
class Options:
    """What every benchmark's command takes."""

    system: Annotated[
        list[str] | None, Option(help="A system's name, module:Class, or all. Repeatable. Default: omnimem.")
    ] = None
    k: Annotated[int, Option("-k", min=1, help="How many turns each system may recall.")] = 10
    out: Annotated[Path | None, Option(help="The run's folder. Default: omnimem-eval/BENCHMARK.")] = None
    store: Annotated[Path | None, Option(help="The store to index into, or to reuse. Default: OUT/store.")] = None
    config: Config = None
    device: Device = "auto"
    describe: Annotated[
        Literal["all", "text", "off"] | None, Option(help="How media are described, as for `omnimem index`.")
    ] = None
    shard: Annotated[str, Option(metavar="I/N", help="Run the Ith of N parts of the histories.")] = "1/1"
    no_answers: Annotated[bool, Option("--no-answers", help="Measure recall only.")] = False
    allow_missing_media: Annotated[
        bool, Option("--allow-missing-media", help="Also score a history whose media cannot all be read.")
    ] = False
    sample: Annotated[int | None, Option(min=1, help="Ask only so many questions, stratified by type.")] = None
    seed: Annotated[int, Option(help="Chooses the sample.")] = 0
    paraphrases: Annotated[Path | None, Option(help="JSON: {case id: {question id: new text}}.")] = None
    judge: Annotated[str | None, Option(metavar="MODEL", help="Also score with this OpenAI-compatible judge.")] = None
    judge_url: Annotated[
        str | None, Option(help="The judge's base URL. Default: $JUDGE_API_BASE, else $LLM_API_BASE.")
    ] = None
    judge_timeout: Annotated[float, Option(min=1, help="How many seconds the judge may be silent.")] = 60
    judge_concurrency: Annotated[int, Option(min=1, help="How many requests the judge gets at once.")] = 4
    judge_prompts: Annotated[
        Path | None, Option(help="A clone of OmniMemBench's code, to judge with its own prompts.")
    ] = None
    no_retrieval_judge: Annotated[
        bool, Option("--no-retrieval-judge", help="Judge the answers only, which takes far fewer tokens.")
    ] = False
    preflight: Annotated[
        bool, Option("--preflight", help="First check the data, the disk and the endpoints, and estimate the cost.")
    ] = False
    estimate: Annotated[bool, Option("--estimate", help="Do as --preflight does, and stop before the run.")] = False
    batch: Annotated[int, Option(min=1, help="Questions per batch. With --no-cache, 1 gives true latency.")] = 32
    no_cache: Annotated[bool, Option("--no-cache", help="Neither read nor keep models' replies.")] = False
    json: Json = False


class Part(StrEnum):
    CHANGES = "changes"
    REVERSALS = "reversals"
    PROFILES = "profiles"
    GAINS = "gains"
    AGEING = "ageing"
    FEEDBACK = "feedback"
    SCALING = "scaling"


@dataclass(frozen=True)
class ConsolidationOptions:
    only: Annotated[list[Part] | None, Option(help="Repeatable. Default: all that have their data.")] = None
    tiers: Annotated[Path | None, Option(help="The folder that holds the tiers' data/ and multimodal/.")] = None
    tier: Annotated[str, Option(help="Which of the tiers.")] = "128K"
    locomo: Annotated[Path | None, Option(help="locomo10.json, or the zip.")] = None
    history: Annotated[list[str] | None, Option(help="A character or conversation. Repeatable. Default: all.")] = None
    type: Annotated[list[str] | None, Option(help="Only questions of this type. Repeatable.")] = None
    changes: Annotated[Path | None, Option(help="Your own changed facts, in place of those that ship.")] = None
    sample: Annotated[int | None, Option(min=1, help="So many questions of each benchmark, stratified.")] = None
    no_answers: Annotated[bool, Option("--no-answers", help="Measure recall and closing only.")] = False
    store: Annotated[Path, Option(help="The store to index into, or to reuse.")] = Path("omnimem-eval/consolidation")
    config: Config = None
    device: Device = "auto"
    json: Json = False


@app.command()
@expand_groups
def omnimembench(
    options: Options,
    tier: Annotated[list[str] | None, Option(help="128K (the default), 256K, 512K, 1M or all. Repeatable.")] = None,
    data: Annotated[Path | None, Option(help="The folder that holds the tiers' data/. Default: download it.")] = None,
    media: Annotated[Path | None, Option(help="The folder that holds multimodal/. Default: --data.")] = None,
    character: Annotated[list[str] | None, Option(help="Like 00001. Repeatable. Default: all.")] = None,
    mode: Annotated[Literal["raw", "caption"], Option(help="Ignore the tiers' captions, or store them.")] = "raw",
) -> None:
    """OmniMemBench, or another set in its layout."""
    from omnimem.sources.tiers import TIERS, tier_name

    named = {one for name in tier or TIERS[:1] for one in (TIERS if name.lower() == "all" else [tier_name(name)])}
    tiers = [name for name in TIERS if name in named]
    _evaluate("omnimembench", options, data, media=_absolute(media), tiers=tiers, characters=character or [], mode=mode)


@app.command()
@expand_groups
def locomo(
    options: Options,
    data: Annotated[Path, Option(help="locomo10.json, or the zip.")],
    conversation: Annotated[list[str] | None, Option(help="Like 26. Repeatable. Default: all.")] = None,
) -> None:
    """LoCoMo."""
    _evaluate("locomo", options, data, conversations=conversation or [])


@app.command()
@expand_groups
def longmemeval(
    options: Options,
    data: Annotated[Path, Option(help="A file like longmemeval_s_cleaned.json.")],
    question: Annotated[list[str] | None, Option(help="A question's id. Repeatable. Default: all.")] = None,
) -> None:
    """LongMemEval."""
    _evaluate("longmemeval", options, data, questions=question or [])


@app.command()
@expand_groups
def outside(
    options: Options,
    data: Annotated[Path, Option(help="The folder that holds turns.jsonl and questions.jsonl.")],
    history: Annotated[list[str] | None, Option(help="A history's name. Repeatable. Default: all.")] = None,
    scorable: Annotated[bool, Option("--scorable", help="Ask only what can be scored without a judge.")] = False,
) -> None:
    """Any benchmark as JSON Lines, such as M³Exam or your own."""
    _evaluate("outside", options, data, histories=history or [], scorable=scorable)


@app.command()
@expand_groups
def consolidation(options: ConsolidationOptions) -> None:
    """Measure what consolidation gains, as paired ablations with intervals."""
    from omnimem_eval.consolidation.suite import run

    run(options)


@app.command()
def report(
    folders: Annotated[list[Path], Argument(help="The --out of each run or shard.")],
    out: Annotated[Path | None, Option(help="Where to write. Default: the first folder.")] = None,
    data: Annotated[Path | None, Option(help="Where the runs' --data lies now, if it has moved.")] = None,
    media: Annotated[Path | None, Option(help="The same for --media.")] = None,
    json: Json = False,
) -> None:
    """Merge runs or shards into one report. Runs no model."""
    from omnimem_eval.runs.commands import merge

    moved = {name: _absolute(path) for name, path in (("data", data), ("media", media)) if path}
    merge(folders, out or folders[0], moved, json)


def _evaluate(benchmark: str, options: Options, data: Path | None, **others: object) -> None:
    """`data` and `others` are the arguments of the benchmark's `cases`."""
    from omnimem_eval.cases import Selection
    from omnimem_eval.runs.commands import evaluate

    arguments, paraphrases = {"data": _absolute(data), **others}, _absolute(options.paraphrases)
    evaluate(
        Selection(benchmark, arguments, options.sample, options.seed, paraphrases, *_shard(options.shard)), options
    )


def _absolute(path: Path | None) -> str | None:
    return None if path is None else str(path.expanduser().absolute())


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f"--shard takes I/N with I from 1 to N, like 2/4, not {text!r}.")
    return int(found[1]), int(found[2])
