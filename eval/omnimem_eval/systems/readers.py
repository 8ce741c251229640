"""Systems that do not retrieve: the chat model reads nothing, or the whole history, with every question."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import ClassVar

from omnimem import Media, MediaError, ModelError, Record
from omnimem.base.types import Modality
from omnimem.media.jobs import PromptClip, PromptPictures
from omnimem.protocols import Part, Prompt, Reply
from omnimem.runtime.decode_worker import Job
from omnimem_eval.systems.base import History, NotRunError, described, said

_WITHOUT_HISTORY = "You are asked about a person's past conversations, which you cannot see. Answer from what you know."
_WITH_HISTORY = "You are shown a person's past conversations in full, and then a question about them. Use only those."
_TAG = re.compile(r"<\s*(image|audio|video)\s*>", re.IGNORECASE)
_PICTURE_SIDE = 1024
_FRAME_SIDE = 448
_MAX_FRAMES = 32
_SECONDS_PER_FRAME = 2.0
_STYLE = (
    "Where a value changed, give the one that held at the time asked about, or else the latest. Reply with the bare "
    "answer, as short as the question allows; a summary must be thorough. If you cannot tell, reply exactly: "
    "Not mentioned."
)
_REPLY_TOKENS = 512


class NoMemory:
    """What can be guessed from the question alone."""

    evidence = ""

    def __init__(self, history: History) -> None:
        self._history = history
        self._has_chat = history.workspace.models.enabled("chat")
        self.note = "" if self._has_chat else "Without evidence the embedded answerer always abstains."

    def answer(self, questions: Sequence[str]) -> list[str]:
        history = self._history
        if self._has_chat:
            return [reply.text for reply in _ask_chat(history, _WITHOUT_HISTORY, [], questions)]
        return [one.text for one in history.memory.ask_many(questions, hits=[[] for _ in questions])]


class LongText:
    """All media are replaced by their captions, transcripts and OCR text."""

    raw: ClassVar[tuple[Modality, ...]] = ()

    def __init__(self, history: History) -> None:
        if not history.workspace.models.enabled("chat"):
            raise NotRunError("It needs a long-context model. Set one in [chat].")
        self._history = history
        self._script = list(self._lines())
        self._is_proven = False
        self.evidence = "\n".join(line for line in self._script if isinstance(line, str))

    def answer(self, questions: Sequence[str]) -> list[str]:
        """The first question goes alone, to learn at the price of one call whether the model takes it all."""
        if not self._is_proven and len(questions) > 1:
            return self.answer(questions[:1]) + self.answer(questions[1:])
        replies = _ask_chat(self._history, _WITH_HISTORY, self._parts, questions)
        if notes := [note for reply in replies for note in reply.notes]:
            raise NotRunError(
                f"The chat model did not take the whole history. {notes[0]} "
                "Set one that does, and raise `max_images` and `max_audio` in [chat]."
            )
        self._is_proven = True
        return [reply.text for reply in replies]

    def _lines(self) -> Iterator[str | Media]:
        if self._history.persona:
            yield f"About the user: {self._history.persona}"
        sessions = groupby(self._history.records, lambda record: (record.session, record.at.date()))
        for number, ((_, day), records) in enumerate(sessions, start=1):
            yield f"\nSession {number}, {day} ({day:%A})"
            for piece in (piece for record in records for piece in _in_place(record)):
                yield from [piece] if isinstance(piece, str) else self._presented(piece)

    def _presented(self, item: Media) -> list[str | Media]:
        if item.modality not in self.raw:
            return [f"[{described(item) or item.modality}]"]
        if item.modality == "video" and item.transcript:
            return [item, f"[video transcript: {item.transcript}]"]
        return [item]

    @cached_property
    def _parts(self) -> list[Part]:
        media = {line.id: line for line in self._script if isinstance(line, Media)}
        decoded = self._history.workspace.decoder.collect([_job(item) for item in media.values()])
        shown = dict(zip(media, decoded, strict=True))
        parts: list[Part] = []
        for line in self._script:
            if isinstance(line, str):
                parts.append(line)
            elif isinstance(found := shown[line.id], MediaError):
                raise MediaError(f"{line.path} cannot be shown to the model: {found}. Restore it.") from found
            else:
                parts += found
        return list(_joined(parts))


class LongVisual(LongText):
    """Pictures and videos are shown, and sound is written out."""

    raw = ("image", "video")


class LongOmni(LongText):
    """Pictures, videos and recordings all go to the model."""

    raw = ("image", "video", "audio")


def _in_place(record: Record) -> Iterator[str | Media]:
    """A turn's words, with each file where its tag stood. Files without a tag come last."""
    text, waiting, start = said(record), list(record.media), 0
    for tag in _TAG.finditer(text):
        if item := next((item for item in waiting if item.modality == tag[1].lower()), None):
            waiting.remove(item)
            yield from (text[start : tag.start()], item)
            start = tag.end()
    yield text[start:]
    yield from waiting


def _job(item: Media) -> Job:
    seconds = item.duration or 0.0
    if item.modality == "audio":
        return PromptClip(item.path, 0.0, seconds)
    if item.modality == "image":
        return PromptPictures(item.path, "image", [None], _PICTURE_SIDE)
    frames = min(_MAX_FRAMES, max(1, math.ceil(seconds / _SECONDS_PER_FRAME)))
    return PromptPictures(item.path, "video", [seconds * (n + 0.5) / frames for n in range(frames)], _FRAME_SIDE)


def _joined(parts: Sequence[Part]) -> Iterator[Part]:
    for is_text, group in groupby(filter(None, parts), lambda part: isinstance(part, str)):
        run = list(group)
        yield from ["\n".join(map(str, run))] if is_text else run


def _ask_chat(history: History, task: str, shown: Sequence[Part], questions: Sequence[str]) -> list[Reply]:
    """The question comes last, so that a server can reuse what it made of the rest."""
    chat = history.workspace.models.chat
    endings = [f"Today is {history.today}.\nQuestion: {json.dumps(one, ensure_ascii=False)}" for one in questions]
    replies = chat.complete([Prompt([*shown, ending], f"{task}\n{_STYLE}", _REPLY_TOKENS) for ending in endings])
    if not all(reply.finished for reply in replies):
        raise ModelError("The chat model's answer was cut off. Set another model in [chat].")
    return replies
