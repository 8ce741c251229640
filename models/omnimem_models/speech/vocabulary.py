"""The tokens that steer Whisper, whichever library runs it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from omnimem.base.errors import ConfigError

SECONDS_PER_TICK = 0.02


@dataclass(frozen=True)
class Vocabulary:
    """Words come before `end`, control tokens after it, and timestamps from `first_tick` on.

    `languages` maps codes such as "en" to tokens, and is empty for an English-only model.
    """

    end: int
    start: int
    first_tick: int
    languages: Mapping[str, int]
    suppressed: Sequence[int]
    decode: Callable[[list[int]], str]

    @property
    def no_speech(self) -> int:
        return self.first_tick - 2

    @property
    def transcribe(self) -> int:
        return self.first_tick - 5

    def tick(self, second: float) -> int:
        return self.first_tick + round(second / SECONDS_PER_TICK)

    def language_token(self, language: str | None) -> int | None:
        """None when the language is to be detected, or the model has no choice."""
        if language is None or (language == "en" and not self.languages):
            return None
        if language not in self.languages:
            known = ", ".join(sorted(self.languages)) or "en"
            raise ConfigError(f"This Whisper model knows no language {language!r}. Choose from: {known}.")
        return self.languages[language]
