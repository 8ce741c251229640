"""What the parts share: a store with cached models, asking with and without consolidation, and paired figures."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from omnimem.answer.ask import answer
from omnimem.base.errors import InputError
from omnimem.base.text_files import read_lines
from omnimem.base.types import Filters, Hit, OnProgress
from omnimem.memory import Memory
from omnimem.recall.recall import recall
from omnimem.runtime.config import Config
from omnimem_eval.runs.calls import Calls
from omnimem_eval.summary import Estimate, estimate

K = 10

Row = TypeVar("Row", bound=BaseModel)


@dataclass(frozen=True)
class Figure:
    """`gain` is paired, against the first arm of the same measure."""

    measure: str
    arm: str
    value: Estimate
    gain: Estimate | None = None


@dataclass(frozen=True)
class Trial:
    store: Path
    config: Config
    device: str
    calls: Calls
    progress: OnProgress

    @contextmanager
    def memory(self, namespace: str, **settings: Any) -> Iterator[Memory]:
        """Nothing is learnt from use unless the settings say so, so the order of questions changes no score."""
        knowledge = self.config.knowledge.model_copy(update={"learning": False, **settings})
        config = self.config.model_copy(update={"knowledge": knowledge})
        with Memory(self.store, namespace, config, device=self.device) as memory:
            memory.workspace.models.build_with(self.calls.build)
            yield memory


def rows(path: Path, shape: type[Row]) -> list[Row]:
    found = []
    for number, line in enumerate(read_lines(path), start=1):
        try:
            found += [shape.model_validate_json(line)] if line.strip() else []
        except ValidationError as error:
            raise InputError(f"{path}, line {number}: {error.errors()[0]['msg']}. See docs/knowledge.md.") from error
    return found


def recalled(memory: Memory, questions: Sequence[str], filters: Filters, consolidated: bool) -> list[list[Hit]]:
    return recall(memory.workspace.tables, memory.workspace.models, questions, K, memory._view(filters), consolidated)


def answered(memory: Memory, questions: Sequence[str], found: Sequence[Sequence[Hit]], filters: Filters) -> list[str]:
    return [one.text for one in answer(*memory.workspace, questions, found, memory._view(filters).today)]


def compared(measure: str, arms: Mapping[str, Sequence[float]]) -> list[Figure]:
    """Each arm has a score for the same items, in the same order."""
    first = next(iter(arms.values()), [])
    return [
        Figure(
            measure,
            arm,
            estimate(scores),
            None if scores is first else estimate([a - b for a, b in zip(scores, first, strict=True)]),
        )
        for arm, scores in arms.items()
        if scores
    ]
