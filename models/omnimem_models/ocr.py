"""Read the text in pictures with RapidOCR, whose models come inside its package."""

import threading
from typing import Any

import numpy as np
import torch

from omnimem.base.errors import ConfigError, ModelUnavailableError
from omnimem.protocols import Pixels
from omnimem_models.runtime.hardware import place

_MODEL = "PP-OCRv6"
_DETECTION_SIDE = 960
_CORES_PER_ENGINE, _MOST_ENGINES = 2, 8
_LINE_HEIGHT, _MIN_LINE_WIDTH = 48, 96  # most lines are short labels; padding them to the usual 320 doubles the time


class RapidOcr:
    """Reads Latin script, Chinese and Japanese: on a GPU if onnxruntime is its build for CUDA, and else on the CPU.

    Its models are too small to gain from many cores, so each thread that reads at once has an engine of its own.
    """

    def __init__(
        self,
        model: str = _MODEL,
        revision: str | None = None,
        device: str = "auto",
        min_confidence: float = 0.8,
    ) -> None:
        if model != _MODEL:
            raise ConfigError(f"The rapidocr back end has no model {model!r}. Set model = {_MODEL!r}.")
        self._min_confidence = min_confidence
        self._device = device
        self.threads = min(_MOST_ENGINES, max(1, torch.get_num_threads() // _CORES_PER_ENGINE))
        self._turns = threading.Semaphore(self.threads)
        self._idle: list[Any] = []

    def download_bytes(self) -> int:
        return 0

    def read(self, picture: Pixels) -> str:
        """One line of text for each line in the picture, so that a label stays beside its figure."""
        with self._turns:
            try:
                engine = self._idle.pop()
            except IndexError:
                engine = self._new_engine()
            found = engine(np.ascontiguousarray(picture[..., ::-1]))  # it takes blue first
            self._idle.append(engine)
        lines: list[list[tuple[float, str]]] = []
        bottom = -1.0
        boxes = zip(found.boxes, found.txts, strict=True) if getattr(found, "txts", None) else ()
        for box, text in sorted(boxes, key=lambda pair: pair[0][:, 1].mean()):
            if not any(character.isalnum() for character in text):
                continue
            if box[:, 1].mean() > bottom:
                lines.append([])
                bottom = box[:, 1].mean() + np.ptp(box, axis=0).min() / 2
            lines[-1].append((box[:, 0].min(), text.strip()))
        return "\n".join(" ".join(text for _, text in sorted(line)) for line in lines)

    def _new_engine(self) -> Any:
        try:
            import onnxruntime
            from rapidocr import RapidOCR
        except ImportError as error:
            raise ModelUnavailableError(f"RapidOCR cannot be imported ({error}). Reinstall rapidocr.") from error
        onnxruntime.disable_telemetry_events()  # our variable comes too late for a program that imported it first

        class Engine(RapidOCR):  # type: ignore[misc]
            def cls_and_rotate(self, lines: list[Pixels]) -> tuple[list[Pixels], Any]:
                """The classifier takes some long lines to be upside down, which loses them. Turn only what gains."""
                turned, verdicts = super().cls_and_rotate(lines)
                for at, line in enumerate(lines):
                    if not np.array_equal(line, turned[at]):
                        before, after = self.recognize_txt([line, turned[at]]).scores
                        turned[at] = turned[at] if after > before else line
                return turned, verdicts

        has_cuda = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
        gpu = place(self._device).devices[0].index if has_cuda else None
        return Engine(
            params={
                "Global.log_level": "error",
                "Global.text_score": self._min_confidence,
                "Det.limit_type": "max",
                "Det.limit_side_len": _DETECTION_SIDE,
                "Rec.rec_img_shape": [3, _LINE_HEIGHT, _MIN_LINE_WIDTH],
                "Rec.rec_batch_num": 1,  # a batch is padded to its longest line
                "EngineConfig.onnxruntime.enable_cpu_mem_arena": True,
                "EngineConfig.onnxruntime.intra_op_num_threads": torch.get_num_threads() // self.threads,
                "EngineConfig.onnxruntime.use_cuda": gpu is not None,
                "EngineConfig.onnxruntime.cuda_ep_cfg.device_id": gpu or 0,
            }
        )
