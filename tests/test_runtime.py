"""Batching and placement. This file runs from a bare checkout, with torch and transformers alone."""

import gc
import json
import logging
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
import pytest
import torch

from omnimem import ConfigError, ModelError, ModelUnavailableError
from omnimem_encoders.sentence import SentenceEncoder
from omnimem_encoders.siglip import SiglipEncoder
from omnimem_models.runtime import hardware, residency
from omnimem_models.runtime.batching import Runner
from omnimem_models.runtime.hardware import Placement, place
from support.mock_hub import mock_hub
from support.tiny_checkpoints import save_tokenizer

ROOT = Path(__file__).parent.parent
CPU = torch.device("cpu")
LAYERS = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.fixture(autouse=True)
def no_other_models(monkeypatch):
    monkeypatch.setattr(residency, "_loaded_bytes", WeakKeyDictionary())


def collate(numbers):
    return {"numbers": torch.tensor(numbers)}


def runner(devices=1, batch_size=8):
    return Runner(lambda dtype: torch.nn.Identity(), Placement((CPU,) * devices, torch.float32), batch_size)


@pytest.fixture(scope="module")
def siglip(tmp_path_factory):
    from transformers import SiglipConfig, SiglipModel

    torch.manual_seed(0)
    text = {**LAYERS, "vocab_size": 8, "bos_token_id": 1, "eos_token_id": 1}
    config = SiglipConfig(text_config=text, vision_config={**LAYERS, "image_size": 32, "patch_size": 16})
    SiglipModel(config).save_pretrained(folder := tmp_path_factory.mktemp("siglip"))
    save_tokenizer(folder)
    return str(folder)


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    from transformers import BertConfig, BertModel

    config = BertConfig(**LAYERS, vocab_size=8, max_position_embeddings=64)
    BertModel(config).save_pretrained(folder := tmp_path_factory.mktemp("bert"))
    save_tokenizer(folder)
    return str(folder)


def frames(count):
    return np.random.default_rng(0).integers(0, 256, (count, 32, 32, 3), dtype=np.uint8)


def test_work_is_spread_over_devices_and_comes_back_in_order():
    used = set()

    def double(model, batch):
        used.add(id(model))
        return batch["numbers"] * 2

    numbers = list(range(50))
    assert runner(devices=3).map(numbers, collate, double, length=lambda n: n % 7) == [2 * n for n in numbers]
    assert len(used) == 3


def test_the_batch_halves_until_it_fits_and_grows_back():
    sizes = []

    def cramped(model, batch):
        sizes.append(len(batch["numbers"]))
        if sizes[-1] > 2 and 9 in batch["numbers"]:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return batch["numbers"]

    shrinking = runner()
    assert shrinking.map(list(range(16)), collate, cramped) == list(range(16))
    assert (sizes, shrinking.batch_size) == ([8, 8, 4, 2, 2, 2, 2], 2)
    for _ in range(12):
        shrinking.map([0] * 16, collate, cramped)
    assert sizes[-2:] == [8, 8]


def test_other_models_are_unloaded_before_the_batch_is_halved():
    idle, busy, sizes = runner(), runner(), []
    idle.map([1], collate, lambda model, batch: batch["numbers"])

    def crowded(model, batch):
        sizes.append(len(batch["numbers"]))
        if idle._replicas:
            raise RuntimeError("MPS backend out of memory (MPS allocated: 9.01 GB)")
        return batch["numbers"]

    assert busy.map(list(range(8)), collate, crowded) == list(range(8))
    assert sizes == [8, 8]


def test_models_on_mps_share_one_lock():
    mps, cpu = (Placement((torch.device(name),), torch.float32) for name in ("mps", "cpu"))
    assert mps.lock() is Placement(mps.devices, torch.float16).lock()
    assert cpu.lock() is not cpu.lock()


def test_a_card_that_torch_has_no_code_for_gives_one_message_and_the_cpu(monkeypatch, caplog):
    def too_old(index):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nand a page more")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(hardware, "_try_out", too_old)
    monkeypatch.setattr(hardware, "_usable_gpus", cache(hardware._usable_gpus.__wrapped__))
    assert [place().on_cpu, place().on_cpu] == [True, True]
    with pytest.raises(ConfigError, match="--device cpu"):
        place("cuda")
    assert ["no kernel image" in one and "a page" not in one for one in caplog.messages] == [True]


def test_a_batch_holds_so_many_tokens_with_their_padding():
    batches = []

    def noted(model, batch):
        batches.append(batch["numbers"].tolist())
        return batch["numbers"]

    by_tokens = Runner(lambda dtype: torch.nn.Identity(), place("cpu"), 4, batch_tokens=20)
    assert by_tokens.map(lengths := [1, 30, 1, 9, 1, 8, 1, 5, 1], collate, noted, length=int) == lengths
    assert batches == [[30], [9, 8], [5, 1, 1, 1], [1, 1]]


def test_the_model_used_longest_ago_makes_room(monkeypatch):
    monkeypatch.setenv("OMNIMEM_WEIGHTS_GB", "0.0001")  # room for two
    loads = []

    def named(name):
        return Runner(lambda dtype: loads.append(name) or torch.nn.Linear(100, 100), place("cpu"), 8)

    runners = {name: named(name) for name in "abc"}
    for name in "abacab":
        runners[name].map([1], collate, lambda model, batch: batch["numbers"])
    assert loads == list("abcb")


def test_an_input_that_never_fits_is_an_error():
    def full(model, batch):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    with pytest.raises(ModelError, match="smaller model"):
        runner().map([1, 2, 3], collate, full)


@pytest.mark.parametrize(("native", "expected"), [(True, torch.bfloat16), (False, torch.float32)])
def test_a_cpu_gets_bf16_only_if_it_has_the_instructions(monkeypatch, native, expected):
    monkeypatch.setattr(hardware, "_cpu_has_bf16", lambda: native)
    assert place("cpu").dtype == expected


def test_an_absent_device_is_refused():
    with pytest.raises(ConfigError, match="Choose from: auto, cpu"):
        place("cuda:99")


def test_a_visual_query_ignores_case_and_the_rest_of_its_batch(siglip):
    encoder = SiglipEncoder(siglip, device="cpu", precision="fp32")
    together = encoder.encode_queries(["A Red BOWL", "a blue bowl " * 100])
    np.testing.assert_allclose(encoder.encode_queries(["a red bowl"])[0], together[0], atol=1e-5)
    assert together[0] @ together[1] < 0.999


def test_precision_is_no_part_of_a_space(siglip):
    full, half = (SiglipEncoder(siglip, device="cpu", precision=name) for name in ("fp32", "bf16"))
    assert full.space == half.space
    assert (full.encode_frames(frames(3)) * half.encode_frames(frames(3))).sum(axis=1).min() > 0.99


def test_long_text_is_split_whole_into_passages_that_fit(bert):
    text = " ".join(f"word{number}" + ("." if number % 11 == 0 else "") for number in range(500))
    passages = SentenceEncoder(bert, device="cpu").split(text)
    assert {word for passage in passages for word in passage.split()} == set(text.split())
    assert all(passage in text and len(passage.replace(".", " .").split()) <= 64 for passage in passages)


@pytest.mark.parametrize(
    ("settings", "pooling", "warns"),
    [
        ({"pooling_mode": "cls"}, "first", False),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False, "include_prompt": True}, "first", False),
        ({"pooling_mode": ["lasttoken"]}, "last", False),
        ({"pooling_mode": "max"}, "mean", True),
    ],
)
def test_pooling_is_read_in_both_of_its_spellings(bert, tmp_path, caplog, settings, pooling, warns):
    shutil.copytree(bert, folder := tmp_path / "model")
    (folder / "1_Pooling").mkdir(exist_ok=True)
    (folder / "1_Pooling" / "config.json").write_text(json.dumps(settings))
    assert SentenceEncoder(str(folder), device="cpu").space.preprocessing.startswith(pooling)
    assert ("may search badly" in caplog.text) == warns


def test_a_checkpoint_of_the_wrong_kind_is_refused(bert, tmp_path):
    with pytest.raises(ConfigError, match="openclip"):
        SiglipEncoder(bert, device="cpu").encode_queries(["a bowl"])
    with pytest.raises(ModelUnavailableError, match="neither a folder nor a hub name"):
        SiglipEncoder(str(tmp_path / "absent"), device="cpu").encode_queries(["a bowl"])


def test_a_download_reports_its_size_and_progress_and_nothing_else(tmp_path):
    code = """
import logging
from omnimem_models.runtime import checkpoint
logging.basicConfig(format="%(message)s")
logging.getLogger("omnimem").setLevel(logging.INFO)
checkpoint._LOGGED_EVERY_SECONDS = 0
model = checkpoint.Checkpoint("some/model")
print(model.download_bytes(), model.folder.is_dir(), model.download_bytes(), logging.getLogger("huggingface_hub").level)
"""
    files = {"config.json": b"{}", "model.safetensors": bytes(3_000_000), "onnx/model.onnx": bytes(1000)}
    with mock_hub(files, tmp_path, "some/model"):
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == f"3000002 True 0 {logging.WARNING}\n", done.stderr
    first, *progress = done.stderr.splitlines()
    assert (first, progress[-1]) == ("Downloading some/model.", "  3 of 3 MB")
    assert all(line.endswith(" MB") for line in progress)


def test_encoders_run_without_the_store_decoding_and_config_libraries(siglip):
    code = f"""
import sys
sys.modules.update(dict.fromkeys(["lancedb", "av", "pydantic", "pyarrow", "platformdirs", "typer"]))
sys.path[:0] = [".", "encoders", "models"]
import numpy, omnimem_encoders.clap, omnimem_encoders.sentence, omnimem_models.whisper
from omnimem_encoders.siglip import SiglipEncoder
print(SiglipEncoder({siglip!r}).encode_frames(numpy.zeros((3, 32, 32, 3), "uint8")).shape)
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout == "(3, 32)\n", done.stderr


@pytest.mark.cuda
@needs_cuda
def test_cuda_vectors_agree_with_the_cpus(siglip):
    cpu, gpu = SiglipEncoder(siglip, device="cpu", precision="fp32"), SiglipEncoder(siglip, device="cuda", batch_size=8)
    assert place("cuda").dtype in (torch.float16, torch.bfloat16)
    assert (cpu.encode_frames(frames(100)) * gpu.encode_frames(frames(100))).sum(axis=1).min() > 0.99
    assert cpu.encode_queries(["a red bowl"])[0] @ gpu.encode_queries(["a red bowl"])[0] > 0.99


@pytest.mark.cuda
@needs_cuda
def test_cuda_recovers_from_really_running_out_of_memory():
    third = torch.cuda.mem_get_info(0)[0] // 3

    def greedy(model, batch):
        torch.empty(len(batch["numbers"]) * third, dtype=torch.uint8, device="cuda:0")
        return batch["numbers"]

    shrinking = Runner(lambda dtype: torch.nn.Identity(), place("cuda:0"), 16)
    assert shrinking.map(list(range(32)), collate, greedy) == list(range(32))
    assert shrinking.batch_size == 2


@pytest.mark.cuda
@needs_cuda
def test_cuda_unloads_an_idle_model_to_load_another_and_gives_back_what_is_released():
    torch.cuda.empty_cache()
    free = torch.cuda.mem_get_info(0)[0]

    def large(dtype):
        return torch.nn.ParameterList([torch.empty(free // 3, dtype=torch.bfloat16, device="cuda:0")])

    runners = [Runner(large, place("cuda:0"), 4) for _ in range(2)]
    assert [one.map([7], collate, lambda model, batch: batch["numbers"]) for one in runners * 2] == [[7]] * 4
    del runners
    gc.collect()
    assert torch.cuda.mem_get_info(0)[0] > 0.9 * free


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=[pytest.mark.cuda, needs_cuda])])
@pytest.mark.parametrize("bands", [80, 128])
def test_spectrograms_are_those_that_whisper_was_trained_on(device, bands):
    from transformers import WhisperFeatureExtractor

    from omnimem_models.speech.spectrograms import spectrograms

    clips = (np.random.default_rng(0).normal(size=(2, 20_000)) * [[0.3], [0.001]]).astype(np.float32)
    theirs = WhisperFeatureExtractor(feature_size=bands)(list(clips), sampling_rate=16_000)["input_features"]
    np.testing.assert_allclose(spectrograms(torch.from_numpy(clips).to(device), bands).cpu(), theirs, atol=1e-3)
