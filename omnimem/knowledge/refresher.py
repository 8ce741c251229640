"""The Refresher: hold each new fact against the few most like it, and record which replaces or repeats which."""

from collections.abc import Iterator, Sequence

from omnimem.base.knowledge_storage import StoredFact
from omnimem.base.storage import Scope
from omnimem.base.types import OnProgress
from omnimem.knowledge.changes import judge, may_conflict, similarity
from omnimem.knowledge.vectors import turns_near
from omnimem.knowledge.versions import in_time, versions_of
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_TURNS, _NEAREST, _ALIKE = 30, 4, 0.27
_BATCH_FACTS = 8
_STAGE = "Settling conflicts"


def refresh(tables: Tables, models: Models, progress: OnProgress, ids: Sequence[str] | None = None) -> int:
    """Settle these facts, or all that wait, and return how many that closed."""
    due, closed = tables.knowledge.unsettled() if ids is None else ids, 0
    seen: set[tuple[str, str]] = set()
    for start in range(0, len(due), _BATCH_FACTS):
        progress(_STAGE, start, len(due))
        batch = due[start : start + _BATCH_FACTS]
        facts = [one for one in versions_of(tables.knowledge, batch).facts if one.id in batch]
        pairs = {(old.id, new.id): (old, new) for old, new in _candidates(tables, models, facts)}
        verdicts = judge(models, [pair for key, pair in pairs.items() if key not in seen])
        seen.update(pairs)
        involved = [id for one in verdicts for id in (one.earlier, one.later)]
        before = versions_of(tables.knowledge, involved).closed()
        tables.knowledge.settle(batch, verdicts)
        closed += len(versions_of(tables.knowledge, involved).closed() - before)
        progress(_STAGE, start + len(batch), len(due))
    return closed


def _candidates(tables: Tables, models: Models, facts: Sequence[StoredFact]) -> Iterator[tuple[StoredFact, StoredFact]]:
    """Each pair has the earlier fact first, whichever arrived first. What merely happened never ceases to have."""
    near = turns_near(tables, models, [one.content.gist for one in facts], _TURNS, Scope())
    for fact, turns in zip(facts, near, strict=True):
        alike = [(similarity(fact, one), one) for one in tables.knowledge.facts(turns)]
        ranked = (one for value, one in sorted(alike, key=lambda pair: (-pair[0], pair[1].id)) if value >= _ALIKE)
        pairs = (sorted((fact, other), key=in_time) for other in ranked)
        yield from [(old, new) for old, new in pairs if old.content.question and may_conflict(old, new)][:_NEAREST]
