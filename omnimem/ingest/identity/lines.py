"""Know the lines of a JSON Lines file again. Their ids tell them apart only within that file."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from omnimem.base.checks import to_attachments
from omnimem.base.storage import Turns
from omnimem.base.types import Turn
from omnimem.ingest import catalogue
from omnimem.ingest.identity import Identified, has_left
from omnimem.ingest.publish import publish
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables
from omnimem.sources.exports import Message, digest
from omnimem.sources.jsonl import DERIVED_ID


def identified(tables: Tables, models: Models, messages: Sequence[Message], path: Path) -> list[Identified]:
    """Each line with its turn's id and marks. A new line keeps its own id unless another turn has that."""
    here = os.path.realpath(path)
    contents = [[_content(turn) for turn in (one.turn, *_earlier(one))] for one in messages]
    by_content = [_noted(tables, marks) for marks in contents]
    holders = [None if known else _holder(tables.turns, one) for one, known in zip(messages, by_content, strict=True)]
    votes = Counter(file for known in by_content for file in {file for _, file in known})
    unknown = [one.turn for one, known in zip(messages, by_content, strict=True) if not known]
    left = (file for file in votes if has_left(Path(file), Path(here)))
    replaced = [here, *(file for file in left if votes[file] >= _edits(tables, unknown, file))]
    repeated = [file for file, count in votes.items() if 2 * count > len(messages)]
    agreeing, differing = holders.count(True), holders.count(False)
    ids: dict[str, str] = {}
    taken = {known[0][0] for known in by_content if known}
    marked = []
    for message, [content, *_], known, holder in zip(messages, contents, by_content, holders, strict=True):
        turn, own = message.turn, str(message.turn.id)
        if known:
            ids[content] = known[0][0]
        elif content not in ids:
            formers = replaced + repeated if turn.at else replaced  # without times, two talks may well begin alike
            edited = _noted(tables, [mark for file in formers for mark in _places(turn, file)])
            # A turn or a tombstone that no line has marked came by `add`, by `import` or from format 2.
            is_forgotten, owners = tables.marks.is_forgotten(own), tables.marks.notes([_id(own)]).get(_id(own))
            is_own = (is_forgotten and agreeing > differing) or (
                not owners
                and (
                    holder
                    or (holder is None and not (is_forgotten and differing > agreeing))
                    or (holder is False and agreeing > differing)
                )
            )
            if holder and owners and not edited:
                _undo_overwriting(tables, models, turn, owners)
            choices = [id for id, _ in edited] + [own] * bool(is_own)
            ids[content] = next((id for id in choices if id not in taken), f"{own[:200]}-{digest(content)[:12]}")
            taken.add(ids[content])
        id = ids[content]
        note = json.dumps([id, here])
        marks = [(_id(id), digest(turn.text)), *((mark, note) for mark in (content, *_places(turn, here)))]
        follows = [name for name in ("at", "speaker", "session") if getattr(turn, name)]
        marked.append(Identified(replace(message, turn=replace(turn, id=id)), marks, follows))
    return marked


def _edits(tables: Tables, turns: Sequence[Turn], file: str) -> int:
    return sum(bool(_noted(tables, _places(turn, file))) for turn in turns)


def _undo_overwriting(tables: Tables, models: Models, line: Turn, owners: Sequence[str]) -> None:
    """In format 2, a line overwrote another file's of the same id. `owners` are the digests of that one's texts."""
    *earlier, latest = tables.turns.history(catalogue.key_of(tables, str(line.id)))
    texts = [one.text for one in earlier if digest(one.text) in owners]
    if texts and latest.text == line.text and digest(line.text) not in owners:
        publish(tables, models, [catalogue.revise(tables, latest.id, {"text": texts[-1]})])


def _holder(turns: Turns, message: Message) -> bool | None:
    """Whether the stored turn with a line's id has ever had its text and speaker. None if there is no such turn."""
    if (key := turns.key_of(str(message.turn.id))) is None:
        return None
    given = {(turn.text, turn.speaker) for turn in (message.turn, *_earlier(message))}
    return any((version.text, version.speaker) in given for version in turns.history(key))


def _noted(tables: Tables, marks: list[str]) -> list[tuple[str, str]]:
    """The turns that these marks lead to, as their ids and the files that they were read from."""
    found = tables.marks.notes(marks)
    return [tuple(json.loads(note)) for mark in marks for note in found.get(mark, ()) if note]


def _earlier(message: Message) -> list[Turn]:
    return message.line.earlier[::-1] if message.line else []


def _id(id: str) -> str:
    return f"\0line {id}"


def _content(turn: Turn) -> str:
    return f"\0line content {digest(turn.id, turn.text, *_setting(turn))}"


def _places(turn: Turn, file: str) -> list[str]:
    """An edit changes either the text, or when and by whom it was said. A line that differs in both is another.

    A line without an id is known by its text, so only its metadata can change.
    """
    if str(turn.id).startswith(DERIVED_ID):
        names = [Path(str(item.source)).name for item in to_attachments(turn.media)]
        return [f"\0line place {digest(file, turn.text, _setting(turn), names)}"]
    return [f"\0line place {digest(file, turn.id, kept)}" for kept in (turn.text, _setting(turn))]


def _setting(turn: Turn) -> tuple[str, str | None, str | None]:
    return str(turn.at), turn.speaker, turn.session
