"""vmap for the calls that have no batched form."""

from collections.abc import Callable, Sequence
from typing import Any

import torch


def run_each(
    run: Callable[[list[Any]], Sequence[Any]],
    tensors: Sequence[Any],
    modes: Sequence[int | None],
    count: int,
) -> list[Any]:
    """Runs once for each member of the batch, which each tensor has at its entry of `modes`. The
    results have it first. An empty batch runs once on zeros, which gives their shapes."""

    def member(tensor: Any, mode: int | None, number: int) -> Any:
        if mode is None:
            return tensor
        return tensor.select(mode, number) if count else tensor.sum(mode, dtype=tensor.dtype)

    pairs = list(zip(tensors, modes, strict=True))
    runs = [run([member(*pair, number) for pair in pairs]) for number in range(max(count, 1))]
    stacks = map(torch.stack, zip(*runs, strict=True))
    return [each if count else each[:0] for each in stacks]
