"""Count and log the calls of language models, and keep them within a run's limits."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from omnimem import OmnimemError
from omnimem.protocols import ChatModel, Prompt, Reply
from omnimem_eval.calls import estimate_tokens, prompt_texts

SEARCH_SHARE = 0.8  # the rest is for choosing and testing the winner
_USAGE = re.compile(r'^\{"tokens": (\d+),', re.MULTILINE)


class SpentError(OmnimemError):
    """The budget does not cover another call."""


class Budget:
    """Counts and logs calls of language models, and refuses the one that would go over. It resumes from its log."""

    def __init__(self, log: Path, max_calls: int | None, max_tokens: int | None) -> None:
        earlier = [*map(int, _USAGE.findall(log.read_text()))] if log.is_file() else []
        self.calls, self.tokens, self.share = len(earlier), sum(earlier), SEARCH_SHARE
        self._log, self._limits = log, {"calls": max_calls, "tokens": max_tokens}

    def call(self, role: str, model: ChatModel, prompt: Prompt) -> Reply:
        texts = prompt_texts(prompt)
        sent = sum(map(estimate_tokens, texts))
        for name, needed in (("calls", self.calls + 1), ("tokens", self.tokens + sent + prompt.max_tokens)):
            if (limit := self._limits[name]) is not None and needed > self.share * limit:
                raise SpentError(f"The budget of {limit:,} {name} does not cover more. Raise --max-{name} to go on.")
        [reply] = model.complete([prompt])
        tokens = sent + estimate_tokens(reply.text)
        self.calls, self.tokens = self.calls + 1, self.tokens + tokens
        with self._log.open("a") as file:
            file.write(json.dumps({"tokens": tokens, "role": role, "prompt": texts, "reply": reply.text}) + "\n")
        return reply


@dataclass(frozen=True)
class Metered:
    """A chat model whose calls are charged to a budget."""

    budget: Budget
    role: str
    model: ChatModel

    def complete(self, prompts: Sequence[Prompt]) -> list[Reply]:
        return [self.budget.call(self.role, self.model, prompt) for prompt in prompts]
