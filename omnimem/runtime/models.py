"""The configured models, built on first use, and the vector spaces that a store recorded for them."""

import gc
import hashlib
import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple
from functools import cached_property
from typing import Any, Generic, TypeAlias, TypeVar

from omnimem.base.errors import ConfigError, ModelUnavailableError
from omnimem.base.storage import ENCODER_ROLES, EncoderRole
from omnimem.protocols import (
    ChatModel,
    Entailment,
    EntityFinder,
    Hardware,
    Ocr,
    Reranker,
    SoundEncoder,
    Space,
    SpeakerEncoder,
    TextEncoder,
    Transcriber,
    VisualEncoder,
)
from omnimem.runtime.config import Config, ModelSpec
from omnimem.runtime.plugins import build_backend, probe_hardware

T = TypeVar("T")
Builder: TypeAlias = Callable[[str, ModelSpec, str | None, str], Any]
"""Makes a model from its role, spec, revision and device."""

log = logging.getLogger("omnimem")
_LONGEST_PAUSE_SECONDS = 30.0


class Precedence:
    """Lets queries go before background work that wants the same models."""

    def __init__(self) -> None:
        self._queries: Counter[int] = Counter()
        self._changed = threading.Condition()

    @contextmanager
    def taken(self) -> Iterator[None]:
        """Within this, the thread counts as a query."""
        thread = threading.get_ident()
        with self._changed:
            self._queries += Counter([thread])
        try:
            yield
        finally:
            with self._changed:
                self._queries -= Counter([thread])
                self._changed.notify_all()

    def give_way(self) -> None:
        """Wait for other threads' queries, unless this one has a query too. Endless ones do not stop it for good."""
        with self._changed:
            if threading.get_ident() not in self._queries:
                self._changed.wait_for(lambda: not self._queries, _LONGEST_PAUSE_SECONDS)


class _Role(Generic[T]):
    """An attribute of `Models` that gives the model for the role of its name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, models: "Models", owner: type) -> T:
        model: T = models.get(self._name)
        return model


class Models:
    """The models by role. `device` and `engine` say where they run.

    `spaces` are those that the store has recorded; `claim` records an encoder's space or refuses it.
    """

    text = _Role[TextEncoder]()
    visual = _Role[VisualEncoder]()
    sound = _Role[SoundEncoder]()
    speech = _Role[Transcriber]()
    speakers = _Role[SpeakerEncoder]()
    ocr = _Role[Ocr]()
    reranker = _Role[Reranker]()
    entailment = _Role[Entailment]()
    entities = _Role[EntityFinder]()
    captioner = _Role[ChatModel]()
    reader = _Role[ChatModel]()
    chat = _Role[ChatModel]()

    def __init__(
        self,
        config: Config,
        device: str,
        spaces: Mapping[str, Space],
        claim: Callable[[EncoderRole, Space], None],
        engine: str = "local",
    ) -> None:
        self.config = config
        self.device, self.engine = device, engine
        self.spaces = dict(spaces)
        self.sound_problem: str | None = None
        self.speakers_problem: str | None = None
        self.memo: dict[str, Any] = {}
        """What is worth computing only once for these models."""
        self.precedence = Precedence()
        self._claim = claim
        self._builder: Builder = build_backend
        self._built: dict[str, Any] = {}
        self._lock = threading.RLock()

    def enabled(self, role: str) -> bool:
        return role in self.config.models()

    def get(self, role: str) -> Any:
        """Return the model for a role that is known only at run time. The attributes above are typed."""
        with self._lock:
            if role not in self._built:
                self._built[role] = self._build(role)
            return self._built[role]

    def build_with(self, builder: Builder) -> None:
        """Take every model from `builder` from now on, which may share or wrap them."""
        with self._lock:
            self._builder = builder
            self._built.clear()

    def can_look(self) -> bool:
        """Return whether the captioner may be shown pictures while answering."""
        return self.enabled("captioner") and bool(self.config.answer.max_media)

    def can_hear(self) -> bool:
        """Whether there is a sound encoder. Its absence is survivable, and is warned of once."""
        if not self.enabled("sound") or self.sound_problem:
            return False
        try:
            self.get("sound")
        except ModelUnavailableError as error:
            self.sound_problem = (
                f"Sounds other than speech are not searchable until a later `omnimem index`. {error} "
                "To do without them, set enabled = false in [sound]."
            )
            log.warning(self.sound_problem)
        return self.sound_problem is None

    def can_tell_voices(self) -> bool:
        """Whether there is a speaker model. Its absence is survivable, and is warned of once."""
        if not self.enabled("speakers") or self.speakers_problem:
            return False
        try:
            self.get("speakers")
        except (ModelUnavailableError, ConfigError) as error:
            self.speakers_problem = (
                f"Voices are not told apart until a later `omnimem index`. {error} "
                "To do without them, set enabled = false in [speakers]."
            )
            log.warning(self.speakers_problem)
        return self.speakers_problem is None

    def producer(self, role: str) -> str:
        """Return the name under which a role's results are stored, so that each file is worked on once per model."""
        if role not in ENCODER_ROLES:
            spec = self.spec(role)
            return " ".join(filter(None, [spec.model, spec.revision, spec.options.get("language")]))
        if role not in self.spaces:
            self.get(role)
        return space_key(self.spaces[role])

    def text_space(self) -> str:
        """Return the text encoder's key. It is empty until that has been used, so that asking loads no model."""
        return space_key(self.spaces["text"]) if "text" in self.spaces else ""

    def release(self, *roles: str) -> None:
        """Free the memory of models whose work is over for now."""
        with self._lock:
            released = [self._built.pop(role) for role in roles if role in self._built]
        if released:
            released.clear()
            gc.collect()  # a back end and its runner refer to each other

    @cached_property
    def hardware(self) -> Hardware:
        return probe_hardware(self.device)

    def spec(self, role: str) -> ModelSpec:
        if not self.enabled(role):
            raise ConfigError(f"This needs the {role} model. Enable [{role}] in the config.")
        return self.config.models()[role]

    def _build(self, role: str) -> Any:
        spec, recorded = self.spec(role), self.spaces.get(role)
        # The recorded revision keeps a store usable after its model is updated on the hub.
        revision = spec.revision or (recorded.revision if recorded else None)
        model = self._builder(role, spec, revision, self.device)
        for encoder in ENCODER_ROLES:
            if encoder == role:
                self._claim(encoder, model.space)
                self.spaces[role] = model.space
        return model


def space_key(space: Space) -> str:
    return hashlib.sha256(repr(astuple(space)).encode()).hexdigest()[:16]
