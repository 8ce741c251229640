"""Collect the signals for a pool: from turns' own rows, from their neighbours, and from a second search."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import islice

from omnimem.base.periods import periods
from omnimem.base.storage import Scored, Segments, Turns
from omnimem.recall.channels import Channel
from omnimem.recall.pool import Pool, admit_turns
from omnimem.runtime.tables import Tables
from omnimem.sources.speakers import CALENDAR, is_assistant, is_personal

DEPTH = 60
_CENTRES = 20
_NEIGHBOURS = {1: "follows", -1: "precedes", 2: "follows by two", -2: "precedes by two"}
_ASKING = re.compile(r"[?\N{FULLWIDTH QUESTION MARK}][^?]{0,60}$")
_SECOND_HAND, _REPEAT = -3.0, -10.0
_TOLD_WITHIN = timedelta(days=10)
_WORD = re.compile(r"[^\W\d_]{3,}")
_SEEDS = 8
_LEAST_TRUST = 0.2  # a seed costs two searches, and one far behind the best lifts no turn into the results
_SEED_CHARACTERS = 600
_BY_NAME, _BY_WORDS = 80, 20
_LINK_SCORE = 0.01  # a linked row says nothing of the question, so any other match comes before it


def above_chance(found: Scored, depth: int = DEPTH) -> Scored:
    """Return the evidence beyond that of the last turn fetched, so that a query near everything finds little."""
    best = {segment.turn: evidence for segment, evidence in reversed(found)}
    chance = sorted(best.values())[-depth] if len(best) >= depth else 0.0
    return [(segment, evidence - max(0.0, chance)) for segment, evidence in found if evidence > max(0.0, chance)]


def match_parts(pool: Pool, parts: Sequence[Sequence[Channel]], depth: int) -> None:
    """Note how well each turn matches the question, and the part of it that it matches best.

    `parts` has the channels of the whole question, then those of each part. So each part gets its share of the places.
    """
    for index, channels in enumerate(parts):
        for channel in channels:
            found = channel.look_up(pool.view.scope, depth)
            pool.admit(channel.role, [one for one in found if one[1] > 0])
            for segment, evidence in above_chance(found, depth):
                kind = _kind(channel, in_media=segment.is_perceived)
                for signal in (f"{kind} of a part", kind)[: 1 if index else 2]:
                    pool.note(signal, [(segment.turn, channel.trust * evidence)])


def match_time(pool: Pool, channels: Sequence[Channel], depth: int) -> None:
    """Add and note the turns that were said in or about a period that the question names."""
    for period in list(periods(pool.question, pool.view.today))[:2]:
        scope = replace(pool.view.scope, during=(period.first, period.last))
        found = [(channel.role, channel.look_up(scope, depth)) for channel in channels]
        only_the_date = all(evidence <= 0 for _, rows in found for _, evidence in rows)  # "What did I do in March?"
        for role, rows in found:
            rows = [one for one in rows if one[1] > 0 or only_the_date]
            pool.admit(role, rows)
            pool.note("in the period", ((one.turn, 1.0) for one, _ in rows))


def match_repeats(turns: Turns, pool: Pool) -> None:
    """Lower all occurrences of an event but one, so that they leave room for other evidence.

    That one is in the period asked about, or else nearest to today.
    """
    contexts = sorted(pool.contexts(turns).items())
    events = {turn: one for turn, one in contexts if str(one.conversation).startswith(f"{CALENDAR}-")}
    order = sorted(
        events, key=lambda turn: (turn in pool.signals["in the period"], -abs(events[turn].day - pool.view.today))
    )
    kept = {events[turn].conversation: turn for turn in order}
    pool.adjust("repeat", {turn: _REPEAT * (kept[one.conversation] != turn) for turn, one in events.items()})


def match_context(turns: Turns, pool: Pool, shares: Mapping[int, float]) -> None:
    """Note each turn's neighbours, conversation, speaker and date, in place of the signals of an earlier call.

    `shares` say how well each turn matches by itself. Context counts for most around a turn that has no rivals.
    """
    total = sum(shares.values())
    pull = {turn: math.sqrt(share / total) for turn, share in shares.items()}
    for signal in (*_NEIGHBOURS.values(), "replies", "conversation"):
        pool.signals[signal] = {}
    near = set()
    for centre, text in turns.texts(islice(shares, _CENTRES)).items():
        for distance, turn in turns.neighbours(centre, reach=2).items():
            near.add(turn)
            pool.note(_NEIGHBOURS[distance], [(turn, pull[centre])])
            if distance == 1 and _ASKING.search(text):
                pool.note("replies", [(turn, pull[centre])])
    admit_turns(pool, near)

    contexts = pool.contexts(turns)
    best = {contexts[turn].conversation: value for turn, value in reversed(pull.items()) if turn in contexts}
    pool.note("conversation", ((turn, best.get(context.conversation, 0.0)) for turn, context in contexts.items()))
    pool.note("speaker", ((turn, 1.0) for turn, context in contexts.items() if context.speaker in pool.speakers))
    if is_personal(pool.question):
        pool.adjust("second hand", {turn: _SECOND_HAND for turn, one in contexts.items() if is_assistant(one.speaker)})
    for period in islice(periods(pool.question, pool.view.today), 1):
        soon = (turn for turn, context in contexts.items() if period.first <= context.day <= period.last + _TOLD_WITHIN)
        pool.note("in or soon after it", ((turn, 1.0) for turn in [*soon, *pool.signals["in the period"]]))


def match_links(tables: Tables, pool: Pool) -> None:
    """Add and note the turns that share names or words with the best. A rare name links more than a common one."""
    shares = pool.shares()
    total = sum(shares.values())
    speakers = {turn: one.speaker for turn, one in pool.contexts(tables.turns).items()}
    for seed, text in tables.turns.texts(islice(shares, _SEEDS)).items():
        if (trust := math.sqrt(shares[seed] / total)) < _LEAST_TRUST:
            break
        words = next((one.text for one in pool.segments({seed}).get(seed, ()) if not one.file), text)[:_SEED_CHARACTERS]

        capitalised = sorted({word for word in _WORD.findall(words) if word[0].isupper()} - {speakers.get(seed)})
        found = _search(tables.segments, pool, " ".join(capitalised), _BY_NAME, seed)
        for turns in _turns_by_name(capitalised, found):
            pool.admit("text", [(segment, _LINK_SCORE) for segment, _ in found if segment.turn in turns])
            pool.note("shares a name", ((turn, trust / math.sqrt(1 + len(turns))) for turn in turns))

        found = above_chance(_search(tables.segments, pool, words, _BY_WORDS + 1, seed), _BY_WORDS)
        pool.admit("text", [(segment, _LINK_SCORE) for segment, _ in found])
        pool.note("shares words", ((segment.turn, trust * math.sqrt(evidence)) for segment, evidence in found))
    for best in islice(shares, 1):  # it gains as much as any, or what it leads to would outrank it
        for signal in ("shares a name", "shares words"):
            pool.note(signal, [(best, max(pool.signals[signal].values(), default=0.0))])


def _kind(channel: Channel, in_media: bool) -> str:
    if channel.role != "text":
        return "perception"
    return ("keywords" if channel.by_keyword else "meaning") + (" in media" if in_media else "")


def _search(segments: Segments, pool: Pool, words: str, turns: int, seed: int) -> Scored:
    return [one for one in segments.keyword(words, pool.view.scope, turns) if one[0].turn != seed]


def _turns_by_name(capitalised: Collection[str], found: Scored) -> list[set[int]]:
    """Return the turns that have each name: a word that is always capitalised. Caseless scripts have none."""
    spellings = {*capitalised, *map(str.lower, capitalised)}
    bearers: defaultdict[str, set[int]] = defaultdict(set)
    for segment, _ in found:
        for word in spellings.intersection(_WORD.findall(segment.text)):
            bearers[word].add(segment.turn)
    return [bearers[name] for name in capitalised if name in bearers and name.lower() not in bearers]
