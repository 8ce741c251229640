"""Calendars and invitations, and the questions that they answer."""

from datetime import date, timedelta
from email.message import EmailMessage

import pytest

ZONE = """BEGIN:VTIMEZONE
TZID:Custom
BEGIN:STANDARD
DTSTART:16010101T000000
TZOFFSETFROM:{0}
TZOFFSETTO:{0}
END:STANDARD
END:VTIMEZONE
"""
PIANO = "UID:p|SUMMARY:Piano lesson|DTSTART;TZID=W. Europe Standard Time:20240319T170000|DURATION:PT45M"
WEEKLY = f"{PIANO}|RRULE:FREQ=WEEKLY;UNTIL=20240416T150000Z"
DENTIST = "UID:d|SUMMARY:Dentist|LOCATION:Mill Road 4|DTSTART:20240412T090000"


def calendar(*events, head=""):
    body = "".join("BEGIN:VEVENT\n" + one.replace("|", "\n") + "\nEND:VEVENT\n" for one in events)
    return f"BEGIN:VCALENDAR\nVERSION:2.0\n{head}{body}END:VCALENDAR\n".replace("\n", "\r\n")


@pytest.fixture
def index(memory, tmp_path):
    def run(*events, head=""):
        (tmp_path / "home.ics").write_text(calendar(*events, head=head))
        return memory.index(tmp_path / "home.ics")

    return run


def live(memory):
    return [one.at.isoformat()[5:] for one in memory.list()[::-1] if one.metadata.get("status") == "confirmed"]


def test_repeats_keep_their_time_on_the_clock_and_their_exceptions(memory, index):
    moved = "UID:p|RECURRENCE-ID:20240409T150000Z|DTSTART;TZID=Europe/Berlin:20240410T180000"
    index(f"{WEEKLY}|EXDATE:20240326T160000Z|RDATE;TZID=Europe/Berlin:20240501T100000", moved)
    assert live(memory) == [
        "03-19T17:00:00+01:00",
        "04-02T17:00:00+02:00",
        "04-10T18:00:00+02:00",
        "04-16T17:00:00+02:00",
        "05-01T10:00:00+02:00",
    ]
    assert memory.list()[-1].text == "Piano lesson, on Tuesday 19 March 2024 at 17:00 until 17:45."


def test_each_file_defines_its_own_zones_and_an_unknown_one_is_named(memory, index):
    for uid, offset in enumerate(["+0530", "-0300"]):
        index(f"UID:{uid}|DTSTART;TZID=Custom:20240302T100000", head=ZONE.format(offset))
    index('UID:z|DTSTART;TZID="(UTC-06:00) Guadalajara, Mexico City":20240302T100000')
    report = index(
        "UID:x|SUMMARY:Lost|DTSTART;TZID=Nowhere:20240302T100000", "UID:y|DTSTART:20240101T000000|RRULE:FREQ=MINUTELY"
    )
    assert live(memory) == ["03-02T10:00:00+05:30", "03-02T10:00:00-03:00", "03-02T10:00:00-06:00"]
    assert ["Nowhere" in report.failed[0].reason, "limit" in report.failed[1].reason] == [True, True]


def test_a_newer_copy_moves_and_cancels_and_an_older_one_changes_nothing(memory, index):
    index(WEEKLY, DENTIST)
    memory.forget(memory.list()[-1].id)
    newer = f"{WEEKLY}|SEQUENCE:1|EXDATE;VALUE=DATE:20240402", DENTIST.replace("0412", "0419") + "|SEQUENCE:1"
    assert (index(*newer).updated, len(memory)) == (2, 4)
    expected = live(memory)
    assert [one[:5] for one in expected] == ["03-26", "04-09", "04-16", "04-19"]
    for copy in ((WEEKLY, DENTIST), newer):
        report = index(*copy)
        assert (report.added, report.updated, live(memory)) == (0, 0, expected)
    index("UID:d|SEQUENCE:2", "UID:p|SEQUENCE:2|RECURRENCE-ID:20240409T150000Z", head="METHOD:CANCEL\n")
    index(*newer)
    assert [one[:5] for one in live(memory)] == ["03-26", "04-16"]
    assert memory.list()[0].text.startswith("Cancelled: Dentist")


def test_a_coming_event_that_a_calendar_has_lost_is_cancelled(memory, index):
    stamp, vet = "|DTSTAMP:20240401T000000Z", "UID:v|SUMMARY:Vet|DTSTART:20240420T090000"
    index(PIANO + stamp, DENTIST + stamp, vet + stamp)
    index("UID:other|DTSTART:20240501T090000|DTSTAMP:20240402T000000Z")
    assert len(live(memory)) == 4
    index(vet + stamp)
    assert [one[:5] for one in live(memory)] == ["03-19", "04-20", "05-01"]
    index(DENTIST + stamp, vet + stamp)
    assert len(live(memory)) == 4


def test_lines_may_be_folded_padded_and_in_lower_case(memory, index):
    index("uid:a |summary:Kiln| ing day |dtstart:20240302T100000 ", head="X-WR-TIMEZONE:Europe/Lisbon \n")
    assert (memory.list()[0].metadata["title"], live(memory)) == ("Kilning day", ["03-02T10:00:00+00:00"])


def invitation(method, *events):
    message = EmailMessage()
    message["From"], message["Subject"], message["Date"] = "bo@example.org", method, "2 Mar 2024 10:00 +0100"
    message.set_content("See you")
    message.add_alternative(calendar(*events, head=f"METHOD:{method}\n"), subtype="calendar")
    return bytes(message)


def test_an_invitation_stays_cancelled_in_any_order(memory):
    for method, event in (("CANCEL", f"{DENTIST}|SEQUENCE:1"), ("REQUEST", DENTIST)):
        memory.add(media=[invitation(method, event)])
    assert (len(memory), live(memory)) == (3, [])


def test_an_invitations_events_go_with_its_mail_unless_a_calendar_has_them(memory, index, tmp_path):
    (path := tmp_path / "invitation.eml").write_bytes(invitation("REQUEST", WEEKLY, DENTIST))
    mail = memory.index(path).ids[0]
    index(DENTIST)
    memory.forget(mail)
    assert live(memory) == ["04-12T09:00:00+08:00"] and not memory.search("piano")
    assert (memory.index(path).forgotten, len(memory)) == (1, 1)
    assert index(DENTIST, WEEKLY).added == 5


def test_endless_repeats_are_bounded_and_not_trusted_beyond_that(memory, index):
    today = date.today()
    index(f"UID:r|SUMMARY:Rent|DTSTART;VALUE=DATE:{today:%Y%m}01|RRULE:FREQ=MONTHLY")
    assert 14 <= len(memory) <= 16
    answer = memory.ask("When was my last rent?", now=today + timedelta(days=900))
    assert answer.abstained
    assert "Index its calendar again" in answer.notes[0]


def test_a_chat_model_gets_the_same_events(open_memory, endpoint, index):
    index(WEEKLY, DENTIST)
    memory = open_memory(chat={"backend": "openai", "base_url": endpoint.url, "model": "m"})
    memory.ask("When is my next appointment?", now="2024-04-10")
    assert "Dentist, on Friday 12 April" in endpoint.requests[-1].text
    assert "Piano" not in endpoint.requests[-1].text


def test_questions_get_the_right_occurrence(memory, index):
    trip = "UID:t|SUMMARY:Porto|DTSTART;VALUE=DATE:20240411|DTEND;VALUE=DATE:20240414"
    index(WEEKLY, DENTIST, trip, "UID:v|SUMMARY:Vet|DTSTART:20240410T090000|STATUS:CANCELLED")
    now = "2024-04-09T20:00+02:00"
    for question, reply in {
        "When is my next appointment?": "Friday 12 April 2024 at 09:00 (Dentist)",
        "Where is my next dentist appointment?": "Mill Road 4",
        "When is my next piano lesson?": "Tuesday 16 April 2024 at 17:00",
        "When was my last piano lesson?": "Tuesday 9 April 2024 at 17:00",
        "What do I have on Friday?": "Porto, Thursday 11 April 2024 to Saturday 13 April 2024; Dentist",
        "When is my next vet appointment?": "Not mentioned.",
        "Is the vet still on?": "Cancelled: Vet",
        "When is my next guitar lesson?": "Not mentioned.",
    }.items():
        assert memory.ask(question, now=now).text.startswith(reply), question
    assert [hit.record.metadata["title"] for hit in memory.context("When is my next appointment?", now=now).hits] == [
        "Dentist"
    ]
    assert memory.ask("When is my next dentist appointment?", now="2024-05-01").abstained
