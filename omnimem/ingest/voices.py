"""Know a voice again across the recordings of a namespace, and name it.

A voice is nothing but the appearances that have the same speaker. What it sounds like is worked out from those that
are left, so nothing of a forgotten recording stays in it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count

import numpy as np
from more_itertools import map_reduce

from omnimem.base.checks import checked_text
from omnimem.base.errors import InputError, NotFoundError
from omnimem.base.files import Piece
from omnimem.base.types import Voice
from omnimem.base.voices import UNNAMED, Appearance, is_named
from omnimem.ingest.catalogue import key_of
from omnimem.ingest.publish import publish
from omnimem.protocols import Vectors
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_MARGIN = 0.02  # by which a voice must be more like one named person than like any other
_MAX_NAME_CHARACTERS = 200
_SAMPLE_CHARACTERS = 200


class _Gallery:
    """The speakers of a namespace, with the mean voiceprint of each by the model in use."""

    def __init__(self, appearances: Iterable[Appearance], producer: str) -> None:
        self.prints: dict[str, Vectors] = {}
        self._sums: dict[str, Vectors] = {}
        self._producer = producer
        for one in appearances:
            self.add(one)

    def add(self, one: Appearance) -> None:
        if one.voiceprint is not None and one.producer == self._producer:
            total = self._sums[one.speaker] = self._sums.get(one.speaker, 0) + one.voiceprint * np.float32(one.seconds)
            self.prints[one.speaker] = total / np.linalg.norm(total)

    def match(self, voiceprint: Vectors, least: float, among: Iterable[str]) -> str | None:
        """Return the likest of these speakers, or None if none is like enough, or two with names are about as like."""
        scores = sorted(((float(self.prints[one] @ voiceprint), one) for one in among), reverse=True)
        if not scores or scores[0][0] < least:
            return None
        close = [speaker for score, speaker in scores if score > scores[0][0] - _MARGIN and is_named(speaker)]
        return scores[0][1] if len(close) < 2 else None


def recognise(tables: Tables, models: Models, keys: Sequence[int]) -> None:
    """Give each voice that has been found in these turns' files its speaker: a known one, or else a new one."""
    producer = models.producer("speakers")
    if not tables.voices.due(keys, producer) or not models.can_tell_voices():
        return
    least = models.speakers.likeness.across_recordings
    with tables.store.transaction():
        due, known = tables.voices.due(keys, producer), tables.voices.all()
        gallery, earlier = _Gallery(known, producer), map_reduce(known, _attachment)
        labels = _new_labels(tables)
        for turn, position, file, step in due:
            placed = []
            for phrases in map_reduce(tables.store.files.pieces(file, "voices", producer), _label).values():
                spans, voiceprint = [[one.start or 0.0, one.end or 0.0] for one in phrases], phrases[0].vector
                assert voiceprint is not None
                one = Appearance(turn, position, "", spans, voiceprint, producer, step)
                if before := _predecessor(one, earlier.get((turn, position), []), least):
                    one = replace(one, speaker=before.speaker, is_chosen=before.is_chosen)
                else:
                    one = replace(one, speaker=gallery.match(voiceprint, least, gallery.prints) or next(labels))
                gallery.add(one)
                placed.append(one)
            tables.voices.put(turn, position, placed)
        changed = [*(turn for turn, *_ in due), *_spread_names(tables, producer, least)]
    publish(tables, models, changed)


def name(tables: Tables, models: Models, voice: str, given: str | None, record: str | None) -> Voice:
    """Name a voice, or take its name away, everywhere or in one record. Return the voice that it now is."""
    wanted, key = _plain(voice, "voice"), None if record is None else key_of(tables, record)
    new = "" if given is None else checked_name(given)
    least = models.speakers.likeness.across_recordings if new and models.can_tell_voices() else None
    with tables.store.transaction():
        known = tables.voices.all()
        spellings = {one.speaker.casefold(): one.speaker for one in known}
        own = [one for one in known if one.speaker.casefold() == wanted.casefold() and key in (None, one.turn)]
        if not own:
            where = "" if record is None else f" in the record {record!r}"
            raise NotFoundError(f"No voice{where} is called {wanted!r:.60}. List the voices to see their names.")
        if key is not None or new.casefold() != wanted.casefold():
            new = spellings.get(new.casefold(), new) or next(_new_labels(tables))
        changed = _rewrite(tables, known, {id(one): replace(one, speaker=new, is_chosen=True) for one in own})
        if least is not None:
            changed += _spread_names(tables, models.producer("speakers"), least)
    publish(tables, models, changed)
    return _described(tables, [one for one in tables.voices.all() if one.speaker == new])


def restore(tables: Tables, models: Models, names: Sequence[Appearance]) -> None:
    """Take over imported names. Each goes to the voice that speaks at its seconds, unless the user has chosen here."""
    with tables.store.transaction():
        known = tables.voices.all()
        labels, found = _new_labels(tables), map_reduce((one for one in known if one.step), _attachment)
        for one in names:
            found.setdefault(_attachment(one), []).append(replace(one, speaker=one.speaker or next(labels)))
        for attachment in {*map(_attachment, names)}:
            tables.voices.put(*attachment, found[attachment])
    keys = [one.turn for one in names]
    if models.enabled("speakers"):
        recognise(tables, models, keys)
    publish(tables, models, keys)


def listed(tables: Tables) -> list[Voice]:
    """Return the voices, the most heard first."""
    groups = map_reduce(tables.voices.all(), lambda one: one.speaker).values()
    return sorted((_described(tables, own) for own in groups), key=lambda voice: -voice.seconds)


def checked_name(given: str) -> str:
    """Return a name for a voice without spare spaces. It is empty if it is to have none."""
    plain = _plain(given, "name")
    if UNNAMED.fullmatch(plain) or len(plain) > _MAX_NAME_CHARACTERS:
        raise InputError(
            f"A name has at most {_MAX_NAME_CHARACTERS} characters, and is not like 'Voice 1', which stands for none. "
            "To join two voices, give both the same name."
        )
    return plain


def _plain(text: str, what: str) -> str:
    return " ".join(checked_text(text, what).split())


def _new_labels(tables: Tables) -> Iterator[str]:
    return (f"Voice {number}" for number in count(tables.voices.last_number() + 1))


def _attachment(one: Appearance) -> tuple[int, int]:
    return one.turn, one.position


def _label(phrase: Piece) -> str:
    return phrase.text


def _predecessor(new: Appearance, earlier: Sequence[Appearance], least: float) -> Appearance | None:
    """Return the same voice as it was found before, or imported, if it had a name or the user's choice."""

    def is_same(old: Appearance) -> bool:
        assert new.voiceprint is not None
        if old.voiceprint is not None and old.producer == new.producer:
            return bool(old.voiceprint @ new.voiceprint >= least)
        ours, theirs = np.array(new.spans), np.array(old.spans)
        shared = sum(
            (theirs[:, 1].clip(max=end) - theirs[:, 0].clip(min=start)).clip(min=0).sum() for start, end in ours
        )
        return bool(shared > new.seconds / 2)

    kept = [old for old in earlier if (old.is_chosen or is_named(old.speaker)) and is_same(old)]
    return max(kept, key=lambda old: old.is_chosen, default=None)


def _spread_names(tables: Tables, producer: str, least: float) -> list[int]:
    """Join unnamed voices to named ones that they have come to sound like, and return the turns that changed."""
    known = tables.voices.all()
    gallery, chosen = _Gallery(known, producer), {one.speaker for one in known if one.is_chosen}
    named = [*filter(is_named, gallery.prints)]
    free = gallery.prints.keys() - chosen - {*named}
    names = {speaker: found for speaker in free if (found := gallery.match(gallery.prints[speaker], least, named))}
    return _rewrite(
        tables, known, {id(one): replace(one, speaker=names[one.speaker]) for one in known if one.speaker in names}
    )


def _rewrite(tables: Tables, known: Sequence[Appearance], changes: dict[int, Appearance]) -> list[int]:
    """Put each change in place of the appearance that has its `id`, and return the turns that changed."""
    attachments = map_reduce(known, _attachment)
    for attachment in {*map(_attachment, changes.values())}:
        tables.voices.put(*attachment, [changes.get(id(one), one) for one in attachments[attachment]])
    return [one.turn for one in changes.values()]


def _described(tables: Tables, own: Sequence[Appearance]) -> Voice:
    speaker, entries = own[0].speaker, tables.turns.entries(dict.fromkeys(one.turn for one in own))
    said = (
        (item.id, one.start, one.end, one.text[:_SAMPLE_CHARACTERS])
        for entry in entries
        for item in entry.record.media
        for one in item.utterances
        if one.speaker == speaker
    )
    sample = max(said, key=lambda one: one[2] - one[1], default=())
    seconds = round(sum(one.seconds for one in own), 1)
    return Voice(speaker, is_named(speaker), seconds, [entry.record.id for entry in entries], *sample)
