"""Validated settings, from a preset or a TOML file. docs/configuration.md lists every key."""

import inspect
import os
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from omnimem.base.errors import ConfigError, InputError
from omnimem.base.limits import checked_nesting, too_deep
from omnimem.base.text_files import read_text
from omnimem.runtime.plugins import load_backend, suggest

_IN_WHEEL = Path(__file__).parents[1] / "presets"
_PRESETS = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[2] / "configs"
_IN_PROCESS_CHAT = "transformers"


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class ModelSpec(_Section):
    """A back end and its model. Further keys go to the back end's constructor."""

    model_config = ConfigDict(extra="allow")

    backend: str
    model: str
    revision: str | None = None
    enabled: bool = True

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class EncoderSpec(ModelSpec):
    """An encoder. Without a measured `floor` and `scale`, its channel calibrates itself."""

    floor: float | None = None
    scale: float | None = Field(default=None, gt=0)

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if (self.floor is None) != (self.scale is None):
            raise ValueError("floor and scale go together; set both or neither")
        return self


class DecodeSettings(_Section):
    video_backend: Literal["pyav", "decord"] = "pyav"
    workers: int | None = Field(default=None, ge=1)
    deadline: float = Field(default=120.0, gt=0)


class RaySettings(_Section):
    actors: int | None = Field(default=None, ge=1)


class AnswerSettings(_Section):
    max_tokens: int = Field(default=1500, ge=1)
    max_media: int = Field(default=3, ge=0)
    max_steps: int = Field(default=4, ge=1)
    min_confidence: float = Field(default=0.5, ge=0, le=1)


class KnowledgeSettings(_Section):
    chat: bool | None = None
    restating: bool = True
    refresher: Literal["embedded", "chat", "off"] = "embedded"
    max_tokens: int = Field(default=4000, ge=100)
    rounds: int = Field(default=2, ge=1)
    routing: bool = False
    ageing: bool = True
    learning: bool = True
    links: bool = False


class Config(_Section):
    """Every setting. Build one with `Config.load`."""

    describe: Literal["auto", "all", "text", "off"] = "auto"
    timezone: str | None = None
    program: str | None = None
    text: EncoderSpec
    visual: EncoderSpec
    sound: EncoderSpec
    voice: ModelSpec
    speech: ModelSpec
    speakers: ModelSpec = ModelSpec(backend="resemblyzer", model="resemblyzer")
    ocr: ModelSpec
    captioner: ModelSpec
    reranker: ModelSpec
    reader: ModelSpec
    entailment: ModelSpec = ModelSpec(backend="cross-encoder", model="cross-encoder/nli-deberta-v3-small")
    entities: ModelSpec = ModelSpec(backend="transformers", model="dslim/distilbert-NER")
    chat: ModelSpec | None = None
    decode: DecodeSettings = DecodeSettings()
    ray: RaySettings = RaySettings()
    answer: AnswerSettings = AnswerSettings()
    knowledge: KnowledgeSettings = KnowledgeSettings()

    @classmethod
    def load(cls, source: "str | PathLike[str] | Mapping[str, Any]" = "default") -> Self:
        """Read a preset by name, a TOML file by path, or the same keys from a mapping."""
        origin = "the config" if isinstance(source, Mapping) else str(source)
        config = cls._validated(_resolve(source, Path(), ()), origin)
        if isinstance(source, Mapping) or str(source) not in presets():
            config._check_options(origin)
        return config

    def models(self) -> dict[str, ModelSpec]:
        """The models in use, by role."""
        return {role: spec for role, spec in self if isinstance(spec, ModelSpec) and spec.enabled}

    @property
    def chat_reads_turns(self) -> bool:
        """Whether the chat model may be given every turn, and not only the evidence for a question.

        Unless the user has said, only one that runs in this process may: even a loopback port can lead elsewhere.
        """
        chat = self.models().get("chat")
        if chat is None:
            return False
        return chat.backend == _IN_PROCESS_CHAT if self.knowledge.chat is None else self.knowledge.chat

    @property
    def chat_restates(self) -> bool:
        return self.chat_reads_turns and self.knowledge.restating

    @property
    def chat_refreshes(self) -> bool:
        return self.chat_reads_turns and self.knowledge.refresher == "chat"

    @classmethod
    def _validated(cls, values: Mapping[str, Any], origin: str) -> Self:
        try:
            config = cls.model_validate(values)
        except ValidationError as error:
            raise ConfigError(f"In {origin}: {' '.join(map(_explain, error.errors()))}") from error
        for role in ("text", "visual"):
            if role not in config.models():
                raise ConfigError(f"In {origin}: the {role} encoder cannot be disabled. Remove `enabled`.")
        if config.knowledge.refresher == "chat" and not config.chat_reads_turns:
            raise ConfigError(f'In {origin}: refresher = "chat" needs a [chat] model, and chat = true in [knowledge].')
        return config

    def _check_options(self, origin: str) -> None:
        """Hold each changed section against its back end's constructor. Loads no weights."""
        default = self.load()
        for role, spec in self.models().items():
            if spec == getattr(default, role):
                continue
            backend = load_backend(role, spec.backend)
            parameters = inspect.signature(backend).parameters
            if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
                continue
            hints = get_type_hints(backend.__init__ if inspect.isclass(backend) else backend)
            for key, value in spec.options.items():
                if key not in parameters:
                    hint = suggest(key, {*parameters, *type(spec).model_fields})
                    raise ConfigError(f"In {origin}: {role}.{key} is not a setting. {hint}")
                try:
                    TypeAdapter(hints.get(key, Any)).validate_python(value, strict=True)
                except ValidationError as error:
                    raise ConfigError(f"In {origin}: {role}.{key}: {error.errors()[0]['msg']}.") from error


def presets() -> list[str]:
    return sorted(path.stem for path in _PRESETS.glob("*.toml"))


def _resolve(source: Any, folder: Path, seen: tuple[Path, ...]) -> dict[str, Any]:
    """A source's values on top of those it extends, which is `default` unless it says otherwise."""
    if isinstance(source, Mapping):
        values = dict(source)
    else:
        path = _find(str(source), folder)
        if path in seen:
            raise ConfigError(f"{path} extends itself. Change its `extends`.")
        values, folder, seen = _read(path), path.parent, (*seen, path)
        if path == _find("default", folder):
            return values
    if isinstance(program := values.get("program"), str) and program:
        values["program"] = str((folder / os.path.expanduser(program)).absolute())  # noqa: PTH111
    merged = _resolve(values.pop("extends", "default"), folder, seen)
    for key, value in values.items():
        base = merged.get(key)
        is_section = isinstance(value, Mapping) and isinstance(base, Mapping)
        merged[key] = _overlay(base, value) if is_section else value
    return merged


def _overlay(base: Any, changes: Mapping[str, Any]) -> dict[str, Any]:
    """A section that names another model or back end drops the settings made for the old one.

    Another model stays on the same server, though, and another server does not inherit the old one's key.
    """
    changed = {key for key, value in changes.items() if value != base.get(key)}
    kept = set(base)
    if changed & {"backend", "model"}:
        kept &= {"backend", "model"} if "backend" in changed else {"backend", "model", "base_url", "api_key_env"}
    if "base_url" in changed:
        kept.discard("api_key_env")
    return {**{key: value for key, value in base.items() if key in kept}, **changes}


def _find(name: str, folder: Path) -> Path:
    path = _PRESETS / f"{name}.toml" if name in presets() else folder / os.path.expanduser(name)  # noqa: PTH111
    if not os.path.isfile(path):  # noqa: PTH113 - pathlib raises for an unknown user, or too long a name
        raise ConfigError(f"{name!r} is neither a preset nor a TOML file. {suggest(name, presets())}")
    return path.resolve()


def _read(path: Path) -> dict[str, Any]:
    try:
        return checked_nesting(tomllib.loads(read_text(path)), str(path))
    except InputError as error:
        raise ConfigError(str(error)) from error
    except RecursionError as error:
        raise ConfigError(str(too_deep(str(path)))) from error
    except ValueError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}. Correct that.") from error


def _explain(error: Any) -> str:
    *parents, key = map(str, error["loc"])
    name = ".".join([*parents, key])
    if error["type"] == "extra_forbidden":
        section: Any = Config.model_fields[parents[0]].annotation if parents else Config
        known = [*section.model_fields, *([] if parents else ["extends"])]
        return f"{name} is not a setting. {suggest(key, known)}"
    if error["type"] == "missing":
        typos = get_close_matches(key, error["input"], n=1)
        return f"{name} is missing. " + (f"Did you mean {key!r} by {typos[0]!r}?" if typos else "Add it.")
    return f"{name}: {error['msg']}."
