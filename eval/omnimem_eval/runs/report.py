"""A run's HTML report: its tables and plots, and the failed questions with each turn that they refer to held once."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from more_itertools import map_reduce

from omnimem import Media
from omnimem_eval import plots
from omnimem_eval.files import write_page
from omnimem_eval.metrics import has_failed, main_measures, measure
from omnimem_eval.runs.previews import embed
from omnimem_eval.summary import Summary, costs, tables_across_tiers, tier_tables
from omnimem_eval.types import Case, Question, Result

MediaOf: TypeAlias = Callable[[Case, str], Sequence[Media]]
"""Returns the files of one of a case's turns."""

_MAX_LISTED = 100_000
_MAX_LISTED_PER_ATTEMPT = 20


@dataclass(frozen=True)
class ShownTurn:
    """A turn, or a text that a system made of turns. It is the same entry in every tier."""

    name: str
    when: str
    speaker: str | None
    text: str
    media: tuple[Media, ...] = ()


@dataclass(frozen=True)
class FailedResult:
    """`retrieved` holds the number of each entry, and whether it is a clue."""

    result: Result
    scores: str
    retrieved: list[tuple[int, bool]]
    unlisted: int


@dataclass(frozen=True)
class FailedQuestion:
    case: Case
    question: Question
    clues: list[ShownTurn]
    attempts: list[FailedResult]
    asked: int


def write_report(
    results: Sequence[Result], summary: Summary, run: Mapping[str, Any], path: Path, media_of: MediaOf
) -> None:
    """`run` is shown as it is, apart from `not_run`, which gives the reason for each system that was left out."""
    register = _Register(media_of)
    systems = list(dict.fromkeys(tally.system for tally in summary.tallies))
    by_question = map_reduce(results, lambda result: (result.case.id, result.question.id))
    failures = [register.question(asked) for asked in by_question.values() if any(map(has_failed, asked))]
    clues_first = [*(entry for question in failures for entry in question.clues), *register.numbers]
    write_page(
        path,
        "report.html",
        benchmark=", ".join(dict.fromkeys(result.case.benchmark for result in results)),
        caveats=summary.caveats,
        agreement=summary.agreement,
        not_run=run.get("not_run") or {},
        plots=[(table, plots.across_tiers(table, systems)) for table in tables_across_tiers(summary)],
        tiers=[(tier, tier_tables(summary, tier), costs(summary, tier)) for tier in summary.tiers],
        failures=failures,
        entries=list(register.numbers),
        previews=embed(list({item.id: item for entry in clues_first for item in entry.media}.values())),
        run={key: _shown(value) for key, value in run.items() if key != "not_run"},
    )


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=1, ensure_ascii=False, default=str)


class _Register:
    """Numbers the retrieved entries. The lists of a huge run are cut short, so that its report still opens."""

    def __init__(self, media_of: MediaOf) -> None:
        self.numbers: dict[ShownTurn, int] = {}
        self._media_of = media_of
        self._entries: dict[tuple[str, str], ShownTurn] = {}
        self._room = _MAX_LISTED

    def question(self, asked: Sequence[Result]) -> FailedQuestion:
        failed = [result for result in asked if has_failed(result)]
        case, question = failed[0].case, failed[0].question
        clues = [self.entry(case, turn) for turn in question.clues]
        return FailedQuestion(case, question, clues, list(map(self.attempt, failed)), len(asked))

    def entry(self, case: Case, name: str) -> ShownTurn:
        if (case.namespace, name) not in self._entries:
            self._entries[case.namespace, name] = self._read(case, name)
        return self._entries[case.namespace, name]

    def attempt(self, result: Result) -> FailedResult:
        turns, texts = result.outcome.retrieved or [], result.outcome.retrieved_texts
        room = min(self._room, _MAX_LISTED_PER_ATTEMPT)
        listed = [(self.entry(result.case, turn), turn in result.question.clues) for turn in turns[:room]]
        listed = listed or [(ShownTurn("", "", None, text), False) for text in texts[:room]]
        self._room -= len(listed)
        return FailedResult(
            result,
            scores=", ".join(f"{measure(key).name} {result.scores[key]:.2g}" for key in main_measures(result.scores)),
            retrieved=[(self.numbers.setdefault(entry, len(self.numbers)), is_clue) for entry, is_clue in listed],
            unlisted=len(turns or texts) - len(listed),
        )

    def _read(self, case: Case, name: str) -> ShownTurn:
        turn = next((turn for turn in case.turns if turn.id == name), None)
        if turn is None:
            return ShownTurn(name, "", None, "The history has no turn with this id.")
        media = tuple(self._media_of(case, name)) if turn.media else ()
        return ShownTurn(case.names.get(name, name), str(turn.at or ""), turn.speaker, turn.text, media)
