"""Report the device, its precision, the models and what is missing, and check a store."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from omnimem import __version__
from omnimem.base.disk import has_store, store_path
from omnimem.base.errors import ModelUnavailableError, StoreError
from omnimem.base.types import Checkup
from omnimem.cli.options import Config, Device, Json, Store, WholeStore, open_existing
from omnimem.cli.output import counted, progress_bars, say, say_json, size

_OPTIONAL_ROLES = {"sound", "entailment", "entities"}


def doctor(
    store: Store = None,
    namespace: WholeStore = None,
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
    repair: Annotated[bool, Option("--repair", help="Check the store, and rebuild faulty search tables.")] = False,
) -> None:
    """Report the device, models and what is missing. With --store, also check that store's parts."""
    from omnimem.admin import machine
    from omnimem.runtime.config import Config as Settings
    from omnimem.runtime.plugins import probe_hardware

    path, health = store_path(store), None
    if repair or has_store(path) or (path / "media").is_dir():
        with open_existing(path, None, config, device) as memory, progress_bars() as progress:
            settings = memory.config
            health = memory.check(repair=repair, progress=progress) if store or repair else None
    else:
        settings = Settings.load(config or "default")
    packages, extras = machine.package_versions(), machine.extras()
    hardware = probe_hardware(device)
    models = machine.model_states(settings, device)
    if json:
        found = {"store": path, "store_exists": has_store(path), "check": health, **asdict(hardware)}
        say_json({**found, "packages": packages, "extras": extras, "models": models})
    else:
        units = "threads" if hardware.device == "cpu" else "devices"
        say(f"omnimem    {__version__}")
        say(f"Device     {hardware.device}: {hardware.name}, {hardware.count} {units}, {hardware.gflops:.0f} GFLOP/s")
        say(f"Precision  {hardware.precision}" + "; int8 for SigLIP and Whisper" * hardware.int8)
        say("Packages   " + ", ".join(f"{name} {found or 'MISSING'}" for name, found in packages.items()))
        say("Extras     " + ", ".join(f"{name} {'installed' if has else 'absent'}" for name, has in extras.items()))
        say("Models")
        for one in models:
            state = f"{size(one.bytes)} to download on first use" if one.state == "download" else one.state
            state += " (optional)" * (bool(one.problem) and one.role in _OPTIONAL_ROLES)
            say(f"  {one.role:<10} {one.model}: {state}" + (f"\n    {one.problem}" if one.problem else ""))
        _say_store(path, health)
    if health and health.problems:
        raise StoreError(f"{path} has {counted(len(health.problems), 'problem')}. The first: {health.problems[0]}")
    lacking = [name for name, found in packages.items() if found is None]
    lacking += [one.model for one in models if one.problem and one.role not in _OPTIONAL_ROLES]
    if lacking:
        raise ModelUnavailableError(
            f"Missing: {', '.join(lacking)}. Install the packages; each model's remedy is above."
        )


def _say_store(path: Path, health: Checkup | None) -> None:
    if health is None:
        hint = "name it with --store to have it checked" if has_store(path) else "not made yet, so nothing was checked"
        say(f"Store      {path} ({hint})")
        return
    say(f"Store      {path}: " + (counted(len(health.problems), "problem") if health.problems else "sound"))
    for label, lines in (("Problem", health.problems), ("Repaired", health.repaired), ("Note", health.notes)):
        for line in lines:
            say(f"  {label}: {line}")
