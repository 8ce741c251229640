"""Sums over tables, and the dates of what documents and tags tell."""

from dataclasses import replace
from datetime import UTC, date, datetime
from types import SimpleNamespace

import pytest
from openpyxl import Workbook

from omnimem import Hit, Record
from omnimem.answer.embedded import dating
from omnimem.answer.embedded.columns import column_total, is_subtotal
from omnimem.answer.embedded.findings import is_reopened, may_outdate


def total(memory, tmp_path, days, question):
    shops = ["CORNER SHOP 12", "CINEMA", "CORNER SHOP 12", "CORNER SHOP 40"]
    rows = [f"{day},{shop},-{at}0.00" for at, (day, shop) in enumerate(zip(days, shops, strict=True), start=1)]
    (path := tmp_path / "bank.csv").write_text("\n".join(["Date,Payee,Amount", *rows]))
    hit = Hit(memory.add(media=[path]), 1.0, [])
    statement = SimpleNamespace(said=f"Date: {days[0]}; Payee: {shops[0]}; Amount: -10.00", hit=hit)
    finding = SimpleNamespace(statement=statement, reading=SimpleNamespace(text="10.00", doubt=0.1))
    inquiry = SimpleNamespace(question=question, hits=[hit], today=date(2024, 12, 1))
    return column_total(memory.workspace.tables.store.files, inquiry, [finding], is_average=False)


@pytest.mark.parametrize(
    "days", [["02/03/2024", "05/03/2024", "27/03/2024", "02/04/2024"], ["3/2/24", "3/5/24", "3/27/24", "4/2/24"]]
)
def test_a_day_over_twelve_shows_how_a_tables_dates_are_written(memory, tmp_path, days):
    assert total(memory, tmp_path, days, "What did I spend at Corner in March?").text == "40.00"


def test_no_sum_is_given_over_dates_that_could_be_either_way_round(memory, tmp_path):
    days = ["02/03/2024", "05/03/2024", "07/03/2024", "02/04/2024"]
    assert total(memory, tmp_path, days, "What did I spend at Corner in March?").fault


@pytest.mark.parametrize(("asked", "answer"), [("the garden shed", "30"), ("the boat", "700"), ("it all", "730")])
def test_tables_with_the_same_columns_are_added_only_if_none_is_named(memory, tmp_path, asked, answer):
    book = Workbook()
    for title, costs in (("Garden shed", (10, 20)), ("The boat", (300, 400))):
        sheet = book.create_sheet(title)
        for row in [("Item", "Cost"), *zip(("Paint", "Wood"), costs, strict=True)]:
            sheet.append(row)
    book.save(path := tmp_path / "costs.xlsx")
    hit = Hit(memory.add(media=[path]), 1.0, [])
    statement = SimpleNamespace(said="Garden shed. Item: Paint; Cost: 10", hit=hit)
    finding = SimpleNamespace(statement=statement, reading=SimpleNamespace(text="10", doubt=0.1))
    inquiry = SimpleNamespace(question=f"What did {asked} cost in total?", hits=[hit], today=date(2024, 12, 1))
    assert column_total(memory.workspace.tables.store.files, inquiry, [finding], is_average=False).text == answer


@pytest.mark.parametrize(("last", "is_open"), [("Make it €45.", True), ("Fine, €50 then.", False), ("Thanks.", False)])
def test_a_mails_amount_is_in_doubt_once_its_thread_has_gone_on_to_another(last, is_open):
    hits = [
        Hit(Record(text, text, datetime(2024, 5, day, tzinfo=UTC), session="fee", metadata={"source": "mail"}), 1.0, [])
        for day, text in enumerate(["The fee is €50.", last], start=1)
    ]
    first = SimpleNamespace(text="€50", statement=SimpleNamespace(hit=hits[0]))
    assert is_reopened(first, SimpleNamespace(question="What is the fee?", hits=hits)) == is_open
    assert not is_reopened(first, SimpleNamespace(question="What did she ask for?", hits=hits))


def test_only_a_row_that_begins_so_is_a_subtotal():
    assert is_subtotal("Kitchen. Item: Total; Cost: 12")
    assert not is_subtotal("Item: Tiles; Total: 12") and not is_subtotal("The total was 12.")


@pytest.mark.parametrize(
    ("said", "year"), [("From 1 October the rent goes up.", 2024), ("From 1 October I rented a flat.", 2023)]
)
def test_what_takes_effect_from_a_day_means_the_nearest_such(said, year):
    hit = Hit(Record("a", said, datetime(2024, 9, 15, tzinfo=UTC)), 1.0, [])
    assert [one.day for _, one in dating.times_told("What is the rent?", hit)] == [date(year, 10, 1)]


@pytest.mark.parametrize(("at", "told"), [((1988, 1, 1), "1988"), ((1988, 1, 1, 9), "1 January 1988")])
def test_a_photo_tagged_with_only_a_year_gets_no_day(at, told):
    hit = Hit(Record("a", "", datetime(*at, tzinfo=UTC), metadata={"date_source": "sidecar"}, media=[None]), 1.0, [])
    assert dating.as_answer(hit, dating.time_of(None, "When?", hit)) == told


def finding(text, month, modalities=(), odds=1.0):
    record = SimpleNamespace(media=[SimpleNamespace(modality=one) for one in modalities])
    statement = SimpleNamespace(hit=SimpleNamespace(record=record), day=date(2024, month, 1), odds=odds)
    return SimpleNamespace(text=text, statement=statement)


def test_a_documents_figure_is_in_doubt_only_after_a_message_on_its_subject_with_another():
    lease = finding("950 euros", 3, ["document"])
    assert may_outdate(finding("995 euros", 9), lease)
    others = (
        finding("995 euros", 1),
        finding("42 euros", 9, odds=-7),
        finding("Oskar", 9),
        finding("7", 9, ["document"]),
    )
    assert not any(may_outdate(one, lease) for one in others)
    assert not may_outdate(finding("995 euros", 9), finding("950 euros", 3))


def test_a_message_is_dated_by_neither_a_reply_nor_what_it_announces():
    def mail(day, body):
        at, metadata = datetime(2024, 10, day, tzinfo=UTC), {"subject": "New fence"}
        return Hit(Record(str(day), f"New fence\n\n{body}", at, session="a", metadata=metadata), day, [])

    hits = [mail(8, "The painter came yesterday."), mail(6, "It goes up next week.")]
    hit, time = dating.best_dated_hit(None, "When did Bo write about the fence?", hits)
    assert dating.as_answer(hit, time) == "6 October 2024"
    assert dating.best_dated_hit(None, "When did the painter come?", hits)[1].day == date(2024, 10, 7)


def test_words_about_a_thing_do_not_date_its_photo():
    note, shot = (Record("a", "The cat came yesterday.", datetime(2024, 3, day, tzinfo=UTC)) for day in (9, 2))
    hits = [Hit(note, 1.0, []), Hit(replace(shot, text="", media=[SimpleNamespace(modality="image")]), 0.5, [])]
    assert dating.best_dated_hit(None, "When did I photograph the cat?", hits)[0] is hits[1]
