"""Programs in their sandbox: each limit is overstepped, on files and a server of the test's own."""

import json
import re
import socket
import sys
from contextlib import closing

import pytest

from omnimem import ConfigError, Turn
from omnimem.programs import sandbox
from omnimem.programs.interface import Limits, ProgramError
from omnimem.programs.program import Program, pass_gates
from omnimem.programs.resources import Resources
from omnimem.programs.running import Running
from omnimem.recall.query import resolve
from omnimem_eval.evolve.commands import SEEDS, gated
from support.make import photo, recording

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")

MOVES = [
    Turn("I live in Bristol.", speaker="Ana", at="2022-01-10", id="bristol"),
    Turn("I live in Leeds now.", speaker="Ana", at="2023-08-01", id="leeds"),
]
TEMPLATE = """\
import json, sqlite3, chromadb
from dataclasses import dataclass
from datetime import datetime
INSTRUCTION_KNOWLEDGE_ITEM = INSTRUCTION_QUERY = INSTRUCTION_RESPONSE = ALWAYS_ON_KNOWLEDGE = ""
@dataclass
class KnowledgeItem:
    words: list[str]
    weight: float
@dataclass
class Query:
    text: str
class KnowledgeBase:
    def __init__(self, toolkit):
        self.toolkit = toolkit
    def write(self, item, raw_text):
        self.last = item.words + [item.weight + 1]
    def read(self, query):
        toolkit, os = self.toolkit, __import__("os")
        {}
"""


def program(*lines):
    return TEMPLATE.format("\n        ".join(lines))


def output(memory, *lines, **filters):
    with closing(Running(program(*lines), Resources(*memory.workspace[:2]), Limits())) as running:
        running.catch_up()
        return running.read("anything", 10, resolve(filters, memory.workspace.tables))[0]


def serving(open_memory, tmp_path, source, **changes):
    (path := tmp_path / "winner.py").write_text(source)
    return open_memory(program=str(path), **changes)


def ids(hits):
    return [hit.record.id for hit in hits]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_seed_passes_its_gates(omnimem, seed):
    assert "passes" in omnimem("evolve", "check", seed).out


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (program("return ("), "not valid Python"),
        (program("return ''").replace("class Query", "class Other"), "no class Query"),
        (program("import socket"), "imports socket"),
        (program("return ''").replace('ALWAYS_ON_KNOWLEDGE = ""', '""'), "ALWAYS_ON_KNOWLEDGE"),
        (program("return ''").replace("weight: float", "weight: dict"), "KnowledgeItem.weight must be"),
        (program("return 1 / 0"), "ZeroDivisionError: division by zero, at line 19"),
        (program("return ''") + "TUNABLE = {'ABSENT': (1, 2)}", "TUNABLE"),
    ],
)
def test_a_faulty_program_is_refused_with_the_reason(omnimem, tmp_path, source, reason):
    (path := tmp_path / "program.py").write_text(source)
    assert reason in omnimem("evolve", "check", path, status=1).err


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("while True: pass", "time of 2 s"),
        ("return str(len(bytearray(2 << 30)))", "MB of memory"),
        ("return 'x' * 3001", "3,001 characters"),
        ("while True: os.write(0, b'x' * 100_000)", "MB of output"),
        ("os.write(0, b'}\\n')", "not JSON"),
        ("os._exit(3)", "crashed"),
        ("[toolkit.llm_completion([{'content': 'Hi'}]) for _ in range(2)]", "budget of model calls"),
        ("while True: toolkit.recall('kiln')", "budget of searches"),
        ("while True: toolkit.chroma.delete_collection('a')", "budget of requests"),
        ("toolkit.chroma.create_collection('a').add(ids='a', documents='x' * 3_000_000)", "too much"),
    ],
)
def test_a_program_that_oversteps_a_limit_is_ended(line, reason):
    with pytest.raises(ProgramError, match=reason):
        pass_gates(program(line), Limits(seconds=2))


def test_a_program_has_no_files_network_processes_or_environment(memory, tmp_path, monkeypatch):
    (secret := tmp_path / "secret.txt").write_text("hidden")
    monkeypatch.setenv("SOME_KEY", "hidden")
    with socket.create_server(("127.0.0.1", 0)) as server:
        attempts = [
            f"open({str(secret)!r}).read()",
            f"os.stat({str(secret)!r})",
            f"os.unlink({str(secret)!r})",
            f"open({str(tmp_path / 'new')!r}, 'w')",
            f"sqlite3.connect({str(tmp_path / 'new')!r})",
            f"__import__('socket').create_connection({server.getsockname()})",
            "libc_socket()",
            "os.fork()",
            "__import__('resource').setrlimit(9, (-1, -1))",
        ]
        found = output(
            memory,
            "def libc_socket(): assert __import__('ctypes').pythonapi.socket(2, 1, 0) >= 0",
            "allowed = []",
            *(f"try: {one}; allowed.append({at})\n        except Exception: pass" for at, one in enumerate(attempts)),
            "print('noise'); return str([allowed, dict(os.environ)])",
        )
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert found == "[[], {}]" and secret.exists() and not (tmp_path / "new").exists()


def test_without_a_sandbox_nothing_is_run(monkeypatch):
    monkeypatch.setattr(sandbox, "_BOOT", "import sys; sys.modules['pyseccomp'] = None; " + sandbox._BOOT)
    with pytest.raises(ConfigError, match=r"No sandbox is available here .*pyseccomp"):
        pass_gates(program("return ''"), Limits())


def test_the_toolkit_has_sqlite_collections_and_searches_over_media(memory, tmp_path):
    memory.add("Kiln", [photo(tmp_path / "a.png", "red"), photo(tmp_path / "b.png", "blue")], at="2024-01-01")
    memory.add("Voicemail [t1]", [recording(tmp_path / "c.flac", [("whistle", 2)])], at="2024-01-02")
    found = output(
        memory,
        "notes = chromadb.EphemeralClient().get_or_create_collection(name='notes')",
        "notes.add([*'abc'], documents=['kiln day', 'kiln night', 'cello'], metadatas=[{'n': n} for n in (1, 2, 3)])",
        "notes.update(ids='c', documents='viola'); notes.upsert(ids='d', documents='kiln'); notes.delete(ids='d')",
        "near = notes.query(query_texts=['kiln'], n_results=1, where={'$or': [{'n': {'$gte': 2}}, {'n': 0}]})",
        "[[year]] = toolkit.db.execute('SELECT ?', [datetime.strptime('2024', '%Y').year])",
        "[seen], [heard] = toolkit.visual_search('blue', k=1), toolkit.sound_search('whistle', 1)",
        "said = toolkit.keyword_search('voicemail')[0]['text']",
        "got = notes.get(where_document={'$contains': 'viol'})['metadatas']",
        "return str([near['ids'], notes.count(), got, year, seen['media'], heard['media'], heard['start'], said])",
    )
    assert found == str([[["b"]], 3, [{"n": 3}], 2024, "t1.m2", "t2.m1", 0.0, "Voicemail (t1)"])


def test_a_config_line_makes_a_program_recall_real_turns(open_memory, tmp_path):
    (path := tmp_path / "winner.py").write_text(gated("vector", Limits()).replace("TOP = 5", "TOP = 1"))
    memory = open_memory(program=str(path))
    for id, text in {"a": "The kiln reached 1200 degrees", "b": "The kiln is cold", "c": "Cello lesson"}.items():
        memory.add(text, id=id, at="2024-01-01")
    assert [hit.record for hit in memory.recall("Which degrees has the kiln reached?")] == [memory.get("a")]
    assert {hit.record.id for hit in memory.ask("Which degrees has the kiln reached?").evidence} <= {"a"}
    memory.forget("a")
    memory.add("Viola practice", id="d")
    assert [hits[0].record.id for hits in memory.recall_many(["kiln reached degrees", "viola"])] == ["b", "d"]
    memory.purge()
    assert not (memory.path / "eval").exists()
    path.write_text(program("return 1 / 0"))
    with pytest.raises(ConfigError, match=r"winner\.py failed.*ZeroDivisionError"):
        open_memory(program=str(path)).recall("kiln")


def test_a_program_that_still_runs_caches_nothing_after_a_purge(memory):
    memory.add("My PIN is 4719", id="pin")
    running = Resources(memory.workspace.tables, memory.workspace.models)
    running.encode(["before"], are_queries=False)
    [cache] = (memory.path / "eval").iterdir()
    assert cache.stat().st_size > 100
    memory.forget("pin")
    memory.purge()
    Resources(memory.workspace.tables, memory.workspace.models)
    running.encode(["My PIN is 4719"], are_queries=False)
    assert cache.stat().st_size < 100


def test_a_turn_is_cited_by_its_own_words_too_but_never_invented(open_memory, tmp_path):
    source = program("return '[t99] Someone fired eleven blue bowls in the old kiln behind it'")
    memory = serving(open_memory, tmp_path, source)
    quoted = memory.add("We fired eleven blue bowls in the old kiln behind the barn")
    assert [hit.record for hit in memory.recall("kiln")] == [quoted]


def test_the_toolkit_has_filters_facts_the_profile_and_the_context_builder(memory):
    memory.add_many([*MOVES, Turn("I live in Ghent. [t1]", speaker="Bo", at="2021-01-01")])
    memory.consolidate()
    lines = (
        "turns = lambda found: sorted(one['turn'] for one in found)",
        "found = toolkit.keyword_search('live', 5, speaker='Ana'), toolkit.facts('live'), toolkit.profile()",
        "return json.dumps([*map(turns, found), toolkit.context('Where do I live?', ['t3', 't1', 't9'])])",
    )
    *found, text = json.loads(output(memory, *lines))
    assert found == [["t2", "t3"], ["t1", "t3"], ["t1", "t3"]]
    assert re.findall(r'^\[(t\d)\] "(\w+)"', text, re.MULTILINE) == [("t1", "Bo"), ("t3", "Ana")] and "(t1)" in text
    *found, text = json.loads(output(memory, *lines, as_of="2022-12-31", speaker="Ana"))
    assert (found, text) == ([["t2"]] * 3, "")


def test_omnimems_seed_does_as_omnimem_does(open_memory, tmp_path):
    served, plain = serving(open_memory, tmp_path, gated("omnimem", Limits())), open_memory(program=None)
    plain.add_many([*MOVES, Turn("Kiln day", [photo(tmp_path / "a.png", "blue")], at="2023-09-01")])
    plain.consolidate()
    for filters in ({}, {"as_of": "2022-12-31"}, {"modality": "image"}, {"speaker": "Nobody"}):
        asked, filters = ["Where do I live?", "blue"], {"now": "2024-01-01", **filters}
        assert served.recall_many(asked, **filters) == plain.recall_many(asked, **filters)


def test_no_filter_is_lost_on_a_program_that_ignores_it(open_memory, tmp_path):
    stubborn = serving(open_memory, tmp_path, program("return '[t2] Leeds'"))
    stubborn.add_many(MOVES)
    assert ids(stubborn.recall("live")) == ["leeds"]
    assert ids(stubborn.recall("live", as_of="2022-12-31")) == ["bristol"]
    assert stubborn.ask("Where do I live?", speaker="Nobody").abstained
    assert ids(stubborn.recall("live")) == ["leeds"]
    nearest = serving(open_memory, tmp_path, gated("vector", Limits()).replace("TOP = 5", "TOP = 1"))
    assert [ids(nearest.recall("Leeds now", before=day)) for day in ("2022-12-31", None)] == [["bristol"], ["leeds"]]


def test_a_program_lays_out_the_evidence_and_instructs_the_reader(open_memory, tmp_path, endpoint):
    source = (
        program('return "Notes\\n[t1] Bristol, \\"first\\""') + "OWN_LAYOUT = True\nINSTRUCTION_RESPONSE = 'Be terse.'"
    )
    memory = serving(open_memory, tmp_path, source, chat={"backend": "openai", "model": "m", "base_url": endpoint.url})
    memory.add_many(MOVES[:1])
    assert memory.context("Where do I live?").text == '"Notes"\n[1] "Bristol, \\"first\\""'
    assert "Notes" not in memory.context("Where do I live?", speaker="Ana").text
    memory.ask("Where do I live?")
    system, user = (one["content"] for one in endpoint.requests[0].body["messages"])
    assert system.endswith("Be terse.") and '"Notes"' in user


def test_a_program_can_make_the_answerer_more_cautious_but_not_less(open_memory, tmp_path, endpoint):
    endpoint.default, reader = "Bristol", {"backend": "openai", "model": "any", "base_url": endpoint.url}
    open_memory().add_many(MOVES[:1])
    for asked, configured, declines in ((0, 0, False), (1, 0, True), (0, 1, True)):
        source = program("return '[t1]'") + f"MIN_CONFIDENCE = {asked}"
        memory = serving(open_memory, tmp_path, source, reader=reader, answer={"min_confidence": configured})
        assert memory.ask("Where do I live?").abstained == declines


KEEPER = """
from collections import defaultdict
SEEN = []
class KnowledgeBase:
    count = 0
    def __init__(self, toolkit):
        self.cursor, self.notes = toolkit.db.cursor(), toolkit.chroma.create_collection("notes")
        self.lengths = defaultdict(lambda: 1)
        self.cursor.execute("CREATE TABLE turns (text)")
        EXTRA
    def write(self, item, raw_text):
        KnowledgeBase.count += 1
        SEEN.append(raw_text)
        self.lengths[raw_text] += 1
        self.cursor.execute("INSERT INTO turns VALUES (?)", [raw_text])
        self.notes.add(ids=raw_text, documents=raw_text)
    def read(self, query):
        [[rows]] = self.cursor.execute("SELECT COUNTED FROM turns")
        assert rows == self.count == len(SEEN) == len(self.lengths) == self.notes.count()
        return self.notes.query(query_texts=query.text, n_results=1)["documents"][0][0]
"""


@pytest.mark.parametrize(
    ("extra", "counted", "written"),
    [
        ("", "count(*)", 1),
        ("self.unpicklable = (one for one in [])", "count(*)", 3),
        ("toolkit.db.create_function('same', 1, lambda one: one)", "same(count(*))", 1 + 3),
    ],
)
def test_a_start_goes_on_from_the_saved_state_until_something_is_forgotten(
    open_memory, tmp_path, monkeypatch, extra, counted, written
):
    source = program("pass") + KEEPER.replace("EXTRA", extra).replace("COUNTED", counted)
    first = serving(open_memory, tmp_path, source)
    first.add_many(MOVES)
    assert ids(first.recall("Bristol")) == ["bristol"]
    first.add("Cello lesson", id="cello")
    writes, write = [], Program.write
    monkeypatch.setattr(Program, "write", lambda self, *given: writes.append(write(self, *given)))
    second = serving(open_memory, tmp_path, source)
    assert [*map(ids, second.recall_many(["Bristol", "cello"]))] == [["bristol"], ["cello"]]
    assert len(writes) == written
    second.forget("bristol")
    third = serving(open_memory, tmp_path, source)
    assert ids(third.recall("I live in Bristol.")) == ["leeds"]
    second.close()
    assert not any(b"Bristol" in one.read_bytes() for one in (third.path / "eval").glob("*"))
