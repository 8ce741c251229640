"""The turns of a period."""

from dataclasses import replace
from datetime import date

from omnimem.base.types import Hit
from omnimem.recall.channels import word_channels
from omnimem.recall.fusion import fuse
from omnimem.recall.query import View
from omnimem.recall.search import to_hits
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_MOST_LISTED = 40
_TRACE = 0.01


def listed(tables: Tables, models: Models, question: str, view: View, first: date, last: date) -> list[Hit]:
    """What was said then or about then, however little it has to do with the question. The nearest come first."""
    scope = replace(view.scope, during=(first, last))
    [channels] = word_channels(tables, models, [question], scope)
    found = ((one.role, one.look_up(scope, _MOST_LISTED)) for one in channels)
    candidates = fuse((role, [(row, max(_TRACE, evidence)) for row, evidence in rows]) for role, rows in found)
    return to_hits(tables.turns, candidates, _MOST_LISTED, scope)
