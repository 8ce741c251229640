"""Words that someone passes on stay their author's."""

import json
from datetime import datetime

import pytest

from omnimem import Record, Turn
from omnimem.sources.speakers import stretches
from support.make import recording
from support.mock_endpoint import MockEndpoint

NUTS, OWN = "I am allergic to walnuts.", "I will bake without them."
CYRILS, ANAS = ("Cyril", "Cyril is allergic to walnuts."), ("Ana", "Ana will bake without them.")
MAIL = "From: Cyril <c@example.org>\nDate: Mon, 4 Mar 2024 at 09:15\nSubject: Cake\nTo: Ana <a@example.org>\n"


def voices(text, speaker="Ana", **metadata):
    found = stretches(Record("id", text, datetime(2024, 3, 2), speaker, metadata=metadata))
    assert "".join(text[one.start : one.end] for one in found) == text
    return [(one.voice.name, one.words.strip()) for one in found if one.words.strip()]


@pytest.mark.parametrize(
    ("author", "text"),
    [
        ("Cyril", f"[Forwarded from Cyril]\n{NUTS}"),
        (None, f"[Forwarded] {NUTS}"),
        (None, f"\u200eForwarded many times\n{NUTS}"),
        (None, f"[Weitergeleitet] {NUTS}"),
        (None, f"> {NUTS}"),
        (None, f">{NUTS}"),
        (None, f"He wrote:\n{NUTS}"),
        ("Cyril", f"Cyril wrote:\n\n> {NUTS}"),
        ("Cyril", f"Yesterday Cyril wrote: {NUTS}"),
        ("Cyril", f"Cyril said: {NUTS}"),
        ("Cyril", f"Got a message from Cyril: {NUTS}"),
        ("Cyril", f"[Forwarded from Cyril]\nUser: {NUTS}"),
        ("Cyril Novak", f"On Mon, Mar 4, 2024 at 9:15\u202fAM Cyril Novak <c@example.org> wrote:\n> {NUTS}"),
        ("Cyril", f"Am 04.03.24 um 09:15 schrieb Cyril <c@example.org>:\n> {NUTS}"),
        ("Cyril", f"Le 4 mars 2024 à 09:15, Cyril a écrit\xa0:\n> {NUTS}"),
        ("Cyril", f"---------- Forwarded message ---------\n{MAIL}\n{NUTS}"),
        ("Cyril", f"-----Original Message-----\nFrom: Cyril\n\n{NUTS}"),
        ("Cyril", f"Begin forwarded message:\n\n> From: Cyril\n> Subject: Cake\n>\n> {NUTS}"),
        ("Cyril", f"{MAIL}\n{NUTS}"),
        ("Cyril", f"[04/03, 09:15] Cyril: {NUTS}"),
        ("Cyril", f"[9:15 AM, 3/4/2024] Cyril: {NUTS}"),
        ("Cyril", f"04/03/2024, 09:15 - Cyril: {NUTS}"),
        ("Cyril", f"Cyril, [04.03.2024 09:15]\n{NUTS}"),
    ],
)
def test_passed_on_words_have_their_author(author, text):
    assert voices(text) == [(author, NUTS)]
    assert voices(f"{OWN}\n{text}") == [("Ana", OWN), (author, NUTS)]


@pytest.mark.parametrize(
    "text",
    [
        f"Cyril wrote:\n> {NUTS}\n{OWN}",
        f"[04/03, 09:15] Cyril: {NUTS}\n\n{OWN}",
        f"Cyril said:\n\n{NUTS}\n\n{OWN}",
        f'Cyril said: "{NUTS}" {OWN}',
        f'Cyril told me "{NUTS}" {OWN}',
        f'"{NUTS}" said Cyril. {OWN}',
        f'"{NUTS}", Cyril told me. {OWN}',
        f'"{NUTS}" \u2014 Cyril\n{OWN}',
    ],
)
def test_the_speaker_goes_on_after_a_quotation(text):
    assert [(name, words.strip('"')) for name, words in voices(text)] == [("Cyril", NUTS), ("Ana", OWN)]


def test_a_quotation_within_a_quotation_has_its_own_author():
    text = f"Bo wrote:\n> Cyril wrote:\n>> {NUTS}\n> Poor man.\n{OWN}"
    assert voices(text) == [("Cyril", NUTS), ("Bo", "Poor man."), ("Ana", OWN)]


@pytest.mark.parametrize(
    "text",
    [
        ">5 km is too far >_<",
        "From: London\nTo: Paris\nI take the train.",
        "I forwarded the mail. That said: I moved.",
        'Austen wrote "Emma", and I love "I Will Survive".',
        '"I live in Leeds," I said. I sent: two parcels.',
        'I am reading "Emma" - Austen.',
        "Forwarded the parcel to Leeds.",
        "Here is what I wrote: I live in Leeds.",
        "[tool.ruff]\nI like short lines.",
        "25/03/2024, 09:15 - Dentist: bring the card\n26/03/2024, 10:00 - Garage: tyres",
    ],
)
def test_ones_own_words_are_not_taken_for_a_quotation(text):
    [only] = stretches(Record("id", text, datetime(2024, 3, 2)))
    assert (only.words, only.voice.passed_on) == (text, False)


def facts(memory):
    memory.consolidate()
    return {(fact.speaker, fact.text) for fact in memory.facts()}


def test_telegram_messages_that_were_forwarded_saved_or_quoted(memory, tmp_path):
    recording(tmp_path / "voice.flac", [("banana", 1), (None, 1), ("cherry", 1)])
    messages = [
        {"text": "I live in Bristol."},
        {"text": "I live in Leeds now.", "forwarded_from": "Cyril"},
        {"text": "I live in York now.", "forwarded_from": None},
        {"text": "I live in Hull now.", "forwarded_from": "Ana", "forwarded_from_id": "user2"},
        {"text": "My cello teacher is Marek.", "forwarded_from": "Ana", "saved_from": "Clay"},
        {"text": NUTS, "saved_from": "Di"},
        {"text": [{"type": "blockquote", "text": "I live in Bath now.\nI keep bees in Wells."}, "I bake for Elin."]},
        {"text": "", "file": "voice.flac", "forwarded_from": "Bo"},
    ]
    common = {"type": "message", "from": "Ana", "from_id": "user1"}
    numbered = [{"id": day, "date": f"2024-03-0{day}", **common, **one} for day, one in enumerate(messages, start=1)]
    (tmp_path / "result.json").write_text(json.dumps({"type": "personal_chat", "id": 7, "messages": numbered}))
    assert memory.index(tmp_path / "result.json").added == len(messages)
    assert facts(memory) == {
        ("Ana", "Ana lives in Bristol."),
        ("Cyril", "Cyril lives in Leeds now."),
        ("another Ana", "another Ana lives in Hull now."),
        ("Ana", "Ana's cello teacher is Marek."),
        ("Di", "Di is allergic to walnuts."),
        ("Ana", "Ana bakes for Elin."),
        ("Bo", "banana cherry"),
    }
    assert 'passed on from "Di": ' in memory.context("walnuts").text
    assert 'transcript of recording, passed on from "Bo": ' in memory.context("banana").text


@pytest.mark.parametrize("correction", [None, "Cyril is allergic to walnuts."])
def test_a_forward_that_was_stored_as_the_senders_is_put_right_by_indexing_again(memory, tmp_path, correction):
    def index(**more):
        message = {"id": 1, "type": "message", "date": "2024-03-02", "from": "Ana", "from_id": "user1", "text": NUTS}
        path.write_text(json.dumps({"type": "personal_chat", "id": 7, "messages": [message | more]}))
        return memory.index(path)

    path = tmp_path / "result.json"
    [id] = index().ids
    if correction:
        memory.update(id, text=correction)
    before = facts(memory)
    assert {name for name, _ in before} == {"Ana"}
    assert [index(forwarded_from="Cyril").updated for _ in range(2)] == [correction is None, 0]
    assert len(memory) == 1
    assert facts(memory) == (before if correction else {CYRILS})


def test_whatsapp_messages_that_were_forwarded_or_pasted(memory, tmp_path):
    lines = [
        "[25/03/2024, 09:15:00] Ana: I live in Bristol.",
        "[25/03/2024, 09:16:00] Ana: \u200e[Forwarded] I live in York now.",
        "[25/03/2024, 09:17:00] Ana: [Forwarded] <image omitted>",
        f"[25/03/2024, 09:18:00] Ana: {OWN}",
        f"[02/03/2024, 10:00:00] Cyril: {NUTS}",
    ]
    (tmp_path / "_chat.txt").write_text("\n".join(lines), "utf-8")
    report = memory.index(tmp_path / "_chat.txt")
    assert (report.added, [one.missing for one in report.failed]) == (4, [True])
    assert facts(memory) == {("Ana", "Ana lives in Bristol."), ANAS, CYRILS}


def test_a_passage_from_deep_in_an_attached_document_is_not_shown_as_the_users(memory):
    document = " ".join(f"I fired kiln number {number}." for number in range(300))
    memory.add(f"{OWN}\n\n[letter.txt]\n{document} {NUTS}", speaker="user", metadata={"source": "claude"})
    assert facts(memory) == {("user", OWN)}
    [line] = [line for line in memory.context("allergic walnuts").text.splitlines() if "walnuts" in line]
    assert line.lstrip().startswith("passed on from someone else: ")


def test_passed_on_words_close_no_first_hand_fact_but_their_author_closes_them(memory):
    said = [
        ("Ana", "We live in Bristol."),
        ("Ana", "[Forwarded from Cyril]\nWe live in Leeds now."),
        ("Ana", "[01/01/2020, 09:00] Ana: We live in Hull now."),
    ]
    memory.add_many(Turn(text, speaker=name, at=f"2024-03-0{day}") for day, (name, text) in enumerate(said, start=1))
    assert {("Ana", "We live in Bristol."), ("Cyril", "We live in Leeds now.")} <= facts(memory)
    memory.add("We live in York now.", speaker="Cyril", at="2024-04-01")
    assert [text for name, text in facts(memory) if name == "Cyril"] == ["We live in York now."]


@pytest.mark.parametrize(
    ("question", "town"),
    [("Where does Cyril live?", "Leeds"), ("Where does Ana live?", "York"), ("Where do we live?", "York")],
)
def test_the_current_fact_is_that_of_the_person_asked_about(memory, question, town):
    said = ["I live in Bristol.", "[Forwarded from Cyril]\nI live in Leeds now.", "I live in York now."]
    memory.add_many(Turn(text, speaker="Ana", at=f"2024-03-0{day}") for day, text in enumerate(said, start=1))
    memory.add("[Forwarded from Di]\nI live in Hull now.", speaker="Ana", at="2024-03-04")
    memory.consolidate()
    assert town in memory.context(question).hits[0].record.text


def test_a_common_word_does_not_name_an_author(memory):
    memory.add("I keep the kiln in Bristol.", speaker="Ana")
    memory.add("[Forwarded from The Potters]\nWe keep the kiln in Leeds.", speaker="Ana")
    memory.add("[Forwarded from Cyril Novak]\nI keep the kiln in York.", speaker="Ana")
    memory.consolidate()
    assert "Ana" in {fact.speaker for fact in memory.facts("Where is the kiln?")}
    assert [fact.speaker for fact in memory.facts("Where is Cyril's kiln?")] == ["Cyril Novak"]


def test_a_chat_model_cannot_give_passed_on_words_to_the_speaker(open_memory):
    with MockEndpoint(f'{{"1": ["{NUTS}", "{OWN}"]}}') as server:
        memory = open_memory(chat={"backend": "openai", "model": "m", "base_url": server.url}, knowledge={"chat": True})
        memory.add(f"Cyril wrote:\n> {NUTS}\n{OWN}", speaker="Ana")
        assert facts(memory) == {CYRILS, ANAS}
    assert "walnuts" not in server.requests[0].text
