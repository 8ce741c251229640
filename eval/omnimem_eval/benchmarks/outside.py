"""Any benchmark as two files of JSON Lines: turns, and questions. docs/benchmarks.md defines the layout."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from omnimem import InputError, Turn
from omnimem.sources import jsonl
from omnimem.sources.folders import has_media_name
from omnimem_eval import metrics
from omnimem_eval.benchmarks.parsing import JsonObject, Strings, checked, read_datetime, require_present, require_unique
from omnimem_eval.files import safe_name, write_results
from omnimem_eval.judges import Judge, NoVerdictError
from omnimem_eval.types import Case, Official, Outcome, Question, Result

OFFICIAL = Official()
UNANSWERABLE = "unanswerable"

_OPTION = re.compile(r"^([A-Z])[.)] ", re.MULTILINE)


class _Question(JsonObject):
    history: str
    question: str
    now: str = ""
    kind: str = ""
    answer: str = ""
    accept: Strings = ()
    clues: Strings = ()


def cases(data: Path, histories: Sequence[str] = (), scorable: bool = False) -> list[Case]:
    """One case for each history. Attachments that are neither media nor documents are left out."""
    turns, asked = defaultdict[str, list[Turn]](list), defaultdict[str, list[tuple[str, _Question]]](list)
    for place, fields in jsonl.objects(data / "turns.jsonl"):
        history, name = (str(fields.pop(key, "")) for key in ("history", "id"))
        turns[history].append(jsonl.turn_of(fields, name, place, data))
    for place, fields in jsonl.objects(data / "questions.jsonl"):
        question = checked(_Question, fields, place)
        require_present([question.history], [*turns], "history", f"For {place}, turns.jsonl")
        asked[question.history].append((place, question))
    require_present(histories, [*asked], "history", data)
    return [_case(name, turns[name], asked[name], scorable) for name in asked if not histories or name in histories]


def score(case: Case, question: Question, outcome: Outcome, k: int) -> dict[str, float]:
    scores: dict[str, float] = {}
    if outcome.error is None and outcome.retrieved is not None and question.clues:
        scores["clue_recall"] = metrics.recall(outcome.retrieved[:k], question.clues)
    if outcome.error is None and outcome.answer is not None and _is_scorable(question):
        scores["string_match"] = float(_is_right(question, outcome.answer))
    return scores


def judge(judge: Judge, case: Case, question: Question, outcome: Outcome) -> tuple[dict[str, float], dict[str, str]]:
    if outcome.answer is None:
        return {}, {}
    try:
        return {"llm_judge": judge.grade(question.text, question.answer, outcome.answer)}, {}
    except NoVerdictError as error:
        return {}, {"llm_judge": str(error)}


def export(results: Sequence[Result], folder: Path, llm_name: str, mode: str) -> list[Path]:
    def path_of(result: Result) -> Path:
        return folder / "predictions" / safe_name(llm_name) / f"{safe_name(result.outcome.system)}.jsonl"

    def row(result: Result) -> dict[str, Any]:
        return {**result.question.source, "prediction": result.outcome.answer, "error": result.outcome.error}

    return write_results(results, path_of, lambda group: "".join(f"{json.dumps(row(one))}\n" for one in group))


def _case(name: str, turns: Sequence[Turn], asked: Sequence[tuple[str, _Question]], scorable: bool) -> Case:
    if len({question.now for _, question in asked}) > 1:
        raise InputError(f"The questions of the history {name!r} differ in 'now'. Give them one, or split the history.")
    require_unique((turn.id for turn in turns if turn.id), "turn", f"The history {name!r}")
    ids = {turn.id: f"t{position:05d}" for position, turn in enumerate(turns)}
    questions = [
        Question(f"Q{number}", one.question, one.kind, one.answer, _clues(one, ids), source=one.model_dump())
        for number, (_, one) in enumerate(asked, start=1)
    ]
    place, first = asked[0]
    return Case(
        benchmark="outside",
        id=name,
        tier=None,
        namespace=f"outside-{name}",
        turns=[_stored(turn, position) for position, turn in enumerate(turns)],
        questions=[one for one in questions if not scorable or _is_scorable(one)],
        now=read_datetime(first.now, place) if first.now else turns[-1].at,
        names={ours: str(theirs) for theirs, ours in ids.items()},
    )


def _stored(turn: Turn, position: int) -> Turn:
    paths = ((item, Path(str(getattr(item, "source", item)))) for item in turn.media)
    media = [item for item, path in paths if has_media_name(path)]
    return replace(turn, id=f"t{position:05d}", media=media)


def _clues(question: _Question, ids: dict[str | None, str]) -> list[str]:
    """A clue may name something that is no turn, such as a document's page."""
    return [ids[clue] for clue in dict.fromkeys(question.clues) if clue in ids]


def _is_scorable(question: Question) -> bool:
    return question.type == UNANSWERABLE or bool(question.source["accept"])


def _is_right(question: Question, answer: str) -> bool:
    said, accepted = metrics.stems(answer), question.source["accept"]
    if question.type == UNANSWERABLE:
        return metrics.is_abstention(answer)
    if {*accepted} <= {*_OPTION.findall(question.text)}:
        return metrics.contains_any(said[:1], accepted)
    return metrics.matches(answer, accepted)
