"""The manual's examples work as written, its links lead somewhere, and it names all that is public."""

import asyncio
import json
import os
import re
import shutil
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from omnimem import Config, Memory
from support import benchmark_files, make
from support.examples import Reader, blocks

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
TUTORIAL = DOCS / "tutorial.md"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


@pytest.fixture
def toy_presets(tmp_path, monkeypatch):
    """Every preset has the toy models, so that the examples run unchanged."""
    real, toy = (tomllib.loads(path.read_text()) for path in (ROOT / "configs" / "default.toml", make.TOY))
    lines = []
    for name, value in toy.items():
        if isinstance(value, dict):
            section = {"backend": real[name]["backend"], "model": real[name]["model"], **value}
            lines += [f"{name}.{key} = {json.dumps(one)}" for key, one in section.items()]
        else:
            lines.append(f"{name} = {json.dumps(value)}")
    (presets := tmp_path / "presets").mkdir()
    for preset in (ROOT / "configs").glob("*.toml"):
        (presets / preset.name).write_text("\n".join(lines))
    monkeypatch.setattr(sys.modules[Config.__module__], "_PRESETS", presets)
    Memory().close()  # the store records them, for the examples that start a process


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A home and a working folder, with the files that the examples name."""
    home, work = tmp_path / "home", tmp_path / "home" / "work"
    make.photo(home / "Pictures" / "lawn.jpg", "green")
    make.photo(work / "bowls.jpg", "blue")
    make.photo(work / "sample" / "holiday.jpg", "red")
    (home / "Notes").mkdir()
    (home / "Notes" / "kiln.md").write_text("On kiln day I used the celadon glaze.")
    message = {"author": {"role": "user"}, "content": {"content_type": "text", "parts": ["Which glaze?"]}}
    chat = {"id": "c1", "create_time": 1709335800, "mapping": {"u": {"parent": None, "message": message}}}
    benchmark_files.write_json(tmp_path / "chatgpt" / "conversations.json", [chat])
    shutil.make_archive(work / "chatgpt-export", "zip", tmp_path / "chatgpt")
    benchmark_files.omnimembench(work / "tiers", tiers=["512k"])
    benchmark_files.locomo(work / "locomo10.json")
    benchmark_files.longmemeval(work / "longmemeval_s_cleaned.json")
    shutil.copytree(ROOT / "tests" / "data" / "household", work / "household")
    monkeypatch.chdir(work)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def reader(toy_presets, files, omnimem, monkeypatch, capsys):
    with ExitStack() as stack:
        yield Reader(omnimem, monkeypatch, capsys, stack)


@pytest.mark.parametrize("page", [page for page in PAGES if page != TUTORIAL], ids=lambda page: page.stem)
def test_the_examples_run(page, reader):
    assert len(blocks(page)) * 2 == page.read_text().count("```")
    reader.follow(page)


def test_the_tutorial_finds_a_photo_and_forgets_the_allergy(reader):
    _, found, _, profile, context = reader.follow(TUTORIAL)
    assert "holiday.jpg" in found and "peanuts" in profile and "peanuts" not in context


def in_code(*pages):
    return {word for page in pages for code in re.findall(r"`+([^`]+)`+", page.read_text()) for word in words(code)}


def words(text):
    return set(re.findall(r"\w+", text))


@pytest.mark.parametrize(
    ("pattern", "pages"),
    [
        pytest.param(r"^Memory\.([a-z]\w*)", [DOCS / "python.md"], id="methods"),
        pytest.param(r"^([A-Z][a-z]\w*)$", [DOCS / "python.md", DOCS / "adapters.md"], id="types"),
        pytest.param(r"^omnimem (\w+)", [DOCS / "commands.md"], id="commands"),
        pytest.param(r"^omnimem (?:eval|evolve) (\w+)", PAGES, id="subcommands"),
        pytest.param(r"^config (.*)", [DOCS / "configuration.md"], id="config keys"),
    ],
)
def test_the_reference_names_all_that_is_public(pattern, pages):
    interface = (ROOT / "tests" / "data" / "interface.txt").read_text()
    names = words(" ".join(re.findall(pattern, interface, re.MULTILINE)))
    assert names and names - in_code(*pages) == set()


def test_every_mcp_tool_is_named():
    async def tools():
        server = StdioServerParameters(command=sys.executable, args=["-m", "omnimem", "mcp"], env=dict(os.environ))
        async with Client(server) as client:
            return {tool.name for tool in (await client.list_tools()).tools}

    assert asyncio.run(tools()) - in_code(DOCS / "mcp.md") == set()


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```|\]\(.*?\)", "", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in {*ROOT.glob("*.md"), *PAGES}:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, path, anchor))
    assert broken == []
