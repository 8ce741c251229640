"""Run the examples of a page of the manual, in order, in the working folder.

- A block that is introduced by a file's name, as in "save this as `name.py`:", is written to that file.
- Any other `sh` or `python` block is run, and a `toml` block is loaded as a config. JSON must parse.
- A comment `# prints: WORDS` says that the block's output has those words.
- A block whose first line is a comment `# Needs ...` cannot run here. Only its syntax and its options are checked.
"""

import json
import re
import shlex
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

from omnimem import Config

_BLOCK = re.compile(r"(?:`([\w .]+\.\w+)`:\n\n)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
_OMNIMEM = re.compile(r"(?:(\w+)=(\S+) )?(?:omnimem |python -m omnimem\.)(.*)")
_DEFAULT_ADDRESS = "http://127.0.0.1:8765"


@dataclass
class Block:
    file: str
    language: str
    text: str

    @property
    def can_run(self):
        return not self.text.startswith("# Needs ")


def blocks(page):
    return [Block(*found) for found in _BLOCK.findall(page.read_text())]


class Reader:
    """Does what a reader of a page would. `omnimem` runs in this process, except for a server."""

    def __init__(self, omnimem, monkeypatch, capsys, stack):
        self._omnimem, self._monkeypatch, self._capsys, self._stack = omnimem, monkeypatch, capsys, stack
        self._variables, self._address = {"__name__": "__main__"}, None

    def follow(self, page):
        """Return what each block printed."""
        return [self._follow(block) for block in blocks(page)]

    def _follow(self, block):
        if block.file:
            Path(block.file).write_text(block.text)
        if block.language == "json":
            assert [json.loads(line) for line in block.text.splitlines()]
        elif block.language == "toml":
            self._toml(block)
        elif block.language in ("python", "sh") and not block.file:
            printed = getattr(self, f"_{block.language}")(block)
            for words in re.findall(r"# prints: (.*)", block.text):
                assert words in printed, block.text
            return printed
        return ""

    def _toml(self, block):
        values = tomllib.loads(block.text)
        if not block.file:
            Config.load(values)

    def _python(self, block):
        code = compile(block.text, "<example>", "exec")
        if block.can_run:
            exec(code, self._variables)
        return self._capsys.readouterr().out

    def _sh(self, block):
        lines = block.text.splitlines()
        if not block.can_run:
            subprocess.run(["bash", "-n"], input=block.text, text=True, check=True)
            for command in filter(None, map(_OMNIMEM.match, lines)):
                self._omnimem(*shlex.split(command[3], comments=True), "--help")
            return ""
        if any(map(_OMNIMEM.match, lines)):
            return "".join(map(self._command, lines))
        assert self._address or _DEFAULT_ADDRESS not in block.text, "The page has started no server."
        script = block.text.replace(_DEFAULT_ADDRESS, self._address or "")
        return subprocess.run(["bash", "-ec", script], stdout=subprocess.PIPE, text=True, check=True).stdout

    def _command(self, line):
        if line == "pip install .":
            return self._install()
        variable, value, words = _OMNIMEM.fullmatch(line).groups()
        arguments = [str(Path(word).expanduser()) if word[0] == "~" else word for word in shlex.split(words, True)]
        if variable:
            assert variable == "PYTHONPATH"
            self._monkeypatch.syspath_prepend(Path(value).resolve())
        return self._serve(arguments) if arguments[0] == "serve" else self._omnimem(*arguments).out

    def _install(self):
        project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
        (installed := Path(f"{project['name']}-{project['version']}.dist-info")).mkdir()
        (installed / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
        with (installed / "entry_points.txt").open("w") as file:
            for group, points in project["entry-points"].items():
                file.writelines([f"[{group}]\n", *(f"{name} = {target}\n" for name, target in points.items())])
        self._monkeypatch.syspath_prepend(Path.cwd())
        return ""

    def _serve(self, arguments):
        """It takes a free port, which stands in for the default one in later examples."""
        command = [sys.executable, "-m", "omnimem", *arguments, "--port", "0"]
        process = self._stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self._stack.callback(process.terminate)
        line = process.stdout.readline()
        self._address = re.search(r"http://[\d.:]+", line)[0]
        return line
