"""`omnimem eval consolidation`, on the toy models."""

import json

import pytest

from omnimem.base.errors import InputError
from omnimem_eval.cli import ConsolidationOptions
from omnimem_eval.consolidation.suite import chosen_cases
from support import benchmark_files
from support.evaluation import Evaluation
from support.make import TOY

MOVES = [
    ["2022-01-10", "states", ["Bristol"], "I live in Bristol."],
    ["2023-08-01", "states", ["Leeds"], "I live in Leeds now."],
]
STAYS = [["2022-06-01", "states", ["Marek"], "My cello teacher is Marek."]]


@pytest.fixture
def measure(tmp_path, monkeypatch, capsys, models):
    evaluation = Evaluation(tmp_path, monkeypatch, capsys)
    return lambda *options, status=0: evaluation.omnimem(
        "eval", "consolidation", "--config", TOY, "--store", tmp_path / "work", *options, status=status
    )


def test_every_part_gives_paired_figures(measure, tmp_path, monkeypatch):
    reversal = {"earlier": "I love green olives.", "later": "I do not love green olives.", "changed": True}
    standing = {"person": "A", "kind": "standing", "text": "I am allergic to nuts.", "requests": ["Suggest a dinner."]}
    for name, row in {"facts.REVERSALS": reversal, "facts.PROFILES": standing}.items():
        (tmp_path / name).write_text(json.dumps(row))
        monkeypatch.setattr(f"omnimem_eval.consolidation.{name}", tmp_path / name)
    topics = [{"person": "A", "question": "Where do I live?", "turns": turns} for turns in (MOVES, STAYS)]
    (changes := tmp_path / "changes.jsonl").write_text("\n".join(map(json.dumps, topics)))
    parts = json.loads(
        measure("--changes", changes, "--tiers", benchmark_files.omnimembench(tmp_path / "tiers"), "--json").out
    )
    figures = {(one["measure"], one["arm"]): one for part in parts.values() for one in part}
    assert list(parts) == ["changes", "reversals", "profiles", "gains", "ageing", "feedback", "scaling"]
    assert figures["Changed facts closed", "consolidated"]["value"]["mean"] == 1
    assert figures["Unchanged facts wrongly closed", "consolidated"]["value"]["mean"] == 0
    plain, consolidated = (figures["omnimembench clue_recall, all", arm] for arm in ("plain", "consolidated"))
    assert consolidated["gain"]["mean"] == pytest.approx(
        consolidated["value"]["mean"] - plain["value"]["mean"], abs=1e-3
    )
    assert figures["Reversed facts closed", "consolidated"]["value"]["mean"] == 1
    assert figures["Standing facts that reach a request", "consolidated"]["value"]["mean"] == 1
    assert {one["measure"] for one in parts["scaling"]} == {"Seconds for one more turn", "Seconds for related"}


def test_missing_and_malformed_data_are_explained(measure, tmp_path):
    assert "--tiers or --locomo" in measure("--only", "gains", status=1).err
    (changes := tmp_path / "changes.jsonl").write_text('\n{"person": "A"}')
    assert "line 2" in measure("--changes", changes, status=1).err


def test_a_sample_is_drawn_from_the_chosen_histories_and_types(tmp_path):
    locomo = benchmark_files.locomo(tmp_path / "locomo.json")
    for name in ("26", "30"):
        (case,) = chosen_cases(ConsolidationOptions(locomo=locomo, history=[name], type=["temporal"], sample=1))
        assert (case.id, [one.type for one in case.questions]) == (name, ["temporal"])
    with pytest.raises(InputError, match=r"The histories are 26, 30, and the types .*temporal"):
        chosen_cases(ConsolidationOptions(locomo=locomo, history=["31"]))
