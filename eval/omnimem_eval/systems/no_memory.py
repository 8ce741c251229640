"""What can be guessed from the question alone."""

from collections.abc import Sequence

from omnimem.answer.ask import answer
from omnimem_eval.systems.history import History
from omnimem_eval.systems.prompts import ask_directly

_TASK = "You are asked about a person's past conversations, which you cannot see. Answer from what you know."


class NoMemory:
    evidence = ""

    def __init__(self, history: History) -> None:
        self._history = history
        self._has_chat = history.workspace.models.enabled("chat")
        self.note = "" if self._has_chat else "Without evidence the embedded answerer always abstains."

    def answer(self, questions: Sequence[str]) -> list[str]:
        history = self._history
        if self._has_chat:
            return [reply.text for reply in ask_directly(history, _TASK, [], questions)]
        return [one.text for one in answer(*history.workspace, questions, [[] for _ in questions], history.today)]
