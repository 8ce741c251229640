"""The config and vector spaces that a store records, so that it refuses encoders whose vectors would not match."""

import logging
from dataclasses import asdict
from functools import partial
from typing import Any

from omnimem.base.errors import ConfigError
from omnimem.base.redaction import redacted
from omnimem.base.storage import ENCODER_ROLES, EncoderRole, Store
from omnimem.protocols import Space
from omnimem.runtime.config import Config
from omnimem.runtime.models import Models

log = logging.getLogger("omnimem")


def models_for(store: Store, config: Config | None, name: str, device: str, engine: str) -> Models:
    """Return the models of `config`, called `name` in messages, or without one those that the store recorded."""

    def is_undecided() -> bool:
        """Until an encoder has worked, the recorded config may be a mistake, and a given one replaces it."""
        return store.setting("config") is None or (config is not None and not recorded_spaces(store))

    if is_undecided():
        with store.transaction():
            if is_undecided():
                record_config(store, config or Config.load())
    recorded, spaces = recorded_config(store), recorded_spaces(store)
    config = config or recorded
    models = Models(config, device, spaces, partial(_claim, store, config, name), engine)
    for role in ENCODER_ROLES:
        wanted = getattr(config, role)
        if role not in spaces or not wanted.enabled or wanted == getattr(recorded, role):
            continue
        if wanted.model != getattr(recorded, role).model:
            raise _mismatch(role, spaces[role].model, wanted.model, name)
        models.get(role)  # other options may or may not change the space: building it tells
    return models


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
