"""Hold the reader's different replies to one question against each other, and against the time asked about."""

import re
from collections.abc import Iterator, Sequence

from omnimem.answer.findings import TOLD, Finding
from omnimem.answer.inquiry import Inquiry, Proposal
from omnimem.answer.passages import Passage
from omnimem.answer.proposals import Reading, as_read
from omnimem.answer.spelling import numbers_in, overlap
from omnimem.base.question_forms import End
from omnimem.base.storage import Store

OF_ANOTHER_TIME = re.compile(r"(?i)\b(?:before|after|until|previous\w*|used to)\b")

_MAYBE_TOLD = 0.6


def weighed(
    store: Store,
    inquiry: Inquiry,
    whole: Reading,
    found: Sequence[Passage],
    findings: Sequence[Finding],
    end: End | None = None,
) -> Iterator[Proposal]:
    """Each different reply, with what the others say for and against it."""
    likely = sorted((one for one in findings if one.reading.is_quoted), key=lambda one: one.reading.doubt)
    replies = [whole] if whole.text else []
    for one in likely:
        if one.reading.doubt < _MAYBE_TOLD and not any(overlap(one.reading.text, old.text) for old in replies):
            replies.append(one.reading)
    for reply in replies:
        own = [one for one in likely if overlap(one.reading.text, reply.text)]
        rivals = [one for one in likely if one.is_told and one not in own]
        signs = {"found only alone": float(reply is not whole), "not found alone": float(not own)}
        signs["doubt"] = whole.signs()["doubt"] if reply is whole else max(0.0, whole.signs()["doubt"])
        if own:
            signs["doubt alone"] = own[0].reading.signs()["doubt"]
            signs |= _in_time(inquiry, own, rivals, end)
            if signs.get("follows a value of its sort") or signs.get("foremost in time"):
                signs["share of its hit"] = 0.0  # recall favours the turn that is worded like the question
        else:
            signs["rivalled"] = max((1 - one.reading.doubt / TOLD for one in rivals), default=0.0)
        yield as_read(store, inquiry, reply, found).with_signs(signs)


def _in_time(inquiry: Inquiry, own: Sequence[Finding], rivals: Sequence[Finding], end: End | None) -> dict[str, float]:
    """Unless a question asks about another time, a later value replaces an earlier one of its sort."""

    def strongest(chosen: Sequence[Finding]) -> float:
        return max((1 - one.reading.doubt / TOLD for one in chosen), default=0.0)

    days = [one.time.day if end else one.statement.day for one in own if one is own[0] or one.is_told]
    if end == "first":
        before = [one for one in rivals if one.time.day < min(days)]
        return {"outdone in time": strongest(before), "foremost in time": float(bool(rivals) and not before)}
    if end:
        after = [one for one in rivals if one.time.day > max(days)]
        return {"outdone in time": strongest(after), "foremost in time": float(bool(rivals) and not after)}
    alike = [one for one in rivals if inquiry.form == "number" or sort_of(one.text) == sort_of(own[0].text)]
    alike = [] if OF_ANOTHER_TIME.search(inquiry.question) else alike
    after, before = ([one for one in alike if sign * (one.statement.day - max(days)).days > 0] for sign in (1, -1))
    return {
        "followed by a value of its sort": strongest(after),
        "follows a value of its sort": 0.0 if after else strongest(before),
        "rivalled": strongest([one for one in rivals if one not in after and one not in before]),
    }


def sort_of(text: str) -> object:
    """Numbers are of one sort and names of another. Any other phrase is of its own."""
    is_number = numbers_in(text) or re.search(r"(?i)\b(?:once|twice)\b|\d", text)
    return "number" if is_number else text if text.islower() or len(text.split()) > 5 else "name"
