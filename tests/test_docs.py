"""The manual's examples work as written, and its links lead somewhere."""

import re
import shlex
import tomllib
from pathlib import Path

from omnimem import Memory
from support import make

ROOT = Path(__file__).parent.parent


def test_the_documented_encoder_plugs_in(tmp_path, monkeypatch):
    page = (ROOT / "docs" / "plugins.md").read_text()
    for name, content in re.findall(r"`([\w.]+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(content)
    [(group, points)] = tomllib.loads((tmp_path / "pyproject.toml").read_text())["project"]["entry-points"].items()
    (installed := tmp_path / "trigrams-1.0.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: trigrams\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text(f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in points.items()))
    monkeypatch.syspath_prepend(tmp_path)
    with Memory(config=tmp_path / "trigram.toml") as memory:
        memory.add("The boiler needs a service")
        record = memory.add("The rhododendron is flowering")
    with Memory() as memory:
        assert [hit.record for hit in memory.search("rododendron")] == [record]


def test_the_tutorial_runs(omnimem, tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs" / "tutorial.md").read_text()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sample").mkdir()
    make.photo(tmp_path / "sample" / "holiday.jpg", "red")
    commands = [shlex.split(line)[1:] for line in re.findall(r"(?m)^omnimem .*", page)]
    commands[0] += ["--config", make.TOY]
    printed = {command[0]: omnimem(*command).out for command in commands}
    assert "holiday.jpg" in printed["search"] and "peanuts" in printed["profile"]
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    context = capsys.readouterr().out
    assert "Ghent" in context and "peanuts" not in context


def test_every_link_to_a_file_leads_to_one():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links and [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
