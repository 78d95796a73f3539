"""A differentiable einsum for PyTorch."""

from typing import Any

import torch

import brim

__all__ = ["einsum"]


def einsum(
    equation: Any, /, *operands: Any, device: str | None = None, memory_limit: int | None = None
) -> torch.Tensor:
    """Takes the arguments of `torch.einsum`, and can be differentiated any number of times.

    The keywords are those of `brim.einsum`, and hold for the backward pass too.
    """
    if len(operands) == 1 and isinstance(equation, str) and isinstance(operands[0], list | tuple):
        operands = tuple(operands[0])
    for number, operand in enumerate(
        operands if isinstance(equation, str) else (equation, *operands)[:-1:2]
    ):
        if not isinstance(operand, torch.Tensor):
            raise TypeError(f"operand {number} is a {type(operand).__name__}, not a tensor")
    result: torch.Tensor = brim.einsum(
        equation, *operands, device=device, memory_limit=memory_limit
    )
    return result
