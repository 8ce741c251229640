"""Evidence for a question: search by its parts, add context, read the best, follow their links, and read again."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

from omnimem.base.storage import Turns
from omnimem.base.types import Hit
from omnimem.recall.channels import keyword_channel, word_channels
from omnimem.recall.consolidated import consult
from omnimem.recall.direct import DEPTH, match_parts, match_time
from omnimem.recall.hops import follow
from omnimem.recall.neighbours import match_context
from omnimem.recall.parts import parts
from omnimem.recall.pool import Pool
from omnimem.recall.query import View
from omnimem.recall.search import passage, to_hits
from omnimem.recall.weights import OWN
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables
from omnimem.sources.speakers import named_speakers

_READ_FIRST, _READ_LATER = 24, 12
_UNRELATED = -11.5  # in log-odds. Conversation scores far lower than the web text that rerankers learn on.
_BATCH_QUESTIONS = 64


def recall(
    tables: Tables, models: Models, questions: Sequence[str], k: int, view: View, consolidated: bool = True
) -> list[list[Hit]]:
    """A hit's score is its odds against the best hit. Unless `consolidated`, only turns are looked at."""
    batches = (questions[start : start + _BATCH_QUESTIONS] for start in range(0, len(questions), _BATCH_QUESTIONS))
    return [
        to_hits(tables.turns, pool.candidates({*islice(pool.shares(), 2 * k)}), k, view.scope)
        for batch in batches
        for pool in gather(tables, models, batch, k, view, consolidated)
    ]


def gather(
    tables: Tables, models: Models, questions: Sequence[str], k: int, view: View, consolidated: bool = False
) -> list[Pool]:
    """Every signal for each question. All the questions share each model's batches."""
    depth = max(k, DEPTH)
    speakers = tables.turns.speakers()
    named = [named_speakers(speakers, question) for question in questions]
    pools = [Pool(question, who, view) for question, (who, _) in zip(questions, named, strict=True)]
    # A speaker's name draws a vector towards all that they ever said, so only the keywords keep it.
    spans = [parts(rest) if rest.strip() else [] for _, rest in named]
    channels = iter(word_channels(tables, models, [span for group in spans for span in group], view.scope))
    live = [(pool, [next(channels) for _ in group]) for pool, group in zip(pools, spans, strict=True) if group]
    for pool, groups in live:
        groups[0] = [keyword_channel(tables.segments, pool.question) if one.by_keyword else one for one in groups[0]]
        pool.channels = groups[0]
        match_parts(pool, groups, depth)
        match_time(pool, groups[0], depth)
        match_context(tables.turns, pool, pool.shares(OWN))
    _read(models, tables.turns, pools, _READ_FIRST)
    for pool, groups in live:
        match_context(tables.turns, pool, pool.shares(OWN))
        if any(channel.by_keyword for channel in groups[0]):
            follow(tables, pool)
    _read(models, tables.turns, pools, _READ_LATER)
    if consolidated:
        consult(
            tables,
            models,
            [pool for pool, _ in live],
            k,
            partial(_read, models, tables.turns, count=_READ_LATER),
        )
    return pools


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
