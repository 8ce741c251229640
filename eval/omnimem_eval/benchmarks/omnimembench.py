"""OmniMemBench, and other sets in its layout. docs/benchmarks.md defines the measures."""

import json
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from omnimem import InputError
from omnimem.sources.hub import download_tier
from omnimem.sources.tiers import TIERS, History, find_histories
from omnimem_eval import metrics
from omnimem_eval.benchmarks.parsing import JsonObject, Strings, checked, read_json, require_unique
from omnimem_eval.files import safe_name, write_results
from omnimem_eval.judges import DEFAULT_MODEL, Judge, NoVerdictError
from omnimem_eval.types import Case, Official, Outcome, Question, Result

OFFICIAL = Official(DEFAULT_MODEL, {"128k": 2719, "256k": 1312, "512k": 1312, "1m": 1312}, k=10)

_MAX_SUMMARY_WORDS = 250


class _Nugget(JsonObject):
    nugget_id: str = ""
    content: str
    source_type: str = ""
    accept: Strings = ()


class _Hop(JsonObject):
    type: str = "text"


class _Question(JsonObject):
    question_id: str = ""
    type: str = ""
    question: str
    answer: str
    full_answer: str = ""
    session_id: Strings = ()
    clue: Strings = ()
    evidence_chain: Sequence[_Hop] = ()
    nuggets: Sequence[_Nugget] = ()
    needs: str = ""
    accept: Strings = ()


class _Round(JsonObject):
    round: str = ""


class _Session(JsonObject):
    session_id: str = ""
    dialogues: Sequence[_Round] = ()


class _Profile(JsonObject):
    persona_summary: str = ""


class _TierFile(JsonObject):
    character_profile: _Profile = _Profile()
    multi_session_dialogues: Sequence[_Session]
    qas: Sequence[_Question] = ()


def cases(
    data: Path | None,
    tiers: Sequence[str],
    characters: Sequence[str] = (),
    media: Path | None = None,
    mode: Literal["raw", "caption"] = "raw",
) -> list[Case]:
    """One case per tier and character. Without `data`, the files come from the hub."""
    chosen: Sequence[str | None] = characters or [None]
    histories = [
        history
        for tier in tiers or TIERS
        for character in chosen
        for history in find_histories(data or download_tier(tier, character), tier, character)
    ]
    return [_case(history, media, mode) for history in dict.fromkeys(histories)]


def score(case: Case, question: Question, outcome: Outcome, k: int) -> dict[str, float]:
    if _is_excluded(question, outcome):
        return {}
    asked = _Question.model_validate(question.source)
    scores: dict[str, float] = {}
    if outcome.retrieved is not None:
        found = _round_names(case, outcome.retrieved[:k])
        recall = metrics.recall(found, asked.clue)
        scores |= {"id_recall": recall, "id_precision": metrics.recall(asked.clue, found)}
        scores["id_hit_rate"] = float(recall > 0)
        if asked.clue and question.type != "REF":
            scores["clue_recall"] = recall
    if outcome.answer is not None:
        said, reference = map(metrics.omnimembench_words, (outcome.answer, question.answer))
        scores |= {"f1": metrics.f1(said, reference), "em": float(said == reference)}
        scores |= {f"bleu_{order}": metrics.bleu(said, reference, order) for order in (1, 2, 4)}
        if _accepted(asked) or (question.type in ("ADV", "REF") and _lists_accepted(case)):
            scores["string_match"] = _string_match(question, asked, outcome.answer)
    return scores


def judge(judge: Judge, case: Case, question: Question, outcome: Outcome) -> tuple[dict[str, float], dict[str, str]]:
    scores: dict[str, float] = {}
    failures: dict[str, str] = {}
    if _is_excluded(question, outcome):
        return scores, failures
    asked = _Question.model_validate(question.source)
    if outcome.answer is not None:
        try:
            scores |= _judge_answer(judge, question, asked.nuggets, outcome.answer)
        except NoVerdictError as error:
            failures["llm_judge"] = str(error)
    if judge.of_retrieval and asked.clue and outcome.retrieved_texts:
        try:
            covered, relevant = judge.compare(question.text, _clue_texts(case, asked), outcome.retrieved_texts)
            scores |= {"clue_coverage": fmean(covered), "entry_relevance": fmean(relevant)}
        except NoVerdictError as error:
            failures |= dict.fromkeys(("clue_coverage", "entry_relevance"), str(error))
    return scores, failures


def export(results: Sequence[Result], folder: Path, llm_name: str, mode: str) -> list[Path]:
    """The official scorer reads these with `--result_dir FOLDER/result_debug`."""
    written_at = f"{datetime.now():%Y-%m-%d %H:%M:%S}"

    def path_of(result: Result) -> Path:
        run = safe_name(result.case.id)
        return tier_folder(result, folder, llm_name, mode) / run / f"{run}_results.json"

    def render(group: Sequence[Result]) -> str:
        return json.dumps([_row(result, written_at) for result in group], indent=2)

    return write_results(results, path_of, render)


def tier_folder(result: Result, folder: Path, llm_name: str, mode: str) -> Path:
    memory = f"{safe_name(result.outcome.system)}_{safe_name(mode)}"
    return folder / "result_debug" / safe_name(llm_name) / memory / safe_name(f"benchmark_{result.case.tier}")


def _case(history: History, media: Path | None, mode: Literal["raw", "caption"]) -> Case:
    turns = history.turns(media, mode)
    document = read_json(history.path)
    content = checked(_TierFile, document, str(history.path))
    if not content.qas:
        raise InputError(f"{history.path} has no questions. A tier file lists them under 'QAs'.")
    rounds = [(session, one) for session in content.multi_session_dialogues for one in session.dialogues]
    names = {str(turn.id): one.round or str(turn.id) for turn, (_, one) in zip(turns, rounds, strict=True)}
    questions = [
        _question(asked, source, number, names)
        for number, (asked, source) in enumerate(zip(content.qas, document["qas"], strict=True), start=1)
    ]
    require_unique((question.id for question in questions), "question", history.path)
    for turn, (session, _) in zip(turns, rounds, strict=True):
        names[str(turn.session)] = session.session_id or str(turn.session)
    return Case(
        benchmark="omnimembench",
        id=history.character,
        tier=history.tier,
        namespace=history.namespace(mode),
        turns=turns,
        questions=questions,
        now=next((turn.at for turn in reversed(turns) if turn.at), None),
        names=names,
        persona=content.character_profile.persona_summary,
    )


def _question(asked: _Question, source: dict[str, Any], number: int, names: dict[str, str]) -> Question:
    """A clue that names no round is not in `clues`, but still counts against every system's recall."""
    return Question(
        id=asked.question_id or f"question-{number}",
        text=asked.question,
        type=asked.type.strip().upper(),
        answer=asked.answer,
        clues=[turn for turn, name in names.items() if name in asked.clue],
        modality=asked.needs.strip().lower() or _chain_modality(asked.evidence_chain),
        source=source,
    )


def _chain_modality(chain: Sequence[_Hop]) -> str | None:
    media = {hop.type.lower() for hop in chain} - {"text", ""}
    if len(media) > 1:
        return "mixed"
    return next(iter(media), "text") if chain else None


def _is_excluded(question: Question, outcome: Outcome) -> bool:
    return outcome.error is not None or not question.type


def _round_names(case: Case, turns: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(case.names.get(turn, turn) for turn in turns))


def _clue_texts(case: Case, asked: _Question) -> list[str]:
    texts = {case.names[str(turn.id)]: turn.text for turn in case.turns}
    return [texts.get(clue, "") for clue in asked.clue]


def _accepted(asked: _Question) -> list[Sequence[str]]:
    """The strings that satisfy each part of a question: a summary's nuggets, or else the whole."""
    parts: list[Sequence[str]] = [nugget.accept for nugget in asked.nuggets] or [asked.accept]
    return parts if any(parts) else []


def _lists_accepted(case: Case) -> bool:
    return any(_accepted(_Question.model_validate(question.source)) for question in case.questions)


def _string_match(question: Question, asked: _Question, answer: str) -> float:
    said = metrics.stems(answer)
    if len(said) > (_MAX_SUMMARY_WORDS if question.type == "SUM" else metrics.MAX_WORDS):
        return 0.0
    if question.type in ("ADV", "REF"):
        reference = metrics.stems(question.answer)
        return float(bool(reference) and said[: len(reference)] == reference)
    return fmean(metrics.contains_any(said, phrases) for phrases in _accepted(asked))


def _judge_answer(judge: Judge, question: Question, nuggets: Sequence[_Nugget], answer: str) -> dict[str, float]:
    if question.type != "SUM" or not nuggets:
        return {"llm_judge": judge.grade(question.text, question.answer, answer)}
    by_id = {nugget.nugget_id or f"N{number}": nugget for number, nugget in enumerate(nuggets, start=1)}
    stated = judge.find_nuggets(question.text, answer, {name: nugget.content for name, nugget in by_id.items()})
    scores = {"llm_judge": fmean(stated.values())}
    if in_media := [stated[name] for name, nugget in by_id.items() if nugget.source_type == "multimodal"]:
        scores["mm_nugget_recall"] = fmean(in_media)
    return scores


def _row(result: Result, written_at: str) -> dict[str, Any]:
    case, question, outcome = result.case, result.question, result.outcome
    asked = _Question.model_validate(question.source)
    return {
        "sample_id": case.id,
        "question_id": asked.question_id,
        "session_id": next(iter(asked.session_id), ""),
        "speaker_a": "user",
        "speaker_b": "assistant",
        "category": question.type,
        "question": question.text,
        "system_answer": outcome.answer or "",
        "original_answer": question.answer,
        "full_answer": asked.full_answer,
        "timestamp": written_at,
        "status": "ok" if outcome.error is None else "error",
        "has_retrieval": outcome.retrieved is not None,
        "retrieved_ids": _round_names(case, outcome.retrieved or []),
        "retrieved_texts": outcome.retrieved_texts,
        "clue": list(asked.clue),
        "clue_texts": _clue_texts(case, asked),
        "nuggets": question.source.get("nuggets") if question.type == "SUM" else None,
    }
