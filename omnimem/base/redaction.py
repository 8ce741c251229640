"""Keys belong in environment variables. Those that were put in a config or a URL are kept out of what we write."""

import logging
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

_HIDDEN = "REDACTED"
_NAME = r"(?:[\w-]*[_-])?(?:(?:api)?key|token|secret|password|sig|signature|auth|authorization)"
_IN_URL = re.compile(rf"(?<=://)[^/?#]*(?=@)|(?P<parameter>[?&]{_NAME}=)(?P<value>[^&#]*)", re.IGNORECASE)


def redacted(value: Any, name: str = "") -> Any:
    """Settings as they may be recorded."""
    if isinstance(value, Mapping):
        return {key: redacted(inner, str(key)) for key, inner in value.items()}
    if not isinstance(value, str):
        return value
    is_misplaced_key = name == "api_key_env" and not (is_variable_name(value) or value in os.environ or not value)
    if is_misplaced_key or re.fullmatch(_NAME, name, re.IGNORECASE):
        return _HIDDEN
    return _IN_URL.sub(lambda found: (found["parameter"] or "") + _HIDDEN, value) if "://" in value else value


def secrets_in(url: str) -> list[str]:
    return [found["value"] for found in _IN_URL.finditer(url) if found["value"]]


def without_secrets(text: str, secrets: Iterable[str]) -> str:
    """Hide keys. A short placeholder, as local servers take, must not eat into other words."""
    for secret in filter(None, secrets):
        text = re.sub(re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)", "[key]", text)
    return text


def is_variable_name(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Z_][A-Z0-9_]*", text))


def guard_http_log() -> None:
    """httpx logs the address of every request."""
    logging.getLogger("httpx").addFilter(_redact_record)


def _redact_record(record: logging.LogRecord) -> bool:
    if isinstance(record.args, tuple):
        record.args = tuple(redacted(str(one)) if "://" in str(one) else one for one in record.args)
    return True
