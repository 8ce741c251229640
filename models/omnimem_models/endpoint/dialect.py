"""The form of request that one server accepts, and how to make it simpler after a rejection.

Servers share no error codes for what they lack, so their wording is all there is to go by.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from omnimem.base.prompts import content_part
from omnimem.protocols import Clip, Part, Picture, Prompt, Tool
from omnimem_models.chat_text import in_plain_text

TOO_LONG = re.compile(r"context[ _](length|size|window)|too (large|long)|max\w*[ _-]model[ _-]len|longer than", re.I)
_ONE_PROMPTS_FAULT = re.compile(
    rf"{TOO_LONG.pattern}|invalid[ _](image|audio)\b|(image|audio)_(parse|format)|cannot identify image|corrupt"
    r"|image (size|dimension|exceeds)|too small|(failed|unable) to (load|decode) (the )?(image|audio)"
    r"|content[ _](policy|filter)|failed to parse tool|tool_use_failed",
    re.I,
)
_SYSTEM_ROLE = r"system (role|message|prompt|instruction)|['\"`]system['\"`]|must alternate|developer instruction"
_PICTURES = r"image|\bvision|multi-?modal|mmproj"
_CONTENT_LIST = r"content.{0,60}\bstr(ing)?\b|concatenate str|cannot unmarshal array"
_COUNT = re.compile(r"(?:at most|up to|maximum of|more than|only(?: supports?)?) (\d+|one|a single)\b", re.I)
_TOO_MANY = re.compile(r"too many|multiple|single", re.I)


@dataclass(frozen=True)
class Dialect:
    """How to phrase a prompt. Its fields start from the config and follow what the server rejects."""

    limit_names: tuple[str, ...]  # the token limit's name, and the one to try after it
    max_images: int
    max_audio: int
    reasoning_tokens: int
    system_role: bool = True
    temperature: bool = True
    tools: bool = True
    schema: bool = True
    stream: bool = True
    stream_usage: bool = True

    def request(self, prompt: Prompt) -> dict[str, Any]:
        """Return a request's body, all but the model's name."""
        shown = self._shown(prompt) if self.tools else in_plain_text(self._shown(prompt))
        body = {"messages": [*self._messages(shown)], self.limit_names[0]: prompt.max_tokens + self.reasoning_tokens}
        optional = {
            "temperature": (self.temperature, 0),
            "tools": (shown.tools, [_function(tool) for tool in shown.tools]),
            "response_format": (self.schema and prompt.schema, _response_format(prompt)),
            "stream": (self.stream, True),
            "stream_options": (self.stream and self.stream_usage, {"include_usage": True}),
        }
        return body | {name: value for name, (wanted, value) in optional.items() if wanted}

    def notes(self, prompt: Prompt) -> tuple[str, ...]:
        """Say which media the request leaves out."""
        total, shown = _count_parts(prompt), _count_parts(self._shown(prompt))
        return tuple(
            f"The endpoint was not given {total[kind] - shown[kind]} of {total[kind]} {noun}{'s' * (total[kind] > 1)}; "
            "for those it had only the prompt's text."
            for kind, noun in ((Picture, "picture"), (Clip, "sound clip"))
            if shown[kind] < total[kind]
        )

    def correction(self, prompt: Prompt, complaint: str) -> dict[str, Any]:
        """Return the fields to change so that the request lacks what a complaint names, or none."""
        shown = _count_parts(self._shown(prompt))
        cures: list[tuple[str, dict[str, Any]]] = [
            (r"response.format|json.schema|grammar|structured output", {"schema": False}),
            (r"max_(completion_)?tokens", {"limit_names": self.limit_names[-1:]}),
            (r"temperature", {"temperature": False}),
            (r"stream_options|include_usage", {"stream_usage": False}),
            (r"\bstream", {"stream": False}),
            (_SYSTEM_ROLE, {"system_role": False}),
            (r"\btool|function.call|must alternate", {"tools": False}),
            (r"audio", {"max_audio": _allowed(complaint, shown[Clip])}),
            (_PICTURES, {} if _COUNT.search(complaint) else {"max_audio": 0}),  # it may list the types it does know
            (_PICTURES, {"max_images": _allowed(complaint, shown[Picture])}),
            (_CONTENT_LIST, {"max_images": 0, "max_audio": 0}),
        ]
        named = (cure for words, cure in cures if re.search(words, complaint, re.I))
        return {} if _ONE_PROMPTS_FAULT.search(complaint) else self._first_change(prompt, *named)

    def explains(self, prompt: Prompt, complaint: str) -> bool:
        """True if the same request would only fail again."""
        return bool(_ONE_PROMPTS_FAULT.search(complaint) or self.correction(prompt, complaint))

    def guess(self, prompt: Prompt, complaint: str) -> dict[str, Any]:
        """Return the fields to change when a complaint names nothing: no sound, no pictures, the plainest form."""
        plainest = dict.fromkeys(["system_role", "temperature", "tools", "schema", "stream"], False)
        last = {} if TOO_LONG.search(complaint) else plainest
        return self._first_change(prompt, {"max_audio": 0}, {"max_images": 0}, last)

    def _first_change(self, prompt: Prompt, *changes: dict[str, Any]) -> dict[str, Any]:
        """Every change gives something up for good, so no rejected request is sent twice."""
        return next((one for one in changes if replace(self, **one).request(prompt) != self.request(prompt)), {})

    def _shown(self, prompt: Prompt) -> Prompt:
        """All the text, and the media that fit: first those of the latest results, then the prompt's earliest."""
        room: Counter[type] = Counter({Picture: self.max_images, Clip: self.max_audio})

        def fitting(parts: Sequence[Part]) -> Iterator[Part]:
            for part in parts:
                room[type(part)] -= 1
                if isinstance(part, str) or room[type(part)] >= 0:
                    yield part

        results = [replace(result, media=[*fitting(result.media)]) for result in reversed(prompt.results)]
        return replace(prompt, results=results[::-1], parts=[*fitting(prompt.parts)])

    def _messages(self, prompt: Prompt) -> Iterator[dict[str, Any]]:
        if prompt.system and not self.system_role:
            prompt = replace(prompt, system="", parts=[prompt.system + "\n", *prompt.parts])
        if prompt.system:
            yield _message("system", [prompt.system])
        yield _message("user", prompt.parts)
        for number, result in enumerate(prompt.results):
            call_id = result.call.id or f"call{number:05}"  # Mistral's templates want nine letters or digits
            function = {"name": result.call.name, "arguments": json.dumps({**result.call.arguments})}
            call = {"id": call_id, "type": "function", "function": function}
            yield {"role": "assistant", "content": "", "tool_calls": [call]}
            yield {"role": "tool", "content": result.text, "tool_call_id": call_id}
            if result.media:  # a tool's message can hold only text
                yield _message("user", result.media)


def _message(role: str, parts: Sequence[Part]) -> dict[str, Any]:
    """Text alone goes as a plain string, the one form that every server reads."""
    texts = [part for part in parts if isinstance(part, str)]
    content = "\n".join(texts) if len(texts) == len(parts) else [content_part(part) for part in parts]
    return {"role": role, "content": content}


def _response_format(prompt: Prompt) -> dict[str, Any]:
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": prompt.schema}}


def _function(tool: Tool) -> dict[str, Any]:
    """A default is left out: not every server takes null for a number."""
    properties = {
        name: {key: value for key, value in schema.items() if key != "default"}
        for name, schema in tool.parameters.items()
    }
    required = [name for name, schema in tool.parameters.items() if "default" not in schema]
    schema = {"type": "object", "properties": properties, "required": required}
    return {"type": "function", "function": {"name": tool.name, "description": tool.description, "parameters": schema}}


def _count_parts(prompt: Prompt) -> Counter[type]:
    return Counter(map(type, in_plain_text(prompt).parts))


def _allowed(complaint: str, sent: int) -> int:
    """How many media to try next: the number that the server states, else one, else none."""
    if stated := _COUNT.search(complaint):
        allowed = int(stated[1]) if stated[1].isdecimal() else 1
    else:
        allowed = 1 if _TOO_MANY.search(complaint) else 0
    return max(0, min(allowed, sent - 1))
