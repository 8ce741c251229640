"""A memory for OmniMemBench's own runner, `benchmark/run_bench.py`."""

import json
import logging
import sys
import threading
import uuid
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from omnimem.answer.extracts import extracts, shorten
from omnimem.errors import InputError
from omnimem.memory import Memory, StrPath
from omnimem.sources.documents import read_date
from omnimem.types import Attachment, Hit, Turn

_SOURCE_KEYS = {"image": "path", "audio": "url", "video": "url"}
_BATCH_ROUNDS = 32
_EXTRACT_TOKENS = 320

log = logging.getLogger("omnimem")


class OmniMem:
    """Reads `store`, `config`, `device`, `topk` and `encoder.emb_mode` from the runner's `config.args`.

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
        self._local = threading.local()  # where the runner looks for what was retrieved
        self._lock = threading.RLock()
        self.reset()

    def reset(self) -> None:
        """Begin a new namespace. Earlier ones stay, for `load_state`."""
        self.memory = self._opened.for_namespace(f"bench-{uuid.uuid4().hex}")
        self._pending: list[Turn] = []
        self._sessions: dict[str, str] = {}

    def store(self, observation: Mapping[str, Any]) -> None:
        """Rounds are indexed in batches; the last batch, when it is first needed."""
        given = {kind: observation[kind] for kind in _SOURCE_KEYS if observation.get(kind)}
        media = [
            Attachment(
                item[_SOURCE_KEYS[kind]], item.get("caption") or None if self._has_captions else None, copy=False
            )
            for kind, item in given.items()
        ]
        round_, written = observation.get("dialogue_id", ""), observation.get("timestamp")
        at = read_date(written, f"round {round_}") if written else None
        with self._lock:
            session = self._sessions.setdefault(observation.get("session_id", ""), f"s{len(self._sessions) + 1:03d}")
            metadata = {"runner": {"dialogue_id": round_, "timestamp": written, **given}}
            self._pending.append(
                Turn(observation.get("text", ""), media, at, None, session, metadata, uuid.uuid4().hex)
            )
            if len(self._pending) >= _BATCH_ROUNDS:
                self._flush()

    def recall(self, query: str | Mapping[str, Any]) -> str | list[dict[str, Any]]:
        """Entries with their media for a mapping, as the runner sends with `is_multimodal`; else one text."""
        self._local.last_retrieved_ids, self._local.last_retrieved_texts = [], []
        self._flush()
        question, image = (query, None) if isinstance(query, str) else (query["text"], query.get("image"))
        now = next((record.at for record in self.memory.list(1)), None)
        if image:
            hits = self.memory.search(question, self._k, media=[image["path"]], now=now)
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
        """A batch that fails stays pending: the runner goes on after an error, and would lose its rounds."""
        with self._lock:
            if self._pending:
                for failure in self.memory.add_many(self._pending).failed:
                    log.warning("Cannot read %s: %s.", failure.source, failure.reason)
                self._pending = []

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
