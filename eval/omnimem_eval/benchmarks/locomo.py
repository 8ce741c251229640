"""LoCoMo: long conversations between two people. docs/benchmarks.md defines the measures."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from statistics import fmean
from typing import Any

from pydantic import Field

from omnimem import InputError, Turn
from omnimem.base.limits import MAX_DOCUMENT_BYTES
from omnimem.sources.parsing import parse_json
from omnimem_eval import metrics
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
from omnimem_eval.judges import Judge
from omnimem_eval.types import Case, Official, Outcome, Question, Result

OFFICIAL = Official(questions={None: 1986})

TYPES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop", 5: "adversarial"}

_REFUSALS = ("not mentioned", "no information available")
_SESSION_KEY = re.compile(r"session_(\d+)")
_TURN_NAME = re.compile(r"D:?0*(\d+):0*(\d+)")
_REMEDY = "Point --data at locomo10.json, locomo10.zip, one conversation's file or a folder of those."


class _Line(JsonObject):
    speaker: str
    text: str = ""
    dia_id: str = ""
    blip_caption: str = ""


class _Question(JsonObject):
    question: str
    category: int = Field(ge=1, le=5)
    answer: str | None = None
    evidence: Strings = ()


class _Sample(JsonObject):
    sample_id: str = ""
    conversation: dict[str, Any] | None = None
    qa: Sequence[_Question] = Field(min_length=1)


def cases(data: Path, conversations: Sequence[str] = ()) -> list[Case]:
    """One case per conversation, which is named `26` or `conv-26`."""
    found = [case for name, document in _documents(data.expanduser()) for case in _cases(name, document)]
    if not found:
        raise InputError(f"{data} has no conversations. {_REMEDY}")
    present = [case.id for case in found]
    wanted = [_number(name) for name in conversations]
    require_unique(present, "conversation", data)
    require_present(wanted, present, "conversation", data)
    return [case for case in found if not wanted or case.id in wanted]


def score(case: Case, question: Question, outcome: Outcome, k: int) -> dict[str, float]:
    scores: dict[str, float] = {}
    if outcome.error is not None:
        return scores
    if outcome.retrieved is not None and question.clues:
        scores["evidence_recall"] = metrics.recall(outcome.retrieved[:k], question.clues)
    if outcome.answer is not None:
        scores["f1"] = _official_score(question, outcome.answer)
    return scores


def judge(judge: Judge, case: Case, question: Question, outcome: Outcome) -> tuple[dict[str, float], dict[str, str]]:
    """LoCoMo has no judged measure."""
    return {}, {}


def export(results: Sequence[Result], folder: Path, llm_name: str, mode: str) -> list[Path]:
    def path_of(result: Result) -> Path:
        return folder / "predictions" / safe_name(llm_name) / f"{safe_name(result.outcome.system)}.json"

    return write_results(results, path_of, lambda group: json.dumps([_row(one) for one in group], indent=2))


def _documents(data: Path) -> Iterator[tuple[str, Any]]:
    if data.is_dir():
        for path in sorted(data.iterdir()):
            if _is_json(path):
                yield from _documents(path)
    elif zipfile.is_zipfile(data):
        yield from _unzipped(data)
    else:
        yield str(data), read_json(data)


def _unzipped(data: Path) -> Iterator[tuple[str, Any]]:
    try:
        with zipfile.ZipFile(data) as archive:
            if sum(item.file_size for item in archive.infolist()) > MAX_DOCUMENT_BYTES:
                raise InputError(f"{data} unpacks to over the limit of {MAX_DOCUMENT_BYTES // 10**6} MB. {_REMEDY}")
            for name in sorted(archive.namelist()):
                if _is_json(PurePath(name)):
                    yield f"{data}/{name}", parse_json(archive.read(name), f"{data}/{name}")
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, UnicodeError) as error:
        raise InputError(f"{data} is damaged ({error}). Download it again.") from error


def _is_json(path: PurePath) -> bool:
    return path.suffix.lower() == ".json" and not path.name.startswith(".")


def _cases(name: str, document: Any) -> Iterator[Case]:
    """A file holds an array of conversations, or a single one whose number is the file's name."""
    if isinstance(document, list):
        for position, entry in enumerate(document, start=1):
            yield _case(entry, str(position), f"{name}, entry {position}")
    else:
        yield _case(document, PurePath(name).stem, name)


def _number(name: str) -> str:
    return name.strip().lower().removeprefix("conv-")


def _case(entry: Any, name: str, place: str) -> Case:
    sample = checked(_Sample, entry, place)
    number = _number(sample.sample_id or name)
    named = list(_turns(sample.conversation or entry, place))
    if not named:
        raise InputError(f"{place} has no turns under 'session_1', 'session_2' and so on. {_REMEDY}")
    ids = {key: str(turn.id) for dia_id, turn in named for key in _TURN_NAME.findall(dia_id)}
    return Case(
        benchmark="locomo",
        id=number,
        tier=None,
        namespace=f"locomo-{number}",
        turns=[turn for _, turn in named],
        questions=[
            _question(asked, source, f"Q{position}", ids, f"{place}, 'qa', entry {position}")
            for position, (asked, source) in enumerate(zip(sample.qa, entry["qa"], strict=True), start=1)
        ],
        now=named[-1][1].at,
        names={str(turn.id): dia_id or str(turn.id) for dia_id, turn in named},
    )


def _turns(conversation: Mapping[str, Any], place: str) -> Iterator[tuple[str, Turn]]:
    sessions = sorted((int(match[1]), match[0]) for match in map(_SESSION_KEY.fullmatch, conversation) if match)
    for s, key in enumerate((key for _, key in sessions if conversation[key]), start=1):
        at = read_datetime(str(conversation.get(f"{key}_date_time") or ""), f"{place}, '{key}_date_time'")
        for t, line in enumerate(checked(list[_Line], conversation[key], f"{place}, {key!r}"), start=1):
            text = line.text + (f" [shares a photo: {line.blip_caption}]" if line.blip_caption else "")
            yield line.dia_id, Turn(text, at=at, speaker=line.speaker, session=f"s{s:03d}", id=f"s{s:03d}.{t:02d}")


def _question(asked: _Question, source: dict[str, Any], name: str, ids: Mapping[Any, str], place: str) -> Question:
    kind = TYPES[asked.category]
    answer = "Not mentioned" if kind == "adversarial" else asked.answer
    if answer is None:
        raise InputError(f"{place} has no 'answer'. Only category 5 may lack one.")
    cited = _TURN_NAME.findall(" ".join(asked.evidence))
    clues = list(dict.fromkeys(ids[key] for key in cited if key in ids))
    return Question(name, asked.question, kind, answer, clues, source=source)


def _official_score(question: Question, answer: str) -> float:
    match question.type:
        case "adversarial":
            return float(any(refusal in answer.lower() for refusal in _REFUSALS))
        case "multi-hop":
            return fmean(max(_f1(said, part) for said in answer.split(",")) for part in question.answer.split(","))
        case "open-domain":
            return _f1(answer, question.answer.partition(";")[0])
        case _:
            return _f1(answer, question.answer)


def _f1(said: str, reference: str) -> float:
    return metrics.f1(metrics.locomo_words(said), metrics.locomo_words(reference))


def _row(result: Result) -> dict[str, Any]:
    case, outcome = result.case, result.outcome
    return {
        "sample_id": f"conv-{case.id}",
        **result.question.source,
        "prediction": outcome.answer,
        "retrieved": outcome.retrieved and [case.names.get(turn, turn) for turn in outcome.retrieved],
        "error": outcome.error,
    }
