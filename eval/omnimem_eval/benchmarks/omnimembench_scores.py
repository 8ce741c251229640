"""The files of scores that OmniMemBench's own scorer writes: one for each character, and one for each tier.

They lack its `*_details`, from which it would take our verdicts for its own.
"""

import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from more_itertools import map_reduce

from omnimem_eval.benchmarks.omnimembench import tier_folder
from omnimem_eval.files import safe_name, write_file
from omnimem_eval.types import Result

_NAMES = {  # by our key: the scorer's name for the mean, and that for its lists of scores
    "f1": ("F1", "f1"),
    "bleu_4": ("BLEU", "bleu"),
    "bleu_1": ("BLEU_1", "bleu_1"),
    "bleu_2": ("BLEU_2", "bleu_2"),
    "em": ("EM", "em"),
    "llm_judge": ("LLM_JUDGE", "llm_judge"),
    "clue_coverage": ("Clue_Coverage", "clue_coverage"),
    "entry_relevance": ("Entry_Relevance", "entry_relevance"),
    "id_precision": ("Precision@K", "precision_k"),
    "id_recall": ("Recall@K", "recall_k"),
    "id_hit_rate": ("HitRate@K", "hitrate_k"),
}
_COUNTS = {"llm_judge": "llm_judge_counts", "clue_coverage": "retrieval_judge_counts"}
_OURS = '{"written_by": "omnimem"'

log = logging.getLogger("omnimem")


def write_scores(
    results: Sequence[Result], out: Path, llm_name: str, overview: Mapping[str, Any], caveats: Sequence[str]
) -> None:
    """They go beside the files of replies."""
    mode = overview["settings"]["mode"]
    for folder, of_tier in map_reduce(results, lambda one: tier_folder(one, out, llm_name, mode)).items():
        by_character = map_reduce(of_tier, lambda one: safe_name(one.case.id))
        documents = {name: _character(name, own, overview) for name, own in sorted(by_character.items())}
        for name, document in documents.items():
            _write(folder / name / f"{name}_evaluate_result.json", document, caveats)
        whole = {
            "overall_statistics": _statistics(of_tier),
            "num_datasets": len(documents),
            "datasets": [*documents],
            "individual_results": [*documents.values()],
        }
        _write(folder / "ALL_evaluate_result.json", whole, caveats)


def _character(name: str, results: Sequence[Result], overview: Mapping[str, Any]) -> dict[str, Any]:
    """Here the scorer has each type's means as a list of objects with one key."""
    document = _statistics(results)
    by_type = document["avg_category_metrics_final"]
    by_type |= {kind: [{title: mean} for title, mean in means.items()] for kind, means in by_type.items()}
    if _scores(results, "id_recall"):
        document["avg_overall_metrics_final"]["Eval@K"] = overview["settings"]["k"]
    if overview["judge"]:
        document |= {"judge_model": overview["judge"], "judge_temperature": 0}
    for key, (_, listed) in _NAMES.items():
        if overall := _scores(results, key):
            typed = {kind: scores for kind, own in _by_type(results).items() if (scores := _scores(own, key))}
            document |= {f"category_{listed}": typed, f"overall_{listed}": overall}
    return document | {"dataset_name": name}


def _statistics(results: Sequence[Result]) -> dict[str, Any]:
    document: dict[str, Any] = {
        "avg_overall_metrics_final": _means(results),
        "avg_category_metrics_final": {kind: _means(own) for kind, own in _by_type(results).items()},
    }
    for key, name in _COUNTS.items():
        counts = {"valid": len(_scores(results, key)), "failed": sum(key in one.unjudged for one in results)}
        if any(counts.values()):
            document[name] = counts
    return document


def _by_type(results: Sequence[Result]) -> dict[str, list[Result]]:
    return map_reduce((one for one in results if one.scores), lambda one: one.question.type)


def _means(results: Sequence[Result]) -> dict[str, float]:
    return {title: fmean(scores) for key, (title, _) in _NAMES.items() if (scores := _scores(results, key))}


def _scores(results: Sequence[Result], key: str) -> list[float]:
    return [one.scores[key] for one in results if key in one.scores]


def _write(path: Path, document: Mapping[str, Any], caveats: Sequence[str]) -> None:
    """The scorer's own verdicts have been paid for, and are never replaced."""
    if path.is_file() and not path.read_bytes().startswith(_OURS.encode()):
        log.warning("%s is the official scorer's, and is kept. Delete it to have this run's scores there.", path)
    else:
        write_file(path, json.dumps({"written_by": "omnimem", "caveats": caveats, **document}) + "\n")
