"""Run a model over many inputs: in batches, on every device, within the memory there is."""

import logging
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias, TypeVar

import numpy as np
import torch
from accelerate.utils.memory import clear_device_cache, should_reduce_batch_size

from omnimem.base.errors import ModelError
from omnimem.protocols import Vectors
from omnimem_models.runtime import residency
from omnimem_models.runtime.hardware import Placement

Item = TypeVar("Item")
Tensors: TypeAlias = Mapping[str, torch.Tensor]
Forward: TypeAlias = Callable[[Any, Tensors], Any]
"""Takes a model and a batch on its device; returns a tensor or a list with one row per item."""

_BATCHES_IN_FLIGHT = 4
_LESS_MEMORY = "Choose a smaller model (--config fast) or another device (--device cpu)."
_BATCHES_BEFORE_GROWING = 16

SAMPLES = "samples"
"""The input of this name stays in fp32, whatever the model's precision."""

log = logging.getLogger("omnimem")


class Runner:
    """Loads a model on first use, a copy per device, and feeds it batches.

    With `batch_tokens`, the items' `length` counts tokens, and a batch holds no more of them, padding included.
    """

    def __init__(
        self,
        load: Callable[[torch.dtype], torch.nn.Module],
        placement: Placement,
        batch_size: int,
        batch_tokens: int | None = None,
    ) -> None:
        self.placement = placement
        self.batch_size = self._full_size = batch_size
        self._patience, self._fitted = _BATCHES_BEFORE_GROWING, 0
        self._batch_tokens = batch_tokens
        self._load = load
        self._replicas: list[torch.nn.Module] = []
        self._lock = placement.lock()

    def __del__(self) -> None:
        """torch keeps freed memory for itself, where other programs cannot have it."""
        if self._replicas and not self.placement.on_cpu and not sys.is_finalizing():
            self.unload()
            if self.placement.devices[0].type == "cuda":
                torch.cuda.empty_cache()

    @property
    def items_per_call(self) -> int:
        """How many items one call needs to fill every device and overlap copies with compute."""
        batches = 1 if self.placement.on_cpu else _BATCHES_IN_FLIGHT
        return self.batch_size * batches * len(self.placement.devices)

    def unload(self) -> None:
        """Let go of the weights. A batch under way keeps its own reference."""
        self._replicas = []

    def map(
        self,
        items: Sequence[Item],
        collate: Callable[[Sequence[Item]], Tensors],
        forward: Forward,
        length: Callable[[Item], int] | None = None,
    ) -> list[Any]:
        """Return one result per item, in order. With `length`, similar lengths share a batch."""
        if not items:
            return []
        order = list(range(len(items)))
        if length is not None:
            order.sort(key=lambda index: -length(items[index]))
        devices = self.placement.devices[: -(-len(items) // self.batch_size)]
        shares = [order[first :: len(devices)] for first in range(len(devices))]
        collating = threading.Lock()  # fast tokenizers must not be entered by two threads

        def stage(batch: Sequence[Item]) -> Tensors:
            with collating:
                return collate(batch)

        def run(model: torch.nn.Module, device: torch.device, share: list[int]) -> list[Any]:
            return self._run_shrinking(model, device, [items[index] for index in share], stage, forward, length)

        with self._lock:
            replicas = self._loaded()
            if self.batch_size < self._full_size and self._fitted >= self._patience:
                # It waits longer each time, in case the larger batch never fits.
                self.batch_size = min(2 * self.batch_size, self._full_size)
                self._patience, self._fitted = 2 * self._patience, 0
            if len(shares) == 1:
                outputs = [run(replicas[0], devices[0], shares[0])]
            else:
                with ThreadPoolExecutor(len(shares)) as threads:
                    outputs = list(threads.map(run, replicas, devices, shares))
        placed = {
            index: row
            for share, rows in zip(shares, outputs, strict=True)
            for index, row in zip(share, rows, strict=True)
        }
        return [placed[index] for index in range(len(items))]

    def embed(
        self,
        items: Sequence[Item],
        collate: Callable[[Sequence[Item]], Tensors],
        forward: Forward,
        length: Callable[[Item], int] | None = None,
    ) -> Vectors:
        """Like `map`, for a model that returns features; they come back as unit float32 rows."""

        def unit(model: Any, batch: Tensors) -> torch.Tensor:
            return torch.nn.functional.normalize(forward(model, batch).float(), dim=-1)

        vectors = np.asarray(self.map(items, collate, unit, length), dtype=np.float32)
        if not np.isfinite(vectors).all():
            raise ModelError('An encoder overflowed. Set precision = "fp32" in its config section.')
        return vectors

    def _loaded(self) -> list[torch.nn.Module]:
        devices, dtype = self.placement.devices, self.placement.dtype
        while not (replicas := self._replicas):
            try:
                self._replicas = replicas = [self._load(dtype).to(one).eval() for one in devices]
                break
            except RuntimeError as error:
                if not _is_out_of_memory(error):
                    raise
                if not residency.evict_others(self):
                    raise ModelError(f"A model does not fit in the memory of {devices[0]}. {_LESS_MEMORY}") from error
            clear_device_cache(garbage_collection=True)
        residency.note_use(self, replicas[0])
        return replicas

    def _run_shrinking(
        self,
        model: torch.nn.Module,
        device: torch.device,
        items: Sequence[Item],
        collate: Callable[[Sequence[Item]], Tensors],
        forward: Forward,
        length: Callable[[Item], int] | None,
    ) -> list[Any]:
        """Run all items on one device. When memory runs out, the other models go first, and then half the batch."""
        results: list[Any] = []
        while len(results) < len(items):
            batches = self._batches(items[len(results) :], length)
            try:
                self._run_overlapped(model, device, batches, collate, forward, results)
            except RuntimeError as error:
                if not _is_out_of_memory(error):
                    raise
                if residency.evict_others(self):
                    log.info("%s ran out of memory, so the other models were unloaded.", device)
                elif (size := len(self._batches(items[len(results) :], length)[0])) > 1:
                    self.batch_size, self._fitted = size // 2, 0
                    log.warning("%s ran out of memory; for now, batches hold %d.", device, self.batch_size)
                else:
                    raise ModelError(f"One input does not fit in the memory of {device}. {_LESS_MEMORY}") from error
            if len(results) < len(items):
                clear_device_cache(garbage_collection=True)  # only now is the failed batch released
        return results

    def _batches(self, items: Sequence[Item], length: Callable[[Item], int] | None) -> list[Sequence[Item]]:
        """Cut items that come longest first."""
        batches, start = [], 0
        while start < len(items):
            size = self.batch_size
            if length and self._batch_tokens:
                size = min(size, max(1, self._batch_tokens // max(1, length(items[start]))))
            batches.append(items[start : start + size])
            start += size
        return batches

    @torch.inference_mode()
    def _run_overlapped(
        self,
        model: torch.nn.Module,
        device: torch.device,
        batches: Sequence[Sequence[Item]],
        collate: Callable[[Sequence[Item]], Tensors],
        forward: Forward,
        results: list[Any],
    ) -> None:
        """Prepare and copy each batch while the device still computes the one before it."""
        transfer = _Transfer(device, self.placement.dtype)
        staged = transfer.send(collate(batches[0]))
        for following in [*batches[1:], None]:
            output = forward(model, transfer.receive(staged))
            if following is not None:
                staged = transfer.send(collate(following))
            rows = output.cpu().numpy() if isinstance(output, torch.Tensor) else output
            results.extend(rows)
            self._fitted += 1


def _is_out_of_memory(error: RuntimeError) -> bool:
    """MPS, cuDNN and the CPU each raise a plain error with their own words."""
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error) or should_reduce_batch_size(error)


class _Transfer:
    """Carries batches to a device: on CUDA through pinned memory and a stream of its own."""

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self._device = device
        self._dtype = dtype
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def send(self, batch: Tensors) -> Tensors:
        if self._stream is None:
            return {name: tensor.to(self._device) for name, tensor in batch.items()}
        with torch.cuda.stream(self._stream):
            return {name: tensor.pin_memory().to(self._device, non_blocking=True) for name, tensor in batch.items()}

    def receive(self, batch: Tensors) -> Tensors:
        """Wait for the copy, and give floating-point inputs the model's precision."""
        if self._stream is not None:
            compute = torch.cuda.current_stream(self._device)
            compute.wait_stream(self._stream)
            for tensor in batch.values():
                tensor.record_stream(compute)
        return {
            name: tensor.to(self._dtype) if tensor.is_floating_point() and name != SAMPLES else tensor
            for name, tensor in batch.items()
        }
