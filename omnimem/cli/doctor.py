"""Report the device, its precision, the models, and what is missing."""

from dataclasses import asdict

from omnimem import __version__
from omnimem.cli.options import DEFAULT_NAMESPACE, Config, Device, Json, Namespace, Store, has_store
from omnimem.cli.output import say, say_json, size
from omnimem.errors import ModelUnavailableError

_OPTIONAL_ROLES = {"sound"}


def doctor(
    store: Store = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Report the device, precision, models and what is missing."""
    from omnimem import checkup
    from omnimem.config import Config as Settings
    from omnimem.memory import Memory, store_path
    from omnimem.plugins import probe_hardware

    path = store_path(store)
    if has_store(path):
        with Memory(path, namespace, config, device=device) as memory:
            settings = memory.config
    else:
        settings = Settings.load(config or "default")
    packages, extras = checkup.package_versions(), checkup.extras()
    hardware = probe_hardware(device)
    models = checkup.model_states(settings, device)
    if json:
        found = {"store": path, "store_exists": has_store(path), **asdict(hardware)}
        say_json({**found, "packages": packages, "extras": extras, "models": models})
    else:
        units = "threads" if hardware.device == "cpu" else "devices"
        say(f"omnimem    {__version__}")
        say(f"Device     {hardware.device}: {hardware.name}, {hardware.count} {units}, {hardware.gflops:.0f} GFLOP/s")
        say(f"Precision  {hardware.precision}" + "; int8 for SigLIP and Whisper" * hardware.int8)
        say(f"Store      {path}" + ("" if has_store(path) else " (not made yet)"))
        say("Packages   " + ", ".join(f"{name} {found or 'MISSING'}" for name, found in packages.items()))
        say("Extras     " + ", ".join(f"{name} {'installed' if has else 'absent'}" for name, has in extras.items()))
        say("Models")
        for one in models:
            state = f"{size(one.bytes)} to download on first use" if one.state == "download" else one.state
            say(f"  {one.role:<10} {one.model}: {state}" + (f"\n    {one.problem}" if one.problem else ""))
    lacking = [name for name, found in packages.items() if found is None]
    lacking += [one.model for one in models if one.problem and one.role not in _OPTIONAL_ROLES]
    if lacking:
        raise ModelUnavailableError(
            f"Missing: {', '.join(lacking)}. Install the packages; each model's remedy is above."
        )
