"""What a chat model may do before it replies, and the evidence that it has gathered so far."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from omnimem.answer.chat.arithmetic import calculate
from omnimem.answer.question import Question
from omnimem.answer.steps import Work
from omnimem.base.errors import MediaError
from omnimem.base.prompts import quote
from omnimem.base.times import clock
from omnimem.base.types import Hit, Match, Step
from omnimem.base.voices import spoken_by, with_speaker
from omnimem.context.evidence import Evidence, Limits, select
from omnimem.context.media import ShownMedia, gather, media_to_show, text_in
from omnimem.context.relevance import relevance
from omnimem.protocols import Call, Part, Prompt, Result, Tool
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_Number = Annotated[int, Field(ge=1, description="The number of the evidence")]
_Second = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Share = Annotated[float, Field(ge=0, le=1)]
_SCHEMA_KEYS = ("type", "items", "description", "default")
_SEEN_TOKENS = 24
_LONGEST_STRETCH = 120.0


class _Search(BaseModel):
    """Find more evidence."""

    words: str = Field(min_length=1)


class _ListPeriod(BaseModel):
    """List what was said in or about a period. Dates are like 2024-03-02."""

    first: date
    last: date


class _Look(BaseModel):
    """See the picture of some evidence, or its video at a second."""

    evidence: _Number
    question: str
    second: _Second | None = None


class _ReadRegion(BaseModel):
    """Read the small print in part of a picture. Edges are from 0 to 1."""

    evidence: _Number
    left: _Share
    top: _Share
    right: _Share
    bottom: _Share
    second: _Second | None = None


class _Listen(BaseModel):
    """Hear the recording or video of some evidence between two seconds."""

    evidence: _Number
    start: _Second
    end: _Second


class _Count(BaseModel):
    """Count the different things in a list."""

    items: list[str]


class _Calculate(BaseModel):
    """Work out numbers or dates, like 90 + 55 or 2021-05-20 - 2021-05-02."""

    expression: str


_ARGUMENTS: dict[str, type[BaseModel]] = {
    "search": _Search,
    "list_period": _ListPeriod,
    "look": _Look,
    "read_region": _ReadRegion,
    "listen": _Listen,
    "count": _Count,
    "calculate": _Calculate,
}
_Taken = tuple[Step, Sequence[Part]]


class Tools:
    """The tools for one question, and the evidence gathered so far.

    `hits` are numbered from 1, as the model cites them. `shown` has the media that it was given of each.
    """

    def __init__(
        self,
        tables: Tables,
        models: Models,
        decoder: DecodePool,
        question: Question,
        evidence: Evidence,
        can_hear: bool,
    ) -> None:
        self._tables, self._models, self._decoder = tables, models, decoder
        self._question, self._settings = question, models.config.answer
        self._can_hear = can_hear
        self.hits, self.notes = [*evidence.hits], [*evidence.notes]
        self.shown = [(shown.index, shown.match) for shown in evidence.shown_media]

    def offered(self) -> list[Tool]:
        """Return the tools that have something to work on."""
        kinds = {item.modality for hit in self.hits for item in hit.record.media}
        has_pages = any(item.pages for hit in self.hits for item in hit.record.media)
        may_look = bool((kinds & {"image", "video"} or has_pages) and self._settings.max_media)
        usable = {
            "search": bool(self._question.search),
            "list_period": bool(self._question.during),
            "look": may_look,
            "read_region": may_look and self._models.enabled("ocr"),
            "listen": bool(kinds & {"audio", "video"}),
        }
        return [_tool(name, arguments) for name, arguments in _ARGUMENTS.items() if usable.get(name, True)]

    def use(self, call: Call, can_see: bool) -> Work[Result]:
        """Return a call's result. One that cannot be made gets the reason, so that the model can correct it."""
        if call.name not in (names := [tool.name for tool in self.offered()]):
            return Result(call, f"There is no such tool. Use one of {', '.join(names)}, or answer.")
        try:
            step, media = yield from self._take(_ARGUMENTS[call.name].model_validate(call.arguments), can_see)
        except ValidationError as error:
            return Result(call, "; ".join(f"{one['loc'][0]}: {one['msg']}" for one in error.errors()))
        except MediaError as error:
            self.notes.append(str(error))
            return Result(call, "That file cannot be opened.")
        yield step
        return Result(call, step.result, media)

    def _take(self, asked: Any, can_see: bool) -> Work[_Taken]:
        question = self._question
        match asked:
            case _Search(words=words) if question.search:
                return self._found("search", words, words, question.search(words)), []
            case _ListPeriod(first=first, last=last) if question.during:
                hits = question.during(min(first, last), max(first, last))
                return self._found("list", f"{first} to {last}", question.topic, hits), []
            case _Look():
                return (yield from self._look(asked, can_see))
            case _ReadRegion():
                return self._read_region(asked, can_see)
            case _Listen():
                return self._listen(asked)
            case _Count(items=items):
                return Step("count", ", ".join(items), str(len({item.strip().casefold() for item in items}))), []
            case _Calculate(expression=expression):
                return Step("calculate", expression, calculate(expression, question.today)), []
        raise NotImplementedError(f"{type(asked).__name__} is offered as a tool, but has no case here.")

    def _found(self, action: Literal["search", "list"], request: str, words: str, hits: Sequence[Hit]) -> Step:
        """Add hits to the evidence, and return the step. Those already in it are named by their numbers."""
        numbers = {hit.record.id: number for number, hit in enumerate(self.hits, start=1)}
        new = [hit for hit in hits if hit.record.id not in numbers]
        relevant, limits = relevance(self._tables, self._models, words, new), Limits(self._settings.max_tokens // 2)
        new = [] if action == "search" and relevant.is_unrelated else new
        more = select(
            self._tables,
            self._models,
            self._decoder,
            words,
            new,
            self._question.today,
            limits,
            relevant,
            len(self.hits) + 1,
        )
        self.hits += more.hits
        lines = [more.text or "Nothing new was found."]
        if known := [numbers[hit.record.id] for hit in hits if hit.record.id in numbers]:
            lines.append(f"Found too, and in the evidence above: {''.join(f'[{number}]' for number in sorted(known))}")
        if action == "list" and len(more.hits) < len(new):
            lines.append("There is more. List a shorter period to see it.")
        return Step(action, request, "\n".join(lines), more.hits)

    def _look(self, asked: _Look, can_see: bool) -> Work[_Taken]:
        """Show the model a picture, or if it cannot see, have the captioner look for it."""
        may_look = can_see or self._models.enabled("captioner")
        if not (may_look and (shown := self._picture(asked.evidence, asked.second))):
            return Step("look", asked.question, "There is nothing to see there."), []
        hits = [self.hits[shown.index]]
        if can_see:
            return Step("look", asked.question, "It follows.", hits), shown.parts()
        prompt = Prompt([shown.part, f"{asked.question}\nGive a very brief answer."], max_tokens=_SEEN_TOKENS)
        [seen] = yield "captioner", [prompt]
        self.notes += seen.notes
        return Step("look", asked.question, "It could not be seen." if seen.notes else quote(seen.text), hits), []

    def _read_region(self, asked: _ReadRegion, can_see: bool) -> _Taken:
        region = asked.left, asked.top, asked.right, asked.bottom
        request = "the region {:g}, {:g} to {:g}, {:g}".format(*region)
        if asked.left >= asked.right or asked.top >= asked.bottom:
            return Step("read", request, "Left must be less than right, and top less than bottom."), []
        if not (whole := self._picture(asked.evidence, asked.second)):
            return Step("read", request, "There is nothing to see there."), []
        text = text_in(self._models, self._decoder, whole.match, region)
        media = media_to_show(self._decoder, whole.index, whole.match, region).parts() if can_see else []
        return Step("read", request, quote(text) if text else "No text is there.", [self.hits[whole.index]]), media

    def _listen(self, asked: _Listen) -> _Taken:
        hits = self.hits[asked.evidence - 1 : asked.evidence]
        items = (item for hit in hits for item in (*(match.media for match in hit.matches), *hit.record.media))
        item = next((one for one in items if one and one.modality in ("audio", "video")), None)
        start, end = asked.start, min(asked.end, asked.start + _LONGEST_STRETCH, (item and item.duration) or asked.end)
        request = f"{clock(start)} to {clock(end)}"
        if not item or start >= end:
            return Step("listen", request, "There is nothing to hear there."), []
        phrases = self._tables.store.files.pieces(item.id, "speech")
        heard = [one for one in phrases if (one.start or 0) < end and (one.end or 0) > start]
        match = with_speaker(Match(item, start, end, " ".join(one.text for one in heard)))
        self.shown.insert(0, (asked.evidence - 1, match))
        may_play = self._can_hear and (item.modality == "audio" or bool(phrases))
        media = media_to_show(self._decoder, asked.evidence - 1, match, is_sound=True).parts() if may_play else []
        spoken = (with_speaker(Match(item, one.start, one.end, one.text)) for one in heard)
        said = "\n".join(f"{clock(one.start or 0)}{spoken_by(one.speaker)} {quote(one.text)}" for one in spoken)
        return Step("listen", request, said or "Nobody speaks then.", hits), media

    def _picture(self, number: int, second: float | None) -> ShownMedia | None:
        """Return a hit's frame at a second, or without one the picture or shot that matched."""
        shown_media, notes = gather(
            self._tables.store, self._decoder, self.hits[number - 1 : number], pictures=1, clips=0
        )
        self.notes += notes
        if not shown_media:
            return None
        shown = replace(shown_media[0], index=number - 1)
        if second is not None and (item := shown.match.media) and item.duration:
            at = min(second, item.duration)
            shown = media_to_show(self._decoder, number - 1, replace(shown.match, start=at, end=at))
        self.shown.insert(0, (shown.index, shown.match))
        return shown


def _tool(name: str, arguments: type[BaseModel]) -> Tool:
    """Describe a tool by its arguments' types alone: limits are checked at the call, and each token costs time."""
    parameters = {
        field: {key: value for key, value in {**schema, **schema.get("anyOf", [{}])[0]}.items() if key in _SCHEMA_KEYS}
        for field, schema in arguments.model_json_schema()["properties"].items()
    }
    return Tool(name, arguments.__doc__ or "", parameters)
