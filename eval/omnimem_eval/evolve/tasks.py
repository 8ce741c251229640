"""A task's histories and questions, and how a program is run on them and scored."""

import math
import runpy
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import import_module
from numbers import Real
from pathlib import Path
from typing import Any

from more_itertools import map_reduce

from omnimem import InputError, Memory
from omnimem.base.types import OnProgress
from omnimem.programs.interface import Limits
from omnimem.programs.program import Program, respond
from omnimem.programs.resources import Resources
from omnimem.protocols import Vectors
from omnimem.runtime.plugins import suggest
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


def cases_of(task: str, data: Path | None, tier: str, names: Sequence[str], score: str) -> list[Case]:
    """Return the chosen cases of a benchmark or a file, without the questions that the score cannot judge."""
    if task in BENCHMARKS:
        found = read_cases(task, data, tier)
    elif Path(task).is_file():
        found = _from_lines(Path(task))
    else:
        raise InputError(f"{task!r} is neither a benchmark nor a file. {suggest(task, BENCHMARKS)}")
    if unknown := {*names} - {case.id for case in found}:
        raise InputError(f"There is no history {min(unknown)!r}. {suggest(min(unknown), [one.id for one in found])}")

    def is_scored(one: Question) -> bool:
        return {"recall": one.has_evidence, "answer": bool(one.answer)}.get(score, True)

    chosen = [replace(case, questions=[*filter(is_scored, case.questions)]) for case in found]
    chosen = [case for case in chosen if case.questions and case.id in (names or [case.id])]
    if len(chosen) < 2:
        raise InputError(
            f"Evolving needs two histories with questions that --score {score} can judge, one to search on and one to "
            f"test on, but there {'is one' if chosen else 'are none'}. See docs/evolution.md."
        )
    return chosen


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
    """The benchmark's own measure, or else F1."""
    case, question, reply = attempt.case, attempt.question, attempt.answer()
    outcome = Outcome("program", question.id, None, [], reply)
    own = BENCHMARKS[case.benchmark].score(case, question, outcome, K) if case.benchmark in BENCHMARKS else {}
    plain = metrics.f1(metrics.locomo_words(reply), metrics.locomo_words(question.answer))
    return own.get("string_match", own.get("f1", plain))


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
    _prepared: dict[str, Resources] = field(default_factory=dict)

    def run(self, source: str, asked: Sequence[Asked]) -> list[Transcript]:
        """A fault of the program raises `ProgramError`."""
        transcripts = []
        for own in map_reduce(asked, lambda pair: pair[0].id).values():
            resources = self.resources(own[0][0])
            with closing(Program(source, resources, self.limits)) as program:
                for words, raw_text in resources.turns:
                    program.write(words, raw_text)
                transcripts += [self._attempt(program, resources, case, question) for case, question in own]
        return transcripts

    def encode(self, asked: Sequence[Asked]) -> Vectors:
        return self.resources(asked[0][0]).encode([question.text for _, question in asked], are_queries=True)

    def resources(self, case: Case) -> Resources:
        if case.id not in self._prepared:
            memory = self.memory.for_namespace(case.namespace)
            index_case(memory, case, self.progress)
            tables, models, _ = memory.workspace
            self._prepared[case.id] = Resources(tables, models, case.now or memory.list(1)[0].at)
        return self._prepared[case.id]

    def _attempt(self, program: Program, resources: Resources, case: Case, question: Question) -> Transcript:
        context = program.read(question.text)
        hits, log = resources.evidence(context, K), program.log
        evidence = [hit.record.id for hit in hits]

        @cache
        def reply() -> str:
            if resources.models.enabled("chat"):
                return respond(resources, program.schema, question.text, context)
            memory = self.memory.for_namespace(case.namespace)
            return memory.ask_many([question.text], hits=[hits], now=resources.view.today)[0].text

        attempt = Attempt(
            case, question, context, evidence, reply, program.read, lambda text: program.write(text, text)
        )
        score: object = self.scorer(attempt)
        if not isinstance(score, Real) or not math.isfinite(score) or not 0 <= float(score) <= 1:
            raise InputError(f"The scoring function gave {score!r:.40}. It must give a number from 0 to 1.")
        missed = [turn.text[:_CLUE_CHARACTERS] for turn in case.turns if turn.id in {*question.clues} - {*evidence}]
        return Transcript(
            question=question.text,
            reference=question.answer,
            context=context,
            reply=reply() if reply.cache_info().currsize else None,
            missed=missed[:_CLUES_SHOWN],
            log=log,
            score=float(score),
        )
