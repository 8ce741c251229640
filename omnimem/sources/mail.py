"""One mail as a turn, with its attachments, the mails that it forwards and the events that it invites to."""

import mimetypes
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from email import message_from_bytes
from email.message import Message
from email.utils import getaddresses, parsedate_to_datetime
from pathlib import PurePosixPath

from omnimem.base.errors import MediaError
from omnimem.base.times import DATE_SOURCE
from omnimem.base.types import Failure
from omnimem.sources import calendars
from omnimem.sources.exports import AttachedFile, Item, LeftOut, Series, Setting, SourceTurn, digest
from omnimem.sources.mail_text import decoded, from_html, header_text, unflowed, without_history
from omnimem.sources.parsing import as_text, first_time, join_paragraphs
from omnimem.sources.speakers import MAIL

_REPLY, _FORWARD = "re|aw|sv|antw|res|odp|r|回复|答复", "fwd?|wg|tr|rv|enc|i|vb|doorst|转发"
_PREFIXES = re.compile(rf"(?i)(?:(?:{_REPLY}|{_FORWARD})(?:\[\d+\])? ?[:\uff1a] *)*")
_IS_FORWARD = re.compile(rf"(?i)(?:\[[^\]]*\] *)?\[?(?:{_FORWARD}) ?[:\uff1a]")
_MESSAGE_ID = re.compile(r"[^<>\s,]+@[^<>\s,]+|(?<=<)[^<>\s]+(?=>)")
_UNWANTED = {"spam": "spam", "trash": "deleted messages", "draft": "drafts", "drafts": "drafts"}
_EXPUNGED = re.compile(r"[0-9a-fA-F]{3}[89a-fA-F]")  # Thunderbird keeps a deleted mail until its folder is compacted
_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_STUB_CHARACTERS, _NAME_CHARACTERS, _MOST_RECIPIENTS = 200, 200, 50


def read(data: bytes, place: str, envelope: str, setting: Setting, is_sent: bool) -> Iterator[Item]:
    """Yield a mail's turn and then its events. `envelope` is the line before it in a mailbox."""
    message = message_from_bytes(data)
    labels = {label.strip().lower() for label in header(message, "X-Gmail-Labels").split(",")}
    labels |= {"trash"} if _EXPUNGED.fullmatch(header(message, "X-Mozilla-Status")) else set()
    if unwanted := sorted(labels & _UNWANTED.keys()):
        yield LeftOut(_UNWANTED[unwanted[0]])
        return
    if not any(name in message for name in ("From", "Date", "Subject", "To", "Message-ID")):
        raise MediaError("it has none of a mail's headers; save it again as .eml or mbox")
    parts, subject, sent_at = _Parts(), header(message, "Subject"), _sent_at(message, envelope)
    text, (name, address) = parts.whole(message), next(iter(people(message, "From")), ("", ""))
    own_id = _MESSAGE_ID.findall(header(message, "Message-ID"))[:1]
    id = f"{MAIL}-{digest(address, own_id or [subject, text], _instant(sent_at))}"
    earlier = _earlier_ids(message)
    owners = {*setting.owners, *(one for _, one in people(message, "Delivered-To"))}
    metadata = {
        "source": MAIL,
        "subject": subject,
        "from": address,
        "to": [one for _, one in people(message, "To", "Cc")[:_MOST_RECIPIENTS]],
        "sent": is_sent or "sent" in labels or address in owners,
        **({} if sent_at else {DATE_SOURCE: "modified"}),
    }
    text = join_paragraphs([_PREFIXES.sub("", subject, count=1), text])
    files = [AttachedFile(name, f"{id}/{name}", content=content) for name, content in parts.files.items()]
    if text or files:
        speaker, thread = (name or address or "Unknown sender")[:_NAME_CHARACTERS], [*earlier, *own_id] or [id]
        at, session = sent_at or setting.saved_at, f"{MAIL}-{digest(thread[0])}"
        yield SourceTurn(text, (), at, speaker, session, metadata, id, files=files, place=place, thread=thread)
    else:
        yield LeftOut("empty messages")
    if parts.is_encrypted:
        yield Failure(place, "it is encrypted, so only its subject was read; save it decrypted")
    for invitation in parts.invitations:
        try:
            for one in calendars.read_series(invitation, setting):
                yield replace(one, mail=id) if isinstance(one, Series) else one
        except MediaError as error:
            yield Failure(f"{place}, its invitation", str(error))


def header(message: Message, name: str) -> str:
    """Return the first header of a name as text, which is empty if there is none."""
    return next((header_text(raw, _charset(message)) for raw in _raw(message, name)), "")


def people(message: Message, *headers: str) -> list[tuple[str, str]]:
    """Return the name and the address, in lower case, of everyone in these headers."""
    found = []
    for raw in (one for name in headers for one in _raw(message, name)):
        listed = [pair for pair in getaddresses([" ".join(raw.split())]) if "@" in pair[1]]
        if headers == ("From",) and (whole := re.fullmatch(r"([^<]*)<([^<>]*)>\s*", raw)):
            listed = [(whole[1].strip().strip('"').replace('\\"', '"'), whole[2])]  # its comma may be unquoted
        found += listed or [(raw, "")]
    return [(header_text(name, _charset(message)), header_text(address).lower()) for name, address in found]


@dataclass
class _Parts:
    """Goes through a mail's parts for their text, and collects the rest."""

    files: dict[str, bytes] = field(default_factory=dict)
    invitations: dict[str, None] = field(default_factory=dict)
    is_encrypted: bool = False
    _forwarded: list[str] = field(default_factory=list)

    def whole(self, message: Message) -> str:
        """Return a mail's own words, and then those that are attached to it."""
        before, subject = len(self._forwarded), header(message, "Subject")
        text = self._text(message).strip()
        is_reply = _earlier_ids(message) or _PREFIXES.sub("", subject, count=1) != subject
        own = without_history(text) if is_reply and not _IS_FORWARD.match(subject) else text
        attached, self._forwarded[before:] = self._forwarded[before:], []
        return join_paragraphs([own, *attached])

    def _text(self, part: Message) -> str:
        kind, payload = part.get_content_type(), part.get_payload()
        if kind in _ENCRYPTED:
            self.is_encrypted = True
            return ""
        if not isinstance(payload, list):
            return self._leaf(part)
        inner = [one for one in payload if isinstance(one, Message)]
        if kind == "message/rfc822":
            self._forward(inner[0])
            return ""
        texts = [text for one in inner if (text := self._text(one)).strip()]
        if kind != "multipart/alternative" or not texts:
            return join_paragraphs(texts)
        return max(texts, key=len) if len(texts[0]) < _STUB_CHARACTERS else texts[0]  # "View this in your browser"

    def _leaf(self, part: Message) -> str:
        kind, content, name = part.get_content_type(), part.get_payload(decode=True), _file_name(part)
        if not isinstance(content, bytes) or not content or kind.endswith("-signature"):
            return ""
        if kind in ("text/calendar", "application/ics") or name.lower().endswith(".ics"):
            self.invitations[decoded(content, part.get_content_charset())] = None
        elif name.lower().endswith(".eml"):
            self._forward(message_from_bytes(content))
        elif name.lower().endswith((".txt", ".md")):
            self._forwarded.append(f"[{name}]\n{decoded(content, part.get_content_charset()).strip()}")
        elif not name and kind.startswith(("text/plain", "multipart/")):  # the latter has lost its boundary
            text = decoded(content, part.get_content_charset())
            is_flowed = str(part.get_param("format")).lower() == "flowed"
            return unflowed(text, str(part.get_param("delsp")).lower() == "yes") if is_flowed else text
        elif not name and kind == "text/html":
            return from_html(decoded(content, part.get_content_charset()))
        elif name or not kind.startswith("text/"):
            path = PurePosixPath(name or f"attachment{mimetypes.guess_extension(kind) or ''}")
            self.files[f"{path.stem} ({len(self.files)}){path.suffix}" if path.name in self.files else path.name] = (
                content
            )
        return ""

    def _forward(self, message: Message) -> None:
        """Keep an attached mail under the header that mail programs write, by which `speakers` knows its author."""
        name, address = next(iter(people(message, "From")), ("", ""))
        lines = [f"From: {name} <{address}>", *(f"{one}: {header(message, one)}" for one in ("Date", "Subject"))]
        text = self.whole(message)
        self._forwarded.append("\n".join(["---------- Forwarded message ----------", *lines, "", text]))


def _raw(message: Message, name: str) -> list[str]:
    return [value for key, value in message.raw_items() if key.lower() == name.lower()]


def _charset(message: Message) -> str | None:
    return next(filter(None, message.get_charsets()), None)


def _file_name(part: Message) -> str:
    """Return an attachment's name, without any folder. A header with raw bytes is decoded before it is parsed."""
    named = Message()
    for name in ("Content-Disposition", "Content-Type"):
        for raw in _raw(part, name):
            named[name] = decoded(raw.encode(errors="surrogateescape"), None)
    written = header_text(as_text(named.get_filename("")))
    return re.split(r"[/\\]", written)[-1].lstrip(".")[-_NAME_CHARACTERS:]


def _earlier_ids(message: Message) -> list[str]:
    """Return the ids of the first mail of its thread and of the one that it answers."""
    ids = _MESSAGE_ID.findall(f"{header(message, 'References')} {header(message, 'In-Reply-To')}")
    return [*dict.fromkeys([*ids[:1], *ids[-1:]])]


def _sent_at(message: Message, envelope: str) -> date | datetime | None:
    """Return when it was sent, in its sender's zone, or else when it arrived."""
    arrived = [header(message, "Received").rpartition(";")[2], " ".join(envelope.split()[2:])]
    for written in filter(None, [header(message, "Date"), *arrived]):
        with suppress(ValueError, OverflowError):  # it is spelt otherwise
            at = parsedate_to_datetime(written)
            if not re.search(r"(?i)\d ?[ap]m\b", written):
                return at.replace(tzinfo=UTC) if "-0000" in written else at
        if other := first_time(written):
            return other
    return None


def _instant(at: date | datetime | None) -> str:
    return str(at.astimezone(UTC) if isinstance(at, datetime) and at.tzinfo else at)
