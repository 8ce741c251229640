"""What the small reader is given: the question, and evidence as plain prose, which it follows better than quotes."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from itertools import groupby

from omnimem.base.files import TAG_MARK
from omnimem.base.grammar import FIRST_PERSON, REQUEST, STAND_INS, in_third_person, stand_in, to_addressee
from omnimem.base.question_forms import Form
from omnimem.base.storage import Turns
from omnimem.base.times import UNKNOWN_DAY, is_undated
from omnimem.base.types import Hit
from omnimem.base.voices import is_other
from omnimem.context.evidence import Limits, select
from omnimem.context.relevance import Relevance
from omnimem.context.snippets import NOUNS, Snippet
from omnimem.ingest.publish import each_entry
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables
from omnimem.sources.speakers import MAIL, is_received, label_length, possible_askers, role_of, unmarked

_AS_YOU = {"'s": "your", " is": "you are", " has": "you have", " was": "you were", None: "you"}
_WHO_REPLIED = re.compile(r"(?<=\bdid )you\b|\byou(?= (?:\w+ed|said|told|gave|wrote|made)\b)")
_LINE_END = re.compile(r"(?<=\w)\n")  # of a heading or a field, which would run into the next
_MAILS_LOOKED_AT = 200
_TAGS = re.compile(r"\(The \w+ is of: [^()]*\)")


@dataclass(frozen=True)
class Inquiry:
    """A question with all that is known of it before a model reads.

    `topic` is the question with the words that it refers to. `outdated` has what the best hit is known to replace.
    `room` scales how much is read.
    """

    question: str
    topic: str
    today: date
    hits: Sequence[Hit]
    form: Form
    relevance: Relevance
    outdated: Sequence[Hit] = ()
    search: Callable[[str], Sequence[Hit]] | None = None
    room: float = 1.0

    def reworded(self, question: str) -> "Inquiry":
        return replace(self, question=question, topic=self.topic.removesuffix(self.question) + question)

    def share(self, hit: Hit) -> float:
        """A hit's score against the best one's."""
        return min(1.0, max(hit.score, 1e-9) / max(self.hits[0].score, 1e-9))

    @property
    def text_relevance(self) -> float:
        """From -1 to 1, how much the best hits' words bear on the question."""
        return min(1.0, max(-1.0, self.relevance.odds / 8))

    def media_relevance(self, hit: Hit) -> float:
        """From 0 to 1.5, how well the question describes a hit's pictures or sound."""
        return min(3.0, self.relevance.perceived.get(hit.record.id, 0.0)) / 2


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
        return f"On {UNKNOWN_DAY if is_undated(self.hit.record) else format_day(self.day)}, {self.text}"


def passages(
    tables: Tables, models: Models, decoder: DecodePool, inquiry: Inquiry, hits: Sequence[Hit], tokens: int
) -> list[Passage]:
    """Return a passage for each hit, best first, of its most relevant sentences: reading is most of the cost."""
    limits = Limits(min(round(tokens * inquiry.room), models.config.answer.max_tokens), is_sparing=True)
    evidence = select(tables, models, decoder, inquiry.topic, hits, inquiry.today, limits, inquiry.relevance)
    found, asker = [], _asker(tables.turns, inquiry)
    for index, hit in enumerate(evidence.hits):
        own = sorted((one for one in evidence.snippets if one.hit == index), key=lambda one: one.position)
        made = partial(_passage, inquiry.topic, asker, hit, tables.turns.key_of(hit.record.id) or 0)
        found.append(replace(made(own), parts=[*map(made, _parts(hit, own))]))
    return found


def _parts(hit: Hit, own: Sequence[Snippet]) -> list[list[Snippet]]:
    """Return the snippets that can be read by themselves: each of a turn's words, or each passage of a document."""
    if not hit.record.media:
        return [[replace(one, text=REQUEST.sub("", one.text).strip() or one.text)] for one in own]
    written = [[*group] for extract, group in groupby(own, lambda one: one.extract) if extract.is_written]
    rest = [one for one in own if not one.extract.is_written and one.extract.label != "file"]
    return [*filter(None, [rest, *written])] if written else []


def statements(found: Sequence[Passage]) -> list[Passage]:
    """Split passages into their snippets, less any questions. A turn with pictures or sound stays whole."""
    return [part for one in found for part in one.parts or [one]]


def as_text(found: Sequence[Passage]) -> str:
    """Join passages in the order in which they were said, so that a reply follows what it replies to."""
    return "\n".join(map(str, sorted(found, key=lambda one: (one.hit.record.at, one.key))))


def format_day(day: date) -> str:
    return f"{day.day} {day:%B %Y}"


def _passage(question: str, asker: str | None, hit: Hit, key: int, snippets: Sequence[Snippet]) -> Passage:
    text = " ".join(" ".join(_sentences(question, asker, hit, snippets)).split())
    said = " ".join(one.text.strip() for one in snippets)
    return Passage(hit, key, text, asker, said, max(one.odds for one in snippets))


def _asker(turns: Turns, inquiry: Inquiry) -> str | None:
    """Return a name for the question's "I", or None if it has none or that could be any of several speakers."""
    speakers = possible_askers([hit.record for hit in inquiry.hits])
    if not FIRST_PERSON.search(inquiry.topic) or len(speakers) > 1:
        return None
    if speakers - {"user", "User"}:
        return speakers.pop()
    said = (text for hit in inquiry.hits for text in (hit.record.text, *(one.text for one in hit.matches)))
    is_addressed = any(is_received(hit.record) or any(one.page for one in hit.matches) for hit in inquiry.hits)
    return (is_addressed and _owner(turns)) or stand_in([inquiry.topic, *said])


def _owner(turns: Turns) -> str | None:
    """Return the name under which the user has lately sent mail, since that is what mail and documents call them."""
    mail = (entry.record for entry in each_entry(turns, turns.keys(_MAILS_LOOKED_AT, id_prefix=f"{MAIL}-")))
    return next((one.speaker for one in mail if one.metadata.get("sent") and "@" not in (one.speaker or "@")), None)


def _sentences(question: str, asker: str | None, hit: Hit, snippets: Sequence[Snippet]) -> Iterator[str]:
    """Yield the snippets with names for "I", unless it may be the asker's: a reader gives one's "I" to anyone."""
    last, may_be_anyone = None, not asker and FIRST_PERSON.search(question)
    speaker = role_of(hit.record) if asker or may_be_anyone else hit.record.speaker or "user"
    for (extract, role), group in groupby(snippets, lambda one: (one.extract, one.role)):
        text = " ".join(one.text for one in group)
        name = (extract.author.name or "Someone else") if extract.author else role or speaker
        name = (
            name if extract.author else {"user": asker or "I", "assistant": "The assistant"}.get(name.casefold(), name)
        )
        if extract.is_written:  # the reader doubts that a mere page is about whoever asks
            lead = "My records say:" if name == "I" else f"{name}'s records say:"
            yield f"{name} sent {asker or 'me'} a document, which says:" if is_received(hit.record) else lead
            yield _LINE_END.sub(". ", text)
            last = None
            continue
        if name != last:
            yield f"{name} said:" if extract.media is None or is_other(extract.speaker) else f"{name} sent this."
        last = name
        if extract.media and text.startswith(TAG_MARK):
            yield f"(The {NOUNS[extract.media.modality]} is of: {text.removeprefix(TAG_MARK).split(' / ')[0]}.)"
        elif is_other(extract.speaker):
            yield in_third_person(text, name)
        elif extract.media or not (extract.author or extract.label == "said"):
            yield f"The {extract.label}: {text}"
        elif is_received(hit.record) and not extract.author:
            told = in_third_person(text, name)
            yield to_addressee(told, asker) if asker else told
        elif name == "I" or (may_be_anyone and not extract.author and name != "The assistant"):
            yield unmarked(text)
        else:
            yield in_third_person(unmarked(text[label_length(text) :]), name)
