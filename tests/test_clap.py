"""CLAP on tiny random checkpoints, against transformers' own use of them."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

from omnimem.base.errors import ConfigError, InputError, ModelUnavailableError
from omnimem_encoders.clap import ClapEncoder
from support.tiny_checkpoints import tiny_clap

RATE = 48_000
TEXTS = ["a dog barks", "rain on a tin roof, and thunder far away", ""]


@pytest.fixture(scope="module", params=[False, True], ids=["unfused", "fused"])
def folder(request, tmp_path_factory):
    return tiny_clap(tmp_path_factory.mktemp("clap"), fused=request.param)


@pytest.fixture(scope="module")
def windows():
    noise = np.random.default_rng(0).normal(0, 0.1, 10 * RATE)
    tone = 0.5 * np.sin(np.arange(3 * RATE) / 10)
    return [window.astype(np.float32) for window in (noise, tone, np.zeros(1))]


def encoder(folder, **options):
    return ClapEncoder(str(folder), device="cpu", **options)


def test_describes_its_input_and_space(folder):
    clap = encoder(folder)
    assert (clap.sample_rate, clap.window_seconds, clap.space.dimension) == (RATE, 10, 16)
    assert clap.space == encoder(folder, precision="bf16", revision=clap.space.revision).space


def test_agrees_with_the_whole_model(folder, windows):
    from transformers import ClapModel, ClapProcessor

    processor = ClapProcessor.from_pretrained(folder)
    inputs = processor(text=TEXTS, return_tensors="pt", padding=True)
    inputs |= processor(audio=windows, sampling_rate=RATE, return_tensors="pt")
    inputs["is_longer"][:] = False
    with torch.inference_mode():
        expected = ClapModel.from_pretrained(folder)(**inputs)
    clap = encoder(folder)
    np.testing.assert_allclose(clap.encode_windows(windows), expected.audio_embeds, atol=1e-4)
    np.testing.assert_allclose(clap.encode_queries(TEXTS), expected.text_embeds, atol=1e-4)


def test_vectors_repeat_across_runs_and_batches(folder, windows):
    clap = encoder(folder)
    together = clap.encode_windows(windows)
    assert together[0] @ together[1] < 0.99
    np.testing.assert_array_equal(encoder(folder).encode_windows(windows), together)
    np.testing.assert_allclose(clap.encode_windows(windows[::-1])[::-1], together, atol=1e-5)
    alone = encoder(folder, batch_size=1)
    np.testing.assert_allclose(alone.encode_windows(windows), together, atol=1e-5)
    np.testing.assert_allclose(clap.encode_queries(TEXTS[:1]), clap.encode_queries(TEXTS)[:1], atol=1e-5)


def test_half_precision_stays_close(folder, windows):
    half = encoder(folder, precision="bf16").encode_windows(windows[:1])
    assert half[0] @ encoder(folder).encode_windows(windows[:1])[0] > 0.99


def test_a_long_query_is_truncated(folder):
    vectors = encoder(folder).encode_queries(["dog " * 500, "dog " * 600])
    np.testing.assert_allclose(vectors[0], vectors[1], atol=1e-6)


@pytest.mark.parametrize("length", [0, 10 * RATE + 1])
def test_refuses_a_window_it_cannot_read_whole(folder, length):
    with pytest.raises(InputError, match="at most 10 s"):
        encoder(folder).encode_windows([np.ones(length, dtype=np.float32)])


@pytest.mark.parametrize("name", ["space", "sample_rate", "window_seconds"])
def test_a_missing_model_is_reported_on_first_use(tmp_path, name):
    clap = encoder(tmp_path / "absent")
    with pytest.raises(ModelUnavailableError, match="absent"):
        getattr(clap, name)


def test_another_kind_of_model_is_refused(folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(ConfigError, match="is a bert model"):
        encoder(tmp_path).encode_queries(["dog"])


def test_imports_without_the_store_decoding_and_config_libraries():
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['lancedb', 'av', 'pydantic', 'open_clip']))\n"
        "import omnimem_encoders.clap, omnimem_encoders.openclip"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
