"""A chat model as the judge of answers and of what was retrieved."""

import json
import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from omnimem import InputError, ModelError
from omnimem.base.text_files import read_text
from omnimem.protocols import ChatModel, Prompt
from omnimem.runtime.plugins import load_backend
from omnimem_eval import rubrics
from omnimem_eval.calls import digest

Verdict = TypeVar("Verdict")

ATTEMPTS = 5
DEFAULT_MODEL = "glm-5.2"
DEFAULT_BASE_URL = "http://localhost:8000/v1"
SETTINGS = (
    "The judge is set by --judge, --judge-url or JUDGE_API_BASE, JUDGE_API_KEY, --judge-timeout and "
    "--judge-concurrency."
)

_KEPT_CHARACTERS = 400
_REPLY_TOKENS, _TOKENS_PER_LABEL, _REASONED_TOKENS = 24, 8, 256  # a small model may go on talking until its limit
_GRADES = (0, 0.5, 1)
_OUTAGE_ERRORS = 5 * ATTEMPTS
_FENCE = re.compile(r"\A\s*```\w*|```\s*\Z")
_PLACE = re.compile(r"\{\{(\w+)\}\}")
_TEMPLATE_FOLDER = "omnimembench/engine/evaluate"
_TEMPLATES = {
    "llm_judge.txt": {"question", "ground_truth", "model_output"},
    "llm_judge_nugget.txt": {"question", "model_output", "nuggets_list"},
    "llm_judge_retrieval.txt": {"question", "clue_texts", "retrieved_texts"},
}


class NoVerdictError(Exception):
    """Every attempt at one judgment failed. The question is left out of that measure."""


def judge_name(model: str | None = None) -> str:
    """The name of the model that `judge_model` would ask."""
    return model or os.environ.get("JUDGE_MODEL") or DEFAULT_MODEL


def judge_url(base_url: str | None = None) -> str | None:
    """The address that was given, or else the one in OmniMemBench's variables."""
    return base_url or os.environ.get("JUDGE_API_BASE") or os.environ.get("LLM_API_BASE")


def judge_model(model: str | None = None, base_url: str | None = None, timeout: float = 60.0) -> ChatModel:
    """The client of an OpenAI-compatible judge. $LLM_API_KEY stands in for $JUDGE_API_KEY only at its own server."""
    address, shared = judge_url(base_url) or DEFAULT_BASE_URL, os.environ.get("LLM_API_BASE") or DEFAULT_BASE_URL
    keys = ["JUDGE_API_KEY", "LLM_API_KEY"] if address.rstrip("/") == shared.rstrip("/") else []
    key = next(filter(os.environ.get, keys), "JUDGE_API_KEY")
    backend: Callable[..., ChatModel] = load_backend("chat", "openai")
    return backend(judge_name(model), base_url=address, api_key_env=key, timeout=timeout)


def read_templates(folder: Path) -> dict[str, str]:
    """Return OmniMemBench's own prompts, from its clone or from the folder that holds them."""
    templates = {}
    for name, places in _TEMPLATES.items():
        paths = (folder.expanduser() / inner / name for inner in (_TEMPLATE_FOLDER, ""))
        if (path := next(filter(Path.is_file, paths), None)) is None:
            raise InputError(f"{folder} has no {name}. Point --judge-prompts at a clone of OmniMemBench's code.")
        templates[name] = read_text(path)
        if set(_PLACE.findall(templates[name])) != places:
            raise InputError(f"{path} must have the places {', '.join(sorted(places))}. Use that of commit 6c7b844.")
    return templates


class _Outage:
    """When five judgments' worth of requests fail in a row, the model is taken to be down."""

    def __init__(self) -> None:
        self._errors_in_a_row = 0
        self._lock = threading.Lock()

    def end(self) -> None:
        self._errors_in_a_row = 0

    def count(self, error: ModelError) -> None:
        with self._lock:
            self._errors_in_a_row += 1
            if self._errors_in_a_row >= _OUTAGE_ERRORS:
                raise ModelError(f"The judge failed {_OUTAGE_ERRORS} times in a row. {error} {SETTINGS}") from error


@dataclass
class Judge:
    """A judgment raises `NoVerdictError` when its attempts are spent, and `ModelError` when the model is down.

    `templates` take the place of our prompts. `unparsable` collects the replies that were no verdict: a copy made
    with `dataclasses.replace` starts a list of its own.
    """

    model: ChatModel
    templates: Mapping[str, str] = field(default_factory=dict)
    of_retrieval: bool = True
    attempts: int = ATTEMPTS
    outage: _Outage = field(default_factory=_Outage)
    unparsable: list[str] = field(default_factory=list, init=False)

    @property
    def rules(self) -> str:
        """A key that changes with what the judge is asked."""
        ours = [text for name, text in vars(rubrics).items() if name.isupper()]
        return digest(dict(self.templates) or ours, self.of_retrieval)

    def grade(self, question: str, reference: str, answer: str) -> float:
        """Return 0, 0.5 or 1."""
        theirs = self._filled("llm_judge.txt", question=question, ground_truth=reference, model_output=answer)
        ours = _quoted(rubrics.GRADE, rubrics.GRADE_NOW, question=question, reference=reference, answer=answer)
        return self._ask(theirs or _held_to(ours, 1, {"score": {"type": "number", "enum": _GRADES}}), _read_grade)

    def find_nuggets(self, question: str, answer: str, nuggets: Mapping[str, str]) -> dict[str, bool]:
        """Return, by id, whether the answer states each fact."""
        listed = "\n".join(f"  {name}: {content}" for name, content in nuggets.items())
        theirs = self._filled("llm_judge_nugget.txt", question=question, model_output=answer, nuggets_list=listed)
        ours = _quoted(rubrics.NUGGETS, question=question, answer=answer, facts=dict(nuggets))
        ours = _held_to(ours, len(nuggets), {name: {"type": "integer", "enum": (0, 1)} for name in nuggets})
        return self._ask(theirs or ours, lambda reply: _read_nuggets(reply, list(nuggets)))

    def compare(self, question: str, clues: Sequence[str], entries: Sequence[str]) -> tuple[list[bool], list[bool]]:
        """Return whether each clue is covered, and whether each entry is relevant."""

        def read(reply: str) -> tuple[list[bool], list[bool]]:
            verdict = _braced(reply)
            return _labels(verdict, "clue_coverage", len(clues)), _labels(verdict, "entry_relevance", len(entries))

        lists = {"clue_texts": _numbered(clues), "retrieved_texts": _numbered(entries)}
        theirs = self._filled("llm_judge_retrieval.txt", question=question, **lists)
        rubric = rubrics.RETRIEVAL.format(clues=len(clues), entries=len(entries))
        ours = _quoted(rubric, question=question, clues=dict(enumerate(clues, 1)), entries=dict(enumerate(entries, 1)))
        labels = {"clue_coverage": _booleans(len(clues)), "entry_relevance": _booleans(len(entries))}
        return self._ask(theirs or _held_to(ours, len(clues) + len(entries), labels), read)

    def passes(self, rule: str, question: str, reference: str, answer: str) -> bool:
        """Return whether the answer meets one of the yes-or-no rules in `rubrics`."""
        prompt = _quoted(rubrics.YES_OR_NO.format(rule=rule), question=question, reference=reference, answer=answer)
        return self._ask(replace(prompt, choices=("yes", "no")), _read_yes)

    def _filled(self, name: str, **values: str) -> Prompt | None:
        if name not in self.templates:
            return None
        return Prompt([_PLACE.sub(lambda place: values[place[1]], self.templates[name])], max_tokens=_REASONED_TOKENS)

    def _ask(self, first: Prompt, read: Callable[[str], Verdict]) -> Verdict:
        """After a bad reply the prompt says what was wrong. That comes last, so that a server can reuse the rest."""
        prompt, problem = first, ""
        for attempt in range(1, self.attempts + 1):
            try:
                reply = self.model.complete([prompt])[0].text
            except ModelError as error:
                self.outage.count(error)
                problem = f"{error} {SETTINGS}"
                continue
            self.outage.end()
            try:
                return read(reply)
            except ValueError as error:
                self.unparsable.append(reply[:_KEPT_CHARACTERS])
                problem = f"{error}, in the reply {reply!r:.200}."
                prompt = replace(first, parts=[*first.parts, rubrics.RETRY.format(attempt=attempt + 1, problem=error)])
        raise NoVerdictError(f"No verdict in {self.attempts} attempts. The last: {problem}")


def _quoted(rubric: str, *closing: str, **material: object) -> Prompt:
    return Prompt([json.dumps(material, ensure_ascii=False, indent=1), *closing], rubric, _REPLY_TOKENS)


def _held_to(prompt: Prompt, labels: int, properties: Mapping[str, object]) -> Prompt:
    """A server that follows the schema can neither miscount the labels nor write on after them."""
    schema = {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
    return replace(prompt, schema=schema, max_tokens=_REPLY_TOKENS + _TOKENS_PER_LABEL * labels)


def _booleans(count: int) -> dict[str, object]:
    return {"type": "array", "items": {"type": "boolean"}, "minItems": count, "maxItems": count}


def _numbered(texts: Sequence[str]) -> str:
    return "\n".join(f"[{number}] {text}" for number, text in enumerate(texts, start=1))


def _read_yes(reply: str) -> bool:
    """LongMemEval's own script takes any reply without a "yes" for a no, and so would score a garbled one."""
    words = re.findall(r"\w+", reply.lower())
    for word in (*words[:1], *words[-1:]):
        if word in ("yes", "no"):
            return bool(word == "yes")
    raise ValueError("it is neither yes nor no")


def _read_grade(reply: str) -> float:
    score = _braced(reply).get("score")
    if isinstance(score, bool) or score not in _GRADES:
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
