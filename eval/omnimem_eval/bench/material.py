"""The files that a benchmark indexes: a seeded sample of the user's, or variations on the demo's."""

import random
import shutil
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from omnimem import MediaError
from omnimem.base.files import FileInfo
from omnimem.media.jobs import Probe
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.demo import MEDIA

SIZE = (640, 480)
_DISTINCT_PHOTOS = 512


def write_photos(folder: Path, count: int, seed: int = 0) -> list[Path]:
    """Write JPEG files, cut from the demo's pictures. Past so many, they differ only in bytes after their end."""
    folder.mkdir(parents=True, exist_ok=True)
    sources = [Image.open(path).convert("RGB") for path in sorted(MEDIA.glob("photo-*.jpg"))]
    rng, paths = random.Random(seed), [folder / f"{number}.jpg" for number in range(count)]
    for path in paths[:_DISTINCT_PHOTOS]:
        source = rng.choice(sources)
        left, top, right, bottom = (rng.uniform(0, side / 4) for side in source.size * 2)
        source.resize(SIZE, box=(left, top, source.width - right, source.height - bottom)).save(path, quality=90)
    for number, path in enumerate(paths[_DISTINCT_PHOTOS:]):
        path.write_bytes(paths[number % _DISTINCT_PHOTOS].read_bytes() + b"%d" % number)
    return paths


@dataclass(frozen=True)
class Item:
    path: Path
    info: FileInfo

    @property
    def amount(self) -> float:
        """One for a picture, and otherwise its seconds."""
        return 1.0 if self.info.modality == "image" else self.info.duration or 0.0


def probe_media(paths: Sequence[Path]) -> list[Item]:
    """Return the distinct media among the paths, in a shuffled order that is the same each time."""
    with closing(DecodePool()) as pool:
        found = zip(paths, pool.collect([Probe(path) for path in paths]), strict=True)
    items = {infos[0].id: Item(path, infos[0]) for path, infos in found if not isinstance(infos, MediaError)}
    usable = [items[id] for id in sorted(items) if items[id].amount]
    return random.Random(0).sample(usable, len(usable))


def generate_media(folder: Path, counts: dict[str, int]) -> list[Path]:
    """Copies differ in a few bytes after their end, or the store would encode them only once."""
    paths = write_photos(folder, counts["image"])
    for kind, name in (("video", "video-1.mp4"), ("audio", "voicemail.opus")):
        for number in range(counts[kind]):
            paths.append(Path(shutil.copy(MEDIA / name, folder / f"{number}-{name}")))
            with paths[-1].open("ab") as file:
                file.write(bytes(number))
    return paths
