"""Sentence encoders in the sentence-transformers layout, through transformers."""

import logging
import threading
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import torch
from einops import einsum
from torch.nn.functional import normalize

from omnimem.protocols import Space, Vectors
from omnimem_models.runtime.batching import Tensors
from omnimem_models.runtime.checkpoint import Checkpoint, FromCheckpoint
from omnimem_models.runtime.hardware import PrecisionOrInt8
from omnimem_models.runtime.int8_bert import BertRecipe
from omnimem_models.runtime.tokens import Tokens, count, padded, text_runner, tokenised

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
        precision: PrecisionOrInt8 = "auto",
        batch_size: int | None = None,
        query_prefix: str = "",
        passage_prefix: str = "",
        passage_tokens: int = 200,
    ) -> None:
        self._checkpoint = Checkpoint(model, revision)
        self._precision = precision
        self._runner = text_runner(self._load, device, precision, batch_size)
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
        if len(text.encode(errors="replace")) < self._passage_size:  # it cannot have more tokens than bytes
            return [text] if text.strip() else []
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
        spans, size = self._spans(text), self._passage_size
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
        return self._runner.embed(self._tokenise(texts), partial(padded, self._tokenizer), self._pool, count)

    def _tokenise(self, texts: Sequence[str]) -> list[Tokens]:
        with self._tokenising:
            return tokenised(self._tokenizer, texts, limit=self._max_tokens)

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

    @cached_property
    def _passage_size(self) -> int:
        room = self._max_tokens - len(self._spans(self._passage_prefix)) - _SPARE_TOKENS
        return max(8, min(self._passage_tokens, room))

    def _load(self, dtype: torch.dtype) -> Any:
        model = self._checkpoint.load_model("AutoModel", dtype=dtype)
        if not self._runner.placement.int8:
            return model
        recipe = BertRecipe(self._samples, lambda *run: normalize(self._pool(*run)), self._pooling == "first")
        return recipe.apply(model, self._checkpoint, demanded=self._precision == "int8")

    def _samples(self, pairs: Sequence[tuple[str, str]]) -> Tensors:
        """They have no prefixes, so that one conversion serves every config."""
        return padded(self._tokenizer, self._tokenise([text for pair in pairs for text in pair]))


def _best_cut(text: str, spans: Sequence[tuple[int, int]], tokens: range) -> int:
    """The first of these tokens that starts a sentence, else a word, else simply the first."""

    def strength(token: int) -> int:
        start = spans[token][0]
        around = text[max(0, start - 2) : start + 1]
        between_words = any(character.isspace() for character in around[-2:])
        after_sentence = around[:-1].rstrip(" ").endswith(_SENTENCE_ENDS)
        return 2 * between_words + after_sentence

    return max(tokens, key=strength)
