"""Write to the terminal. Stored text is shown as text, never as terminal commands."""

import logging
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from tqdm import tqdm

from omnimem.base.times import clock, is_undated, last_day
from omnimem.base.types import Answer, Hit, Match, OnProgress, to_json

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_BAR = "{desc:<26}{percentage:3.0f}% |{bar:20}| {n_fmt}/{total_fmt}, {rate_noinv_fmt}, {remaining} left"
_LOGGED_EVERY_SECONDS = 10
_MATCHES_SHOWN = 3
_LINE_CHARACTERS = 220


def say(text: str = "") -> None:
    sys.stdout.write(_escaped(text) + "\n")
    sys.stdout.flush()


def status(text: str) -> None:
    tqdm.write(_escaped(text), file=sys.stderr)


def say_json(value: Any) -> None:
    say(to_json(value, indent=2))


class StatusHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        status(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


class _LineWriter:
    """Writes each state of a progress bar as a line, where there is no terminal to redraw it on."""

    _state = ""

    def write(self, text: str) -> None:
        if (state := text.strip().partition(", ")[0]) not in ("", self._state):  # the rate alone is no news
            self._state = state
            sys.stderr.write(text.strip() + "\n")

    def flush(self) -> None:
        sys.stderr.flush()


@contextmanager
def progress_bars() -> Iterator[OnProgress]:
    """A bar for each stage, with its rate and the time left."""
    terminal: dict[str, Any] = {"mininterval": 0.2}
    where = terminal if sys.stderr.isatty() else {"mininterval": _LOGGED_EVERY_SECONDS, "file": _LineWriter()}
    bar: Any = None
    shown_stage = None

    def show(stage: str, done: int, total: int) -> None:
        nonlocal bar, shown_stage
        if stage != shown_stage or done < bar.n:
            stack.close()
            bar = stack.enter_context(tqdm(desc=stage, total=total, unit="", bar_format=_BAR, smoothing=0, **where))
        shown_stage, bar.total = stage, total
        bar.update(done - bar.n)
        if done == total:
            stack.close()

    with ExitStack() as stack:
        yield show


def hit_lines(hits: Sequence[Hit]) -> Iterator[str]:
    for number, hit in enumerate(hits, start=1):
        record = hit.record
        time = f" {record.at:%H:%M}" if record.at.hour or record.at.minute else ""
        time += " (modified)" * is_undated(record)
        speaker, place = (f"  {one}" if one else "" for one in (record.speaker, record.place))
        yield f"[{number}] {record.at.date()}{time}  turn {record.id}{speaker}{place}"
        passages = (match.text for match in hit.matches if match.media is None and match.text in record.text)
        if text := next(passages, record.text):
            path = record.metadata.get("path") if not record.media else None
            yield f"    {f'{path}: ' if path else ''}{one_line(text)}"
        matches = [match for match in hit.matches if match.media]
        matches = matches or [Match(item, None, None, item.caption or "") for item in record.media]
        yield from map(_match_line, matches[:_MATCHES_SHOWN])
        for fact in hit.facts:
            if fact.valid_to:
                yield f"    no longer true since {last_day(fact)}: {one_line(fact.text)}"


def say_answer(answer: Answer) -> None:
    say(answer.text)
    if answer.evidence:
        say("\nEvidence:" if answer.confidence is None else f"\nConfidence: {answer.confidence:.0%}. Evidence:")
        say("\n".join(hit_lines(answer.evidence)))
    elif answer.nearest:
        say("\n".join(["\nNearest:", *hit_lines(answer.nearest[:1])]))
    for note in answer.notes:
        status(f"Note: {note}")


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{max(1, count / 1e6):.0f} MB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _match_line(match: Match) -> str:
    assert match.media is not None
    span = "" if match.start is None or match.end is None else f" at {clock(match.start)}-{clock(match.end + 0.5)}"
    span = f", page {match.page}" if match.page else span
    span += f", {one_line(match.speaker)}" if match.speaker else ""
    text = one_line(match.text)
    return f"    {match.media.modality} {match.media.name}{span}" + f": {text}" * (text not in ("", match.media.name))


def one_line(text: str) -> str:
    flat = " ".join(text[: 4 * _LINE_CHARACTERS].split())
    return flat if len(flat) <= _LINE_CHARACTERS else flat[: _LINE_CHARACTERS - 1] + "…"


def _escaped(text: str) -> str:
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)
