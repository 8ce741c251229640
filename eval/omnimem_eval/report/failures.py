"""The failed questions, with each turn that they refer to held once."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from omnimem.base.types import Media
from omnimem_eval.measures import has_failed, main_measures, measure
from omnimem_eval.types import Case, Question, Result

MediaOf: TypeAlias = Callable[[Case, str], Sequence[Media]]
"""Returns the files of one of a case's turns."""

_MAX_LISTED = 100_000
_MAX_LISTED_PER_ATTEMPT = 20


@dataclass(frozen=True)
class Entry:
    """A turn, or a text that a system made of turns. It is the same entry in every tier."""

    name: str
    when: str
    speaker: str | None
    text: str
    media: tuple[Media, ...] = ()


@dataclass(frozen=True)
class Attempt:
    """A failed result. `retrieved` holds the number of each entry, and whether it is a clue."""

    result: Result
    scores: str
    retrieved: list[tuple[int, bool]]
    unlisted: int


@dataclass(frozen=True)
class FailedQuestion:
    case: Case
    question: Question
    clues: list[Entry]
    attempts: list[Attempt]
    asked: int


@dataclass(frozen=True)
class Failures:
    """`entries` are those retrieved, by number. `media` has the clues' files first."""

    questions: list[FailedQuestion]
    entries: list[Entry]
    media: list[Media]


def gather(results: Sequence[Result], media_of: MediaOf) -> Failures:
    by_question = defaultdict(list)
    for result in results:
        by_question[result.case.id, result.question.id].append(result)
    register = _Register(media_of)
    questions = []
    for asked in by_question.values():
        if failed := [result for result in asked if has_failed(result)]:
            case, question = failed[0].case, failed[0].question
            clues = [register.entry(case, turn) for turn in question.clues]
            questions.append(FailedQuestion(case, question, clues, list(map(register.attempt, failed)), len(asked)))
    entries = list(register.numbers)
    shown = [*(entry for question in questions for entry in question.clues), *entries]
    return Failures(questions, entries, list({item.id: item for entry in shown for item in entry.media}.values()))


class _Register:
    """Numbers the retrieved entries. The lists of a huge run are cut short, so that its report still opens."""

    def __init__(self, media_of: MediaOf) -> None:
        self.numbers: dict[Entry, int] = {}
        self._media_of = media_of
        self._entries: dict[tuple[str, str], Entry] = {}
        self._room = _MAX_LISTED

    def entry(self, case: Case, name: str) -> Entry:
        if (case.namespace, name) not in self._entries:
            self._entries[case.namespace, name] = self._read(case, name)
        return self._entries[case.namespace, name]

    def attempt(self, result: Result) -> Attempt:
        turns, texts = result.outcome.retrieved or [], result.outcome.retrieved_texts
        room = min(self._room, _MAX_LISTED_PER_ATTEMPT)
        listed = [(self.entry(result.case, turn), turn in result.question.clues) for turn in turns[:room]]
        listed = listed or [(Entry("", "", None, text), False) for text in texts[:room]]
        self._room -= len(listed)
        return Attempt(
            result,
            scores=", ".join(f"{measure(key).name} {result.scores[key]:.2g}" for key in main_measures(result.scores)),
            retrieved=[(self.numbers.setdefault(entry, len(self.numbers)), is_clue) for entry, is_clue in listed],
            unlisted=len(turns or texts) - len(listed),
        )

    def _read(self, case: Case, name: str) -> Entry:
        turn = next((turn for turn in case.turns if turn.id == name), None)
        if turn is None:
            return Entry(name, "", None, "The history has no turn with this id.")
        media = tuple(self._media_of(case, name)) if turn.media else ()
        return Entry(case.names.get(name, name), str(turn.at or ""), turn.speaker, turn.text, media)
