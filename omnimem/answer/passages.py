"""Evidence as plain prose, which small readers follow better than numbered and quoted lines."""

import re
from collections.abc import Iterable
from datetime import date

from omnimem.answer.evidence import Evidence
from omnimem.answer.extracts import NOUNS
from omnimem.media.captions import TAG_MARK
from omnimem.sources.quotations import label_length

_MARKUP = re.compile(r"^(?:user|assistant): ?|< ?(?:image|audio|video) ?>", re.IGNORECASE | re.MULTILINE)


def passage(evidence: Evidence, indexes: Iterable[int]) -> str:
    return "\n".join(_prose(evidence, index) for index in indexes)


def unmarked(text: str) -> str:
    """Without the role labels and media placeholders of a chat log, which a small reader takes for words."""
    return _MARKUP.sub("", text)


def spoken(day: date) -> str:
    return f"{day.day} {day:%B %Y}"


def _prose(evidence: Evidence, index: int) -> str:
    speaker = evidence.hits[index].record.speaker
    sentences, last = [], None
    for extract in evidence.extracts[index]:
        name = (extract.author.name or "Someone else") if extract.author else speaker
        if name != last:
            sentences.append(f"{name or 'Me'}:")
        last = name
        if extract.author and not extract.media:
            sentences.append(extract.text[label_length(extract.text) :])
        elif extract.label == "said":
            sentences.append(unmarked(extract.text))
        elif extract.media and extract.text.startswith(TAG_MARK):
            tags = extract.text.removeprefix(TAG_MARK).split(" / ")[0]
            sentences.append(f"(The {NOUNS[extract.media.modality]} is of: {tags}.)")
        else:
            sentences.append(f"The {extract.label}: {extract.text}")
    return " ".join(" ".join(sentences).split())
