"""Rough forecasts of time and disk, scaled from measured costs by this machine's speed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from omnimem.protocols import Hardware

# Measured with the default preset on two AVX-512 cores, for clips of about 15 seconds.
_REFERENCE_GFLOPS = 200.0
_SECONDS = {"turn": 0.02, "image": 0.11, "video": 0.55, "audio": 0.3, "ocr": 0.3, "caption": 2.6}
_BYTES = {"turn": 12_000, "image": 12_000, "video": 40_000, "audio": 8_000}
_MAX_SPEED_UP = 100.0  # beyond it, decoding and storing set the pace


@dataclass
class Workload:
    """Turns, and distinct files by kind. A file is encoded once, but has rows wherever it is used."""

    turns: int = 0
    files: dict[str, str] = field(default_factory=dict)
    uses: Counter[str] = field(default_factory=Counter)

    def add(self, turns: int, files: Iterable[tuple[str, str]]) -> None:
        self.turns += turns
        for source, kind in files:
            self.files[source] = kind
            self.uses[kind] += 1

    def seconds(self, describe: str, hardware: Hardware) -> float:
        kinds = Counter(self.files.values())
        shots = kinds["image"] + 3 * kinds["video"]
        counts = {
            "turn": self.turns,
            **kinds,
            "ocr": shots * (describe != "off"),
            "caption": shots * (describe == "all"),
        }
        return _scaled(sum(_SECONDS[kind] * count for kind, count in counts.items()), hardware)

    def disk_bytes(self) -> int:
        return sum(_BYTES[kind] * count for kind, count in {"turn": self.turns, **self.uses}.items())


def caption_seconds(shots: int, hardware: Hardware) -> float:
    return _scaled(shots * (_SECONDS["caption"] + _SECONDS["ocr"]), hardware)


def _scaled(seconds: float, hardware: Hardware) -> float:
    return seconds / min(_MAX_SPEED_UP, hardware.gflops / _REFERENCE_GFLOPS)
