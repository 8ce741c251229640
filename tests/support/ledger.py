"""A writer that notes what it attempts and what is acknowledged, and the check of a store against those notes."""

import io
import json
import random
import secrets
from collections import Counter
from hashlib import sha256
from pathlib import Path

from PIL import Image
from toy_models import COLOURS

from omnimem import Memory, Turn
from omnimem_stores import tables
from support.make import toy

PHASES = ("add", "index", "compact", "reembed", "forget", "update", "purge", "consolidate")
COMMON_WORD = "keepsake"


def picture(colour, shade=0):
    Image.new("RGB", (32 + shade, 32), COLOURS[colour]).save(output := io.BytesIO(), "PNG")
    return output.getvalue()


class Ledger:
    """Each line is an attempt, with the state that it gives each name, or the word that the last one succeeded.

    A state is [text, colour, hash of the photo], or None for a record that is not there.
    """

    def __init__(self, path):
        self.path = Path(path)
        self.path.touch()

    def note(self, entry):
        with self.path.open("a") as file:
            file.write("\n" + json.dumps(entry))

    def entries(self):
        lines = self.path.read_text().splitlines()
        return [json.loads(line) for line in lines if line.endswith(("}", '"done"'))]

    def outcomes(self):
        """For each name, the last acknowledged state and then those attempted since."""
        states, attempt = {}, {}
        for entry in self.entries():
            if entry == "done":
                states |= {name: [state] for name, state in attempt.items()}
            else:
                attempt = entry["states"]
                for name, state in attempt.items():
                    states.setdefault(name, [None]).append(state)
        return states


class Writer:
    def __init__(self, memory, ledger, seed):
        self.memory, self.ledger, self.chance = memory, ledger, random.Random(seed)

    def run(self, phase):
        getattr(self, phase)()

    def add(self):
        name, state, media = self._new()
        self._attempt("add", {name: state}, lambda: self.memory.add(state[0], media, id=name))

    def add_many(self):
        items = [self._new() for _ in range(6)]
        turns = [Turn(state[0], media, id=name) for name, state, media in items]
        self._attempt(
            "add", {name: state for name, state, _ in items}, lambda: self._whole(self.memory.add_many(turns))
        )

    def index(self):
        folder, states = self.ledger.path.with_name(secrets.token_hex(4)), {}
        folder.mkdir()
        for name, (text, colour, digest), media in (self._new() for _ in range(4)):
            (folder / f"{name}.{'png' if media else 'txt'}").write_bytes(media[0] if media else text.encode())
            states[name] = ["" if media else text, colour, digest]
        self._attempt("index", states, lambda: self._whole(self.memory.index(folder)))

    def compact(self):
        """One text, written while every write is followed by a compaction, with a vector index to keep up."""
        name, (text, *_), _ = self._new()
        usual = tables.WRITES_BETWEEN_COMPACTIONS, tables.MAX_EXACT_ROWS
        tables.WRITES_BETWEEN_COMPACTIONS, tables.MAX_EXACT_ROWS = 1, 8
        try:
            self._attempt("compact", {name: [text, None, None]}, lambda: self.memory.add(text, id=name))
        finally:
            tables.WRITES_BETWEEN_COMPACTIONS, tables.MAX_EXACT_ROWS = usual

    def reembed(self):
        model = f"model{self.chance.randrange(10**6)}"
        config = toy(
            text={"model": model, "floor": 0.2, "scale": 0.4}, visual={"model": model, "floor": 0.2, "scale": 0.2}
        )
        self._attempt("reembed", {}, lambda: self.memory.reembed(config))

    def forget(self):
        name, _ = self._own()
        self._attempt("forget", {name: None}, lambda: self.memory.forget(name))

    def update(self):
        name, state = self._own()
        text = f"{COMMON_WORD} {self._word()}"
        self._attempt("update", {name: [text, *state[1:]]}, lambda: self.memory.update(name, text=text))

    def purge(self):
        self.forget()
        self._attempt("purge", {}, self.memory.purge)

    def consolidate(self):
        self.add_many()
        self._attempt("consolidate", {}, self.memory.consolidate)

    def _attempt(self, phase, states, action):
        self.ledger.note({"phase": phase, "states": states})
        action()
        self.ledger.note("done")

    def _whole(self, report):
        assert not report.failed, report.failed

    def _new(self):
        """Half have a photo, of few enough kinds that many are shared."""
        name, colour = self._word(), self.chance.choice(["red", "green", "blue", None, None, None])
        media = [picture(colour, self.chance.randrange(6))] if colour else []
        return name, [f"{COMMON_WORD} {name}", colour, colour and sha256(media[0]).hexdigest()], media

    def _own(self):
        while True:
            sure = {name: states[0] for name, states in self.ledger.outcomes().items() if len(states) == 1}
            if present := [name for name, state in sure.items() if state and self.memory.get(name)]:
                return (name := self.chance.choice(present)), sure[name]
            self.add_many()

    def _word(self):
        return f"item{self.chance.randrange(10**12)}"


def write_for_ever(store, ledger, phases, seed):
    with Memory(store) as memory:
        writer = Writer(memory, Ledger(ledger), seed)
        while True:
            writer.run(writer.chance.choice(phases))


def name_of(record):
    return Path(record.metadata["path"]).stem if record.metadata else record.id


def verify(store, *ledgers):
    """Opens the store as a user would, and holds it against all that was attempted. Returns its number of records."""
    outcomes = {name: states for ledger in ledgers for name, states in ledger.outcomes().items()}
    with Memory(store) as memory:
        records = memory.list(limit=10**6)
        assert max(Counter(map(name_of, records)).values(), default=1) == 1
        present = {name_of(record): record for record in records}
        assert present.keys() <= outcomes.keys()
        for name, states in outcomes.items():
            allowed = [state and (state[0], state[2]) for state in states]
            assert (name in present and _content(present[name]) or None) in allowed, name  # noqa: RUF021

        def found(query, **filters):
            return [name_of(hit.record) for hit in memory.search(query, k=len(records) + 1, **filters)]

        worded = [name for name, record in present.items() if record.text]
        assert sorted({*found(COMMON_WORD)} & {*worded}) == sorted(worded)
        for name in [name for name in outcomes if name in worded][-2:] + [
            name for name in worded if len(outcomes[name]) > 1
        ][-4:]:
            assert name in found(present[name].text.split()[-1])[:3]
        for colour in ("red", "green", "blue"):
            acknowledged = {name for name in present if outcomes[name][0] and outcomes[name][0][1] == colour}
            assert acknowledged <= {*found(colour, modality="image")}
        assert memory.check().problems == []
        for fact in memory.facts(limit=10**6, overlapping=(None, None)):
            assert fact.text in memory.get(fact.turns[0]).text
        if any(entry != "done" and entry["phase"] == "consolidate" for one in ledgers for entry in one.entries()[-3:]):
            memory.consolidate()
            assert sorted(id for one in memory.episodes(10**6) for id in one.turns) == sorted(one.id for one in records)
            assert sorted(fact.text for fact in memory.facts(limit=10**6, overlapping=(None, None))) == sorted(
                present[name].text for name in worded
            )
        return len(records)


def _content(record):
    return record.text, next((sha256(item.path.read_bytes()).hexdigest() for item in record.media), None)
