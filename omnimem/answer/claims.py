"""Check a statement claim by claim: words with the reader, dates in code, and pictures by looking at them."""

import re
from collections.abc import Sequence
from datetime import date

from omnimem.answer.evidence import Evidence, assemble
from omnimem.answer.inquiry import Inquiry
from omnimem.answer.intents import intents
from omnimem.answer.operators import time_of
from omnimem.answer.passages import passage
from omnimem.answer.steps import Steps, chance_of
from omnimem.answer.verdicts import abstain, cite
from omnimem.periods import periods
from omnimem.protocols import Prompt, Vectors
from omnimem.recall.affinity import affinity
from omnimem.types import Answer, Match
from omnimem.workspace import Workspace

_BREAK = re.compile(r"[,;:.?!]\s+(?:and\s+)?(?:that\s+)?")
_OPEN_ENDED = re.compile(r"\b(?:by|since|until|before|after)\b", re.IGNORECASE)
_ENTAIL = (
    "Premise: {passage}\n\nHypothesis: {claim}\n\nDoes the premise entail the hypothesis?\n\n"
    "OPTIONS:\n- yes\n- it is not possible to tell\n- no"
)
_ASK = "{passage}\n\nQuestion: {claim}?\nAnswer yes or no."
_LOOK = 'Is this true of the image? "{claim}"\nAnswer yes or no.'
_HITS = 3
_SURE_IN_TEXT, _SURE_IN_PICTURE = 0.85, 0.8
_SHOWN, _WRITTEN = 0.15, 1.0


def verify(workspace: Workspace, inquiry: Inquiry, today: date) -> Steps[Answer]:
    """Yes means that the statement holds, or that it conflicts with memory if that was the question."""
    limits = workspace.config.answer
    evidence = assemble(workspace, inquiry.hits[:_HITS], limits.max_tokens, min(1, limits.max_media))
    if not evidence.hits:
        return abstain()
    claims = _claims(workspace, inquiry)
    written, seen = affinity(workspace, claims, evidence.hits)
    is_written_of = written.max(axis=1) >= _WRITTEN
    if not inquiry.has_relevant_hit and is_written_of.sum() < 2:  # the reranker is lost in a long statement
        return abstain()
    is_question = inquiry.intent.kind == "confirm" and len(claims) == 1
    sources = [0] if is_question else written.argmax(axis=1).tolist()
    faults = yield from _in_text(workspace, evidence, claims, sources, is_question, today)
    if len(claims) > 1:  # the reader also denies what the words are not about, such as what a recording sounds like
        faults = (is_written_of & faults).tolist()
    cited: dict[int, list[Match]] = {source: [] for source in sources}
    if looked := (yield from _in_picture(workspace, evidence, claims, seen)):
        claim, is_false = looked
        faults[claim] = is_false
        cited = {evidence.exhibits[0].index: [evidence.exhibits[0].match]} | {
            source: [] for source in sources if source != evidence.exhibits[0].index
        }
    verdict = "Yes" if any(faults) == (inquiry.intent.kind == "conflict") else "No"
    return cite(evidence.hits, verdict, list(cited.items()), evidence.notes)


def _claims(workspace: Workspace, inquiry: Inquiry) -> list[str]:
    """The clauses, less the one that does the asking."""
    clauses = [one.strip(" .?") for one in _BREAK.split(inquiry.question) if len(one.split()) > 2]
    if len(clauses) < 2:
        return [inquiry.question.strip(" .?")]
    asking = [intent.scores[inquiry.intent.kind] for intent in intents(workspace, clauses)]
    return [clause for at, clause in enumerate(clauses) if at != asking.index(max(asking))]


def _in_text(
    workspace: Workspace, evidence: Evidence, claims: Sequence[str], sources: Sequence[int], asks: bool, today: date
) -> Steps[list[bool]]:
    """The reader denies any date, so it gets each claim without its own. A claim that it cannot judge is no fault."""
    dated = [next(periods(claim, today), None) for claim in claims]
    template, choices = (_ASK, ("yes", "no")) if asks else (_ENTAIL, ("yes", "it", "no"))
    prompts = []
    for claim, period, source in zip(claims, dated, sources, strict=True):
        text = passage(evidence, range(len(evidence.hits)) if asks else [source])
        undated = re.sub(rf"\s*(?:\b(?:in|on) )?{re.escape(period.phrase)}", "", claim) if period else claim
        prompts.append(Prompt([template.format(passage=text, claim=undated)], max_tokens=8, choices=choices))
    faults = []
    for claim, period, source, reply in zip(claims, dated, sources, (yield "reader", prompts), strict=True):
        verdict = reply.text.casefold()
        if verdict.startswith("yes") and period and not _OPEN_ENDED.search(claim):
            told = time_of(workspace, claim, evidence.hits[source])
            faults.append(told.last < period.first or period.last < told.first)
        else:
            faults.append(verdict.startswith("no") and (asks or chance_of("no", reply) > _SURE_IN_TEXT))
    return faults


def _in_picture(
    workspace: Workspace, evidence: Evidence, claims: Sequence[str], seen: Vectors
) -> Steps[tuple[int, bool] | None]:
    """The claim that is most like the best picture, and whether the picture belies it. Charts are left to OCR."""
    if not evidence.exhibits or not workspace.models.enabled("captioner"):
        return None
    exhibit = evidence.exhibits[0]
    likeness = seen[:, exhibit.index]
    if likeness.max() < _SHOWN or (exhibit.match.media and len((exhibit.match.media.ocr or "").split()) > 15):
        return None
    claim = int(likeness.argmax())
    prompt = Prompt([exhibit.part, _LOOK.format(claim=claims[claim])], max_tokens=8, choices=("yes", "no"))
    [reply] = yield "captioner", [prompt]
    return None if reply.notes else (claim, chance_of("no", reply) > (_SURE_IN_PICTURE if len(claims) > 1 else 0.5))
