"""The plain transformers loop: fp32, one file at a time, a frame a second, and Whisper on every recording."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from omnimem.protocols import SPEECH_CLIP_SECONDS, SPEECH_RATE, Vectors

PLAIN = "plain transformers loop"


class PlainVision:
    def __init__(self, folder: Path, device: str) -> None:
        from transformers import AutoImageProcessor, SiglipVisionModel

        self._processor = AutoImageProcessor.from_pretrained(folder)
        self._model = SiglipVisionModel.from_pretrained(folder, dtype=torch.float32).to(device)

    @torch.inference_mode()
    def encode(self, pictures: list[Image.Image]) -> Vectors:
        pixels = self._processor(images=pictures, return_tensors="pt")["pixel_values"].to(self._model.device)
        return torch.nn.functional.normalize(self._model(pixels).pooler_output, dim=-1).cpu().numpy()

    @property
    def operations(self) -> float:
        """For one picture, counting only the blocks' matrix products."""
        config = self._model.config
        tokens, width = (config.image_size // config.patch_size) ** 2, config.hidden_size
        return float(4 * config.num_hidden_layers * tokens * width * (2 * width + config.intermediate_size + tokens))


class PlainWhisper:
    def __init__(self, folder: Path, device: str) -> None:
        from transformers import AutoProcessor, WhisperForConditionalGeneration

        self._processor = AutoProcessor.from_pretrained(folder)
        self._model = WhisperForConditionalGeneration.from_pretrained(folder, dtype=torch.float32).to(device)

    def transcribe(self, path: Path) -> str:
        from omnimem.media.audio import stretches

        return " ".join(self._window(one.samples) for one in stretches(path, SPEECH_RATE, SPEECH_CLIP_SECONDS))

    def _window(self, samples: Any) -> str:
        features = self._processor(samples, sampling_rate=SPEECH_RATE, return_tensors="pt")["input_features"]
        tokens = self._model.generate(features.to(self._model.device))
        return str(self._processor.batch_decode(tokens, skip_special_tokens=True)[0])


class PlainText:
    def __init__(self, folder: Path, device: str) -> None:
        from transformers import AutoModel, AutoTokenizer

        self._tokenizer = AutoTokenizer.from_pretrained(folder)
        self._model = AutoModel.from_pretrained(folder, dtype=torch.float32).to(device)

    @torch.inference_mode()
    def encode(self, text: str) -> Vectors:
        tokens = self._tokenizer(text, truncation=True, return_tensors="pt").to(self._model.device)
        return np.asarray(self._model(**tokens).last_hidden_state[0].mean(dim=0).cpu())

    @torch.inference_mode()
    def encode_sorted(self, texts: list[str]) -> Vectors:
        """Return unit vectors, pooled by mean, from batches of texts of like length."""
        order, size = np.argsort([*map(len, texts)]), 16 if self._model.device.type == "cpu" else 256
        sums = []
        for start in range(0, len(texts), size):
            batch = [texts[at] for at in order[start : start + size]]
            tokens = self._tokenizer(batch, padding=True, truncation=True, return_tensors="pt").to(self._model.device)
            sums.append((self._model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(dim=1))
        return torch.nn.functional.normalize(torch.cat(sums)).cpu().numpy()[order.argsort()]


def photo(path: Path) -> list[Image.Image]:
    with Image.open(path) as picture:
        return [picture.convert("RGB")]


def a_frame_a_second(path: Path) -> list[Image.Image]:
    import av

    pictures: list[Image.Image] = []
    with av.open(path) as container:
        frame: Any
        for frame in container.decode(video=0):
            if (frame.time or 0) >= len(pictures):
                pictures.append(frame.to_image())
    return pictures
