"""JPEG files to benchmark with, cut from the demo's pictures."""

import random
from pathlib import Path

from PIL import Image

from omnimem.runtime.demo import MEDIA

SIZE = (640, 480)


def write_photos(folder: Path, count: int) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    sources = [Image.open(path).convert("RGB") for path in sorted(MEDIA.glob("photo-*.jpg"))]
    chance, paths = random.Random(0), [folder / f"{number}.jpg" for number in range(count)]
    for path in paths:
        source = chance.choice(sources)
        left, top, right, bottom = (chance.uniform(0, side / 4) for side in source.size * 2)
        source.resize(SIZE, box=(left, top, source.width - right, source.height - bottom)).save(path, quality=90)
    return paths
