"""One namespace as the services of a toolkit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from omnimem.base.storage import Scope, Segment
from omnimem.base.types import Hit, Match
from omnimem.ingest.publish import each_entry
from omnimem.programs.cache import Cache
from omnimem.programs.handles import Handles, defused
from omnimem.programs.tools import Way
from omnimem.protocols import Prompt, Vectors
from omnimem.recall.channels import keyword_channel, word_channels
from omnimem.recall.fusion import Candidate
from omnimem.recall.query import View
from omnimem.recall.recall import recall
from omnimem.recall.search import to_hits
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_DEPTH = 20
_MODALITIES = {"visual": ("image", "video"), "sound": ("audio", "video")}
_PASSAGE = 1000


class Resources:
    """Many programs may use it in turn. `turns` has each turn's words and raw text, in the order to write them."""

    def __init__(self, tables: Tables, models: Models, view: View) -> None:
        self.tables, self.models = tables, models
        self.view = view
        self.has_chat = models.config.chat_reads_turns
        self.turns: list[tuple[str, str]] = []
        self._handles = Handles()
        self._versions: dict[int, int] = {}
        self._matches: dict[str, list[Match]] = {}
        self._found = lru_cache(4096)(self._search)
        producers = [models.producer("text"), models.config.chat and models.config.chat.model]
        self._cache = Cache(tables.store, repr([tables.namespace, *producers]))

    def catch_up(self) -> bool:
        """Take in the new turns. False if one that was taken in has changed or gone, which no program can undo."""
        keys = self.tables.turns.keys()[::-1]
        if not self._versions.items() <= self.tables.turns.versions(keys).items():
            return False
        for entry in each_entry(self.tables.turns, [key for key in keys if key not in self._versions]):
            self._versions[entry.key] = entry.version
            self.turns.append(self._handles.issue(entry.key, entry.record))
            self._found.cache_clear()
        return True

    def look_from(self, view: View) -> None:
        if view.today != self.view.today:
            self._found.cache_clear()
        self.view = view

    def evidence(self, text: str, k: int) -> list[Hit]:
        """The real turns that a program's output cites, with what its searches since the last call matched in them."""
        matches, self._matches = self._matches, {}
        records = [entry.record for entry in self.tables.turns.entries(self._handles.cited(text)[:k])]
        return [
            Hit(record, 1 / rank, matches.get(record.id) or [Match(None, None, None, record.text[:_PASSAGE])])
            for rank, record in enumerate(records, start=1)
        ]

    def encode(self, texts: Sequence[str], are_queries: bool) -> Vectors:
        def make(marked: list[str]) -> list[bytes]:
            encoder = self.models.text
            method = encoder.encode_queries if are_queries else encoder.encode_passages
            return [vector.astype("<f4").tobytes() for vector in method([text[1:] for text in marked])]

        packed = self._cache.get([f"{'Q' if are_queries else 'P'}{text[: 10 * _PASSAGE]}" for text in texts], make)
        return np.stack([np.frombuffer(one, "<f4") for one in packed])

    def complete(self, prompt: Prompt) -> str:
        def make(_: list[str]) -> list[bytes]:
            return [self.models.chat.complete([prompt])[0].text.encode(errors="replace")]

        return self._cache.get([f"C{prompt!r}"], make)[0].decode()

    def search(self, way: Way, query: str, k: int) -> list[dict[str, Any]]:
        results = []
        for handle, hit in self._found(way, query, max(k, _DEPTH))[:k]:
            known = self._matches.setdefault(hit.record.id, [])
            known += [match for match in hit.matches if match not in known]
            best = hit.matches[0] if hit.matches else Match(None, None, None, hit.record.text)
            media = best.media and f"{handle}.m{hit.record.media.index(best.media) + 1}"
            text = defused(best.text or (best.media and best.media.caption) or "")[:_PASSAGE]
            where = {"turn": handle, "media": media, "start": best.start, "end": best.end}
            results.append({**where, "score": hit.score, "text": text})
        return results

    def _search(self, way: Way, query: str, k: int) -> list[tuple[str, Hit]]:
        hits = (
            recall(self.tables, self.models, [query], k, self.view)[0]
            if way == "recall"
            else self._one_channel(way, query, k)
        )
        handles = (self._handles.of_key.get(self.tables.turns.key_of(hit.record.id) or 0) for hit in hits)
        return [(handle, hit) for handle, hit in zip(handles, hits, strict=True) if handle]

    def _one_channel(self, way: Way, query: str, k: int) -> list[Hit]:
        if way == "keyword":
            channels = [keyword_channel(self.tables.segments, query)]
        else:
            [every] = word_channels(
                self.tables, self.models, [query], replace(self.view.scope, modalities=_MODALITIES[way])
            )
            channels = [channel for channel in every if channel.role == way]
        best: dict[int, tuple[float, Segment]] = {}
        for segment, score in (found for channel in channels for found in channel.look_up(Scope(), k)):
            best.setdefault(segment.turn, (score, segment))
        return to_hits(
            self.tables.turns, [Candidate(turn, score, [one]) for turn, (score, one) in best.items()], k, Scope()
        )
