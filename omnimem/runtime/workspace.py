"""Bind a store to a config, refusing encoders other than those its vectors came from."""

import logging
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from typing import Any

from omnimem.base.errors import ConfigError, StoreError
from omnimem.base.knowledge_storage import Knowledge, Usage
from omnimem.base.redaction import redacted
from omnimem.base.storage import ENCODER_ROLES, EncoderRole, Marks, Segments, Store, Turns, Writes
from omnimem.protocols import Space
from omnimem.runtime.config import Config
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.engines import Engine, local
from omnimem.runtime.models import Models

log = logging.getLogger("omnimem")


@dataclass(frozen=True)
class Workspace:
    """Everything that an operation on one namespace works with."""

    store: Store
    namespace: str
    edition: int
    models: Models
    pool: DecodePool
    engine: Engine = local
    memo: dict[Any, Any] = field(default_factory=dict)
    """What is worth computing only once for these rows."""

    @property
    def config(self) -> Config:
        return self.models.config

    @cached_property
    def turns(self) -> Turns:
        return self.store.turns(self.namespace)

    @cached_property
    def marks(self) -> Marks:
        return self.store.marks(self.namespace)

    @cached_property
    def segments(self) -> Segments:
        return self.store.segments(self.namespace, self.edition)

    @cached_property
    def knowledge(self) -> Knowledge:
        return self.store.knowledge(self.namespace, self.models.text_space)

    @cached_property
    def usage(self) -> Usage:
        return self.store.usage(self.namespace)

    @cached_property
    def writes(self) -> Writes:
        return self.store.writes(self.namespace)

    @property
    def has_segments(self) -> bool:
        return self.store.has_segments(self.namespace, self.edition)

    @property
    def is_current(self) -> bool:
        """False once the store has been re-embedded."""
        return bool(self.edition >= self.store.setting("edition"))

    def close(self) -> None:
        self.pool.close()
        self.models.release(*self.config.models())


def bind(store: Store, namespace: str, config: Config | None, name: str, device: str, engine: Engine) -> Workspace:
    """Use `config`, called `name` in messages, or without one what the store recorded."""

    def is_undecided() -> bool:
        """Until an encoder has worked, the recorded config may be a mistake, and a given one replaces it."""
        return store.setting("config") is None or (config is not None and not recorded_spaces(store))

    if is_undecided():
        with store.transaction():
            if is_undecided():
                record_config(store, config or Config.load())
    edition, recorded, spaces = store.setting("edition"), recorded_config(store), recorded_spaces(store)
    config = config or recorded
    models = Models(config, device, spaces, partial(_claim, store, config, name))
    for role in ENCODER_ROLES:
        wanted = getattr(config, role)
        if role not in spaces or not wanted.enabled or wanted == getattr(recorded, role):
            continue
        if wanted.model != getattr(recorded, role).model:
            raise _mismatch(role, spaces[role].model, wanted.model, name)
        models.get(role)  # other options may or may not change the space: building it tells
    pool = DecodePool(config.decode.workers, config.decode.deadline)
    return Workspace(store, namespace, edition, models, pool, engine)


def recorded_config(store: Store) -> Config:
    """Older stores recorded `knowledge.chat = true` as a default. It counts only where it is marked as chosen."""
    values = {**Config.load().model_dump(), **store.setting("config")}
    if values["knowledge"]["chat"] and not store.setting("chat_chosen"):
        values["knowledge"] = {**values["knowledge"], "chat": None}
    return Config.model_validate(values)


def recorded_spaces(store: Store) -> dict[str, Space]:
    return {role: Space(**space) for role, space in (store.setting("spaces") or {}).items()}


def record_config(store: Store, config: Config) -> None:
    """Encoders are always recorded; the rest only where it departs from `default`, which may improve."""
    default = Config.load().model_dump()
    chosen = redacted(config.model_dump())
    if chosen != config.model_dump():
        log.warning("The config holds a key, which the store does not record. Pass that config every time.")
    store.set_setting(
        "config", {key: one for key, one in chosen.items() if key in ENCODER_ROLES or one != default[key]}
    )
    store.set_setting("chat_chosen", bool(config.knowledge.chat))


def check_edition(workspace: Workspace) -> None:
    """Stop a writer whose encoders were replaced while it worked."""
    if not workspace.is_current:
        raise StoreError("The store was re-embedded meanwhile. The turns are stored; run `omnimem index`.")


def _claim(store: Store, config: Config, name: str, role: EncoderRole, space: Space) -> None:
    """The first encoder to be used for a role decides its space."""
    if role not in recorded_spaces(store):
        with store.transaction():
            spaces: dict[str, Any] = store.setting("spaces") or {}
            if role not in spaces:
                store.set_setting("spaces", {**spaces, role: asdict(space)})
                spec = redacted(getattr(config, role).model_dump())
                store.set_setting("config", {**store.setting("config"), role: spec})
    recorded = recorded_spaces(store)[role]
    if recorded != space:
        raise _mismatch(role, _describe(recorded), _describe(space), name)


def _describe(space: Space) -> str:
    return f"{space.model} (revision {space.revision[:8]}, {space.preprocessing}, {space.dimension} wide)"


def _mismatch(role: str, recorded: str, wanted: str, name: str) -> ConfigError:
    return ConfigError(
        f"This store's {role} vectors were made by {recorded}, and cannot be compared with those of "
        f"{wanted}. Leave the config out to use the store's encoders, or switch it with "
        f"`omnimem reembed --config {name}`."
    )
