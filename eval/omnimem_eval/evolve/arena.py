"""Put questions to programs. Each history is indexed once, and each program is written all of it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from numbers import Real

from omnimem.answer.ask import answer
from omnimem.base.errors import InputError
from omnimem.base.types import OnProgress
from omnimem.memory import Memory
from omnimem.programs.interface import Limits
from omnimem.programs.program import Program, respond
from omnimem.programs.resources import Resources
from omnimem.protocols import Vectors
from omnimem_eval.evolve.record import Transcript
from omnimem_eval.evolve.tasks import Attempt, K, Scorer
from omnimem_eval.runs.indexing import index_case
from omnimem_eval.types import Case, Question

Asked = tuple[Case, Question]

_CLUES_SHOWN, _CLUE_CHARACTERS = 3, 300


@dataclass
class Arena:
    memory: Memory
    scorer: Scorer
    limits: Limits
    progress: OnProgress
    _prepared: dict[str, Resources] = field(default_factory=dict)

    def run(self, source: str, asked: Sequence[Asked]) -> list[Transcript]:
        """The questions come grouped by history. A fault of the program raises `ProgramError`."""
        return [
            transcript
            for _, group in groupby(asked, key=lambda pair: pair[0].id)
            for transcript in self._run_on(source, [*group])
        ]

    def encode(self, asked: Sequence[Asked]) -> Vectors:
        return self.resources(asked[0][0]).encode([question.text for _, question in asked], are_queries=True)

    def resources(self, case: Case) -> Resources:
        if case.id not in self._prepared:
            memory = self.memory.for_namespace(case.namespace)
            index_case(memory, case, self.progress)
            now = case.now or memory.list(1)[0].at
            self._prepared[case.id] = Resources(memory.workspace.tables, memory.workspace.models, now)
        return self._prepared[case.id]

    def _run_on(self, source: str, asked: Sequence[Asked]) -> Iterator[Transcript]:
        resources = self.resources(asked[0][0])
        with closing(Program(source, resources, self.limits)) as program:
            for words, raw_text in resources.turns:
                program.write(words, raw_text)
            for case, question in asked:
                yield self._attempt(program, resources, case, question)

    def _attempt(self, program: Program, resources: Resources, case: Case, question: Question) -> Transcript:
        context = program.read(question.text)
        hits, log = resources.evidence(context, K), program.log
        evidence = [hit.record.id for hit in hits]

        @cache
        def reply() -> str:
            if resources.models.enabled("chat"):
                return respond(resources, program.schema, question.text, context)
            return answer(
                *self.memory.for_namespace(case.namespace).workspace, [question.text], [hits], resources.view.today
            )[0].text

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
