"""The people, places and organisations that facts name, with the spellings of each joined."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from omnimem.base.knowledge_storage import Knowledge

_TITLE = re.compile(r"(?i)^(?:the|dr|mr|mrs|ms|prof)\.? ")
_ABOUT = re.compile(r"(?i)\b(?:tell me |what do (?:you|I|we) know )?(?:everything|all|anything|facts)? ?about\b")
_LEAST_LETTERS = 3


@dataclass(frozen=True)
class Entity:
    """A person, place or thing. `name` is its fullest spelling."""

    name: str
    kind: str
    spellings: Sequence[str]


def entities(knowledge: Knowledge) -> list[Entity]:
    """Return every entity. "Maya" and "Dr Chen" join "Maya Chen", unless another could be meant."""
    counts = knowledge.names()
    spelt: defaultdict[str, list[str]] = defaultdict(list)
    for name in counts:
        spelt[_TITLE.sub("", name.casefold())].append(name)
    kinds = {key: _kind([counts[name] for name in names]) for key, names in spelt.items()}
    speakers = {key for key, names in spelt.items() if any("speaker" in counts[name] for name in names)}
    fuller: defaultdict[str, set[str]] = defaultdict(set)
    for key in (key for key, kind in kinds.items() if kind == "person" and key.split()):
        first, *others = key.split()
        shorter = [first[:length] for length in range(_LEAST_LETTERS, len(first))] if key in speakers else []
        for part in [*shorter, *([first, others[-1]] if others else [])]:
            fuller[part].add(key)
    joined: defaultdict[str, list[str]] = defaultdict(list)
    for key, names in spelt.items():
        is_short = len(fuller.get(key, ())) == 1 and kinds[key] == "person" and (key not in speakers)
        joined[min(fuller[key]) if is_short else key] += names
    return [
        Entity(max(spelt[key], key=lambda name: sum(counts[name].values())), kinds[key], joined[key]) for key in joined
    ]


def named_in(known: Sequence[Entity], query: str) -> tuple[list[Entity], str]:
    """Return the entities that a query names, a person also by their first name, and the rest of the query."""
    named, rest, folded = [], query, query.casefold()
    for entity in known:
        firsts = _TITLE.sub("", entity.name).split()[:1] if entity.kind == "person" else []
        spellings = sorted({*entity.spellings, *firsts}, key=len, reverse=True)
        if entity.kind != "other" and any(one.casefold() in folded for one in spellings if one.strip()):
            name = re.compile(rf"(?i)(?<!\w)(?:{'|'.join(map(re.escape, spellings))})(?:['\u2019]s)?(?!\w)")
            named += [entity] if name.search(query) else []
            rest = name.sub("", rest)
    rest = " ".join(_ABOUT.sub("", rest).split()) if named else query
    return named, rest if re.search(r"\w", rest) or not named else ""


def _kind(counts: Sequence[dict[str, int]]) -> str:
    votes = sum(map(Counter, counts), Counter[str]())
    return "person" if "speaker" in votes else min(votes, key=lambda kind: (-votes[kind], kind))
