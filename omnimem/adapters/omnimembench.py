"""A memory for OmniMemBench's own runner, `benchmark/run_bench.py`."""

import json
import logging
import os
import re
import sys
import threading
import uuid
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from omnimem.base.errors import InputError, MediaError, OmnimemError
from omnimem.base.prompts import shorten
from omnimem.base.types import Attachment, Hit, Turn
from omnimem.context.snippets import extracts
from omnimem.memory import Memory, StrPath
from omnimem.sources.parsing import is_url, read_date
from omnimem.sources.tiers import locate, unread_media

_SOURCE_KEYS = {"image": "path", "audio": "url", "video": "url"}
_MISPLACED = re.compile(r"(?P<root>(?:.*/)?)data/image/(?P<url>multimodal/.+)")
_BATCH_ROUNDS = 32
_EXTRACT_TOKENS = 320

log = logging.getLogger("omnimem")


@dataclass(frozen=True)
class _Round:
    observation: Mapping[str, Any]
    at: date | None
    session: str
    id: str


class OmniMem:
    """Takes its settings from the runner's `config.args`. docs/evaluation.md lists them.

    The runner's ids tell evidence from distractors, so they are only handed back, and never searched.
    """

    def __init__(self, config: Any) -> None:
        self.config, args = config, config.args
        store, preset = getattr(args, "store", "omnimem-store"), getattr(args, "config", None)
        self._opened = Memory(store, config=preset, device=getattr(args, "device", "auto"))
        self.close = weakref.finalize(self, self._opened.close)  # the runner closes nothing
        self._k = getattr(args, "topk", 10)
        self._shown = getattr(args, "_context_topk", None)
        self._has_captions = getattr(getattr(args, "encoder", None), "emb_mode", "raw") == "caption"
        self._allows_missing = getattr(args, "allow_missing_media", False)
        self._roots = _usual_roots(getattr(args, "media", None))
        self._local = threading.local()  # where the runner looks for what was retrieved
        self._lock = threading.RLock()
        self.reset()

    def reset(self) -> None:
        """Begin a new namespace. Earlier ones stay, for `load_state`."""
        self.memory = self._opened.for_namespace(f"bench-{uuid.uuid4().hex}")
        self._pending: list[_Round] = []
        self._loss: OmnimemError | None = None
        self._sessions: dict[str, str] = {}

    def store(self, observation: Mapping[str, Any]) -> None:
        """Rounds are indexed in batches; the last batch, when it is first needed."""
        written, image = observation.get("timestamp"), observation.get("image")
        with self._lock:
            try:
                at = read_date(written, f"round {observation.get('dialogue_id', '')}") if written else None
            except InputError as error:
                self._loss = error
                raise
            if image and (misplaced := _MISPLACED.fullmatch(Path(image["path"]).as_posix())):
                self._roots[Path(misplaced["root"]).absolute()] = None
            session = self._sessions.setdefault(observation.get("session_id", ""), f"s{len(self._sessions) + 1:03d}")
            self._pending.append(_Round(dict(observation), at, session, uuid.uuid4().hex))
            if len(self._pending) >= _BATCH_ROUNDS:
                self._flush()

    def recall(self, query: str | Mapping[str, Any]) -> str | list[dict[str, Any]]:
        """Entries with their media for a mapping, as the runner sends with `is_multimodal`; else one text."""
        self._local.last_retrieved_ids, self._local.last_retrieved_texts = [], []
        self._flush()
        question, image = (query, None) if isinstance(query, str) else (query["text"], query.get("image"))
        now = next((record.at for record in self.memory.list(1)), None)
        if image:
            hits = self.memory.search(question, self._k, media=[self._found(image["path"])], now=now)
        else:
            hits = self.memory.recall(question, self._k, now=now)
        entries = [self._entry(hit) for hit in hits]
        self._local.last_retrieved_ids = [entry["dialogue_id"] for entry in entries]
        self._local.last_retrieved_texts = [entry["text"] for entry in entries]
        shown = entries[: self._shown]
        return "\n\n".join(entry["text"] for entry in shown) if isinstance(query, str) else shown

    def save_state(self, path: StrPath) -> None:
        """The file only names the store and the namespace."""
        self._flush()
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(json.dumps({"store": str(self.memory.path), "namespace": self.memory.namespace}))

    def load_state(self, path: StrPath) -> None:
        state = json.loads(Path(path).read_text())
        if state["namespace"] not in self._opened.namespaces():
            raise InputError(
                f"The store {self._opened.path} lacks the history that {path} names, which was saved in "
                f"{state['store']}. Set `store` to that folder, or run the store phase again."
            )
        self.reset()
        self.memory = self._opened.for_namespace(state["namespace"])

    def optimize(self, **options: Any) -> None:
        """Consolidate, as of the last round."""
        self._flush()
        for record in self.memory.list(1):
            self.memory.consolidate(now=record.at)

    def manage(self, operation: str, **options: Any) -> None:
        """There is nothing to manage, as in the runner's own retrieving memories."""

    def display(self) -> None:
        self._flush()
        sys.stdout.write(f"{self.memory.stats()}\n")

    def _flush(self) -> None:
        """The runner goes on after an error of `store`.

        So a batch that fails stays pending, and a loss is raised again until `reset`: such a history is never saved.
        """
        with self._lock:
            if self._pending and not self._loss:
                turns = [*map(self._turn, self._pending)]
                unread = unread_media(turns, self.memory.add_many(turns).failed)
                self._pending = []
                if unread and not self._allows_missing:
                    self._loss = MediaError(
                        f"Cannot read {unread[0].source}: {unread[0].reason}. Rebuild the benchmark's media, or set "
                        "`media` to the folder that holds multimodal/. `allow_missing_media` runs without such files."
                    )
                elif unread:
                    log.warning("Left out, as they cannot be read: %s", ", ".join(one.source for one in unread))
            if self._loss:
                raise self._loss.with_traceback(None)

    def _turn(self, round_: _Round) -> Turn:
        """The runner is handed back the places where the files are, since its answering model must read them too."""
        observation, given, media = round_.observation, {}, []
        for kind, key in _SOURCE_KEYS.items():
            if item := observation.get(kind):
                given[kind] = {**item, key: (source := self._found(item[key]))}
                media.append(
                    Attachment(source, item.get("caption") or None if self._has_captions else None, copy=False)
                )
        runner = {"dialogue_id": observation.get("dialogue_id", ""), "timestamp": observation.get("timestamp"), **given}
        return Turn(observation.get("text", ""), media, round_.at, None, round_.session, {"runner": runner}, round_.id)

    def _found(self, source: str) -> str:
        """Where a file is, or else where it should be.

        Media are rebuilt into multimodal/ of the benchmark's clone. The runner names a picture as if that folder were
        in data/image/, and a recording or a video relative to the clone.
        """
        if is_url(source) or os.path.exists(source):  # noqa: PTH110 - pathlib raises for too long a name
            return source if is_url(source) else str(Path(source).absolute())
        misplaced = _MISPLACED.fullmatch(Path(source).as_posix())
        if not (url := misplaced["url"] if misplaced else source).startswith("multimodal/"):
            return source
        roots = [Path(misplaced["root"]).absolute(), *self._roots] if misplaced else self._roots
        places = [locate(url, root, "The runner's media") for root in roots]
        return str(next(filter(os.path.exists, places), places[0]))

    def _entry(self, hit: Hit) -> dict[str, Any]:
        """In caption mode the answering model gets the captions in place of the media."""
        given = hit.record.metadata["runner"]
        if self._has_captions:
            notes = [f"{kind}: {given[kind]['caption']}" for kind in _SOURCE_KEYS if given.get(kind, {}).get("caption")]
        else:
            perceived = (one for one in extracts(hit, _EXTRACT_TOKENS) if one.media)
            notes = [f"{one.label}: {shorten(one.text, _EXTRACT_TOKENS)}" for one in perceived]
        return {
            **given,
            **{kind: None if self._has_captions else given.get(kind) for kind in _SOURCE_KEYS},
            "text": "\n".join([f"timestamp: {given['timestamp']}", hit.record.text, *notes]),
        }


def _usual_roots(media: StrPath | None) -> dict[Path, None]:
    """The folders that may hold multimodal/, in order. The runner lies in the clone's benchmark/, and may run there."""
    given = [Path(media).expanduser().absolute()] if media else []
    return dict.fromkeys([*given, Path.cwd(), Path(sys.argv[0]).absolute().parent.parent, Path.cwd().parent])
