"""The Refresher: hold each new fact against the few most like it, and record which replaces or repeats which."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from omnimem.knowledge import wording
from omnimem.knowledge.known import Known
from omnimem.knowledge.lens import gists, meanings, signs
from omnimem.knowledge.storage import Statement, Verdict
from omnimem.knowledge.weights import REPEATS, REPLACES, chance
from omnimem.knowledge.wording import figures, frames, share_in, stems, values, words_in
from omnimem.types import OnProgress
from omnimem.workspace import Workspace

ALIKE = 0.25

_NEAREST = 6
_BATCH_FACTS = 128
_WORTH_KEEPING = 0.03
_STAGE = "Settling conflicts"
_ONESELF = re.compile(r"\b(?:I|[Mm]y|me)\b")
_ASSERTED = {"entailed": 1.0, "contradicted": 1.0}
_UNKNOWN = {"entailed": 0.1, "contradicted": 0.5}


def refresh(workspace: Workspace, known: Known, progress: OnProgress) -> None:
    due = [fact for fact, one in enumerate(known.statements) if not one.settled and one.vector is not None]
    seen = {*known.verdicts}
    for start in range(0, len(due), _BATCH_FACTS):
        progress(_STAGE, start, len(due))
        batch = due[start : start + _BATCH_FACTS]
        pairs = sorted({*candidates(known, batch)} - seen)
        seen.update(pairs)
        verdicts = judge(workspace, [(known.statements[earlier], known.statements[later]) for earlier, later in pairs])
        workspace.knowledge.settle((known.statements[fact].id for fact in batch), verdicts)
        progress(_STAGE, start + len(batch), len(due))


def candidates(known: Known, facts: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Each pair has the earlier fact first, whichever arrived first."""
    for fact, likeness in zip(facts, known.gists[list(facts)] @ known.gists.T, strict=True):
        near = np.flatnonzero(likeness >= ALIKE)
        ranked = near[np.argsort(-likeness[near], kind="stable")][: 20 * _NEAREST].tolist()
        others = [other for other in ranked if _may_conflict(*(known.statements[at] for at in sorted((fact, other))))]
        yield from ((min(fact, other), max(fact, other)) for other in others[:_NEAREST])


def judge(workspace: Workspace, pairs: Sequence[tuple[Statement, Statement]]) -> list[Verdict]:
    """The entailment model reads only the pairs that it could carry."""
    hopeful = [(pair, found) for pair in pairs if _is_worth_keeping((found := compare(*pair)) | _ASSERTED, 0.1)]
    read = entailments(workspace, [pair for pair, _ in hopeful])
    return [
        Verdict(earlier.id, later.id, chance(REPLACES, found | more), chance(REPEATS, found | more))
        for ((earlier, later), found), more in zip(hopeful, read, strict=True)
        if _is_worth_keeping(found | more, _WORTH_KEEPING)
    ]


def entailments(workspace: Workspace, pairs: Sequence[tuple[Statement, Statement]]) -> list[dict[str, float]]:
    if not (pairs and workspace.models.enabled("entailment")):
        return [_UNKNOWN] * len(pairs)
    scores = workspace.models.get("entailment").score([(new.claim.words, old.claim.words) for old, new in pairs])
    return [dict(zip(_UNKNOWN, row, strict=True)) for row in scores]


def compare(earlier: Statement, later: Statement) -> dict[str, float]:
    """What speaks for and against the later fact's replacing or repeating the earlier."""
    assert earlier.vector is not None and later.vector is not None
    old, new = earlier.claim, later.claim
    old_values, new_values = values(old.words), values(new.words)
    dropped, brought = old_values - words_in(new.words), new_values - words_in(old.words)
    likeness = float(gists(earlier.vector) @ gists(later.vector))
    keeps, changes = bool(old_values - dropped or new_values - brought), signs(later.vector)["changes"]
    texts, tells = (old.words, new.words), wording.tells_of_change(new.words)
    return {
        "any": 1.0,
        "alike": likeness,
        "very alike": max(0.0, likeness - 0.5),
        "alike in meaning": float(meanings(earlier.vector) @ meanings(later.vector)),
        "shares words": max(share_in(stems(old.words), stems(new.words)), share_in(stems(new.words), stems(old.words))),
        "keeps a value": float(keeps),
        "keeps a value in a change": keeps * changes,
        "alike in a change": likeness * changes,
        "swaps a value in one frame": float(bool(dropped and brought and frames(old.words) & frames(new.words))),
        "swaps a value and nothing else": bool(dropped and brought) * wording.same_but_for_values(*texts) ** 2,
        "tells of a change": float(tells),
        "alike, and tells of a change": likeness * tells,
        "another acts": float(wording.has_other_actor(*texts) or wording.has_other_actor(*texts[::-1])),
        "drops a value": float(bool(dropped)),
        "brings a value": float(bool(brought)),
        "swaps a value": float(bool(dropped and brought)),
        "swaps a figure": float(bool(dropped & figures(old.words) and brought & figures(new.words))),
        **{f"earlier {name}": score for name, score in signs(earlier.vector).items()},
        **{f"later {name}": score for name, score in signs(later.vector).items()},
        "same subject": float(bool(old.subject) and old.subject == new.subject),
        "only shown": float(bool(old.file) + bool(new.file)),
    }


def _is_worth_keeping(found: dict[str, float], least: float) -> bool:
    replaces, repeats = ({**found, name: 0.0} if found["entailed"] == 1 else found for name in _ASSERTED)
    return max(chance(REPLACES, replaces), chance(REPEATS, repeats)) >= least


def _may_conflict(earlier: Statement, later: Statement) -> bool:
    """Two people's words about themselves are about different things. A photo's caption is of its moment alone.

    Words that were passed on bear only on their author's. They may be old, so they replace none that came first hand.
    """
    pair = earlier.claim, later.claim
    if earlier.turn == later.turn or any(claim.file and claim.start is None for claim in pair):
        return False
    if any(claim.passed_on for claim in pair):
        return pair[0].speaker == pair[1].speaker and pair[0].passed_on
    return pair[0].speaker == pair[1].speaker or not any(_ONESELF.search(claim.words) for claim in pair)
