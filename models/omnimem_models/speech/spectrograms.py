"""Whisper's input, made on the model's device. transformers' extractor would bring it back to the CPU."""

from functools import cache

import torch

from omnimem.protocols import SPEECH_CLIP_SECONDS, SPEECH_RATE

_WINDOW, _HOP = 400, 160  # samples
_DECADES = 8  # of power, below a clip's loudest moment


def spectrograms(samples: torch.Tensor, bands: int) -> torch.Tensor:
    """Return the log-mel spectrogram of each row of fp32 samples, padded to 30 seconds."""
    padded = torch.nn.functional.pad(samples, (0, SPEECH_CLIP_SECONDS * SPEECH_RATE - samples.shape[1]))
    window = torch.hann_window(_WINDOW, dtype=samples.dtype, device=samples.device)
    spectra = torch.stft(padded, _WINDOW, _HOP, window=window, return_complex=True)[..., :-1]
    power = (spectra.real.square() + spectra.imag.square()).contiguous()
    levels = (_mel_filters(bands).to(samples.device) @ power).clamp(min=1e-10).log10()
    return levels.maximum(levels.amax(dim=(1, 2), keepdim=True) - _DECADES) / 4 + 1


@cache
def _mel_filters(bands: int) -> torch.Tensor:
    from transformers import WhisperFeatureExtractor

    return torch.from_numpy(WhisperFeatureExtractor(feature_size=bands).mel_filters.T).float()
