"""The command line. Results go to standard output; progress and errors go to standard error."""

import io
import logging
import sys
from collections.abc import Callable
from importlib.metadata import EntryPoint, entry_points

import typer

from omnimem import __version__
from omnimem.base.errors import ConfigError, OmnimemError
from omnimem.cli import admin, demo, index, knowledge, records, serve, voices
from omnimem.cli.options import expand_groups
from omnimem.cli.output import StatusHandler, say, status
from omnimem.runtime.heap import keep_freed_memory

_COMMANDS: list[Callable[..., None]] = [
    demo.demo,
    index.index,
    records.add,
    records.search,
    records.ask,
    knowledge.consolidate,
    knowledge.profile,
    knowledge.facts,
    knowledge.history,
    knowledge.episodes,
    knowledge.graph,
    knowledge.related,
    voices.voices,
    voices.name_voice,
    records.pin,
    records.restore,
    records.feedback,
    records.correct,
    records.forget,
    admin.purge,
    admin.backup,
    admin.export,
    admin.import_,
    admin.reembed,
    admin.stats,
    admin.doctor,
    serve.mcp,
    serve.serve,
]


def main() -> None:
    if sys.argv[1:] == ["--version"]:
        say(f"omnimem {__version__}")
    else:
        keep_freed_memory()
        _run(_app(*sys.argv[1:2]))


def _add_plug_in(app: typer.Typer, entry: EntryPoint) -> None:
    """A plug-in is a `typer.Typer`. One that cannot be loaded says so when it is run."""
    try:
        group = entry.load()
        if not isinstance(group, typer.Typer):
            raise TypeError("it is not a typer.Typer")
        app.add_typer(group, name=entry.name)
    except Exception as error:  # noqa: BLE001
        problem = f"The command {entry.name!r} cannot be loaded from {entry.value} ({error}). Reinstall its package."

        def broken() -> None:
            raise ConfigError(problem)

        any_arguments = {"allow_extra_args": True, "ignore_unknown_options": True}
        app.command(entry.name, help="Broken; run it to see why.", context_settings=any_arguments)(broken)


def _app(asked: str = "") -> typer.Typer:
    """With only the command that is asked for, if it is ours. So no plug-in is imported on the way to one."""
    app = typer.Typer(
        help="Long-term memory that has seen the photos, heard the recordings and watched the videos.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(lambda: None)  # or Typer takes a lone command for the whole program
    ours = {command.__name__.removesuffix("_").replace("_", "-"): command for command in _COMMANDS}
    for name in [asked] if asked in ours else ours:
        app.command(name)(expand_groups(ours[name]))
    for entry in () if asked in ours else entry_points(group="omnimem.command"):
        if entry.name not in ours:
            _add_plug_in(app, entry)
    return app


def _run(app: typer.Typer) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("omnimem")
    log.handlers = [StatusHandler()]
    log.setLevel(logging.INFO)
    try:
        app(prog_name="omnimem")
    except OmnimemError as error:
        status(f"Error: {error}")
        sys.exit(1)
