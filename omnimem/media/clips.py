"""Cut the speech out of a stream of sound, in clips that Whisper takes whole."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from einops import reduce

from omnimem.media.items import Stretch
from omnimem.protocols import SPEECH_CLIP_SECONDS, SPEECH_RATE, VoiceDetector
from omnimem.runtime.plugins import build_backend

if TYPE_CHECKING:
    from omnimem.runtime.config import ModelSpec

_DEPTH = 70.0  # how many decibels below its neighbour a channel is still heard by itself
_MAX_PAUSE_SECONDS = 3.0  # a longer silence inside a clip invites invented words
_CUT_SEARCH_SECONDS = 8
_CUT_FRAME = SPEECH_RATE // 10

_detectors: dict[str, VoiceDetector] = {}


@dataclass(frozen=True)
class Speech:
    """The job of finding a recording's speech. Each decoding worker has its own detector, on the CPU."""

    path: Path
    detector: "ModelSpec"

    def run(self) -> Iterator[Stretch | None]:
        from omnimem.media.audio import stretches

        if (name := repr(self.detector)) not in _detectors:
            _detectors[name] = build_backend("voice", self.detector, self.detector.revision, "cpu")
        cutters: dict[tuple[int, int], SpeechCutter] = {}
        for stretch in stretches(self.path, SPEECH_RATE, SPEECH_CLIP_SECONDS, _DEPTH):
            yield from cutters.setdefault(stretch.source, SpeechCutter(_detectors[name])).feed(stretch)
            yield None
        for cutter in cutters.values():
            yield from cutter.finish()


class SpeechCutter:
    """Holds back speech that may go on in the next stretch, so that no word is cut in two."""

    def __init__(self, detector: VoiceDetector) -> None:
        self._detector = detector
        self._held: Stretch | None = None

    def feed(self, stretch: Stretch) -> list[Stretch]:
        held, self._held = self._held, None
        if held is None:
            return self._cut(stretch, more=True)
        if stretch.start - held.end > 1 / 100:  # a hole in the track
            return self._cut(held, more=False) + self._cut(stretch, more=True)
        joined = replace(held, samples=np.concatenate([held.samples, stretch.samples]))
        return self._cut(joined, more=True)

    def finish(self) -> list[Stretch]:
        held, self._held = self._held, None
        return [] if held is None else self._cut(held, more=False)

    def _cut(self, sound: Stretch, more: bool) -> list[Stretch]:
        length = len(sound.samples) / SPEECH_RATE
        if more and length < SPEECH_CLIP_SECONDS:  # probably all there is: detect once, at the end
            self._held = sound
            return []
        spans = self._clip_spans(sound)
        if more:
            open_ended = spans and length - spans[-1][1] < _MAX_PAUSE_SECONDS
            self._held = _part(sound, spans.pop()[0] if open_ended else length - 1, length)
        return [_part(sound, start, end) for start, end in spans]

    def _clip_spans(self, sound: Stretch) -> list[tuple[float, float]]:
        clips: list[tuple[float, float]] = []
        for start, end in self._detector.find_speech(sound.samples):
            if clips and start - clips[-1][1] <= _MAX_PAUSE_SECONDS and end - clips[-1][0] <= SPEECH_CLIP_SECONDS:
                start = clips.pop()[0]
            while end - start > SPEECH_CLIP_SECONDS:
                cut = _quietest(sound, start + SPEECH_CLIP_SECONDS - _CUT_SEARCH_SECONDS)
                clips.append((start, cut))
                start = cut
            clips.append((start, end))
        return clips


def _quietest(sound: Stretch, start: float) -> float:
    first = int(start * SPEECH_RATE)
    samples = sound.samples[first : first + _CUT_SEARCH_SECONDS * SPEECH_RATE]
    energy = reduce(np.square(samples), "(frame sample) -> frame", "mean", sample=_CUT_FRAME)
    return (first + (int(energy.argmin()) + 0.5) * _CUT_FRAME) / SPEECH_RATE


def _part(sound: Stretch, start: float, end: float) -> Stretch:
    first, last = round(start * SPEECH_RATE), round(end * SPEECH_RATE)
    return replace(sound, start=sound.start + first / SPEECH_RATE, samples=sound.samples[first:last])
