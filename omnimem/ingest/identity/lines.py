"""Give ids to turns whose own ids are unique only within their file, such as the lines of a JSON Lines file."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from omnimem.base.storage import Marks, Turns
from omnimem.base.types import Turn
from omnimem.ingest.catalogue import key_of, revise
from omnimem.ingest.identity import Identified, has_left
from omnimem.ingest.publish import publish
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables
from omnimem.sources.exports import DERIVED_ID, SourceTurn, digest


def identify(tables: Tables, models: Models, lines: Sequence[SourceTurn], path: Path) -> list[Identified]:
    """Return each line with its turn's id and marks. A new line keeps its own id unless another turn has that."""
    marks, here = tables.marks, os.path.realpath(path)
    by_content = [_marked(marks, [_content_mark(one) for one in (line, *reversed(line.earlier))]) for line in lines]
    agrees = [None if known else _agrees(tables.turns, line) for line, known in zip(lines, by_content, strict=True)]
    unknown = [line for line, known in zip(lines, by_content, strict=True) if not known]
    votes = Counter(file for known in by_content for file in {file for _, file in known})
    moved = (file for file in votes if has_left(Path(file), Path(here)))
    replaced = [here, *(file for file in moved if votes[file] >= _count_edits(marks, unknown, file))]
    repeated = [file for file, count in votes.items() if 2 * count > len(lines)]
    agreement = agrees.count(True) - agrees.count(False)
    ids: dict[str, str] = {}
    taken = {known[0][0] for known in by_content if known}
    found = []
    for line, known, line_agrees in zip(lines, by_content, agrees, strict=True):
        content, own = _content_mark(line), str(line.id)
        if known:
            ids[content] = known[0][0]
        elif content not in ids:
            formers = replaced + repeated if line.at else replaced  # without times, two talks may well begin alike
            choices = [id for id, _ in _marked(marks, [one for file in formers for one in _place_marks(line, file)])]
            owners = marks.notes([_id_mark(own)]).get(_id_mark(own))
            if line_agrees and owners and not choices:
                _undo_overwriting(tables, models, line, owners)
            if _may_keep_id(marks.is_forgotten(own), bool(owners), line_agrees, agreement):
                choices.append(own)
            ids[content] = next((id for id in choices if id not in taken), f"{own[:200]}-{digest(content)[:12]}")
            taken.add(ids[content])
        id = ids[content]
        note = json.dumps([id, here])
        its_marks = [(_id_mark(id), digest(line.text)), *((one, note) for one in (content, *_place_marks(line, here)))]
        updatable = [name for name in ("at", "speaker", "session") if getattr(line, name)]
        found.append(Identified(replace(line, id=id), its_marks, updatable))
    return found


def _may_keep_id(is_forgotten: bool, is_owned: bool, agrees: bool | None, agreement: int) -> bool:
    """Whether a line is the turn or the tombstone that has its id, or there is none.

    An id `is_owned` if another line has marked it. Any other came by `add`, by `import` or from format 2, and is
    judged by `agreement`: how many more of the file's lines agree with the turns of their ids than differ.
    """
    if is_forgotten and agreement > 0:
        return True
    if is_owned:
        return False
    if agrees is None:
        return not (is_forgotten and agreement < 0)
    return agrees or agreement > 0


def _agrees(turns: Turns, line: SourceTurn) -> bool | None:
    """Whether the stored turn with a line's id has ever had its text and speaker. None if there is no such turn."""
    if (key := turns.key_of(str(line.id))) is None:
        return None
    given = {(turn.text, turn.speaker) for turn in (line, *line.earlier)}
    return any((version.text, version.speaker) in given for version in turns.history(key))


def _count_edits(marks: Marks, lines: Sequence[Turn], file: str) -> int:
    return sum(bool(_marked(marks, _place_marks(line, file))) for line in lines)


def _undo_overwriting(tables: Tables, models: Models, line: Turn, owners: Sequence[str]) -> None:
    """In format 2, a line overwrote another file's of the same id. `owners` are the digests of that one's texts."""
    *earlier, latest = tables.turns.history(key_of(tables, str(line.id)))
    texts = [one.text for one in earlier if digest(one.text) in owners]
    if texts and latest.text == line.text and digest(line.text) not in owners:
        publish(tables, models, [revise(tables, latest.id, {"text": texts[-1]})])


def _marked(marks: Marks, wanted: list[str]) -> list[tuple[str, str]]:
    """Return the turns that have any of these marks, as their ids and the files that they were read from."""
    found = marks.notes(wanted)
    return [tuple(json.loads(note)) for mark in wanted for note in found.get(mark, ()) if note]


def _id_mark(id: str) -> str:
    return f"\0line {id}"


def _content_mark(turn: Turn) -> str:
    return f"\0line content {digest(turn.id, turn.text, *_when_and_who(turn))}"


def _place_marks(turn: Turn, file: str) -> list[str]:
    """Return the marks that survive an edit of a line in its file.

    An edit changes either the text, or when and by whom it was said: a line that differs in both is another.
    A line without an id is known by its text, so only its metadata can change.
    """
    if str(turn.id).startswith(DERIVED_ID):
        return [f"\0line place {digest(file, turn.text, _when_and_who(turn), [])}"]  # stored marks have the list
    return [f"\0line place {digest(file, turn.id, kept)}" for kept in (turn.text, _when_and_who(turn))]


def _when_and_who(turn: Turn) -> tuple[str, str | None, str | None]:
    return str(turn.at), turn.speaker, turn.session
