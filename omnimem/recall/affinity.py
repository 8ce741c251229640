"""How well each of a few spans of a question matches each of a few hits."""

from collections.abc import Sequence

import numpy as np

from omnimem.base.storage import Scope
from omnimem.base.types import Hit
from omnimem.protocols import Vectors
from omnimem.recall.channels import word_channels
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables


def affinity(tables: Tables, models: Models, spans: Sequence[str], hits: Sequence[Hit]) -> tuple[Vectors, Vectors]:
    """Evidence by span and hit: from texts, and from pictures and sound."""
    keys = (tables.turns.key_of(hit.record.id) for hit in hits)
    columns = {key: column for column, key in enumerate(keys) if key is not None}
    written, perceived = np.zeros((2, len(spans), len(hits)), dtype=np.float32)
    scope = Scope(turns=sorted(columns))
    for row, channels in enumerate(word_channels(tables, models, spans, scope) if columns else ()):
        for channel in channels:
            best = {segment.turn: evidence for segment, evidence in reversed(channel.look_up(scope, len(columns)))}
            for turn, evidence in best.items():
                (written if channel.role == "text" else perceived)[row, columns[turn]] += max(0.0, evidence)
    return written.round(3), perceived.round(3)
