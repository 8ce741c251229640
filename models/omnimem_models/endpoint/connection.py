"""One HTTP request: the address, the key, and what each kind of failure means."""

import json
import os
import re
import threading
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal

import httpx

from omnimem.errors import ConfigError, ModelError
from omnimem.redaction import guard_http_log, is_variable_name, secrets_in
from omnimem_models.endpoint.replies import Completion, read_complaint, read_completion
from omnimem_models.endpoint.retries import retry_after_seconds

OPENAI_URL = "https://api.openai.com/v1"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_CONNECT_SECONDS = 10
_COMPLAINT_CHARACTERS = 400
_NO_CREDIT = re.compile(r"insufficient[ _](quota|credit|balance)", re.I)
_RAN_OUT = re.compile(r"output limit was reached", re.I)  # OpenAI, when reasoning has used up a small limit
_NO_MODEL = re.compile(r"model_not_found|model \S+ (does not exist|not found)|invalid model|pinned to", re.I)


@dataclass(frozen=True)
class Failure:
    """A failure that waiting (`busy`), another form of request (`rejected`) or either may cure."""

    kind: Literal["busy", "rejected", "unclear"]
    summary: str
    complaint: str = ""
    retry_after: float | None = None


class Connection:
    """A server and a model on it. Nothing is opened, and no key is read, before the first request.

    Without `api_key_env`, OpenAI and the server at $OPENAI_BASE_URL get $OPENAI_API_KEY, and any other no key.
    """

    def __init__(self, model: str, base_url: str | None, api_key_env: str | None, timeout: float) -> None:
        usual = os.environ.get("OPENAI_BASE_URL") or OPENAI_URL
        base, openai = _parse_url(usual if base_url is None else base_url), httpx.URL(OPENAI_URL)
        self.is_openai = _origin(base) == _origin(openai)
        if api_key_env is None:
            api_key_env = "OPENAI_API_KEY" if self.is_openai or _is_at(base, usual) else ""
        self.address = str(base.copy_with(query=None)).rstrip("/")
        self._url = base.copy_with(path=base.path.rstrip("/") + "/chat/completions")
        self._model = model
        self._api_key_env = api_key_env
        self._timeout = timeout
        self._client: httpx.Client | None = None
        self._lock = threading.Lock()
        guard_http_log()

    def post(self, request: dict[str, Any]) -> Completion | Failure:
        """Send one request. Raise if no retry and no other request could succeed."""
        key = self._key()
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        body = json.dumps({"model": self._model, **request})
        try:
            response = self._open().post(self._url, content=body, headers=headers)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise ModelError(
                f"Cannot connect to {self.address}: {error}. Start the server, or correct `base_url`."
            ) from error
        except httpx.TimeoutException as error:
            raise ModelError(
                f"{self.address} did not reply within {self._timeout:g} s. Raise `timeout` or lower `concurrency`."
            ) from error
        except httpx.RequestError as error:
            return Failure("busy", f"The connection to {self.address} broke ({type(error).__name__})")
        if response.is_success and (completion := read_completion(response)):
            return completion
        if response.status_code == 400 and _RAN_OUT.search(read_complaint(response)):
            return Completion("", cut_off=True, reasoned=True, declined=False, prompt_tokens=0)
        return self._failure(response, key)

    def close(self) -> None:
        with self._lock:
            if self._client is not None:
                self._client.close()
                self._client = None

    def _open(self) -> httpx.Client:
        with self._lock:
            if self._client is None:
                self._client = httpx.Client(
                    timeout=httpx.Timeout(self._timeout, connect=min(self._timeout, _CONNECT_SECONDS)),
                    follow_redirects=False,  # neither the key nor the prompt goes to an address that nobody configured
                    limits=httpx.Limits(max_connections=None),
                    trust_env=self._url.host not in _LOOPBACK,  # a proxy cannot reach our loopback
                )
            return self._client

    def _key(self) -> str:
        key = os.environ.get(self._api_key_env, "").strip()
        if self.is_openai and not key:
            raise ModelError(f"OpenAI needs an API key. Set {self._key_source}, or set `base_url` to a local server.")
        if not (key.isascii() and key.isprintable()):
            raise ModelError(f"The API key holds characters that no key has. Correct {self._key_source}.")
        return key

    @property
    def _key_source(self) -> str:
        """Name the variable, unless what stands in its place may be the key itself."""
        if is_variable_name(self._api_key_env):
            return f"the environment variable {self._api_key_env}"
        return "an environment variable whose name you give as `api_key_env`"

    def _failure(self, response: httpx.Response, key: str) -> Failure:
        status = response.status_code
        if status == 401:  # its body is left out, because servers quote parts of the key there
            cause = "did not accept the API key" if key else "needs an API key"
            raise ModelError(f"{self.address} {cause} (401). Set {self._key_source} to a valid key.")
        complaint = reduce(_redact, [key, *secrets_in(str(self._url))], read_complaint(response))
        complaint = complaint[:_COMPLAINT_CHARACTERS].rstrip(".")
        complaint = complaint or response.reason_phrase
        what = "no chat completion" if response.is_success else str(status)
        summary = f"{self.address} answered with {what}: {complaint}"
        if remedy := self._remedy(status, complaint):
            raise ModelError(f"{summary}. {remedy}")
        retry_after = retry_after_seconds(response.headers.get("Retry-After"), response.headers.get("Date"))
        if status == 413 or (status == 429 and "request too large" in complaint.lower()):
            return Failure("rejected", summary, f"too large: {complaint}")
        if status in (408, 409, 425, 429) or status > 501 or (status == 500 and retry_after is not None):
            return Failure("busy", summary, complaint, retry_after)
        return Failure("unclear" if status == 500 or response.is_success else "rejected", summary, complaint)

    def _remedy(self, status: int, complaint: str) -> str | None:
        """What the user must do, for failures that nothing else cures."""
        if status == 402 or _NO_CREDIT.search(complaint):
            return "Add credit to the account."
        if status == 403:
            return f"Set {self._key_source} to a key that may use {self._model}."
        if status in (404, 405) or 300 <= status < 400 or _NO_MODEL.search(complaint):
            return (
                f"Check that the server offers the model {self._model}, and that `base_url` is right: "
                "it usually ends in /v1."
            )
        return None


def _parse_url(text: str) -> httpx.URL:
    """Errors do not repeat the address, which may hold a password."""
    problem = "`base_url` or OPENAI_BASE_URL is not an address like http://localhost:8000/v1."
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL as error:
        raise ConfigError(problem) from error
    if url.scheme not in ("http", "https") or not url.host:
        raise ConfigError(problem)
    if url.userinfo:
        raise ConfigError("`base_url` must hold no password. Put the key into the variable `api_key_env` names.")
    return url


def _is_at(url: httpx.URL, address: str) -> bool:
    """The path counts too, since one host may pass each path on to another party."""
    try:
        other = httpx.URL(address.strip())
    except httpx.InvalidURL:
        return False
    return _origin(url) == _origin(other) and url.path.rstrip("/") == other.path.rstrip("/")


def _origin(url: httpx.URL) -> tuple[str, str, int]:
    return url.scheme, url.host, url.port or (443 if url.scheme == "https" else 80)


def _redact(text: str, key: str) -> str:
    """Hide a key. A short placeholder, as local servers take, must not eat into other words."""
    pattern = re.escape(key) if len(key) >= 8 else rf"(?<!\w){re.escape(key)}(?!\w)"
    return re.sub(pattern, "[key]", text) if key else text
