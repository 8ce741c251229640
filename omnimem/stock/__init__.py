"""Stock texts: tags for pictures and sounds, queries to calibrate with, and examples for small classifiers."""

import hashlib
import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from itertools import pairwise

import numpy as np

from omnimem.caches import cache_path, keep
from omnimem.protocols import Encoder, Vectors
from omnimem.toolkit import space_key


@cache
def texts(name: str) -> tuple[str, ...]:
    """The entries of a list in this package, which are separated by semicolons or lines."""
    return tuple(entry.strip() for entry in read(f"{name}.txt").replace("\n", ";").split(";") if entry.strip())


def read(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def terms(text: str) -> set[str]:
    """Words and pairs of words. The start of a clause counts as a word."""
    runs = [re.findall(r"\w+", clause) for clause in re.split(r"[,;:.?!]\s+", text.lower())]
    return {term for run in runs for term in (*run, *map(" ".join, pairwise(["^", *run])))}


def vectors(encoder: Encoder, phrases: Sequence[str]) -> Vectors:
    """Encode stock phrases once per machine and model. They hold nothing of any user's."""
    path = cache_path(f"{space_key(encoder.space)}-{hashlib.sha256(repr(phrases).encode()).hexdigest()[:16]}.f32")
    shape = len(phrases), encoder.space.dimension
    if path.is_file() and path.stat().st_size == 4 * shape[0] * shape[1]:
        return np.fromfile(path, dtype="<f4").reshape(shape)
    encoded = encoder.encode_queries(phrases)
    keep(path, encoded.astype("<f4").tofile)
    return encoded
