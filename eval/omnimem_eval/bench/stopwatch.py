"""Where the time of a job goes: to which model, or to everything else."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from omnimem.runtime.config import ModelSpec
from omnimem.runtime.plugins import build_backend

_WORK = ("encode_frames", "encode_passages", "encode_windows", "find_speech", "transcribe")


class Stopwatch:
    """Counts seconds and inputs by role. Its models stay loaded, as the peers' do."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self.inputs: Counter[str] = Counter()
        self._models: dict[str, Any] = {}

    def build(self, role: str, spec: ModelSpec, revision: str | None, device: str) -> Any:
        """A `Models`'s builder."""
        if role not in self._models:
            self._models[role] = model = build_backend(role, spec, revision, device)
            for name in filter(lambda name: hasattr(model, name), _WORK):
                setattr(model, name, self._timed(role, getattr(model, name)))
        return self._models[role]

    def reset(self) -> None:
        self.seconds.clear()
        self.inputs.clear()

    def shares(self, total: float) -> str:
        parts = {f"{role} model": seconds for role, seconds in self.seconds.items()}
        parts["storing and waiting for decoders"] = total - sum(parts.values())
        return ", ".join(f"{name} {seconds / total:.0%}" for name, seconds in parts.items())

    def _timed(self, role: str, work: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def timed(inputs: Any) -> Any:
            began = time.perf_counter()
            outputs = work(inputs)
            self.seconds[role] = self.seconds.get(role, 0.0) + time.perf_counter() - began
            self.inputs[role] += len(inputs)
            return outputs

        return timed
