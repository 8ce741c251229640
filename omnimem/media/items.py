"""What decoding yields."""

from dataclasses import dataclass

from omnimem.protocols import Pixels, Samples


@dataclass(frozen=True)
class Shot:
    """The distinct frames between two cuts; or a photo, as one frame without times."""

    start: float | None
    end: float | None
    frames: Pixels


@dataclass(frozen=True)
class Stretch:
    """Mono sound from a given second on. `source` is the track and the channel that it comes from."""

    start: float
    samples: Samples
    rate: int
    source: tuple[int, int] = (0, 0)

    @property
    def end(self) -> float:
        return self.start + len(self.samples) / self.rate
