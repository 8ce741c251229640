"""Check a chat model's reply against the evidence that it cites, with the embedded reader.

A large model infers much that the reader cannot follow. So a reply is confirmed, refuted, or else left unchecked.
"""

import re
from dataclasses import replace

from omnimem.answer.confidence import confidence
from omnimem.answer.embedded import inquiry_of
from omnimem.answer.findings import read_each
from omnimem.answer.inquiry import Proposal
from omnimem.answer.passages import passages, statements
from omnimem.answer.proposals import NAMING, read
from omnimem.answer.question import Question
from omnimem.answer.rivals import weighed
from omnimem.answer.spelling import is_invented, overlap
from omnimem.answer.steps import Work
from omnimem.base.question_forms import form_of
from omnimem.base.types import Step
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_ENGLISH = re.compile(r"(?i)\b(?:wh(?:at|ich|ere|en|o|om|ose)|how)\b")
_TOKENS, _MOST_READ, _MOST_WORDS = 480, 2, 12
_FILLERS = "a an the is are was were in on at to of it you your he his she her they their"
_REFUTED, _CONFIRMED = 0.9, 0.5


def checked(
    tables: Tables, models: Models, decoder: DecodePool, question: Question, reply: Proposal, known: str | None
) -> Work[Proposal]:
    """`known` has all the words that the model was given, or is None if it also saw or heard something."""
    if known is not None and NAMING.search(question.text) and is_invented(reply.text, known):
        return replace(reply, fault="the evidence has no such name")
    is_plain = form_of(question.text) in ("fact", "number", "span") and len(reply.text.split()) <= _MOST_WORDS
    if not (is_plain and models.enabled("reader") and _ENGLISH.search(question.text)):
        return reply
    cited = [replace(hit, score=1.0) for hit, _ in reply.sources]
    inquiry = inquiry_of(tables, models, replace(question, hits=cited))
    if not (found := passages(tables, models, decoder, inquiry, cited, _TOKENS)):
        return reply
    [whole] = yield from read(inquiry.topic, [found])
    yield Step("read", inquiry.question, found[0].restored(whole.text), [one.hit for one in found])
    if not (whole.is_quoted and overlap(found[0].restored(whole.text), reply.text.rstrip("."))):
        return reply
    holding = [one for one in statements(found) if whole.text.casefold() in one.words.casefold()]
    findings = yield from read_each(models, inquiry, holding[:_MOST_READ])
    if len(cited) == 1 and min([whole.doubt, *(one.reading.doubt for one in findings)]) > _REFUTED:
        return replace(reply, fault="its evidence is about someone or something else")
    if not _words(reply.text) <= _words(f"{question.text} {found[0].restored(whole.text)} {_FILLERS}"):
        return reply
    own = next(weighed(tables.store, inquiry, whole, found, findings))
    return replace(reply, signs=own.signs) if (confidence(own) or 0) >= _CONFIRMED else reply


def _words(text: str) -> set[str]:
    return {word[:4] for word in re.findall(r"\w+", text.casefold())}
