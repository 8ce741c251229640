"""Time the indexing of text beside a batched, length-sorted fp32 loop."""

import random

import numpy as np

from omnimem import Memory, Turn
from omnimem.protocols import Vectors
from omnimem.runtime import stock
from omnimem_eval.bench.peers import Peers
from omnimem_eval.bench.report import Bar, Comparison, seconds_of

_TURNS = 512
_WARMING = 16
_LONG_SHARE, _LONG, _SHORT = 0.25, (6, 24), (1, 3)  # in lines of about 20 tokens


def compare(peers: Peers, scale: float) -> Comparison:
    """The loop encodes the passages that omnimem cuts, and neither cuts nor stores them."""
    texts = _texts(_WARMING + max(_WARMING, round(scale * _TURNS)))
    first, rest = texts[:_WARMING], texts[_WARMING:]
    with Memory(peers.folder / "text", config=peers.config, device=peers.device) as memory:
        memory.add_many(map(Turn, first))
        peers.text.encode_sorted(first)
        encoder = memory.workspace.models.text
        passages = [passage for text in rest for passage in encoder.split(text)]
        prefixed = [peers.config.text.options.get("passage_prefix", "") + passage for passage in passages]
        wanted: list[Vectors] = []
        got: list[Vectors] = []
        seconds = {
            "batched, length-sorted fp32 loop": seconds_of(lambda: wanted.extend(peers.text.encode_sorted(prefixed))),
            "omnimem, encoding alone": seconds_of(lambda: got.extend(encoder.encode_passages(passages))),
            "omnimem, to searchable rows": seconds_of(lambda: memory.add_many(map(Turn, rest))),
        }
    facts: dict[str, float | str] = {"turns": len(rest), "passages": len(passages)}
    facts["mean cosine with the loop"] = f"{np.multiply(wanted, got).sum(axis=1).mean():.4f}"
    return Comparison("Text", "turns a second", [Bar(name, len(rest) / one) for name, one in seconds.items()], facts)


def _texts(count: int) -> list[str]:
    """Short messages and some long ones, which share no passage."""
    rng, lines = random.Random(0), stock.texts("answers")
    sizes = (rng.randint(*_LONG if rng.random() < _LONG_SHARE else _SHORT) for _ in range(count))
    return [f"{number}. {' '.join(rng.sample(lines, size))}" for number, size in enumerate(sizes)]
