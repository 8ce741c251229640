"""What each tool does. Importing this is slow, and so waits for the first call."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from mcp.types import ContentBlock, ListRootsResult, TextContent

from omnimem.adapters.mcp.blocks import fact_entry, listing, quoted, render, text
from omnimem.adapters.mcp.roots import working_folders
from omnimem.adapters.mcp.settings import Settings
from omnimem.base.errors import InputError
from omnimem.base.prompts import quote
from omnimem.base.types import Attachment, Filters, Hit
from omnimem.memory import Memory, Messages
from omnimem.server.damage import damage_in
from omnimem.server.sources import Allowed
from omnimem.server.upkeep import Upkeep, erase_first

_ANSWER_TOKENS = 1000


class Service:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._allowed = Allowed(settings.folders, settings.hosts, settings.max_upload_bytes)
        self._memory = Memory(settings.store, settings.namespace, settings.config, device=settings.device)
        self._upkeep = Upkeep(self._memory, lambda: [self._memory.namespace])
        self._consolidate_soon()  # the last run may have ended straight after a write

    def admitted(self, media: Sequence[Attachment], roots: ListRootsResult | None) -> list[Attachment]:
        """The files with their links followed and their URLs fetched. One that is not allowed is raised."""
        allowed = self._allowed
        if self._settings.is_local:
            allowed = replace(allowed, folders=[*allowed.folders, *working_folders(roots)])
        return [allowed.attachment(item) for item in media]

    def remember(self, words: str, media: Sequence[Attachment], **fields: Any) -> list[ContentBlock]:
        record = self._memory.add(words, media, **fields)
        self._consolidate_soon()
        lines = [f"Remembered with the id {quote(record.id)}, dated {record.at:%Y-%m-%d %H:%M}."]
        return [text("\n".join(lines + [f"Warning: {quote(one)}" for one in damage_in(self._memory, record)]))]

    def search(
        self, query: str, like: Sequence[Attachment], k: int, max_media: int, filters: Filters
    ) -> list[ContentBlock]:
        if not (query.strip() or like):
            raise InputError("There is nothing to search for. Give a query, or a file under `like`.")
        return self._render(self._memory.search(query, k, media=like, **filters), max_media)

    def ask(
        self, question: str, history: Messages, media: Sequence[Attachment], max_media: int, filters: Filters
    ) -> list[ContentBlock]:
        answer = self._memory.ask(question, history=history, media=media, **filters)
        said = f"Answer, made from stored data: {quoted(answer.text, _ANSWER_TOKENS)}"
        lines = ["The memory holds no answer that is likely to be right." if answer.abstained else said]
        lines += [f"Confidence: {answer.confidence:.0%}"] if answer.confidence else []
        lines += [f"Note: {quoted(' '.join(answer.notes))}"] * bool(answer.notes)
        lines += ["These records come nearest:"] * bool(answer.abstained and answer.nearest)
        hits = answer.evidence or answer.nearest
        return [text("\n".join(lines)), *(self._render(hits, max_media) if hits else ())]

    def timeline(
        self, about: str, after: str | None, before: str | None, limit: int, offset: int, max_media: int
    ) -> list[ContentBlock]:
        if about.strip():
            facts = self._memory.facts(about, overlapping=(after, before), limit=offset + limit)[offset:]
            if facts:
                return [listing([fact_entry(one) for one in sorted(facts, key=lambda one: one.valid_from)])[0]]
            return [text("No facts were found on that. Try `search`, which also finds what was written just now.")]
        records = self._memory.list(limit, offset, after=after, before=before)
        return self._render([Hit(record, 0.0, []) for record in records], max_media)

    def profile(self, as_of: str | None, speaker: str | None) -> TextContent:
        if facts := self._memory.profile(as_of, speaker).facts:
            return listing([fact_entry(one) for one in facts])[0]
        return text("No standing fact is known. Try `search`.")

    def related(self, id: str, k: int, max_media: int) -> list[ContentBlock]:
        found = self._memory.related(id, k)
        hits = [Hit(one.record, one.score, []) for one in found]
        return self._render(hits, max_media, [one.reasons for one in found])

    def correct(self, id: str, **fields: str | None) -> list[ContentBlock]:
        if not (changes := {name: value for name, value in fields.items() if value is not None}):
            raise InputError(f"There is nothing to correct. Give one of {', '.join(fields)}.")
        self._memory.update(id, **changes)
        self._consolidate_soon()
        return [text(f"Corrected {quote(id)}. The earlier version stays in its history.")]

    def forget(self, id: str) -> list[ContentBlock]:
        self._memory.forget(id)
        self._consolidate_soon()
        return [text(f"Forgot {quote(id)}.")]

    def close(self) -> None:
        with self._memory, closing(self._upkeep):
            erase_first(self._memory)

    def _render(self, hits: Sequence[Hit], max_media: int, reasons: Sequence[Sequence[str]] = ()) -> list[ContentBlock]:
        return render(self._memory, hits, max_media, self._settings.max_media_bytes, reasons)

    def _consolidate_soon(self) -> None:
        self._upkeep.touch(self._memory.namespace)
