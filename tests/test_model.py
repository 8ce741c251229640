"""`Memory` against a dictionary, through any order of writing, forgetting, purging, losing tables and copying."""

import shutil
from dataclasses import dataclass, field
from datetime import date
from hashlib import sha256
from pathlib import Path
from tempfile import mkdtemp

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from omnimem import ConflictError, Memory, NotFoundError, Turn
from support.ledger import picture
from support.make import toy

WORDS = ["pottery", "sailing", "керамика", "陶器", "🎂"]
COLOURS = ["red", "blue"]
NAMESPACES = ["ana", "Ana'"]

namespaces, ids = st.sampled_from(NAMESPACES), st.sampled_from("abcd")
words, colours, days = st.sampled_from(WORDS), st.sampled_from([None, *COLOURS]), st.integers(1, 3)


@dataclass
class Kept:
    texts: list[str]
    colour: str | None
    day: int


@dataclass
class Namespace:
    records: dict[str, Kept] = field(default_factory=dict)  # in order of arrival
    forgotten: set[str] = field(default_factory=set)

    def newest_first(self):
        return sorted(self.records, key=lambda id: self.records[id].day)[::-1]


class Comparison(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root, self.folders = Path(mkdtemp()), 0
        self.model = {name: Namespace() for name in NAMESPACES}
        self.real = {}
        self.open(self.new_folder())

    def new_folder(self):
        self.folders += 1
        return self.root / str(self.folders)

    def open(self, store):
        for memory in self.real.values():
            memory.close()
        self.store, self.real = store, {name: Memory(store, name, toy()) for name in NAMESPACES}

    def teardown(self):
        try:
            assert self.real["ana"].check().problems == []
        finally:
            for memory in self.real.values():
                memory.close()
            shutil.rmtree(self.root)

    @rule(name=namespaces, id=ids, word=words, colour=colours, day=days, singly=st.booleans())
    def add(self, name, id, word, colour, day, singly):
        model, memory = self.model[name], self.real[name]
        turn = Turn(word, [picture(colour)] if colour else [], date(2024, 3, day), id=id)
        old = model.records.get(id)
        differs = old and (word not in old.texts or (colour, day) != (old.colour, old.day))

        def write():
            return memory.add(turn.text, turn.media, at=turn.at, id=id) if singly else memory.add_many([turn])

        if differs or (singly and id in model.forgotten):
            with pytest.raises(ConflictError):
                write()
        else:
            write()
            if id not in model.forgotten:
                model.records.setdefault(id, Kept([word], colour, day))

    @rule(name=namespaces, word=words, colour=colours, day=days)
    def fill(self, name, word, colour, day):
        for id in sorted({*"abcd"} - {*self.model[name].records, *self.model[name].forgotten})[:3]:
            self.add(name, id, word, colour, day, singly=False)

    @rule(name=namespaces, id=ids, word=words)
    def update(self, name, id, word):
        if kept := self.model[name].records.get(id):
            assert self.real[name].update(id, text=word).text == word
            kept.texts += [word] * (word != kept.texts[-1])
        else:
            with pytest.raises(NotFoundError):
                self.real[name].update(id, text=word)

    @rule(name=namespaces, id=ids)
    def forget(self, name, id):
        model = self.model[name]
        if model.records.pop(id, None) or id in model.forgotten:
            self.real[name].forget(id)
            model.forgotten.add(id)
        else:
            with pytest.raises(NotFoundError):
                self.real[name].forget(id)

    @precondition(lambda self: any(model.records for model in self.model.values()))
    @rule(name=namespaces, allow_reimport=st.booleans())
    def forget_all(self, name, allow_reimport):
        model = self.model[name]
        assert self.real[name].forget_all(allow_reimport=allow_reimport) == len(model.records)
        self.model[name] = Namespace(forgotten=set() if allow_reimport else {*model.forgotten, *model.records})

    @precondition(lambda self: any(model.records for model in self.model.values()))
    @rule(upset=st.sampled_from(["purge", "reopen", "lose tables", "move to a backup", "move by export"]))
    def change_nothing(self, upset):
        if upset == "purge":
            self.real["ana"].purge()
        elif upset == "reopen":
            self.open(self.store)
        elif upset == "lose tables":
            shutil.rmtree(self.store / "segments")
        elif upset == "move to a backup":
            self.real["ana"].backup(backup := self.new_folder())
            self.open(backup)
        else:
            exports = {
                name: self.new_folder() for name, model in self.model.items() if model.records or model.forgotten
            }
            for name, folder in exports.items():
                self.real[name].export(folder)
            self.open(self.new_folder())
            for name, folder in exports.items():
                self.real[name].import_from(folder)

    @invariant()
    def agree(self):
        for name, memory in self.real.items():
            model = self.model[name]
            assert [record.id for record in memory.list()] == model.newest_first()
            for id, kept in model.records.items():
                assert [version.text for version in memory.history(id)] == kept.texts
                files = [sha256(item.path.read_bytes()).digest() for item in memory.get(id).media]
                assert files == [sha256(picture(kept.colour)).digest()] if kept.colour else files == []
            for query, hits in zip(WORDS + COLOURS, memory.search_many(WORDS + COLOURS), strict=True):
                wanted = [id for id, kept in model.records.items() if query in (kept.texts[-1], kept.colour)]
                assert sorted(hit.record.id for hit in hits) == sorted(wanted)


Comparison.TestCase.settings = settings(
    max_examples=6, stateful_step_count=20, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
TestMemoryAgainstItsModel = Comparison.TestCase
