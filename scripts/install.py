"""Install this clone, with any extras named, into the running Python's environment. `./run` calls it.

It says how large the install is and shows one line of progress. pip's own output goes to a log.
"""

import re
import shutil
import subprocess
import sys
import sysconfig
import time
import tomllib
from contextlib import suppress
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LOG = Path(sys.prefix, "install.log")
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-input"]
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
SPEAKER_MODEL = "resemblyzer==0.1.4"  # only its weights are used, and one of its dependencies needs a compiler

# Gigabytes to download and gigabytes on disk, measured on Linux x86-64.
CPU_TORCH, CUDA_TORCH = "PyTorch without CUDA", "PyTorch with CUDA"
SIZES = {CPU_TORCH: (0.2, 0.7), CUDA_TORCH: (3.0, 5.6), "other libraries": (0.4, 1.4), "test tools": (0.4, 1.2)}

_OWN_SOURCES = re.compile(r"\.(index-url|extra-index-url|no-index|find-links)=")
_FETCHED = re.compile(r"^ *(?:Downloading|Using cached|Processing) (?:\S*/)?([\w.]+)-\d\S*\.(?:whl|gz)(?:\s|$)", re.M)
_UNPACKED = re.compile(r"^Installing collected packages: (.*)", re.M)
_LOGGED_EVERY_SECONDS = 10
_LINES_OF_CAUSE = 25


def main(extras: list[str]) -> None:
    missing = [] if is_installed("torch") else [torch_build()]
    missing += [] if is_installed("lancedb") else ["other libraries"]
    missing += [] if not extras or is_installed("pytest") else ["test tools"]
    announce(missing)
    if (
        CPU_TORCH in missing
        and sys.platform == "linux"
        and not install(*torch_requirements(), "--index-url", CPU_INDEX)
    ):
        say("PyTorch's own index failed, so the ordinary one is used.")
        announce([CUDA_TORCH, *missing[1:]])
    if not install("--editable", f"{ROOT}[{','.join(extras)}]" if extras else str(ROOT)):
        cause = LOG.read_text(errors="replace").splitlines()[-_LINES_OF_CAUSE:]
        sys.exit("\n".join([*cause, f"The install failed. These are the last lines of {LOG}."]))
    if not is_installed("resemblyzer") and not succeeds(*PIP, "install", "--no-deps", SPEAKER_MODEL):
        say(f"Voices will not be told apart, because this failed: pip install --no-deps {SPEAKER_MODEL}")


def is_installed(package: str) -> bool:
    return any(metadata.distributions(name=package))


def torch_build() -> str:
    """On Linux, PyPI has only the build with CUDA. A user who has told pip where to look is sent nowhere else."""
    if sys.platform != "linux":
        return CPU_TORCH
    if shutil.which("nvidia-smi") and succeeds("nvidia-smi", "--list-gpus"):
        return CUDA_TORCH
    if _OWN_SOURCES.search(subprocess.run([*PIP, "config", "list"], capture_output=True, text=True).stdout):
        return CUDA_TORCH
    look_up = ["index", "versions", "torch", "--index-url", CPU_INDEX, "--retries", "0", "--timeout", "5"]
    return CPU_TORCH if succeeds(*PIP, *look_up) else CUDA_TORCH


def succeeds(*command: str) -> bool:
    return subprocess.run(command, capture_output=True).returncode == 0


def torch_requirements() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return [one for one in project["dependencies"] if re.match(r"torch(vision)?\b", one)]


def announce(parts: list[str]) -> None:
    if not parts:
        say(f"Bringing the packages in {sys.prefix} up to date.")
        return
    download, disk = (sum(SIZES[part][column] for part in parts) for column in (0, 1))
    say(f"Installing into {sys.prefix}, once: {', '.join(parts)}.")
    say(f"That is a download of about {download:.1f} GB, and {disk:.1f} GB on disk.")


def install(*arguments: str) -> bool:
    """Run `pip install`, and return whether it succeeded. Without a terminal, progress is a line now and then."""
    began, on_terminal = time.time(), sys.stderr.isatty()
    command = [*PIP, "install", "--no-compile", "--progress-bar", "off", *arguments]
    with LOG.open("w") as log, subprocess.Popen(command, stdout=log, stderr=log, stdin=subprocess.DEVNULL) as pip:
        while True:
            with suppress(subprocess.TimeoutExpired):
                pip.wait(1 if on_terminal else _LOGGED_EVERY_SECONDS)
                break
            minutes, seconds = divmod(int(time.time() - began), 60)
            line = f"  {minutes}:{seconds:02}  {progress(began)}"
            say(f"\r{line}\033[K" if on_terminal else line, end="" if on_terminal else "\n")
    if on_terminal:
        say("\r\033[K", end="")
    return pip.returncode == 0


def progress(began: float) -> str:
    """How far pip has got, by its log and by the packages that have appeared since it began."""
    log = LOG.read_text(errors="replace")
    if unpacked := _UNPACKED.search(log):
        done = 0
        for package in Path(sysconfig.get_path("purelib")).glob("*.dist-info"):
            with suppress(FileNotFoundError):  # pip is replacing it
                done += package.stat().st_mtime >= began
        return f"unpacking: {done} of {len(unpacked[1].split())} packages"
    fetched = _FETCHED.findall(log)
    return f"downloading package {len(set(fetched))}: {fetched[-1]}" if fetched else "choosing versions"


def say(text: str, end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
