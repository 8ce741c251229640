"""Find a changed value among a question's hits by putting that question to each. This needs no consolidation."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import groupby, pairwise
from typing import TypeAlias

from omnimem.base.grammar import STAND_INS, attributed, stand_in, told_of
from omnimem.base.knowledge_storage import StoredFact, Verdict
from omnimem.base.question_forms import form_of, is_of_the_present
from omnimem.base.storage import Store, Turns
from omnimem.base.times import last_day
from omnimem.base.types import Hit
from omnimem.knowledge import reading
from omnimem.knowledge.conflicts import could_clash, differ, is_value, may_conflict, reversals, shared_stems
from omnimem.knowledge.extraction import dated, drafts_of, identify_fact, is_asserted, is_supposed
from omnimem.knowledge.vectors import fact_vectors
from omnimem.knowledge.versions import FactVersions, in_time, to_facts
from omnimem.knowledge.words import ended, share_in, stems, tells_of_addition, tells_of_change, values, words_in
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables
from omnimem.sources.speakers import named_speakers

Search: TypeAlias = Callable[[str], Sequence[Hit]]
During: TypeAlias = Callable[[date, date], Sequence[Hit]]

_ASKING = re.compile(r"(?i)\b(?:wh(?:at|ich|ere|en|o)|how)\b(?! (?:should|could|can|would)\b)")
_HAS_SEVERAL_ANSWERS = re.compile(
    r"(?i)^\W*(?:wh(?:at|ich)(?: (?:kinds?|types?|sorts?) of \w+| (?:foods?|music))?|who) (?:do|does|am|is|are) "
    r"(?!my |our |the )\w+ \w+(?: (?:to|of|in|about))?\W*$|\bhave\W*$"
)
_QUESTION_CHARACTERS, _TURN_CHARACTERS = 500, 260
_ANCHORS, _SEARCHED, _EARLIER, _LATER, _FOR_REVERSALS = 3, 3, 2, 6, 3
_LASTS, _LASTS_IF_A_CHANGE = 0.2, 0.05
_ANCHORED, _TOLD, _TOLD_OF_A_CHANGE = 0.45, 0.12, 0.3
_RELATED = -7.0  # in the reranker's log-odds
_FOR_A_NAME = re.compile(r"(?i)\bwh(?:o|om|ose|ere)\b")


@dataclass(frozen=True)
class _Version:
    """A turn's answer, and the sentence that gives it."""

    fact: StoredFact
    text: str
    answer: str
    doubt: float


def read_for_changes(
    tables: Tables,
    models: Models,
    question: str,
    hits: Sequence[Hit],
    today: date,
    search: Search | None,
    during: During | None,
) -> Sequence[Hit]:
    """Return the hits with the turn that has the latest answer first, and those that it outdated marked.

    A change often names the old value and nothing of the question, so the first answer's words are searched for too. If
    neither search finds anything later, the nearest later turns are read, however far they are.
    """
    question = question[-_QUESTION_CHARACTERS:]
    if not hits or not is_of_the_present(question, today):
        return hits
    turns, verdicts = _sentences(tables.store, tables.turns, question, hits, today), []
    if anchor := _anchor(models, question, turns):
        ids, since = {hit.record.id for hit in hits}, anchor.fact.content.since
        found = search(anchor.fact.content.words)[:_SEARCHED] if search else []
        if during and since.date() < today and not any(one.record.at > since for one in (*hits, *found)):
            found = during(since.date() + timedelta(days=1), today)[:_SEARCHED]
        more = [
            replace(one, score=hits[-1].score) for one in found if one.record.id not in ids and one.record.at > since
        ]
        extra = _sentences(tables.store, tables.turns, question, more, today)
        verdicts = _replacements(models, question, anchor, turns, extra)
        later = {one.later for one in verdicts}
        taken = {own[0].turn for own in extra if any(one.id in later for one in own)}
        hits, turns = [*hits, *(one for one in more if _key(tables.turns, one) in taken)], [*turns, *extra]
    keys = [_key(tables.turns, hit) for hit in hits]
    if not verdicts and len(turns) > 1:
        first, *others = (
            max(own, key=lambda one: share_in(stems(question), stems(one.content.words)))
            for own in turns[:_FOR_REVERSALS]
        )
        verdicts = _reversals(models, first, others)
    if not verdicts:
        return hits
    known = FactVersions((one for own in turns for one in own), verdicts)
    winner = known.latest(known.places[verdicts[0].earlier])
    facts = to_facts(tables.knowledge, known, [*(known.places[id] for id in sorted(known.closed())), winner])
    marked, leader = (
        {known.facts[place].turn: fact for place, fact in facts.items()},
        known.facts[winner].turn,
    )
    if any(fact.valid_to for fact in hits[keys.index(leader)].facts):
        return hits  # a stored verdict knows of a later change
    return [
        replace(hit, score=hits[0].score if key == leader else hit.score, facts=[marked[key]]) if key in marked else hit
        for hit, key in sorted(zip(hits, keys, strict=True), key=lambda pair: pair[1] != leader)
    ]


def change_in(hits: Sequence[Hit], cited: Sequence[Hit]) -> list[str]:
    """Return a note on the change, if a cited turn replaced another."""
    ids = {hit.record.id for hit in cited}
    ended = [fact for hit in hits for fact in hit.facts if fact.closed_by in ids and fact.valid_to]
    return [f'This changed on {last_day(fact)}. Until then: "{fact.text}"' for fact in ended[:1]]


def is_gone(reply: str, cited: Sequence[Hit]) -> bool:
    """Whether a reply names the very thing whose end made its source the current one."""
    current = (fact for hit in cited for fact in hit.facts if fact.valid_to is None)
    return any(not ended(fact.text).isdisjoint(words_in(reply)) for fact in current)


def _sentences(store: Store, turns: Turns, question: str, hits: Sequence[Hit], today: date) -> list[list[StoredFact]]:
    """Return, for each turn, the few sentences that have most of the question's words."""
    entries = turns.entries(_key(turns, hit) for hit in hits)
    records, found, wanted = {entry.key: entry.record for entry in entries}, [], stems(question)
    for turn, drafts in groupby(drafts_of(store, turns, entries), lambda one: one.turn):
        own = (one.content for one in drafts if not one.content.passed_on or _names(question, one.content.speaker))
        contents = [dated(content, records[turn].at, "state") for content in own]
        chosen: dict[int, StoredFact] = {}
        for place, content in sorted(enumerate(contents), key=lambda pair: -share_in(wanted, stems(pair[1].words))):
            if (
                content.since.date() <= today
                and sum(len(one.content.words) for one in chosen.values()) < _TURN_CHARACTERS
            ):
                chosen[place] = StoredFact(identify_fact(records[turn], content), turn, None, content, None)
        found += [[chosen[place] for place in sorted(chosen)]] if chosen else []
    return found


def _anchor(models: Models, question: str, turns: Sequence[Sequence[StoredFact]]) -> _Version | None:
    """Return the answer of the first turn that gives one, among the best."""
    if not _ASKING.search(question) or form_of(question) == "yes or no":
        return None
    versions = (version for own in turns[:_ANCHORS] for version in _read(models, question, [own]))
    return next((one for one in versions if one.doubt < _ANCHORED), None)


def _replacements(
    models: Models,
    question: str,
    anchor: _Version,
    turns: Sequence[Sequence[StoredFact]],
    searched: Sequence[Sequence[StoredFact]],
) -> list[Verdict]:
    earlier = [own for own in turns[: 1 + _EARLIER] if _may_follow(own[0], anchor.fact)]
    later = [own for own in [*searched, *turns] if _may_follow(anchor.fact, own[0])][:_LATER]
    versions = _read(models, question, [*earlier, *_worth_reading(models, question, anchor, later)])
    told = [one for one in versions if _is_told(one, anchor, question)]
    return _in_succession(models, question, sorted([anchor, *told], key=lambda one: in_time(one.fact)))


def _worth_reading(
    models: Models, question: str, anchor: _Version, turns: Sequence[Sequence[StoredFact]]
) -> list[Sequence[StoredFact]]:
    """Return the turns that tell of a change, have a name, a figure or the old answer, or are close to the question.

    Reading takes a hundred times as long as reranking, and the answers that it finds in other turns are mere talk.
    A name that opens a sentence looks like any word, so a question that wants one is put to all.
    """
    if not turns or _FOR_A_NAME.search(question) or not models.enabled("reranker"):
        return [*turns]
    texts = [" ".join(one.content.words for one in own) for own in turns]
    return [
        own
        for own, text, odds in zip(turns, texts, models.reranker.score([(question, one) for one in texts]), strict=True)
        if odds >= _RELATED
        or tells_of_change(text)
        or values(text) - words_in(question)
        or words_in(anchor.answer) <= words_in(text)
    ]


def _reversals(models: Models, first: StoredFact, others: Sequence[StoredFact]) -> list[Verdict]:
    vectors = fact_vectors(models, [one.content.words for one in (first, *others)])
    first, *others = (replace(one, vector=vector) for one, vector in zip((first, *others), vectors, strict=True))
    pairs = (sorted((first, one), key=in_time) for one in others)
    return reversals(
        models, [(old, new) for old, new in pairs if _may_follow(old, new) and is_asserted(new.content.words)]
    )


def _key(turns: Turns, hit: Hit) -> int:
    return turns.key_of(hit.record.id) or 0


def _in_succession(models: Models, question: str, versions: Sequence[_Version]) -> list[Verdict]:
    """Return a verdict for each answer that replaces the one before.

    One can have several pets, tastes or allergies. There, another answer replaces nothing unless it says so.
    """
    adds_up, kept = bool(_HAS_SEVERAL_ANSWERS.search(question)), [versions[0]]
    for one in versions[1:]:
        is_announced = tells_of_change(one.text) or words_in(kept[-1].answer) <= words_in(one.text)
        if (
            differ(kept[-1].answer, one.answer, question)
            and _may_follow(kept[-1].fact, one.fact)
            and (is_announced or not adds_up)
            and not tells_of_addition(one.fact.content.words)
            and _excludes(models, question, kept[-1], one, is_announced)
            and reading.lasting(models, [one.text])[0] >= (_LASTS_IF_A_CHANGE if is_announced else _LASTS)
        ):
            kept.append(one)
    return [Verdict(old.fact.id, new.fact.id, True) for old, new in pairwise(kept)]


def _excludes(models: Models, question: str, old: _Version, new: _Version, is_announced: bool) -> bool:
    """Return whether the new answer rules out the old. One that is no name or figure needs more support."""
    if is_value(new.answer, question):
        return True
    is_on_the_subject = is_announced or shared_stems(question, new.text)
    return bool(is_on_the_subject) and could_clash(models, old.text, new.text, is_announced)


def _read(models: Models, question: str, turns: Sequence[Sequence[StoredFact]]) -> list[_Version]:
    asked = []
    for own in turns:
        words, speaker = " ".join(one.content.words for one in own), own[0].content.speaker
        name = speaker if speaker and _names(question, speaker) else stand_in([words, question]) or STAND_INS[0]
        asked.append((attributed(told_of(words, name), name), told_of(question, name)))
    found = []
    for own, (text, _), (answer, doubt) in zip(turns, asked, reading.answers(models, asked), strict=True):
        held = max(own, key=lambda one: len(words_in(answer) & words_in(one.content.words)))
        is_quoted = not words_in(answer).isdisjoint(words_in(held.content.words)) and not is_supposed(
            held.content.words
        )
        found.append(_Version(held, text, answer, doubt if is_quoted else 1.0))
    return found


def _names(question: str, speaker: str | None) -> bool:
    return bool(named_speakers(filter(None, [speaker]), question)[0])


def _is_told(version: _Version, anchor: _Version, question: str) -> bool:
    """Return whether a turn answers the question. News of a change is believed sooner, and at once if on topic."""
    if not tells_of_change(version.text):
        return version.doubt < _TOLD
    names_it = words_in(anchor.answer) <= words_in(version.text) or len(shared_stems(question, version.text)) > 1
    return version.doubt < (1.0 if names_it else _TOLD_OF_A_CHANGE)


def _may_follow(earlier: StoredFact, later: StoredFact) -> bool:
    return earlier.content.since < later.content.since and may_conflict(earlier, later)
