"""`omnimem bench`, at sizes too small to mean anything: these test that it runs and reports, not its figures."""

import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch
from typer.testing import CliRunner

from omnimem import InputError
from omnimem_eval.bench import report
from omnimem_eval.bench.cli import app
from omnimem_eval.bench.report import Bar, Comparison, failure
from support.make import TOY
from support.tiny_checkpoints import save_tokenizer

ROOT = Path(__file__).parent.parent
SWEEP = """
import json, pathlib, sys
sys.modules.update(dict.fromkeys(["lancedb", "av", "pydantic", "pyarrow", "platformdirs", "typer", "pillow_heif"]))
sys.path[:0] = [".", "encoders", "eval", "models"]
from omnimem_eval.bench import report
from omnimem_eval.bench.encoding import Sweep, describe_machine
vision = dict(hidden_size=32, intermediate_size=64, num_hidden_layers=1, num_attention_heads=2, image_size=32)
whisper = dict(d_model=12, encoder_layers=1, decoder_layers=1)
sweep = Sweep(sys.argv[1], pathlib.Path(sys.argv[2]), 8, [4], ["fp32"], vision, whisper)
print(json.dumps(report.as_json(describe_machine(sys.argv[1]), list(sweep.run()))))
"""
RECORDING = """
import atexit, pathlib, unittest.mock
Config, Memory, Turn = unittest.mock.MagicMock(), unittest.mock.MagicMock(), dict
atexit.register(lambda: pathlib.Path(__file__).with_name("calls").write_text(str(Memory().__enter__().mock_calls)))
"""


def bench(out, *options):
    result = CliRunner().invoke(app, ["--out", str(out), "--device", "cpu", *map(str, options)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert sorted(path.name for path in out.iterdir()) == ["bench.json", "bench.svg"]
    return {one["title"]: one for one in json.loads((out / "bench.json").read_text())["comparisons"]}


def test_a_report_gives_ratios_says_what_did_not_run_and_keeps_text_as_text(tmp_path):
    bars = [Bar("plain", 2), Bar("omnimem <b>", 9), failure("peer", ImportError("No module named 'peer'"))]
    comparison = Comparison("Photos & more", "files a second", bars, {"cosine": 0.9912})
    assert report.as_text(comparison).split("\n")[2].split()[-2:] == ["9", "4.5×"]
    assert "not run: ImportError" in report.as_text(comparison)
    report.save(tmp_path, {"config": "<script>"}, [comparison])
    [saved] = json.loads((tmp_path / "bench.json").read_text())["comparisons"]
    assert [bar["ratio"] for bar in saved["bars"]] == [1, 4.5, None]
    assert {"config: <script>", "omnimem <b>", "not run"} <= set(
        ElementTree.parse(tmp_path / "bench.svg").getroot().itertext()
    )


def test_the_store_is_measured_at_several_sizes(tmp_path, models, monkeypatch):
    monkeypatch.setattr("omnimem_eval.bench.scale._QUERIES", 4)
    parts = [word for part in ("search", "adds", "million") for word in ("--only", part)]
    found = bench(tmp_path / "out", "--config", TOY, "--scale", 0.001, *parts)
    assert [bar["label"] for bar in found["Median warm search, text alone"]["bars"]] == [
        "omnimem, 10 turns",
        "omnimem, 100 turns",
    ]
    assert found["Median warm search, 1,000 segments"]["facts"]["disk, MB"] > 1
    assert all(bar["value"] > 0 for one in found.values() for bar in one["bars"])
    assert len(found) == 4


def test_the_pipeline_is_measured_against_decoding_and_with_a_stand_in_device(tmp_path):
    photos, device = bench(tmp_path / "out", "--config", TOY, "--scale", 0.002, "--only", "pipeline").values()
    assert [bar["label"] for bar in photos["bars"] if bar["value"] > 0] == ["decoding alone", "omnimem, free encoders"]
    assert [0 < bar["value"] < 1 for bar in device["bars"]] == [True, True]


def test_text_is_measured_beside_the_plain_loop(tmp_path, monkeypatch):
    from transformers import BertConfig, BertModel

    monkeypatch.setattr("omnimem_eval.bench.text._WARMING", 3)
    shape = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    BertModel(BertConfig(**shape, vocab_size=8)).save_pretrained(tmp_path)
    save_tokenizer(tmp_path)
    (config := tmp_path / "config.toml").write_text(f"[text]\nmodel = '{tmp_path}'\nprecision = 'fp32'")
    found = bench(tmp_path / "out", "--config", config, "--scale", 0.01, "--only", "text")["Text"]
    assert all(bar["ratio"] > 0 for bar in found["bars"])
    assert found["facts"]["mean cosine with the loop"] == "1.0000"


def test_two_checkouts_are_given_the_same_turns_and_questions(tmp_path, monkeypatch):
    ours, other = checkouts = [tmp_path / name / "omnimem" for name in ("ours", "other")]
    for package in checkouts:
        package.mkdir(parents=True)
        (package / "__init__.py").write_text(RECORDING)
    monkeypatch.setenv("PYTHONPATH", str(ours.parent))
    found = bench(tmp_path / "out", "--config", TOY, "--scale", 0.001, "--only", "recall", "--against", other.parent)
    assert [*found] == ["Median recall of 2, text alone", "Median recall of 2, text and pictures"]
    assert {tuple(bar["label"] for bar in one["bars"]) for one in found.values()} == {
        (str(other.parent), "this checkout")
    }
    assert (ours / "calls").read_text() == (other / "calls").read_text()
    assert (ours / "calls").read_text().count("call.recall(") == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--only", "history"], "needs a 512K tier"),
        (["--data", "absent"], "not a folder"),
        (["--only", "recall", "--against", "absent"], "root of a checkout"),
    ],
)
def test_what_cannot_be_measured_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        bench(tmp_path / "out", *options)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_encoding_is_measured_without_the_store_decoding_and_config_libraries(tmp_path, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    for absent in ("av", "pillow_heif"):  # for the decoding workers
        (tmp_path / f"{absent}.py").write_text("raise ImportError" if absent == "av" else "register_heif_opener = int")
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-c", SWEEP, device, str(tmp_path)]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    photos, video, speech = json.loads(done.stdout)["comparisons"]
    assert "random weights" in photos["facts"]["material"]
    assert all(bar["value"] for one in (photos, video, speech) for bar in one["bars"]), done.stdout


@pytest.mark.weights
def test_every_peer_runs_with_the_real_weights(tmp_path):
    options = ["--config", "fast", "--scale", 0.01, "--only", "pictures", "--only", "recordings"]
    found = bench(tmp_path / "out", *options)
    assert [(bar["label"], bar["note"]) for one in found.values() for bar in one["bars"] if not bar["value"]] == []
    assert [len(one["bars"]) for one in found.values()] == [4, 3]
    assert found["Pictures"]["facts"]["mean cosine with the plain loop"] > 0.97


def test_a_run_that_measures_nothing_fails_and_keeps_earlier_results(tmp_path):
    (earlier := tmp_path / "bench.json").write_text("{}")
    with pytest.raises(InputError, match="Nothing was measured"):
        bench(tmp_path, "--config", TOY, "--only", "pictures", "--data", tmp_path)
    assert earlier.read_text() == "{}"
