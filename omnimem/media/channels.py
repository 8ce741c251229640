"""Turn channels into mono without losing what any of them holds. Arrays are (channel, sample)."""

import numpy as np
from einops import rearrange

from omnimem.protocols import Samples

_SILENCE = 1e-5
_NEGLIGIBLE = 1e-4  # of the main signal's energy
_FRAME_SECONDS = 0.064
_FRAMES_COMPARED = 16  # at a time, which is about a second
_BAND_EDGES = np.geomspace(100, 7000, 21)
_ALIKE = 0.8  # the cosine between two spectrograms


def sources(channels: Samples, rate: int, depth: float) -> list[tuple[int, Samples]]:
    """One signal for each group of channels that sound alike, with the number of the group's first channel.

    So a voice is heard apart from a loud neighbour, and two voices apart from each other. A channel that is always
    `depth` decibels below a louder one stays with that.
    """
    if len(channels) == 1:
        return [(0, channels[0])]
    spectra = [_spectrogram(channel, rate) for channel in channels]
    groups: list[list[int]] = []
    for number in np.argsort(-np.square(channels).sum(axis=1), kind="stable").tolist():
        if group := next((one for one in groups if not _differs(spectra[number], spectra[one[0]], depth)), None):
            group.append(number)
        else:
            groups.append([number])
    return [(min(group), mixed(channels[sorted(group)])) for group in groups]


def mixed(channels: Samples) -> Samples:
    """Mono in which nothing cancels out, as it does in the mean of channels of opposite phase.

    It is what the channels have most in common, plus what is left with its phase turned by a quarter.
    """
    if len(channels) == 1:
        return np.asarray(channels[0])
    energies, axes = np.linalg.eigh(channels.astype(np.float64) @ channels.T)
    main = axes[:, -1]
    scale = np.abs(main).max()
    scale *= np.sign(main[np.abs(main) > scale / 2][0])  # the first strong channel keeps its level and its sign
    mono = (main * scale).astype(np.float32) @ channels
    if energies[:-1].sum() > _NEGLIGIBLE * energies[-1]:
        rest = (axes[:, :-1].sum(axis=1) * scale).astype(np.float32) @ channels
        size = 1 << len(rest).bit_length()
        mono += np.fft.irfft(np.fft.rfft(rest, size) * 1j, size)[: len(rest)]
    return np.asarray(mono / max(1.0, float(np.abs(mono).max(initial=0))), dtype=np.float32)


def _spectrogram(samples: Samples, rate: int) -> Samples:
    """The amplitude in each band and frame, with a row for each run of frames that is compared."""
    size = round(rate * _FRAME_SECONDS)
    frames = np.pad(samples, (0, -len(samples) % (size * _FRAMES_COMPARED))).reshape(-1, size)
    power = np.square(np.abs(np.fft.rfft(frames * np.hanning(size).astype(np.float32)))) / size**2
    edges = np.unique(np.round(_BAND_EDGES * _FRAME_SECONDS).astype(int).clip(max=power.shape[1] - 1))
    bands = np.sqrt(np.add.reduceat(power, edges, axis=1))
    return np.asarray(rearrange(bands, "(run frame) band -> run (frame band)", frame=_FRAMES_COMPARED), np.float32)


def _differs(one: Samples, louder: Samples, depth: float) -> bool:
    """Whether, at some time, a channel holds something else than a louder one that could drown it or be drowned."""
    own, other = np.linalg.norm(one, axis=1), np.linalg.norm(louder, axis=1)
    both_sound = (own > np.maximum(_SILENCE, other * 10 ** (-depth / 20))) & (other > own / 10)
    return bool((both_sound & ((one * louder).sum(axis=1) < _ALIKE * own * other)).any())
