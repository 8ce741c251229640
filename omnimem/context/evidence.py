"""Evidence for a prompt: what bears on the question, oldest first, with its dates and distances worked out."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import groupby

from omnimem.base.periods import periods
from omnimem.base.prompts import content_part, count_tokens, quote, shorten
from omnimem.base.times import distance, is_undated, last_day
from omnimem.base.types import Context, Hit, Profile, Record
from omnimem.context import snippets
from omnimem.context.media import ShownMedia, gather
from omnimem.context.relevance import Relevance, relevance
from omnimem.context.snippets import NOUNS, Snippet
from omnimem.protocols import Part
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_LEAST_VALUE = -4.5
_LEAST_TOKENS = 4
_OUTDATED_TOKENS, _NAME_TOKENS = 40, 20
_MOST_DATES = 3
_FOR_A_FILE = re.compile(
    r"(?i)\bfile ?names?\b|\bname of the (?:\w+ )?file\b"
    r"|\bwhich (?:\w+ )?(?:file|photo|picture|image|screenshot|video|recording)\b"
)


@dataclass(frozen=True)
class Limits:
    """How many tokens, pictures and clips the evidence may have. If it `is_sparing`, weak evidence gets no room."""

    tokens: int
    pictures: int = 0
    clips: int = 0
    is_sparing: bool = False


@dataclass(frozen=True)
class Evidence:
    """The hits that fit, in the order of their numbers in `text`, with the snippets and media shown of them."""

    hits: list[Hit]
    text: str
    snippets: list[Snippet]
    shown_media: list[ShownMedia]
    notes: list[str]

    def parts(self) -> list[Part]:
        """Return the text, then each picture or clip under a label."""
        return [*filter(None, [self.text]), *(part for shown in self.shown_media for part in shown.parts())]

    def relaid(self, lines: Sequence[tuple[str | None, str]], tokens: int) -> "Evidence":
        """Return it with these lines as its text, unless they lack one of its hits, or would hide a change."""
        marks = {None: ""} | {hit.record.id: f"[{number}] " for number, hit in enumerate(self.hits, start=1)}
        text = "\n".join(marks[id] + quote(line) for id, line in lines if id in marks)
        is_whole = self.hits and marks.keys() <= {None, *(id for id, _ in lines)}
        has_changed = any(fact.valid_to for hit in self.hits for fact in hit.facts)
        return replace(self, text=text) if is_whole and not has_changed and count_tokens(text) <= tokens else self

    def context(self, profile: Profile) -> Context:
        whole = replace(self, text="\n\n".join(filter(None, [profile.text, self.text])))
        return Context(self.hits, whole.text, [*map(content_part, whole.parts())], self.notes, profile.facts)


def assemble(
    tables: Tables,
    models: Models,
    decoder: DecodePool,
    question: str,
    hits: Sequence[Hit],
    today: date,
    limits: Limits,
    first: int = 1,
) -> Evidence:
    """Return the evidence for a question, which is empty if no hit bears on it. Numbering begins at `first`."""
    relevant = relevance(tables, models, question, hits)
    return select(
        tables, models, decoder, question, [] if relevant.is_unrelated else hits, today, limits, relevant, first
    )


def select(
    tables: Tables,
    models: Models,
    decoder: DecodePool,
    question: str,
    hits: Sequence[Hit],
    today: date,
    limits: Limits,
    relevant: Relevance,
    first: int = 1,
) -> Evidence:
    """Return the hits as `lay_out` does, with their pictures and clips."""
    laid = lay_out(tables, models, question, hits, today, limits, relevant, first)
    shown_media, notes = gather(tables.store, decoder, laid.hits, limits.pictures, limits.clips)
    return replace(laid, shown_media=shown_media, notes=notes)


def lay_out(
    tables: Tables,
    models: Models,
    question: str,
    hits: Sequence[Hit],
    today: date,
    limits: Limits,
    relevant: Relevance,
    first: int = 1,
) -> Evidence:
    """Return as much of the hits as fits the limits, preferring the sentences that bear most on the question."""
    keys = [tables.turns.key_of(hit.record.id) or 0 for hit in hits]
    layout = _Layout(hits, keys, relevant, today, first, asks_for_file(question))
    chosen = everything = snippets.cut(hits)
    if limits.is_sparing or snippets.size(everything) > limits.tokens or not layout.fits(everything, limits.tokens):
        ranked = snippets.ranked(models, tables.turns, question, hits, everything)
        least = max((one.value for one in ranked), default=0) + _LEAST_VALUE if limits.is_sparing else -math.inf
        chosen = _best(layout, everything, [one for one in ranked if one.value >= least], limits.tokens)
    kept = sorted({one.hit for one in chosen})
    shown = [replace(one, hit=kept.index(one.hit)) for one in chosen]
    return Evidence([hits[index] for index in kept], layout.text(chosen), shown, [], [])


def asks_for_file(question: str) -> bool:
    return bool(_FOR_A_FILE.search(question))


@dataclass(frozen=True)
class _Layout:
    """Writes snippets as dated, numbered lines.

    Users' text is quoted as JSON strings, so that none can pose as a heading or an instruction.
    """

    hits: Sequence[Hit]
    keys: Sequence[int]
    relevance: Relevance
    today: date
    first: int
    names_files: bool

    def fits(self, chosen: Sequence[Snippet], tokens: int) -> bool:
        return count_tokens(self.text(chosen)) <= tokens

    def text(self, chosen: Sequence[Snippet]) -> str:
        kept = sorted({one.hit for one in chosen})
        in_time = sorted(kept, key=lambda index: (self.hits[index].record.at, self.keys[index]))
        lines = []
        for heading, indexes in groupby(in_time, lambda index: self._heading(self.hits[index].record)):
            lines.append(f"\n{heading}")
            for index in indexes:
                own = sorted((one for one in chosen if one.hit == index), key=lambda one: one.position)
                lines.append(f"[{self.first + kept.index(index)}] " + "\n  ".join(self._lines(index, own)))
        return "\n".join(lines).lstrip()

    def _heading(self, record: Record) -> str:
        day = record.at.date()
        if is_undated(record):
            return f"Date unknown (file copied or saved {day})"
        return f"{day} ({day:%A}), {distance(day, self.today)}"

    def _lines(self, index: int, chosen: Sequence[Snippet]) -> Iterator[str]:
        hit, record, named = self.hits[index], self.hits[index].record, set[str]()
        speaker = quote(shorten(record.speaker, _NAME_TOKENS)) if record.speaker else ""
        if speaker and chosen[0].extract.label != "said":
            yield speaker
        for (extract, role), group in groupby(chosen, lambda one: (one.extract, one.role)):
            text = _joined([*group])
            if item := extract.media:
                is_named = self.names_files and item.id not in named
                name = f" (file {quote(shorten(item.name, _NAME_TOKENS))})" * is_named
                is_described = not named and item.modality != "audio" and self.relevance.is_described(hit)
                named.add(item.id)
                likeness = f"; this {NOUNS[item.modality]} looks like what the question describes" * is_described
                yield f"{extract.label}{name}: {quote(text)}{likeness}"
            elif extract.label == "said":
                said = text if not role or text.startswith(role) else f"{role}: … {text}"
                dates = "" if is_undated(record) else _resolved_dates(text, record.at.date())
                yield f"{speaker}{': ' * bool(speaker)}{quote(said)}{dates}"
            else:
                yield f"{extract.label}: {quote(text)}"
        for fact in hit.facts:
            if fact.valid_to:
                yield f"no longer true since {last_day(fact)}: {quote(shorten(fact.text, _OUTDATED_TOKENS))}"


def _best(layout: _Layout, everything: Sequence[Snippet], ranked: Sequence[Snippet], tokens: int) -> list[Snippet]:
    """Return the best snippets that fit. A turn with media keeps its opening words and its first file together."""
    chosen: dict[int, Snippet] = {}
    for one in ranked:
        own = [other for other in everything if other.hit == one.hit and layout.hits[one.hit].record.media]
        leads = [*own[:1], *[other for other in own if other.extract.media][:1]]
        for added in ([*leads, one], [one]):
            if layout.fits([*(larger := {other.position: other for other in added} | chosen).values()], tokens):
                chosen = larger
                break
        while not chosen and count_tokens(one.text) > _LEAST_TOKENS:
            one = replace(one, text=shorten(one.text, count_tokens(one.text) * 3 // 4))
            chosen = {one.position: one} if layout.fits([one], tokens) else {}
    return [*chosen.values()]


def _joined(chosen: Sequence[Snippet]) -> str:
    """Join snippets, with an ellipsis where something is left out between them."""
    gaps = (at and one.position > chosen[at - 1].position + 1 for at, one in enumerate(chosen))
    return "".join("… " * bool(is_gap) + one.text for one, is_gap in zip(chosen, gaps, strict=True)).strip()


def _resolved_dates(text: str, said_on: date) -> str:
    found = dict.fromkeys(f"{one.phrase.lower()} = {one}" for one in periods(text, said_on) if one.relative)
    return f" ({'; '.join([*found][:_MOST_DATES])})" if found else ""
