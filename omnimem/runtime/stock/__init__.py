"""Stock texts: tags for pictures and sounds, and queries with their answers and captions to calibrate with."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cache
from importlib.resources import files

import numpy as np

from omnimem.base.disk import cache_path, keep
from omnimem.base.storage import EncoderRole
from omnimem.protocols import Encoder, Vectors
from omnimem.runtime.models import Models, space_key


@cache
def texts(name: str) -> tuple[str, ...]:
    """The entries of a list in this package, which are separated by semicolons or lines."""
    text = files(__name__).joinpath(f"{name}.txt").read_text(encoding="utf-8")
    return tuple(entry.strip() for entry in text.replace("\n", ";").split(";") if entry.strip())


def vectors(encoder: Encoder, phrases: Sequence[str]) -> Vectors:
    """Encode stock phrases once per machine and model. They hold nothing of any user's."""
    return kept(encoder, "", phrases, encoder.encode_queries)


def stock_queries(models: Models, role: EncoderRole) -> Vectors:
    key = f"{role} stock queries"
    if key not in models.memo:
        models.memo[key] = vectors(models.get(role), texts("queries"))
    found: Vectors = models.memo[key]
    return found


def kept(encoder: Encoder, kind: str, inputs: Sequence[str], encode: Callable[[Sequence[str]], Vectors]) -> Vectors:
    """Return the vectors of stock inputs of a kind, from the machine's cache if they are there."""
    digest = hashlib.sha256(f"{kind}{inputs!r}".encode()).hexdigest()[:16]
    path, shape = cache_path(f"{space_key(encoder.space)}-{digest}.f32"), (len(inputs), encoder.space.dimension)
    if path.is_file() and path.stat().st_size == 4 * shape[0] * shape[1]:
        return np.fromfile(path, dtype="<f4").reshape(shape)
    encoded = encode(inputs)
    keep(path, encoded.astype("<f4").tofile)
    return encoded
