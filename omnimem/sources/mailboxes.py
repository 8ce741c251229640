"""Files of mail: an .eml has one message, and an mbox any number, of which only one is held at a time."""

import codecs
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from functools import partial
from itertools import chain, islice
from pathlib import Path

from omnimem.base.errors import MediaError
from omnimem.base.limits import MAX_MAIL_BYTES
from omnimem.base.types import Failure
from omnimem.runtime.decode_pool import DecodePool
from omnimem.sources import mail
from omnimem.sources.exports import Item, Setting

_ENVELOPE = re.compile(r"From (?:\S* +\w{3},? +\w+ +\w+ .{0,6}\d:\d\d.{0,40}|-? *)$")
_ESCAPED = re.compile(r">+From ")
_HEADER = re.compile(rb"(?im)^(?:from|date|message-id|received|subject): ")
_SENT = re.compile(r"(?i)sent(?: mail| items| messages)?")
_LINE_CHARACTERS = 1 << 20
_SAMPLED_FILES, _SAMPLED_MESSAGES, _LEAST_SENDERS = 300, 300, 2


def recognises(head: bytes) -> bool:
    """Whether a file begins as a mailbox or a mail does."""
    is_opened = re.match(rb"(?:\xef\xbb\xbf)?\s*(?:From |[\w-]+: )", head)
    return bool(is_opened) and len({one.lower() for one in _HEADER.findall(head)}) > 2


def read(path: Path, setting: Setting) -> Iterator[Item]:
    """Yield each message's turn and events, or why it cannot be read."""
    is_sent = any(_SENT.fullmatch(one.stem) for one in (setting.path, setting.path.parent))
    for number, (envelope, data) in enumerate(_messages(path), start=1):
        place = f"message {number:,}"
        try:
            if data is None:
                raise MediaError(f"it is over the limit of {MAX_MAIL_BYTES // 10**6} MB; remove its attachments")
            yield from mail.read(data, place, envelope, setting, is_sent)
        except MediaError as error:
            if not envelope:
                raise
            yield Failure(place, str(error))
        except (ValueError, LookupError, RecursionError) as error:
            yield Failure(place, f"it is damaged ({type(error).__name__}: {error}); save it again")


def owners(decoder: DecodePool, paths: Sequence[Path]) -> frozenset[str]:
    """Return the address to which the most people write, if there is one: these files are that person's mail."""
    senders: defaultdict[str, set[str]] = defaultdict(set)
    sample = paths[:: len(paths) // _SAMPLED_FILES + 1]
    for found in decoder.collect([_Correspondents(path) for path in sample]):
        for sender, recipient in () if isinstance(found, MediaError) else found:  # reading it says why
            senders[recipient].add(sender)
    most = max(map(len, senders.values()), default=0)
    leading = [address for address, its in senders.items() if len(its) == most >= _LEAST_SENDERS]
    return frozenset(leading if len(leading) == 1 else ())


@dataclass(frozen=True)
class _Correspondents:
    """The sender and each recipient of a file's first messages."""

    path: Path

    def run(self) -> Iterator[tuple[str, str]]:
        for _, data in islice(_messages(self.path), _SAMPLED_MESSAGES):
            message = BytesHeaderParser().parsebytes((data or b"").partition(b"\n\n")[0])
            for _, sender in mail.people(message, "From"):
                yield from ((sender, one) for _, one in mail.people(message, "To", "Cc") if one not in ("", sender))


def _messages(path: Path) -> Iterator[tuple[str, bytes | None]]:
    """Yield each message, or None for one that is too large, with the line that opens it in a mailbox.

    Python's `mailbox` opens the file for writing, and cuts a message at any sentence that begins with "From".
    """
    with path.open("rb") as file:
        is_wide = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = io.TextIOWrapper(file, "utf-16" if is_wide else "utf-8-sig", "surrogateescape")
        lines = iter(partial(text.readline, _LINE_CHARACTERS), "")
        first = next((line for line in lines if line.strip()), "")
        if not first.startswith("From "):
            yield "", _joined(chain([first], lines))
            return
        envelopes = [first]

        def body() -> Iterator[str]:
            for line in lines:
                if _ENVELOPE.match(line):
                    envelopes.append(line)
                    return
                yield line[1:] if _ESCAPED.match(line) else line

        while envelopes:
            envelope, message = envelopes.pop(), body()
            yield envelope, _joined(message)
            for _ in message:  # the rest of one that is too large
                pass


def _joined(lines: Iterable[str]) -> bytes | None:
    data = bytearray()
    for line in lines:
        data += line.encode(errors="surrogateescape")
        if len(data) > MAX_MAIL_BYTES:
            return None
    return bytes(data).lstrip()
