"""One request through the `openai` package: who gets which key, what is worth a retry, and the reply's pieces."""

import json
import os
import re
import sys
import threading
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import httpx

from omnimem.base.errors import ConfigError, ModelError
from omnimem.base.redaction import guard_http_log, is_variable_name, secrets_in, without_secrets

if TYPE_CHECKING:
    import openai

OPENAI_URL = "https://api.openai.com/v1"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_CONNECT_SECONDS = 10
_RETRIES = 5
_UNCLEAR_RETRIES = 2
_COMPLAINT_CHARACTERS = 400
_LATER = "Try again later, raise `max_wait` or lower `concurrency`."
_INLINE_MEDIA = re.compile(r"[A-Za-z0-9+/]{256,}=*")
_NO_CREDIT = re.compile(r"insufficient[ _](quota|credit|balance)", re.I)
_NO_MODEL = re.compile(r"model_not_found|model \S+ (does not exist|not found)|invalid model|pinned to", re.I)


class Rejection(ModelError):
    """A failure that another form of request may cure."""

    def __init__(self, message: str, complaint: str = "") -> None:
        super().__init__(message)
        self.complaint = complaint


class Busy(ModelError):
    """A failure that waiting may cure."""


@dataclass
class RetryBudget:
    """The seconds that one prompt may still wait between retries, and whether anyone still wants its reply."""

    seconds: float
    abandoned: threading.Event


class Connection:
    """A server and a model on it. Nothing is imported or opened, and no key is read, before the first request.

    Without `api_key_env`, OpenAI and the server at $OPENAI_BASE_URL get $OPENAI_API_KEY, and any other no key.
    """

    def __init__(self, model: str, base_url: str | None, api_key_env: str | None, timeout: float) -> None:
        usual = os.environ.get("OPENAI_BASE_URL") or OPENAI_URL
        base = _parse_url(usual if base_url is None else base_url)
        self.is_openai = _origin(base) == _origin(httpx.URL(OPENAI_URL))
        if api_key_env is None:
            api_key_env = "OPENAI_API_KEY" if self.is_openai or _is_at(base, usual) else ""
        self.address = str(base.copy_with(query=None)).rstrip("/")
        self._url = base.copy_with(path=base.path.rstrip("/") + "/chat/completions")
        self._model, self._api_key_env, self._timeout = model, api_key_env, timeout
        self._key_source = "an environment variable whose name you give as `api_key_env`"
        if is_variable_name(api_key_env):  # anything else may be the key itself
            self._key_source = f"the environment variable {api_key_env}"
        self._client: openai.OpenAI | None = None
        self._lock = threading.Lock()

    def post(
        self, request: dict[str, Any], budget: RetryBudget, is_explained: Callable[[str], bool]
    ) -> Generator[Any, None, None]:
        """Return a streamed reply's events, or a whole reply as one. A 500 that `is_explained` is not retried."""
        import openai

        if budget.abandoned.is_set():
            raise CancelledError
        client = self._open().with_options(on_retry=partial(self._before_retry, budget, is_explained))
        content = json.dumps({"model": self._model, **request}).encode()
        try:
            stream_cls = openai.Stream[object]
            stream = client.post(str(self._url), cast_to=object, content=content, stream=True, stream_cls=stream_cls)
        except CancelledError as stop:
            raise self._failure(stop.__context__) from None  # the package's own errors may quote the key
        except openai.APIError as error:
            raise self._failure(error.__cause__ or error) from None
        return self._events(stream, budget)

    def _events(self, stream: "openai.Stream[object]", budget: RetryBudget) -> Generator[Any, None, None]:
        """The package retries nothing once a reply has begun: one that breaks off raises `ConnectionError`."""
        import openai

        try:
            with stream:
                streamed = "event-stream" in stream.response.headers.get("Content-Type", "")
                for event in stream if streamed else [json.loads(stream.response.read())]:
                    if budget.abandoned.is_set():
                        raise CancelledError
                    if isinstance(event, dict) and event.get("error"):
                        raise self._rejection(event)
                    yield event
        except (openai.APIConnectionError, httpx.RequestError) as error:
            failure = self._failure(error.__cause__ if isinstance(error, openai.APIError) else error)
            raise (ConnectionError("the reply broke off") if isinstance(failure, Busy) else failure) from None
        except openai.APIError as error:
            raise self._rejection(error.body) from None

    def close(self) -> None:
        with self._lock:
            if self._client is not None:
                self._client.close()
                self._client = None

    def _open(self) -> "openai.OpenAI":
        import openai

        with self._lock:
            if self._client is None:
                guard_http_log()
                http: Any = httpx.Client(
                    timeout=httpx.Timeout(self._timeout, connect=min(self._timeout, _CONNECT_SECONDS)),
                    follow_redirects=False,  # neither the key nor the prompt goes to an address that nobody configured
                    limits=httpx.Limits(max_connections=None),
                    trust_env=self._url.host not in _LOOPBACK,  # a proxy cannot reach our loopback
                    event_hooks={"request": [self._set_headers], "response": [_read_error_body]},
                )
                self._client = openai.OpenAI(api_key="-", base_url=self.address, http_client=http, max_retries=_RETRIES)
            return self._client

    def _set_headers(self, request: httpx.Request) -> None:
        """Replace all of the package's headers, since it fills them from the environment whatever the server."""
        key = self._key()
        if self.is_openai and not key:
            raise ModelError(f"OpenAI needs an API key. Set {self._key_source}, or set `base_url` to a local server.")
        if not (key.isascii() and key.isprintable()):
            raise ModelError(f"The API key holds characters that no key has. Correct {self._key_source}.")
        headers = {"Content-Type": "application/json", "User-Agent": "omnimem"}
        headers |= {"Authorization": f"Bearer {key}"} if key else {}
        request.headers = httpx.Request("POST", request.url, headers=headers, content=request.content).headers

    def _key(self) -> str:
        return os.environ.get(self._api_key_env, "").strip()

    def _before_retry(
        self, budget: RetryBudget, is_explained: Callable[[str], bool], retry: "openai.RetryEvent"
    ) -> None:
        """Cancel a retry that cannot help, or that would wait too long. The package is handling the failure now."""
        failure = self._failure(sys.exception())
        worthwhile = isinstance(failure, Busy)
        if isinstance(failure, Rejection) and retry.status_code == 500:
            worthwhile = retry.attempt <= _UNCLEAR_RETRIES and not is_explained(failure.complaint)
        if not worthwhile or retry.planned_delay > budget.seconds or budget.abandoned.is_set():
            raise CancelledError
        budget.seconds -= retry.planned_delay

    def _failure(self, error: BaseException | None) -> ModelError:
        """Put a failed request into our words, with the remedy."""
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            return ModelError(f"Cannot connect to {self.address}: {error}. Start the server, or correct `base_url`.")
        if isinstance(error, httpx.TimeoutException):
            return ModelError(
                f"{self.address} was silent for {self._timeout:g} s. Raise `timeout` or lower `concurrency`."
            )
        if (response := getattr(error, "response", None)) is None:
            return Busy(f"The connection to {self.address} broke ({type(error).__name__}). {_LATER}")
        status = response.status_code
        if status == 401:  # its body is left out, because servers quote parts of the key there
            cause = "did not accept the API key" if self._key() else "needs an API key"
            return ModelError(f"{self.address} {cause} (401). Set {self._key_source} to a valid key.")
        try:
            rejection = self._rejection(response.json(), status)
        except ValueError:
            rejection = self._rejection(response.text or response.reason_phrase, status)
        if remedy := self._remedy(status, rejection.complaint):
            return ModelError(f"{rejection}. {remedy}")
        if status == 413 or "request too large" in rejection.complaint.lower():
            return Rejection(str(rejection), "too large")
        if status in (408, 409, 429) or status > 501 or (status == 500 and "Retry-After" in response.headers):
            return Busy(f"{rejection}. {_LATER}")
        return rejection

    def _rejection(self, body: object, status: object = "an error") -> Rejection:
        complaint = without_secrets(_complaint(body) or str(body), [self._key(), *secrets_in(str(self._url))])
        complaint = " ".join(_INLINE_MEDIA.sub("...", complaint).split())[:_COMPLAINT_CHARACTERS].rstrip(".")
        return Rejection(f"{self.address} answered with {status}: {complaint}", complaint)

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


def _read_error_body(response: httpx.Response) -> None:
    """The package closes a failed response unread when it means to retry."""
    if not response.is_success:
        response.read()


def _complaint(body: object) -> str:
    """A server's reason for failing, without the request that some echo beside it."""
    if isinstance(body, dict):
        body = [body.get(name) for name in ("error", "detail", "message", "msg", "loc", "param", "code")]
    if isinstance(body, list):
        return "; ".join(filter(None, map(_complaint, body)))
    return body if isinstance(body, str) else ""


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
