"""Sentence encoders in the sentence-transformers layout, through transformers."""

import logging
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from einops import einsum

from omnimem.protocols import Space, Vectors
from omnimem_models.runtime.batching import Runner, Tensors
from omnimem_models.runtime.checkpoint import Checkpoint, FromCheckpoint
from omnimem_models.runtime.hardware import Precision, place

_SPARE_TOKENS = 8  # special tokens, and a cut word that tokenises longer than it did whole
_BLOCK_CHARACTERS = 50_000
_SENTENCE_ENDS = tuple(".!?\n\N{IDEOGRAPHIC FULL STOP}")
_POOLINGS = {"cls": "first", "cls_token": "first", "lasttoken": "last", "mean": "mean", "mean_tokens": "mean"}

log = logging.getLogger("omnimem")


class SentenceEncoder(FromCheckpoint):
    """Pools as the checkpoint says: by mean (the default), first token or last token."""

    def __init__(
        self,
        model: str,
        revision: str | None = None,
        device: str = "auto",
        precision: Precision = "auto",
        batch_size: int | None = None,
        query_prefix: str = "",
        passage_prefix: str = "",
        passage_tokens: int = 200,
    ) -> None:
        self._checkpoint = Checkpoint(model, revision)
        placement = place(device, precision, cpu_bf16=False)
        self._runner = Runner(self._load, placement, batch_size or (16 if placement.on_cpu else 256))
        self._query_prefix = query_prefix
        self._passage_prefix = passage_prefix
        self._passage_tokens = passage_tokens
        self._tokenising = threading.Lock()

    @cached_property
    def space(self) -> Space:
        preprocessing = f"{self._pooling} pooling, {self._query_prefix!r}, {self._passage_prefix!r}"
        return Space(self._checkpoint.model, self._checkpoint.revision, preprocessing, self._config.hidden_size)

    def encode_queries(self, texts: Sequence[str]) -> Vectors:
        return self._encode([self._query_prefix + text for text in texts])

    def encode_passages(self, texts: Sequence[str]) -> Vectors:
        return self._encode([self._passage_prefix + text for text in texts])

    def split(self, text: str) -> list[str]:
        """Cut at sentence ends where there are any, with an overlap, so that no word is lost."""
        passages, begin = [], 0
        while True:  # a block at a time, since the tokenizer takes a hundred times a text's size
            block = text[begin : begin + _BLOCK_CHARACTERS]
            *whole, last = self._cuts(block)
            passages += [block[start:end] for start, end in whole]
            if len(block) < _BLOCK_CHARACTERS or not last[0]:
                passages.append(block[last[0] :])
            if len(block) < _BLOCK_CHARACTERS:
                break
            begin += last[0] or len(block)
        stripped = [passage.strip() for passage in passages] if len(passages) > 1 else passages
        return [passage for passage in stripped if passage.strip()]

    def _cuts(self, text: str) -> list[tuple[int, int]]:
        """Where each passage starts and ends."""
        spans = self._spans(text)
        room = self._max_tokens - len(self._spans(self._passage_prefix)) - _SPARE_TOKENS
        size = max(8, min(self._passage_tokens, room))
        cuts, first = [], 0
        while first + size < len(spans):
            end = _best_cut(text, spans, range(first + size, first + size // 2, -1))
            cuts.append((spans[first][0] if first else 0, spans[end][0]))
            first = _best_cut(text, spans, range(end - size // 6, end))
        return [*cuts, (spans[first][0] if first else 0, len(text))]

    def _spans(self, text: str) -> list[tuple[int, int]]:
        with self._tokenising:
            tokens = self._tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        return list(tokens["offset_mapping"])

    def _encode(self, texts: Sequence[str]) -> Vectors:
        return self._runner.embed(texts, self._tokenise, self._pool, length=len)

    def _tokenise(self, texts: Sequence[str]) -> Tensors:
        with self._tokenising:
            options = {"padding": True, "padding_side": "right", "truncation": True, "max_length": self._max_tokens}
            return dict(self._tokenizer(list(texts), return_tensors="pt", **options))

    def _pool(self, model: Any, batch: Tensors) -> Any:
        states, mask = model(**batch).last_hidden_state.float(), batch["attention_mask"]
        if self._pooling == "first":
            return states[:, 0]
        if self._pooling == "last":
            return states[torch.arange(len(states), device=states.device), mask.sum(dim=1) - 1]
        return einsum(states, mask.float(), "batch token feature, batch token -> batch feature")

    @cached_property
    def _pooling(self) -> str:
        settings = self._checkpoint.settings("1_Pooling/config.json") or {}
        flagged = [key.removeprefix("pooling_mode_") for key, value in settings.items() if value is True]
        stated = settings.get("pooling_mode") or [mode for mode in flagged if mode != "include_prompt"]
        modes = [stated] if isinstance(stated, str) else stated
        layers = [module["type"].rpartition(".")[2] for module in self._checkpoint.settings("modules.json") or ()]
        if left_out := [*(mode for mode in modes if mode not in _POOLINGS), *(one for one in layers if one == "Dense")]:
            log.warning("%s runs without its %s step, and may search badly.", self._checkpoint.model, left_out[0])
        return next((name for mode, name in _POOLINGS.items() if mode in modes), "mean")

    @cached_property
    def _max_tokens(self) -> int:
        trained = (self._checkpoint.settings("sentence_bert_config.json") or {}).get("max_seq_length")
        return int(trained or min(self._tokenizer.model_max_length, self._config.max_position_embeddings))

    def _load(self, dtype: torch.dtype) -> Any:
        return self._checkpoint.load_model("AutoModel", dtype=dtype)


def _best_cut(text: str, spans: Sequence[tuple[int, int]], tokens: range) -> int:
    """The first of these tokens that starts a sentence, else a word, else simply the first."""

    def strength(token: int) -> int:
        start = spans[token][0]
        around = text[max(0, start - 2) : start + 1]
        between_words = any(character.isspace() for character in around[-2:])
        after_sentence = around[:-1].rstrip(" ").endswith(_SENTENCE_ENDS)
        return 2 * between_words + after_sentence

    return max(tokens, key=strength)
