"""Tokenise texts before they are batched, so that a batch can be filled by its count of tokens."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch

from omnimem_models.runtime.batching import Runner, Tensors
from omnimem_models.runtime.hardware import PrecisionOrInt8, place

Tokens: TypeAlias = Mapping[str, Sequence[int]]
"""What a model takes for one text, without padding."""

_BATCH_PER_THREAD, _BATCH_ON_A_GPU = (8, 512), (512, 65_536)  # texts, and tokens


def text_runner(
    load: Callable[[torch.dtype], Any], device: str, precision: PrecisionOrInt8, size: int | None
) -> Runner:
    """Return a runner whose batches hold as many tokens as keep the device busy, in at most `size` texts."""
    placement, threads = place(device, precision, cpu_bf16=False, has_int8=True), max(2, torch.get_num_threads())
    texts, tokens = (threads * one for one in _BATCH_PER_THREAD) if placement.on_cpu else _BATCH_ON_A_GPU
    return Runner(load, placement, size or texts, tokens)


def tokenised(tokenizer: Any, *columns: Sequence[str], limit: int) -> list[Tokens]:
    """Return the tokens of each text, or with two columns of each pair, cut off at the limit."""
    if not columns[0]:
        return []
    found = tokenizer(*map(list, columns), truncation=True, max_length=limit, return_attention_mask=True)
    return [dict(zip(found, row, strict=True)) for row in zip(*found.values(), strict=True)]


def count(tokens: Tokens) -> int:
    return len(tokens["input_ids"])


def padded(tokenizer: Any, rows: Sequence[Tokens]) -> Tensors:
    """Return a batch, padded on the right."""
    shape = len(rows), max(map(count, rows))
    batch = {name: np.full(shape, (name == "input_ids" and tokenizer.pad_token_id) or 0, np.int64) for name in rows[0]}
    for at, row in enumerate(rows):
        for name, values in row.items():
            batch[name][at, : len(values)] = values
    return {name: torch.from_numpy(values) for name, values in batch.items()}
