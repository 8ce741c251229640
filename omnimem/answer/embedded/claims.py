"""Check a statement claim by claim: words with the reader, dates in code, and pictures by looking at them."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from omnimem.answer.embedded.dating import time_of
from omnimem.answer.embedded.passages import Inquiry, Passage, as_text, passages
from omnimem.answer.proposals import Proposal
from omnimem.answer.steps import Work, chance_of
from omnimem.base.periods import periods
from omnimem.base.question_forms import form_of
from omnimem.base.types import Match, Step
from omnimem.context.media import ShownMedia, gather
from omnimem.protocols import Prompt, Vectors
from omnimem.recall.channels import affinity
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_BREAK = re.compile(r"[,;:.?!]\s+(?:and\s+)?(?:that\s+)?")
_OPEN_ENDED = re.compile(r"\b(?:by|since|until|before|after)\b", re.IGNORECASE)
_ENTAIL = (
    "Premise: {passage}\n\nHypothesis: {claim}\n\nDoes the premise entail the hypothesis?\n\n"
    "OPTIONS:\n- yes\n- it is not possible to tell\n- no"
)
_ASK = "{passage}\n\n{claim}?\n\nOPTIONS:\n- yes\n- no\n- it is not possible to tell"
_LOOK = 'Is this true of the image? "{claim}"\nAnswer yes or no.'
_HITS, _TOKENS = 3, 640
_SURE_IN_TEXT, _SURE_IN_PICTURE = 0.9, 0.8
_UNSTATED_CONFIDENCE = 0.95
_SHOWN, _WRITTEN = 0.15, 1.0


class _Verdict(NamedTuple):
    holds: bool
    chance: float


def verify(
    tables: Tables, models: Models, decoder: DecodePool, inquiry: Inquiry
) -> Work[tuple[list[Proposal], list[str]]]:
    """Propose "Yes" or "No": whether the statement holds, or if that was asked, whether it conflicts with memory."""
    if not (found := passages(tables, models, decoder, inquiry, inquiry.hits[:_HITS], _TOKENS)):
        return [], []
    hits, claims = [one.hit for one in found], _claims(inquiry)
    written, seen = affinity(tables, models, claims, hits)
    is_written_of = written.max(axis=1) >= _WRITTEN
    if inquiry.relevance.is_slight and is_written_of.sum() < 2:  # the reranker is lost in a long statement
        return [], []
    sources = written.argmax(axis=1).tolist()
    read = [found] if len(claims) == 1 else [[found[source]] for source in sources]
    verdicts = yield from _in_text(models, inquiry, claims, read, [found[source] for source in sources])
    if len(claims) > 1:  # the reader also denies what the words are not about, such as what a recording sounds like
        verdicts = [verdict if is_of else None for verdict, is_of in zip(verdicts, is_written_of, strict=True)]
    cited: dict[int, list[Match]] = {source: [] for source in sources}
    shown_media, notes = gather(tables.store, decoder, hits, pictures=int(models.can_look()), clips=0)
    if shown_media and (len(claims) > 1 or verdicts == [None]):
        shown = shown_media[0]
        if looked := (yield from _in_picture(shown, found[shown.index], claims, seen[:, shown.index])):
            verdicts[looked[0]] = looked[1]
            cited = {shown.index: [shown.match]} | {at: [] for at in sources if at != shown.index}
    if not (given := [verdict for verdict in verdicts if verdict]):
        return [], notes
    denials = [one.chance for one in given if not one.holds]
    chance = min(0.995, max(denials) if denials else min(one.chance for one in given))
    features = {"checked in parts": 1.0}
    if len(claims) == 1:
        features = {
            "checked": 1.0,
            "checked surely": math.log(chance / (1 - chance)) / 3,
            "checked where the words are relevant": inquiry.text_relevance,
        }
    text = "Yes" if bool(denials) == (inquiry.form == "conflict") else "No"
    return [Proposal(text, [(hits[at], used) for at, used in cited.items()], features)], notes


def _claims(inquiry: Inquiry) -> list[str]:
    """Return the question's clauses, less the one that does the asking."""
    clauses = [one.strip(" .?") for one in _BREAK.split(inquiry.question) if len(one.split()) > 2]
    if len(clauses) < 2:
        return [inquiry.question.strip(" .?")]
    asking = next((one for one in clauses if form_of(one) == inquiry.form), None)
    return [clause for clause in clauses if clause != asking]


def _in_text(
    models: Models,
    inquiry: Inquiry,
    claims: Sequence[str],
    read: Sequence[Sequence[Passage]],
    sources: Sequence[Passage],
) -> Work[list[_Verdict | None]]:
    """Whether each claim holds, or None if the words do not tell. Dates are taken out, and compared in code."""
    dated = [next(periods(claim, inquiry.today), None) for claim in claims]
    prompts, is_question = [], inquiry.form == "yes or no" and len(claims) == 1
    for claim, period, group in zip(claims, dated, read, strict=True):
        undated = re.sub(rf"\s*(?:\b(?:in|on) )?{re.escape(period.phrase)}", "", claim) if period else claim
        text = (_ASK if is_question else _ENTAIL).format(passage=as_text(group), claim=group[0].reworded(undated))
        prompts.append(Prompt([text], max_tokens=8, choices=("yes", "it", "no")))
    verdicts: list[_Verdict | None] = []
    for claim, period, source, reply in zip(claims, dated, sources, (yield "reader", prompts), strict=True):
        yield Step("read", claim, reply.text, [source.hit])
        word, chance = reply.text.casefold()[:2], reply.confidence or _UNSTATED_CONFIDENCE
        if word != "ye":
            verdicts.append(_Verdict(False, chance) if word == "no" and chance > _SURE_IN_TEXT else None)
        elif period and not _OPEN_ENDED.search(claim):
            told = time_of(models, claim, source.hit)
            verdicts.append(_Verdict(told.last >= period.first and period.last >= told.first, chance))
        else:
            verdicts.append(_Verdict(True, chance))
    return verdicts


def _in_picture(
    shown: ShownMedia, source: Passage, claims: Sequence[str], likeness: Vectors
) -> Work[tuple[int, _Verdict] | None]:
    """The claim that is most like the picture, and whether it holds there. Charts are left to OCR."""
    if likeness.max() < _SHOWN or (shown.match.media and len((shown.match.media.ocr or "").split()) > 15):
        return None
    claim = int(likeness.argmax())
    prompt = Prompt([shown.part, _LOOK.format(claim=claims[claim])], max_tokens=8, choices=("yes", "no"))
    [reply] = yield "captioner", [prompt]
    yield Step("look", claims[claim], reply.text, [source.hit])
    denial = chance_of("no", reply)
    holds = denial <= (_SURE_IN_PICTURE if len(claims) > 1 else 0.5)
    return None if reply.notes else (claim, _Verdict(holds, max(denial, 1 - denial)))
