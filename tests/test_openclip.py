"""OpenCLIP on tiny random checkpoints, against the package's own preprocessing and encoding."""

import json
import sys

import numpy as np
import open_clip
import pytest
import torch
from huggingface_hub import constants
from PIL import Image
from safetensors.torch import load_file, save_file

from omnimem.base.errors import ConfigError, ModelUnavailableError
from omnimem.protocols import Geometry
from omnimem_encoders.openclip import OpenClipEncoder
from support.tiny_checkpoints import TINY_OPENCLIP, tiny_openclip

TEXTS = ["A red Bowl", "word " * 100, ""]
FRAMES = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), dtype=np.uint8)
OLD, NEW = "a" * 40, "b" * 40
WEIGHTS = "open_clip_model.safetensors"


def encoder(model, precision="fp32", **options):
    return OpenClipEncoder(str(model), device="cpu", precision=precision, **options)


def assert_agrees(ours, folder, pictures=FRAMES, frames=FRAMES, **options):
    name = f"local-dir:{folder}"
    model, preprocess = open_clip.create_model_from_pretrained(name, **options)
    with torch.inference_mode():
        pixels = torch.stack([preprocess(Image.fromarray(picture)) for picture in pictures])
        images = model.eval().encode_image(pixels, normalize=True)
        texts = model.encode_text(open_clip.get_tokenizer(name)(TEXTS), normalize=True)
    np.testing.assert_allclose(ours.encode_frames(frames), images, atol=1e-5)
    np.testing.assert_allclose(ours.encode_queries(TEXTS), texts, atol=1e-5)


def fit(picture, shape):
    """What a Geometry asks of the decoder, for a picture that is wider than it."""
    image, resample = Image.fromarray(picture), Image.Resampling[shape.resample.upper()]
    width = image.width * shape.height // image.height if shape.fit == "crop" else shape.width
    height = image.height * shape.width // image.width if shape.fit == "pad" else shape.height
    left, top = (width - shape.width) // 2, (height - shape.height) // 2
    box = (left, top, left + shape.width, top + shape.height)
    return np.asarray(image.resize((width, height), resample).crop(box))


@pytest.fixture
def snapshots(tmp_path, monkeypatch):
    """A hub cache that holds two revisions of acme/clip, and no network."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository = tmp_path / "models--acme--clip"
    for seed, revision in enumerate([OLD, NEW]):
        tiny_openclip(repository / "snapshots" / revision, seed)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(NEW)
    return repository / "snapshots"


@pytest.fixture
def architecture(monkeypatch):
    """A built-in architecture whose one tag, like OpenAI's, needs another activation."""
    tag = {"hf_hub": "acme/clip/", "quick_gelu": True, "mean": (0.5, 0.4, 0.3), "resize_mode": "squash"}
    monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, "ViT-Tiny", TINY_OPENCLIP)
    monkeypatch.setitem(open_clip.pretrained._PRETRAINED, "ViT-Tiny", {"acme": tag})
    return "ViT-Tiny"


@pytest.mark.parametrize(
    ("preprocess", "shape"),
    [
        ({}, Geometry(32, 32, "crop", "bicubic")),
        ({"resize_mode": "longest"}, Geometry(32, 32, "pad", "bicubic")),
        (
            {"resize_mode": "squash", "interpolation": "bilinear", "mean": [0.5] * 3, "std": [0.2] * 3},
            Geometry(32, 32, "squash", "bilinear"),
        ),
    ],
)
def test_agrees_with_the_package(tmp_path, preprocess, shape):
    ours = encoder(tiny_openclip(tmp_path, **preprocess), batch_size=2)
    assert (ours.geometry, ours.space.dimension) == (shape, 16)
    pictures = np.random.default_rng(1).integers(0, 256, (3, 64, 128, 3), dtype=np.uint8)
    assert_agrees(ours, tmp_path, pictures, np.stack([fit(picture, shape) for picture in pictures]))


def test_an_oblong_input_keeps_its_orientation(tmp_path):
    oblong = TINY_OPENCLIP | {"vision_cfg": TINY_OPENCLIP["vision_cfg"] | {"image_size": [16, 32]}}
    ours = encoder(tiny_openclip(tmp_path, architecture=oblong))
    assert (ours.geometry.width, ours.geometry.height) == (32, 16)
    assert_agrees(ours, tmp_path, FRAMES[:, :16], FRAMES[:, :16])


def test_half_precision_stays_close(tmp_path):
    full, half = encoder(tiny_openclip(tmp_path)), encoder(tmp_path, "bf16")
    assert (full.encode_frames(FRAMES) * half.encode_frames(FRAMES)).sum(axis=1).min() > 0.99
    assert (full.encode_queries(TEXTS) * half.encode_queries(TEXTS)).sum(axis=1).min() > 0.99


@pytest.mark.parametrize(("asked", "got"), [(None, NEW), (OLD, OLD)])
def test_a_hub_model_honours_its_revision(snapshots, asked, got):
    ours = encoder("hf-hub:acme/clip", revision=asked)
    assert ours.space.revision == got
    assert_agrees(ours, snapshots / got)


def test_an_absent_revision_is_not_replaced(snapshots):
    with pytest.raises(ModelUnavailableError, match="acme/clip"):
        encoder("hf-hub:acme/clip", revision="c" * 40).encode_frames(FRAMES)


def test_a_tag_brings_its_revision_preprocessing_and_activation(snapshots, architecture):
    ours = encoder(architecture, pretrained="acme", revision=OLD)
    assert (ours.space.model, ours.space.revision, ours.geometry.fit) == ("ViT-Tiny acme", OLD, "squash")
    assert_agrees(ours, snapshots / OLD, force_quick_gelu=True, image_mean=(0.5, 0.4, 0.3))


def test_a_weights_file_is_pinned_by_its_content(snapshots, architecture):
    old, new = (encoder(architecture, pretrained=str(snapshots / name / WEIGHTS)) for name in (OLD, NEW))
    assert old.space.revision != new.space.revision
    assert_agrees(old, snapshots / OLD)


@pytest.mark.parametrize("pretrained", [None, "misspelt"])
def test_an_architecture_needs_weights(architecture, pretrained):
    with pytest.raises(ConfigError, match="one of its tags: acme"):
        encoder(architecture, pretrained=pretrained).encode_frames(FRAMES)


def test_a_folder_takes_no_tag(tmp_path):
    with pytest.raises(ConfigError, match="leave out `pretrained`"):
        encoder(tmp_path, pretrained="openai").encode_frames(FRAMES)


@pytest.mark.parametrize("name", [WEIGHTS, "open_clip_config.json"])
def test_an_incomplete_folder_is_refused(tmp_path, name):
    (tiny_openclip(tmp_path) / name).unlink()
    with pytest.raises(ModelUnavailableError, match=name):
        encoder(tmp_path).encode_frames(FRAMES)


def test_missing_tensors_are_not_filled_in_at_random(tmp_path):
    weights = load_file(tiny_openclip(tmp_path / "whole") / WEIGHTS)
    del weights["visual.proj"]
    save_file(weights, tiny_openclip(tmp_path) / WEIGHTS)
    with pytest.raises(ModelUnavailableError, match=r"visual\.proj"):
        encoder(tmp_path).encode_frames(FRAMES)


def test_a_sound_model_is_refused(tmp_path):
    (tiny_openclip(tmp_path) / "open_clip_config.json").write_text(json.dumps({"model_cfg": {"audio_cfg": {}}}))
    with pytest.raises(ConfigError, match="does not encode pictures"):
        encoder(tmp_path).encode_frames(FRAMES)


def test_a_missing_package_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "open_clip", None)
    ours = encoder(tmp_path)
    with pytest.raises(ModelUnavailableError, match=r"omnimem\[openclip\]"):
        ours.encode_queries(TEXTS)
