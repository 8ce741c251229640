"""Evidence as plain prose, which small readers follow better than numbered and quoted lines."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from itertools import groupby

from omnimem.answer.inquiry import Inquiry
from omnimem.base.captions import TAG_MARK
from omnimem.base.grammar import FIRST_PERSON, REQUEST, STAND_INS, in_third_person, stand_in
from omnimem.base.types import Hit
from omnimem.context.evidence import Limits, select
from omnimem.context.extracts import NOUNS
from omnimem.context.snippets import Snippet
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables
from omnimem.sources.speakers import is_assistant, label_length, unmarked

_AS_YOU = {"'s": "your", " is": "you are", " has": "you have", " was": "you were", None: "you"}
_WHO_REPLIED = re.compile(r"(?<=\bdid )you\b|\byou(?= (?:\w+ed|said|told|gave|wrote|made)\b)")
_TAGS = re.compile(r"\(The \w+ is of: [^()]*\)")


@dataclass(frozen=True)
class Passage:
    """What bears on a question of one hit, with who said it. `key` is its place in the history.

    `said` has the words as they were, `odds` are the reranker's for them, and `parts` are its snippets by themselves.

    The reader doubts what it is told in the first person, so whoever asks as "I" gets a name: `asker`.
    """

    hit: Hit
    key: int
    text: str
    asker: str | None
    said: str
    odds: float
    parts: Sequence["Passage"] = ()

    def reworded(self, question: str) -> str:
        question = _WHO_REPLIED.sub("the assistant", question)
        return in_third_person(question, self.asker) if self.asker else question

    def restored(self, reply: str) -> str:
        """Without a name that only stood in for the asker's."""
        if not self.asker or self.asker == self.hit.record.speaker or self.asker not in STAND_INS:
            return reply
        return re.sub(rf"\b{self.asker}('s| is| has| was)?\b", lambda found: _AS_YOU[found[1]], reply)

    @property
    def day(self) -> date:
        return self.hit.record.at.date()

    @property
    def words(self) -> str:
        """Without the tags of its pictures, which are guesses."""
        return _TAGS.sub("", self.text)

    def __str__(self) -> str:
        return f"On {spoken(self.day)}, {self.text}"


def passages(
    tables: Tables, models: Models, decoder: DecodePool, inquiry: Inquiry, hits: Sequence[Hit], tokens: int
) -> list[Passage]:
    """Best first. Only the sentences that matter most are kept: reading is most of what an answer costs."""
    limits = Limits(min(tokens, models.config.answer.max_tokens), is_sparing=True)
    evidence = select(tables, models, decoder, inquiry.topic, hits, inquiry.today, limits, inquiry.relevance)
    found, asker = [], _asker(inquiry)
    for index, hit in enumerate(evidence.hits):
        own = sorted((one for one in evidence.snippets if one.hit == index), key=lambda one: one.position)
        made = partial(_passage, inquiry.topic, asker, hit, tables.turns.key_of(hit.record.id) or 0)
        stated = (replace(one, text=REQUEST.sub("", one.text).strip() or one.text) for one in own)
        found.append(replace(made(own), parts=[] if hit.record.media else [made([one]) for one in stated]))
    return found


def statements(found: Sequence[Passage]) -> list[Passage]:
    """Their snippets one by one, less what those ask. A turn with media stays whole: its words say whose those are."""
    return [part for one in found for part in one.parts or [one]]


def joined(found: Sequence[Passage]) -> str:
    """In the order in which they were said, so that a reply follows what it replies to."""
    return "\n".join(map(str, sorted(found, key=lambda one: (one.hit.record.at, one.key))))


def spoken(day: date) -> str:
    return f"{day.day} {day:%B %Y}"


def _passage(question: str, asker: str | None, hit: Hit, key: int, snippets: Sequence[Snippet]) -> Passage:
    text = " ".join(" ".join(_sentences(question, asker, hit, snippets)).split())
    said = " ".join(one.text.strip() for one in snippets)
    return Passage(hit, key, text, asker, said, max(one.odds for one in snippets))


def _asker(inquiry: Inquiry) -> str | None:
    """None if the question has no "I", or if that could be any of several speakers."""
    speakers = {hit.record.speaker or "user" for hit in inquiry.hits if not is_assistant(hit.record.speaker)}
    if not FIRST_PERSON.search(inquiry.topic) or len(speakers) > 1:
        return None
    if speakers - {"user", "User"}:
        return speakers.pop()
    said = (text for hit in inquiry.hits for text in (hit.record.text, *(one.text for one in hit.matches)))
    return stand_in([inquiry.topic, *said])


def _sentences(question: str, asker: str | None, hit: Hit, snippets: Sequence[Snippet]) -> Iterator[str]:
    """A reader gives one person's "I" to anyone, so it becomes their name, unless it may be the asker's."""
    last, may_be_anyone = None, not asker and FIRST_PERSON.search(question)
    for (extract, role), group in groupby(snippets, lambda one: (one.extract, one.role)):
        text = " ".join(one.text for one in group)
        name = (extract.author.name or "Someone else") if extract.author else role or hit.record.speaker or "user"
        name = (
            name if extract.author else {"user": asker or "I", "assistant": "The assistant"}.get(name.casefold(), name)
        )
        if name != last:
            yield f"{name} said:" if extract.media is None else f"{name} sent this."
        last = name
        if extract.media and text.startswith(TAG_MARK):
            yield f"(The {NOUNS[extract.media.modality]} is of: {text.removeprefix(TAG_MARK).split(' / ')[0]}.)"
        elif extract.media or not (extract.author or extract.label == "said"):
            yield f"The {extract.label}: {text}"
        elif name == "I" or (may_be_anyone and not extract.author and name != "The assistant"):
            yield unmarked(text)
        else:
            yield in_third_person(unmarked(text[label_length(text) :]), name)
