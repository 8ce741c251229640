"""Time the calls that arrive on standard input, one JSON list a line. It runs as a script, under any release.

python -P caller.py STORE CONFIG DEVICE
"""

import json
import os
import sys
import time

import omnimem


def main(store: str, name: str, device: str) -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # what libraries print is no reply
    config = omnimem.Config.load(name)
    settings = {"describe": "off", "sound": config.sound.model_copy(update={"enabled": False})}
    with omnimem.Memory(store, config=config.model_copy(update=settings), device=device) as memory:
        for method, given in map(json.loads, sys.stdin):
            argument = [omnimem.Turn(**fields) for fields in given] if method == "add_many" else given
            began = time.perf_counter()
            getattr(memory, method)(argument)
            print(time.perf_counter() - began, file=replies)


if __name__ == "__main__":
    main(*sys.argv[1:])
