"""Measure how well voices are told apart and known again, with the default models.

    python scripts/measure_voices.py FOLDER STORE

FOLDER has a folder of recordings for each speaker. STORE keeps what the models found, so a second run is quick.
"""

import random
import sys
import time
import wave
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from omnimem import Memory, Turn
from omnimem.media.audio import excerpt
from omnimem.protocols import SPEECH_RATE

_CONVERSATIONS, _TURNS, _WAV_HEADER = 10, 4, 44
_RESAMPLINGS = 2000


def main(folder: Path, store: Path) -> None:
    files = {one.name: sorted(one.iterdir()) for one in sorted(folder.iterdir())}
    with Memory(store, config={"describe": "off", "sound": {"enabled": False}}) as memory:
        index(memory, [path for own in files.values() for path in own])
        print(f"{len(files)} speakers, {len(memory)} recordings")
        verification(memory)
        naming(memory, files)
        conversations(memory.for_namespace("conversations"), files)


def index(memory: Memory, paths: Sequence[Path]) -> None:
    """Store recordings under their speaker's and their own name, and say how much CPU time each new stage took."""
    times: defaultdict[str, list[float]] = defaultdict(list)
    turns = [Turn(media=[path], id=f"{path.parent.name}/{path.name}", at="2024-01-01") for path in paths]
    memory.add_many(turns, progress=lambda stage, *_: times[stage].append(time.process_time()))
    for stage in sorted(times.keys() - {"Indexing text", "Storing"}):
        print(f"{stage}: {times[stage][-1] - times[stage][0]:.1f} CPU seconds")


def verification(memory: Memory) -> None:
    tables = memory.workspace.tables
    longest = {one.turn: one.voiceprint for one in sorted(tables.voices.all(), key=lambda one: one.seconds)}
    speakers = np.array([entry.record.id.partition("/")[0] for entry in tables.turns.entries(longest)])
    prints, pairs = np.stack([*longest.values()]), np.triu_indices(len(longest), 1)
    scores, is_same = (prints @ prints.T)[pairs], (speakers[:, None] == speakers)[pairs]
    rate = min(max((scores[is_same] < at).mean(), (scores[~is_same] >= at).mean()) for at in scores)
    print(f"Equal error rate {rate:.3f} on {is_same.sum()} pairs of one speaker and {(~is_same).sum()} of two")
    print(f"The likest two speakers score {scores[~is_same].max():.3f}")


def naming(memory: Memory, files: dict[str, list[Path]]) -> None:
    """Every other speaker is named in one recording, and the rest are strangers. Then the two sides change places."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for side in (0, 1):
        own, known = memory.for_namespace(f"side {side}"), [*files][side::2]
        own.forget_all(allow_reimport=True)
        paths = [path for paths in files.values() for path in paths]
        index(own, random.Random(side).sample(paths, len(paths)))
        examples = set()
        for speaker in known:
            heard = [record for record in own.list(len(paths)) if record.id.startswith(f"{speaker}/")]
            example = min((one for one in heard if one.media[0].utterances), key=lambda one: one.id)
            said = max((one for one in example.media[0].utterances if one.speaker), key=lambda one: one.end - one.start)
            own.name_voice(said.speaker, speaker)
            examples.add(example.id)
        for record in (one for one in own.list(len(paths)) if one.id not in examples):
            speaker, names = record.id.partition("/")[0], {one.speaker for one in record.media[0].utterances} & {*known}
            counts[speaker].update(
                known=speaker in known, strangers=speaker not in known, named=bool(names), right=names == {speaker}
            )
    print(f"Recordings of strangers: {sum(one['strangers'] for one in counts.values())}")
    report("Naming, precision", [*counts.values()], "right", "named")
    report("Naming, recall", [*counts.values()], "right", "known")


def conversations(memory: Memory, files: dict[str, list[Path]]) -> None:
    """Two or three speakers take turns. Each is matched with one voice at most: the one that they are most heard as."""
    chance, counts = random.Random(0), []
    for number in range(_CONVERSATIONS):
        speakers = (chance.sample([*files], 2 + number % 2) * _TURNS)[:_TURNS]
        parts = [excerpt(files[speaker][turn // 2], 0, 8)[_WAV_HEADER:] for turn, speaker in enumerate(speakers)]
        with wave.open(str(path := memory.path / "joined.wav"), "wb") as joined:
            joined.setparams((1, 2, SPEECH_RATE, 0, "NONE", ""))
            joined.writeframes(b"".join(parts))
        memory.forget_all(allow_reimport=True)
        memory.for_namespace("kept").add(media=[path], id=str(number), at="2024-01-01")
        edges = np.cumsum([0, *map(len, parts)]) / 2 / SPEECH_RATE
        shared: Counter[tuple[str, str | None]] = Counter()
        for said in memory.add(media=[path]).media[0].utterances:
            for speaker, seconds in zip(speakers, np.diff(edges.clip(said.start, said.end)), strict=True):
                shared[speaker, said.speaker] += seconds
        owners = {voice: speaker for (speaker, voice), _ in reversed(shared.most_common()) if voice}
        matched = {owner: voice for (owner, voice), _ in reversed(shared.most_common()) if owners.get(voice) == owner}
        right = sum(shared[pair] for pair in matched.items())
        wrong = sum(time for (speaker, voice), time in shared.items() if voice and owners[voice] != speaker)
        counts.append(Counter(seconds=edges[-1], right=right, wrong=wrong))
    report("Conversations, seconds given to the right voice", counts, "right", "seconds")
    report("Conversations, seconds given to another's voice", counts, "wrong", "seconds")


def report(title: str, groups: Sequence[Counter[str]], part: str, whole: str) -> None:
    """Print a share, with a 95% interval from resampling the groups."""
    pairs = np.array([(one[part], one[whole]) for one in groups], float)
    drawn = pairs[np.random.default_rng(0).integers(len(pairs), size=(_RESAMPLINGS, len(pairs)))].sum(axis=1)
    low, high = np.percentile(drawn[:, 0] / drawn[:, 1].clip(min=1), [2.5, 97.5])
    found, total = pairs.sum(axis=0)
    print(f"{title}: {found:.0f} of {total:.0f}, {found / max(1, total):.3f} [{low:.2f}, {high:.2f}]")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]))
