"""Whether a later statement ends an earlier one, judged by putting the same question to both.

Asked outright whether something changed, small models say yes to anything. So the entailment model picks the pairs that
could clash, and the reader must then find another answer in the later one, or find it denying the earlier's answer.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from omnimem.grammar import STAND_INS, attributed, stand_in, told_of
from omnimem.knowledge import reading
from omnimem.knowledge.storage import Claim, Statement, Verdict
from omnimem.knowledge.vectors import likeness
from omnimem.knowledge.wording import (
    ended,
    is_negated,
    is_of_another,
    tells_of_addition,
    tells_of_change,
    values,
    words_in,
)
from omnimem.workspace import Workspace

_ONESELF = re.compile(r"\b(?:I|[Mm]y|me)\b")
_HAS_ONE_ANSWER = re.compile(
    r"(?i)^(?:where|when|how|who (?:is|does)|what (?:time|day|date)|(?:what|which)(?: is|'s) (?:the|my|our|\w+'s))"
    r"|\bfavou?rite\b|^(?:what|which) (?!(?:do|does|is|am|are) ).* (?:at|for|in|on|to|with)\?$"
)
_VAGUE = re.compile(
    r"(?i)\b(?:narrator|happen\w*|should)\b"
    r"|^what (?:is|was|did|will) \w+(?: do\w*)?(?: next| instead)?\?"
)
_HAVING = re.compile(r"(?i)^(?:I|we) (?:have (?:an?|one)|own|drive|ride|use) ")
_ADD_UP = ("health", "likes")
_MAY_CLASH, _CLASHES, _SAME = 0.4, 0.9, 0.8
_TOLD, _MAYBE_TOLD, _DENIED = 0.15, 0.45, 0.85
_MUCH_ALIKE = 0.5
_LASTS, _LASTS_IF_A_CHANGE = 0.3, 0.03
_STEM = 4


@dataclass(frozen=True, eq=False)
class _Pair:
    """Both as the models read them, with the chances that each contradicts the other."""

    earlier: Statement
    later: Statement
    name: str
    old: str
    new: str
    clash: tuple[float, ...] = (0.0, 0.0)

    @property
    def is_announced(self) -> bool:
        return tells_of_change(self.later.claim.words)

    @property
    def is_plainly_announced(self) -> bool:
        return self.is_announced and likeness(self.earlier.vector, self.later.vector) >= _MUCH_ALIKE


def may_conflict(earlier: Statement, later: Statement) -> bool:
    """Two people's words about themselves are of different things, as is news of another.

    A photo's caption is of its moment alone.

    Words that were passed on bear only on their author's. They may be old, so they replace none that came first hand.
    """
    pair = earlier.claim, later.claim
    if earlier.turn == later.turn or any(claim.file and claim.start is None for claim in pair):
        return False
    if is_of_another(pair[1].words, pair[0].words):
        return False
    if any(claim.passed_on for claim in pair):
        return pair[0].speaker == pair[1].speaker and pair[0].passed_on
    return pair[0].speaker == pair[1].speaker or not any(_ONESELF.search(claim.words) for claim in pair)


def judge(workspace: Workspace, pairs: Sequence[tuple[Statement, Statement]]) -> list[Verdict]:
    """Verdicts on the pairs whose later statement replaces or repeats the earlier."""
    endings, pairs = _endings(pairs)
    repeated, suspects = _screened(workspace, pairs)
    differing = _differing(workspace, suspects)
    changed = [*differing, *_denied(workspace, [one for one in suspects if one not in differing])]
    same = (Verdict(one.earlier.id, one.later.id, False) for one in repeated)
    return [*endings, *_lasting(workspace, changed), *same]


def reversals(workspace: Workspace, pairs: Sequence[tuple[Statement, Statement]]) -> list[Verdict]:
    """Verdicts on the pairs whose later statement says that the earlier is no longer so."""
    endings, pairs = _endings(pairs)
    alike = [pair for pair in pairs if _in_common(_as_read(*pair))]
    return [*endings, *_lasting(workspace, _denied(workspace, _screened(workspace, alike)[1]))]


def differ(answer: str, other: str, question: str) -> bool:
    """Whether each has something that the other lacks, and that is not taken from the question."""
    mine, theirs = (_stems(text) - _stems(" ".join([question, *STAND_INS])) for text in (answer, other))
    return bool(mine - theirs and theirs - mine)


def _endings(pairs: Sequence[tuple[Statement, Statement]]) -> tuple[list[Verdict], list[tuple[Statement, Statement]]]:
    """Verdicts where something that one has is said to be gone, and the other pairs. No model here infers that."""
    verdicts, others = [], []
    for earlier, later in pairs:
        words = earlier.claim.words
        if _HAVING.search(words) and not ended(later.claim.words).isdisjoint(words_in(words)) and not ended(words):
            verdicts.append(Verdict(earlier.id, later.id, True))
        else:
            others.append((earlier, later))
    return verdicts, others


def _lasting(workspace: Workspace, pairs: Sequence[_Pair]) -> list[Verdict]:
    """A visit or an exception changes nothing."""
    return [
        Verdict(one.earlier.id, one.later.id, True)
        for one, chance in zip(pairs, reading.lasting(workspace, [one.new for one in pairs]), strict=True)
        if chance >= (_LASTS_IF_A_CHANGE if one.is_announced else _LASTS)
    ]


def _screened(workspace: Workspace, pairs: Sequence[tuple[Statement, Statement]]) -> tuple[list[_Pair], list[_Pair]]:
    """The pairs that say the same, and those that could clash. Without an entailment model, any could."""
    read = [_as_read(*pair) for pair in pairs]
    rows = [[0.0, _CLASHES]] * 2 * len(read)
    if read and workspace.models.enabled("entailment"):
        workspace.models.precedence.give_way()
        texts = [both for one in read for both in ((one.new, one.old), (one.old, one.new))]
        rows = workspace.models.get("entailment").score(texts)
    repeated, suspects = [], []
    for one, *both in zip(read, rows[::2], rows[1::2], strict=True):
        entailed, clash = zip(*both, strict=True)
        if min(entailed) >= _SAME:
            repeated.append(one)
        elif max(clash) >= _MAY_CLASH and not tells_of_addition(one.later.claim.words):
            suspects.append(_Pair(one.earlier, one.later, one.name, one.old, one.new, clash))
    return repeated, suspects


def _as_read(earlier: Statement, later: Statement) -> _Pair:
    name = stand_in([earlier.claim.words, later.claim.words]) or STAND_INS[0]
    return _Pair(earlier, later, name, told_of(earlier.claim.words, name), told_of(later.claim.words, name))


def _differing(workspace: Workspace, pairs: Sequence[_Pair]) -> list[_Pair]:
    """The statement that the question was not written for is read first: most do not answer it."""
    tries = [(one, _own(one.earlier.claim, one), one.new, one.old) for one in pairs]
    tries += [(one, _own(one.later.claim, one), one.old, one.new) for one in pairs if one.is_plainly_announced]
    clear = (its for its in tries if len(its[1]) > 1 and not _VAGUE.search(its[1]))
    tries = [its for its in clear if its[0].is_announced or _has_one_answer(*its[:2])]
    firsts = reading.answers(workspace, [(attributed(first, one.name), question) for one, question, first, _ in tries])
    told = [(its, found) for its, found in zip(tries, firsts, strict=True) if _is_told(its[0], its[2], *found)]
    seconds = reading.answers(workspace, [(attributed(its[3], its[0].name), its[1]) for its, _ in told])
    changed = (
        one
        for ((one, question, _, second), (answer, _)), (other, doubt) in zip(told, seconds, strict=True)
        if doubt < _MAYBE_TOLD and not words_in(other).isdisjoint(words_in(second)) and differ(answer, other, question)
    )
    return [*dict.fromkeys(changed)]


def _denied(workspace: Workspace, pairs: Sequence[_Pair]) -> list[_Pair]:
    """A reversal gives no new value. It speaks of the same thing, as "I hate olives" does, and says that it is over."""
    hopeful = [one for one in pairs if min(one.clash) >= _CLASHES or (one.is_announced and max(one.clash) >= _CLASHES)]
    shared = [(one, words) for one in hopeful if (words := _in_common(one))]
    plain = [(one, words) for one, words in shared if not (one.is_announced or is_negated(one.new))]
    answers = reading.answers(workspace, [(one.old, _own(one.earlier.claim, one)) for one, _ in plain])
    unlike = [one for (one, words), (value, _) in zip(plain, answers, strict=True) if not _stems(value) <= words]
    alike = [one for one, _ in shared if one not in unlike]
    chances = reading.denials(workspace, [(one.new, one.old) for one in alike])
    return [one for one, chance in zip(alike, chances, strict=True) if chance >= _DENIED]


def _has_one_answer(pair: _Pair, question: str) -> bool:
    """One can have several pets, tastes or allergies. There, another answer replaces nothing unless it says so."""
    gives_values = all(values(one.claim.words) for one in (pair.earlier, pair.later))
    if (max if gives_values else min)(pair.clash) < _CLASHES or pair.later.claim.kind == "event":
        return False
    adds_up = pair.earlier.claim.topic in _ADD_UP and not re.search(r"(?i)^(?:wh(?:ere|en|o)|how)|favou?rite", question)
    return bool(_HAS_ONE_ANSWER.search(question)) and not adds_up


def _is_told(pair: _Pair, text: str, answer: str, doubt: float) -> bool:
    is_quoted = bool(answer) and not words_in(answer).isdisjoint(words_in(text))
    return is_quoted and doubt < (_MAYBE_TOLD if pair.is_plainly_announced else _TOLD)


def _own(claim: Claim, pair: _Pair) -> str:
    return claim.question.replace(stand_in([claim.words]) or STAND_INS[0], pair.name)


def _in_common(pair: _Pair) -> set[str]:
    return (_stems(pair.old) & _stems(pair.new)) - _stems(pair.name)


def _stems(text: str) -> set[str]:
    """Of its figures, and its words of three letters or more but the commonest."""
    words = words_in(text) - {"the", "and", "has", "for", "with", "that", "was", "are", "his", "her", "now"}
    return {word if word[0].isdigit() else word[:_STEM] for word in words if len(word) > 2 or word[0].isdigit()}
