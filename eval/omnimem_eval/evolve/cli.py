"""`omnimem evolve`. Loaded for `omnimem --help` too, so all that is slow is imported by the commands."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from omnimem.cli.options import Config, Device, Json, expand_groups
from omnimem.cli.output import say, say_json

app = Typer(help="Evolve a memory program for a task.", no_args_is_help=True, rich_markup_mode=None)

Seconds = Annotated[float, Option(min=0.01, max=3600, help="A program's time for one read or write.")]


@dataclass(frozen=True)
class Options:
    data: Annotated[Path | None, Option(help="The benchmark's file or folder.")] = None
    tier: Annotated[str, Option(help="Which of OmniMemBench's tiers.")] = "128K"
    history: Annotated[list[str] | None, Option(help="Use only these. Repeatable.")] = None
    score: Annotated[
        str | None, Option(help="answer (right minus wrong), recall, or FILE.py:FUNCTION. Default: answer, if it can.")
    ] = None
    start: Annotated[
        list[str] | None,
        Option(help="vector, summariser, experience, omnimem or a file. Repeatable. Default: all four."),
    ] = None
    iterations: Annotated[int, Option(min=0)] = 20
    reflector: Annotated[
        str | None, Option(metavar="MODEL", help="At an endpoint, or local:NAME. Default: tune without a model.")
    ] = None
    rewrite: Annotated[bool, Option("--rewrite", help="Let a large reflector change more than one part.")] = False
    reflector_url: Annotated[str | None, Option(help="Default: $OPENAI_BASE_URL, else OpenAI's.")] = None
    reflector_api_key_env: Annotated[
        str | None, Option(metavar="NAME", help="The variable with its key. Only the defaults get $OPENAI_API_KEY.")
    ] = None
    reply_tokens: Annotated[int, Option(min=1, help="The longest reply of the reflector.")] = 4000
    repairs: Annotated[int, Option(min=0, help="How often the reflector may mend a faulty child.")] = 3
    max_calls: Annotated[int | None, Option(min=0, help="Of all language models, for the whole run.")] = None
    max_tokens: Annotated[int | None, Option(min=0, help="The same in tokens, estimated as bytes / 3.")] = None
    static: Annotated[int, Option(min=1, help="How many questions give a program its score.")] = 60
    held_out: Annotated[
        float,
        Option(min=0.05, max=0.95, help="The share of the histories, or of a single one's questions, kept unseen."),
    ] = 0.34
    test_size: Annotated[
        int | None, Option(min=1, help="How many of those choose the winner, and how many test it. Default: half.")
    ] = None
    consolidate: Annotated[bool, Option("--consolidate", help="Derive facts first, for toolkit.facts.")] = False
    seconds: Seconds = 60.0
    seed: Annotated[int, Option(min=0, help="Of the run's random choices.")] = 0
    out: Annotated[Path, Option(help="The run's folder. Give it again to resume.")] = Path("omnimem-eval/evolve")
    store: Annotated[Path | None, Option(help="The store to index into, or to reuse. Default: OUT/store.")] = None
    config: Config = None
    device: Device = "auto"
    json: Json = False


@app.command()
@expand_groups
def run(task: Annotated[str, Argument(help="A benchmark's name, or a JSON Lines file.")], options: Options) -> None:
    """Search for the best program, and test it on questions that the search never saw."""
    from omnimem_eval.evolve.commands import evolve

    evolve(task, options)


@app.command()
def check(
    program: Annotated[str, Argument(help="A file, or a seed's name.")], seconds: Seconds = 60.0, json: Json = False
) -> None:
    """Run the gates on one program, in the sandbox. It needs no model."""
    from omnimem.programs.interface import Limits
    from omnimem_eval.evolve.commands import gated

    gated(program, Limits(seconds=seconds))
    if json:
        say_json({"passed": True})
    else:
        say(f"{program} passes every gate.")


@app.command()
def report(folder: Annotated[Path, Argument(help="A run's --out.")], json: Json = False) -> None:
    """Write the inspector of a run, finished or not, and its winner if it has one."""
    from omnimem_eval.evolve import commands

    commands.report(folder.expanduser().absolute(), json)
