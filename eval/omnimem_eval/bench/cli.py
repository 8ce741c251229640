"""`omnimem bench`. Loaded for `omnimem --help` too, so all that is slow is imported by the command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from omnimem.cli.options import Device, Json

app = Typer(rich_markup_mode=None)


class Part(StrEnum):
    PICTURES = "pictures"
    VIDEOS = "videos"
    RECORDINGS = "recordings"
    TEXT = "text"
    HISTORY = "history"
    SEARCH = "search"
    RECALL = "recall"
    ASK = "ask"
    ADDS = "adds"
    MILLION = "million"
    SHELL = "shell"
    SERVER = "server"
    ENCODING = "encoding"
    PIPELINE = "pipeline"


@app.callback(invoke_without_command=True, subcommand_metavar="")
def bench(
    only: Annotated[
        list[Part] | None,
        Option(help="Repeatable. Default: the first four and search; history with the tiers; pipeline on a GPU."),
    ] = None,
    data: Annotated[
        Path | None, Option(help="A folder of media, or one that holds the tiers' data/. Default: generated files.")
    ] = None,
    against: Annotated[Path | None, Option(help="Another checkout, to time recall and ask in too.")] = None,
    conversation: Annotated[
        Path | None, Option(help="A file of LoCoMo, for recall and ask. Default: generated turns.")
    ] = None,
    scale: Annotated[float, Option(min=0.001, help="Multiplies every number of files and turns.")] = 1.0,
    out: Annotated[Path, Option(help="Where bench.json and bench.svg go.")] = Path("omnimem-bench"),
    config: Annotated[str, Option(help="A preset or a TOML file.")] = "default",
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Time indexing and search on this machine, beside other tools."""
    from omnimem_eval.bench.suite import run

    run(only or [], data, scale, out, config, device, json, against, conversation)
