"""OpenAI-style chat messages as turns. No message can name a local file."""

import base64
import mimetypes
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote_to_bytes

from omnimem.base.errors import InputError
from omnimem.base.types import Attachment, Turn
from omnimem.sources.parsing import is_url

_UNSPOKEN_ROLES = ("system", "developer", "tool", "function")
_UNSPOKEN_TYPES = (
    *("function_call", "function_call_output", "tool_call", "tool_use", "tool_result"),
    *("reasoning", "thinking", "redacted_thinking", "refusal"),
)
_TEXT_TYPES = ("text", "input_text", "output_text")
_MEDIA_TYPES = (
    *("image_url", "audio_url", "video_url", "file"),
    *("input_image", "input_audio", "input_video", "input_file"),
)
_SOURCE_KEYS = ("url", "image_url", "audio_url", "video_url", "file_url", "data", "file_data")


def to_turn(message: Mapping[str, Any]) -> Turn | None:
    """Return None for instructions, tool traffic and empty messages. The speaker is the `name`, or else the role."""
    role = message.get("role")
    if role in _UNSPOKEN_ROLES or message.get("type") in _UNSPOKEN_TYPES:
        return None
    if not (role and isinstance(role, str)):
        raise InputError('A message needs a role, like {"role": "user", "content": "Kiln day!"}.')
    parts = [*_content(message.get("content")), *_spoken(message.get("audio"))]
    text = "\n".join(part for part in parts if isinstance(part, str) and part)
    media = [part for part in parts if isinstance(part, Attachment)]
    if not (text.strip() or media):
        return None
    given = {key: message.get(key) for key in ("at", "session", "metadata", "id")}
    return Turn(text, media, speaker=message.get("name") or role, **given)


def decode_data(data: str) -> bytes:
    """Return the content of a data URL, or of bare base64."""
    if _is_data_url(data):
        header, _, data = data.partition(",")
        if not header.lower().endswith(";base64"):
            return unquote_to_bytes(data.encode(errors="replace"))
    packed = "".join(data.split())
    try:
        return base64.b64decode(packed + "=" * (-len(packed) % 4), altchars=b"-_", validate=True)
    except ValueError as error:
        raise InputError(
            "Media data must be base64, or a data URL. Encode the file's bytes; a path is not read."
        ) from error


def _content(content: object) -> Iterator[str | Attachment]:
    parts = [] if content is None else [content] if isinstance(content, str) else content
    if not isinstance(parts, list | tuple):
        raise InputError(f"A message's content must be a string or a list of parts, not {type(content).__name__}.")
    for part in parts:
        kind = part.get("type") if isinstance(part, Mapping) else None
        if isinstance(part, str):
            yield part
        elif kind in _TEXT_TYPES:
            if not isinstance(text := part.get("text"), str):
                raise InputError(f"A part of the type {kind!r} needs a string under 'text'.")
            yield text
        elif kind in _MEDIA_TYPES:
            inner = part.get(kind)
            yield _attachment(inner if isinstance(inner, Mapping) else part, str(kind))
        elif kind not in _UNSPOKEN_TYPES:
            raise InputError(f"A part's type is {kind!r:.40}. Use text, image_url, input_audio, video_url or file.")


def _spoken(audio: object) -> Iterator[str | Attachment]:
    """Yield the transcript and the sound of a reply that a model gave aloud."""
    if isinstance(audio, Mapping):
        if isinstance(transcript := audio.get("transcript"), str):
            yield transcript
        if audio.get("data"):
            yield _attachment(audio, "audio")


def _attachment(fields: Mapping[str, Any], kind: str) -> Attachment:
    key = next((key for key in _SOURCE_KEYS if fields.get(key)), "")
    source, name, caption = fields.get(key), fields.get("filename"), fields.get("caption")
    if not isinstance(source, str):
        raise InputError(f"A part of the type {kind!r} needs a URL or data, as a string. A file_id cannot be fetched.")
    if is_url(source):
        return Attachment(source, caption, name)
    if key.endswith("url") and not _is_data_url(source):
        raise InputError(
            f"A part of the type {kind!r} takes a data URL or an http(s) URL, never a local path. "
            "Encode the file, or use Turn(media=[path])."
        )
    noun = kind.removeprefix("input_").removesuffix("_url")
    return Attachment(decode_data(source), caption, name or noun + _suffix(source, fields.get("format")))


def _suffix(source: str, format: object) -> str:
    if _is_data_url(source):
        return mimetypes.guess_extension(source[5:100].partition(";")[0]) or ""
    return f".{format}" if isinstance(format, str) and format.isalnum() else ""


def _is_data_url(source: str) -> bool:
    return source[:5].lower() == "data:"
