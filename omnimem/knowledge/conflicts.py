"""Whether a later statement ends an earlier one, judged by putting the same question to both.

Asked outright whether something changed, small models say yes to anything. So the entailment model picks the pairs that
could clash, and the reader must then find another answer in the later one, or find it denying the earlier's answer.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TypeAlias

from omnimem.base.grammar import STAND_INS, attributed, stand_in, told_of
from omnimem.base.knowledge_storage import FactContent, StoredFact, Verdict
from omnimem.knowledge import reading
from omnimem.knowledge.vectors import cosine
from omnimem.knowledge.words import (
    ended,
    is_of_a_stranger,
    is_of_another,
    tells_of_addition,
    tells_of_change,
    values,
    words_in,
)
from omnimem.runtime.models import Models
from omnimem.sources.speakers import ONESELF

Opinion: TypeAlias = Callable[[Sequence[tuple[str, str]]], Sequence[bool]]
"""Says for each pair of statements whether the second ends the first."""

_HAS_ONE_ANSWER = re.compile(
    r"(?i)^(?:where|when|how|who (?:is|does)|what (?:time|day|date)|(?:what|which)(?: is|'s) (?:the|my|our|\w+'s))"
    r"|\bfavou?rite\b|^(?:what|which) (?!(?:do|does|is|am|are) ).* (?:at|for|in|on|to|with)\?$"
)
_OF_ONE_THING = re.compile(r"(?i)^(?:wh(?:ere|en|o)|how)|favou?rite")
_VAGUE = re.compile(
    r"(?i)\b(?:narrator|happen\w*|should)\b"
    r"|^what (?:is|was|did|will) \w+(?: do\w*)?(?: next| instead)?\?"
)
_ONE_OCCASION = re.compile(r"(?i)\b(?:today|tonight|yesterday|last (?:night|week)|this (?:week|once|time))\b")
_HAVING = re.compile(r"(?i)^(?:I|we) (?:have (?:an?|one)|own|drive|ride|use) ")
_ADD_UP = ("health", "likes")
_MAY_CLASH, _LIKELY_CLASHES, _CLASHES, _SAME = 0.4, 0.75, 0.9, 0.8
_SURELY_TOLD, _TOLD, _LIKELY_TOLD, _MAYBE_TOLD = 0.01, 0.06, 0.25, 0.5
_DENIED, _SURELY_DENIED = 0.5, 0.95
_SOMEWHAT_ALIKE, _ALIKE, _MUCH_ALIKE, _BOTH_OF_PLACES = 0.33, 0.4, 0.47, 0.12
_LASTS, _LASTS_IF_A_CHANGE, _GOES_ON = 0.17, 0.03, 0.6
_STEM = 4
_COMMONEST = words_in("the and has for with that this was are his her she now new out from does every everything")


@dataclass(frozen=True, eq=False)
class _Pair:
    """Two facts as the models read them, with the chances that each contradicts the other."""

    earlier: StoredFact
    later: StoredFact
    name: str
    old: str
    new: str
    clash: tuple[float, ...] = (0.0, 0.0)

    @property
    def is_announced(self) -> bool:
        return tells_of_change(self.later.content.words)

    @property
    def likeness(self) -> float:
        if self.is_announced:
            return fact_similarity(self.earlier, self.later)
        return cosine(self.earlier.vector, self.later.vector)


@dataclass(frozen=True)
class _Difference:
    """Two answers to one question."""

    pair: _Pair
    question: str
    old: str
    new: str


def fact_similarity(fact: StoredFact, other: StoredFact) -> float:
    """Return their cosine, raised if both name places: two towns make their sentences unlike."""
    return cosine(fact.vector, other.vector) + _BOTH_OF_PLACES * _are_of_places(fact, other)


def may_conflict(earlier: StoredFact, later: StoredFact) -> bool:
    """Return whether the later fact could replace the earlier at all.

    Two people's words about themselves are of different things, as is news of another, and a photo's caption is of its
    moment alone. Words that were passed on bear only on their author's, and may be old, so they replace none that came
    first hand.
    """
    pair = earlier.content, later.content
    if earlier.turn == later.turn or any(content.file and content.start is None for content in pair):
        return False
    if is_of_another(pair[1].words, pair[0].words) or any(is_of_a_stranger(content.words) for content in pair):
        return False
    if any(content.passed_on for content in pair):
        return pair[0].speaker == pair[1].speaker and pair[0].passed_on
    return pair[0].speaker == pair[1].speaker or not any(ONESELF.search(content.words) for content in pair)


def judge(
    models: Models, pairs: Sequence[tuple[StoredFact, StoredFact]], second_opinion: Opinion | None = None
) -> list[Verdict]:
    """Return a verdict for each pair whose later statement replaces or repeats the earlier.

    A `second_opinion` is asked of the related pairs that could clash, and that the reader left open.
    """
    endings, others = _endings(pairs)
    repeated, suspects = _screened(models, others)
    closed = _replaced(models, suspects)
    closed += _denied(models, [one for one in suspects if one not in closed])
    if second_opinion and (left := [one for one in suspects if one not in closed and _is_worth_reading(one)]):
        closed += compress(left, second_opinion([(one.earlier.content.words, one.later.content.words) for one in left]))
    return _verdicts([*endings, *closed], True) + _verdicts(repeated, False)


def reversals(models: Models, pairs: Sequence[tuple[StoredFact, StoredFact]]) -> list[Verdict]:
    """Return a verdict for each pair whose later statement says that the earlier is no longer so."""
    endings, others = _endings(pairs)
    _, suspects = _screened(models, [one for one in others if _in_common(one)])
    return _verdicts([*endings, *_denied(models, suspects)], True)


def could_clash(models: Models, old: str, new: str, is_announced: bool) -> bool:
    [(_, clash)] = _inferred(models, [(old, new)])
    return max(clash) >= _MAY_CLASH if is_announced else min(clash) >= _LIKELY_CLASHES


def shared_stems(text: str, other: str) -> set[str]:
    return (_stems(text) & _stems(other)) - _stems(" ".join(STAND_INS))


def is_value(answer: str, question: str) -> bool:
    """Whether it has a name or a figure, other than the question's or the speaker's."""
    return bool(values(f"is {answer}") - words_in(" ".join([question, *STAND_INS])))


def differ(answer: str, other: str, question: str) -> bool:
    """Whether each has something that the other lacks, and that is not taken from the question."""
    mine, theirs = (_stems(text) - _stems(" ".join([question, *STAND_INS])) for text in (answer, other))
    return bool(mine - theirs and theirs - mine)


def _are_of_places(*facts: StoredFact) -> bool:
    return all("place" in one.content.names.values() for one in facts)


def _verdicts(pairs: Sequence[_Pair], replaces: bool) -> list[Verdict]:
    return [Verdict(one.earlier.id, one.later.id, replaces) for one in pairs]


def _endings(pairs: Sequence[tuple[StoredFact, StoredFact]]) -> tuple[list[_Pair], list[_Pair]]:
    """Split off the pairs where something that one has is said to be gone, which no model here infers."""
    read = [_as_read(*pair) for pair in pairs]
    having = (one for one in read if _is_of_having(one.earlier.content))
    gone = [one for one in having if ended(one.later.content.words) & words_in(one.earlier.content.words)]
    return gone, [one for one in read if one not in gone]


def _is_of_having(fact: FactContent) -> bool:
    return bool(fact.topic == "family" or _HAVING.search(fact.words)) and not ended(fact.words)


def _screened(models: Models, pairs: Sequence[_Pair]) -> tuple[list[_Pair], list[_Pair]]:
    """Return the pairs that say the same, and those that could clash."""
    repeated, suspects = [], []
    for one, (entailed, clash) in zip(pairs, _inferred(models, [(one.old, one.new) for one in pairs]), strict=True):
        if min(entailed) >= _SAME:
            repeated.append(one)
        elif max(clash) >= _MAY_CLASH and not tells_of_addition(one.later.content.words):
            suspects.append(replace(one, clash=clash))
    return repeated, suspects


def _inferred(models: Models, pairs: Sequence[tuple[str, str]]) -> list[tuple[tuple[float, ...], ...]]:
    """The chances that each of a pair entails the other, and contradicts it. Without the model, any pair may clash."""
    rows = [[0.0, _CLASHES]] * 2 * len(pairs)
    if pairs and models.enabled("entailment"):
        models.precedence.give_way()
        rows = models.entailment.score([both for pair in pairs for both in (pair[::-1], pair)])
    return [tuple(zip(*both, strict=True)) for both in zip(rows[::2], rows[1::2], strict=True)]


def _as_read(earlier: StoredFact, later: StoredFact) -> _Pair:
    name = stand_in([earlier.content.words, later.content.words]) or STAND_INS[0]
    return _Pair(earlier, later, name, told_of(earlier.content.words, name), told_of(later.content.words, name))


def _is_worth_reading(pair: _Pair) -> bool:
    """Return whether a pair is related enough to be read: the reader picks an answer from any sentence."""
    old = pair.earlier.content
    if old.kind == "event" and not (pair.name in pair.old or values(old.words)):
        return False
    if pair.is_announced:
        return pair.likeness >= _SOMEWHAT_ALIKE
    return pair.likeness >= _MUCH_ALIKE or bool(_in_common(pair))


def _differences(models: Models, pairs: Sequence[_Pair]) -> list[_Difference]:
    """Return the pairs that answer one question differently.

    The statement that the question was not written for is read first, since most do not answer it.
    """
    tries = [(one, _own(one.earlier.content, one), (one.new, one.old)) for one in pairs]
    plain = (one for one in pairs if one.is_announced and one.likeness >= _MUCH_ALIKE)
    tries += [(one, _own(one.later.content, one), (one.old, one.new)) for one in plain]
    tries = [its for its in tries if len(its[1]) > 1 and not _VAGUE.search(its[1])]
    firsts = reading.answers(models, [(attributed(texts[0], one.name), asked) for one, asked, texts in tries])
    told = [(*its, *found) for its, found in zip(tries, firsts, strict=True) if _is_told(its[0], its[2][0], *found)]
    seconds = reading.answers(models, [(attributed(texts[1], one.name), asked) for one, asked, texts, *_ in told])
    return [
        _Difference(one, asked, *((other, answer) if texts[0] == one.new else (answer, other)))
        for (one, asked, texts, answer, _), (other, its_doubt) in zip(told, seconds, strict=True)
        if its_doubt < _MAYBE_TOLD and _is_quoted(other, texts[1]) and differ(answer, other, asked)
    ]


def _replaced(models: Models, pairs: Sequence[_Pair]) -> list[_Pair]:
    """Return the pairs whose later answer is told as a change, or is plainly how things now are."""
    plain = [*filter(_is_plain, pairs)]
    found = _differences(models, [one for one in pairs if one not in plain and _is_worth_reading(one)])
    found = [one for one in found if ended(one.pair.later.content.words).isdisjoint(words_in(one.new))]
    changed = (one.pair for one in found if _is_definite(one) and (one.pair.is_announced or _has_one_answer(one)))
    return [one for one in dict.fromkeys([*plain, *changed]) if _will_last(models, one)]


def _will_last(models: Models, pair: _Pair) -> bool:
    """Return whether the later statement is more than a visit or an exception. An announced change needs less."""
    if pair.likeness >= _MUCH_ALIKE and pair.later.content.kind == "state":
        return True
    if pair.is_announced:
        return reading.lasting(models, [pair.new])[0] >= _LASTS_IF_A_CHANGE
    return reading.ongoing(models, [pair.new])[0] >= _GOES_ON


def _is_plain(pair: _Pair) -> bool:
    """Return whether it tells of a change, in much the same words, to a name or figure that contradicts the old."""
    old, new = (values(one.content.words) for one in (pair.earlier, pair.later))
    is_of_one = pair.is_announced and pair.earlier.content.topic not in (*_ADD_UP, "family")
    are_alike = cosine(pair.earlier.vector, pair.later.vector) >= _MUCH_ALIKE
    return (
        is_of_one
        and bool(old and new - old - ended(pair.later.content.words))
        and are_alike
        and max(pair.clash) >= _CLASHES
    )


def _denied(models: Models, pairs: Sequence[_Pair]) -> list[_Pair]:
    """Return the pairs whose later statement ends the earlier without a new value, as "I hate olives" may."""
    hopeful = [one for one in pairs if max(one.clash) >= _LIKELY_CLASHES and _may_reverse(one)]
    chances = reading.denials(models, [(one.new, one.old) for one in hopeful])
    denied = [
        one
        for one, chance in zip(hopeful, chances, strict=True)
        if chance >= (_DENIED if one.clash[1] >= _CLASHES else _SURELY_DENIED)
    ]
    lasting = zip(denied, reading.lasting(models, [one.new for one in denied]), strict=True)
    return [one for one, chance in lasting if chance >= (_LASTS_IF_A_CHANGE if one.is_announced else _LASTS)]


def _may_reverse(pair: _Pair) -> bool:
    """Return False if it tells of one occasion, or says the same of another thing ("I like folk", after jazz)."""
    old, new = pair.earlier.content.words, pair.later.content.words
    people = " ".join(name for name, kind in pair.later.content.names.items() if kind == "person")
    if len(_in_common(pair) - _stems(people)) < (1 if pair.likeness >= _SOMEWHAT_ALIKE else 2):
        return False
    is_of_another_value = values(new) - words_in(old) and values(old).isdisjoint(words_in(new))
    if pair.is_announced or is_of_another_value or _ONE_OCCASION.search(new):
        return pair.is_announced and not is_of_another_value
    mine, theirs = _neighbours(pair.old), _neighbours(pair.new)
    return not all(_is_used_alike(mine[stem], theirs[stem]) for stem in _in_common(pair))


def _neighbours(text: str) -> dict[str, tuple[str, str]]:
    """For each stem, the words before and after it, articles aside."""
    words = ["", *(word for word in re.findall(r"[^\W_]+", text.casefold()) if word not in ("a", "an", "the")), ""]
    return {stem: (words[at - 1], words[at + 1]) for at in range(1, len(words) - 1) for stem in _stems(words[at])}


def _is_used_alike(one: tuple[str, str], other: tuple[str, str]) -> bool:
    """It has the same subject in both, or the same preposition, as in "stands for"."""
    return one[0] == other[0] or (one[1] == other[1] and 0 < len(one[1]) <= 3)


def _is_definite(found: _Difference) -> bool:
    """Return whether the answers are names or figures, or exclude each other. Talk of feelings does neither."""
    are_values = [is_value(one, found.question) for one in (found.old, found.new)]
    if found.pair.is_announced:
        return any(are_values) or min(found.pair.clash) >= _MAY_CLASH
    return all(are_values) or min(found.pair.clash) >= _LIKELY_CLASHES


def _has_one_answer(found: _Difference) -> bool:
    """Return whether the question allows one answer only. One can have several pets, tastes or allergies."""
    if words_in(found.old) <= words_in(found.pair.new):
        return True
    adds_up = found.pair.earlier.content.topic in _ADD_UP and not _OF_ONE_THING.search(found.question)
    return bool(_HAS_ONE_ANSWER.search(found.question)) and not adds_up


def _is_told(pair: _Pair, text: str, answer: str, doubt: float) -> bool:
    """Return whether the text gives the answer. The more else points to a change, the more doubt is allowed."""
    if text == pair.old or (pair.likeness >= _MUCH_ALIKE and not pair.is_announced):
        most = _LIKELY_TOLD
    elif pair.is_announced and pair.likeness >= _ALIKE:
        most = _MAYBE_TOLD
    elif pair.is_announced and not _are_of_places(pair.earlier, pair.later):
        most = _SURELY_TOLD
    else:
        most = _TOLD
    return doubt < most and _is_quoted(answer, text)


def _is_quoted(answer: str, text: str) -> bool:
    return not words_in(answer).isdisjoint(words_in(text))


def _own(content: FactContent, pair: _Pair) -> str:
    return content.question.replace(stand_in([content.words]) or STAND_INS[0], pair.name)


def _in_common(pair: _Pair) -> set[str]:
    return shared_stems(pair.old, pair.new)


def _stems(text: str) -> set[str]:
    """Of its figures, and its words of three letters or more but the commonest."""
    words = words_in(text) - _COMMONEST
    return {word if word[0].isdigit() else word[:_STEM] for word in words if len(word) > 2 or word[0].isdigit()}
