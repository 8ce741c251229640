"""Signals from a turn's own rows: how they match a question, its parts and the time that it names."""

from collections.abc import Sequence
from dataclasses import replace

from omnimem.base.periods import periods
from omnimem.base.storage import Scored
from omnimem.recall.channels import Channel
from omnimem.recall.pool import Pool

DEPTH = 60


def above_chance(found: Scored, depth: int = DEPTH) -> Scored:
    """Evidence beyond that of the last turn fetched, so that a query which is near everything finds little."""
    best = {segment.turn: evidence for segment, evidence in reversed(found)}
    chance = sorted(best.values())[-depth] if len(best) >= depth else 0.0
    return [(segment, evidence - max(0.0, chance)) for segment, evidence in found if evidence > max(0.0, chance)]


def match_parts(pool: Pool, parts: Sequence[Sequence[Channel]], depth: int) -> None:
    """`parts` has the channels of the whole question, then those of each part.

    A turn is judged by the part that it matches best, which gives each part its share of the places.
    """
    for index, channels in enumerate(parts):
        for channel in channels:
            found = channel.look_up(pool.view.scope, depth)
            pool.admit(channel.role, [one for one in found if one[1] > 0])
            for segment, evidence in above_chance(found, depth):
                kind = _kind(channel, in_media=segment.file is not None)
                for signal in (f"{kind} of a part", kind)[: 1 if index else 2]:
                    pool.note(signal, [(segment.turn, evidence)])


def match_time(pool: Pool, channels: Sequence[Channel], depth: int) -> None:
    """A question that names a time also looks there alone, at what was said then or about then."""
    for period in list(periods(pool.question, pool.view.today))[:2]:
        scope = replace(pool.view.scope, during=(period.first, period.last))
        found = [(channel.role, channel.look_up(scope, depth)) for channel in channels]
        only_the_date = all(evidence <= 0 for _, rows in found for _, evidence in rows)  # "What did I do in March?"
        for role, rows in found:
            rows = [one for one in rows if one[1] > 0 or only_the_date]
            pool.admit(role, rows)
            pool.note("in the period", ((one.turn, 1.0) for one, _ in rows))


def _kind(channel: Channel, in_media: bool) -> str:
    if channel.role != "text":
        return "perception"
    return ("keywords" if channel.by_keyword else "meaning") + (" in media" if in_media else "")
