"""Other ways from files to searchable rows, with the same weights. Each is set up as its makers advise for speed."""

import io
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any, TypeAlias

import lancedb
import torch
from PIL import Image

from omnimem import Config
from omnimem_eval.bench.plain import PLAIN, PlainText, PlainVision, PlainWhisper, a_frame_a_second, photo
from omnimem_models.runtime.checkpoint import Checkpoint
from omnimem_models.runtime.hardware import place

Rows: TypeAlias = list[dict[str, Any]]
Peer: TypeAlias = Callable[[Sequence[Path]], Rows]
Pictures: TypeAlias = Callable[[Path], list[Image.Image]]


_tables = count()


@dataclass
class Peers:
    """Each peer loads its model on its first call. `folder` is theirs to write in."""

    config: Config
    device: str
    folder: Path

    def of(self, kind: str) -> dict[str, Peer]:
        """Return the peers for a modality, by label."""
        if kind == "audio":
            transcribers = {PLAIN: self._plain_words, "faster-whisper": self._faster_words}
            return {label: partial(self._recordings, transcribe) for label, transcribe in transcribers.items()}
        pictures = photo if kind == "image" else a_frame_a_second
        peers: dict[str, Peer] = {
            PLAIN: partial(self._plain_pictures, pictures),
            "sentence-transformers, batched": partial(self._batched_pictures, pictures),
        }
        return peers | ({"LanceDB embedding function": self._lance_pictures} if kind == "image" else {})

    def plain_texts(self, texts: Sequence[str]) -> Rows:
        return self._stored([{"text": text, "vector": self.text.encode(text)} for text in texts])

    @cached_property
    def vision(self) -> PlainVision:
        return PlainVision(self._weights("visual"), self._first_device)

    def _plain_pictures(self, pictures: Pictures, paths: Sequence[Path]) -> Rows:
        rows = [{"path": str(path), "vector": one} for path in paths for one in self.vision.encode(pictures(path))]
        return self._stored(rows)

    def _batched_pictures(self, pictures: Pictures, paths: Sequence[Path]) -> Rows:
        frames = [(path, frame) for path in paths for frame in pictures(path)]
        vectors = self._sentence_transformer.encode([frame for _, frame in frames], normalize_embeddings=True)
        return self._stored([{"path": str(path), "vector": v} for (path, _), v in zip(frames, vectors, strict=True)])

    def _lance_pictures(self, paths: Sequence[Path]) -> Rows:
        table = lancedb.connect(self.folder).create_table(f"t{next(_tables)}", schema=self._lance_schema)
        with redirect_stderr(io.StringIO()):  # its progress bar
            table.add([{"path": str(path)} for path in paths])
        return list(table.to_arrow().to_pylist())

    def _recordings(self, transcribe: Callable[[Path], str], paths: Sequence[Path]) -> Rows:
        texts = zip(paths, map(transcribe, paths), strict=True)
        return self._stored([{"path": str(p), "text": text, "vector": self.text.encode(text)} for p, text in texts])

    def _plain_words(self, path: Path) -> str:
        return self._whisper.transcribe(path)

    def _faster_words(self, path: Path) -> str:
        segments, _ = self._faster_whisper.transcribe(str(path), beam_size=1, batch_size=8)
        return "".join(segment.text for segment in segments)

    def _stored(self, rows: Rows) -> Rows:
        lancedb.connect(self.folder).create_table(f"t{next(_tables)}", rows)
        return rows

    def _weights(self, role: str) -> Path:
        spec = self.config.models()[role]
        return Checkpoint(spec.model, spec.revision).folder

    @property
    def _first_device(self) -> str:
        return str(place(self.device).devices[0])

    @cached_property
    def text(self) -> PlainText:
        return PlainText(self._weights("text"), self._first_device)

    @cached_property
    def _whisper(self) -> PlainWhisper:
        return PlainWhisper(self._weights("speech"), self._first_device)

    @cached_property
    def _sentence_transformer(self) -> Any:
        from sentence_transformers import SentenceTransformer

        precision = {"dtype": place(self.device).dtype}
        return SentenceTransformer(str(self._weights("visual")), device=self._first_device, model_kwargs=precision)

    @cached_property
    def _lance_schema(self) -> Any:
        """LanceDB's function expects the features as a tensor, which transformers 5 wraps in an output."""
        from lancedb.embeddings import get_registry
        from lancedb.embeddings.siglip import SigLipEmbeddings
        from lancedb.pydantic import LanceModel, Vector

        made: list[Any] = []

        @get_registry().register("siglip-unwrapped")
        class Unwrapped(SigLipEmbeddings):  # type: ignore[misc]
            def __init__(self, **options: Any) -> None:
                super(SigLipEmbeddings, self).__init__(**options)
                made[:] = made or [_unwrapped(SigLipEmbeddings(**options))]  # it is rebuilt for each table
                self._torch, self._processor, self._model = torch, made[0]._processor, made[0]._model
                self._ndims = self._model.config.vision_config.hidden_size

        function = Unwrapped.create(model_name=str(self._weights("visual")), device=self._first_device, max_retries=0)

        class Photo(LanceModel):  # type: ignore[misc]
            path: str = function.SourceField()
            vector: Vector(function.ndims()) = function.VectorField()  # type: ignore[valid-type]

        return Photo

    @cached_property
    def _faster_whisper(self) -> Any:
        from ctranslate2.converters import TransformersConverter
        from faster_whisper import BatchedInferencePipeline, WhisperModel

        converter = TransformersConverter(str(self._weights("speech")), copy_files=["tokenizer.json"])
        folder = converter.convert(str(self.folder / "faster-whisper"))
        device, precision = ("cuda", "float16") if self._first_device.startswith("cuda") else ("cpu", "int8")
        model = WhisperModel(folder, device, compute_type=precision, cpu_threads=torch.get_num_threads())
        return BatchedInferencePipeline(model)


def _unwrapped(function: Any) -> Any:
    features = function._model.get_image_features
    function._model.get_image_features = lambda pixels: features(pixels).pooler_output
    return function
