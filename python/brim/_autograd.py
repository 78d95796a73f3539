"""Derivatives of a contraction, for PyTorch. Each is a contraction, and so differentiable too."""

from itertools import chain
from typing import Any

import torch

from brim._contraction import Contraction, Request, contract
from brim._network import Network
from brim._torch_arrays import LIBRARY


def _gradient(
    request: Request, operands: tuple[Any, ...], number: int, upstream: Any, alpha: complex
) -> Any:
    """Contracts the upstream gradient with the conjugates of all operands but one."""
    network = request.subscripts
    assert isinstance(network, Network)
    operand, labels = operands[number], network.inputs[number]
    others = [each.conj() for i, each in enumerate(operands) if i != number]
    inputs = (network.output, *network.inputs[:number], *network.inputs[number + 1 :])
    distinct, present = list(dict.fromkeys(labels)), set(chain(*inputs))
    reached = tuple(label for label in distinct if label in present)
    backward = Request(
        Network(inputs, reached), device=request.device, memory_limit=request.memory_limit
    )
    gradient = contract(backward, (upstream, *others), alpha.conjugate())
    if not operand.is_complex():
        gradient = gradient.real
    gradient = gradient.to(operand.device, operand.dtype)

    # Along a label that only this operand has, the gradient is constant.
    if len(reached) < len(distinct):
        extents = dict(zip(labels, operand.shape, strict=True))
        gradient = gradient[tuple(slice(None) if each in present else None for each in distinct)]
        gradient = gradient.expand([extents[label] for label in distinct])
    if len(distinct) == len(labels):
        return gradient
    # Off a diagonal it is zero.
    whole = gradient.new_zeros(operand.shape)
    groups = [[mode for mode, each in enumerate(labels) if each == label] for label in distinct]
    LIBRARY.diagonals(whole, groups).copy_(gradient)
    return whole


# mypy runs both with and without PyTorch installed.
class _Contract(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(ctx: Any, request: Request, alpha: complex, *operands: Any) -> Any:
        ctx.request, ctx.alpha = request, alpha
        ctx.save_for_backward(*operands)
        return contract(request, operands, alpha)

    @staticmethod
    def backward(ctx: Any, *upstream: Any) -> Any:
        operands = ctx.saved_tensors
        gradients = [
            _gradient(ctx.request, operands, number, upstream[0], ctx.alpha) if needed else None
            for number, needed in enumerate(ctx.needs_input_grad[2:])
        ]
        return None, None, *gradients


def differentiable(call: Contraction, alpha: complex, beta: complex) -> Any:
    if call.out is not None:
        raise RuntimeError("out cannot be used while an array requires a gradient")
    request = call.request._replace(subscripts=call.network)
    operands = [torch.as_tensor(operand) for operand in call.operands]
    function: Any = _Contract
    return function.apply(request, complex(alpha), *operands)
