"""Small real media files, in the colours and pitches that the toy models know."""

from pathlib import Path

import av
import numpy as np
from PIL import Image
from toy_models import COLOURS, PITCHES

from omnimem import Config

TOY = Path(__file__).with_name("toy.toml")
RATE = 16_000


def toy(**changes):
    return Config.load({"extends": str(TOY), **changes})


def photo(path, colour, shade=0, **options):
    """Photos of one colour differ in content if their shades do."""
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.new("RGB", (64 + shade, 48), COLOURS[colour])
    image.save(path, **options)
    return path


def tones(parts):
    """Each part is a pitch's name, or None for silence, with its seconds."""
    waves = [0.5 * np.sin(2 * np.pi * PITCHES.get(name, 0) * np.arange(int(RATE * s)) / RATE) for name, s in parts]
    return np.concatenate(waves).astype(np.float32)


def recording(path, parts, codec="flac"):
    with av.open(path, "w") as container:
        _write_sound(container, container.add_stream(codec, rate=RATE, layout="mono"), parts)
    return path


def tracks(path, sounds, codec="flac", options=None):
    """A recording with a track for each list of channels."""
    layouts = [{1: "mono", 2: "stereo", 6: "5.1"}[len(channels)] for channels in sounds]
    with av.open(path, "w", container_options=options) as container:
        streams = [container.add_stream(codec, rate=RATE, layout=layout) for layout in layouts]
        for track, layout, channels in zip(streams, layouts, sounds, strict=True):
            frame = av.AudioFrame.from_ndarray(np.array(channels, np.float32), format="fltp", layout=layout)
            frame.sample_rate, frame.pts = RATE, 0
            container.mux([*track.encode(frame), *track.encode()])
    return path


def noise(seed, size=(96, 64)):
    """Pixels that do not compress."""
    return np.random.default_rng(seed).integers(0, 255, (size[1], size[0], 3), np.uint8)


def facts(path):
    """What a decoding worker would say of a file."""
    from omnimem.media.probe import probe

    return list(probe(path))[-1]


def video(
    path,
    shots,
    sound=None,
    rotation=0,
    metadata=None,
    codec="libx264",
    size=(96, 64),
    rate=8,
    prepare=None,
    options=None,
):
    """Each shot is a colour's name, or an array of pixels, with its seconds. `prepare` is given the picture track."""
    with av.open(path, "w", container_options=options) as container:
        container.metadata.update(metadata or {})
        picture = container.add_stream(codec, rate=rate, width=size[0], height=size[1], pix_fmt="yuv420p")
        if rotation:
            picture.set_display_rotation(rotation)
        if prepare:
            prepare(picture)
        track = container.add_stream("aac", rate=RATE, layout="mono") if sound else None
        for content, seconds in shots:
            pixels = np.full((size[1], size[0], 3), COLOURS[content], np.uint8) if isinstance(content, str) else content
            for _ in range(round(rate * seconds)):
                container.mux(picture.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(picture.encode())
        if track:
            _write_sound(container, track, sound)
    return path


def _write_sound(container, track, parts):
    frame = av.AudioFrame.from_ndarray(tones(parts)[np.newaxis], format="flt", layout="mono")
    frame.sample_rate, frame.pts = RATE, 0
    container.mux(track.encode(frame))
    container.mux(track.encode())
