"""Find a model's files: in a folder, in the hub's cache, or by downloading them."""

import hashlib
import json
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from omnimem.base.errors import ConfigError, ModelUnavailableError

_SETTINGS = ["*.json", "*.txt", "*.model", "*.jinja"]
_WEIGHTS = ["*.safetensors", "*pytorch_model*.bin"]
_OTHER_RUNTIMES = ["onnx/*", "openvino/*", "original/*", "*.fp32*"]
_SAMPLED_BYTES = 1 << 20
_BAR = "{desc:<26}{percentage:3.0f}% |{bar:20}| {n_fmt}B/{total_fmt}B, {rate_fmt}, {remaining} left"
_LOGGED_EVERY_SECONDS = 10

_loading = threading.Lock()  # transformers patches torch for the whole process while it loads

log = logging.getLogger("omnimem")


class Checkpoint:
    """A model on the Hugging Face hub or in a folder. A cached one never touches the network."""

    def __init__(self, model: str, revision: str | None = None) -> None:
        self.model = model
        self._wanted = revision

    @cached_property
    def folder(self) -> Path:
        """The model's files, downloaded if need be."""
        return self.cached() or self._download()

    @cached_property
    def revision(self) -> str:
        """The hub's commit, or for a folder a digest of its weights' sizes and both their ends."""
        if not self._is_local:
            return self.folder.name
        digest = hashlib.sha256()
        for path in _weights(self.folder):
            with path.open("rb") as file:
                size = path.stat().st_size
                digest.update(b"%d:%b" % (size, file.read(_SAMPLED_BYTES)))
                file.seek(max(0, size - _SAMPLED_BYTES))
                digest.update(file.read())
        return digest.hexdigest()[:40]

    @property
    def _is_local(self) -> bool:
        return Path(self.model).expanduser().is_dir()

    def cached(self) -> Path | None:
        """The model's folder, if all of it is on this machine already."""
        if self._is_local:
            return Path(self.model).expanduser()
        from huggingface_hub import snapshot_download
        from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError

        for weights in _WEIGHTS:
            try:
                folder = Path(snapshot_download(self.model, local_files_only=True, **self._filters(weights)))
            except LocalEntryNotFoundError:
                continue
            except HFValidationError as error:
                raise self._unavailable("it is neither a folder nor a hub name") from error
            if _has_all_weights(folder):
                return folder
        return None

    def download_bytes(self) -> int:
        """How much is still to be fetched."""
        if self.cached():
            return 0
        for weights in _WEIGHTS:
            files = self._ask_hub(weights, show=None)
            if any(Path(file.filename).match(weights) for file in files):
                return sum(file.file_size for file in files if file.will_download)
        raise self._unavailable("its repository holds no PyTorch weights")

    def settings(self, name: str) -> Any:
        """One of the model's JSON files, or None if it has no such file."""
        path = self.folder / name
        return json.loads(path.read_text(encoding="utf-8")) if path.is_file() else None

    def load(self, class_name: str, **options: Any) -> Any:
        """Call `from_pretrained` of a class of transformers on the model's files."""
        folder = self.folder
        with _loading, quiet_transformers():
            import transformers

            try:
                return getattr(transformers, class_name).from_pretrained(folder, **options)
            except (OSError, ValueError, ImportError) as error:
                raise self._unavailable(f"{class_name} cannot load it: {error}") from error

    def load_model(self, class_name: str, **options: Any) -> Any:
        """Like `load`, but refuse to fill in missing weights at random, as transformers would."""
        model, loaded = self.load(class_name, output_loading_info=True, **options)
        if missing := sorted(key for key in loaded["missing_keys"] if not key.startswith("pooler.")):
            raise self._unavailable(f"it is no {type(model).__name__}: it lacks {missing[0]}")
        return model

    def _filters(self, weights: str) -> dict[str, Any]:
        patterns = [*_SETTINGS, weights]
        return {"revision": self._wanted, "allow_patterns": patterns, "ignore_patterns": _OTHER_RUNTIMES}

    def _download(self) -> Path:
        log.info("Downloading %s.", self.model)
        for weights in _WEIGHTS:
            with _download_progress() as show:
                folder = Path(self._ask_hub(weights, show))
            if _has_all_weights(folder):
                return folder
        raise self._unavailable("its repository holds no PyTorch weights")

    def _ask_hub(self, weights: str, show: Callable[[int, int], None] | None) -> Any:
        """Download the files and `show` the bytes done and their total. Without `show`, only list the files."""
        from huggingface_hub import snapshot_download

        try:
            with _errors_only("huggingface_hub"):
                return snapshot_download(
                    self.model, dry_run=not show, tqdm_class=_relay(show), **self._filters(weights)
                )
        except Exception as error:  # the hub's errors share no base with its HTTP client's
            cause = str(error.__cause__ or error).strip().splitlines() or [type(error).__name__]
            raise self._unavailable(
                f"the hub did not serve it ({cause[0].rstrip('.').removesuffix(': None')})"
            ) from error

    def _unavailable(self, cause: str) -> ModelUnavailableError:
        return ModelUnavailableError(
            f"The model {self.model} is not available: {cause}. Check the name and the connection "
            "(HF_TOKEN for a gated model), or set `model` in the config to a folder that holds it."
        )


class FromCheckpoint:
    """A back end whose weights are one checkpoint. One that runs only a `_MODEL_TYPE` meets others with `_ADVICE`."""

    _checkpoint: Checkpoint
    _MODEL_TYPE = _ADVICE = ""

    def download_bytes(self) -> int:
        return self._checkpoint.download_bytes()

    @cached_property
    def _config(self) -> Any:
        config = self._checkpoint.load("AutoConfig")
        if self._MODEL_TYPE not in ("", config.model_type):
            raise ConfigError(f"{self._checkpoint.model} is a {config.model_type} model. {self._ADVICE}")
        return config

    @cached_property
    def _tokenizer(self) -> Any:
        return self._checkpoint.load("AutoTokenizer", config=self._config)


def _weights(folder: Path) -> list[Path]:
    return sorted(path for pattern in _WEIGHTS for path in folder.glob(pattern))


def _has_all_weights(folder: Path) -> bool:
    """False for a download that was interrupted between two shards."""
    names = {path.name for path in _weights(folder)}
    shard_counts = {int(name.rsplit("-of-", 1)[1].split(".")[0]) for name in names if "-of-" in name}
    return bool(names) and all(len(names) >= count for count in shard_counts)


@contextmanager
def _download_progress() -> Iterator[Callable[[int, int], None]]:
    """Give a function that shows bytes done and their total: as a bar on a terminal, else in the log now and then."""
    from huggingface_hub.utils.tqdm import tqdm

    logged_at = time.monotonic()

    def show(done: int, total: int) -> None:
        nonlocal logged_at
        if not bar.disable:
            bar.total = total
            bar.update(max(0, done - bar.n))
        elif time.monotonic() - logged_at >= _LOGGED_EVERY_SECONDS:
            logged_at = time.monotonic()
            log.info("  %d of %d MB", done / 1e6, total / 1e6)

    style: dict[str, Any] = {"unit": "B", "unit_scale": True, "bar_format": _BAR, "delay": 1, "leave": False}
    bar: Any = tqdm(desc="Downloading", disable=None, **style)  # type: ignore[no-untyped-call]
    with bar:
        yield show


def _relay(show: Callable[[int, int], None] | None) -> Any:
    """A class to stand in for the hub client's several bars. It draws nothing, and passes on counts of bytes."""
    from tqdm import tqdm

    class Relay(tqdm):  # type: ignore[type-arg]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            options["disable"] = True
            super().__init__(*arguments, **options)
            self._counts_bytes = options.get("unit") == "B"

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            if show and self._counts_bytes:
                show(int(self.n), int(self.total or 0))

    return Relay


@contextmanager
def _errors_only(library: str) -> Iterator[None]:
    """Hide a library's warnings for a while, such as the hub's advice to get a token."""
    logger = logging.getLogger(library)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide the bar of loading, and the report of unused weights that loading one tower of two always prints."""
    from transformers.utils.logging import set_tqdm_hook

    earlier = set_tqdm_hook(lambda factory, arguments, options: factory(*arguments, **options | {"disable": True}))
    try:
        with _errors_only("transformers"):
            yield
    finally:
        set_tqdm_hook(earlier)
