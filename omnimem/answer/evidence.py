"""Evidence, dated and numbered, ready for a prompt."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import time

from omnimem.answer.exhibits import Exhibit, gather
from omnimem.answer.extracts import NOUNS, Extract, count_tokens, extracts, shorten
from omnimem.content import content_part
from omnimem.ingest.describe import middle
from omnimem.periods import periods
from omnimem.protocols import Part, Picture
from omnimem.times import clock
from omnimem.types import Context, Hit, Record
from omnimem.workspace import Workspace

_MIN_EXTRACT_TOKENS = 8
_OUTDATED_TOKENS = 40
_MIN_HIT_TOKENS = 320  # a whole passage of the text encoder


@dataclass(frozen=True)
class Evidence:
    """The hits that fit a budget: as one text, as each hit's extracts, and the media to show."""

    hits: list[Hit]
    text: str
    extracts: list[list[Extract]]
    exhibits: list[Exhibit]
    notes: list[str]

    def parts(self) -> list[Part]:
        """The text, then each exhibit under a label."""
        parts: list[Part] = [self.text] if self.text else []
        for exhibit in self.exhibits:
            match = exhibit.match
            assert match.media is not None
            second = middle(match.start, match.end) if isinstance(exhibit.part, Picture) else match.start
            when = "" if second is None else f", at {clock(second)}"
            parts += [f"From the {NOUNS[match.media.modality]} of [{exhibit.index + 1}]{when}:", exhibit.part]
        return parts

    def context(self) -> Context:
        return Context(self.hits, self.text, [content_part(part) for part in self.parts()], self.notes)


def assemble(workspace: Workspace, hits: Sequence[Hit], max_tokens: int, max_media: int, clips: int = 0) -> Evidence:
    """Take hits, best first, while they fit. No one hit may use up the budget of all."""
    blocks: list[str] = []
    kept: list[list[Extract]] = []
    room = max_tokens
    for number, hit in enumerate(hits, start=1):
        block, shown = _block(number, hit, min(room, max(_MIN_HIT_TOKENS, max_tokens // 4)))
        if not shown:
            break
        blocks.append(block)
        kept.append(shown)
        room -= count_tokens(block + "\n\n")
    hits = list(hits[: len(blocks)])
    exhibits, notes = gather(workspace, hits, max_media, clips)
    return Evidence(hits, "\n\n".join(blocks), kept, exhibits, notes)


def _block(number: int, hit: Hit, tokens: int) -> tuple[str, list[Extract]]:
    """Users' text is quoted as JSON strings, so that none can pose as a heading or an instruction."""
    lines, shown = [f"[{number}] {_heading(hit.record)}"], []
    for extract in extracts(hit, tokens):
        dates = "" if extract.media or extract.author else _resolved_dates(extract.text, hit.record)
        room = tokens - count_tokens("\n".join([*lines, f'{extract.label}: ""{dates}']))
        if room < _MIN_EXTRACT_TOKENS:
            break
        text = shorten(extract.text, room)
        while count_tokens(quote(text)) > room:  # escapes make it longer
            text = shorten(text, count_tokens(text) * 9 // 10)
        lines.append(f"{extract.label}: {quote(text)}{dates}")
        shown.append(replace(extract, text=text))
    for fact in hit.facts if shown else ():
        if fact.valid_to:
            line = f"no longer true since {fact.valid_to.date()}: {quote(shorten(fact.text, _OUTDATED_TOKENS))}"
            lines += [line] * (count_tokens("\n".join([*lines, line])) <= tokens)
    return "\n".join(lines), shown


def _heading(record: Record) -> str:
    hour = "" if record.at.time() == time() else f" {record.at:%H:%M}"
    speaker = f", {quote(record.speaker)}" if record.speaker else ""
    return f"{record.at.date()}{hour} ({record.at:%A}){speaker}"


def _resolved_dates(text: str, record: Record) -> str:
    found = dict.fromkeys(f"{one.phrase.lower()} = {one}" for one in periods(text, record.at.date()) if one.relative)
    return f" ({'; '.join(list(found)[:3])})" if found else ""


def quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
