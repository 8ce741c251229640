"""Voice detection, and Whisper through both of its libraries."""

import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest
import torch

from omnimem.base.errors import ConfigError, InputError, ModelUnavailableError
from omnimem.protocols import SPEECH_RATE, Phrase
from omnimem_models.openai_whisper import OpenAIWhisperTranscriber
from omnimem_models.runtime import int8
from omnimem_models.runtime.hardware import place
from omnimem_models.silero import SileroDetector
from omnimem_models.speech.hypothesis import Hypothesis, Vocabulary
from omnimem_models.speech.transcriber import BaseTranscriber
from omnimem_models.speech.whisper_int8 import Int8Whisper
from omnimem_models.whisper import WhisperTranscriber
from support.openai_checkpoint import openai_checkpoint

DATA = Path(__file__).parent / "data"
TINY = "openai/whisper-tiny"


def load(name):
    resampler = av.AudioResampler("flt", "mono", SPEECH_RATE)
    with av.open(DATA / name) as container:
        frames = [*container.decode(audio=0), None]
        return np.concatenate([part.to_ndarray()[0] for frame in frames for part in resampler.resample(frame)])


def silence(seconds):
    return np.zeros(round(seconds * SPEECH_RATE), dtype=np.float32)


def noise(seconds, level=0.1):
    return np.random.default_rng(0).normal(0, level, round(seconds * SPEECH_RATE)).astype(np.float32)


def music():
    """Plucked chords with overtones."""
    time = np.arange(SPEECH_RATE // 2) / SPEECH_RATE
    chords = [
        sum(np.sin(2 * np.pi * root * ratio * n * time) / n for ratio in (1, 1.25, 1.5) for n in range(1, 6))
        for root in (220, 262, 196, 294) * 4
    ]
    return (0.1 * np.array(chords) * np.exp(-4 * time)).ravel().astype(np.float32)


def words(text):
    return re.findall(r"\w+", text.lower())


def heard(phrases):
    return words(" ".join(phrase.text for phrase in phrases))


def assert_well_timed(phrases, clip):
    times = [0, *(time for phrase in phrases for time in (phrase.start, phrase.end)), len(clip) / SPEECH_RATE]
    assert times == sorted(times)
    assert all(phrase.start < phrase.end for phrase in phrases)


SPEECH, THANKS = load("speech.opus"), load("thank_you.opus")
SPOKEN = words((DATA / "speech.txt").read_text())
NO_SPEECH = {
    "empty": silence(0),
    "silence": silence(5),
    "hiss": noise(5, 1e-3),
    "noise": noise(5),
    "music": music(),
}


class TestVoiceDetection:
    @pytest.mark.parametrize("name", NO_SPEECH)
    def test_finds_nothing_without_speech(self, name):
        assert SileroDetector().find_speech(NO_SPEECH[name]) == []

    def test_a_sound_shorter_than_a_frame_has_no_speech(self):
        assert SileroDetector().find_speech(noise(0.001)) == []

    @pytest.mark.parametrize("gain", [1, 0.01])
    def test_finds_a_short_thank_you_where_it_is(self, gain):
        [(start, end)] = SileroDetector().find_speech(np.concatenate([silence(3), gain * THANKS, silence(3)]))
        audible = 3 + np.flatnonzero(np.abs(THANKS) > 0.02) / SPEECH_RATE
        assert audible[0] - 0.5 < start < audible[0] < audible[-1] < end < audible[-1] + 0.5

    def test_finds_quiet_speech_after_loud(self):
        detector = SileroDetector()
        seconds = len(SPEECH) / SPEECH_RATE
        spans = np.array(detector.find_speech(np.concatenate([SPEECH, 0.01 * SPEECH])))
        np.testing.assert_allclose(spans[spans[:, 0] > seconds] - seconds, detector.find_speech(SPEECH), atol=0.4)

    def test_spans_are_ordered_and_within_minutes_of_sound(self):
        sound = np.tile(SPEECH, 12)[SPEECH_RATE:-SPEECH_RATE]
        times = np.ravel(SileroDetector().find_speech(sound))
        assert (len(times), times[0], times[-1]) == (72, 0, len(sound) / SPEECH_RATE)
        assert all(earlier < later for earlier, later in pairwise(times))

    def test_leaves_torch_its_threads(self):
        code = (
            "import numpy, torch; from omnimem_models.silero import SileroDetector\n"
            "torch.set_num_threads(2); SileroDetector().find_speech(numpy.ones(999, 'f'))\n"
            "print(torch.get_num_threads())"
        )
        result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
        assert result.stdout == "2\n", result.stderr

    def test_reports_bad_settings(self, tmp_path):
        with pytest.raises(ConfigError, match="between 0 and 1"):
            SileroDetector(threshold=50)
        with pytest.raises(ModelUnavailableError, match=r"absent\.onnx"):
            SileroDetector(str(tmp_path / "absent.onnx")).find_speech(SPEECH)


LETTERS = Vocabulary(128, 129, 140, {}, [], lambda tokens: bytes(tokens).decode())


def hypothesis(seconds, *script, speech_probability=1.0, language_probability=1.0):
    """A hypothesis from timestamps and text, with one token for each letter."""
    written = Hypothesis(LETTERS, seconds, speech_probability, language_probability)
    for part in script:
        for token in part.encode() if isinstance(part, str) else [LETTERS.timestamp(part)]:
            if not written.add(token, -0.1):
                return written
    return written


class TestHypotheses:
    def test_phrases_stay_within_the_clip(self):
        assert hypothesis(3, 0, " one", 1, 1, " ...", 2, 2, " two", 4, 4, " invented", 5).phrases == [
            Phrase(0, 1, "one"),
            Phrase(2, 3, "two"),
        ]

    def test_words_without_a_closing_time_are_kept(self):
        assert hypothesis(30, 0, "one", 28, 28, "two").phrases[-1] == Phrase(28, 30, "two")

    @pytest.mark.parametrize("loop", [["ha " * 50], [part for n in range(1, 25) for part in ("ha ", n, n)]])
    def test_a_loop_is_cut_after_its_first_turn(self, loop):
        looped = hypothesis(30, 0, "Oh,", *loop)
        assert looped.derailed
        assert [phrase.text for phrase in looped.phrases] == ["Oh,ha"]

    def test_ordinary_repetition_is_kept(self):
        assert hypothesis(5, 0, "no, no, no, no, no", 5).phrases == [Phrase(0, 5, "no, no, no, no, no")]

    def test_tokens_are_bounded_by_the_length_of_the_clip(self):
        [phrase] = hypothesis(1, 0, " ".join(map(str, range(200)))).phrases
        assert 20 <= len(phrase.text) <= 32

    def test_doubt_about_the_language_sinks_a_word_but_not_a_passage(self):
        doubt = {"speech_probability": 0.6, "language_probability": 0.4}
        assert hypothesis(2, 0, "Yeah", 2, **doubt).confidence < 0.3
        assert hypothesis(9, 0, "The quick brown fox jumps over it", 9, **doubt).confidence > 0.5


class Scripted(BaseTranscriber):
    """Answers a piece of each length with the hypothesis that it was given for that length."""

    _bands = _decoder = _vocabulary = None

    def __init__(self, *hypotheses):
        super().__init__(place("cpu", "fp32"), None, None, 0.3)
        self._script = {round(written.seconds): written for written in hypotheses}

    def _load(self, dtype):
        return torch.nn.Identity()

    def _collate(self, pieces):
        return {"seconds": torch.tensor([round(len(piece.samples) / SPEECH_RATE) for piece in pieces])}

    def _hypotheses(self, model, batch, language):
        return [self._script[seconds] for seconds in batch["seconds"].tolist()]


class TestListeningAgain:
    def test_a_phrase_left_out_at_the_end_is_recovered(self):
        model = Scripted(hypothesis(30, 0, "the first long phrase", 29, 29), hypothesis(1, 0, "last", 2))
        assert model.transcribe([noise(30)]) == [[Phrase(0, 29, "the first long phrase"), Phrase(29, 30, "last")]]

    def test_noise_after_the_last_phrase_adds_nothing(self):
        model = Scripted(hypothesis(9, 0, "Hello", 2), hypothesis(7, 0, "Thanks", 2, speech_probability=0.2))
        assert model.transcribe([noise(9)]) == [[Phrase(0, 2, "Hello")]]

    @pytest.mark.parametrize("failure", ["1.", "ha " * 50], ids=["skipped", "looped"])
    def test_a_failed_clip_is_heard_in_halves(self, failure):
        model = Scripted(hypothesis(12, 0, failure, 12), hypothesis(5, 0, "first", 5), hypothesis(7, 0, "second", 7))
        [phrases] = model.transcribe([np.concatenate([noise(5), silence(0.1), noise(7)])])
        assert phrases == [Phrase(0, 5, "first"), Phrase(5.05, 12.05, "second")]

    def test_refuses_a_clip_it_cannot_hear_whole(self):
        with pytest.raises(InputError, match="30 s or less"):
            Scripted().transcribe([noise(30.01)])


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    return str(openai_checkpoint(TINY, tmp_path_factory.mktemp("whisper") / "tiny.pt"))


@pytest.fixture(scope="module", params=["transformers", "int8", "openai-whisper"])
def build(request):
    if request.param == "openai-whisper":
        kind, model = OpenAIWhisperTranscriber, request.getfixturevalue("converted")
    else:
        kind, model = WhisperTranscriber, TINY
    precision = "auto" if request.param == "int8" else "fp32"
    return lambda **options: kind(model, **{"device": "cpu", "precision": precision, **options})


@pytest.mark.weights
class TestWhisper:
    def test_transcribes_a_mixed_batch_quietly_and_without_ffmpeg(self, build, monkeypatch, capfd):
        monkeypatch.setenv("PATH", "")
        clips = [THANKS, SPEECH, 0.01 * SPEECH, *NO_SPEECH.values()]
        found = build().transcribe(clips)
        assert list(map(heard, found)) == [["thank", "you"], SPOKEN, SPOKEN, *[[]] * len(NO_SPEECH)]
        for phrases, clip in zip(found, clips, strict=True):
            assert_well_timed(phrases, clip)
        printed = capfd.readouterr().err.splitlines()
        assert [line for line in printed if line.strip() and "%|" not in line] == []  # a first download shows its bar

    def test_hears_the_last_words_of_a_full_clip(self, build):
        ending = np.concatenate([SPEECH, SPEECH[4 * SPEECH_RATE :], SPEECH])
        clip = ending[: -SPEECH_RATE // 3][-30 * SPEECH_RATE :]
        [phrases] = build().transcribe([clip])
        assert heard(phrases)[-11:] == SPOKEN[-11:]
        assert phrases[-1].end > 29
        assert_well_timed(phrases, clip)

    def test_encodes_each_clip_once(self, build):
        encoded = []

        def count(module, inputs):
            if type(module).__name__ in ("WhisperEncoder", "AudioEncoder"):
                encoded.append(len(inputs[0]))

        with torch.nn.modules.module.register_module_forward_pre_hook(count):
            build(precision="fp32").transcribe([THANKS, SPEECH])
        assert encoded == [2]

    def test_takes_a_language_and_half_precision(self, build):
        assert heard(build(language="en", precision="bf16").transcribe([THANKS])[0]) == ["thank", "you"]

    def test_an_unknown_language_lists_the_known(self, build):
        with pytest.raises(ConfigError, match=r"no language 'english'.* en, "):
            build(language="english").transcribe([THANKS])


@pytest.mark.weights
@pytest.mark.skipif(not int8.is_supported(), reason="needs an x86 processor with AVX2")
def test_int8_keeps_the_words_and_their_times():
    quick, exact = (WhisperTranscriber(TINY, device="cpu", precision=name) for name in ("int8", "fp32"))
    [found], [wanted] = quick.transcribe([SPEECH]), exact.transcribe([SPEECH])
    assert isinstance(quick._runner._replicas[0], Int8Whisper)
    assert heard(found) == heard(wanted)
    assert [phrase.start for phrase in found] == pytest.approx([phrase.start for phrase in wanted], abs=0.5)


@pytest.mark.parametrize("kind", [WhisperTranscriber, OpenAIWhisperTranscriber])
def test_a_missing_model_is_reported_on_first_use(kind, tmp_path):
    model = kind(str(tmp_path / "absent"), device="cpu")
    with pytest.raises(ModelUnavailableError, match="absent"):
        model.transcribe([THANKS])


def test_a_missing_package_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "whisper", None)
    with pytest.raises(ModelUnavailableError, match=r"omnimem\[whisper\]"):
        OpenAIWhisperTranscriber(device="cpu").transcribe([THANKS])
