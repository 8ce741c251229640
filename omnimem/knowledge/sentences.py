"""Find the sentence that a fact was drawn from, and cut it out of its turn's text."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from more_itertools import split_when

from omnimem.base.knowledge_storage import FactContent, StoredFact
from omnimem.base.storage import Entry
from omnimem.base.types import Record
from omnimem.knowledge.extraction import drafts_of
from omnimem.knowledge.words import share_in, stems
from omnimem.runtime.tables import Tables

WITHHELD = "not_in_profile"
"""Under this key, a record's metadata list sentences of its recordings, which cannot be cut out as written ones can."""

_TOKEN = re.compile(r"\w+|[^\w\s]")
_LEADING_ON = re.compile(r"(?:,? and|;)\s*\Z")
_GOING_ON = re.compile(r"\s*(?:;|(?P<and>,? ?and\b(?: I\b)?))\s*")
_PASSED_OVER = 5  # tokens within a sentence that extraction may have dropped, such as ", Ana"


@dataclass(frozen=True)
class Cut:
    """A text without some of its `words`. Others can take their place, between `before` and `after`."""

    words: list[str]
    before: str
    after: str

    def filled(self, words: str) -> str:
        return f"{self.before}{words}{self.after}".strip() if words else _joined(self.before, self.after).strip()


def sentences_of(tables: Tables, entry: Entry) -> list[FactContent]:
    return [one.content for one in drafts_of(tables.store, tables.turns, [entry])]


def sentence_of(fact: FactContent, sentences: Sequence[FactContent]) -> FactContent | None:
    """Return the one of a turn's sentences that a fact has the words of, or that a chat model restated as it."""
    own = [one for one in sentences if (one.file, one.start, one.speaker) == (fact.file, fact.start, fact.speaker)]
    return max(
        own, key=lambda one: (one.words == fact.words, share_in(stems(fact.words), stems(one.words))), default=None
    )


def withheld(record: Record) -> list[str]:
    listed = record.metadata.get(WITHHELD)
    return listed if isinstance(listed, list) else []


def is_withheld(tables: Tables, fact: StoredFact) -> bool:
    """Return whether a fact was heard in a recording, in a sentence that the user has taken out of the profile."""
    for entry in tables.turns.entries([fact.turn]) if fact.content.file else ():
        if listed := withheld(entry.record):
            sentence = sentence_of(fact.content, sentences_of(tables, entry))
            return sentence is not None and sentence.words in listed
    return False


def cut(text: str, sentences: Sequence[str], unwanted: Collection[str]) -> Cut:
    """Cut the unwanted ones of a text's sentences out of it. Without any, the place for other words is a new line."""
    if not (spans := _spans(text, sentences, unwanted)):
        return Cut([], text and f"{text.rstrip()}\n", "")
    before, after = text, None
    for start, end in reversed(spans):
        following = before[end:] if text[end - 1] in ".!?" else _begun(before[end:])
        before, after = before[:start], following if after is None else _joined(_ended(following), after)
    return Cut([text[start:end] for start, end in spans], _ended(before), after or "")


def _spans(text: str, sentences: Sequence[str], unwanted: Collection[str]) -> list[tuple[int, int]]:
    """Extraction drops and adds a word here and there, so all the sentences are aligned with the text."""
    tokens = [*_TOKEN.finditer(text)]
    drawn = [(token, number) for number, one in enumerate(sentences) for token in _TOKEN.findall(one)]
    blocks = SequenceMatcher(None, [one[0] for one in tokens], [token for token, _ in drawn]).get_matching_blocks()
    owners = ((block.a + step, drawn[block.b + step][1]) for block in blocks for step in range(block.size))
    runs = split_when(owners, lambda one, other: one[1] != other[1] or other[0] - one[0] > _PASSED_OVER)
    spans = ((tokens[run[0][0]].start(), tokens[run[-1][0]].end()) for run in runs if sentences[run[0][1]] in unwanted)
    adjoining = split_when(spans, lambda one, other: not _GOING_ON.fullmatch(text, one[1], other[0]))
    return [(run[0][0], run[-1][1]) for run in adjoining]


def _ended(before: str) -> str:
    """Of "I live in Leeds and ", make a sentence."""
    return _LEADING_ON.sub(". ", before)


def _begun(after: str) -> str:
    """Of " and work as a nurse.", make a sentence. Extraction parts clauses at an "and" only where "I" goes on."""
    if not (found := _GOING_ON.match(after)):
        return after
    rest = after[found.end() :]
    return f" I{' ' * rest[:1].isalnum()}{rest}" if found["and"] else f" {rest[:1].upper()}{rest[1:]}"


def _joined(before: str, after: str) -> str:
    """A line that has become empty goes too."""
    if before.endswith("\n"):
        return before + after.lstrip(" ").removeprefix("\n")
    return before.rstrip(" ") + after
