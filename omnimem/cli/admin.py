"""Commands on a store or a namespace as a whole: erase, copy, re-embed, count and check."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from omnimem import __version__
from omnimem.base.disk import has_store, store_path
from omnimem.base.errors import ModelUnavailableError, StoreError
from omnimem.base.types import Checkup, Describe
from omnimem.cli.options import Device, Json, Options, Store, StoreOptions, WholeStore
from omnimem.cli.output import counted, progress_bars, say, say_json, size
from omnimem.cli.summary import fail_for_files, problem_lines, say_summary
from omnimem.sources.folders import existing

NewFolder = Annotated[Path, Argument(help="A new or empty folder.")]

_OPTIONAL_ROLES = {"sound", "speakers", "entailment", "entities"}


def purge(options: StoreOptions) -> None:
    """Erase from the disk all that was forgotten, in every namespace."""
    with options.open_store() as memory:
        memory.purge()
    said = f"Purged {memory.path}. Earlier backups and exports still hold what was forgotten."
    options.show({"purged": memory.path}, [said])


def backup(options: StoreOptions, folder: NewFolder) -> None:
    """Copy the whole store, even while it is written to. The copy is a store."""
    with options.open_store() as memory:
        memory.backup(folder)
    said = f"Copied {memory.path} to {folder}. Files that were indexed in place are not in it; `export` copies those."
    options.show({"backup": folder.absolute()}, [said])


def export(options: Options, folder: NewFolder) -> None:
    """Write a namespace as JSON Lines, with all its media."""
    with options.open() as memory, progress_bars() as progress:
        report = memory.export(folder, progress=progress)
    said = f"Exported {counted(len(report.ids), 'record')} of {memory.namespace} to {folder}."
    options.show({"exported": len(report.ids), "failed": report.failed}, [said, *problem_lines(report)])
    fail_for_files(report.failed, "exported")


def import_(
    options: Options,
    source: Annotated[Path, Argument(help="An export's folder, or a JSON Lines file of turns.")],
    describe: Annotated[Describe | None, Option(help="As for index.")] = None,
) -> None:
    """Add an export's turns to a namespace. What is there already stays as it is."""
    existing([source])  # before a store is made
    with options.open_or_create() as memory:
        with progress_bars() as progress:
            report = memory.import_from(source, describe=describe, progress=progress)
        if options.json:
            say_json(report)
        else:
            say_summary(memory, report)
    fail_for_files(report.failed, "imported")


def reembed(
    config: Annotated[str, Option(help="The preset or TOML file to switch to.")],
    skip_missing: Annotated[bool, Option("--skip-missing", help="Switch even if indexed files have moved.")] = False,
    store: Store = None,
    namespace: WholeStore = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Switch a store to other encoders. It stays searchable meanwhile."""
    options = StoreOptions(store, device=device, json=json)
    with options.open_store() as memory, progress_bars() as progress:
        report = memory.reembed(config, skip_missing=skip_missing, progress=progress)
    said = f"Switched to {config}: {counted(report.updated, 'turn')}, {counted(report.encoded, 'file')} encoded."
    options.show(report, [said, *problem_lines(report)])


@dataclass(frozen=True)
class _StatsOptions(Options):
    namespace: Annotated[str | None, Option(help="One namespace. Default: all of them.")] = None


def stats(options: _StatsOptions) -> None:
    """Count what a store holds, and the work that is left."""
    with options.open() as memory:
        path, names = memory.path, [options.namespace] if options.namespace else memory.namespaces()
        found = [memory.for_namespace(name).stats() for name in names]
    lines = [f"Store: {path}" + ("" if found else " (empty)")]
    for one in found:
        files = [counted(count, f"{kind} file") for kind, count in one["media"].items()]
        lines.append(f"{one['namespace']}: " + ", ".join([counted(one["records"], "record"), *files]))
        lines += [f"    {work.replace('_', ' ')}: {count:,}" for work, count in one["pending"].items() if count]
    if found:
        lines += [f"{role.capitalize()} encoder: {model}" for role, model in found[0]["encoders"].items()]
    options.show({"store": path, "namespaces": found}, lines)


@dataclass(frozen=True)
class _DoctorOptions(StoreOptions):
    repair: Annotated[bool, Option("--repair", help="Check the store, and rebuild faulty search tables.")] = False


def doctor(options: _DoctorOptions) -> None:
    """Report the device, models and what is missing. With --store, also check that store's parts."""
    from omnimem.admin import machine
    from omnimem.runtime.config import Config
    from omnimem.runtime.plugins import probe_hardware

    path, repair, checkup = store_path(options.store), options.repair, None
    if repair or has_store(path) or (path / "media").is_dir():
        with options.open_store() as memory, progress_bars() as progress:
            config = memory.config
            checkup = memory.check(repair=repair, progress=progress) if options.store or repair else None
    else:
        config = Config.load(options.config or "default")
    packages, extras = machine.package_versions(), machine.extras()
    hardware = probe_hardware(options.device)
    models = machine.model_states(config, options.device)
    if options.json:
        found = {"store": path, "store_exists": has_store(path), "check": checkup, **asdict(hardware)}
        say_json({**found, "packages": packages, "extras": extras, "models": models})
    else:
        units = "threads" if hardware.device == "cpu" else "devices"
        say(f"omnimem    {__version__}")
        say(f"Device     {hardware.device}: {hardware.name}, {hardware.count} {units}, {hardware.gflops:.0f} GFLOP/s")
        say(f"Precision  {hardware.precision}" + "; int8 for SigLIP, Whisper and the reader" * hardware.int8)
        say("Packages   " + ", ".join(f"{name} {found or 'MISSING'}" for name, found in packages.items()))
        say("Extras     " + ", ".join(f"{name} {'installed' if has else 'absent'}" for name, has in extras.items()))
        say("Models")
        for one in models:
            state = f"{size(one.bytes)} to download on first use" if one.state == "download" else one.state
            state += " (optional)" * (bool(one.problem) and one.role in _OPTIONAL_ROLES)
            say(f"  {one.role:<10} {one.model}: {state}" + (f"\n    {one.problem}" if one.problem else ""))
        _say_store(path, checkup)
    if checkup and checkup.problems:
        raise StoreError(f"{path} has {counted(len(checkup.problems), 'problem')}. The first: {checkup.problems[0]}")
    lacking = [name for name, found in packages.items() if found is None]
    lacking += [one.model for one in models if one.problem and one.role not in _OPTIONAL_ROLES]
    if lacking:
        raise ModelUnavailableError(
            f"Missing: {', '.join(lacking)}. Install the packages; each model's remedy is above."
        )


def _say_store(path: Path, checkup: Checkup | None) -> None:
    if checkup is None:
        hint = "name it with --store to have it checked" if has_store(path) else "not made yet, so nothing was checked"
        say(f"Store      {path} ({hint})")
        return
    say(f"Store      {path}: " + (counted(len(checkup.problems), "problem") if checkup.problems else "no faults"))
    for label, lines in (("Problem", checkup.problems), ("Repaired", checkup.repaired), ("Note", checkup.notes)):
        for line in lines:
            say(f"  {label}: {line}")
