"""Our side of the toolkit, where its budgets are kept."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Protocol, TypeAlias

from pydantic import BaseModel, Field, ValidationError, validate_call

from omnimem.programs.interface import Limits, ProgramError, ToolError
from omnimem.programs.vectors import Backing, Collection, Row
from omnimem.protocols import Prompt

SearchKind: TypeAlias = Literal["visual", "sound", "keyword", "recall"]
Words: TypeAlias = Annotated[str, Field(max_length=10_000)]
Count: TypeAlias = Annotated[int, Field(ge=1, le=100)]

_TOOLS = ("open_collection", "drop_collection", "collection", "search", "facts", "profile", "context", "complete")
_STORED_AT_FIRST, _STORED_FOR_A_WRITE = 2_000_000, 200_000  # characters
_OVERHEAD = 2000  # of a document or a collection, in characters
_PROMPT_CHARACTERS, _REPLY_TOKENS = 40_000, 800


class Narrowing(BaseModel, extra="forbid"):
    """The filters that a program may add to a search."""

    after: str | None = None
    before: str | None = None
    speaker: str | None = None
    modality: str | list[str] | None = None
    place: str | None = None


class Services(Backing, Protocol):
    """The models and the store behind the toolkit."""

    @property
    def has_chat(self) -> bool: ...

    def complete(self, prompt: Prompt) -> str: ...

    def search(self, kind: SearchKind, query: str, k: int, narrowing: Narrowing) -> list[dict[str, Any]]: ...

    def facts(self, query: str, k: int) -> list[dict[str, Any]]: ...

    def profile(self) -> list[dict[str, Any]]: ...

    def context(self, query: str, turns: Sequence[str], tokens: int) -> str: ...


class Stored(BaseModel):
    """The collections with their spaces, and the room that is left for more."""

    collections: dict[str, tuple[str, list[Row]]]
    room: int


class Tools:
    def __init__(self, services: Services, limits: Limits) -> None:
        self._services, self._limits = services, limits
        self._collections: dict[str, Collection] = {}
        self._used: Counter[str] = Counter()
        self._room = _STORED_AT_FIRST

    def stored(self) -> Stored:
        collections = {name: (one.space, one.rows()) for name, one in self._collections.items()}
        return Stored(collections=collections, room=self._room)

    def restore(self, stored: Stored) -> None:
        self._collections = {name: Collection(self._services, *one) for name, one in stored.collections.items()}
        self._room = stored.room

    def begin(self, is_write: bool) -> None:
        self._used.clear()
        self._room += _STORED_FOR_A_WRITE * is_write

    def __call__(self, tool: str, arguments: list[Any], options: dict[str, Any]) -> Any:
        self._spend("requests")
        if tool not in _TOOLS:
            raise ProgramError("it asked for a tool that does not exist")
        try:
            return getattr(self, f"_{tool}")(*arguments, **options)
        except ValidationError as error:
            fault = error.errors()[0]
            raise ToolError(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from error

    @validate_call
    def _open_collection(self, name: Annotated[str, Field(max_length=512)], space: str) -> None:
        if name not in self._collections:
            self._store(_OVERHEAD)
            self._collections[name] = Collection(self._services, space)

    @validate_call
    def _drop_collection(self, name: str) -> None:
        self._collections.pop(name, None)

    @validate_call
    def _collection(
        self,
        name: str,
        call: Literal["add", "upsert", "update", "query", "get", "delete", "count"],
        /,
        *arguments: Any,
        **options: Any,
    ) -> Any:
        if name not in self._collections:
            raise ToolError(f"The collection {name!r} has been deleted.")
        if call == "query":
            self._spend("searches")
        elif call in ("add", "upsert", "update"):
            count = max((len(one) for one in (*arguments, *options.values()) if isinstance(one, list)), default=1)
            self._store(len(json.dumps([arguments, options], ensure_ascii=False)) + _OVERHEAD * count)
        elif call == "count":
            return self._collections[name].count()
        return getattr(self._collections[name], call)(*arguments, **options)

    @validate_call
    def _search(self, kind: SearchKind, query: Words, k: Count = 10, **filters: Any) -> list[dict[str, Any]]:
        self._spend("searches")
        return self._services.search(kind, query, k, Narrowing(**filters)) if query.strip() else []

    @validate_call
    def _facts(self, query: Words = "", k: Count = 10) -> list[dict[str, Any]]:
        self._spend("searches")
        return self._services.facts(query, k)

    @validate_call
    def _profile(self) -> list[dict[str, Any]]:
        self._spend("searches")
        return self._services.profile()

    @validate_call
    def _context(
        self,
        query: Words,
        turns: Annotated[list[str], Field(max_length=100)],
        max_tokens: Annotated[int, Field(ge=1, le=10_000)] = 900,
    ) -> str:
        self._spend("searches")
        return self._services.context(query, turns, max_tokens)

    @validate_call
    def _complete(self, messages: list[dict[str, str]]) -> str:
        if not self._services.has_chat:
            raise ToolError("There is no language model: a program needs [chat], and chat = true in [knowledge].")
        self._spend("model_calls")
        text = "\n\n".join(message.get("content", "") for message in messages)
        if len(text) > _PROMPT_CHARACTERS:
            raise ToolError(f"A prompt may have {_PROMPT_CHARACTERS:,} characters.")
        return self._services.complete(Prompt([text], max_tokens=_REPLY_TOKENS))

    def _spend(self, what: str) -> None:
        self._used[what] += 1
        if self._used[what] > (limit := getattr(self._limits, what)):
            raise ProgramError(f"it went over its budget of {what.replace('_', ' ')}, which is {limit}")

    def _store(self, characters: int) -> None:
        self._room -= characters
        if self._room < 0:
            raise ProgramError(f"it put too much into collections: {_STORED_FOR_A_WRITE:,} characters for each write")
