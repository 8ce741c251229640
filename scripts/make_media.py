"""Make the media of the tests and of the demo.

Needs piper-tts, av, pillow, scikit-image and huggingface-hub, best in an environment of their own,
and downloads one Piper voice. Sources and terms are in omnimem/runtime/demo/media/CREDITS.md.

    python -m venv ../media-venv
    ../media-venv/bin/pip install piper-tts av pillow scikit-image huggingface-hub
    ../media-venv/bin/python scripts/make_media.py
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import numpy as np
from huggingface_hub import hf_hub_download
from matplotlib import rc_context
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from PIL import ExifTags, Image, ImageDraw, ImageFont
from piper import PiperVoice, SynthesisConfig
from skimage import data as photos

ROOT = Path(__file__).resolve().parent.parent
TEST_DATA = ROOT / "tests" / "data"
DEMO_MEDIA = ROOT / "omnimem" / "runtime" / "demo" / "media"

VOICE_REPO = "rhasspy/piper-voices"
VOICE_FILE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SAMPLES_PER_SECOND = 22_050
MARGIN_SECONDS = 0.4

FRAME_WIDTH, FRAME_HEIGHT = 512, 384
FRAMES_PER_SECOND = 24
SHOT_SECONDS = 5
PAN_WINDOW = 0.9  # of the largest window that fits the photo

POLICY = (
    "Hillside Mutual\nMotorcycle insurance policy\nThe cover begins on 1 June 2024 and lasts for one year.",
    "Claims\nReport an accident within seven days.\nThe excess for each claim is 250 pounds.",
)
SPEECH = (
    "The train to the coast leaves early in the morning.",
    "Please bring a warm jacket and a bottle of water.",
    "We will have dinner at the old house near the river.",
)
VOICEMAIL = (
    "Hello!",
    "It's the garage.",
    "Your motorcycle is ready.",
    "We close at six, and the code for the side gate is four seven one nine.",
)
NARRATION = ("The next planetarium show starts on Friday at seven.",)
RECEIPT = (("Brake pads", 32.00), ("Engine oil", 14.50), ("Spark plug", 8.00), ("Labour", 30.00))


def load_voice() -> PiperVoice:
    return PiperVoice.load(hf_hub_download(VOICE_REPO, VOICE_FILE), hf_hub_download(VOICE_REPO, f"{VOICE_FILE}.json"))


def silence(seconds: float) -> np.ndarray:
    return np.zeros(round(seconds * SAMPLES_PER_SECOND), np.float32)


def speak(voice: PiperVoice, sentences: Sequence[str], pause_seconds: float = 0.4) -> np.ndarray:
    """Return mono samples. The voice's noise is off, so every run says it the same way."""
    config = SynthesisConfig(length_scale=1.1, noise_scale=0.0, noise_w_scale=0.0, volume=0.8)
    parts = []
    for sentence in sentences:
        parts += [chunk.audio_float_array for chunk in voice.synthesize(sentence, config)]
        parts.append(silence(pause_seconds))
    return np.concatenate([silence(MARGIN_SECONDS), *parts[:-1], silence(MARGIN_SECONDS)])


def audio_frame(samples: np.ndarray) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(samples[np.newaxis].astype(np.float32), format="flt", layout="mono")
    frame.sample_rate = SAMPLES_PER_SECOND
    frame.pts = 0
    return frame


def write_opus(path: Path, samples: np.ndarray) -> None:
    with av.open(path, "w", options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream("libopus", rate=48_000, layout="mono", bit_rate=24_000)
        container.mux(stream.encode(audio_frame(samples)))
        container.mux(stream.encode())


def pan(photo: np.ndarray) -> Iterator[Image.Image]:
    """Yield the frames of one shot, which drifts from left to right along the top of the photo."""
    image = Image.fromarray(photo)
    scale = PAN_WINDOW * min(image.width / FRAME_WIDTH, image.height / FRAME_HEIGHT)
    width, height = FRAME_WIDTH * scale, FRAME_HEIGHT * scale
    for left in np.linspace(0, image.width - width, SHOT_SECONDS * FRAMES_PER_SECOND):
        yield image.resize(
            (FRAME_WIDTH, FRAME_HEIGHT),
            Image.Resampling.LANCZOS,
            box=(left, 0, min(left + width, image.width), height),
        )


def write_video(path: Path, shots: Sequence[np.ndarray], narration: np.ndarray) -> None:
    """Write the shots with hard cuts between them, and the narration over the last one."""
    last_shot = silence(SHOT_SECONDS)
    last_shot[: len(narration)] = narration
    sound = np.concatenate([silence(SHOT_SECONDS * (len(shots) - 1)), last_shot])
    with av.open(path, "w", options={"movflags": "+faststart", "fflags": "+bitexact"}) as container:
        video = container.add_stream("libx264", rate=FRAMES_PER_SECOND, options={"crf": "25"})
        video.width, video.height, video.pix_fmt = FRAME_WIDTH, FRAME_HEIGHT, "yuv420p"
        audio = container.add_stream("aac", rate=SAMPLES_PER_SECOND, layout="mono", bit_rate=48_000)
        for shot in shots:
            for image in pan(shot):
                container.mux(video.encode(av.VideoFrame.from_image(image)))
        container.mux(video.encode())
        container.mux(audio.encode(audio_frame(sound)))
        container.mux(audio.encode())


def draw_receipt() -> Image.Image:
    image = Image.new("L", (480, 560), "white")
    draw = ImageDraw.Draw(image)
    large, small = ImageFont.load_default(36), ImageFont.load_default(26)
    draw.text((240, 60), "HILLSIDE REPAIR SHOP", font=large, anchor="mm", fill="black")
    draw.text((240, 110), "Receipt no. 2038", font=small, anchor="mm", fill="black")
    for row, (item, price) in enumerate(RECEIPT):
        draw.text((50, 190 + 48 * row), item, font=small, anchor="lm", fill="black")
        draw.text((430, 190 + 48 * row), f"{price:.2f}", font=small, anchor="rm", fill="black")
    for y in (148, 376):
        draw.line((50, y, 430, y), fill="black", width=2)
    total = sum(price for _, price in RECEIPT)
    draw.text((430, 424), f"TOTAL {total:.2f}", font=large, anchor="rm", fill="black")
    draw.text((240, 500), "Paid by card", font=small, anchor="mm", fill="black")
    return image


def write_policy(path: Path) -> None:
    with rc_context({"pdf.use14corefonts": True}), PdfPages(path, metadata={"CreationDate": None}) as document:
        for text in POLICY:
            page = Figure(figsize=(5.8, 8.3))
            page.text(0.1, 0.9, text, va="top", linespacing=2)
            document.savefig(page)


def write_located_photo(path: Path, photo: np.ndarray, north: float, west: float) -> None:
    exif, tag = Image.Exif(), ExifTags.GPS
    latitude = {tag.GPSLatitudeRef: "N", tag.GPSLatitude: (north, 0, 0)}
    exif[ExifTags.IFD.GPSInfo] = {**latitude, tag.GPSLongitudeRef: "W", tag.GPSLongitude: (west, 0, 0)}
    Image.fromarray(photo).save(path, quality=85, optimize=True, exif=exif)


def make_test_data(voice: PiperVoice) -> None:
    TEST_DATA.mkdir(parents=True, exist_ok=True)
    write_opus(TEST_DATA / "speech.opus", speak(voice, SPEECH, pause_seconds=1.0))
    (TEST_DATA / "speech.txt").write_text("\n".join(SPEECH) + "\n", encoding="utf-8")
    write_opus(TEST_DATA / "thank_you.opus", speak(voice, ["Thank you."]))


def make_demo_media(voice: PiperVoice) -> None:
    DEMO_MEDIA.mkdir(parents=True, exist_ok=True)
    stills = (photos.chelsea(), photos.coffee())
    for number, photo in enumerate(stills, start=1):
        Image.fromarray(photo).save(DEMO_MEDIA / f"photo-{number}.jpg", quality=85, optimize=True)
    draw_receipt().save(DEMO_MEDIA / "photo-3.png", optimize=True)
    write_opus(DEMO_MEDIA / "voicemail.opus", speak(voice, VOICEMAIL))
    shots = (photos.astronaut(), photos.rocket(), photos.hubble_deep_field())
    write_video(DEMO_MEDIA / "video-1.mp4", shots, speak(voice, NARRATION))
    write_policy(DEMO_MEDIA / "policy.pdf")
    write_located_photo(DEMO_MEDIA / "launch.jpg", photos.rocket(), north=28.562, west=80.577)


def main() -> None:
    voice = load_voice()
    make_test_data(voice)
    make_demo_media(voice)


if __name__ == "__main__":
    main()
