"""The store and models behind programs: one namespace's searches, and cached encodings and replies."""

from collections.abc import Sequence

import numpy as np

from omnimem.base.storage import Scope, Segment
from omnimem.base.types import Hit
from omnimem.programs.cache import Cache
from omnimem.programs.tools import SearchKind
from omnimem.protocols import Prompt, Vectors
from omnimem.recall.channels import keyword_channel, word_channels
from omnimem.recall.hits import Candidate, to_hits
from omnimem.recall.query import View
from omnimem.recall.recall import recall
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_MODALITIES = {"visual": ("image", "video"), "sound": ("audio", "video")}
_ENCODED_CHARACTERS = 10_000


class Resources:
    """Many programs may use it in turn. If the namespace `is_still`, no search is made twice."""

    def __init__(self, tables: Tables, models: Models, is_still: bool = False) -> None:
        self.tables, self.models = tables, models
        self.has_chat = models.config.chat_reads_turns
        self.name = repr([tables.namespace, models.producer("text"), models.config.chat and models.config.chat.model])
        self._cache = Cache(tables.store, self.name)
        self._found: dict[str, list[Hit]] | None = {} if is_still else None

    def encode(self, texts: Sequence[str], are_queries: bool) -> Vectors:
        def make(marked: list[str]) -> list[bytes]:
            encoder = self.models.text
            method = encoder.encode_queries if are_queries else encoder.encode_passages
            return [vector.astype("<f4").tobytes() for vector in method([text[1:] for text in marked])]

        packed = self._cache.get([f"{'Q' if are_queries else 'P'}{text[:_ENCODED_CHARACTERS]}" for text in texts], make)
        return np.stack([np.frombuffer(one, "<f4") for one in packed])

    def complete(self, prompt: Prompt) -> str:
        def make(_: list[str]) -> list[bytes]:
            return [self.models.chat.complete([prompt])[0].text.encode(errors="replace")]

        return self._cache.get([f"C{prompt!r}"], make)[0].decode()

    def hits(self, kind: SearchKind, query: str, k: int, view: View) -> list[Hit]:
        found = {} if self._found is None else self._found
        if (key := repr([kind, query, k, view])) not in found:
            found[key] = self._search(kind, query, k, view)
        return found[key]

    def _search(self, kind: SearchKind, query: str, k: int, view: View) -> list[Hit]:
        if kind == "recall":
            return recall(self.tables, self.models, [query], k, view)[0]
        if kind == "keyword":
            channels = [keyword_channel(self.tables.segments, query)]
        else:
            [every] = word_channels(self.tables, self.models, [query], Scope(modalities=_MODALITIES[kind]))
            channels = [channel for channel in every if channel.role == kind]
        best: dict[int, tuple[float, Segment]] = {}
        for segment, score in (found for channel in channels for found in channel.look_up(view.scope, k)):
            best.setdefault(segment.turn, (score, segment))
        candidates = [Candidate(turn, score, [one]) for turn, (score, one) in best.items()]
        return to_hits(self.tables.turns, candidates, k, view.scope)
