"""Turn the first person of English sentences into the third. Small readers give one person's "I" to anyone."""

import re
from collections.abc import Iterable

FIRST_PERSON = re.compile(r"\b(?:I|[Ww]e)(?:'m|'re|'ve|'ll|'d| am| are| have)?\b|\b(?:[Mm]y|me(?!-)|myself|[Oo]ur)\b")
STAND_INS = ("Sam", "Robin", "Jesse", "Morgan")
REQUEST = re.compile(
    r"(?:^|(?<=[.!?] ))(?:Wh\w+|How|Is|Are|Do|Does|Can|Could|Should|Would|Any)\b(?: [^\s.!?]+){1,15}\?\s*"
)

_INVERTED = re.compile(r"(?i:\b(do|have|am|are|were|did|will|would|should|can|could)) (?:I|we)\b")
_AGREEING = {"do": "does", "have": "has", "am": "is", "are": "is", "were": "was"}
_VERBS = {
    "m": " is",
    "am": " is",
    "re": " is",
    "are": " is",
    "ve": " has",
    "have": " has",
    "ll": " will",
    "d": " would",
}
_ADVERB = r"(?:\w+ly|always|never|still|also|just|now|only|often|sometimes|even|last|first|all|both) "
_SUBJECT_AND_VERB = re.compile(rf"(?P<before>\w+ )?\b(?P<subject>I|[Ww]e) (?P<adverb>{_ADVERB})?(?P<verb>[a-z']+)\b")
_MODALS = {"can", "could", "will", "would", "shall", "should", "may", "might", "must"}
_IRREGULAR = {"don't": "doesn't", "haven't": "hasn't", "aren't": "isn't", "were": "was"}


def in_third_person(text: str, name: str) -> str:
    def named(found: re.Match[str]) -> str:
        pronoun, *verb = re.split("[' ]", found[0].lower())
        return name + ("'s" if pronoun in ("my", "our") else _VERBS[verb[0]] if verb else "")

    def agreeing(found: re.Match[str]) -> str:
        verb = _AGREEING.get(found[1].lower(), found[1])
        return f"{verb.capitalize() if found[1].istitle() else verb} {name}"

    return FIRST_PERSON.sub(named, _INVERTED.sub(agreeing, _plain(text)))


def to_addressee(text: str, name: str) -> str:
    """Put a name in the place of "you" and "your"."""
    return re.sub(
        r"\b[Yy]ou(r\b)?(?:(?:'| )(re|ve|ll|are|have))?\b",
        lambda found: name + ("'s" if found[1] else "") + _VERBS.get(found[2], ""),
        text,
    )


def told_of(text: str, name: str) -> str:
    """Like `in_third_person`, with every verb agreeing: "I never drive" becomes "Ana never drives"."""
    return in_third_person(_SUBJECT_AND_VERB.sub(_with_ending, _with_capital_i(_plain(text))), name)


def attributed(told: str, name: str) -> str:
    """Put "Ana said:" before a sentence that lacks the name, so that the reader takes it for theirs."""
    return told if name in told else f"{name} said: {told}"


def stand_in(texts: Iterable[str]) -> str | None:
    """A name for a speaker that none of the texts has."""
    said = " ".join(texts)
    return next((name for name in STAND_INS if not re.search(rf"\b{name}\b", said)), None)


def _with_capital_i(text: str) -> str:
    return re.sub(r"\b[Ii](m|ve)\b|\bi\b(?!\.e)", lambda found: f"I'{found[1]}" if found[1] else "I", text)


def _with_ending(found: re.Match[str]) -> str:
    from lemminflect import getAllInflections, getAllLemmas

    verb, forms = found["verb"], getAllInflections(found["verb"], "VERB")
    is_question = (found["before"] or "").strip().lower() in {*_MODALS, *_AGREEING, "did", "and"}
    if is_question or verb in _MODALS or (verb == "have" and not found["adverb"]):
        return found[0]
    is_present = getAllLemmas(verb, "VERB").get("VERB") == (verb,) and verb not in forms.get("VBD", ())
    return found[0].removesuffix(verb) + _IRREGULAR.get(verb, forms.get("VBZ", [verb])[0] if is_present else verb)


def _plain(text: str) -> str:
    return text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
