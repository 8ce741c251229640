"""The toolkit as a program sees it. Except for SQLite and the log, each call is a request to our side."""

import sqlite3
from collections.abc import Callable
from functools import partial
from typing import Any

Ask = Callable[..., Any]

_CALLS = ("add", "upsert", "update", "query", "get", "delete", "count")
_LOG_LINES, _LOG_CHARACTERS = 20, 300


class Logger:
    def __init__(self) -> None:
        self.lines: list[str] = []

    def debug(self, message: object, *more: object) -> None:
        self.lines = [*self.lines[1 - _LOG_LINES :], " ".join(map(str, (message, *more)))[:_LOG_CHARACTERS]]

    info = warning = error = debug


class Collection:
    def __init__(self, ask: Ask, name: str) -> None:
        self.name = name
        for call in _CALLS:
            setattr(self, call, partial(ask, "collection", name, call))


class Chroma:
    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    def get_or_create_collection(self, name: str, metadata: dict[str, Any] | None = None, **_: object) -> Collection:
        self._ask("open_collection", name, (metadata or {}).get("hnsw:space", "l2"))
        return Collection(self._ask, name)

    create_collection = get_collection = get_or_create_collection

    def delete_collection(self, name: str) -> None:
        self._ask("drop_collection", name)


class Models:
    def __init__(self, ask: Ask) -> None:
        self.db = sqlite3.connect(":memory:")
        self.db.execute("PRAGMA temp_store = MEMORY")
        self.chroma = Chroma(ask)
        self.logger = Logger()
        self.visual_search = partial(ask, "search", "visual")
        self.sound_search = partial(ask, "search", "sound")
        self.keyword_search = partial(ask, "search", "keyword")
        self.recall = partial(ask, "search", "recall")
        self._ask = ask

    def llm_completion(self, messages: list[dict[str, str]], **_: object) -> str:
        return str(self._ask("complete", messages))
