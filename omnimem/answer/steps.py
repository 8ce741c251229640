"""Work on many questions at once. Each is a generator that yields prompts, so that they share each model's batches."""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Literal, TypeAlias, TypeVar

from omnimem.base.stopping import stop_event
from omnimem.base.types import Step
from omnimem.protocols import Prompt, Reply
from omnimem.runtime.models import Models

T = TypeVar("T")
Role: TypeAlias = Literal["chat", "reader", "captioner"]
Work: TypeAlias = Generator[tuple[Role, list[Prompt]] | Step, list[Reply], T]
"""Yields prompts for a model and is sent the replies, or yields a step that it has taken. Returns its result."""


def run(models: Models, works: Sequence[Work[T]]) -> Iterator[tuple[int, Step | T]]:
    """Yield the steps and the result of each work, with its index, as they come."""
    waiting: dict[int, tuple[Role, list[Prompt]]] = {}

    def advance(index: int, replies: list[Reply] | None) -> Iterator[tuple[int, Step | T]]:
        try:
            wanted = next(works[index]) if replies is None else works[index].send(replies)
            while isinstance(wanted, Step):
                yield index, wanted
                wanted = next(works[index])
            waiting[index] = wanted
        except StopIteration as finished:
            yield index, finished.value

    for index in range(len(works)):
        yield from advance(index, None)
    while waiting:
        if stop_event().is_set():
            raise CancelledError
        role = max(role for role, _ in waiting.values())  # all the reading, then all the looking
        due = {index: waiting.pop(index)[1] for index in [*waiting] if waiting[index][0] == role}
        prompts = [prompt for group in due.values() for prompt in group]
        replies = iter(models.get(role).complete(prompts) if prompts else ())
        for index, group in due.items():
            yield from advance(index, [next(replies) for _ in group])


def results(models: Models, works: Sequence[Work[T]]) -> list[T]:
    found = {index: event for index, event in run(models, works) if not isinstance(event, Step)}
    return [found[index] for index in range(len(works))]


def chance_of(choice: str, reply: Reply) -> float:
    """Return how likely the model found one of two choices. One that gives no confidence is taken at its word."""
    confidence = 0.9 if reply.confidence is None else reply.confidence
    return confidence if reply.text.casefold().startswith(choice) else 1 - confidence
