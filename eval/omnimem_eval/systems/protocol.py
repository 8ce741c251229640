"""A system is a class that is built with one `History` and follows `Retriever` or `Reader`.

It may have a `note`, a sentence for the report on how it was run, and a method `close()`.
"""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from omnimem.base.errors import OmnimemError
from omnimem.base.types import Hit


@runtime_checkable
class Retriever(Protocol):
    """Finds the evidence, from which the answerer that all systems share then answers."""

    def recall(self, questions: Sequence[str], k: int) -> Sequence[Sequence[str | Hit]]:
        """For each question, at most `k` turn ids or hits, best first."""


@runtime_checkable
class Reader(Protocol):
    """Answers without retrieving. `evidence` is the text that it hands to its model with each question."""

    evidence: str

    def answer(self, questions: Sequence[str]) -> Sequence[str]: ...


class NotRunError(OmnimemError):
    """A system lacks something that it needs. The report lists it as not run, with this message."""
