"""WhatsApp's exported text, from Android or iOS. Its messages have no ids."""

import re
from collections.abc import Iterator
from pathlib import Path

from omnimem.base.errors import InputError
from omnimem.base.limits import MAX_EXPORT_BYTES
from omnimem.base.text_files import read_text
from omnimem.sources.exports import NOTICES, AttachedFile, Export, SourceTurn, chat_metadata
from omnimem.sources.speakers import label_length
from omnimem.sources.whatsapp.entries import ChatEntry, entries_of, split_speaker
from omnimem.sources.whatsapp.spacing import LEFT_TO_RIGHT, SpacedMatch, find_all, trimmed, visible, without
from omnimem.sources.whatsapp.timestamps import infer_order, split_timestamp

_APP = LEFT_TO_RIGHT  # iOS puts it before the app's own words
_LEAST_SPOKEN = 0.9
_LOG_LEVEL = re.compile(r"\b(?:TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|FATAL|CRITICAL)\b")
_SIGNS = re.compile(r"\d\u202f[AaPp]|end-to-end encrypt|<Media omitted>|\(file attached\)|-WA\d{4}\.")
_TITLE = re.compile(r"(?i)^(?:.*?whatsapp[ -](?:chat )?(?:with|mit|con|avec|com|met|-) )?(.*?)(?: \(\d+\))?$")
_OMITTED = "omitted|omitid[oa]s?|omis|omess[oai]|absente?|ocult\\w+|weggelassen|ausgeschlossen|weggelaten|отсутствует"
_LEFT_OUT = re.compile(
    rf"(?im)^ ?{_APP}?<[\w ]{{1,30}} (?:{_OMITTED}|медиафайлов)> ?$|{_APP}[\w ]{{1,30}} (?:{_OMITTED}) ?$"
    r"|\A ?(?:image|video|audio|sticker|GIF|document) omitted ?\Z"
)
_EDITED = re.compile(r"(?i)<[\w ]{0,40}(?:edit[eaó]|bearbeitet|modifi|bewerkt|изменен)[\w .]{0,30}> ?\Z")
_DELETED = re.compile(
    r"(?i)\A ?(?:This message was deleted|You deleted this message|Diese Nachricht wurde gelöscht"
    r"|Du hast diese Nachricht gelöscht|Se eliminó este mensaje|Eliminaste este mensaje|Ce message a été supprimé"
    r"|Vous avez supprimé ce message|Mensagem apagada|Messages and calls are end-to-end encrypted\..*)\.? ?\Z"
)
_IOS_FILE = re.compile(rf"(?m)(?:^ ?|{_APP})<\s?[^\W\d][\w ]{{1,24}}\s?[:\uff1a]\s?([^<>\n]{{1,255}}\.\w{{1,5}})\s?>")
_ANDROID_FILE = re.compile(r"\A(.{1,255}\.\w{1,5}) ?\(([^()\n]{2,30})\) ?(?:\n|\Z)")
_ATTACHED = re.compile(r"(?i)^(?:file attached|Datei angehängt|archivo adjunto|fichier joint|arquivo anexado)$")
_GIVEN_NAME = re.compile(r"[A-Z]{3}-\d{8}-WA\d+")


def recognises(export: Export) -> bool:
    """Whether a file is a chat. Logs have stamped lines too, so without other signs it must read as a conversation."""
    head, path = export.head, export.path
    lines = [split_timestamp(line) for line in trimmed(head).split("\n")]
    if not lines[0]:
        return False
    speakers = [found[0] for line in lines if line and (found := split_speaker(line[1]))]
    if _APP in head or "whatsapp" in path.name.lower() or path.name.startswith("_chat"):
        return True
    if any(map(_LOG_LEVEL.search, speakers)) or re.match(r"\d{4}.*:\d\d:", lines[0][0].written):
        return False
    is_named = re.search(r"\bchat", path.stem.lower()) or "whatsapp" in path.parent.name.lower()
    is_talk = len(speakers) > len(set(speakers)) > 1 and len(speakers) >= _LEAST_SPOKEN * sum(map(bool, lines))
    return is_talk or bool(speakers and (is_named or _SIGNS.search(head)))


def read(export: Export, path: Path) -> Iterator[SourceTurn]:
    text = read_text(path, MAX_EXPORT_BYTES)
    # Attachments are claimed before the dates can be refused.
    entries = [(entry, _content(export, entry)) for entry in entries_of(text, export.date_order, export.path)]
    order = infer_order([entry.stamp for entry, _ in entries], export.date_order, export.path)
    title = _title(export.path)
    for entry, content in entries:
        if (at := entry.stamp.moment(order)) is None:
            raise InputError(
                f"{export.path}: cannot read the time in {entry.stamp.written!r}. Export it with a 24-hour clock."
            )
        if content is None:
            export.skipped[NOTICES] += 1
            continue
        body, files, is_edited = content
        if export.keeps(body, files):
            metadata = chat_metadata("whatsapp", title, is_edited)
            yield SourceTurn(body, at=at, speaker=entry.speaker or None, metadata=metadata, files=files)


def _content(export: Export, entry: ChatEntry) -> tuple[str, list[AttachedFile], bool] | None:
    """Return the text, the files, and whether it was edited; None for a notice."""
    if entry.speaker is None:
        return None
    body = entry.body.rstrip()
    label, body = body[: label_length(body)], body[label_length(body) :]
    edits = find_all(_EDITED, body)
    body, files = _split_files(export, without(body, edits))
    if not (label or files) and (find_all(_DELETED, body) or (entry.is_from_the_app and not _is_content(body))):
        return None
    return (label + body).replace(_APP, "").strip() if trimmed(label + body) else "", files, bool(edits)


def _is_content(body: str) -> bool:
    """Whether it is a place, a poll or a mention, which begin as iOS's notices do."""
    return "://" in body or "\n" in body or trimmed(body).startswith("@")


def _split_files(export: Export, body: str) -> tuple[str, list[AttachedFile]]:
    """Return a message's text without the notes that stand for its files, and those files."""
    if notes := find_all(_IOS_FILE, body):
        return without(body, notes), [_file(export, body, note) for note in notes]
    if notes := find_all(_ANDROID_FILE, body):
        file = _file(export, body, notes[0])
        if file.member or _GIVEN_NAME.match(file.name) or _ATTACHED.match(notes[0].match[2].replace(_APP, "")):
            return without(body, notes), [file]
    notes = find_all(_LEFT_OUT, body)
    return without(body, notes), [AttachedFile("")] * len(notes)


def _file(export: Export, body: str, note: SpacedMatch) -> AttachedFile:
    """Return the file that a note names. An odd space in the name may be the file's own, or only the note's."""
    file = export.claim(visible(body[note.span(1)]))
    return file if file.member else export.claim(visible(note.match[1]))


def _title(path: Path) -> str:
    """Return the chat's title. iOS names the zip after the chat, and Android the text."""
    name = path.parent.name.removesuffix(".zip") if path.name.startswith("_chat") else path.stem
    return _TITLE.sub(r"\1", " ".join(visible(name).split()).encode(errors="replace").decode(), count=1)
