"""Who speaks in a turn, and whom a question names."""

import re
from collections.abc import Iterable

ONESELF, _ADDRESSEE = re.compile(r"\b(?:I|[Mm]y|me)\b"), re.compile(r"(?i)\b(?:your?|assistant)\b")
ROLE = re.compile(r"^(user|assistant): ?", re.IGNORECASE | re.MULTILINE)
"""How a turn that holds a whole round of a chat marks its two sides."""
_PLACEHOLDER = re.compile(r"< ?(?:image|audio|video) ?>", re.IGNORECASE)


def named_speakers(speakers: Iterable[str], question: str) -> tuple[set[str], str]:
    """The speakers whom a question names, in full or by first name, and the question without those names."""
    named, rest = set(), question
    for speaker in speakers:
        if words := speaker.split():
            name = re.compile(rf"(?<!\w)(?:{re.escape(speaker)}|{re.escape(words[0])})(?:['\u2019]s)?(?!\w)", re.I)
            if name.search(question):
                named.add(speaker)
                rest = name.sub("", rest)
    return named, " ".join(rest.split()) if named and re.search(r"\w", rest) else question


def is_personal(question: str) -> bool:
    """What people ask about themselves is in their own words, rather than in an assistant's reply to those."""
    return bool(ONESELF.search(question)) and not is_addressed(question)


def is_addressed(question: str) -> bool:
    """Whether it speaks to, or of, the assistant."""
    return bool(_ADDRESSEE.search(question))


def is_assistant(speaker: str | None) -> bool:
    return (speaker or "").casefold() == "assistant"


def unmarked(text: str) -> str:
    """Without the role labels and media placeholders of a chat log."""
    return _PLACEHOLDER.sub("", ROLE.sub("", text))
