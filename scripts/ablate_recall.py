"""Measure recall with each mechanism switched off and no refitting. docs/results.md has the results.

python scripts/ablate_recall.py DATA STORE
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from statistics import fmean
from unittest.mock import patch

from fitting import histories

from omnimem.recall import pool, recall

SIGNALS = {
    "nothing": "^$",
    "parts": "^$",
    "context": "follows|precedes|replies|conversation",
    "speaker": "speaker",
    "time": "period|soon",
    "hops": "shares",
    "reranker": "^read",
}
LOCOMO_STRIDE = 4


@contextmanager
def without(mechanism: str) -> Iterator[None]:
    with ExitStack() as stack:
        for table in (pool.OWN, pool.WEIGHTS):
            stack.enter_context(patch.dict(table, {name: 0 for name in table if re.search(SIGNALS[mechanism], name)}))
        if mechanism == "parts":
            stack.enter_context(patch.object(recall, "parts", lambda question: [question]))
        yield


def main(data: str, store: str) -> None:
    recalls = defaultdict(lambda: defaultdict(list))
    for _, case, memory in histories(data, store):
        asked = [one for one in case.questions if one.has_evidence]
        asked = asked[:: LOCOMO_STRIDE if case.benchmark == "locomo" else 1]
        for mechanism in SIGNALS:
            with without(mechanism):
                found = memory.recall_many([one.text for one in asked], now=case.now)
            for question, hits in zip(asked, found, strict=True):
                share = fmean(clue in [hit.record.id for hit in hits] for clue in question.clues)
                for group in (case.benchmark, *(["MH"] if question.type == "MH" else [])):
                    recalls[mechanism][group].append(share)
    for mechanism, groups in recalls.items():
        print(f"without {mechanism}:", ", ".join(f"{name} {fmean(v):.3f} (n={len(v)})" for name, v in groups.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])
