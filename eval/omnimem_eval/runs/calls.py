"""Share models between namespaces, and cache and count their calls."""

import json
import os
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from functools import partial
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from omnimem.protocols import Prompt, Reply
from omnimem.runtime.config import ModelSpec
from omnimem.runtime.plugins import build_backend
from omnimem_eval.runs.cache import Cache
from omnimem_eval.runs.digests import decisive, digest

TOKEN_ESTIMATE = "UTF-8 bytes / 3, rounded up; text only"

_REPLY = TypeAdapter(Reply)


@dataclass(frozen=True)
class _Method:
    """How one item of a method's output is kept, and how items make up its output again."""

    pack: Callable[[Any], bytes]
    unpack: Callable[[bytes], Any]
    gather: Callable[[list[Any]], Any] = list


_METHODS = {
    "complete": _Method(
        lambda reply: json.dumps(asdict(reply)).encode(), lambda kept: _REPLY.validate_python(json.loads(kept))
    ),
    "score": _Method(lambda score: json.dumps(np.asarray(score).tolist()).encode(), json.loads),
    "find": _Method(lambda names: json.dumps(names).encode(), lambda kept: [*map(tuple, json.loads(kept))]),
    "encode_queries": _Method(
        lambda vector: np.asarray(vector, "<f4").tobytes(), partial(np.frombuffer, dtype="<f4"), np.stack
    ),
}


def estimate_tokens(text: str) -> int:
    """Errs on the high side for English, at about four bytes a token."""
    return -(-len(text.encode(errors="replace")) // 3)


class Calls:
    """The models of one run, on one store and device."""

    def __init__(self, cache: Cache | None) -> None:
        self._cache = cache
        self._kept: dict[str, Any] = {}
        self._usage: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._lock = threading.Lock()

    def build(self, role: str, spec: ModelSpec, revision: str | None, device: str) -> Any:
        """A `Models`'s builder. Models that questions need stay loaded; those that only index do not."""
        key = digest(role, spec.model_dump(mode="json"))
        if key not in self._kept:
            model = build_backend(role, spec, revision, device)
            if not any(hasattr(model, name) for name in _METHODS):
                return model
            address = spec.backend == "openai" and (spec.options.get("base_url") or os.environ.get("OPENAI_BASE_URL"))
            identity = [decisive(spec.model_dump(mode="json")), address, getattr(model, "space", None)]
            self._kept[key] = self.watch(role, model, identity)
        return self._kept[key]

    def watch(self, role: str, model: Any, identity: object) -> Any:
        """The same model, cached under `identity` and counted under `role`."""
        return _Watched(model, partial(self._call, role, digest(identity, [field.name for field in fields(Reply)])))

    def usage(self) -> dict[str, dict[str, int]]:
        with self._lock:
            return {role: dict(counts) for role, counts in self._usage.items()}

    def _call(
        self,
        role: str,
        model: str,
        name: str,
        run: Callable[..., Any],
        items: Sequence[Any],
        /,
        *more: Any,
        **options: Any,
    ) -> Any:
        if self._cache is None or not len(items):
            return self._counted(role, items, run(items, *more, **options))
        method = _METHODS[name]
        keys = [digest(model, name, item, more, options) for item in items]
        kept = self._cache.read(keys)
        if new := {key: item for key, item in zip(keys, items, strict=True) if key not in kept}:
            asked = list(new.values())
            outputs = self._counted(role, asked, run(asked, *more, **options))
            made = dict(zip(new, map(method.pack, outputs), strict=True))
            self._cache.write(made)
            kept |= made
        with self._lock:
            self._usage[role]["cached"] += len(keys) - len(new)
        return method.gather([method.unpack(kept[key]) for key in keys])

    def _counted(self, role: str, items: Sequence[Any], outputs: Any) -> Any:
        with self._lock:
            self._usage[role]["calls"] += len(items)
            for item, output in zip(items, outputs, strict=True):
                if isinstance(item, Prompt):
                    self._usage[role].update(_tokens(item, output))
        return outputs


class _Watched:
    """Has exactly the attributes of its model."""

    def __init__(self, model: Any, call: Callable[..., Any]) -> None:
        self._model = model
        self._call = call

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._model, name)
        return partial(self._call, name, found) if name in _METHODS else found


def _tokens(prompt: Prompt, reply: Reply) -> dict[str, int]:
    """Our estimates, and whatever counts of tokens the back end put into its reply."""
    texts = [prompt.system, *(part for part in prompt.parts if isinstance(part, str))]
    reported = {name: n for name, n in vars(reply).items() if name.endswith("_tokens") and isinstance(n, int)}
    return {
        "estimated_prompt_tokens": sum(map(estimate_tokens, texts)),
        "estimated_reply_tokens": estimate_tokens(reply.text),
        **reported,
    }
