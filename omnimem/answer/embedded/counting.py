"""Propose a number that no one statement gives: a count, a total, an average or a difference."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

from omnimem.answer.embedded.columns import column_total, is_subtotal
from omnimem.answer.embedded.dating import is_within, time_asked
from omnimem.answer.embedded.findings import (
    MAX_DOUBT,
    Finding,
    distinct,
    hits_of,
    read_each,
    search_statements,
    selection_features,
    split_items,
)
from omnimem.answer.embedded.passages import Inquiry, Passage, format_day
from omnimem.answer.embedded.reading import NUMBER, numbers_in
from omnimem.answer.proposals import Proposal
from omnimem.answer.steps import Work
from omnimem.base.periods import periods
from omnimem.base.rows import cells_of
from omnimem.base.types import Step
from omnimem.context.snippets import stems
from omnimem.recall.hits import distinct_hits
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_DIFFERENCE = re.compile(
    r"(?i)\bhow (?:much|many)(?: \w+)? (?:more|less|fewer|\w+er)\b.*\b(?:than|compared)|\bby how (?:much|many)\b"
    r"|\b(?:difference|saved?|discount|increased?|decreased?)\b"
)
_AVERAGE = re.compile(r"(?i) average\b")
_TOTAL = re.compile(r"(?i),? (?:in total|in all|altogether|combined|together(?=\W*$))| total\b")
_PAYING = re.compile(r"(?i)\b(?:spen[dt]|pa(?:y|id)|cost|earn(?:ed)?|raised?)\b")
_OF_SEVERAL = re.compile(rf"{_PAYING.pattern}.*(?:\w\w[^\Wsiu]s\b| and )")
_COUNTED = re.compile(r"(?i)\b(?:how many|what(?:'s| is| was) the number of) (?:different )?(?P<thing>\w+(?: of \w+)?)")
_SIDES = re.compile(r"(?i) (?:than|instead of|compared (?:to|with)|and) ")
_LISTED = re.compile(r", (?:and )?")
_MONEY = re.compile(r"[$€£¥₹]|dollar|euro|pound")
_AMOUNT = re.compile(rf"(?P<before>[$€£¥₹])?(?P<number>{NUMBER.pattern[5:]})(?P<after>%|[ -][a-z]+)?", re.I | re.A)
_MEASURES = ("seconds", "minutes", "hours", "days", "weeks", "months", "years", "miles", "kilometres", "kilometers")
_MOST_READ = 10
_WORD_ODDS, _CLEAR_LEAD = 2.0, 1.0
_LIKELY_TOLD, _NEARLY_TOLD, _PLAINLY_RELATED = 0.5, 0.75, -3.0


@dataclass(frozen=True)
class _Amount:
    """`form` is how it is written, with `{}` for the number."""

    value: Decimal
    unit: str
    form: str
    statement: Passage


def operation(question: str) -> re.Match[str] | None:
    """Return the words that ask for arithmetic. Where the evidence has them too, the sum may already be done."""
    return _DIFFERENCE.search(question) or _AVERAGE.search(question) or _TOTAL.search(question)


def counted_thing(question: str) -> str:
    found = _COUNTED.search(_TOTAL.sub("", question))
    return found["thing"] if found else ""


def work_out(
    tables: Tables, models: Models, decoder: DecodePool, inquiry: Inquiry, is_stated: bool
) -> Work[list[Proposal]]:
    """Propose a difference, a total or an average, or a count if the number `is_stated` nowhere."""
    question, thing = inquiry.question, counted_thing(inquiry.question)
    if _DIFFERENCE.search(question):
        return (yield from _difference(tables, models, decoder, inquiry))
    is_of_a_table = _PAYING.search(question) and any(cells_of(one.text) for one in inquiry.hits[0].matches[:1])
    is_sum = operation(question) or _OF_SEVERAL.search(question) or is_of_a_table
    if is_sum and (found := (yield from _total(tables, models, decoder, inquiry))):
        return found
    return (
        (yield from _count(tables, models, decoder, inquiry))
        if thing and thing not in _MEASURES and not is_stated
        else []
    )


def _count(tables: Tables, models: Models, decoder: DecodePool, inquiry: Inquiry) -> Work[list[Proposal]]:
    """Count the things that the statements tell of, or the days if it asks how many times. Print is left out."""
    period, question = time_asked(_TOTAL.sub("", inquiry.question), inquiry.today)
    is_times = counted_thing(question).casefold() == "times"
    which = inquiry.reworded(_COUNTED.sub("When" if is_times else r"Which \g<thing>", question))
    said = [
        one
        for one in search_statements(tables, models, decoder, which, which.topic)
        if not any(item.ocr for item in one.hit.record.media)
    ]
    findings = yield from read_each(models, which, said[:_MOST_READ])
    told = [one for one in findings if one.reading.text and one.reading.doubt < MAX_DOUBT]
    told = told if is_times else [item for one in told for item in split_items(one) if item.is_told]
    told = [one for one in told if not period or is_within(one.time, period)]
    items = distinct(question, told, (lambda one: one.time.day) if is_times else None)
    if len(items) < 2:
        return []
    count = len(items) if is_times else sum(map(_how_many, items))
    names = ", ".join(format_day(one.time.day) if is_times else one.text for one in items)
    yield Step("count", names, str(count), hits_of(items))
    features = selection_features("things counted", findings, len(told) - len(items))
    return [Proposal(f"{count}: {names}", [(hit, []) for hit in hits_of(items)], features)]


def _how_many(item: Finding) -> Decimal:
    """Return how many things an item stands for: the reader gives "cats" for "two cats"."""
    found = re.search(rf"(\w+ )?{re.escape(item.reading.text)}", item.statement.words, re.IGNORECASE)
    numbers = numbers_in(" ".join(found[0].split()[:2])) if found and item.text.endswith("s") else []
    return numbers[0] if numbers else Decimal(1)


def _total(tables: Tables, models: Models, decoder: DecodePool, inquiry: Inquiry) -> Work[list[Proposal]]:
    """Add up what each statement with a number gives as its part. An amount that comes again counts once."""
    period, question = time_asked(_AVERAGE.sub("", _TOTAL.sub("", inquiry.question)), inquiry.today)
    part, is_average = inquiry.reworded(question), bool(_AVERAGE.search(inquiry.question))
    numbered = [
        one
        for one in search_statements(tables, models, decoder, part, *_SIDES.split(part.topic)[:3])
        if any(_amounts(one)) or cells_of(one.said)
    ]
    findings = yield from read_each(models, part, numbered[:_MOST_READ])
    if total := column_total(tables.store.files, inquiry, findings, is_average):
        yield Step("calculate", "a column of a table", total.fault or total.text, [hit for hit, _ in total.sources])
        return [total]
    named = [next((one for one in numbered if side & stems(one.said)), None) for side in _sides(question)]
    parts: dict[Decimal, _Amount] = {}
    for one in findings:
        is_near = one.reading.doubt < (_NEARLY_TOLD if one.statement.odds > _PLAINLY_RELATED else _LIKELY_TOLD)
        is_part = is_near or one.statement in named
        if is_part and (not period or is_within(one.time, period)):
            read = [amount for amount in _amounts(one.statement) if amount.value in numbers_in(one.reading.text)]
            has_several = named.count(one.statement) > 1 or re.search(r"\b(?:another|plus)\b", one.statement.said)
            alike = read and (is_average or has_several)
            for amount in _of_one_unit([*read, *_amounts(one.statement)], read[0]) if alike else read:
                parts.setdefault(amount.value, amount)
    amounts = _of_one_unit([*parts.values()], next(iter(parts.values()))) if parts else []
    if len(amounts) < 2 or _lacks_a_side(question, amounts) or any(is_subtotal(one.statement.said) for one in amounts):
        return []
    written, value = " + ".join(str(one.value) for one in amounts), sum(one.value for one in amounts)
    if is_average:
        written, value = f"({written}) / {len(amounts)}", Decimal(value) / len(amounts)
    return (
        yield from _calculated(
            written, amounts[0].form, Decimal(value), amounts, selection_features("summed", findings)
        )
    )


def _difference(tables: Tables, models: Models, decoder: DecodePool, inquiry: Inquiry) -> Work[list[Proposal]]:
    """Subtract the two amounts of one unit that fit the question best, unless a third fits as well."""
    sides = _SIDES.split(inquiry.topic)
    found = search_statements(tables, models, decoder, inquiry, *sides[:2] if sides[1:] else ())
    if not (amounts := [amount for one in found for amount in _amounts(one)]):
        return []
    is_money = any(one.unit == "money" for one in amounts if one.statement is amounts[0].statement)
    amounts = _of_one_unit(amounts, next(one for one in amounts if one.unit == "money" or not is_money))
    amounts = [*{one.value: one for one in reversed(amounts)}.values()]

    def fit(one: _Amount) -> float:
        return _WORD_ODDS * len(stems(inquiry.question) & stems(one.statement.said)) + one.statement.odds

    amounts.sort(key=fit, reverse=True)
    if len(pair := amounts[:2]) < 2 or _lacks_a_side(inquiry.question, pair):
        return []
    if amounts[2:] and fit(amounts[2]) > fit(pair[1]) - _CLEAR_LEAD:
        return []
    low, high = sorted(one.value for one in pair)
    written, form, value = f"{high} - {low}", pair[0].form, high - low
    if "percent" in inquiry.question.casefold():
        base = low if "increase" in inquiry.question.casefold() and low else high
        written, form, value = f"100 * ({written}) / {base}", "{}%", 100 * value / base
    return (yield from _calculated(written, form, value, pair, {"subtracted": 1.0}))


def _calculated(
    written: str, form: str, value: Decimal, amounts: Sequence[_Amount], features: dict[str, float]
) -> Work[list[Proposal]]:
    hits = distinct_hits(one.statement.hit for one in amounts)
    result = form.format(
        f"{round(value, 2):,}".removesuffix(".00") if "$" in form else f"{round(value, 2).normalize():,f}"
    )
    yield Step("calculate", written, result, hits)
    return [Proposal(result, [(hit, []) for hit in hits], features)]


def _amounts(statement: Passage) -> Iterator[_Amount]:
    """Yield a statement's numbers, but not those of dates. Only a currency, a measure or a plural is a unit."""
    text = statement.said
    for period in periods(text, statement.day):
        text = text.replace(period.phrase, "")
    for found in _AMOUNT.finditer(text):
        before, after = found["before"] or "", found["after"] or ""
        word = after.lstrip(" -").casefold()
        word = f"{word}s" if f"{word}s" in _MEASURES else word
        is_unit = not before and (word == "%" or (word.endswith("s") and len(word) > 3))
        if found["number"].casefold() != "one" or is_unit:
            form = before + "{}" + (word if word == "%" else f" {word}") * is_unit
            unit = "money" if _MONEY.search(form) else word if word in (*_MEASURES, "%") else ""
            yield _Amount(numbers_in(found["number"])[0], unit, form, statement)


def _of_one_unit(amounts: Sequence[_Amount], like: _Amount) -> list[_Amount]:
    """Return the amounts that have the same unit and currency as `like`."""
    sign = _MONEY.findall(like.form)
    return [one for one in amounts if one.unit == like.unit and _MONEY.findall(one.form) == sign]


def _lacks_a_side(question: str, amounts: Sequence[_Amount]) -> bool:
    """Whether a thing that the question sets beside another has no amount, or is in none of the turns used."""
    known, sides = stems(" ".join(one.statement.hit.record.text for one in amounts)), _sides(question)
    return len(amounts) < len(sides) or any(one and one.isdisjoint(known) for one in sides)


def _sides(question: str) -> list[set[str]]:
    """Return the stems of the last word of each thing that the question sets beside another."""
    sides = _LISTED.split(question) if question.count(",") > 1 else _SIDES.split(question)
    ends = [_PAYING.sub("", side).strip(" ?.").rpartition(" ")[2] for side in sides]
    return [*map(stems, ends)] if ends[1:] else []
