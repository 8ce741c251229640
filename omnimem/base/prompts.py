"""Text on its way to a model and back: quoting, token budgets, content parts, and the code in a reply."""

import json
import re
from base64 import b64encode
from typing import Any

from omnimem.protocols import Part, Picture, Prompt

REFUSAL = "unanswerable"
_CODE = re.compile(
    r"^[ \t]*(?P<fence>```+|~~~+)[^`\n]*\n[\s\S]*?^[ \t]*(?P=fence)|(?<!`)(?P<ticks>`+)(?!`).+?(?<!`)(?P=ticks)(?!`)",
    re.MULTILINE,
)
_BYTES_PER_TOKEN = 3  # cautious for English, and about right for digits and other scripts


def content_part(part: Part) -> dict[str, Any]:
    """Return one entry of a chat message's `content`, with media inlined."""
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if isinstance(part, Picture):
        url = "data:image/jpeg;base64," + b64encode(part.jpeg).decode()
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "input_audio", "input_audio": {"data": b64encode(part.wav).decode(), "format": "wav"}}


def reading_prompt(text: str, question: str, max_tokens: int) -> Prompt:
    """The reader is kept from declining, and says how likely it was to."""
    asked = f'Read this and answer the question. If the question is {REFUSAL}, say "{REFUSAL}".\n\n{text}\n\n{question}'
    return Prompt([asked], max_tokens=max_tokens, refusal=REFUSAL)


def code_hidden(text: str) -> str:
    """Return the text, at the same length, with each fenced block and each span of code turned into backticks."""
    return _CODE.sub(lambda code: "`" * len(code[0]), text)


def object_of(**properties: Any) -> dict[str, Any]:
    """Return the JSON schema of an object with exactly these properties."""
    return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}


def object_in(reply: str) -> dict[str, Any] | None:
    """Return the JSON object that a reply begins, after any other words. None if there is none."""
    try:
        found, _ = json.JSONDecoder().raw_decode(reply[max(0, reply.find("{")) :])
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def count_tokens(text: str) -> int:
    return -(-len(text.encode()) // _BYTES_PER_TOKEN)


def shorten(text: str, tokens: int) -> str:
    if count_tokens(text) <= tokens:
        return text
    return text.encode()[: max(0, tokens - 1) * _BYTES_PER_TOKEN].decode(errors="ignore") + "…"


def quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
