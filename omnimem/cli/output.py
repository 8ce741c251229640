"""Write to the terminal. Stored text is shown as text, never as terminal commands."""

import logging
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from omnimem.base.json_output import to_json
from omnimem.base.times import clock
from omnimem.base.types import Answer, Hit, Match, OnProgress

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_BAR = "{desc:<26}{percentage:3.0f}% |{bar:20}| {n_fmt}/{total_fmt}, {rate_noinv_fmt}, {remaining} left"
_LOGGED_EVERY_SECONDS = 10
_MATCHES_SHOWN = 3
_LINE = 220


def say(text: str = "") -> None:
    sys.stdout.write(_plain(text) + "\n")
    sys.stdout.flush()


def status(text: str) -> None:
    tqdm.write(_plain(text), file=sys.stderr)


def say_json(value: Any) -> None:
    say(to_json(value, indent=2))


class StatusHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        status(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


class _Log:
    """Takes a bar's place where there is no terminal to redraw it on: each state is a line."""

    def write(self, text: str) -> None:
        if text.strip():
            sys.stderr.write(text.strip() + "\n")

    def flush(self) -> None:
        sys.stderr.flush()


@contextmanager
def progress_bars() -> Iterator[OnProgress]:
    """A bar for each stage, with its rate and the time left."""
    bars: dict[str, Any] = {}
    shown: dict[str, Any] = (
        {"mininterval": 0.2} if sys.stderr.isatty() else {"mininterval": _LOGGED_EVERY_SECONDS, "file": _Log()}
    )

    def show(stage: str, done: int, total: int) -> None:
        if stage not in bars or done < bars[stage].n:
            close()
            bars[stage] = tqdm(desc=stage, total=total, unit="", bar_format=_BAR, smoothing=0, **shown)
        bars[stage].total = total
        bars[stage].update(done - bars[stage].n)
        if done == total:
            bars[stage].close()

    def close() -> None:
        while bars:
            bars.popitem()[1].close()

    try:
        yield show
    finally:
        close()


def say_hits(hits: Sequence[Hit]) -> None:
    for number, hit in enumerate(hits, start=1):
        record = hit.record
        time = f" {record.at:%H:%M}" if record.at.hour or record.at.minute else ""
        say(
            f"[{number}] {record.at.date()}{time}  turn {record.id}" + (f"  {record.speaker}" if record.speaker else "")
        )
        own = next(
            (match.text for match in hit.matches if match.media is None and match.text in record.text),
            record.text,
        )
        path = record.metadata.get("path") if not record.media else None
        if own:
            say(f"    {f'{path}: ' if path else ''}{one_line(own)}")
        shown = [match for match in hit.matches if match.media][:_MATCHES_SHOWN]
        for match in shown or [Match(item, None, None, item.caption or "") for item in record.media][:_MATCHES_SHOWN]:
            _say_match(match)
        for fact in hit.facts:
            if fact.valid_to:
                say(f"    no longer true since {fact.valid_to.date()}: {one_line(fact.text)}")


def say_answer(answer: Answer) -> None:
    say(answer.text)
    if answer.evidence:
        say("\nEvidence:" if answer.confidence is None else f"\nConfidence: {answer.confidence:.0%}. Evidence:")
        say_hits(answer.evidence)
    elif answer.nearest:
        say("\nNearest:")
        say_hits(answer.nearest[:1])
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


def _say_match(match: Match) -> None:
    assert match.media is not None
    span = "" if match.start is None or match.end is None else f" at {clock(match.start)}-{clock(match.end + 0.5)}"
    say(f"    {match.media.modality} {match.media.name}{span}" + (f": {one_line(match.text)}" if match.text else ""))


def one_line(text: str) -> str:
    flat = " ".join(text[: 4 * _LINE].split())
    return flat if len(flat) <= _LINE else flat[: _LINE - 1] + "…"


def _plain(text: str) -> str:
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)
