"""`omnimem eval`. Loaded for `omnimem --help` too, so all that is slow is imported by the commands."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option, Typer

from omnimem.base.errors import InputError
from omnimem.cli.options import Config, Device, Json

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
    batch: Annotated[int, Option(min=1, help="Questions per batch. With --no-cache, 1 gives true latency.")] = 32
    no_cache: Annotated[bool, Option("--no-cache", help="Neither read nor keep models' replies.")] = False
    json: Json = False


def _benchmark(arguments_of: Callable[..., dict[str, Any]]) -> Callable[..., None]:
    """Make a command of a function from a benchmark's own options to the arguments of its `cases`."""
    own = inspect.signature(arguments_of).parameters

    def command(**given: Any) -> None:
        from omnimem_eval.runs.commands import evaluate
        from omnimem_eval.runs.selection import Selection

        arguments = arguments_of(**{name: given.pop(name) for name in own})
        options = Options(**given)
        paraphrases, shard = _absolute(options.paraphrases), _shard(options.shard)
        evaluate(
            Selection(arguments_of.__name__, arguments, options.sample, options.seed, paraphrases, *shard), options
        )

    parameters = [*own.values(), *inspect.signature(Options).parameters.values()]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {one.name: one.annotation for one in parameters}
    return app.command(arguments_of.__name__, help=arguments_of.__doc__)(command)


@_benchmark
def omnimembench(
    tier: Annotated[list[str] | None, Option(help="128K (the default), 256K, 512K, 1M or all. Repeatable.")] = None,
    data: Annotated[Path | None, Option(help="The folder that holds the tiers' data/. Default: download it.")] = None,
    media: Annotated[Path | None, Option(help="The folder that holds multimodal/. Default: --data.")] = None,
    character: Annotated[list[str] | None, Option(help="Like 00001. Repeatable. Default: all.")] = None,
    mode: Annotated[Literal["raw", "caption"], Option(help="Ignore the tiers' captions, or store them.")] = "raw",
) -> dict[str, Any]:
    """OmniMemBench, or another set in its layout."""
    from omnimem.sources.tiers import TIERS, tier_name

    named = {one for name in tier or TIERS[:1] for one in (TIERS if name.lower() == "all" else [tier_name(name)])}
    tiers = [name for name in TIERS if name in named]
    paths = {"data": _absolute(data), "media": _absolute(media)}
    return {**paths, "tiers": tiers, "characters": character or [], "mode": mode}


@_benchmark
def locomo(
    data: Annotated[Path, Option(help="locomo10.json, or the zip.")],
    conversation: Annotated[list[str] | None, Option(help="Like 26. Repeatable. Default: all.")] = None,
) -> dict[str, Any]:
    """LoCoMo."""
    return {"data": _absolute(data), "conversations": conversation or []}


@_benchmark
def longmemeval(
    data: Annotated[Path, Option(help="A file like longmemeval_s_cleaned.json.")],
    question: Annotated[list[str] | None, Option(help="A question's id. Repeatable. Default: all.")] = None,
) -> dict[str, Any]:
    """LongMemEval."""
    return {"data": _absolute(data), "questions": question or []}


@_benchmark
def outside(
    data: Annotated[Path, Option(help="The folder that holds turns.jsonl and questions.jsonl.")],
    history: Annotated[list[str] | None, Option(help="A history's name. Repeatable. Default: all.")] = None,
    scorable: Annotated[bool, Option("--scorable", help="Ask only what can be scored without a judge.")] = False,
) -> dict[str, Any]:
    """Any benchmark as JSON Lines, such as M³Exam or your own."""
    return {"data": _absolute(data), "histories": history or [], "scorable": scorable}


class Part(StrEnum):
    CHANGES = "changes"
    REVERSALS = "reversals"
    PROFILES = "profiles"
    GAINS = "gains"
    AGEING = "ageing"
    FEEDBACK = "feedback"
    SCALING = "scaling"


@app.command()
def consolidation(
    only: Annotated[list[Part] | None, Option(help="Repeatable. Default: all that have their data.")] = None,
    tiers: Annotated[Path | None, Option(help="The folder that holds the tiers' data/ and multimodal/.")] = None,
    tier: Annotated[str, Option(help="Which of the tiers.")] = "128K",
    locomo: Annotated[Path | None, Option(help="locomo10.json, or the zip.")] = None,
    history: Annotated[list[str] | None, Option(help="A character or conversation. Repeatable. Default: all.")] = None,
    kind: Annotated[list[str] | None, Option("--type", help="Only questions of this type. Repeatable.")] = None,
    changes: Annotated[Path | None, Option(help="Your own changed facts, in place of those that ship.")] = None,
    sample: Annotated[int | None, Option(min=1, help="So many questions of each benchmark, stratified.")] = None,
    no_answers: Annotated[bool, Option("--no-answers", help="Measure recall and closing only.")] = False,
    store: Annotated[Path, Option(help="The store to index into, or to reuse.")] = Path("omnimem-eval/consolidation"),
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Measure what consolidation gains, as paired ablations with intervals."""
    from omnimem_eval.consolidation import suite

    cases = suite.cases(_absolute(tiers), tier, _absolute(locomo), history or [], kind or [], sample)
    parts = [part.value for part in only or (Part if cases else [Part.CHANGES, Part.REVERSALS, Part.PROFILES])]
    suite.run(parts, cases, changes, not no_answers, store.expanduser().absolute(), config, device, json)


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


def _absolute(path: Path | None) -> str | None:
    return None if path is None else str(path.expanduser().absolute())


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f"--shard takes I/N with I from 1 to N, like 2/4, not {text!r}.")
    return int(found[1]), int(found[2])
