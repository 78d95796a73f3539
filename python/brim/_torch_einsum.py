"""The arguments of torch.einsum, on the way to a differentiable contraction."""

from collections.abc import Callable
from typing import Any

import torch

from brim import _network
from brim._arrays import Shape
from brim._autograd import contract_differentiably
from brim._contraction import Request, contract
from brim._limits import Size
from brim._network import Network


def _bind(equation: str, shapes: tuple[Shape, ...]) -> Network:
    """PyTorch sums the modes of a "..." that the output lacks, where NumPy refuses."""
    terms, arrow, result = equation.partition("->")
    if not arrow or "..." in result or "..." not in terms:
        return _network.bind(equation, shapes)
    inputs, output = _network.bind(f"{equation}...", shapes)
    return Network(inputs, output[: len(result.replace(" ", ""))])


def einsum(
    equation: Any, /, *operands: Any, device: str | None = None, memory_limit: Size = None
) -> torch.Tensor:
    """Takes the arguments of `torch.einsum`, and can be differentiated any number of times.

    The keywords are those of `brim.einsum`, and hold for the backward pass too.
    """
    if torch.compiler.is_compiling():  # it has only stand-ins for tensors, with no memory
        compiler: Any = torch.compiler
        untraced: Callable[..., torch.Tensor] = compiler.disable(einsum)
        return untraced(equation, *operands, device=device, memory_limit=memory_limit)
    if len(operands) == 1 and isinstance(equation, str) and isinstance(operands[0], list | tuple):
        operands = tuple(operands[0])
    equation, operands = _network.split_arguments(equation, operands)
    for number, operand in enumerate(operands):
        if not isinstance(operand, torch.Tensor):
            raise TypeError(f"operand {number} must be a tensor, not {type(operand).__name__}")
    network = _bind(equation, tuple([operand.shape for operand in operands]))
    request = Request(network, device=device, memory_limit=memory_limit)
    # contract() would reach the same function, by the slower route that also finds views.
    is_trained = len(operands) > 1 and any(operand.requires_grad for operand in operands)
    route = contract_differentiably if is_trained else contract
    result: torch.Tensor = route(request, operands, 1)
    return result
