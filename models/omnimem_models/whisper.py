"""Whisper, through transformers."""

from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

import torch

from omnimem_models.runtime.checkpoint import Checkpoint, FromCheckpoint
from omnimem_models.runtime.conversion import converted
from omnimem_models.runtime.hardware import PrecisionOrInt8, place
from omnimem_models.speech.decoding import Decoder
from omnimem_models.speech.hypothesis import Vocabulary
from omnimem_models.speech.transcriber import MIN_CONFIDENCE, BaseTranscriber
from omnimem_models.speech.whisper_int8 import Int8Decoder, Int8Whisper, WhisperRecipe

_ENGLISH_ONLY_TOKENS = 51_864


class WhisperTranscriber(BaseTranscriber, FromCheckpoint):
    """`model` is any Whisper checkpoint on the hub or in a folder, multilingual or English-only."""

    _MODEL_TYPE = "whisper"
    _ADVICE = "This back end runs Whisper models, such as openai/whisper-base."

    def __init__(
        self,
        model: str = "openai/whisper-base",
        revision: str | None = None,
        device: str = "auto",
        precision: PrecisionOrInt8 = "auto",
        batch_size: int | None = None,
        language: str | None = None,
        min_confidence: float = MIN_CONFIDENCE,
    ) -> None:
        super().__init__(place(device, precision, has_int8=True), batch_size, language, min_confidence)
        self._checkpoint = Checkpoint(model, revision)

    def _load(self, dtype: torch.dtype) -> Any:
        model = self._checkpoint.load_model("WhisperForConditionalGeneration", config=self._config, dtype=dtype)
        if not self._runner.placement.int8:
            return model
        return converted(model, self._checkpoint, WhisperRecipe(self._transcribe_once))

    @property
    def _bands(self) -> int:
        return int(self._config.num_mel_bins)

    def _decoder(self, model: Any, features: torch.Tensor, lengths: torch.Tensor) -> AbstractContextManager[Decoder]:
        if isinstance(model, Int8Whisper):
            return nullcontext(Int8Decoder(model, features, lengths.tolist()))
        return nullcontext(TransformersDecoder(model, features))

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        tokenizer = self._tokenizer
        settings = self._checkpoint.settings("generation_config.json") or {}
        end, start, translate, no_timestamps = tokenizer.convert_tokens_to_ids(
            ["<|endoftext|>", "<|startoftranscript|>", "<|translate|>", "<|notimestamps|>"]
        )
        multilingual = self._config.vocab_size > _ENGLISH_ONLY_TOKENS
        languages = range(start + 1, translate) if multilingual else []
        return Vocabulary(
            end=end,
            start=start,
            first_timestamp=no_timestamps + 1,
            languages={tokenizer.convert_ids_to_tokens(token).strip("<|>"): token for token in languages},
            suppressed=settings.get("suppress_tokens") or [],
            decode=lambda tokens: tokenizer.decode(tokens, clean_up_tokenization_spaces=False),
        )


class TransformersDecoder:
    def __init__(self, model: Any, spectrograms: torch.Tensor) -> None:
        self._model = model
        self._encoded = model.model.encoder(spectrograms).last_hidden_state
        self._cache: Any = None

    def step(self, tokens: torch.Tensor) -> Any:
        output = self._model.model.decoder(
            tokens[:, None], encoder_hidden_states=self._encoded, cache=self._cache, use_cache=True
        )
        self._cache = output.cache
        return self._model.proj_out(output.last_hidden_state[:, -1])

    def keep(self, rows: torch.Tensor) -> None:
        self._encoded = self._encoded[rows]
        self._cache.batch_select_indices(rows)
