"""What sort of answer an English question asks for, and of which time, as its question words say."""

import re
from datetime import date
from typing import Literal, TypeAlias

from omnimem.base.periods import periods

Form: TypeAlias = Literal[
    "conflict", "summary", "sequence", "span", "number", "date", "yes or no", "list", "fact"
]  # fmt: skip
FirstOrLast: TypeAlias = Literal["first", "last"]

_CHARACTERS = 500  # a long question mostly ends with what it asks, and the patterns are slow on long texts
_VERB = r"(?:is|are|am|was|were|do|does|did|has|have|had|will|would|should|can|could)(?:n't)?"
_CLAUSE = r"(?:^\W*|[,.:;?!] +)(?:and |but |so |around |roughly |since )?"
_UNITS = r"(?:days|weeks|months|years)"
_AT_ODDS = (
    r"(?:conflict|contradict|clash|disagree|inconsisten|incompatib|discrepan|mismatch|misremember|incorrect|inaccura"
    r"|untrue|false\b|wrong|mistake|error|at odds|go(?:es)? against|say otherwise|thing off\b)"
)
_YES_OR_NO = rf"{_CLAUSE}{_VERB} (?!you )"
_FORMS: dict[Form, str] = {
    "conflict": (  # the word must be said of a statement, and not be what the question is about
        rf"(?:{_YES_OR_NO}|\b(?:whether|spot|check|any)\b)[^.?:]*\b{_AT_ODDS}[^.?:]*(?::|\? \w|\b(?:say|claim)\b)"
        rf"|(?:{_YES_OR_NO}|\b(?:whether|if) )[^.?:]*?\b(?:this|that|it|following|statement|anything|something)\b"
        rf"[^.?:]*\b{_AT_ODDS}(?:\w*\W*$|\w* (?:with|in) (?:what|my|our|your|the (?:rec|conv|his|mem)|mem|this))"
        rf"|^\W*is (?:it|something|anything) (?:{_AT_ODDS}|off\b)|\w[.?] +{_VERB} [^.?]*\b{_AT_ODDS}"
    ),
    "summary": (
        rf"{_CLAUSE}(?:(?:can|could|would) you |please )*(?:summari[sz]e|sum up|recap|outline|narrate|trace|go over"
        r"|(?:walk|take|talk) me through|catch me up)\b"
        r"|\b(?:give|tell|write|make|like|want|need|together) (?:me )?(?:an?|the) (?:\w+ )?"
        r"(?:summary|overview|recap|rundown|timeline|story|history|account)\b"
    ),
    "sequence": r"\b(?:in (?:what|which|the) order|the order (?:of|in)|in (?:chronological )?order\b(?! to| for))",
    "span": (
        rf"\b(?:how many|number of) {_UNITS}\b(?! (?:a|per|each|every) )|\bhow (?:long|much time|far apart)\b"
        rf"|\b(?:gap|interval|time)(?: in {_UNITS})? between\b"
    ),
    "date": (
        rf"{_CLAUSE}when(?:'s| exactly| {_VERB})\b|\b(?:know|remember|me|exactly) when\b|\bwhen\W*$"
        r"|\b(?:what|which) (?:exact )?(?:date|day|month|year)\b(?! of the week)"
        r"|\b(?:me|need|is|was|'s) the (?:exact )?(?:date|day|month|year) (?:of|when|on which|that)\b|\byou date\b"
    ),
    "number": (
        r"\bhow (?:many|much)\b|\b(?:altogether|in total|in all\W*$)"
        r"|\b(?:what|the) (?:total|combined|average|number of|difference|percent(?:age)?)\b"
    ),
    "yes or no": (
        r"^(?!\W*(?:\w+ )?(?:wh\w+|how)\b|.*[,.:?] (?:\w+ )?(?:wh(?:at|ich|o|y|ere)|how)\b.*\?)"
        rf"(?:{_YES_OR_NO}|can you confirm )(?!.* or (?!not))"
    ),
    "list": (
        r"^\W*list\b|\b(?:what|which) (?:(?:kinds?|types?|sorts?) of )?(?:\w+ )?(?:\w+[^\Wsiu]s|people)"
        r" (?:do|does|did|has|have|had)\b|\bwhat (?:kinds|types|sorts) of\b|\bwhere (?:has|have) |\bwhat ways\b"
    ),
}
_ENDS: dict[FirstOrLast, str] = {
    "first": r"(?:very |at )?first(?! (?:name|aid|floor|class))|earliest|earlier|original(?:ly)?|initial(?:ly)?"
    r"|to begin with|at the (?:start|beginning)(?! of)",
    "last": r"(?:most |more )recent(?:ly)?|latest|newest|later|final(?:ly)?|eventually|ultimately|in the end"
    r"|(?:right )?now|current(?:ly)?|these days|nowadays|at (?:present|the moment)"
    r"|(?<=the )last(?! (?:\w+ )?(?:day|week|month|year|name))|last(?=\W*$|,| \w+ed\b)",
}
PAST = re.compile(r"\b(?:did|didn't|was|were|had|used to)\b", re.IGNORECASE)
_ELSEWHEN = re.compile(r"\b(?:before|until|previous(?:ly)?|former(?:ly)?|original(?:ly)?|used to)\b", re.IGNORECASE)


def form_of(question: str) -> Form:
    """Return the kind of answer that a question asks for."""
    text = question[-_CHARACTERS:].replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return next((form for form, pattern in _FORMS.items() if re.search(pattern, text, re.IGNORECASE)), "fact")


def end_of(question: str) -> tuple[FirstOrLast | None, str]:
    """Return whether it asks for the first or the last of several, and the question without those words."""
    for end, words in _ENDS.items():
        if (rest := re.sub(rf" \b(?:{words})\b", "", question, count=1, flags=re.IGNORECASE)) != question:
            return end, rest
    return None, question


def is_of_the_present(question: str, today: date) -> bool:
    return asks_for_one_value(question) and not PAST.search(question) and not any(periods(question, today))


def asks_for_one_value(question: str) -> bool:
    is_of_one_time = end_of(question)[0] != "first" and not _ELSEWHEN.search(question)
    return is_of_one_time and form_of(question) not in ("conflict", "summary", "sequence", "list")
