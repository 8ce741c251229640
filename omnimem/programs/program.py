"""A program at work: written to and read through the agent, within its limits."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import ValidationError

from omnimem.programs.agent import Schema, fill
from omnimem.programs.interface import Limits, ProgramError, check_source
from omnimem.programs.sandbox import Sandbox
from omnimem.programs.tools import Services, Tools, Way
from omnimem.protocols import Prompt, Vectors

_SAMPLES = ("Kiln day! The bowls came out blue.\n\nBo came by at 4.", "The new flat in Leeds is noisy.")


class Program:
    def __init__(self, source: str, services: Services, limits: Limits) -> None:
        check_source(source)
        self._services, self._limits = services, limits
        self._tools, self._sandbox = Tools(services, limits), Sandbox(limits)
        try:
            self.schema = Schema.model_validate(self._call("load", source))
        except ValidationError as error:
            self.close()
            fault = error.errors()[0]
            raise ProgramError(f"In load, {'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from error

    @property
    def log(self) -> list[str]:
        """What it logged in its last read or write."""
        return self._sandbox.log

    def write(self, words: str, raw_text: str) -> None:
        fields = fill(self._services, self.schema.item, self.schema.INSTRUCTION_KNOWLEDGE_ITEM, words)
        self._call("write", fields, raw_text)

    def read(self, question: str) -> str:
        text = str(self._call("read", fill(self._services, self.schema.query, self.schema.INSTRUCTION_QUERY, question)))
        if len(text) > (limit := self._limits.read_characters):
            raise ProgramError(f"In read, its output has {len(text):,} characters, over the limit of {limit:,}.")
        return text

    def close(self) -> None:
        self._sandbox.close()

    def _call(self, name: str, *arguments: object) -> Any:
        self._tools.begin(is_write=name == "write")
        try:
            return self._sandbox.call(name, [*arguments], self._tools)
        except ProgramError as error:
            raise ProgramError(f"In {name}, {str(error).rstrip('.')}.") from error


def pass_gates(source: str, limits: Limits) -> None:
    """Load it, write to it and read from it, with stand-ins for every model. A failure raises `ProgramError`."""
    program = Program(source, _Rehearsal(), limits)
    try:
        for number, words in enumerate(_SAMPLES, start=1):
            program.write(words, f"[t{number}] 2024-03-02 Ana: {words}\n[t{number}.m1] image: Three bowls.")
        program.read("What colour were the bowls?")
    finally:
        program.close()


class _Rehearsal:
    has_chat = True

    def encode(self, texts: Sequence[str], are_queries: bool) -> Vectors:
        return np.ones((len(texts), 1), dtype=np.float32)

    def complete(self, prompt: Prompt) -> str:
        return "{}" if re.search(r"\bjson\b", f"{prompt.system} {prompt.parts}", re.IGNORECASE) else "Blue."

    def search(self, way: Way, query: str, k: int) -> list[dict[str, Any]]:
        return [{"turn": "t1", "media": "t1.m1", "score": 1.0, "start": None, "end": None, "text": "Three bowls."}]
