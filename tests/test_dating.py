"""Dates, order and the forms of questions, worked out in code. The toy reader answers nothing, so it cannot help."""

from datetime import date

import pytest

from omnimem import Turn
from omnimem.answer.embedded import dating
from omnimem.base.periods import periods
from omnimem.base.question_forms import end_of, form_of
from support.make import photo


@pytest.fixture
def memory(open_memory):
    return open_memory(answer={"min_confidence": 0})


def ids(hits):
    return [hit.record.id for hit in hits]


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ("Fired the kiln", "14 March 2024"),
        ("Fired the kiln last Tuesday", "12 March 2024"),
        ("Fired the kiln last week", "The week before 14 March 2024"),
        ("Fired the kiln three weeks ago", "The week of 22 February 2024"),
        ("Fired the kiln last month", "February 2024"),
        ("Fired the kiln in 2019", "2019"),
        ("Dentist tomorrow. Fired the kiln yesterday.", "13 March 2024"),
    ],
)
def test_a_date_is_as_exact_as_what_was_said(memory, said, expected):
    memory.add(said, at="2024-03-14", id="kiln")
    answer = memory.ask("When did I last fire the kiln?")
    assert (answer.text, ids(answer.evidence)) == (expected, ["kiln"])


@pytest.mark.parametrize(
    ("said", "asked", "expected"),
    [
        ("The flight lands on 19 December", "When does the flight land?", "19 December 2024"),
        ("The flight lands on 5 January", "When does the flight land?", "5 January 2025"),
        ("The flight lands on Monday", "When does the flight land?", "25 November 2024"),
        ("The flight is in November", "When is the flight?", "November 2024"),
        ("The flight was on 19 December", "When is the flight?", "19 December 2023"),
        ("The flight landed on 19 December", "When did the flight land?", "19 December 2023"),
    ],
)
def test_a_date_without_a_year_lies_ahead_if_the_question_does(memory, said, asked, expected):
    memory.add(said, at="2024-11-22")
    assert memory.ask(asked).text == expected


def test_no_date_is_given_for_something_else(memory):
    memory.add(
        "Painted the long fence behind their garage with green varnish, then washed every brush", at="2024-03-14"
    )
    assert memory.ask("When did Oleg travel through northern Peru with his sister?").abstained


@pytest.mark.parametrize(("unit", "expected"), [("days", "56 days"), ("weeks", "8 weeks"), ("months", "2 months")])
def test_a_difference_counts_from_the_events_and_cites_both(memory, tmp_path, unit, expected):
    memory.add("Ordered the sofa two days ago", at="2024-01-03", id="sofa")
    memory.add("", [photo(tmp_path / "a.png", "green")], at="2024-02-26", id="photo")
    answer = memory.ask(f"How many {unit} passed between the sofa I ordered and the picture of something green?")
    assert (answer.text, set(ids(answer.evidence))) == (expected, {"sofa", "photo"})


def test_nothing_is_counted_from_an_event_that_was_never_told(memory):
    memory.add_many([Turn("Ordered the green sofa", at="2024-01-03"), Turn("Sofa delivered", at="2024-02-26")])
    assert memory.ask("How many days passed between when I ordered the green sofa and my graduation?").abstained


@pytest.mark.parametrize(("word", "expected"), [("first", "the sofa"), ("last", "the wedding")])
def test_events_are_ordered_by_when_they_happened(memory, word, expected):
    told = {"2024-03-01": "Painted the fence", "2024-03-02": "Bought a sofa two weeks ago", "2024-04-01": "Our wedding"}
    memory.add_many(Turn(text, at=at) for at, text in told.items())
    assert memory.ask(f"Which came {word}: the fence, the wedding or the sofa?").text == expected


def test_one_turn_may_date_both_events(memory):
    memory.add("I ordered the tent on 10 March and the tent arrived on 16 March", at="2024-03-19")
    memory.add("Packed the tent away", at="2024-06-01")
    assert memory.ask("How many days did it take for the tent I ordered to arrive?").text == "6 days"


def test_a_plan_without_a_year_is_for_the_coming_days(memory):
    memory.add("Went to the workshop on 10 January", at="2023-01-12")
    memory.add("The upcoming team meeting is on 17 January", at="2023-01-13")
    assert memory.ask("How many days before the team meeting was the workshop?").text == "7 days"


def test_what_has_gone_on_for_a_time_began_that_long_ago(memory):
    memory.add("I have been taking cello lessons for three months", at="2024-04-01")
    memory.add("I took up running", at="2024-03-01")
    assert memory.ask("Which came first, running or cello lessons?").text == "cello lessons"
    assert memory.ask("Put these in order: running, cello lessons.").text == "cello lessons, running"


def test_the_day_on_which_it_was_said_is_not_when_something_is_due(memory):
    memory.add("Bought a card for the birthday of mum", at="2024-03-14")
    assert memory.ask("When is the birthday of mum?").abstained


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [
        ("for the past two weeks", ["2024-02-17 to 2024-03-02"]),
        ("next March", ["2025-03-01 to 2025-03-31"]),
        ("on 2/15", ["2024-02-15"]),
        ("on 15/2/23", ["2023-02-15"]),
        ("on 3/1", ["2024-03-01"]),
        ("on 1/3", ["2024-03-01"]),
        ("on 31/31, add 1/2 a cup", []),
    ],
)
def test_stretches_and_dates_in_figures_are_read(phrase, expected):
    assert [str(one) for one in periods(phrase, date(2024, 3, 2))] == expected


FORMS = {
    "fact": [
        "When the neighbours came round, what did they bring?",
        "Which museum did I visit three weeks ago?",
        "What went wrong with the van?",
        "Do you know what breed the dog is?",
        "Was the sofa green or blue?",
        "What is the phone number of the vet?",
    ],
    "date": ["There is a clip of a juggler. When did I get it?", "Give me the date of the concert."],
    "span": ["How long ago was the concert?", "What is the gap in days between the two trips?"],
    "number": ["How many hours did I drive to Leeds?", "How many days a week does Omar work?"],
    "yes or no": ["Was there an error in the build log?", "Did I have a conflict with Tom?", "Did Ana say when to go?"],
    "conflict": ["I live in Leeds. Is that wrong?", "Is there a mistake in this: Sam is my cousin, and lives in York?"],
    "list": ["Which countries have I visited?", "List the restaurants that we tried."],
    "sequence": ["What is the order of the museums I visited?"],
    "summary": ["Could you recap the house sale?", "I would like a timeline of the school play."],
}


def test_a_question_has_the_form_that_its_question_words_give_it():
    wanted = {question: form for form, questions in FORMS.items() for question in questions}
    assert {question: form_of(question) for question in wanted} == wanted


def test_the_first_or_last_of_several_is_told_from_a_date_or_a_name():
    assert end_of("Which doctor did I see last?") == ("last", "Which doctor did I see?")
    assert end_of("What did I bake first?") == ("first", "What did I bake?")
    for question in ("What did I do last week?", "What is her first name?", "What did I buy in the last two months?"):
        assert end_of(question) == (None, question)


def test_time_ago_counts_until_now(memory):
    memory.add("Moved house yesterday", at="2024-03-11")
    assert memory.ask("How many days ago was it that I moved house?", now="2024-05-01").text == "52 days"


@pytest.fixture
def rents(memory):
    memory.add_many(Turn(f"Rent costs {month}00", at=f"2024-0{month}-01", id=str(month)) for month in (1, 4, 7))
    memory.add("Moving house", at="2024-05-01", id="move")
    return memory.recall("Rent costs, moving house")


@pytest.mark.parametrize(
    ("latest", "until", "expected"), [(True, None, "7"), (False, None, "1"), (True, date(2024, 4, 30), "4")]
)
def test_the_value_that_held_comes_first(rents, latest, until, expected):
    ordered = dating.earliest_or_latest(rents, latest, until, rivalry=1e-6)
    assert ids(ordered)[0] == expected
    assert len(ordered) == (2 if until else 4)


def test_before_and_after_an_event_pass_over_the_other_side(memory, rents):
    hits = [type(hit)(hit.record, 1.0, hit.matches) for hit in rents]
    assert set(
        ids(dating.around_event(memory.workspace.tables, memory.workspace.models, "Rent before moving house?", hits))[
            :2
        ]
    ) == {
        "1",
        "4",
    }
    assert set(
        ids(dating.around_event(memory.workspace.tables, memory.workspace.models, "Rent after moving house?", hits))[:2]
    ) == {
        "move",
        "7",
    }


def test_a_summary_is_in_order_and_says_what_the_pictures_show(memory, tmp_path):
    memory.add(
        "user: Allotment harvest <image>\nassistant: Saved.", [photo(tmp_path / "a.png", "red")], at="2024-09-01"
    )
    memory.add("Allotment dug", at="2024-03-01", speaker="Ana")
    answer = memory.ask("Summarise my year at the allotment.")
    assert answer.text.splitlines() == [
        "1 March 2024, Ana: Allotment dug",
        "1 September 2024: Allotment harvest (Picture: Something red.)",
    ]
    assert len(answer.evidence) == 2
