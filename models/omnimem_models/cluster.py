"""Run a stage of indexing on Ray Data. Each actor decodes its own files, so no reader can be starved of CPUs."""

import logging
import math
import os
import pickle
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from omnimem.base.errors import ConfigError, ModelError, OmnimemError
from omnimem.protocols import Space
from omnimem.runtime.config import Config
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.engines import File, Perceived, Stage
from omnimem.runtime.models import Models

_CPUS_PER_ACTOR = 4  # beyond that, more copies of a model gain more than more threads
_FILES_PER_TASK = {0: 32, 1: 1024}  # by an actor's GPUs
_START_SECONDS = 600
_ATTEMPTS = 3  # at one task

log = logging.getLogger("omnimem")


@dataclass(frozen=True)
class Layout:
    """How many actors there are, and what each gets."""

    actors: int
    cpus: int
    gpus: int


def on_ray(stage: Stage, models: Models, decoder: DecodePool, files: Sequence[File]) -> Perceived:
    """Ray runs a dead actor's task again, and passes on the result of one attempt only."""
    ray, models = _connected(), models
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    layout = plan(nodes, models.device, models.config.ray.actors)
    size = min(_FILES_PER_TASK[layout.gpus], math.ceil(len(files) / layout.actors))
    tasks = [{"first": at, "files": pickle.dumps(files[at : at + size])} for at in range(0, len(files), size)]
    actors = min(layout.actors, len(tasks))
    free = ray.available_resources()  # Ray waits for all the first actors, and adds the rest as room comes
    first = max(1, int(min(actors, free.get("CPU", 0) // layout.cpus, free.get("GPU", 0) if layout.gpus else actors)))
    log.info("Starting Ray actors: %d, with %d CPU and %d GPU each.", actors, layout.cpus, layout.gpus)
    counter = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(_AttemptCounter).remote()
    device = "cuda" if layout.gpus else "cpu"
    results = ray.data.from_items(tasks, override_num_blocks=len(tasks)).map_batches(
        _Actor,
        fn_constructor_args=(stage, models.config, device, models.spaces, layout.cpus, counter),
        batch_size=None,
        compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=first, max_size=actors),
        num_cpus=layout.cpus,
        num_gpus=layout.gpus,
    )
    try:
        for row in results.iter_rows():
            if isinstance(found := pickle.loads(row["found"]), OmnimemError):
                raise found
            yield from ((row["first"] + index, pieces) for index, pieces in found)
    except ray.exceptions.RayError as error:
        raise ModelError(
            f"Ray could not finish: {str(error).strip().splitlines()[-1]} Check with `ray status` that the cluster "
            "has free CPUs, and that every node has this version of omnimem."
        ) from error
    finally:
        ray.kill(counter)


def plan(nodes: Sequence[Mapping[str, float]], device: str, wanted: int | None) -> Layout:
    """An actor for each GPU, or else for every few CPUs. More than fit would wait for ever, so they are refused."""
    if device not in ("auto", "cpu", "cuda"):
        raise ConfigError(f"Ray chooses each actor's device itself, so {device} cannot be had. Use auto, cpu or cuda.")
    shapes = [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in nodes]
    with_gpus = [(cpus, gpus) for cpus, gpus in shapes if cpus and gpus and device != "cpu"]
    if with_gpus:
        cpus_each = max(1, min(cpus // gpus for cpus, gpus in with_gpus))
        room = usual = sum(min(shape) for shape in with_gpus)
    elif device == "cuda":
        raise ConfigError("The Ray cluster has no node with a GPU and a CPU. Add one, or use --device cpu.")
    else:
        sizes = [cpus for cpus, _ in shapes if cpus]
        room, widths = sum(sizes), range(min([_CPUS_PER_ACTOR, *sizes]), 0, -1)
        cpus_each = next((width for width in widths if sum(size // width for size in sizes) >= (wanted or 1)), 1)
        usual = sum(size // cpus_each for size in sizes)
    if (wanted or 1) > room:
        raise ConfigError(f"Ray has room for {room} actors, not {wanted or 1}. Add nodes, or lower ray.actors.")
    return Layout(wanted or usual, cpus_each, int(bool(with_gpus)))


def _connected() -> Any:
    """The cluster at $RAY_ADDRESS, else one that runs on this machine, else a new one here."""
    if find_spec("ray") is None:
        raise ConfigError('The ray engine needs an extra: pip install "omnimem[ray]".')
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    if not ray.is_initialized():
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "lancedb fork support")  # Ray forks only to start its programs
                ray.init(include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError) as error:
            raise ConfigError(f"Ray cannot be reached ({error}). Check RAY_ADDRESS, or unset it.") from error
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.wait_for_min_actors_s = _START_SECONDS
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    return ray


class _AttemptCounter:
    """Counts each task's attempts. Ray Data retries for ever, and the argument that limits it ends with Ray 2.63."""

    def __init__(self) -> None:
        self._attempts: Counter[int] = Counter()

    def attempt(self, task: int) -> int:
        self._attempts[task] += 1
        return self._attempts[task]


class _Actor:
    """One process with its models. Our errors travel back as results, so that they keep their type and message."""

    def __init__(
        self, stage: Stage, config: Config, device: str, spaces: Mapping[str, Space], cpus: int, counter: Any
    ) -> None:
        self.models = Models(config, device, spaces, claim=self._check)
        self.pool = DecodePool(config.decode.workers or cpus, config.decode.deadline)
        self._stage, self._counter = stage, counter

    def __call__(self, tasks: Mapping[str, Any]) -> dict[str, Any]:
        pairs = zip(tasks["first"], tasks["files"], strict=True)
        found = [pickle.dumps(self._run(int(first), pickle.loads(files))) for first, files in pairs]
        return {"first": tasks["first"], "found": found}

    def _run(self, task: int, files: Sequence[File]) -> object:
        import ray

        if ray.get(self._counter.attempt.remote(task)) > _ATTEMPTS:
            return ModelError(
                f"A Ray actor died {_ATTEMPTS} times on the batch that starts with {files[0].path}, perhaps for want "
                "of memory. Lower ray.actors or the model's batch size, and index again; nothing is lost."
            )
        if unseen := [file.path for file in files if not file.path.is_file()]:
            return ConfigError(f"A Ray node cannot see {unseen[0]}. Mount the media at the same path on every node.")
        try:
            return list(self._stage(self.models, self.pool, files))
        except OmnimemError as error:
            return error

    def _check(self, role: str, space: Space) -> None:
        if self.models.spaces.get(role, space) != space:
            raise ConfigError(f"A Ray node has another version of {space.model}. Give every node the same files.")
