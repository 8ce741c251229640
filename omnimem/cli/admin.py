"""Commands that erase what was forgotten, and that copy a store or a namespace."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from omnimem.cli.options import DEFAULT_NAMESPACE, Config, Device, Json, Namespace, Store, WholeStore, open_existing
from omnimem.cli.output import counted, progress_bars, say, say_json
from omnimem.cli.summary import fail_for_files, say_problems, say_summary

NewFolder = Annotated[Path, Argument(help="A new or empty folder.")]


def purge(
    store: Store = None,
    namespace: WholeStore = None,
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Erase from the disk all that was forgotten, in every namespace."""
    with open_existing(store, None, config, device) as memory:
        memory.purge()
    if json:
        say_json({"purged": memory.path})
    else:
        say(f"Purged {memory.path}. Earlier backups and exports still hold what was forgotten.")


def backup(
    folder: NewFolder,
    store: Store = None,
    namespace: WholeStore = None,
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Copy the whole store, even while it is written to. The copy is a store."""
    with open_existing(store, None, config, device) as memory:
        memory.backup(folder)
    if json:
        say_json({"backup": folder.absolute()})
    else:
        say(f"Copied {memory.path} to {folder}. Files that were indexed in place are not in it; `export` copies those.")


def export(
    folder: NewFolder,
    store: Store = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Write a namespace as JSON Lines, with all its media."""
    with open_existing(store, namespace, config, device) as memory, progress_bars() as progress:
        report = memory.export(folder, progress=progress)
    if json:
        say_json({"exported": len(report.ids), "failed": report.failed})
    else:
        say(f"Exported {counted(len(report.ids), 'record')} of {namespace} to {folder}.")
        say_problems(report)
    fail_for_files(report.failed, "exported")


def import_(
    source: Annotated[Path, Argument(help="An export's folder, or a JSON Lines file of turns.")],
    describe: Annotated[Literal["all", "text", "off"] | None, Option(help="As for index.")] = None,
    store: Store = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Add an export's turns to a namespace. What is there already stays as it is."""
    from omnimem.memory import Memory
    from omnimem.sources.folder import existing

    existing([source])  # before a store is made
    with Memory(store, namespace, config, device=device) as memory:
        with progress_bars() as progress:
            report = memory.import_from(source, describe=describe, progress=progress)
        if json:
            say_json(report)
        else:
            say_summary(memory, report)
    fail_for_files(report.failed, "imported")
