"""Derivatives of a contraction, for PyTorch. Each is a contraction, and so differentiable too."""

from itertools import chain
from typing import Any

import torch

from brim._contraction import Request, contract
from brim._network import Network
from brim._torch_arrays import LIBRARY


def _network_of(request: Request) -> Network:
    assert isinstance(request.subscripts, Network)
    return request.subscripts


def _gradient(
    request: Request, operands: tuple[Any, ...], number: int, upstream: Any, alpha: complex
) -> Any:
    """Contracts the upstream gradient with the conjugates of all operands but one."""
    network = _network_of(request)
    operand, labels = operands[number], network.inputs[number]
    others = [each.conj() for i, each in enumerate(operands) if i != number]
    inputs = (network.output, *network.inputs[:number], *network.inputs[number + 1 :])
    distinct, present = tuple(dict.fromkeys(labels)), set(chain(*inputs))
    reached = tuple(label for label in distinct if label in present)
    backward = Request(
        Network(inputs, reached), device=request.device, memory_limit=request.memory_limit
    )
    gradient = contract(backward, (upstream, *others), alpha.conjugate())
    if gradient.is_complex() and not operand.is_complex():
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
    LIBRARY.diagonals(whole, labels, distinct).copy_(gradient)
    return whole


def _remember(ctx: Any, request: Request, alpha: complex, *operands: Any) -> None:
    ctx.request, ctx.alpha = request, alpha
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*operands)
    ctx.save_for_forward(*operands)


# mypy runs both with and without PyTorch installed.
class _Contract(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(*arguments: Any) -> Any:
        ctx, request, alpha, *operands = arguments
        _remember(ctx, request, alpha, *operands)
        return contract(request, tuple(operands), alpha)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        (upstream,), operands = gradients, ctx.saved_tensors
        return (
            None,
            None,
            *(
                _gradient(ctx.request, operands, number, upstream, ctx.alpha)
                if needed and upstream is not None
                else None
                for number, needed in enumerate(ctx.needs_input_grad[2:])
            ),
        )

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        operands = ctx.saved_tensors
        first, *rest = (
            contract(ctx.request, (*operands[:i], tangent, *operands[i + 1 :]), ctx.alpha)
            for i, tangent in enumerate(tangents[2:])
            if tangent is not None
        )
        return sum(rest, first)


class _TransformedContract(_Contract):
    """The form that torch.func needs, which PyTorch is several times slower to call."""

    @staticmethod
    def forward(*arguments: Any) -> Any:
        request, alpha, *operands = arguments
        return contract(request, tuple(operands), alpha)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        _remember(ctx, *inputs)

    @staticmethod
    def vmap(info: Any, in_dims: Any, *arguments: Any) -> tuple[Any, int]:
        request, alpha, *operands = arguments
        network = _network_of(request)
        batch = max(chain(*network.inputs), default=0) + 1
        inputs = tuple(
            labels if mode is None else (*labels[:mode], batch, *labels[mode:])
            for labels, mode in zip(network.inputs, in_dims[2:], strict=True)
        )
        batched = request._replace(subscripts=Network(inputs, (batch, *network.output)))
        return contract(batched, tuple(operands), alpha), 0


def contract_differentiably(request: Request, operands: tuple[Any, ...], alpha: complex) -> Any:
    """The request's subscripts are a Network, and the operands are tensors."""
    function: Any = (
        _TransformedContract if torch._C._are_functorch_transforms_active() else _Contract
    )
    return function.apply(request, complex(alpha), *operands)
