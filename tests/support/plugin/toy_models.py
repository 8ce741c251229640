"""Cheap models that really perceive, though only words, colours and pitches. They plug in by entry point."""

import io
import os
import re
import signal
import time
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from omnimem import ModelError, ModelUnavailableError
from omnimem.protocols import SPEECH_RATE, Geometry, Likeness, Phrase, Picture, Reply, Space

COLOURS = {
    "red": (220, 20, 20),
    "green": (20, 200, 20),
    "blue": (20, 20, 220),
    "yellow": (230, 230, 20),
    "white": (250, 250, 250),
    "black": (5, 5, 5),
}
PITCHES = {"hum": 200, "apple": 500, "banana": 900, "cherry": 1400, "whistle": 3000}

batches = defaultdict(list)
"""The size of every call, by kind."""
broken = {}
"""Kinds that fail, after so many calls."""


def _note(kind, size):
    if kind in broken and len(batches[kind]) >= broken[kind]:
        raise ModelError(f"The toy {kind} model broke.")
    batches[kind].append(size)


def _unit(rows):
    rows = np.asarray(rows, dtype=np.float32)
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-9)


def _mentions(texts, names):
    """A last dimension takes whatever the model does not know."""
    return _unit([[*(name in text.lower() for name in names), 0.01] for text in texts])


def colour_of(pixels):
    return min(COLOURS, key=lambda name: np.abs(np.asarray(pixels).mean(axis=(0, 1)) - COLOURS[name]).sum())


def pitch_of(samples, rate):
    hertz = np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)
    return min(PITCHES, key=lambda name: abs(PITCHES[name] - hertz))


class Toy:
    batch_size = 4

    def __init__(self, model: str, revision: str | None = None, device: str = "auto", variant: str = ""):
        self.name = model
        self._variant = variant

    @property
    def space(self):
        if "weights of " + self.name in broken:
            raise ModelUnavailableError(f"The model {self.name} is not available.")
        return Space(self.name, "1", self._variant, self.dimension)


class Words(Toy):
    dimension = 512

    def split(self, text):
        words = list(re.finditer(r"\S+", text))
        return [text[words[i].start() : words[i : i + 50][-1].end()] for i in range(0, len(words), 50)]

    def encode_queries(self, texts):
        _note("text queries", len(texts))
        return self._encode(texts)

    def encode_passages(self, texts):
        _note("passages", len(texts))
        return self._encode(texts)

    def _encode(self, texts):
        rows = np.zeros((len(texts), self.dimension))
        for row, text in zip(rows, texts, strict=True):
            for word in re.findall(r"\w{4,}", text.lower()):
                row[zlib.crc32((self.name + word).encode()) % self.dimension] = 1
        return _unit(rows)


class Colours(Toy):
    dimension = len(COLOURS) + 1
    geometry = Geometry(16, 16)

    def encode_frames(self, frames):
        _note("frames", len(frames))
        return _mentions(map(colour_of, frames), COLOURS)

    def encode_queries(self, texts):
        return _mentions(texts, COLOURS)


class Mortal(Colours):
    """For Ray actors. `model` is a folder in which each notes its node; one dies in the middle of its work."""

    def encode_frames(self, frames):
        import ray

        log = Path(self.name)
        if not log.is_dir():
            raise ModelError("The toy visual model cannot write to its log.")
        (log / f"pid-{os.getpid()}").write_text(ray.get_runtime_context().get_node_id())
        patience = time.monotonic() + 60
        while len(list(log.glob("pid-*"))) < 2 and time.monotonic() < patience:
            time.sleep(0.1)
        if len(batches["frames"]) == 11 and not (log / "killed").exists():
            (log / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().encode_frames(frames)


class Doomed(Colours):
    """For Ray actors. It dies at every batch for as long as the file `model` is there."""

    def encode_frames(self, frames):
        if Path(self.name).exists():
            os.kill(os.getpid(), signal.SIGKILL)
        return super().encode_frames(frames)


class Pitches(Toy):
    dimension = len(PITCHES) + 1
    sample_rate = 8000
    window_seconds = 5.0

    def encode_windows(self, windows):
        _note("windows", len(windows))
        return _mentions([pitch_of(window, self.sample_rate) for window in windows], PITCHES)

    def encode_queries(self, texts):
        return _mentions(texts, PITCHES)


class Loudness(Toy):
    def find_speech(self, samples):
        tenth = SPEECH_RATE // 10
        loud = [np.abs(samples[i : i + tenth]).max() > 0.05 for i in range(0, len(samples), tenth)]
        edges = np.flatnonzero(np.diff(loud, prepend=False, append=False)).reshape(-1, 2)
        return [(start / 10, min(end / 10, len(samples) / SPEECH_RATE)) for start, end in edges]


class Notes(Toy):
    """Hears the three middle pitches as the names of fruit."""

    def transcribe(self, clips):
        _note("clips", len(clips))
        return [list(self._phrases(clip)) for clip in clips]

    def _phrases(self, clip):
        for start, end in Loudness("").find_speech(clip):
            word = pitch_of(clip[int(start * SPEECH_RATE) : int(end * SPEECH_RATE)], SPEECH_RATE)
            if word not in ("hum", "whistle"):
                yield Phrase(start, end, word)


class Timbres(Toy):
    """Takes each pitch for a person."""

    likeness = Likeness(0.9, 0.9, 0.9)
    window_seconds = 1.0

    def __init__(self, model: str, revision: str | None = None, device: str = "auto"):
        if "weights of " + model in broken:
            raise ModelUnavailableError(f"The model {model} is not available.")

    def encode_windows(self, windows):
        _note("voices", len(windows))
        return _mentions([pitch_of(window, SPEECH_RATE) for window in windows], PITCHES)


CUES = {
    "temporary": "today|tonight|yesterday|this week",
    "one-time": "today|tonight|yesterday|this week",
    "greeting": "thanks|hello",
    "instruction": "^.(always|never)",
    "medical": "allergic",
    "relatives": "sister|dog|cat",
    "location": "lives",
    "likes": "loves|hates",
    "advice": "suggest|should",
    "project": "project",
    "No": "hates|not",
}
OTHERWISE = {"permanent", "ongoing", "fact", "job", "nothing", "something", "It"}


def _on_a_statement(prompt):
    """Chooses by cue words. A statement's value is its last name, or else its last word."""
    if not all(isinstance(part, str) for part in prompt.parts):
        return None
    paragraphs = prompt.parts[-1].split("\n\n")
    if usual := OTHERWISE.intersection(prompt.choices):
        cued = (one for one in prompt.choices if re.search(CUES.get(one, "(?!)"), paragraphs[0], re.IGNORECASE))
        return Reply(next(cued, *usual), confidence=0.99)
    if stated := re.search(r"(?m)^(?:Context|Statement): (.*)", prompt.parts[-1]):
        return Reply(f"Where {stated[1].partition(_value(stated[1]))[0].strip()}?")
    if prompt.refusal and prompt.max_tokens == 8:
        text, question = paragraphs[1].removeprefix("Sam said: "), paragraphs[2]
        asked = set(re.findall(r"\b[a-z]{4}", question)) - {"does"}
        is_told = "refer to" in question or set() < asked <= set(re.findall(r"\b[a-z]{4}", text))
        return Reply(_value(text), doubt=float(not is_told))
    return None


def _value(text):
    return (re.findall(r"(?<=\w )(?!Sam)[A-Z]\w+", text) or re.findall(r"\w+", text) or [text])[-1]


class Capitals(Toy):
    """A capitalised word within a sentence is a place after "in", and else a person."""

    def find(self, texts):
        found = (re.findall(r"(\w+),? ((?:[A-Z]\w+ )*[A-Z]\w+)", text) for text in texts)
        return [[(name, "place" if before == "in" else "person") for before, name in its] for its in found]


class Onlooker(Toy):
    """Names the colour of the picture it is shown. Without one, it finds no answer."""

    def complete(self, prompts):
        if all(replies := [*map(_on_a_statement, prompts)]):
            _note("readings", len(prompts))
            return replies
        _note("prompts", len(prompts))
        return [self._reply(prompt) for prompt in prompts]

    def _reply(self, prompt):
        for part in prompt.parts:
            if isinstance(part, Picture):
                return Reply(f"Something {colour_of(Image.open(io.BytesIO(part.jpeg)))}.", confidence=0.9)
        return Reply("unanswerable", confidence=0.9)


class Pedant(Toy):
    """A premise entails what it has all the words of, and contradicts what it has at least half the words of."""

    def score(self, pairs):
        _note("entailments", len(pairs))
        words = [[set(re.findall(r"\w+", text.lower())) for text in pair] for pair in pairs]
        shares = [len(premise & hypothesis) / max(1, len(hypothesis)) for premise, hypothesis in words]
        return [[float(share == 1), float(0.5 <= share < 1)] for share in shares]
