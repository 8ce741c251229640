"""The histories and questions of a task, and how an attempt at one question is scored."""

import runpy
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from omnimem.base.errors import InputError
from omnimem.runtime.plugins import suggest
from omnimem.sources import jsonl
from omnimem.sources.parsing import string_in
from omnimem.sources.tiers import tier_name
from omnimem_eval import metrics
from omnimem_eval.benchmarks import BENCHMARKS
from omnimem_eval.runs.digests import digest
from omnimem_eval.runs.selection import Selection
from omnimem_eval.types import Case, Outcome, Question

K = 10


@dataclass(frozen=True)
class Attempt:
    """What a scoring function is given. `evidence` has the ids of the turns that the program's `context` cites.

    `answer()` has the task agent answer. An agent's task may go on with `read(question)` and `write(text)`.
    """

    case: Case
    question: Question
    context: str
    evidence: list[str]
    answer: Callable[[], str]
    read: Callable[[str], str]
    write: Callable[[str], None]


Scorer = Callable[[Attempt], float]


def cases_of(task: str, data: str | None, tier: str, names: Sequence[str], score: str) -> list[Case]:
    """Questions that the score cannot judge are left out."""
    if task in BENCHMARKS:
        found = Selection(task, _arguments(task, data, tier)).cases()
    elif Path(task).is_file():
        found = _from_lines(Path(task))
    else:
        raise InputError(f"{task!r} is neither a benchmark nor a file. {suggest(task, BENCHMARKS)}")
    if unknown := {*names} - {case.id for case in found}:
        raise InputError(f"There is no history {min(unknown)!r}. {suggest(min(unknown), [one.id for one in found])}")

    def is_scored(one: Question) -> bool:
        return {"recall": bool(one.clues) and one.type not in ("adversarial", "REF"), "answer": bool(one.answer)}.get(
            score, True
        )

    chosen = [replace(case, questions=[*filter(is_scored, case.questions)]) for case in found]
    chosen = [case for case in chosen if case.questions and case.id in (names or [case.id])]
    if len(chosen) < 2:
        raise InputError(
            f"Evolving needs two histories with questions that --score {score} can judge, one to search on and one to "
            f"test on, but there {'is one' if chosen else 'are none'}. See docs/evolution.md."
        )
    return chosen


def scorer_named(name: str) -> Scorer:
    """A function of the user's own runs here, unsandboxed."""
    if name in ("recall", "answer"):
        return _recall if name == "recall" else _answer
    module, _, function = name.rpartition(":")
    if not module:
        raise InputError(f"--score takes recall, answer or FILE.py:FUNCTION, not {name!r}.")
    try:
        scorer: Scorer = (runpy.run_path(module) if module.endswith(".py") else vars(import_module(module)))[function]
    except (ImportError, OSError, SyntaxError, KeyError, ValueError) as error:
        raise InputError(f"The scoring function {name!r} cannot be loaded ({error!r}). Check --score.") from error
    return scorer


def _recall(attempt: Attempt) -> float:
    return metrics.recall(attempt.evidence, attempt.question.clues)


def _answer(attempt: Attempt) -> float:
    """The benchmark's own measure, or else F1."""
    case, question, reply = attempt.case, attempt.question, attempt.answer()
    outcome = Outcome("program", question.id, None, [], reply)
    own = BENCHMARKS[case.benchmark].score(case, question, outcome, K) if case.benchmark in BENCHMARKS else {}
    plain = metrics.f1(metrics.locomo_words(reply), metrics.locomo_words(question.answer))
    return own.get("string_match", own.get("f1", plain))


def _arguments(benchmark: str, data: str | None, tier: str) -> dict[str, Any]:
    if benchmark == "omnimembench":
        return {"data": data, "media": None, "tiers": [tier_name(tier)], "characters": [], "mode": "raw"}
    if data is None:
        raise InputError(f"{benchmark} needs its file. Give --data.")
    return {"data": data, "conversations" if benchmark == "locomo" else "questions": []}


def _from_lines(path: Path) -> list[Case]:
    lines: defaultdict[str, list[tuple[str, dict[str, Any]]]] = defaultdict(list)
    for place, fields in jsonl.objects(path):
        lines[str(fields.pop("case", ""))].append((place, fields))
    return [_case(path, name, found) for name, found in lines.items()]


def _case(path: Path, name: str, lines: Sequence[tuple[str, dict[str, Any]]]) -> Case:
    """Turns are renamed by position, so that no id tells."""
    said = [(place, fields) for place, fields in lines if "question" not in fields]
    turns = [jsonl.turn_of(fields, f"t{at}", place, path.parent) for at, (place, fields) in enumerate(said, 1)]
    ids = {str(fields["id"]): str(turn.id) for (_, fields), turn in zip(said, turns, strict=True) if "id" in fields}
    asked = [(place, fields) for place, fields in lines if "question" in fields]
    questions = [_question(str(at), place, fields, ids) for at, (place, fields) in enumerate(asked, 1)]
    if not turns:
        raise InputError(f"{path}: the case {name!r} has questions but no turns. Give its turns the same 'case'.")
    namespace = f"task-{digest(str(path.parent), [fields for _, fields in said])[:12]}"
    return Case("own", name, None, namespace, turns, questions, None, {new: old for old, new in ids.items()})


def _question(id: str, place: str, fields: Mapping[str, Any], ids: Mapping[str, str]) -> Question:
    evidence = fields.get("evidence") or []
    cited = [*map(str, evidence if isinstance(evidence, list) else [evidence])]
    if unknown := [one for one in cited if one not in ids]:
        raise InputError(f"{place}: no turn of this case has the id {unknown[0]!r}. Check 'evidence' and 'case'.")
    if not (text := string_in(fields, "question", place).strip()):
        raise InputError(f"{place}: the question is empty. Write it, or delete the line.")
    answer = "" if fields.get("answer") is None else str(fields["answer"])
    return Question(id, text, "own", answer, [ids[one] for one in cited], source=fields)
