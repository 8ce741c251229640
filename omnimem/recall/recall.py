"""Evidence for a question: search by its parts, add context, read the best, follow their links, and read again."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import islice

from more_itertools import chunked

from omnimem.base.storage import Scope, Turns
from omnimem.base.types import Hit
from omnimem.base.voices import is_other
from omnimem.recall.channels import Channel, keyword_channel, word_channels
from omnimem.recall.consolidated import apply_knowledge
from omnimem.recall.hits import passage, to_hits
from omnimem.recall.pool import OWN, Pool
from omnimem.recall.query import View
from omnimem.recall.signals import DEPTH, match_context, match_links, match_parts, match_repeats, match_time
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables
from omnimem.sources.speakers import named_speakers

_LEAST_READ, _MOST_READ = 12, 24  # in the first round, which is most of the cost. Later rounds read half as many.
_UNRELATED = -11.5  # in log-odds. Conversation scores far lower than the web text that rerankers learn on.
_BATCH_QUESTIONS = 64
_CLAUSE_END = re.compile(r"[,;:.?!]\s+")
_MIN_WORDS = 4
_WINDOW_WORDS = 8
_MAX_WINDOWS = 4
_MAX_CLAUSES = 4


def recall(
    tables: Tables, models: Models, questions: Sequence[str], k: int, view: View, consolidated: bool = True
) -> list[list[Hit]]:
    """Return each question's hits, each scored by its odds against the best.

    Unless `consolidated`, facts, tiers and feedback play no part.
    """
    return [
        to_hits(tables.turns, pool.candidates({*islice(pool.shares(), 2 * k)}), k, view.scope)
        for batch in chunked(questions, _BATCH_QUESTIONS)
        for pool in gather(tables, models, batch, k, view, consolidated)
    ]


def gather(
    tables: Tables, models: Models, questions: Sequence[str], k: int, view: View, consolidated: bool = False
) -> list[Pool]:
    """Return each question's pool, with every signal. All the questions share each model's batches."""
    depth, count = max(k, DEPTH), min(max(k, _LEAST_READ), _MOST_READ)
    read = partial(_read, models, tables.turns, count=count // 2)
    voices = {name: turns for name, turns in tables.voices.turns_by_speaker().items() if is_other(name)}
    speakers = [*tables.turns.speakers(), *voices]
    named = [named_speakers(speakers, question) for question in questions]
    pools = [Pool(question, who, view) for question, (who, _) in zip(questions, named, strict=True)]
    # A speaker's name draws a vector towards all that they ever said, so only the keywords keep it.
    channels = _channels_of_parts(tables, models, [rest for _, rest in named], view.scope)
    live = [(pool, groups) for pool, groups in zip(pools, channels, strict=True) if groups]
    for pool, groups in live:
        groups[0] = [keyword_channel(tables.segments, pool.question) if one.by_keyword else one for one in groups[0]]
        pool.channels = groups[0]
        pool.note("speaker", ((turn, 1.0) for name in pool.speakers for turn in voices.get(name, ())))
        match_parts(pool, groups, depth)
        match_time(pool, groups[0], depth)
        match_context(tables.turns, pool, pool.shares(OWN))
        match_repeats(tables.turns, pool)
    read(pools, count=count)
    for pool, groups in live:
        match_context(tables.turns, pool, pool.shares(OWN))
        if any(channel.by_keyword for channel in groups[0]):
            match_links(tables, pool)
        match_repeats(tables.turns, pool)
    read(pools)
    if consolidated:
        apply_knowledge(tables, models, [pool for pool, _ in live], k, read)
    return pools


def clauses(text: str) -> list[str]:
    """Return the stretches between punctuation marks. A short one stays with the next."""
    found, start = [], 0
    for end in _CLAUSE_END.finditer(text):
        if min(len(text[start : end.start()].split()), len(text[end.end() :].split())) >= _MIN_WORDS:
            found.append(text[start : end.start()])
            start = end.end()
    return [*found, text[start:]]


def windows(text: str) -> list[str]:
    """Return a few overlapping runs of words that cover a text. That needs no grammar, only spaces."""
    words = text.split()
    size = max(_WINDOW_WORDS, -(-2 * len(words) // (_MAX_WINDOWS + 1)))
    spare = len(words) - size
    if spare < _MIN_WORDS:
        return []
    steps = min(_MAX_WINDOWS - 1, -(-2 * spare // size))
    starts = [round(step * spare / steps) for step in range(steps + 1)]
    return [" ".join(words[start : start + size]) for start in starts]


def parts(question: str) -> list[str]:
    """Return the question and then its parts, so that each thing it describes is also looked for by itself."""
    spans = [*sorted(clauses(question), key=len)[-_MAX_CLAUSES:], *windows(question)]
    return list(dict.fromkeys([question, *(span for span in spans if span != question)]))


def _channels_of_parts(
    tables: Tables, models: Models, questions: Sequence[str], scope: Scope
) -> list[list[list[Channel]]]:
    """Return for each question its own channels, and then each part's. An empty one has none.

    Clauses that windows cover are looked for only among words: encoding one for pictures costs much and adds nothing.
    """
    spans = [
        (number, span, bool(windows(question)) and span not in (question, *windows(question)))
        for number, question in enumerate(questions)
        for span in (parts(question) if question.strip() else ())
    ]
    channels = {
        is_covered: iter(word_channels(tables, models, [span for _, span, it in spans if it == is_covered], among))
        for is_covered, among in ((False, scope), (True, Scope(modalities=["text"])))
    }
    found: list[list[list[Channel]]] = [[] for _ in questions]
    for number, _, is_covered in spans:
        found[number].append(next(channels[is_covered]))
    return found


def _read(models: Models, turns: Turns, pools: Sequence[Pool], count: int) -> None:
    """Let a cross-encoder read the best turns that it has not read yet.

    Its verdict only ever adds: it cannot see pictures, so it must not count against them.
    """
    if not models.enabled("reranker"):
        return
    wanted = []
    for pool in pools:
        unread = {*islice((turn for turn in pool.shares() if turn not in pool.signals["read"]), count)}
        for candidate in pool.candidates(unread):
            for hit in to_hits(turns, [candidate], 1, pool.view.scope):
                if text := passage(hit):
                    wanted.append((pool, candidate.turn, text))
    if not wanted:
        return
    verdicts = models.reranker.score([(pool.question, text) for pool, _, text in wanted])
    for (pool, turn, _), odds in zip(wanted, verdicts, strict=True):
        pool.note("read", [(turn, (odds - _UNRELATED) / 10)])
        pool.note("read as related", [(turn, min(1.0, (odds - _UNRELATED) / 3))])
