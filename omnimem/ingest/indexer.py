"""Run whatever is still to do for some stored turns. Results are saved as they come, so a run resumes."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from more_itertools import chunked

from omnimem.base.errors import ConfigError, InputError, MediaError, ModelError
from omnimem.base.files import FileInfo, Piece, StepName
from omnimem.base.limits import MAX_SCANNED_PAGES
from omnimem.base.types import Describe, Failure, OnProgress, Report, warn
from omnimem.ingest import describe, diarise, perceive, voices
from omnimem.ingest.batching import by_time, meanwhile
from omnimem.ingest.publish import publish, settle, write_rows
from omnimem.protocols import Hardware
from omnimem.runtime.config import Config
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.engines import File, Found, Stage, engine_named
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables
from omnimem.sources.folders import printable

_SAVE_EVERY_SECONDS = 0.5  # each commit waits for the disk
_PUBLISH_EVERY_SECONDS, _PUBLISH_EVERY_TURNS = 60, 256
_READ_TURNS = 1024
_PARSERS = "parsers 1"  # the producer of a step without a model; raise it to have documents read again
_BULK_FILES = 32  # after so many, a model's memory is worth more than the second it takes to load


class _Use(NamedTuple):
    """A turn that has a file, and the file's name there."""

    key: int
    id: str
    name: str


@dataclass(frozen=True)
class _Step:
    name: StepName
    role: str | None
    stage: str
    run: Stage
    follows: StepName | None = None
    """The step whose pieces it works on."""


_DOCUMENTS = _Step("document", None, "Reading documents", perceive.read_documents)
_PAGES = _Step("visual", "visual", "Embedding pages", perceive.embed_pictures)
_PHOTOS = _Step("visual", "visual", "Embedding pictures", perceive.embed_pictures)
_VIDEOS = _Step("visual", "visual", "Embedding videos", perceive.embed_pictures)
_SPEECH = _Step("speech", "speech", "Transcribing speech", perceive.transcribe)
_VOICES = _Step("voices", "speakers", "Telling voices apart", diarise.find_voices, "speech")
_SOUND = _Step("sound", "sound", "Embedding sound", perceive.embed_sound)
_OCR = _Step("ocr", "ocr", "Reading text in pictures", describe.read_writing, "visual")
_CAPTION = _Step("caption", "captioner", "Captioning", describe.caption, "visual")


class Indexer:
    """Makes some stored turns searchable, and counts their files in `report`."""

    def __init__(
        self,
        tables: Tables,
        models: Models,
        decoder: DecodePool,
        keys: Sequence[int],
        report: Report,
        progress: OnProgress,
        *,
        encoded: Collection[str] = (),
        has_lock: bool = False,
    ) -> None:
        """`encoded` are the photos of a head start. If the caller `has_lock` on the store, no other thread can save."""
        self._has_lock = has_lock
        self._tables, self._models, self._decoder = tables, models, decoder
        self._keys, self._report, self._progress = keys, report, progress
        self._files: dict[str, FileInfo] = {}
        self._uses: dict[str, list[_Use]] = {}
        self._bare_photos: set[int] = set()
        """The turns that have only photos. Their rows wait for those, so as to be written once."""
        self._failed: set[str] = set()
        self._worked_on: dict[StepName, set[str]] = {"visual": set(encoded)}
        for turn in (one for some in chunked(keys, _READ_TURNS) for one in tables.turns.attached(some)):
            for link in turn.links:
                if link.file is not None:
                    self._files[link.file.id] = link.file
                    name = link.name if link.copy else printable(link.source or link.name)
                    self._uses.setdefault(link.file.id, []).append(_Use(turn.key, turn.id, name))
            if not turn.has_text and all(one.file and one.file.modality == "image" for one in turn.links):
                self._bare_photos.add(turn.key)

    def run(self, mode: Describe | None) -> None:
        with stored_already():
            self.perceive()
        self.describe(mode)

    def perceive(self) -> None:
        """Run the first pass, after which everything is searchable."""
        models = self._models
        publish(self._tables, models, [key for key in self._keys if key not in self._bare_photos], self._progress)
        try:
            self._run_step(_DOCUMENTS, lambda info: info.modality == "document")
            self._run_step(_PAGES, lambda info: bool(info.pictured))
            self._run_step(_PHOTOS, lambda info: info.modality == "image")
        except (ModelError, ConfigError):
            publish(self._tables, models, self._keys)
            raise
        publish(self._tables, models, self._keys, self._progress)
        self._run_step(_VIDEOS, lambda info: info.modality == "video")
        if models.enabled("speech"):
            self._run_step(_SPEECH, lambda info: info.has_sound)
        if models.enabled("speakers"):
            self._tell_voices()
        if self._lacks_sound() and models.can_hear():
            self._run_step(_SOUND, lambda info: info.has_sound)
        elif self._lacks_sound() and models.sound_problem:
            self._report.warnings.append(models.sound_problem)
        publish(self._tables, self._models, self._keys)  # another writer may have perceived one of the files meanwhile
        encoded = self._worked("document", "visual", "speech", "sound")
        self._report.encoded += len(encoded)
        self._report.reused += len(self._files.keys() - encoded - self._failed)

    def describe(self, mode: Describe | None) -> None:
        """Run the second pass. Its failure loses nothing: it is reported, and the next run tries again."""
        files = self._tables.store.files
        seen = files.done("visual", self._files) | {id for id, info in self._files.items() if info.scanned}
        if not seen or (chosen := describe_mode(mode, self._models.config, lambda: self._models.hardware)) == "off":
            return

        def is_wanted(step: _Step, info: FileInfo) -> bool:
            if info.modality == "document":
                return info.id in seen and bool(info.scanned if step is _OCR else info.pictured)
            return info.id in seen and (chosen == "all" or step is _CAPTION or describe.looks_written(files, info.id))

        for step in (_OCR,) if chosen == "text" else (_OCR, _CAPTION):
            if step.role and not self._models.enabled(step.role):
                continue
            try:
                self._run_step(step, partial(is_wanted, step))
            except ModelError as error:
                warn(self._report, f"{step.stage} stopped; a later `omnimem index` resumes it. {error}")
                publish(self._tables, self._models, self._keys)
        self._report.described += len(self._worked("ocr", "caption"))

    def _tell_voices(self) -> None:
        """A recording is searchable without this, so one that is not in its place, or a model that fails, can wait."""
        files, models = self._tables.store.files, self._models
        heard = files.done("speech", (id for id, info in self._files.items() if info.has_sound))
        if not heard:
            return
        lacking = heard - files.done("voices", heard, models.producer("speakers"))
        spoken = {id for id in lacking if files.pieces(id, "speech", limit=1) and files.locate(id)}
        try:
            if spoken and models.can_tell_voices():
                self._run_step(_VOICES, lambda info: info.id in spoken)
            elif spoken and models.speakers_problem:
                self._report.warnings.append(models.speakers_problem)
        except ModelError as error:
            warn(self._report, f"{_VOICES.stage} stopped; a later `omnimem index` resumes it. {error}")
        voices.recognise(self._tables, models, self._keys)

    def _lacks_sound(self) -> bool:
        """Whether any file has sound to embed. It is asked first, so that the encoder is not loaded for nothing."""
        audible = {id for id, info in self._files.items() if info.has_sound} - self._failed
        models = self._models
        if "sound" not in models.spaces:
            return bool(audible)
        return bool(audible - self._tables.store.files.done("sound", audible, models.producer("sound")))

    def _run_step(self, step: _Step, wanted: Callable[[FileInfo], bool]) -> None:
        ids = [id for id, info in self._files.items() if id not in self._failed and wanted(info)]
        if not ids:
            return
        producer = self._models.producer(step.role) if step.role else _PARSERS
        done = self._tables.store.files.done(step.name, ids, producer)
        files = [file for id in ids if id not in done and (file := self._locate(id, step))]
        if not files:
            return
        self._progress(step.stage, 0, len(files))
        published, count = time.monotonic(), 0
        unpublished = {use.key for id in done for use in self._uses[id]}

        def keep(results: list[Found]) -> int:
            nonlocal published
            with self._tables.store.transaction():
                for index, found in results:
                    self._save(step, producer, files[index].info, found)
            unpublished.update(use.key for index, _ in results for use in self._uses[files[index].info.id])
            if len(unpublished) >= _PUBLISH_EVERY_TURNS or time.monotonic() - published > _PUBLISH_EVERY_SECONDS:
                write_rows(self._tables, self._models, [*unpublished])
                unpublished.clear()
                published = time.monotonic()
            return len(results)

        engine = engine_named(self._models.engine if step.role else "local")
        batches = by_time(engine(step.run, self._models, self._decoder, files), _SAVE_EVERY_SECONDS)
        is_overlapped = len(files) >= _BULK_FILES and not self._has_lock
        with closing(meanwhile(keep, batches) if is_overlapped else (keep(one) for one in batches)) as counts:
            for kept in counts:
                self._progress(step.stage, count := count + kept, len(files))
        publish(self._tables, self._models, self._keys)
        settle(self._tables)
        if step.role and len(files) >= _BULK_FILES:
            self._models.release(step.role)

    def _save(self, step: _Step, producer: str, info: FileInfo, found: list[Piece] | MediaError) -> None:
        files, name = self._tables.store.files, self._uses[info.id][0].name
        if not isinstance(found, MediaError):
            files.save(info.id, step.name, producer, found)
            self._worked_on.setdefault(step.name, set()).add(info.id)
            if step is _OCR and len(info.scanned) > MAX_SCANNED_PAGES:
                warn(self._report, f"Only the first {MAX_SCANNED_PAGES} scanned pages of {name} were read. Divide it.")
        elif step in (_DOCUMENTS, _PHOTOS, _VIDEOS) or info.modality == "audio":
            files.mark_damaged(info.id)
            self._fail(info.id, str(found), missing=False)
        else:
            kept = "text" if info.modality == "document" else "picture"
            warn(self._report, f"{step.stage} failed for {name}, whose {kept} is indexed: {found}.")

    def _locate(self, id: str, step: _Step) -> File | None:
        files = self._tables.store.files
        if path := files.locate(id):
            return File(self._files[id], path, files.pieces(id, step.follows) if step.follows else ())
        self._fail(id, "it has moved or changed", missing=True)
        return None

    def _fail(self, id: str, reason: str, missing: bool) -> None:
        self._failed.add(id)
        told = {(failure.source, failure.id) for failure in self._report.failed} if missing else set()
        left = self._tables.turns.versions(use.key for use in self._uses[id])  # the others were forgotten meanwhile
        self._report.failed += [
            Failure(name, reason, turn, missing)
            for key, turn, name in self._uses[id]
            if key in left and (name, turn) not in told
        ]

    def _worked(self, *steps: StepName) -> set[str]:
        return {id for step in steps for id in self._worked_on.get(step, ())}


@contextmanager
def stored_already() -> Iterator[None]:
    """Add to a model's error that the turns are stored, so that nobody adds them twice."""
    try:
        yield
    except (ModelError, ConfigError) as error:
        raise type(error)(
            f"{error} What you gave is stored: do not add it again, "
            "but run `omnimem index`, if need be with another --config."
        ) from error


def describe_mode(asked: Describe | None, config: Config, hardware: Callable[[], Hardware]) -> str:
    """Return what was asked for, or configured, or else what the hardware can afford.

    On CUDA that is "captions": `text`, and a caption for every picture. OCR would be slow there too.
    """
    mode = asked or config.describe
    if mode == "auto":
        return "captions" if hardware().device == "cuda" else "text"
    return mode


def check_describe(mode: object) -> None:
    if mode not in (None, "all", "text", "off"):
        raise InputError(f"describe must be 'all', 'text' or 'off', not {mode!r}.")
