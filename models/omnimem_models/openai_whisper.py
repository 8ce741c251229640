"""Whisper, through OpenAI's own package."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from omnimem.base.errors import ModelUnavailableError
from omnimem_models.runtime.hardware import Precision, place
from omnimem_models.speech.decoding import Decoder
from omnimem_models.speech.hypothesis import Vocabulary
from omnimem_models.speech.transcriber import MIN_CONFIDENCE, BaseTranscriber


class OpenAIWhisperTranscriber(BaseTranscriber):
    """`model` is a size such as "base" or "turbo", or a .pt file. Either fixes the weights by itself."""

    def __init__(
        self,
        model: str = "base",
        revision: str | None = None,
        device: str = "auto",
        precision: Precision = "auto",
        batch_size: int | None = None,
        language: str | None = None,
        min_confidence: float = MIN_CONFIDENCE,
    ) -> None:
        super().__init__(place(device, precision), batch_size, language, min_confidence)
        self._name = model.removeprefix("openai/whisper-")  # so that changing only `backend` works
        self._model: Any = None  # the runner loads a model before it prepares any input

    def _load(self, dtype: torch.dtype) -> Any:
        whisper = _package()
        try:
            model = whisper.load_model(str(Path(self._name).expanduser()), device="cpu")
        except Exception as error:  # the download, the unpickler and a foreign file each fail their own way
            raise ModelUnavailableError(
                f"The Whisper model {self._name} is not available ({type(error).__name__}: {error}). Check "
                "the name and the connection, or set `model` in the config to a .pt file."
            ) from error
        del model.alignment_heads  # unused here, and sparse, which not every device can hold
        for module in model.modules():  # its layer norms work only in fp32
            if isinstance(module, torch.nn.Linear | torch.nn.Conv1d | torch.nn.Embedding):
                module.to(dtype)
        self._model = model
        return model

    @property
    def _bands(self) -> int:
        return int(self._model.dims.n_mels)

    @contextmanager
    def _decoder(self, model: Any, features: torch.Tensor, lengths: torch.Tensor) -> Iterator[Decoder]:
        cache, hooks = model.install_kv_cache_hooks()
        try:
            yield _Decoder(model, features, cache)
        finally:
            for hook in hooks:
                hook.remove()

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        multilingual = self._model.is_multilingual
        tokenizer = _package().tokenizer.get_tokenizer(multilingual, num_languages=self._model.num_languages)
        languages = zip(tokenizer.all_language_codes, tokenizer.all_language_tokens, strict=True)
        return Vocabulary(
            end=tokenizer.eot,
            start=tokenizer.sot,
            first_timestamp=tokenizer.timestamp_begin,
            languages=dict(languages) if multilingual else {},
            suppressed=tokenizer.non_speech_tokens,
            decode=tokenizer.decode,
        )


class _Decoder:
    def __init__(self, model: Any, spectrograms: torch.Tensor, cache: dict[Any, torch.Tensor]) -> None:
        self._model = model
        self._encoded = model.encoder(spectrograms)
        self._cache = cache

    def step(self, tokens: torch.Tensor) -> Any:
        return self._model.decoder(tokens[:, None], self._encoded, kv_cache=self._cache)[:, -1]

    def keep(self, rows: torch.Tensor) -> None:
        self._encoded = self._encoded[rows]
        self._cache.update({layer: states[rows] for layer, states in self._cache.items()})


def _package() -> Any:
    try:
        import whisper
    except ImportError as error:
        raise ModelUnavailableError(
            'The openai-whisper back end needs an extra: pip install "omnimem[whisper]".'
        ) from error
    return whisper
