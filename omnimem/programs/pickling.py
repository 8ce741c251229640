"""Turn a program's state into bytes and back. It runs in the sandbox alone, since unpickling runs code."""

import io
import pickle
import sqlite3
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import cloudpickle


def database(content: bytes = b"", row_factory: Any = None) -> sqlite3.Connection:
    connection = sqlite3.connect(":memory:")
    if content:
        connection.deserialize(content)
    connection.execute("PRAGMA temp_store = MEMORY")
    connection.row_factory = row_factory
    return connection


def dumps(objects: object, module: ModuleType) -> bytes:
    """Pickle the objects with the variables of the program's module and classes."""
    variables = [{name: value for name, value in vars(one).items() if _varies(name, value)} for one in _owners(module)]
    file = io.BytesIO()
    _Pickler(file).dump((objects, variables))
    return file.getvalue()


def loads(pickled: bytes, module: ModuleType) -> Any:
    objects, variables = pickle.loads(pickled)
    for owner, own in zip([*_owners(module)], variables, strict=True):
        for name, value in own.items():
            setattr(owner, name, value)
    return objects


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, sqlite3.Cursor):
            return sqlite3.Cursor, (value.connection,)
        if isinstance(value, sqlite3.Connection):
            [[pages]] = value.execute("PRAGMA page_count")
            return database, (value.serialize() if pages else b"", value.row_factory)
        return super().reducer_override(value)


def _owners(module: ModuleType) -> Iterator[object]:
    yield module
    yield from (one for one in vars(module).values() if type(one) is type and one.__module__ == module.__name__)


def _varies(name: str, value: object) -> bool:
    is_code = callable(value) or hasattr(value, "__get__") or isinstance(value, ModuleType)
    return not (name.startswith("__") or is_code)
