"""What a model must offer to plug in. docs/plugins.md has a complete example.

A back end is a class registered under the entry point group `omnimem.<role>`. It is built with
keyword arguments: `model`, `revision`, `device` and the other keys of its config section.
Building it is cheap; weights load on first use. It raises `ModelUnavailableError` when its
weights or its package cannot be had. It may have a method `download_bytes()`, which says how much
it has yet to fetch, for `omnimem doctor`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Vectors: TypeAlias = NDArray[np.float32]
"""Unit-length rows, one per input."""
Pixels: TypeAlias = NDArray[np.uint8]
"""Upright RGB: (height, width, 3), or (count, height, width, 3) for a batch."""
Samples: TypeAlias = NDArray[np.float32]
"""Mono sound between -1 and 1."""

SPEECH_RATE = 16_000
SPEECH_CLIP_SECONDS = 30


@dataclass(frozen=True)
class Space:
    """What makes vectors comparable. Device, precision and runtime are no part of it."""

    model: str
    revision: str
    preprocessing: str
    dimension: int


@dataclass(frozen=True)
class Geometry:
    """How a picture becomes a model's input: squashed, centre-cropped, or centred on black."""

    width: int
    height: int
    fit: Literal["squash", "crop", "pad"] = "squash"
    resample: Literal["bilinear", "bicubic"] = "bilinear"


class Encoder(Protocol):
    """Puts queries into a vector space."""

    @property
    def space(self) -> Space: ...

    def encode_queries(self, texts: Sequence[str]) -> Vectors: ...


class TextEncoder(Encoder, Protocol):
    """The `text` role."""

    def split(self, text: str) -> list[str]:
        """Cut a text into passages that the model reads whole."""

    def encode_passages(self, texts: Sequence[str]) -> Vectors: ...


class VisualEncoder(Encoder, Protocol):
    """The `visual` role."""

    @property
    def geometry(self) -> Geometry: ...

    @property
    def batch_size(self) -> int:
        """How many frames one call needs to keep the hardware busy."""

    def encode_frames(self, frames: Pixels) -> Vectors:
        """Encode a batch of frames that already have the model's geometry."""


class SoundEncoder(Encoder, Protocol):
    """The `sound` role."""

    @property
    def sample_rate(self) -> int: ...

    @property
    def window_seconds(self) -> float: ...

    @property
    def batch_size(self) -> int: ...

    def encode_windows(self, windows: Sequence[Samples]) -> Vectors:
        """Encode windows at `sample_rate`, none longer than `window_seconds`."""


class VoiceDetector(Protocol):
    """The `voice` role. It is built and run in each decoding process, on the CPU."""

    def find_speech(self, samples: Samples) -> list[tuple[float, float]]:
        """Return the start and end second of each stretch of speech in 16 kHz sound."""


@dataclass(frozen=True)
class Phrase:
    """Words, and the seconds of their clip between which they are spoken."""

    start: float
    end: float
    text: str


class Transcriber(Protocol):
    """The `speech` role."""

    @property
    def batch_size(self) -> int: ...

    def transcribe(self, clips: Sequence[Samples]) -> list[list[Phrase]]:
        """Transcribe 16 kHz clips of at most 30 seconds each."""


@dataclass(frozen=True)
class Likeness:
    """The similarities from which speech counts as one person's.

    They are between the start and the end of a phrase, between phrases of one recording, and between the whole
    voices of two recordings.
    """

    in_phrase: float
    in_recording: float
    across_recordings: float


class SpeakerEncoder(Protocol):
    """The `speakers` role."""

    @property
    def likeness(self) -> Likeness: ...

    @property
    def window_seconds(self) -> float: ...

    @property
    def batch_size(self) -> int: ...

    def encode_windows(self, windows: Sequence[Samples]) -> Vectors:
        """Encode the voice in each window of 16 kHz speech, none longer than `window_seconds`."""


class Ocr(Protocol):
    """The `ocr` role. If it has an attribute `threads`, `read` is called from so many at once."""

    def read(self, picture: Pixels) -> str:
        """Return the text in a picture, or an empty string."""


class Reranker(Protocol):
    """The `reranker` role."""

    def score(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """Return the log-odds that each passage bears on its question."""


class Entailment(Protocol):
    """The `entailment` role."""

    def score(self, pairs: Sequence[tuple[str, str]]) -> list[list[float]]:
        """Return the probabilities that each premise entails its hypothesis, and that it contradicts it."""


class EntityFinder(Protocol):
    """The `entities` role."""

    def find(self, texts: Sequence[str]) -> list[list[tuple[str, str]]]:
        """Return each text's names, each with its kind: "person", "place", "organisation" or "other"."""


@dataclass(frozen=True)
class Picture:
    """A photo or a frame in a prompt, as JPEG."""

    jpeg: bytes


@dataclass(frozen=True)
class Clip:
    """A stretch of sound in a prompt, as WAV."""

    wav: bytes


Part: TypeAlias = str | Picture | Clip


@dataclass(frozen=True)
class Tool:
    """What a model may call. `parameters` has a JSON schema for each argument; a `default` makes it optional."""

    name: str
    description: str
    parameters: Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Call:
    """A model's call of a tool. Neither its name nor its arguments have been checked."""

    name: str
    arguments: Mapping[str, Any]
    id: str = ""


@dataclass(frozen=True)
class Result:
    """A call that the model has made, and what came of it."""

    call: Call
    text: str
    media: Sequence[Part] = ()


@dataclass(frozen=True)
class Prompt:
    """One request. `system` holds our instructions; users' text goes only into `parts`.

    `choices` are the replies that the prompt asks for. A back end that can should pick among them alone.
    One that knows its model's probabilities never begins like `refusal`, and gives the chance of that as the reply's
    `doubt`. Any other may ignore it.

    With a JSON `schema`, the prompt asks for such an object. A back end that can should allow no other reply.

    A model may reply with calls of `tools`. It is then sent the same prompt again, with the `results` of all its calls
    so far. A back end that ignores `tools` answers in one step.
    """

    parts: Sequence[Part]
    system: str = ""
    max_tokens: int = 256
    choices: tuple[str, ...] = ()
    refusal: str = ""
    tools: Sequence[Tool] = ()
    results: Sequence[Result] = ()
    schema: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Reply:
    """A model's reply, without its reasoning.

    `confidence` is the probability that the model gave to this reply, where the back end knows it.
    `finished` is false when it stopped at the token limit. `notes` say what it was not shown.
    """

    text: str
    confidence: float | None = None
    finished: bool = True
    notes: tuple[str, ...] = ()
    doubt: float | None = None
    calls: tuple[Call, ...] = ()


class ChatModel(Protocol):
    """The `captioner`, `reader` and `chat` roles, all registered under `omnimem.chat`."""

    def complete(self, prompts: Sequence[Prompt]) -> list[Reply]: ...


@dataclass(frozen=True)
class Hardware:
    """Where models run, and how fast it multiplies matrices. With `int8`, the models that can use that."""

    device: str
    name: str
    count: int
    precision: str
    gflops: float
    int8: bool = False
