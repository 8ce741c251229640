"""What has been offered keeps working, and what has been stored keeps opening."""

import dataclasses
import inspect
import shutil
from pathlib import Path

import pytest
import typer
from pydantic import BaseModel

import omnimem
from omnimem import Config, Memory, Turn, cli, protocols
from omnimem_eval import systems
from omnimem_stores.schema import FORMAT_VERSION
from support.make import toy

DATA = Path(__file__).with_name("data")
INTERFACE = DATA / "interface.txt"


@pytest.mark.parametrize("format", range(1, FORMAT_VERSION + 1))
def test_a_store_of_every_format_opens_whole(format, tmp_path, models):
    """Each was written by the code of its own time, with the toy models."""
    shutil.unpack_archive(DATA / f"store-format-{format}.zip", tmp_path / "store")
    with Memory(namespace="ana") as memory:
        assert [record.id for record in memory.list()] == ["kiln", "leeds", "bristol"]
        kiln = memory.get("kiln")
        assert (kiln.at.isoformat(), kiln.speaker, kiln.metadata) == (
            "2024-03-02T07:00:00+08:00",
            "Ana",
            {"topic": "clay"},
        )
        assert [old.text for old in memory.history("kiln")] == ["Kiln day", "Kiln day! 窯 🔥"]
        assert [memory.search(word)[0].record for word in ("kiln", "blue", "cherry", "bowls")] == [kiln] * 4
        assert not models.batches["passages"] and memory.check().problems == []
        assert memory.add_many([Turn("Gone", id="gone")]).forgotten == 1
        assert memory.retention("kiln").pinned == bool(memory.facts()) == (format > 1)
    with Memory(namespace="ana", config=toy()) as memory:
        memory.consolidate()
        assert [fact.closed_by for fact in memory.fact_history("bristol")] == ["leeds", None]


def python_names():
    for name in omnimem.__all__:
        yield name
        if dataclasses.is_dataclass(kind := getattr(omnimem, name)):
            yield from (f"{name}.{at} {field.name}" for at, field in enumerate(dataclasses.fields(kind)))
    for module in (protocols, systems):
        defined = (name for name, one in vars(module).items() if getattr(one, "__module__", "") == module.__name__)
        yield from (f"{module.__name__}.{name}" for name in getattr(module, "__all__", defined) if name[0] != "_")
    for name, method in inspect.getmembers(Memory, inspect.isfunction):
        if name[0] != "_" or name == "__init__":
            for at, one in enumerate(inspect.signature(method).parameters.values()):
                yield f"Memory.{name} {one.name}" + f" {at}" * (one.kind is one.POSITIONAL_OR_KEYWORD)


def config_keys(section, path="config"):
    for name, value in section:
        yield from config_keys(value, f"{path} {name}") if isinstance(value, BaseModel) else [f"{path} {name}"]


def flags(command, path="omnimem"):
    yield from (f"{path} {flag}" for parameter in command.params for flag in parameter.opts)
    for name, inner in getattr(command, "commands", {}).items():
        yield from flags(inner, f"{path} {name}")


def routes(description):
    for path, operations in description["paths"].items():
        for method, operation in operations.items():
            yield f"{method.upper()} {path}"
            yield from (f"{method.upper()} {path} {one['name']}" for one in operation.get("parameters", ()))
    for name, schema in description["components"]["schemas"].items():
        yield from (f"JSON {name} {field}" for field in schema.get("properties", ()))


def test_the_public_interface_only_grows(serve, tmp_path):
    commands = typer.main.get_command(cli._app())
    offered = {
        *python_names(),
        *config_keys(Config.load()),
        *flags(commands),
        *routes(serve().get("/openapi.json").json()),
    }
    promised = {*INTERFACE.read_text().splitlines()}
    (now := tmp_path / INTERFACE.name).write_text("".join(f"{line}\n" for line in sorted(offered)))
    assert promised - offered == set()
    assert offered - promised == set(), f"If these are meant to be public, copy {now} to {INTERFACE}."
