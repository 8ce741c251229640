"""The public face of omnimem. Each method checks its arguments and calls one operation."""

from __future__ import annotations

import builtins
import copy
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Concatenate, ParamSpec, Self, TypeAlias, TypeVar, Unpack

from omnimem.admin import audit, transfer
from omnimem.admin.audit import namespace_stats
from omnimem.admin.reembed import reembed
from omnimem.answer import ask as asking
from omnimem.answer.question import Preamble, recall_questions
from omnimem.base.checks import (
    checked_count,
    checked_path,
    checked_queries,
    checked_query,
    checked_several,
    checked_text,
    optional_text,
    to_attachments,
)
from omnimem.base.disk import store_path
from omnimem.base.errors import InputError
from omnimem.base.storage import BIN
from omnimem.base.times import moment_of
from omnimem.base.types import (
    Answer,
    Checkup,
    Consolidation,
    Context,
    Describe,
    Episode,
    Fact,
    Filters,
    Hit,
    Media,
    MediaInput,
    Node,
    OnProgress,
    Profile,
    Record,
    Relation,
    Report,
    Retention,
    Step,
    Turn,
    Voice,
    When,
    quietly,
)
from omnimem.context import previews
from omnimem.context.evidence import Limits, assemble
from omnimem.ingest import catalogue, records, voices
from omnimem.ingest.folders import index_paths
from omnimem.ingest.recovery import run_query
from omnimem.ingest.watching import checked_folders, watch
from omnimem.knowledge import graph, timeline, usage
from omnimem.knowledge.consolidation import consolidate
from omnimem.knowledge.profile import profile
from omnimem.programs.serving import recall_as_configured
from omnimem.recall.query import View, resolve
from omnimem.recall.search import search, search_by_example
from omnimem.runtime.config import Config
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.open_store import OpenStore, Workspace
from omnimem.runtime.tables import Tables
from omnimem.sources.openai_messages import to_turn

StrPath: TypeAlias = str | os.PathLike[str]
Messages: TypeAlias = Iterable[Mapping[str, Any]]
ConfigSource: TypeAlias = Config | StrPath | Mapping[str, Any]
P = ParamSpec("P")
T = TypeVar("T")

_USED_OF_CONTEXT = 3


class Memory:
    """One namespace of a store. Threads may share it, and processes may share the store.

    `config` is a preset's name, a TOML path or a `Config`. Without one, the store's own is used.
    With `engine="ray"`, media are decoded and encoded on a Ray cluster.
    """

    def __init__(
        self,
        store: StrPath | None = None,
        namespace: str = "default",
        config: ConfigSource | None = None,
        *,
        device: str = "auto",
        engine: str = "local",
    ) -> None:
        self.path, self.namespace = store_path(store), _checked_namespace(namespace)
        loaded, name = _load(config) if config is not None else (None, "default")
        self._open = OpenStore(self.path, loaded, name, device, engine)
        self._store = self._open.store
        self._is_borrowed = False

    def for_namespace(self, namespace: str) -> Self:
        """Another namespace of this store, with the models that are loaded. It stays open as long as this one."""
        other = copy.copy(self)
        other.namespace, other._is_borrowed = _checked_namespace(namespace), True
        return other

    def add(
        self,
        text: str = "",
        media: Iterable[MediaInput] = (),
        *,
        at: When | None = None,
        speaker: str | None = None,
        session: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        id: str | None = None,
    ) -> Record:
        """Remember one turn. An unreadable file raises `MediaError`, and nothing is stored."""
        with self._writing() as workspace:
            return records.add(*workspace, Turn(text, to_attachments(media), at, speaker, session, metadata, id))

    def add_many(
        self,
        turns: Iterable[Turn | Mapping[str, Any]],
        *,
        describe: Describe | None = None,
        progress: OnProgress = quietly,
    ) -> Report:
        """Remember turns in batches. Unreadable files are listed in `report.failed`; the rest is kept."""
        with self._writing() as workspace:
            return records.add_many(*workspace, checked_several(turns, "turns"), describe, progress, Report())

    def index(
        self,
        *paths: StrPath,
        describe: Describe | None = None,
        date_order: str | None = None,
        progress: OnProgress = quietly,
    ) -> Report:
        """Remember folders, files and chat exports. Without paths, finish whatever is unfinished.

        `date_order` is "dmy", "mdy" or "ymd", for a WhatsApp chat whose dates leave it open.
        """
        with self._writing() as workspace:
            if not paths:
                return records.resume(*workspace, describe, progress)
            return index_paths(*workspace, [checked_path(path) for path in paths], describe, progress, date_order)

    def watch(
        self,
        *paths: StrPath,
        describe: Describe | None = None,
        date_order: str | None = None,
        progress: OnProgress = quietly,
        stop: threading.Event | None = None,
    ) -> Generator[Report, None, None]:
        """Index folders and yield a report for each, and then one for each round of changes, until `stop` is set.

        It works only while it is iterated. A deleted file's record is hidden, and returns with the file.
        """
        roots = checked_folders([checked_path(path) for path in paths])
        return watch(lambda: self.workspace, roots, describe, date_order, progress, stop or threading.Event())

    def search(
        self, query: str = "", k: int = 10, *, media: Iterable[MediaInput] = (), **filters: Unpack[Filters]
    ) -> builtins.list[Hit]:
        """One fast pass over every channel, by words, by example media, or both."""
        if examples := to_attachments(media):
            return self._query_media(search_by_example, checked_query(query), examples, _k(k), self._view(filters))
        return self.search_many([query], k, **filters)[0]

    def search_many(
        self, queries: Iterable[str], k: int = 10, **filters: Unpack[Filters]
    ) -> builtins.list[builtins.list[Hit]]:
        return self._query(search, checked_queries(queries), _k(k), self._view(filters))

    def recall(self, question: str, k: int = 10, **filters: Unpack[Filters]) -> builtins.list[Hit]:
        """The evidence for a question: what matches its parts, and the turns that those lead to."""
        return self.recall_many([question], k, **filters)[0]

    def recall_many(
        self, questions: Iterable[str], k: int = 10, **filters: Unpack[Filters]
    ) -> builtins.list[builtins.list[Hit]]:
        found = self._query(recall_as_configured, checked_queries(questions), _k(k), self._view(filters))
        return [one.hits for one in found]

    def context(
        self,
        question: str,
        max_tokens: int | None = None,
        max_media: int | None = None,
        *,
        k: int = 10,
        history: Messages = (),
        media: Iterable[MediaInput] = (),
        hits: Iterable[Hit] | None = None,
        **filters: Unpack[Filters],
    ) -> Context:
        """That evidence and what matters of the profile, for a prompt, or nothing. Limits default to the config's.

        Given `hits`, it lays out those alone: nothing is recalled, the profile is left out, and no use is recorded.
        """
        settings = self.config.answer
        tokens = settings.max_tokens if max_tokens is None else checked_count(max_tokens, "max_tokens")
        pictures = settings.max_media if max_media is None else checked_count(max_media, "max_media")
        view, question, preamble = self._view(filters), checked_query(question), _preamble(history, media)
        if hits is not None:
            if preamble.history or preamble.media:
                raise InputError("history and media guide recall, which hits replace. Give one or the other.")
            evidence = self._query_media(assemble, question, _checked_hits(hits), view.today, Limits(tokens, pictures))
            return evidence.context(Profile("", []))
        [asked] = self._query_media(recall_questions, [question], _k(k), view, preamble, recall_as_configured)
        context = self._query_media(asking.brief, asked, view, tokens, pictures)
        usage.note_use(self._tables, self.config, context.hits[:_USED_OF_CONTEXT])
        return context

    def ask(
        self,
        question: str,
        k: int = 10,
        *,
        history: Messages = (),
        media: Iterable[MediaInput] = (),
        **filters: Unpack[Filters],
    ) -> Answer:
        """Answer from the evidence, or abstain. It may follow OpenAI-style messages, and be about files shown."""
        return self._ask([question], k, _preamble(history, media), filters)[0]

    def ask_many(
        self,
        questions: Iterable[str],
        k: int = 10,
        *,
        hits: Iterable[Iterable[Hit]] | None = None,
        **filters: Unpack[Filters],
    ) -> builtins.list[Answer]:
        """Given `hits`, a list for each question, answer from those alone, and record no use of them."""
        if hits is None:
            return self._ask(questions, k, Preamble(), filters)
        asked = asking.checked(checked_queries(questions))
        found = [_checked_hits(own) for own in checked_several(hits, "hits")]
        if len(found) != len(asked):
            raise InputError(f"There are {len(asked)} questions and {len(found)} lists of hits. Give one for each.")
        return self._query_media(asking.answer, asked, found, self._view(filters).today)

    def ask_stream(
        self,
        question: str,
        k: int = 10,
        *,
        history: Messages = (),
        media: Iterable[MediaInput] = (),
        **filters: Unpack[Filters],
    ) -> Iterator[Step | Answer]:
        """Like `ask`, but yield each step as it is taken, and then the answer. The first step has the evidence."""
        questions = asking.checked(checked_queries([question]))
        [asked] = self._query_media(
            recall_questions, questions, _k(k), self._view(filters), _preamble(history, media), recall_as_configured
        )
        for _, event in asking.events(*self.workspace, [asked]):
            if isinstance(event, Answer):
                usage.note_use(self._tables, self.config, event.evidence)
            yield event

    def get(self, id: str) -> Record | None:
        return catalogue.find(self._tables.turns, id)

    def list(
        self, limit: int = 100, offset: int = 0, *, after: When | None = None, before: When | None = None
    ) -> builtins.list[Record]:
        """Records, newest first."""
        turns, scope = self._tables.turns, self._view({"after": after, "before": before}).scope
        keys = turns.keys(checked_count(limit, "limit"), checked_count(offset, "offset"), scope.after, scope.before)
        return [entry.record for entry in turns.entries(keys)]

    def media(self, id: str) -> Media:
        """A file that one of this namespace's records has."""
        return previews.media(self._tables, id)

    def picture(self, id: str, second: float | None = None, side: int = 512, page: int | None = None) -> bytes:
        """A photo, a video's frame or a PDF's page, as an upright JPEG without EXIF data."""
        return previews.picture(self._tables, self.workspace.decoder, id, second, side, page)

    def clip(self, id: str, start: float, end: float) -> bytes:
        """The sound of a recording or a video between two seconds, as WAV."""
        return previews.clip(self._tables, self.workspace.decoder, id, start, end)

    def update(self, id: str, **changes: Any) -> Record:
        """Change any of `text`, `at`, `speaker`, `session` and `metadata`. The rest stays."""
        with self._writing() as (tables, models, _):
            return records.update(tables, models, id, changes)

    def history(self, id: str) -> builtins.list[Record]:
        """Every version of a record, oldest first; none if there is no such record."""
        key = self._tables.turns.key_of(checked_text(id, "id"))
        return [] if key is None else self._tables.turns.history(key)

    def forget(self, id: str) -> None:
        """Remove a record and all that came of it. Importing its source again will not bring it back.

        Its bytes are erased from the disk within a minute, or when this Memory is closed.
        """
        with self._writing() as (tables, _, decoder), self._open.eraser.afterwards():
            records.forget(tables, decoder, id)

    def forget_many(self, ids: Iterable[str]) -> int:
        """Forget records in one step, and return their number. Ids that name no record are passed over."""
        with self._writing() as (tables, _, decoder), self._open.eraser.afterwards():
            return records.forget_many(tables, decoder, [*checked_several(ids, "ids")])

    def forget_all(self, *, allow_reimport: bool = False) -> int:
        """Forget every record of this namespace, and return their number."""
        with self._writing() as (tables, _, decoder), self._open.eraser.afterwards():
            return records.forget_all(tables, decoder, allow_reimport)

    def voices(self) -> builtins.list[Voice]:
        """Those who speak in this namespace's recordings, the most heard first."""
        return voices.listed(self._tables)

    def name_voice(self, voice: str, name: str | None, *, record: str | None = None) -> Voice:
        """Name the voice that is now called `voice`. It is then known in other recordings, earlier and later.

        A name in use joins the two voices, and None takes a name away. Given a `record`'s id, only that one changes.
        """
        with self._writing() as (tables, models, _):
            return voices.name(tables, models, voice, name, record)

    def consolidate(
        self, *, now: When | None = None, dry_run: bool = False, progress: OnProgress = quietly
    ) -> Consolidation:
        """Derive facts and episodes from what is new, settle conflicts, and age. A dry run reports the moves alone."""
        return consolidate(self._tables, self.workspace.models, self._now(now), dry_run, progress)

    def facts(
        self,
        query: str = "",
        *,
        as_of: When | None = None,
        overlapping: tuple[When | None, When | None] | None = None,
        known_on: When | None = None,
        speaker: str | None = None,
        limit: int = 100,
    ) -> builtins.list[Fact]:
        """Those that are true now, or `as_of` a time, or at any time of an interval; by what was `known_on` a day."""
        chosen = as_of, overlapping, known_on, optional_text(speaker, "speaker"), checked_count(limit, "limit")
        return timeline.facts(self._tables, self.workspace.models, checked_query(query), *chosen)

    def profile(self, as_of: When | None = None, speaker: str | None = None) -> Profile:
        """The standing facts and instructions that hold now, or held then: of everyone who speaks, or of one."""
        return self._query(profile, moment_of(as_of, self._store.zone, "as_of"), optional_text(speaker, "speaker"))

    def fact_history(self, id: str) -> builtins.list[Fact]:
        """Every version of a fact, or of a record's facts, oldest first."""
        return timeline.history(self._tables, id)

    def episodes(self, limit: int = 100, offset: int = 0, *, level: int = 0) -> builtins.list[Episode]:
        """Newest first. Levels 1 to 3 are the summaries of aged days, weeks and months."""
        counts = checked_count(level, "level"), checked_count(limit, "limit"), checked_count(offset, "offset")
        return timeline.episodes(self._tables, *counts)

    def end_episode(self, id: str | None = None) -> None:
        """Have the next consolidation end an episode after this record, or after the newest."""
        usage.end_episode(self._tables, id)

    def graph(self, kind: str | None = None) -> builtins.list[Node]:
        """The people, places, organisations, projects, decisions and topics."""
        return graph.nodes(self._tables.knowledge, kind)

    def related(self, id: str, k: int = 10, *, now: When | None = None) -> builtins.list[Relation]:
        """The neighbours of a record or a fact, with the reasons for each."""
        return self._query(graph.related, id, _k(k), self._now(now))

    def feedback(self, id: str, useful: bool, *, now: When | None = None) -> None:
        """Say whether a recalled record was of use. Recall and ageing learn from it what to favour."""
        usage.feedback(self._tables, id, useful, self._now(now))

    def pin(self, id: str, pinned: bool = True) -> None:
        """Keep a record from ageing."""
        usage.pin(self._tables, id, pinned)

    def restore(self, id: str, *, now: When | None = None) -> None:
        """Bring a record back to the short tier, to age afresh."""
        usage.restore(self._tables, id, self._now(now))

    def retention(self, id: str, *, now: When | None = None) -> Retention:
        return usage.retention_of(self._tables, self.config, id, self._now(now))

    def purge(self) -> None:
        """Erase now all that was forgotten, and every leftover, in every namespace. Writers wait meanwhile."""
        self._tables.store.purge()

    def check(self, *, repair: bool = False, progress: OnProgress = quietly) -> Checkup:
        """Hold the whole store's parts against each other. With `repair`, rebuild search tables that are at fault."""
        return audit.check(self._tables, self.workspace.models, repair, progress)

    def backup(self, folder: StrPath) -> None:
        """Copy the whole store to a new folder, while writes go on. The copy is a store."""
        self._tables.store.back_up(checked_path(folder))

    def export(self, folder: StrPath, *, progress: OnProgress = quietly) -> Report:
        """Write this namespace to a new folder, as JSON Lines with its media."""
        return transfer.export(self._tables, checked_path(folder), progress)

    def import_from(
        self, source: StrPath, *, describe: Describe | None = None, progress: OnProgress = quietly
    ) -> Report:
        """Add the turns of an export's folder, or of a JSON Lines file, to this namespace."""
        with self._writing() as workspace:
            return transfer.import_(*workspace, checked_path(source), describe, progress)

    def reembed(self, config: ConfigSource, *, skip_missing: bool = False, progress: OnProgress = quietly) -> Report:
        """Switch the whole store, every namespace of it, to the encoders of another config."""
        loaded, name = _load(config)
        report = reembed(self._tables.store, loaded, self._open.device, skip_missing, progress)
        self._open.config, self._open.config_name = loaded, name
        return report

    def stats(self) -> dict[str, Any]:
        """Counts of this namespace's records and media, and of the work that is left."""
        return namespace_stats(self._tables)

    @property
    def config(self) -> Config:
        return self.workspace.models.config

    @property
    def workspace(self) -> Workspace:
        """The namespace's tables, the models and the decoders, for systems that build on the same encodings."""
        return self._open.workspace(self.namespace)

    def namespaces(self) -> builtins.list[str]:
        """The names of the store's namespaces that hold records."""
        return self._tables.store.namespaces()

    def close(self) -> None:
        if not self._is_borrowed:
            self._open.close()

    def __len__(self) -> int:
        return self._tables.turns.count()

    def __bool__(self) -> bool:
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def _tables(self) -> Tables:
        return self.workspace.tables

    @contextmanager
    def _writing(self) -> Iterator[Workspace]:
        workspace = self.workspace
        with workspace.tables.writes.under_way():
            yield workspace

    def _ask(self, questions: Iterable[str], k: int, preamble: Preamble, filters: Filters) -> builtins.list[Answer]:
        asked = asking.checked(checked_queries(questions))
        answers = self._query_media(asking.ask, asked, _k(k), self._view(filters), preamble, recall_as_configured)
        usage.note_use(self._tables, self.config, (hit for answer in answers for hit in answer.evidence))
        return answers

    def _query(self, operation: Callable[Concatenate[Tables, Models, P], T], /, *given: P.args, **more: P.kwargs) -> T:
        return self._query_media(lambda tables, models, _: operation(tables, models, *given, **more))

    def _query_media(
        self, operation: Callable[Concatenate[Tables, Models, DecodePool, P], T], /, *given: P.args, **more: P.kwargs
    ) -> T:
        return run_query(lambda: self.workspace, lambda workspace: operation(*workspace, *given, **more))

    def _now(self, now: When | None) -> datetime:
        return moment_of(now, self._store.zone, "now")

    def _view(self, filters: Filters) -> View:
        return resolve(filters, self._tables)


def _load(config: ConfigSource) -> tuple[Config, str]:
    """A config, and what to call it in a command."""
    if isinstance(config, Config):
        return config, "NAME"
    return Config.load(config), "NAME" if isinstance(config, Mapping) else str(config)


def _checked_namespace(name: str) -> str:
    if not checked_text(name, "namespace"):
        raise InputError("A namespace cannot be empty. Give it a name.")
    if name.startswith(BIN):
        raise InputError("A namespace cannot begin with a null character. Give it another name.")
    return name


def _checked_hits(hits: Iterable[Hit]) -> list[Hit]:
    found = [*checked_several(hits, "hits")]
    if not all(isinstance(hit, Hit) for hit in found):
        raise InputError("hits must be Hit objects, such as search and recall return.")
    return found


def _preamble(history: Messages | None, media: Iterable[MediaInput]) -> Preamble:
    messages = [*checked_several(() if history is None else history, "history")]
    if not all(isinstance(message, Mapping) for message in messages):
        raise InputError('history must be a list of messages, like [{"role": "user", "content": "Kiln day!"}].')
    return Preamble([turn for turn in map(to_turn, messages) if turn and turn.text], to_attachments(media))


def _k(k: int) -> int:
    return checked_count(k, "k", least=1)
