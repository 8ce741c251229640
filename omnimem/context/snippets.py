"""Cut the texts of hits into a few sentences each, and rank those by how much they bear on a question."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from omnimem.base.prompts import count_tokens
from omnimem.base.storage import Turns
from omnimem.base.types import Hit
from omnimem.context.extracts import Extract, extracts
from omnimem.recall.calibration import NO_RELATION
from omnimem.runtime.models import Models
from omnimem.sources.speakers import ROLE, is_assistant, is_personal

_EXTRACT_TOKENS = 800
_LEAST_CHARACTERS, _MOST_CHARACTERS = 110, 420
_SOME = f".{{1,{_MOST_CHARACTERS}}}"
_SENTENCE = re.compile(rf"{_SOME}?(?:(?<=\w\w[.!?])\s+|[。\uff01\uff1f]|\n+|\Z)|{_SOME}\s|{_SOME}", re.DOTALL)
_MOST_RANKED = 32
_RANK_VALUE, _ODDS_VALUE, _WORD_VALUE = 0.5, 0.4, 1.0
_REPLY_COST = (1.0, 5.0)
_REPLY_DISTANCE, _QUESTION_DISTANCE = 1.5, 3.0
_STEM_LETTERS = 5


@dataclass(frozen=True)
class Snippet:
    """The `position`th stretch of one extract of the hit at `hit`.

    Its `value` is in log-odds against the best, and its `odds` are the reranker's for its own words.
    """

    hit: int
    extract: Extract
    position: int
    role: str | None
    text: str
    value: float = 0.0
    odds: float = NO_RELATION


def cut(hits: Sequence[Hit]) -> list[Snippet]:
    """Return every snippet, in the order of the hits and of their texts."""
    found: list[Snippet] = []
    for index, hit in enumerate(hits):
        for extract in extracts(hit, _EXTRACT_TOKENS):
            before = "" if extract.media else hit.record.text.partition(extract.text[:80])[0]
            role = next(reversed(ROLE.findall(before)), None)
            for text in _stretches(extract.text):
                role = opening[1] if not extract.media and (opening := ROLE.match(text)) else role
                found.append(Snippet(index, extract, len(found), role, text))
    return found


def ranked(
    models: Models, turns: Turns, question: str, hits: Sequence[Hit], snippets: Sequence[Snippet]
) -> list[Snippet]:
    """Best first: by its hit's rank, by the reranker, and by the question's words that no better one has."""
    wanted = stems(question)
    shared = {one: wanted & stems(one.text) for one in snippets}
    priors = {one: _prior(question, hits, one) for one in snippets}
    likely = sorted(snippets, key=lambda one: -priors[one] - _WORD_VALUE * len(shared[one]))[:_MOST_RANKED]
    odds = {one: float(len(shared[one])) for one in likely}
    if likely and models.enabled("reranker"):
        scores = models.reranker.score([(question, one.text) for one in likely])
        odds = dict(zip(likely, scores, strict=True))
    # A hit's score has the reranker's verdict in it already, so that only parts snippets whose hits score alike.
    best = {hits[one.hit].score: odds[one] for one in sorted(likely, key=odds.__getitem__)}
    values = {one: priors[one] + _ODDS_VALUE * (odds[one] - best[hits[one.hit].score]) for one in likely}
    for question_end, reply in _exchanges(turns, hits, snippets):
        asked, replied = (values.get(one, -math.inf) for one in (question_end, reply))
        if not (is_personal(question) and is_assistant(hits[reply.hit].record.speaker)) and asked > replied:
            values[reply] = max(replied, asked - _REPLY_DISTANCE)
        elif replied > asked:
            values[question_end] = max(asked, replied - _QUESTION_DISTANCE)
    found: list[Snippet] = []
    while values:
        one = max(values, key=lambda one: round(values[one] + _WORD_VALUE * len(shared[one] & wanted), 3))
        value = values.pop(one) + _WORD_VALUE * len(shared[one] & wanted) * bool(found)
        found.append(replace(one, value=value, odds=odds.get(one, NO_RELATION)))
        wanted -= shared[one]
    return found


def _exchanges(turns: Turns, hits: Sequence[Hit], snippets: Sequence[Snippet]) -> Iterator[tuple[Snippet, Snippet]]:
    """A question at the end of one turn, and the beginning of the next: neither says much without the other."""
    spoken = [one for one in snippets if not one.extract.media]
    firsts = {turns.key_of(hits[one.hit].record.id): one for one in reversed(spoken)}
    for last in {one.hit: one for one in spoken}.values():
        key = turns.key_of(hits[last.hit].record.id)
        if key is not None and last.text.rstrip().endswith(("?", "\N{FULLWIDTH QUESTION MARK}")):
            reply = firsts.get(turns.neighbours(key, reach=1).get(1, -1))
            if reply and hits[reply.hit].record.speaker != hits[last.hit].record.speaker:
                yield last, reply


def _prior(question: str, hits: Sequence[Hit], one: Snippet) -> float:
    is_reply = is_assistant(one.role or hits[one.hit].record.speaker)
    share = hits[one.hit].score / max(hits[0].score, 1e-9)
    return _RANK_VALUE * math.log(max(share, 1e-9)) - (_REPLY_COST[is_personal(question)] if is_reply else 0)


def size(snippets: Sequence[Snippet]) -> int:
    return sum(count_tokens(one.text) for one in snippets)


def stems(text: str) -> set[str]:
    """The beginnings of its longer words, and its numbers."""
    return {word[:_STEM_LETTERS] for word in re.findall(r"\d+|[^\W\d_]{4,}", text.casefold())}


def _stretches(text: str) -> Iterator[str]:
    """Whole sentences, joined while they are short. Each keeps the space that follows it."""
    stretch = ""
    for sentence in _SENTENCE.findall(text):
        if stretch.strip() and (len(stretch) >= _LEAST_CHARACTERS or ROLE.match(sentence)):
            yield stretch
            stretch = ""
        stretch += sentence
    if stretch.strip():
        yield stretch
