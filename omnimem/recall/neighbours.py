"""Signals from where a turn stands: its neighbours, its conversation, its speaker and its date."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import timedelta
from itertools import islice

from omnimem.base.periods import periods
from omnimem.base.storage import Turns
from omnimem.recall.pool import Pool
from omnimem.sources.speakers import is_assistant, is_personal

_CENTRES = 20
_NEIGHBOURS = {1: "follows", -1: "precedes", 2: "follows by two", -2: "precedes by two"}
_ASKING = re.compile(r"[?\N{FULLWIDTH QUESTION MARK}][^?]{0,60}$")
_SECOND_HAND = -3.0
_TOLD_WITHIN = timedelta(days=10)


def admit_turns(pool: Pool, turns: Iterable[int]) -> None:
    """Bring in those of the turns that the view allows."""
    if strangers := sorted({*turns}.difference(pool.turns)):
        for channel in pool.channels:
            if not channel.by_keyword:
                pool.admit(channel.role, channel.look_up(replace(pool.view.scope, turns=strangers), len(strangers)))


def match_context(turns: Turns, pool: Pool, shares: Mapping[int, float]) -> None:
    """`shares` say how well each turn matches by itself. These signals replace any from an earlier call.

    Context counts for most around a turn that has no rivals.
    """
    total = sum(shares.values())
    pull = {turn: math.sqrt(share / total) for turn, share in shares.items()}
    for signal in (*_NEIGHBOURS.values(), "replies", "conversation"):
        pool.signals[signal] = {}
    near = set()
    for centre in turns.entries(islice(shares, _CENTRES)):
        for distance, turn in turns.neighbours(centre.key, reach=2).items():
            near.add(turn)
            pool.note(_NEIGHBOURS[distance], [(turn, pull[centre.key])])
            if distance == 1 and _ASKING.search(centre.record.text):
                pool.note("replies", [(turn, pull[centre.key])])
    admit_turns(pool, near)

    places = turns.places(pool.turns)
    best = {places[turn].conversation: value for turn, value in reversed(pull.items()) if turn in places}
    pool.note("conversation", ((turn, best.get(place.conversation, 0.0)) for turn, place in places.items()))
    pool.note("speaker", ((turn, 1.0) for turn, place in places.items() if place.speaker in pool.speakers))
    if is_personal(pool.question):
        pool.adjust("second hand", {turn: _SECOND_HAND for turn, one in places.items() if is_assistant(one.speaker)})
    for period in islice(periods(pool.question, pool.view.today), 1):
        soon = (turn for turn, place in places.items() if period.first <= place.day <= period.last + _TOLD_WITHIN)
        pool.note("in or soon after it", ((turn, 1.0) for turn in [*soon, *pool.signals["in the period"]]))
