"""The store and models behind a program's toolkit: one namespace, its turns' handles, and a cache of model calls."""

import base64
import hashlib
import re
import secrets
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from omnimem.base.disk import PRIVATE_FOLDER, writing_in
from omnimem.base.storage import Scope, Segment, Store
from omnimem.base.types import Hit, Match, Record, When
from omnimem.ingest.publish import each_entry
from omnimem.programs.tools import SearchKind
from omnimem.protocols import Prompt, Vectors
from omnimem.recall.channels import keyword_channel, word_channels
from omnimem.recall.hits import Candidate, to_hits
from omnimem.recall.query import View, resolve
from omnimem.recall.recall import recall
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_LINE = re.compile(rb"^([0-9a-f]{32}) ([A-Za-z0-9+/=]*) \.$", re.MULTILINE)
_BATCH = 256
_MARK_BYTES = 16
_CITATION = re.compile(r"\[(t\d{1,9})(?:\.m\d+)?\]")
_WORD = re.compile(r"\w+")
_MAX_CHARACTERS = 20_000
_RUN_WORDS, _RUNS_QUOTED = 6, 3
_DEPTH = 20
_MODALITIES = {"visual": ("image", "video"), "sound": ("audio", "video")}
_PASSAGE = 1000


class _Cache:
    """Encodings and replies, in a file that a purge erases.

    It is only appended to. A line that a kill cut short lacks its full stop, and is passed over.
    It opens with a random mark. Once a purge has taken that away, nothing is added: it may be of forgotten turns.
    """

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._path = store, store.path / "eval" / f"programs-{_digest(name).decode()}.cache"
        with store.locked(), writing_in(store.path):
            if not self._read(_MARK_BYTES):
                self._path.parent.mkdir(PRIVATE_FOLDER, exist_ok=True)
                self._path.write_text(secrets.token_hex(_MARK_BYTES // 2))
            content = self._read()
        self._mark = content[:_MARK_BYTES]
        self._values = {key: base64.b64decode(value) for key, value in _LINE.findall(content)}

    def get(self, texts: Sequence[str], make: Callable[[list[str]], Sequence[bytes]]) -> list[bytes]:
        due = [text for text in dict.fromkeys(texts) if _digest(text) not in self._values]
        for start in range(0, len(due), _BATCH):
            batch = due[start : start + _BATCH]
            made = dict(zip(map(_digest, batch), make(batch), strict=True))
            self._values |= made
            self._append(made)
        return [self._values[_digest(text)] for text in texts]

    def _append(self, values: Mapping[bytes, bytes]) -> None:
        with self._store.locked(), writing_in(self._store.path):
            if self._read(_MARK_BYTES) == self._mark:
                with self._path.open("ab") as file:
                    file.writelines(b"\n%s %s ." % (key, base64.b64encode(value)) for key, value in values.items())

    def _read(self, size: int = -1) -> bytes:
        if not self._path.is_file():
            return b""
        with self._path.open("rb") as file:
            return file.read(size)


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32].encode()


class _Handles:
    """Programs know turns and media by handles like t12 and t12.m1, which tell their order and nothing else."""

    def __init__(self) -> None:
        self.of_key: dict[int, str] = {}
        self._keys: dict[str, int] = {}
        self._runs: dict[int, int | None] = {}

    def issue(self, key: int, record: Record) -> tuple[str, str]:
        """Return a turn's words with those of its media, and its raw text, in which its own words cannot cite."""
        self.of_key[key] = handle = f"t{len(self.of_key) + 1}"
        self._keys[handle] = key
        said = _without_citations(f"{record.speaker}: {record.text}" if record.speaker else record.text)
        shown = [
            _without_citations(" ".join(filter(None, [one.caption, one.transcript, one.ocr]))) for one in record.media
        ]
        lines = [f"[{handle}] {record.at.date()} {said}"]
        lines += [f"[{handle}.m{at + 1}] {one.modality}: {shown[at]}" for at, one in enumerate(record.media)]
        words = "\n".join([said, *shown])[:_MAX_CHARACTERS]
        for _, run in _runs(words):
            self._runs[run] = key if self._runs.get(run, key) == key else None
        return words, "\n".join(lines)[:_MAX_CHARACTERS]

    def cited(self, text: str) -> list[int]:
        """The turns that a text names by handle, or whose own words it quotes, in its order."""
        found = [(one.start(), self._keys[one[1]]) for one in _CITATION.finditer(text) if one[1] in self._keys]
        quoted = [(place, key) for place, run in _runs(text) if (key := self._runs.get(run))]
        counts = Counter(key for _, key in quoted)
        found += [(place, key) for place, key in quoted if counts[key] >= _RUNS_QUOTED]
        return [*dict.fromkeys(key for _, key in sorted(found))]


def _without_citations(text: str) -> str:
    return _CITATION.sub(lambda found: f"({found[0][1:-1]})", text[:_MAX_CHARACTERS])


def _runs(text: str) -> Iterator[tuple[int, int]]:
    words = [*_WORD.finditer(text)]
    for start in range(len(words) - _RUN_WORDS + 1):
        yield words[start].start(), hash(tuple(word[0] for word in words[start : start + _RUN_WORDS]))


class Resources:
    """Many programs may use it in turn. `turns` has each turn's words and raw text, in the order to write them."""

    def __init__(self, tables: Tables, models: Models, now: When | None = None) -> None:
        self.tables, self.models = tables, models
        self.view = resolve({"now": now}, tables)
        self.has_chat = models.config.chat_reads_turns
        self.turns: list[tuple[str, str]] = []
        self._handles = _Handles()
        self._versions: dict[int, int] = {}
        self._matches: dict[str, list[Match]] = {}
        self._found = lru_cache(4096)(self._search)
        producers = [models.producer("text"), models.config.chat and models.config.chat.model]
        self._cache = _Cache(tables.store, repr([tables.namespace, *producers]))
        self.catch_up()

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

    def set_view(self, view: View) -> None:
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

    def search(self, kind: SearchKind, query: str, k: int) -> list[dict[str, Any]]:
        results = []
        for handle, hit in self._found(kind, query, max(k, _DEPTH))[:k]:
            known = self._matches.setdefault(hit.record.id, [])
            known += [match for match in hit.matches if match not in known]
            best = hit.matches[0] if hit.matches else Match(None, None, None, hit.record.text)
            media = best.media and f"{handle}.m{hit.record.media.index(best.media) + 1}"
            text = _without_citations(best.text or (best.media and best.media.caption) or "")[:_PASSAGE]
            where = {"turn": handle, "media": media, "start": best.start, "end": best.end}
            results.append({**where, "score": hit.score, "text": text})
        return results

    def _search(self, kind: SearchKind, query: str, k: int) -> list[tuple[str, Hit]]:
        hits = self._hits(kind, query, k)
        handles = (self._handles.of_key.get(self.tables.turns.key_of(hit.record.id) or 0) for hit in hits)
        return [(handle, hit) for handle, hit in zip(handles, hits, strict=True) if handle]

    def _hits(self, kind: SearchKind, query: str, k: int) -> list[Hit]:
        if kind == "recall":
            return recall(self.tables, self.models, [query], k, self.view)[0]
        if kind == "keyword":
            channels = [keyword_channel(self.tables.segments, query)]
        else:
            scope = replace(self.view.scope, modalities=_MODALITIES[kind])
            [every] = word_channels(self.tables, self.models, [query], scope)
            channels = [channel for channel in every if channel.role == kind]
        best: dict[int, tuple[float, Segment]] = {}
        for segment, score in (found for channel in channels for found in channel.look_up(Scope(), k)):
            best.setdefault(segment.turn, (score, segment))
        candidates = [Candidate(turn, score, [one]) for turn, (score, one) in best.items()]
        return to_hits(self.tables.turns, candidates, k, Scope())
