"""A chat model as the judge of answers and of what was retrieved."""

import json
import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from omnimem import ModelError
from omnimem.protocols import ChatModel, Prompt
from omnimem.runtime.plugins import load_backend
from omnimem_eval import rubrics

Verdict = TypeVar("Verdict")

ATTEMPTS = 5
DEFAULT_MODEL = "glm-5.2"
DEFAULT_BASE_URL = "http://localhost:8000/v1"

_TIMEOUT_SECONDS = 60.0
_REPLY_TOKENS = 1024
_OUTAGE_ERRORS = 5 * ATTEMPTS
_FENCE = re.compile(r"\A\s*```\w*|```\s*\Z")


class NoVerdictError(Exception):
    """Every attempt at one judgment failed. The question is left out of that measure."""


def judge_name(model: str | None = None) -> str:
    """The name of the model that `judge_model` would ask."""
    return model or os.environ.get("JUDGE_MODEL") or DEFAULT_MODEL


def judge_url(base_url: str | None = None) -> str | None:
    """The address that was given, or else the one in OmniMemBench's variables."""
    return base_url or os.environ.get("JUDGE_API_BASE") or os.environ.get("LLM_API_BASE")


def judge_model(model: str | None = None, base_url: str | None = None) -> ChatModel:
    """The client of an OpenAI-compatible judge. $LLM_API_KEY stands in for $JUDGE_API_KEY only at its own server."""
    address, shared = judge_url(base_url) or DEFAULT_BASE_URL, os.environ.get("LLM_API_BASE") or DEFAULT_BASE_URL
    keys = ["JUDGE_API_KEY", "LLM_API_KEY"] if address.rstrip("/") == shared.rstrip("/") else []
    key = next(filter(os.environ.get, keys), "JUDGE_API_KEY")
    backend: Callable[..., ChatModel] = load_backend("chat", "openai")
    return backend(judge_name(model), base_url=address, api_key_env=key, timeout=_TIMEOUT_SECONDS)


class Judge:
    """Each judgment raises `NoVerdictError` after five failed attempts. Threads may share an instance.

    When five judgments' worth of requests fail in a row, the model is taken to be down: `ModelError`.
    """

    def __init__(self, model: ChatModel) -> None:
        self.model = model
        self._errors_in_a_row = 0
        self._lock = threading.Lock()

    def grade(self, question: str, reference: str, answer: str) -> float:
        """Return 0, 0.5 or 1."""
        material = {"question": question, "reference": reference, "answer": answer}
        return self._ask(rubrics.GRADE, material, _read_grade)

    def find_nuggets(self, question: str, answer: str, nuggets: Mapping[str, str]) -> dict[str, bool]:
        """Return, by id, whether the answer states each fact."""
        material = {"question": question, "answer": answer, "facts": dict(nuggets)}
        return self._ask(rubrics.NUGGETS, material, lambda reply: _read_nuggets(reply, list(nuggets)))

    def compare(self, question: str, clues: Sequence[str], entries: Sequence[str]) -> tuple[list[bool], list[bool]]:
        """Return whether each clue is covered, and whether each entry is relevant."""

        def read(reply: str) -> tuple[list[bool], list[bool]]:
            verdict = _braced(reply)
            return _labels(verdict, "clue_coverage", len(clues)), _labels(verdict, "entry_relevance", len(entries))

        material = {"question": question, "clues": dict(enumerate(clues, 1)), "entries": dict(enumerate(entries, 1))}
        return self._ask(rubrics.RETRIEVAL.format(clues=len(clues), entries=len(entries)), material, read)

    def passes(self, rule: str, question: str, reference: str, answer: str) -> bool:
        """Return whether the answer meets one of the yes-or-no rules in `rubrics`."""
        material = {"question": question, "reference": reference, "answer": answer}
        return self._ask(rubrics.YES_OR_NO.format(rule=rule), material, lambda reply: "yes" in reply.lower())

    def _ask(self, rubric: str, material: Mapping[str, Any], read: Callable[[str], Verdict]) -> Verdict:
        """A retry's prompt is unlike every earlier one, so that no cache repeats a bad reply."""
        quoted = json.dumps(material, ensure_ascii=False, indent=1)
        problem = ""
        for attempt in range(1, ATTEMPTS + 1):
            reminder = rubrics.RETRY.format(attempt=attempt) if attempt > 1 else ""
            try:
                reply = self.model.complete([Prompt([quoted], rubric + reminder, _REPLY_TOKENS)])[0].text
            except ModelError as error:
                self._count_error(error)
                problem = str(error)
                continue
            self._errors_in_a_row = 0
            try:
                return read(reply)
            except ValueError as error:
                problem = f"{error}, in the reply {reply!r:.200}"
        raise NoVerdictError(f"No verdict in {ATTEMPTS} attempts. The last: {problem}")

    def _count_error(self, error: ModelError) -> None:
        with self._lock:
            self._errors_in_a_row += 1
            if self._errors_in_a_row >= _OUTAGE_ERRORS:
                raise ModelError(
                    f"The judge failed {_OUTAGE_ERRORS} times in a row. {error} "
                    "It is chosen by JUDGE_MODEL, JUDGE_API_BASE and JUDGE_API_KEY."
                ) from error


def _read_grade(reply: str) -> float:
    score = _braced(reply).get("score")
    if isinstance(score, bool) or score not in (0, 0.5, 1):
        raise ValueError("'score' is not the number 0, 0.5 or 1")
    return float(score)


def _read_nuggets(reply: str, ids: Sequence[str]) -> dict[str, bool]:
    verdict = _object(_FENCE.sub("", reply))
    if verdict.keys() != set(ids):
        raise ValueError(f"the keys are not {', '.join(ids)}")
    return {name: _label(verdict[name]) for name in ids}


def _labels(verdict: Mapping[str, Any], key: str, count: int) -> list[bool]:
    labels = verdict.get(key)
    if not isinstance(labels, list) or len(labels) != count:
        raise ValueError(f"'{key}' is not a list of {count}")
    return [_label(label) for label in labels]


def _label(value: object) -> bool:
    if value not in (0, 1):
        raise ValueError("a label is not true, false, 0 or 1")
    return bool(value)


def _braced(reply: str) -> dict[str, Any]:
    return _object(reply[reply.find("{") : reply.rfind("}") + 1])


def _object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError("there is no valid JSON object") from error
    if not isinstance(value, dict):
        raise ValueError("the JSON is not an object")
    return value
