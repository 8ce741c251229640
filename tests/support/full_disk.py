"""Run as a script on a small file system of its own: write while it is nearly full, then make room and verify."""

import random
import shutil
import sys
from collections import Counter
from pathlib import Path

from omnimem import Memory, StoreError
from support.ledger import PHASES, Ledger, Writer, verify
from support.make import toy


def main(disk, outside, rounds):
    store, ballast, ledger, chance = disk / "store", disk / "ballast", Ledger(outside / "ledger"), random.Random(0)
    refusals = Counter()
    with Memory(store, config=toy()) as memory:
        Writer(memory, ledger, "start").add_many()
    for round_ in range(rounds):
        phase = ["add_many", *PHASES][round_ % (1 + len(PHASES))]
        with Memory(store) as memory:
            ballast.write_bytes(bytes(max(0, shutil.disk_usage(disk).free - chance.randrange(160_000))))
            writer = Writer(memory, ledger, round_)
            try:
                for _ in range(50):
                    writer.run(phase)
            except StoreError as error:
                assert "room" in str(error), error
                refusals[phase] += 1
            if round_ % 2:  # the same Memory goes on once there is room
                ballast.unlink()
                writer.add()
        ballast.unlink(missing_ok=True)
        verify(store, ledger)
        with Memory(store) as memory:
            memory.purge()  # gives old versions' room back
    sys.stdout.write(f"{refusals.total()} refusals in {rounds} rounds\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
