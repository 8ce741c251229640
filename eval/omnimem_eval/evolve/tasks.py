"""A task's histories and questions, and how a program is run on them and scored."""

import runpy
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from numbers import Real
from pathlib import Path
from typing import Any

from more_itertools import map_reduce, partition

from omnimem import InputError, Memory
from omnimem.base.types import OnProgress, When
from omnimem.programs.handles import Handles
from omnimem.programs.interface import Limits
from omnimem.programs.resources import Resources
from omnimem.programs.running import Running
from omnimem.protocols import Vectors
from omnimem.runtime.plugins import suggest
from omnimem.runtime.tables import Tables
from omnimem.sources import jsonl
from omnimem.sources.parsing import string_in
from omnimem_eval import metrics
from omnimem_eval.benchmarks import BENCHMARKS
from omnimem_eval.calls import digest
from omnimem_eval.cases import index_case, read_cases
from omnimem_eval.evolve.record import Transcript
from omnimem_eval.types import Case, Outcome, Question

K = 10
Asked = tuple[Case, Question]
_CLUES_SHOWN, _CLUE_CHARACTERS = 3, 300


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


ScoreFunction = Callable[[Attempt], float]


@dataclass(frozen=True)
class Split:
    """The questions to search on, those to choose the winner by, and those for its figure."""

    search: list[Asked]
    choice: list[Asked]
    test: list[Asked]


def cases_of(task: str, data: Path | None, tier: str, names: Sequence[str]) -> list[Case]:
    """Return the chosen cases of a benchmark or a file."""
    if task in BENCHMARKS:
        found = read_cases(task, data, tier)
    elif Path(task).is_file():
        found = _from_lines(Path(task))
    else:
        raise InputError(f"{task!r} is neither a benchmark nor a file. {suggest(task, BENCHMARKS)}")
    if unknown := {*names} - {case.id for case in found}:
        raise InputError(f"There is no history {min(unknown)!r}. {suggest(min(unknown), [one.id for one in found])}")
    return [case for case in found if case.id in (names or [case.id])]


def default_score(cases: Sequence[Case]) -> str:
    return "answer" if any(_shares(case, one, "") for case in cases for one in case.questions) else "recall"


def split(cases: Sequence[Case], score: str, held_out: float, size: int | None) -> Split:
    """Hold out the last histories, or a share of the only one's questions, and deal those into two sets of one size.

    Questions that the score cannot judge are left out. So is a repeated one, which would not be unseen.
    """

    def is_scored(case: Case, one: Question) -> bool:
        return bool(_shares(case, one, "")) if score == "answer" else score != "recall" or one.has_evidence

    every = [
        *{(case.id, one.text): (case, one) for case in cases for one in case.questions if is_scored(case, one)}.values()
    ]
    every.sort(key=lambda pair: digest(pair[0].id, pair[1].text))
    histories = [case.id for case in cases if any(case is its for its, _ in every)]
    if len(histories) > 1:
        last = histories[-min(len(histories) - 1, max(1, round(len(histories) * held_out))) :]
        unseen, seen = partition(lambda pair: pair[0].id not in last, every)
    else:
        unseen, seen = iter(every[: (count := round(len(every) * held_out))]), iter(every[count:])
    search, rest = [*seen], [*unseen]
    if not (search and rest):
        raise InputError(
            f"Evolving needs questions to search on and others to test on, but --score {score} can judge {len(every)}. "
            "Add some, as docs/evolution.md describes."
        )
    return Split(search, rest[1::2][:size], rest[::2][:size])


def scorer_named(name: str) -> ScoreFunction:
    """A function of the user's own runs here, unsandboxed."""
    if name in ("recall", "answer"):
        return _recall if name == "recall" else _answer
    module, _, function = name.rpartition(":")
    if not module:
        raise InputError(f"--score takes recall, answer or FILE.py:FUNCTION, not {name!r}.")
    try:
        scorer: ScoreFunction = (runpy.run_path(module) if module.endswith(".py") else vars(import_module(module)))[
            function
        ]
    except (ImportError, OSError, SyntaxError, KeyError, ValueError) as error:
        raise InputError(f"The scoring function {name!r} cannot be loaded ({error!r}). Check --score.") from error
    return scorer


def _recall(attempt: Attempt) -> float:
    return metrics.recall(attempt.evidence, attempt.question.clues)


def _answer(attempt: Attempt) -> float:
    shares = _shares(attempt.case, attempt.question, attempt.answer())
    return shares["right"] - shares["wrong"]


def _shares(case: Case, question: Question, reply: str) -> dict[str, float]:
    """By the benchmark's own measure. F1 stands in where it has none but a judge's, or for a task of one's own."""
    if case.benchmark in ("own", "longmemeval"):
        f1 = metrics.f1(metrics.locomo_words(reply), metrics.locomo_words(question.answer))
        return metrics.shares({"f1": f1}, reply) if question.answer else {}
    outcome = Outcome("program", question.id, None, [], reply)
    return metrics.shares(BENCHMARKS[case.benchmark].score(case, question, outcome, K), reply)


def _from_lines(path: Path) -> list[Case]:
    lines = map_reduce(jsonl.objects(path), lambda line: str(line[1].pop("case", "")))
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


@dataclass
class Evaluator:
    """Puts questions to programs. Each history is indexed once, and each program is written all of it."""

    memory: Memory
    scorer: ScoreFunction
    limits: Limits
    progress: OnProgress
    consolidates: bool
    _prepared: dict[str, Resources] = field(default_factory=dict)

    @property
    def worst(self) -> float:
        """The score of a program that fails."""
        return -1.0 if self.scorer is _answer else 0.0

    def run(self, source: str, asked: Sequence[Asked]) -> Generator[Transcript, None, None]:
        """Yield a transcript as each is wanted, history by history. A fault of the program raises `ProgramError`."""
        for own in map_reduce(asked, lambda pair: pair[0].id).values():
            with closing(Running(source, self.resources(own[0][0]), self.limits)) as running:
                running.catch_up()
                yield from (self._attempt(running, case, question) for case, question in own)

    def encode(self, asked: Sequence[Asked]) -> Vectors:
        return self.resources(asked[0][0]).encode([question.text for _, question in asked], are_queries=True)

    def example(self, case: Case) -> str:
        """Return a `raw_text`."""
        turns = self.resources(case).tables.turns
        return Handles().issue(turns.entries(turns.keys(1))[0])[1]

    def resources(self, case: Case) -> Resources:
        if case.id not in self._prepared:
            memory = self.memory.for_namespace(case.namespace)
            index_case(memory, case, self.progress)
            if self.consolidates:
                memory.consolidate(now=_now(case, memory.workspace.tables), progress=self.progress)
            self._prepared[case.id] = Resources(*memory.workspace[:2], is_still=True)
        return self._prepared[case.id]

    def _attempt(self, running: Running, case: Case, question: Question) -> Transcript:
        tables = self.resources(case).tables
        view = running.view_on(_now(case, tables))
        context, found = running.read(question.text, K, view)
        evidence, log = [hit.record.id for hit in found.hits], running.program.log
        answer = cache(lambda: running.answer(self.memory.workspace.decoder, question.text, found, K, view))
        attempt = Attempt(
            case,
            question,
            context,
            evidence,
            lambda: answer().text,
            running.program.read,
            lambda text: running.program.write(text, text),
        )
        score: object = self.scorer(attempt)
        if not isinstance(score, Real) or not self.worst <= float(score) <= 1:
            raise InputError(f"The scoring function gave {score!r:.40}. It must give a number from 0 to 1.")
        missed = [turn.text[:_CLUE_CHARACTERS] for turn in case.turns if turn.id in {*question.clues} - {*evidence}]
        return Transcript(
            question=question.text,
            reference=question.answer,
            context=context,
            reply=answer().text if answer.cache_info().currsize else None,
            ranks=[rank for rank, id in enumerate(evidence, start=1) if id in question.clues],
            missed=missed[:_CLUES_SHOWN],
            log=log,
            score=float(score),
        )


def _now(case: Case, tables: Tables) -> When:
    return case.now or tables.turns.entries(tables.turns.keys(1))[0].record.at
