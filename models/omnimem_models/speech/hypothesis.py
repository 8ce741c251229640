"""Whisper's vocabulary, and its hypothesis for one clip: the phrases, and whether to believe them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from omnimem.base.errors import ConfigError
from omnimem.protocols import Phrase

_TOKENS_PER_SECOND = 20  # English needs about 4; scripts that are spelt in bytes need far more
_SPARE_TOKENS = 12
_MAX_TOKENS = 440  # the decoder has 448 positions, prompt included
_LOOP_REPEATS = 4
_LOOP_TOKENS = 24
_FEW_TOKENS = 6
_SKIMMED_SECONDS_PER_TOKEN = 2
_SKIMMED_SECONDS = 6
_SECONDS_PER_TIMESTAMP = 0.02


@dataclass(frozen=True)
class Vocabulary:
    """Words come before `end`, control tokens after it, and timestamps from `first_timestamp` on.

    `languages` maps codes such as "en" to tokens, and is empty for an English-only model.
    """

    end: int
    start: int
    first_timestamp: int
    languages: Mapping[str, int]
    suppressed: Sequence[int]
    decode: Callable[[list[int]], str]

    @property
    def no_speech(self) -> int:
        return self.first_timestamp - 2

    @property
    def transcribe(self) -> int:
        return self.first_timestamp - 5

    def timestamp(self, second: float) -> int:
        return self.first_timestamp + round(second / _SECONDS_PER_TIMESTAMP)

    def language_token(self, language: str | None) -> int | None:
        """None when the language is to be detected, or the model has no choice."""
        if language is None or (language == "en" and not self.languages):
            return None
        if language not in self.languages:
            known = ", ".join(sorted(self.languages)) or "en"
            raise ConfigError(f"This Whisper model knows no language {language!r}. Choose from: {known}.")
        return self.languages[language]


@dataclass
class Segment:
    """A phrase in tokens. It has no `end` while it is being written."""

    start: float
    end: float | None = None
    words: list[int] = field(default_factory=list)


class Hypothesis:
    """Grows token by token. The model writes each phrase as a timestamp, words and a timestamp.

    `speech_probability` is that the clip holds speech, and `language_probability` that of its likeliest
    language. `derailed` is set when it loops or writes more than anyone says in the time.
    """

    def __init__(
        self, vocabulary: Vocabulary, seconds: float, speech_probability: float, language_probability: float
    ) -> None:
        self.seconds = seconds
        self.speech_probability = speech_probability
        self.derailed = False
        self.segments: list[Segment] = []
        self._vocabulary = vocabulary
        self._language_probability = language_probability
        self._words: list[int] = []
        self._log_probabilities: list[float] = []
        self._budget = min(_MAX_TOKENS, _SPARE_TOKENS + _TOKENS_PER_SECOND * seconds)

    def add(self, token: int, log_probability: float) -> bool:
        """Take the model's next token, and say whether to ask for another."""
        if token == self._vocabulary.end:
            return False
        if token < self._vocabulary.first_timestamp:
            self.segments[-1].words.append(token)
            self._words.append(token)
            self._log_probabilities.append(log_probability)
            self._cut_loop()
        else:
            second = (token - self._vocabulary.first_timestamp) * _SECONDS_PER_TIMESTAMP
            if self.segments and self.segments[-1].end is None:
                self.segments[-1].end = second
            else:
                self.segments.append(Segment(second))
            if second >= self.seconds and self.segments[-1].end is not None:
                return False
        self.derailed |= len(self._words) + 2 * len(self.segments) >= self._budget
        return not self.derailed

    @property
    def phrases(self) -> list[Phrase]:
        """In order, and within the clip."""
        return [
            Phrase(segment.start, self._end(segment), text)
            for segment in self.segments
            if segment.start < self.seconds
            and any(map(str.isalnum, text := self._vocabulary.decode(segment.words).strip()))
        ]

    @property
    def confidence(self) -> float:
        """Between 0 and 1: the words' typical probability, lowered by doubt about speech and language.

        Invented words are few or repeated, and come with such doubt. It counts for less the more
        distinct words there are, so that a long passage survives when its language has a close neighbour.
        """
        if not self._words:
            return 0.0
        weight = min(1.0, _FEW_TOKENS / len(set(self._words)))
        belief = self.speech_probability * self._language_probability
        return math.exp(fmean(self._log_probabilities)) * math.pow(belief, weight)

    @property
    def skipped_speech(self) -> bool:
        """Whether a word or two stand for a long stretch, as when the model skips a passage."""
        return any(
            self._end(segment) - segment.start > max(_SKIMMED_SECONDS, _SKIMMED_SECONDS_PER_TOKEN * len(segment.words))
            for segment in self.segments
            if segment.words
        )

    @property
    def broke_off(self) -> bool:
        """Whether it ends by opening a phrase: the model's sign that one runs past the clip's end."""
        return bool(self.segments) and not self.segments[-1].words

    def _end(self, segment: Segment) -> float:
        return self.seconds if segment.end is None else min(segment.end, self.seconds)

    def _cut_loop(self) -> None:
        """If the words end in many copies of one run, keep only the first copy."""
        for period in range(1, len(self._words) // _LOOP_REPEATS + 1):
            copies = max(_LOOP_REPEATS, math.ceil(_LOOP_TOKENS / period))
            if self._words[-period * copies :] == self._words[-period:] * copies:
                for _ in range(period * (copies - 1)):
                    while not self.segments[-1].words:
                        self.segments.pop()
                    self.segments[-1].words.pop()
                    self._words.pop()
                    self._log_probabilities.pop()
                self.derailed = True
                return
