"""CPU time and peak memory for indexing a mailbox. docs/results.md has the results.

python scripts/measure_mail.py MESSAGES [CONFIG]
"""

import random
import resource
import sys
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from omnimem import Memory
from omnimem.runtime import stock


def write_mailbox(path: Path, messages: int) -> None:
    """Write threads of five mails from 500 senders, each with 80 words of its own and as many quoted."""
    words, chance = " ".join(stock.texts("queries")).split(), random.Random(0)
    with path.open("w") as file:
        for number in range(messages):
            at, sender = datetime(2020, 1, 1, tzinfo=UTC) + timedelta(hours=number), chance.randrange(500)
            own, quoted = (" ".join(chance.choices(words, k=80)) for _ in range(2))
            file.write(
                f"From - {at.ctime()}\nFrom: Sender {sender} <{sender}@example.org>\nTo: ana@example.org\n"
                f"Date: {format_datetime(at)}\nSubject: Re: Thread {number // 5}\nMessage-ID: <{number}@example.org>\n"
                f"References: <{number // 5 * 5}@example.org>\n\n{own}\n\nOn {at:%c}, Ana wrote:\n> {quoted}\n\n"
            )


def usage(who: int) -> str:
    used = resource.getrusage(who)
    return f"{used.ru_utime + used.ru_stime:.1f} CPU seconds, {used.ru_maxrss // 1024} MB"


def main(messages: str, config: str = "default") -> None:
    def progress(stage: str, done: int, total: int) -> None:
        if stage == "Indexing text" and not done:
            print("Stored:", usage(resource.RUSAGE_SELF), flush=True)

    with TemporaryDirectory() as folder:
        write_mailbox(path := Path(folder, "all.mbox"), int(messages))
        with Memory(Path(folder, "store"), config=config) as memory:
            print("Before:", usage(resource.RUSAGE_SELF))
            report = memory.index(path, progress=progress)
        print(f"Indexed {report.added}:", usage(resource.RUSAGE_SELF))
        print("Decoder:", usage(resource.RUSAGE_CHILDREN))


if __name__ == "__main__":
    main(*sys.argv[1:])
