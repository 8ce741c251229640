"""A store whose namespaces share their models, whose calls are counted, and cached by a digest of their input."""

import hashlib
import json
import os
import sqlite3
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields, is_dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from pydantic import TypeAdapter

from omnimem import Config, Memory, StoreError
from omnimem.base.disk import PRIVATE_FOLDER
from omnimem.protocols import Prompt, Reply
from omnimem.runtime.config import ModelSpec
from omnimem.runtime.plugins import build_backend

TOKEN_ESTIMATE = "UTF-8 bytes / 3, rounded up; text only"

_REPLY = TypeAdapter(Reply)
_WAIT_SECONDS = 60
_SPEED_SETTINGS = frozenset(
    {"actors", "api_key_env", "batch_size", "concurrency", "deadline", "max_wait", "timeout", "workers"}
)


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


def prompt_texts(prompt: Prompt) -> list[str]:
    return [prompt.system, *(part for part in prompt.parts if isinstance(part, str))]


class CachedStore:
    """`config` is the one given, or else the store's own. Encoders that are not the store's are refused."""

    def __init__(
        self, path: Path, config: str | Config | None = None, device: str = "auto", is_cached: bool = True
    ) -> None:
        with Memory(path, config=config, device=device) as memory:
            self.path, self.config, self.device = memory.path, memory.config, device
        self.calls = Calls(Cache(self.path / "eval" / "calls.sqlite") if is_cached else None)

    def open(self, namespace: str, config: Config | None = None) -> Memory:
        memory = Memory(self.path, namespace, config or self.config, device=self.device)
        memory.workspace.models.build_with(self.calls.build)
        return memory

    def close(self) -> None:
        if self.calls.cache:
            self.calls.cache.close()


class Calls:
    """The models of one run, on one store and device."""

    def __init__(self, cache: "Cache | None") -> None:
        self.cache = cache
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
            identity = [without_speed_settings(spec.model_dump(mode="json")), address, getattr(model, "space", None)]
            self._kept[key] = self.wrap(role, model, identity)
        return self._kept[key]

    def wrap(self, role: str, model: Any, identity: object) -> Any:
        """Return the same model, cached under `identity` and counted under `role`."""
        return _CachedModel(self, role, model, digest(identity, [field.name for field in fields(Reply)]))

    def usage(self) -> dict[str, dict[str, int]]:
        with self._lock:
            return {role: dict(counts) for role, counts in self._usage.items()}

    def count(self, role: str, counts: Mapping[str, int]) -> None:
        with self._lock:
            self._usage[role].update(counts)


class _CachedModel:
    """Has exactly the attributes of its model."""

    def __init__(self, calls: Calls, role: str, model: Any, key: str) -> None:
        self._calls, self._role, self._model, self._key = calls, role, model, key

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._model, name)
        return partial(self._cached, name) if name in _METHODS else found

    def _cached(self, name: str, items: Sequence[Any], /, *more: Any, **options: Any) -> Any:
        if (cache := self._calls.cache) is None or not len(items):
            return self._counted(name, items, *more, **options)
        method, keys = _METHODS[name], [digest(self._key, name, item, more, options) for item in items]
        kept = cache.read(keys)
        if new := {key: item for key, item in zip(keys, items, strict=True) if key not in kept}:
            outputs = self._counted(name, list(new.values()), *more, **options)
            made = dict(zip(new, map(method.pack, outputs), strict=True))
            cache.write(made)
            kept |= made
        self._calls.count(self._role, {"cached": len(keys) - len(new)})
        return method.gather([method.unpack(kept[key]) for key in keys])

    def _counted(self, name: str, items: Sequence[Any], /, *more: Any, **options: Any) -> Any:
        outputs = getattr(self._model, name)(items, *more, **options)
        self._calls.count(self._role, {"calls": len(items)})
        for item, output in zip(items, outputs, strict=True):
            if isinstance(item, Prompt):
                self._calls.count(self._role, _tokens(item, output))
        return outputs


def _tokens(prompt: Prompt, reply: Reply) -> dict[str, int]:
    """Our estimates, and whatever counts of tokens the back end put into its reply."""
    reported = {name: n for name, n in vars(reply).items() if name.endswith("_tokens") and isinstance(n, int)}
    return {
        "estimated_prompt_tokens": sum(map(estimate_tokens, prompt_texts(prompt))),
        "estimated_reply_tokens": estimate_tokens(reply.text),
        **reported,
    }


class Cache:
    """What models replied, by key. Threads and processes may share the file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        path.parent.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        with self._using(), FileLock(path.with_suffix(".lock")):  # SQLite does not wait to change its journal mode
            self._db = sqlite3.connect(path, timeout=_WAIT_SECONDS, check_same_thread=False)
            self._db.executescript(
                """PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
                CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply BLOB NOT NULL)"""
            )

    def read(self, keys: Iterable[str]) -> dict[str, bytes]:
        sql = "SELECT key, reply FROM replies WHERE key = ?"
        with self._using():
            return dict(row for key in keys for row in self._db.execute(sql, (key,)))

    def write(self, replies: Mapping[str, bytes]) -> None:
        with self._using(), self._db:
            self._db.executemany("INSERT OR REPLACE INTO replies VALUES (?, ?)", replies.items())

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            raise StoreError(f"The cache {self._path} failed: {error}. Delete it, or use --no-cache.") from error


def digest(*values: object) -> str:
    """Return a key that is the same in every run. It covers every field of a dataclass."""
    return hashlib.sha256(json.dumps(values, default=_plain, sort_keys=True).encode()).hexdigest()[:32]


def without_speed_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return a config, or a section of one, without the keys that only say how fast to work."""
    return {
        key: without_speed_settings(value) if isinstance(value, Mapping) else value
        for key, value in settings.items()
        if key not in _SPEED_SETTINGS
    }


def _plain(value: object) -> object:
    if is_dataclass(value):
        return {type(value).__name__: {field.name: getattr(value, field.name) for field in fields(value)}}
    if isinstance(value, bytes):
        return {"sha256": hashlib.sha256(value).hexdigest()}
    if isinstance(value, np.ndarray):
        return [value.shape, value.dtype.str, value.tobytes()]
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, date):
        return value.isoformat()
    raise TypeError(f"A {type(value).__name__} cannot be part of a cache key. Run with --no-cache.")
