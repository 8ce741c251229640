"""Signals from a second search: what the best turns say leads to the turns that they are linked with."""

import math
import re
from collections import defaultdict
from collections.abc import Collection
from itertools import islice

from omnimem.base.storage import Scored, Segments
from omnimem.recall.direct import above_chance
from omnimem.recall.pool import Pool
from omnimem.runtime.tables import Tables

_WORD = re.compile(r"[^\W\d_]{3,}")
_SEEDS = 8
_SEED_CHARACTERS = 600
_BY_NAME, _BY_WORDS = 80, 20
_TRACE = 0.01  # a linked row says nothing of the question, so any other match comes before it


def follow(tables: Tables, pool: Pool) -> None:
    """Search for the names and the words of the best turns. The fewer turns have a name, the more it links them."""
    shares = pool.shares()
    total = sum(shares.values())
    for seed in tables.turns.entries(islice(shares, _SEEDS)):
        trust = math.sqrt(shares[seed.key] / total)
        [candidate] = pool.candidates({seed.key})
        words = next((one.text for one in candidate.segments if not one.file), seed.record.text)[:_SEED_CHARACTERS]

        capitalised = sorted({word for word in _WORD.findall(words) if word[0].isupper()} - {seed.record.speaker})
        found = _search(tables.segments, pool, " ".join(capitalised), _BY_NAME, seed.key)
        for turns in _bearers(capitalised, found):
            pool.admit("text", [(segment, _TRACE) for segment, _ in found if segment.turn in turns])
            pool.note("shares a name", ((turn, trust / math.sqrt(1 + len(turns))) for turn in turns))

        found = above_chance(_search(tables.segments, pool, words, _BY_WORDS + 1, seed.key), _BY_WORDS)
        pool.admit("text", [(segment, _TRACE) for segment, _ in found])
        pool.note("shares words", ((segment.turn, trust * math.sqrt(evidence)) for segment, evidence in found))
    for best in islice(shares, 1):  # it gains as much as any, or what it leads to would outrank it
        for signal in ("shares a name", "shares words"):
            pool.note(signal, [(best, max(pool.signals[signal].values(), default=0.0))])


def _search(segments: Segments, pool: Pool, words: str, turns: int, seed: int) -> Scored:
    return [one for one in segments.keyword(words, pool.view.scope, turns) if one[0].turn != seed]


def _bearers(capitalised: Collection[str], found: Scored) -> list[set[int]]:
    """The turns that have each name. A name is a word that is always capitalised."""
    bearers: defaultdict[str, set[int]] = defaultdict(set)
    for segment, _ in found:
        for word in _WORD.findall(segment.text):
            bearers[word].add(segment.turn)
    return [bearers[name] for name in capitalised if name in bearers and name.lower() not in bearers]
