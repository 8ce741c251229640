"""The `openai` chat back end."""

import json
import logging
import math
import re
import threading
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, get_args

from omnimem.base.errors import ConfigError, ModelError
from omnimem.base.stopping import stop_event
from omnimem.protocols import Call, Prompt, Reply
from omnimem_models.chat_text import json_arguments, strip_reasoning, with_calls
from omnimem_models.endpoint.connection import Connection, Rejection, RetryBudget
from omnimem_models.endpoint.dialect import TOO_LONG, Dialect

TokenLimitName = Literal["auto", "max_tokens", "max_completion_tokens"]

_REASONING_HEADROOM_TOKENS = 4096
_LIMIT_GROWTH = 4
_BROKEN_REPLIES = 3
_RAN_OUT = "output limit was reached"  # OpenAI's 400, when reasoning has used up a small limit
_AT_LEAST_A_TOKEN = re.compile(r"\d{1,3}|[^\s\d]{1,10}")
_PLAUSIBLE_SHARE = 0.8
_SMALLEST_CHECKED_TOKENS = 200

log = logging.getLogger("omnimem")


@dataclass
class _Completion:
    """A reply, gathered from the events of a stream or from one whole response."""

    written: str = ""
    finish_reason: str = ""
    reasoned: bool = False
    declined: bool = False
    prompt_tokens: int = 0
    pieces_of_calls: dict[object, dict[str, str]] = field(default_factory=lambda: defaultdict(lambda: defaultdict(str)))

    def add(self, event: Any) -> None:
        usage = event.get("usage") or {}
        if isinstance(usage.get("prompt_tokens"), int):
            self.prompt_tokens = usage["prompt_tokens"]
        self.reasoned |= bool((usage.get("completion_tokens_details") or {}).get("reasoning_tokens"))
        for choice in event.get("choices") or []:
            message = choice.get("delta") or choice.get("message") or {}
            content = message.get("content") or ""
            if isinstance(content, list):
                content = "".join(part["text"] for part in content if part["type"] == "text")
            self.written += content
            self.finish_reason = choice.get("finish_reason") or ("stop" if "message" in choice else self.finish_reason)
            self.reasoned |= bool(message.get("reasoning_content") or message.get("reasoning"))
            self.declined |= bool(message.get("refusal")) or self.finish_reason == "content_filter"
            for position, piece in enumerate(message.get("tool_calls") or []):
                call = self.pieces_of_calls[piece.get("index", piece.get("id") or position)]
                function = piece.get("function") or {}
                arguments = function.get("arguments") or ""
                call["id"] = call["id"] or piece.get("id") or ""
                call["name"] = call["name"] or function.get("name") or ""
                call["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)

    @property
    def text(self) -> str:
        return strip_reasoning(self.written)

    @property
    def calls(self) -> tuple[Call, ...]:
        return tuple(
            Call(one["name"], json_arguments(one["arguments"]), one["id"]) for one in self.pieces_of_calls.values()
        )

    def is_cut_off(self, prompt: Prompt) -> bool:
        """Of a choice, the first word is all that counts."""
        first_word = re.split(r"\W", self.text.casefold(), maxsplit=1)[0]
        return self.finish_reason == "length" and first_word not in prompt.choices


class EndpointChat:
    """A chat model behind OpenAI, vLLM, Ollama, llama.cpp or the like. docs/configuration.md lists the options.

    `revision` and `device` are the server's business and are ignored. Threads may share an instance.
    """

    def __init__(
        self,
        model: str,
        revision: str | None = None,
        device: str = "auto",
        base_url: str | None = None,
        api_key_env: str | None = None,
        max_images: int = 8,
        max_audio: int = 0,
        token_limit_name: TokenLimitName = "auto",
        reasoning_tokens: int = 0,
        timeout: float = 120.0,
        concurrency: int = 4,
        max_wait: float = 60.0,
    ) -> None:
        if token_limit_name not in get_args(TokenLimitName):
            names = ", ".join(get_args(TokenLimitName))
            raise ConfigError(f"`token_limit_name` must be one of {names}, not {token_limit_name!r}.")
        _require(0, max_images=max_images, max_audio=max_audio, reasoning_tokens=reasoning_tokens)
        _require(0, max_wait=max_wait)
        _require(0.001, timeout=timeout)
        _require(1, concurrency=concurrency)
        self.model = model
        self._concurrency = concurrency
        self._max_wait = max_wait
        self._connection = Connection(model, base_url, api_key_env, timeout)
        either = ("max_tokens", "max_completion_tokens")[:: -1 if self._connection.is_openai else 1]
        limit_names = either if token_limit_name == "auto" else (token_limit_name,)
        self._dialect = Dialect(limit_names, max_images, max_audio, reasoning_tokens)
        self._lock = threading.Lock()

    def complete(self, prompts: Sequence[Prompt]) -> list[Reply]:
        """Return a reply to each prompt, in order. The first failure ends the whole batch."""
        if len(prompts) <= 1 or self._concurrency == 1:
            return [self._reply(prompt, stop_event()) for prompt in prompts]
        abandoned = threading.Event()
        pool = ThreadPoolExecutor(self._concurrency, thread_name_prefix="omnimem-endpoint")
        try:
            futures = [pool.submit(self._reply, prompt, abandoned) for prompt in prompts]
            for future in as_completed(futures):
                future.result()
            return [future.result() for future in futures]
        finally:
            abandoned.set()
            pool.shutdown(wait=False, cancel_futures=True)

    def close(self) -> None:
        """Close the connections. A later call opens new ones."""
        self._connection.close()

    def _reply(self, prompt: Prompt, abandoned: threading.Event) -> Reply:
        budget = RetryBudget(self._max_wait, abandoned)
        completion, dialect = self._negotiate(prompt, self._dialect, budget)
        if completion.is_cut_off(prompt):
            completion, dialect = self._retry_with_room(prompt, completion, dialect, budget)
        if completion.declined:
            raise ModelError(f"{self.model} declined to answer. Reword the request, or choose another model.")
        calls = completion.calls if prompt.tools or prompt.results else ()
        if not (completion.text or calls):
            raise ModelError(
                f"{self.model} returned an empty answer. Turn its reasoning off on the server, "
                "check the server's chat template, or choose another model."
            )
        self._check_usage(prompt, completion.prompt_tokens)
        reply = Reply(completion.text, notes=dialect.notes(prompt), calls=calls)
        return reply if calls else with_calls(reply, prompt.tools)

    def _negotiate(self, prompt: Prompt, dialect: Dialect, budget: RetryBudget) -> tuple[_Completion, Dialect]:
        """Simplify the request until it is accepted. What the server named is then kept, and no guess is."""
        named: dict[str, Any] = {}
        while True:
            try:
                completion = self._send(prompt, dialect, budget)
            except Rejection as rejection:
                if _RAN_OUT in rejection.complaint:
                    return _Completion(finish_reason="length"), dialect
                log.debug("%s.", rejection)
                correction = dialect.correction(prompt, rejection.complaint)
                if not (change := correction or dialect.guess(prompt, rejection.complaint)):
                    raise ModelError(f"{rejection}. {_remedy(rejection.complaint)}") from None
                named |= correction
                dialect = replace(dialect, **change)
            else:
                self._remember(named)
                return completion, dialect

    def _send(self, prompt: Prompt, dialect: Dialect, budget: RetryBudget) -> _Completion:
        is_explained = partial(dialect.explains, prompt)
        for _ in range(_BROKEN_REPLIES):
            completion = _Completion()
            events = self._connection.post(dialect.request(prompt), budget, is_explained)
            try:
                with closing(events):
                    for event in events:
                        completion.add(event)
            except (ConnectionError, ValueError, TypeError, LookupError, AttributeError) as error:
                problem = type(error).__name__  # its message may quote the reply
            else:
                if completion.finish_reason not in ("", "error", "abort"):
                    return completion
                problem = "unfinished"
            log.info("A reply of %s was broken (%s).", self._connection.address, problem)
        raise Rejection(f"{self._connection.address} answered with no chat completion ({problem})")

    def _retry_with_room(
        self, prompt: Prompt, first: _Completion, dialect: Dialect, budget: RetryBudget
    ) -> tuple[_Completion, Dialect]:
        """Ask once more with a larger limit, and keep that limit for a model that reasons."""
        reasons = first.reasoned or first.text != first.written.strip() or not (first.text or first.calls)
        limit = prompt.max_tokens + dialect.reasoning_tokens
        extra = _REASONING_HEADROOM_TOKENS if reasons else limit * (_LIMIT_GROWTH - 1)
        roomier = replace(dialect, reasoning_tokens=dialect.reasoning_tokens + extra)
        try:
            completion, used = self._negotiate(prompt, roomier, budget)
        except ModelError as error:
            raise ModelError(
                f"The reply of {self.model} was cut off at {limit} tokens, and the retry failed: {error}"
            ) from error
        if completion.is_cut_off(prompt):
            raise ModelError(
                f"The reply of {self.model} was cut off at {limit + extra} tokens. Raise `reasoning_tokens`, "
                "turn its reasoning off on the server, or give the server a larger context."
            )
        if reasons:
            self._remember({"reasoning_tokens": roomier.reasoning_tokens})
        return completion, used

    def _remember(self, changes: dict[str, Any]) -> None:
        if changes:
            with self._lock:
                self._dialect = replace(self._dialect, **changes)
            log.info("Requests to %s now use %s.", self._connection.address, changes)

    def _check_usage(self, prompt: Prompt, reported_tokens: int) -> None:
        """Some servers cut a prompt down to their context, and only the token count shows it."""
        texts = [prompt.system, *(part for part in prompt.parts if isinstance(part, str))]
        texts += [result.text for result in prompt.results]
        least = sum(len(_AT_LEAST_A_TOKEN.findall(text)) for text in texts)
        if least >= _SMALLEST_CHECKED_TOKENS and 0 < reported_tokens < least * _PLAUSIBLE_SHARE:
            log.warning(
                "%s read %d tokens of a prompt that has about %d or more, so it probably cut the prompt. "
                "Give the server a larger context (Ollama: OLLAMA_CONTEXT_LENGTH), "
                "or lower `max_tokens` in [answer].",
                self._connection.address,
                reported_tokens,
                least,
            )


def _remedy(complaint: str) -> str:
    if TOO_LONG.search(complaint):
        return "Give the server a larger context, or lower `max_tokens` in [answer] or `reasoning_tokens`."
    return "No simpler request helped. Check `base_url`, `model` and `token_limit_name`, and the server's log."


def _require(minimum: float, **options: float) -> None:
    for name, value in options.items():
        if not minimum <= value < math.inf:
            raise ConfigError(f"`{name}` must be a finite number, at least {minimum:g}, not {value}.")
