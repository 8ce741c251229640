"""WhatsApp's exported text, from Android or iOS. Its messages have no ids: `ingest.alignment` gives them some."""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from omnimem.errors import InputError
from omnimem.sources.chats.messages import NOTICES, Export, File, Message, facts
from omnimem.sources.chats.stamps import MARKS, ORDERS, UNMARKED, Stamp, infer_order, may_follow, split_stamp
from omnimem.types import Turn

_APP = "\u200e"  # iOS puts it before the app's own words
_IN_NAME = r'[^\n:"“„«]|:(?=\S)|(?<=\d)"|(?<!\d)["“„«][^\n:"“”»]{0,40}["“”»]'  # quotes come in pairs, except as inches
_SPEAKER = re.compile(rf"((?:{_IN_NAME}){{1,100}}):(?: |$|(?=\n))")
_LEAST_SPOKEN = 0.9
_LOG_LEVEL = re.compile(r"\b(?:TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|FATAL|CRITICAL)\b")
_SIGNS = re.compile(r"\d\u202f[AaPp]|end-to-end encrypt|<Media omitted>|\(file attached\)|-WA\d{4}\.")
_TITLE = re.compile(r"(?i)^(?:.*?whatsapp[ -](?:chat )?(?:with|mit|con|avec|com|met|-) )?(.*?)(?: \(\d+\))?$")
_OMITTED = "omitted|omitid[oa]s?|omis|omess[oai]|absente?|ocult\\w+|weggelassen|ausgeschlossen|weggelaten|отсутствует"
_LEFT_OUT = re.compile(
    rf"(?im)^{_APP}?<[\w ]{{1,30}} (?:{_OMITTED}|медиафайлов)>$|{_APP}[\w ]{{1,30}} (?:{_OMITTED})$"
    r"|\A(?:image|video|audio|sticker|GIF|document) omitted\Z"
)
_EDITED = re.compile(r"(?i)<[\w ]{0,40}(?:edit[eaó]|bearbeitet|modifi|bewerkt|изменен)[\w .]{0,30}>\Z")
_DELETED = re.compile(
    r"(?i)(?:This message was deleted|You deleted this message|Diese Nachricht wurde gelöscht"
    r"|Du hast diese Nachricht gelöscht|Se eliminó este mensaje|Eliminaste este mensaje|Ce message a été supprimé"
    r"|Vous avez supprimé ce message|Mensagem apagada|Messages and calls are end-to-end encrypted\..*)\.?"
)
_IOS_FILE = re.compile(rf"(?m)(?:^|{_APP})<\s?[^\W\d][\w ]{{1,24}}\s?[:\uff1a]\s?([^<>\n]{{1,255}}\.\w{{1,5}})\s?>")
_ANDROID_FILE = re.compile(r"(.{1,255}\.\w{1,5}) \(([^()\n]{2,30})\)(?:\n|\Z)")
_ATTACHED = re.compile(r"(?i)^(?:file attached|Datei angehängt|archivo adjunto|fichier joint|arquivo anexado)$")
_GIVEN_NAME = re.compile(r"[A-Z]{3}-\d{8}-WA\d+")


def recognises(head: str, path: Path) -> bool:
    """Logs and diaries have stamped lines too, so a file that nothing else marks must look like a conversation."""
    lines = [split_stamp(line) for line in head.strip().splitlines()]
    if not (lines and lines[0]):
        return False
    speakers = [found[1] for line in lines if line and (found := _SPEAKER.match(line[1]))]
    if _APP in head or "whatsapp" in path.name.lower() or path.name.startswith("_chat"):
        return True
    if any(map(_LOG_LEVEL.search, speakers)) or re.match(r"\d{4}.*:\d\d:", lines[0][0].written):
        return False
    is_named = re.search(r"\bchat", path.stem.lower()) or "whatsapp" in path.parent.name.lower()
    is_talk = len(speakers) > len(set(speakers)) > 1 and len(speakers) >= _LEAST_SPOKEN * sum(map(bool, lines))
    return is_talk or bool(speakers and (is_named or _SIGNS.search(head)))


def read(export: Export, text: str) -> Iterator[Message]:
    # Attachments are claimed before the dates can be refused.
    entries = [(stamp, _content(export, "\n".join(lines))) for stamp, lines in _entries(text, export.path)]
    order = infer_order([stamp for stamp, _ in entries], export.date_order, export.path)
    title = _title(export.path)
    for stamp, content in entries:
        day = stamp.day(order)
        assert day is not None
        if stamp.time is None:
            raise InputError(
                f"{export.path}: cannot read the time in {stamp.written!r}. Export it with a 24-hour clock."
            )
        if content is None:
            export.skipped[NOTICES] += 1
            continue
        speaker, body, files, is_edited = content
        if export.keeps(body, files):
            at = datetime.combine(day, stamp.time)
            yield Message(Turn(body, (), at, speaker, None, facts("whatsapp", title, is_edited)), files)


def _entries(text: str, place: Path) -> list[tuple[Stamp, list[str]]]:
    """A line continues its message if it has no stamp, one of another style, or no speaker and a date out of turn."""
    lines = text.strip().split("\n")
    split = [found if (found := split_stamp(line)) and any(map(found[0].day, ORDERS)) else None for line in lines]
    if not split[0]:
        raise InputError(f"{place}: cannot read the date in {lines[0]!r:.40}. Export it with the Gregorian calendar.")
    style = split[0][0].style
    split = [found if found and found[0].style == style else None for found in split]
    spoken = [found[0] for found in split if found and _SPEAKER.match(found[1])]
    entries: list[tuple[Stamp, list[str]]] = []
    said = 0
    for line, found in zip(lines, split, strict=True):
        is_spoken = bool(found and _SPEAKER.match(found[1]))
        if found and (is_spoken or not said or may_follow(spoken[said - 1], found[0], *spoken[said : said + 1])):
            entries.append((found[0], [found[1]]))
        else:
            entries[-1][1].append(line)
        said += is_spoken
    return entries


def _content(export: Export, entry: str) -> tuple[str, str, list[File], bool] | None:
    """Speaker, text, files, and whether it was edited; None for a notice."""
    if not (found := _SPEAKER.match(entry)):
        return None
    speaker = " ".join(found[1].translate(UNMARKED).removeprefix("~").split())
    body, edits = _EDITED.subn("", entry[found.end() :].rstrip())
    body, files = _detached(export, body.rstrip(f" {MARKS}"))
    is_notice = body.startswith(_APP) and "://" not in body and "\n" not in body  # places and polls are kept
    if not files and (is_notice or _DELETED.fullmatch(body)):
        return None
    return speaker, body.replace(_APP, "").strip(), files, bool(edits)


def _detached(export: Export, body: str) -> tuple[str, list[File]]:
    if names := _IOS_FILE.findall(body):
        return _IOS_FILE.sub("", body), [export.file(name.translate(UNMARKED).strip()) for name in names]
    if found := _ANDROID_FILE.match(body):
        name = found[1].translate(UNMARKED)
        file = export.file(name)
        if file.member or _GIVEN_NAME.match(name) or _ATTACHED.match(found[2]):
            return body[found.end() :], [file]
    body, count = _LEFT_OUT.subn("", body)
    return body, [File("")] * count


def _title(path: Path) -> str:
    """iOS names the zip after the chat, and Android the text."""
    name = path.parent.name.removesuffix(".zip") if path.name.startswith("_chat") else path.stem
    return _TITLE.sub(r"\1", name.translate(UNMARKED).encode(errors="replace").decode(), count=1)
