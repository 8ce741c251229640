"""The `mem0ai` package, without fact extraction, on our text encoder."""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from omnimem.protocols import TextEncoder, Vectors
from omnimem_eval.systems.base import History, NotRunError, text_of
from omnimem_eval.systems.scoring import Scorer

_USER = "user"
# Mem0 insists on building both clients. Neither is called: `infer` is off, and the embedder is replaced.
_UNUSED_CLIENT = {"provider": "openai", "config": {"api_key": "unused"}}


class Mem0:
    """Its Qdrant store is built anew from the stored vectors, and removed afterwards."""

    def __init__(self, history: History) -> None:
        package = _import_mem0(history.folder / "mem0")
        texts = [text_of(record) for record in history.records]
        encoder = history.workspace.models.text
        self._embedder = _Embedder(encoder, dict(zip(texts, Scorer(history).turn_vectors(), strict=True)))
        with ExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="mem0-", dir=history.folder)))
            self._memory = package.Memory.from_config(_config(folder, encoder.space.dimension))
            stack.callback(self._memory.close)
            stack.callback(self._memory.vector_store.client.close)
            self._memory.embedding_model = self._embedder
            for record, text in zip(history.records, texts, strict=True):
                self._memory.add(text, user_id=_USER, metadata={"turn": record.id}, infer=False)
            self._opened = stack.pop_all()
        self.note = f"mem0ai {package.__version__}, without fact extraction."
        if not find_spec("fastembed"):
            self.note += " Its keyword search is off, because fastembed is not installed."

    def recall(self, questions: Sequence[str], k: int) -> list[list[str]]:
        stripped = [question.strip() for question in questions]
        self._embedder.embed_batch(stripped)
        found = (self._memory.search(question, top_k=k, filters={"user_id": _USER}) for question in stripped)
        return [[memory["metadata"]["turn"] for memory in one["results"]] for one in found]

    def close(self) -> None:
        self._opened.close()


class _Embedder:
    """Mem0 asks for one vector at a time, so they are made in batches beforehand."""

    def __init__(self, encoder: TextEncoder, turns: dict[str, Vectors]) -> None:
        self._encoder = encoder
        self._turns = turns
        self._queries: dict[str, Vectors] = {}

    def embed_batch(self, texts: Sequence[str], memory_action: str = "search") -> list[list[float]]:
        if memory_action == "search":
            self._queries.update(zip(texts, self._encoder.encode_queries(texts), strict=True))
        return [self.embed(text, memory_action) for text in texts]

    def embed(self, text: str, memory_action: str | None = None) -> list[float]:
        vector: list[float] = (self._queries if memory_action == "search" else self._turns)[text].tolist()
        return vector


def _import_mem0(home: Path) -> Any:
    """Mem0 reads both variables once, when it is imported."""
    if "mem0" not in sys.modules:
        os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=str(home))
    try:
        import mem0
        from mem0.memory import telemetry
    except ImportError as error:
        raise NotRunError(f"It needs the mem0ai package ({error}). Run `pip install 'omnimem[mem0]'`.") from error
    if telemetry.MEM0_TELEMETRY:
        raise NotRunError("mem0 was already imported with its telemetry on. Set MEM0_TELEMETRY=False.")
    return mem0


def _config(folder: Path, dimension: int) -> dict[str, Any]:
    qdrant = {"path": str(folder / "qdrant"), "embedding_model_dims": dimension}
    return {
        "vector_store": {"provider": "qdrant", "config": qdrant},
        "history_db_path": str(folder / "history.db"),
        "embedder": _UNUSED_CLIENT,
        "llm": _UNUSED_CLIENT,
    }
