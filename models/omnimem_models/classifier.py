"""The base of the small models that label texts, pairs of texts or words."""

from typing import Any

import torch

from omnimem_models.runtime.batching import Runner
from omnimem_models.runtime.checkpoint import Checkpoint, FromCheckpoint
from omnimem_models.runtime.hardware import Precision, place


class Classifier(FromCheckpoint):
    _AUTO_CLASS = "AutoModelForSequenceClassification"

    def __init__(
        self,
        model: str,
        revision: str | None = None,
        device: str = "auto",
        precision: Precision = "auto",
        batch_size: int | None = None,
    ) -> None:
        self._checkpoint = Checkpoint(model, revision)
        placement = place(device, precision, cpu_bf16=False)
        self._runner = Runner(self._load, placement, batch_size or (8 if placement.on_cpu else 128))

    def _load(self, dtype: torch.dtype) -> Any:
        return self._checkpoint.load_model(self._AUTO_CLASS, dtype=dtype)
