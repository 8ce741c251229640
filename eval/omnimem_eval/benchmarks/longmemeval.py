"""LongMemEval: every question has a history of its own. docs/benchmarks.md defines the measures."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from omnimem import InputError, Turn
from omnimem_eval import metrics, rubrics
from omnimem_eval.benchmarks.parsing import (
    JsonObject,
    Strings,
    checked,
    read_datetime,
    read_json,
    require_present,
    require_unique,
)
from omnimem_eval.files import safe_name, write_results
from omnimem_eval.judges import Judge, NoVerdictError
from omnimem_eval.types import Case, Official, Outcome, Question, Result

OFFICIAL = Official("gpt-4o-2024-08-06", {None: 500})

_RULES = {
    "temporal-reasoning": rubrics.DURATION,
    "knowledge-update": rubrics.UPDATE,
    "single-session-preference": rubrics.PREFERENCE,
}


class _Message(JsonObject):
    role: Annotated[Literal["user", "assistant", "system"], BeforeValidator(lambda role: str(role).strip().lower())]
    content: str = ""
    has_answer: bool = False


class _Named(JsonObject):
    question_id: str


class _Instance(_Named):
    question_type: str
    question: str
    answer: str
    accept: Strings = ()
    question_date: str = ""
    haystack_session_ids: Sequence[str]
    haystack_dates: Sequence[str]
    haystack_sessions: Sequence[Sequence[_Message]]


def cases(data: Path, questions: Sequence[str] = ()) -> list[Case]:
    """One case per question. Its id is the question's position, and its namespace a digest of its history.

    A question's `source` lacks the history, and lists as `user_evidence` the turns that retrieval is scored on.
    """
    data = data.expanduser()
    document = read_json(data)
    present = [entry.question_id for entry in checked(list[_Named], document, str(data))]
    if not present:
        raise InputError(f"{data} has no questions. Point --data at a file like longmemeval_s_cleaned.json.")
    require_unique(present, "question", data)
    require_present(questions, present, "question", data)
    return [
        _case(entry, position, f"{data}, entry {position}")
        for position, (name, entry) in enumerate(zip(present, document, strict=True), start=1)
        if not questions or name in questions
    ]


def is_abstention(question: Question) -> bool:
    return question.id.endswith("_abs")


def score(case: Case, question: Question, outcome: Outcome, k: int) -> dict[str, float]:
    if outcome.error is not None:
        return {}
    scores = _retrieval_scores(case, question, outcome, k)
    if outcome.answer is not None and (accepted := question.source["accept"]):
        scores["string_match"] = float(metrics.matches(outcome.answer, accepted))
    return scores


def _retrieval_scores(case: Case, question: Question, outcome: Outcome, k: int) -> dict[str, float]:
    evidence = question.source["user_evidence"]
    if outcome.retrieved is None or is_abstention(question) or not evidence:
        return {}
    session_of = {str(turn.id): str(turn.session) for turn in case.turns}
    found = outcome.retrieved[:k]
    sessions = [session_of.get(turn, turn) for turn in found]
    by_session = _ranking_scores("session", sessions, {session_of[turn] for turn in evidence}, k)
    return _ranking_scores("turn", found, set(evidence), k) | by_session


def judge(judge: Judge, case: Case, question: Question, outcome: Outcome) -> tuple[dict[str, float], dict[str, str]]:
    if outcome.error is not None or outcome.answer is None:
        return {}, {}
    rule = rubrics.ABSTENTION if is_abstention(question) else _RULES.get(question.type, rubrics.WHOLE_ANSWER)
    try:
        return {"accuracy": float(judge.passes(rule, question.text, question.answer, outcome.answer))}, {}
    except NoVerdictError as error:
        return {}, {"accuracy": str(error)}


def export(results: Sequence[Result], folder: Path, llm_name: str, mode: str) -> list[Path]:
    """One hypothesis file per system. A question without an answer has no line."""

    def path_of(result: Result) -> Path:
        return folder / "hypotheses" / safe_name(llm_name) / f"{safe_name(result.outcome.system)}.jsonl"

    def render(group: Sequence[Result]) -> str:
        rows = ({"question_id": result.question.id, "hypothesis": result.outcome.answer} for result in group)
        return "".join(json.dumps(row) + "\n" for row in rows)

    return write_results([result for result in results if result.outcome.answer is not None], path_of, render)


def _case(entry: dict[str, Any], position: int, place: str) -> Case:
    instance = checked(_Instance, entry, place)
    rounds = list(_rounds(instance, place))
    if not rounds:
        raise InputError(f"{place} has no messages under 'haystack_sessions'. Mend the file or download it again.")
    turns = [turn for _, turn, _ in rounds]
    marked = [(str(turn.id), one.role) for _, turn, messages in rounds for one in messages if one.has_answer]
    source = {key: value for key, value in entry.items() if not key.startswith("haystack_")}
    question = Question(
        id=instance.question_id,
        text=instance.question,
        type=instance.question_type,
        answer=instance.answer,
        clues=list(dict.fromkeys(turn for turn, _ in marked)),
        source=source | {"accept": instance.accept, "user_evidence": [turn for turn, role in marked if role == "user"]},
    )
    history = json.dumps([(turn.id, str(turn.at), turn.text) for turn in turns])
    asked_on = instance.question_date
    return Case(
        benchmark="longmemeval",
        id=f"{position:03d}",
        tier=None,
        namespace=f"longmemeval-{hashlib.sha256(history.encode()).hexdigest()[:16]}",
        turns=turns,
        questions=[question],
        now=read_datetime(asked_on, f"{place}, 'question_date'") if asked_on else turns[-1].at,
        names={str(turn.id): name for name, turn, _ in rounds},
    )


def _rounds(instance: _Instance, place: str) -> Iterator[tuple[str, Turn, list[_Message]]]:
    """Each user message with its replies, in order of date: the benchmark's name for it, the turn, the messages."""
    names, sessions = instance.haystack_session_ids, instance.haystack_sessions
    dates = [read_datetime(text, f"{place}, 'haystack_dates'") for text in instance.haystack_dates]
    if not len(names) == len(dates) == len(sessions):
        raise InputError(
            f"{place} has {len(names)} session ids, {len(dates)} dates and {len(sessions)} sessions. "
            "Make the three haystack lists equally long."
        )
    for s, index in enumerate(sorted(range(len(dates)), key=lambda index: dates[index].timestamp()), start=1):
        messages = list(sessions[index])
        starts = [start for start, message in enumerate(messages) if start == 0 or message.role == "user"]
        for r, (start, end) in enumerate(zip(starts, [*starts[1:], len(messages)], strict=False), start=1):
            text = "\n".join(f"{message.role}: {message.content}" for message in messages[start:end])
            turn = Turn(text, at=dates[index], session=f"s{s:03d}", id=f"s{s:03d}.{r:02d}")
            yield f"{names[index]}_{start + 1}", turn, messages[start:end]


def _ranking_scores(level: str, found: Sequence[str], wanted: set[str], k: int) -> dict[str, float]:
    ranked = list(dict.fromkeys(found))
    share = metrics.recall(ranked, wanted)
    return {
        f"{level}_recall_any": float(share > 0),
        f"{level}_recall_all": float(share == 1),
        f"{level}_ndcg_any": metrics.ndcg(ranked, wanted, k),
    }
