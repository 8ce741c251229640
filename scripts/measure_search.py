"""Measure search over media without any text, beside chat turns. docs/results.md has the results.

    python scripts/measure_search.py DATA STORE [PRECISION]

DATA holds locomo.json and tiers/labels.jsonl.
STORE is kept, so a second run encodes nothing; use one for each precision.
"""

import json
import math
import re
import sys
from pathlib import Path

from nltk import edit_distance

from omnimem import Attachment, Memory, Turn
from omnimem.cli.output import progress_bars

POOLS = {"coco": 1, "videos": 5, "speech": 1}  # the place within which the file must come
CHAT_TURNS = 300


def main(folder: str, store: str, precision: str = "auto") -> None:
    data = Path(folder)
    config = {"visual": {"precision": precision}, "speech": {"precision": precision}, "sound": {"enabled": False}}
    labels = [json.loads(line) for line in (data / "tiers" / "labels.jsonl").read_text().splitlines()]
    labels = [label for label in labels if label["pool"] in POOLS]
    conversation = json.loads((data / "locomo.json").read_text())[0]["conversation"]
    said = [turn for session in conversation.values() if isinstance(session, list) for turn in session]
    turns = [Turn(turn["text"], speaker=turn["speaker"], id=f"c{n}") for n, turn in enumerate(said[:CHAT_TURNS])]
    turns += [
        Turn(media=[Attachment(data / "tiers" / label["url"], copy=False)], id=str(n)) for n, label in enumerate(labels)
    ]
    with Memory(store, "pools", config) as memory:
        with progress_bars() as progress:
            memory.add_many(turns, describe="off", progress=progress)
        for pool, places in POOLS.items():
            queries = {str(n): query_for(label) for n, label in enumerate(labels) if label["pool"] == pool}
            results = zip(queries, memory.search_many(queries.values(), k=places), strict=True)
            print(f"{pool}, top {places}:", share([id in [hit.record.id for hit in hits] for id, hits in results]))
        spoken = [
            (memory.get(str(n)).media[0], one["transcript"]) for n, one in enumerate(labels) if "transcript" in one
        ]
        errors = sum(edit_distance(words(item.transcript or ""), words(text)) for item, text in spoken)
        print(f"word error rate: {errors / sum(len(words(text)) for _, text in spoken):.2%}")


def words(text: str) -> list[str]:
    return re.findall(r"[\w']+", text.lower())


def query_for(label: dict) -> str:
    return " ".join(label["transcript"].split()[2:12]) if "transcript" in label else label["captions"][0]


def share(outcomes: list[bool]) -> str:
    """The share of successes, with its 95% Wilson interval."""
    n, p, z = len(outcomes), sum(outcomes) / len(outcomes), 1.96
    centre, spread = p + z * z / (2 * n), z * math.sqrt(p * (1 - p) / n + z * z / (4 * n * n))
    low, high = ((centre + side * spread) / (1 + z * z / n) for side in (-1, 1))
    return f"{p:.3f} ({low:.2f} to {high:.2f}, n = {n})"


if __name__ == "__main__":
    main(*sys.argv[1:])
