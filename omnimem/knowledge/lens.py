"""What a sentence is about, whatever value it gives, and what kind of sentence it is.

"I live in Bristol" and "the new flat in Leeds is noisy" have one subject, but unlike vectors. The lens is fitted to
stock examples when first needed, so it suits any text encoder.
"""

import hashlib
import json
import logging
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from omnimem import stock
from omnimem.caches import cache_path, keep
from omnimem.protocols import Encoder, Vectors
from omnimem.workspace import Workspace

SIGNS = ("sets", "changes", "repeats", "aside", "pleasantry", "event", "decision")
NAME_KINDS = ("person", "place", "project", "other")

_RECIPE = 1
_FILES = ("topics.jsonl", "pleasantry.txt", "event.txt", "decision.txt", "names.txt")
_SHRINKAGE, _WHITENING = 3.0, 0.75
_SHARPNESS = 3.0
_HASHES = 2048
_RARE_WEIGHT = 4.0

log = logging.getLogger("omnimem")


@dataclass(frozen=True)
class Lens:
    """A view of a sentence is its meaning, its subject and its signs, side by side."""

    centre: Vectors
    whitening: Vectors
    examples: Vectors
    to_subject: Vectors
    to_signs: Vectors
    to_name_kinds: Vectors

    def view(self, encoder: Encoder, texts: Sequence[str]) -> Vectors:
        vectors = encoder.encode_queries(texts) - self.centre
        meanings = unit(vectors @ self.whitening)
        subjects = unit(_kernel(meanings, self.examples) @ self.to_subject)
        return np.hstack([meanings, subjects, _features(vectors, texts) @ self.to_signs]).astype(np.float32)

    def name_kinds(self, encoder: Encoder, mentions: Sequence[tuple[str, str]]) -> list[str]:
        """For each name in its sentence."""
        names = [*dict.fromkeys(name for name, _ in mentions)]
        vectors = dict(zip(names, encoder.encode_queries(names) - self.centre, strict=True))
        features = _features(np.stack([vectors[name] for name, _ in mentions]), _surroundings(mentions))
        return [NAME_KINDS[best] for best in (features @ self.to_name_kinds).argmax(axis=1)]


def gists(views: Vectors) -> Vectors:
    """Unit vectors of meaning and subject together."""
    found: Vectors = views[..., : -len(SIGNS)] * np.float32(0.5**0.5)
    return found


def meanings(views: Vectors) -> Vectors:
    return views[..., : (views.shape[-1] - len(SIGNS)) // 2]


def signs(view: Vectors) -> dict[str, float]:
    return dict(zip(SIGNS, view[-len(SIGNS) :].clip(0, 1).tolist(), strict=True))


def unit(rows: Vectors) -> Vectors:
    scaled: Vectors = rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-9)
    return scaled


def space_of(workspace: Workspace) -> str:
    """Names the views of this text encoder, these examples and this recipe."""
    return f"{workspace.models.producer('text')}-{_stock_digest()}"


def views_of(workspace: Workspace, texts: Sequence[str]) -> Vectors:
    return lens_of(workspace).view(workspace.models.get("text"), texts)


def lens_of(workspace: Workspace) -> Lens:
    if "lens" not in workspace.models.memo:
        path = cache_path(f"lens-{space_of(workspace)}.npz")
        if (found := _cached(path)) is None:
            log.info("Learning from stock examples how this text encoder reads facts. That is done once.")
            found = fit(workspace.models.get("text"), stock_topics())
            keep(path, lambda aside: np.savez(aside, **vars(found)))
        workspace.models.memo["lens"] = found
    lens: Lens = workspace.models.memo["lens"]
    return lens


def _cached(path: Path) -> Lens | None:
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return Lens(**arrays)
    except (OSError, EOFError, ValueError, BadZipFile) as error:
        log.warning("%s is damaged (%s), and is made again.", path, type(error).__name__)
        return None


def stock_topics() -> list[dict[str, Any]]:
    """Each is a question, and sentences that answer it in turn or only seem to."""
    return [json.loads(line) for line in stock.read("facts/topics.jsonl").splitlines()]


def fit(encoder: Encoder, topics: Sequence[dict[str, Any]]) -> Lens:
    """Play down the directions in which sentences on one subject differ, then regress on the question they answer."""
    labelled = [(text, sign) for topic in topics for sign, text in topic["sentences"]]
    labelled += [(text, sign) for sign in SIGNS[-3:] for text in stock.texts(f"facts/{sign}")]
    groups = [[one["question"], *(text for sign, text in one["sentences"] if sign != "aside")] for one in topics]
    kinds, names, sentences = zip(*(line.split("|") for line in stock.texts("facts/names")), strict=True)
    texts = [*dict.fromkeys([*(text for text, _ in labelled), *(group[0] for group in groups), *names])]
    encoded = encoder.encode_queries(texts)
    centre = encoded.mean(axis=0)
    vectors = dict(zip(texts, encoded - centre, strict=True))

    def rows(chosen: Sequence[str]) -> Vectors:
        return np.stack([vectors[text] for text in chosen])

    spread = np.vstack([rows(group) - rows(group).mean(axis=0) for group in groups])
    variances, directions = np.linalg.eigh(spread.T @ spread / len(spread))
    whitening = directions / (variances + _SHRINKAGE * variances.mean()) ** _WHITENING
    examples = unit(rows([text for group in groups for text in group]) @ whitening)
    asked = unit(rows([group[0] for group in groups for _ in group]) @ whitening)
    likeness = _kernel(examples, examples) + np.eye(len(examples), dtype=np.float32)

    said, given = zip(*labelled, strict=True)
    weights = np.array([_RARE_WEIGHT if sign in SIGNS[-3:] else 1 for sign in given], dtype=np.float32)
    mentions = _surroundings([*zip(names, sentences, strict=True)])
    return Lens(
        centre,
        whitening,
        examples,
        np.linalg.solve(likeness, asked - asked.mean(axis=0)).astype(np.float32),
        _ridge(_features(rows(said), said), given, SIGNS, weights),
        _ridge(_features(rows(names), mentions), kinds, NAME_KINDS, np.ones(len(kinds), dtype=np.float32)),
    )


@cache
def _stock_digest() -> str:
    return hashlib.sha256(repr([_RECIPE, *(stock.read(f"facts/{name}") for name in _FILES)]).encode()).hexdigest()[:8]


def _kernel(rows: Vectors, examples: Vectors) -> Vectors:
    likeness: Vectors = np.exp(_SHARPNESS * (rows @ examples.T - 1))
    return likeness


def _features(vectors: Vectors, texts: Sequence[str]) -> Vectors:
    words = np.zeros((len(texts), _HASHES), dtype=np.float32)
    for row, text in zip(words, texts, strict=True):
        row[[zlib.crc32(term.encode()) % _HASHES for term in stock.terms(text)]] = 1
    return np.hstack([unit(vectors), unit(words), np.ones((len(texts), 1), dtype=np.float32)])


def _ridge(features: Vectors, labels: Sequence[str], kinds: Sequence[str], weights: Vectors) -> Vectors:
    targets = np.array([[label == kind for kind in kinds] for label in labels], dtype=np.float32)
    weighed = features.T * weights
    solved: Vectors = np.linalg.solve(weighed @ features + np.eye(len(weighed), dtype=np.float32), weighed @ targets)
    return solved


def _surroundings(mentions: Sequence[tuple[str, str]]) -> list[str]:
    halves = (sentence.partition(name) for name, sentence in mentions)
    return [" ".join([*before.split()[-2:], "_", *after.split()[:1]]) for before, _, after in halves]
