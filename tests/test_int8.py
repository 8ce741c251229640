"""Conversion to int8: the layers, the cache, the comparison with the original, and the real models."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from omnimem import Config, ConfigError
from omnimem.base.disk import cache_path
from omnimem.media.images import fit
from omnimem.media.video import frame_at
from omnimem.protocols import Prompt
from omnimem.runtime import stock
from omnimem.runtime.demo import MEDIA
from omnimem_encoders.sentence import SentenceEncoder
from omnimem_encoders.siglip import SiglipEncoder
from omnimem_encoders.siglip_int8 import Int8Block, Int8Encoder, PictureRecipe, TowerRecipe
from omnimem_models.local_chat import LocalChat
from omnimem_models.reranker import CrossEncoder
from omnimem_models.runtime import int8
from omnimem_models.runtime.checkpoint import Checkpoint
from omnimem_models.runtime.conversion import converted
from omnimem_models.runtime.hardware import place
from omnimem_models.runtime.int8 import Int8Linear, quantise
from omnimem_models.runtime.int8_bert import Int8Bert
from support.tiny_checkpoints import save_tokenizer

pytestmark = pytest.mark.skipif(not int8.is_supported(), reason="needs an x86 processor with AVX2")


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**16), st.booleans(), st.booleans())
def test_a_layer_is_close_to_its_original_whatever_else_is_in_the_batch(seed, calibrated, gelu):
    torch.manual_seed(seed)
    layers, rows = [torch.nn.Linear(64, 24), torch.nn.Linear(64, 8, bias=False)], torch.randn(2, 30, 64) + 0.5
    layer = Int8Linear(quantise(layers, rows if calibrated else None), gelu)
    wanted = torch.cat([one(rows) for one in layers], dim=-1)
    wanted = torch.nn.functional.gelu(wanted) if gelu else wanted
    assert (layer(rows) - wanted).norm() < 0.1 * wanted.norm()
    torch.testing.assert_close(layer(rows[:1, :3]), layer(rows)[:1, :3])


def test_a_layer_after_a_gelu_is_close_to_its_original():
    torch.manual_seed(0)
    original, rows = (
        torch.nn.Linear(64, 16),
        torch.nn.functional.gelu(torch.randn(9, 64) * 3 - torch.arange(9)[:, None] * 4),
    )
    wanted = original(rows)
    assert (Int8Linear(quantise([original]), consumes_gelu=True)(rows) - wanted).norm() < 0.05 * wanted.norm()


def test_the_largest_safe_weights_do_not_overflow():
    original, rows = torch.nn.Linear(64, 4), torch.ones(3, 64)
    original.weight.fill_(1)
    torch.testing.assert_close(Int8Linear(quantise([original]))(rows), original(rows), rtol=0.01, atol=0)


def test_one_huge_or_empty_row_spoils_no_other():
    torch.manual_seed(0)
    original, rows = torch.nn.Linear(64, 16), torch.randn(3, 64) * torch.tensor([[1e4], [0], [1]])
    errors = (Int8Linear(quantise([original]))(rows) - original(rows)).norm(dim=1) / original(rows).norm(dim=1)
    assert errors.max() < 0.1


class Counting:
    def __init__(self, name, verdict):
        self.name, self.verdict, self.conversions = name, verdict, 0

    def quantise(self, original):
        self.conversions += 1
        return {"only": quantise([original])}

    def assemble(self, original, layers):
        return Int8Linear(layers["only"])

    def agrees(self, original, converted):
        return self.verdict


@pytest.fixture
def convert(tmp_path, monkeypatch):
    monkeypatch.setenv("OMNIMEM_CACHE", str(tmp_path / "cache"))
    return lambda recipe: converted(torch.nn.Linear(64, 16), Checkpoint(str(tmp_path)), recipe)


@pytest.mark.parametrize(("verdict", "kind"), [(True, Int8Linear), (False, torch.nn.Linear)])
def test_a_model_is_converted_once_and_used_only_if_it_agrees(convert, caplog, verdict, kind):
    recipe = Counting("one", verdict)
    assert [type(convert(recipe)) for _ in range(2)] == [kind, kind]
    assert recipe.conversions == 1
    assert ("runs in fp32" in caplog.text) != verdict


def tower_and_pictures():
    from transformers import SiglipVisionConfig, SiglipVisionModel

    torch.manual_seed(0)
    shape = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
    tower = SiglipVisionModel(SiglipVisionConfig(image_size=64, **shape)).eval()
    return tower, [*torch.randn(2, 8, 3, 64, 64)]


def test_patches_that_are_alike_merge_without_changing_the_result():
    tower, _ = tower_and_pictures()
    layers = TowerRecipe("tower", lambda: [torch.randn(8, 3, 64, 64)]).quantise(tower)
    patches = torch.randn(3, 16, 64)
    patches[:, [0, 2, 6, 10]] = patches[:, [5, 5, 1, 15]]
    whole, merging = (
        Int8Encoder(tower.encoder, layers | more) for more in ({}, {"merging": {"share": torch.tensor(0.25)}})
    )
    merging.layers[-1].second_norm.register_forward_hook(lambda _, rows, __: seen.append(rows[0].shape[1]))
    seen = []
    found = merging(patches.clone()).last_hidden_state
    assert seen == [16, 12]
    torch.testing.assert_close(found, whole(patches.clone()).last_hidden_state, atol=0.02, rtol=0)
    torch.testing.assert_close(found[1:2], merging(patches[1:2].clone()).last_hidden_state)


@pytest.mark.parametrize("agrees", [True, False])
def test_patches_merge_only_in_a_tower_that_agrees_then(monkeypatch, agrees):
    tower, pictures = tower_and_pictures()
    monkeypatch.setattr(PictureRecipe, "agrees", lambda *_: agrees)
    assert ("merging" in PictureRecipe("tower", lambda: pictures).quantise(tower)) == agrees


def test_a_reader_replies_as_its_original_does(tmp_path):
    from transformers import T5Config, T5ForConditionalGeneration

    torch.manual_seed(0)
    shape = {"d_model": 64, "d_ff": 64, "d_kv": 32, "num_heads": 2, "num_layers": 2, "feed_forward_proj": "gated-gelu"}
    T5ForConditionalGeneration(T5Config(**shape, vocab_size=7, decoder_start_token_id=0)).save_pretrained(tmp_path)
    save_tokenizer(tmp_path)
    prompts = [Prompt([text], choices=("red", "blue")) for text in ("a red bowl .", "a blue bowl . a bowl", "a")]
    quick, exact = (LocalChat(str(tmp_path), device="cpu", precision=one) for one in ("int8", "fp32"))
    for got, wanted in zip(quick.complete(prompts), exact.complete(prompts), strict=True):
        assert (got.text, got.confidence) == (wanted.text, pytest.approx(wanted.confidence, abs=0.05))
    assert isinstance(quick._runner._replicas[0].lm_head, Int8Linear)


def test_a_tower_that_has_drifted_does_not_agree():
    tower, pictures = tower_and_pictures()
    recipe = TowerRecipe("tower", lambda: pictures)
    layers = recipe.quantise(tower)
    assert recipe.agrees(tower, recipe.assemble(tower, layers))
    layers["0 down"]["scales"] *= 30
    assert not recipe.agrees(tower, recipe.assemble(tower, layers))


@pytest.mark.parametrize("kept", [0, 100])
def test_a_damaged_conversion_is_made_again(convert, kept):
    convert(recipe := Counting("one", True))
    [path] = cache_path("").iterdir()
    path.write_bytes(path.read_bytes()[:kept])
    assert isinstance(convert(recipe), Int8Linear)
    assert recipe.conversions == 2


def test_a_cache_that_cannot_be_written_only_warns(convert, tmp_path, caplog):
    (tmp_path / "cache").touch()
    assert isinstance(convert(Counting("one", True)), Int8Linear)
    assert "OMNIMEM_CACHE" in caplog.text


@pytest.mark.parametrize("left", ["qlinear_prepack", "qlinear_pointwise"])
def test_a_torch_without_its_private_names_runs_in_fp32(monkeypatch, left):
    monkeypatch.setattr(torch.ops, "onednn", SimpleNamespace(**{left: None}))
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported")
    monkeypatch.delattr(torch.cpu, "_is_amx_tile_supported")
    placement = place("cpu", has_int8=True)
    assert (placement.dtype, placement.int8) == (torch.float32, False)


def test_int8_is_chosen_only_where_there_is_one():
    assert place("cpu", has_int8=True).int8
    assert not place("cpu", "fp32", has_int8=True).int8
    assert not place("cpu").int8
    with pytest.raises(ConfigError, match=r"sound\.precision"):
        Config.load({"sound": {"precision": "int8"}})
    assert Config.load({"visual": {"precision": "int8"}}).visual.options == {"precision": "int8"}


TEXTS = ["a red bowl . " * 9, "a blue bowl", "red", "a red bowl", "", "blue . " * 40]


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return saved_classifier(tmp_path_factory.mktemp("bert"), "Bert")


def saved_classifier(folder, family):
    import transformers

    torch.manual_seed(0)
    shape = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = getattr(transformers, f"{family}Config")(**shape, vocab_size=8, num_labels=1, initializer_range=0.1)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    save_tokenizer(folder)
    return str(folder)


def test_a_text_has_one_vector_in_any_batch_and_it_is_close_to_the_original(bert):
    quick, exact = (SentenceEncoder(bert, device="cpu", precision=one, passage_prefix="a ") for one in ("auto", "fp32"))
    vectors = quick.encode_passages(TEXTS)
    assert isinstance(quick._runner._replicas[0], Int8Bert)
    assert quick.space == exact.space
    assert (vectors * exact.encode_passages(TEXTS)).sum(axis=1).min() > 0.99
    np.testing.assert_allclose(vectors, [quick.encode_passages([text])[0] for text in TEXTS], atol=1e-6)


def test_a_pair_has_one_score_in_any_batch_and_it_is_close_to_the_original(bert):
    quick, exact = (CrossEncoder(bert, device="cpu", precision=one) for one in ("auto", "fp32"))
    scores = quick.score(pairs := [("a bowl", text) for text in TEXTS])
    assert isinstance(quick._runner._replicas[0].bert, Int8Bert)
    np.testing.assert_allclose(scores, exact.score(pairs), atol=0.05)
    np.testing.assert_allclose(scores, [quick.score([pair])[0] for pair in pairs], atol=1e-5)
    assert quick.score([]) == []


def test_a_text_model_that_has_drifted_runs_in_fp32(bert, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("OMNIMEM_CACHE", str(tmp_path))
    monkeypatch.setattr(int8, "largest_level", lambda: 1)
    quick, exact = (SentenceEncoder(bert, device="cpu", precision=one) for one in ("auto", "fp32"))
    np.testing.assert_array_equal(quick.encode_queries(TEXTS[:2]), exact.encode_queries(TEXTS[:2]))
    assert "runs in fp32" in caplog.text


def test_a_text_model_of_another_family_runs_in_fp32_unless_int8_is_demanded(tmp_path):
    other = saved_classifier(tmp_path, "Electra")
    assert len(CrossEncoder(other, device="cpu").score([("a bowl", "red")])) == 1
    with pytest.raises(ConfigError, match="has no int8"):
        CrossEncoder(other, device="cpu", precision="int8").score([("a bowl", "red")])


@pytest.mark.weights
def test_the_text_models_agree_with_fp32_on_inputs_that_did_not_calibrate_them():
    texts = [*stock.texts("queries"), "Zwei Hunde spielen im Schnee", " ".join(stock.texts("pictures"))]
    quick, exact = (SentenceEncoder("intfloat/e5-small-v2", device="cpu", precision=one) for one in ("auto", "fp32"))
    assert (quick.encode_passages(texts) * exact.encode_passages(texts)).sum(axis=1).min() > 0.998
    assert isinstance(quick._runner._replicas[0], Int8Bert)
    name, pairs = "cross-encoder/ms-marco-MiniLM-L6-v2", [("Who will mend the boiler?", text) for text in texts]
    quick, exact = (CrossEncoder(name, device="cpu", precision=one) for one in ("auto", "fp32"))
    np.testing.assert_allclose(quick.score(pairs), exact.score(pairs), atol=0.5)
    assert isinstance(quick._runner._replicas[0].bert, Int8Bert)


@pytest.mark.weights
def test_siglip_agrees_with_fp32_on_inputs_that_did_not_calibrate_it():
    name = "google/siglip2-base-patch16-224"
    quick, exact = (SiglipEncoder(name, device="cpu", precision=precision) for precision in ("auto", "fp32"))
    pictures = [frame_at(MEDIA / "video-1.mp4", second, 448) for second in (1, 7, 13)]
    pictures += [Image.new("RGB", (9, 9), colour) for colour in ("black", "white")]
    frames = np.stack([fit(picture, quick.geometry) for picture in pictures])
    vectors = quick.encode_frames(frames)
    texts = ["a rocket at dusk", "Zwei Hunde spielen im Schnee", "boat", "the long list of things that we saw " * 9]
    assert (quick.encode_queries(texts) * exact.encode_queries(texts)).sum(axis=1).min() > 0.98
    for runner in (quick._vision, quick._text):
        assert isinstance(runner._replicas[0].encoder.layers[0], Int8Block)
    assert quick.space == exact.space
    cosines = (vectors * exact.encode_frames(frames)).sum(axis=1)
    assert cosines[:3].min() > 0.98
    assert cosines[3:].min() > 0.9  # a blank has no meaning to keep
    assert quick.encode_frames(frames[:1])[0] @ vectors[0] > 0.995
