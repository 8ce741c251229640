"""The `openai` chat back end."""

import logging
import math
import re
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from typing import Literal, get_args

from omnimem.errors import ConfigError, ModelError
from omnimem.protocols import Prompt, Reply
from omnimem_models.endpoint.connection import Connection
from omnimem_models.endpoint.dialect import Dialect
from omnimem_models.endpoint.negotiation import Negotiator
from omnimem_models.endpoint.replies import Completion
from omnimem_models.endpoint.retries import Embargo, Patience

TokenLimitName = Literal["auto", "max_tokens", "max_completion_tokens"]

_REASONING_HEADROOM_TOKENS = 4096
_LIMIT_GROWTH = 4
_AT_LEAST_A_TOKEN = re.compile(r"\d{1,3}|[^\s\d]{1,10}")
_PLAUSIBLE_SHARE = 0.8
_SMALLEST_CHECKED_TOKENS = 200

log = logging.getLogger("omnimem")


class EndpointChat:
    """A chat model behind OpenAI, vLLM, Ollama, llama.cpp or the like. docs/endpoints.md lists the options.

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
        self._embargo = Embargo()
        self._connection = Connection(model, base_url, api_key_env, timeout)
        usual_name = "max_completion_tokens" if self._connection.is_openai else "max_tokens"
        dialect = Dialect(
            token_limit_name=usual_name if token_limit_name == "auto" else token_limit_name,
            may_rename_limit=token_limit_name == "auto",
            max_images=max_images,
            max_audio=max_audio,
            reasoning_tokens=reasoning_tokens,
        )
        self._negotiator = Negotiator(self._connection, dialect)

    def complete(self, prompts: Sequence[Prompt]) -> list[Reply]:
        """Return a reply to each prompt, in order. The first failure ends the whole batch."""
        abandoned = threading.Event()
        if len(prompts) <= 1 or self._concurrency == 1:
            return [self._reply(prompt, abandoned) for prompt in prompts]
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
        patience = Patience(self._max_wait, self._embargo, abandoned)
        completion, dialect = self._negotiator.send(prompt, self._negotiator.dialect, patience)
        if _is_unfinished(completion, prompt):
            completion, dialect = self._retry_with_room(prompt, completion, dialect, patience)
        if completion.declined:
            raise ModelError(f"{self.model} declined to answer. Reword the request, or choose another model.")
        if not completion.text:
            raise ModelError(
                f"{self.model} returned an empty answer. Turn its reasoning off on the server, "
                "check the server's chat template, or choose another model."
            )
        self._check_usage(prompt, completion.prompt_tokens)
        return Reply(completion.text, notes=dialect.notes(prompt))

    def _retry_with_room(
        self, prompt: Prompt, first: Completion, dialect: Dialect, patience: Patience
    ) -> tuple[Completion, Dialect]:
        """Ask once more with a larger limit, and keep that limit for a model that reasons."""
        reasons = first.reasoned or not first.text
        limit = dialect.token_limit(prompt)
        extra = _REASONING_HEADROOM_TOKENS if reasons else limit * (_LIMIT_GROWTH - 1)
        roomier = replace(dialect, reasoning_tokens=dialect.reasoning_tokens + extra)
        try:
            completion, used = self._negotiator.send(prompt, roomier, patience)
        except ModelError as error:
            raise ModelError(
                f"The reply of {self.model} was cut off at {limit} tokens, and the retry failed: {error}"
            ) from error
        if _is_unfinished(completion, prompt):
            raise ModelError(
                f"The reply of {self.model} was cut off at {limit + extra} tokens. Raise `reasoning_tokens`, "
                "turn its reasoning off on the server, or give the server a larger context."
            )
        if reasons:
            self._negotiator.remember(dialect, roomier)
        return completion, used

    def _check_usage(self, prompt: Prompt, reported_tokens: int) -> None:
        """Some servers cut a prompt down to their context, and only the token count shows it."""
        texts = [prompt.system, *(part for part in prompt.parts if isinstance(part, str))]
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


def _is_unfinished(completion: Completion, prompt: Prompt) -> bool:
    """Of a choice, the first word is all that counts."""
    first_word = re.split(r"\W", completion.text.casefold(), maxsplit=1)[0]
    return completion.cut_off and first_word not in prompt.choices


def _require(minimum: float, **options: float) -> None:
    for name, value in options.items():
        if not minimum <= value < math.inf:
            raise ConfigError(f"`{name}` must be a finite number, at least {minimum:g}, not {value}.")
