"""Derivatives of brim::einsum. Each is a call of it, and so is differentiable too."""

from functools import lru_cache, partial
from itertools import chain
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function

from brim import _network, _torch_watchers, _tracing
from brim._network import Labels, Network
from brim._torch_arrays import LIBRARY, is_readable
from brim.torch._operator import (
    OPERATOR,
    Call,
    cache,
    compute,
    read_call,
    registry,
    tell_flop_counters,
)
from brim.torch._sizes import is_one, shape_of

_C: Any = torch._C
_forward_ad: Any = torch.autograd.forward_ad


def _run_unwatched(operands: tuple[Any, ...], alpha: complex, call: Call) -> Any:
    result = cache.run(call, operands, None, alpha, 0, None)
    if result is not None:
        return result
    if all(map(is_readable, operands)):
        return compute(operands, alpha, call)
    return OPERATOR(operands, alpha, *call)


def einsum(operands: tuple[Any, ...], alpha: complex, call: Call) -> Any:
    """Calls the operator, or with nothing watching does the same without the dispatcher."""
    # A tensor with no storage may wrap another, which is the one that autograd knows.
    if _torch_watchers.is_watched(operands) or not all(map(_C._has_storage, operands)):
        tell_flop_counters()
        return OPERATOR(operands, alpha, *call)
    if _torch_watchers.requires_grad(operands):
        return _apply(_run_unwatched, alpha, call, *operands)
    return _run_unwatched(operands, alpha, call)


@lru_cache(maxsize=_network.CACHE_CAPACITY)
def _backward_call(
    call: Call, network: Network, number: int, units: Labels
) -> tuple[Call, Labels, Labels]:
    """The call on the upstream gradient and the other operands, the labels of its result, and the
    operand's distinct labels. The gradient is summed over `units`, along which it broadcast."""
    others = [i for i in range(len(network.inputs)) if i != number]
    inputs = (network.output, *(network.inputs[i] for i in others))
    distinct, present = tuple(dict.fromkeys(network.inputs[number])), set(chain(*inputs))
    reached = tuple(label for label in distinct if label in present and label not in units)
    is_conjugated = number in call.conjugate
    flags = [is_conjugated, *((i in call.conjugate) == is_conjugated for i in others)]
    backward = call._replace(
        equation=_network.spell(Network(inputs, reached)),
        conjugate=tuple(i for i, flag in enumerate(flags) if flag and call.dtype.is_complex),
        order=(),
        search_effort=0,
        tuning=None,
    )
    return backward, reached, distinct


def _gradient(
    ctx: Any, network: Network, operands: tuple[Any, ...], number: int, upstream: Any
) -> Any:
    (shape, dtype, device), labels = ctx.forms[number], network.inputs[number]
    units = tuple([label for label, n in zip(labels, shape, strict=True) if is_one(n)])
    call, reached, distinct = _backward_call(ctx.call, network, number, units)
    alpha = ctx.alpha if number in ctx.call.conjugate else ctx.alpha.conjugate()
    gradient = einsum((upstream, *operands[:number], *operands[number + 1 :]), alpha, call)
    if call.dtype.is_complex and not dtype.is_complex:
        gradient = gradient.real
    if gradient.dtype != dtype or gradient.device != device:
        gradient = gradient.to(device, dtype)

    if reached == labels and not any(map(is_one, gradient.shape)):
        return gradient
    # Along a label that the others lack or broadcast, the gradient is constant.
    for mode, label in enumerate(distinct):
        if label not in reached:
            gradient = gradient.unsqueeze(mode)
    gradient = gradient.expand([shape[labels.index(label)] for label in distinct])
    if len(distinct) == len(labels):
        return gradient
    # Off a diagonal it is zero.
    whole = gradient.new_zeros(shape)
    LIBRARY.diagonals(whole, labels, distinct).copy_(gradient)
    return whole


def _gradients(ctx: Any, upstream: Any) -> tuple[Any, ...]:
    if torch.compiler.is_dynamo_compiling():
        return _tracing.between_graphs(_gradients, ctx, upstream)
    operands, ranks = ctx.saved_tensors, tuple([len(shape) for shape, _, _ in ctx.forms])
    network = _network.parse(ctx.call.equation, ranks, True)
    return tuple(
        _gradient(ctx, network, operands, number, upstream)
        if needed and upstream is not None
        else None
        for number, needed in enumerate(ctx.needs_input_grad[3:])
    )


# mypy runs both with and without PyTorch installed.
class Einsum(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(*arguments: Any) -> Any:
        ctx, run, alpha, call, *operands = arguments
        ctx.call, ctx.alpha = call, alpha
        ctx.forms = [(shape_of(each), each.dtype, each.device) for each in operands]
        ctx.set_materialize_grads(False)
        # An operand is needed only for the gradients of the others.
        needed = ctx.needs_input_grad[3:]
        count = sum(needed)
        ctx.save_for_backward(
            *[each if count > own else None for each, own in zip(operands, needed, strict=True)]
        )
        ctx.save_for_forward(*operands)
        return run(tuple(operands), alpha, call)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        return None, None, None, *_gradients(ctx, *gradients)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        # PyTorch has turned the forward mode off, and an outer torch.func.jvp would get zeros.
        with _forward_ad._set_fwd_grad_enabled(True):
            primals = [_forward_ad.unpack_dual(each, level=0).primal for each in ctx.saved_tensors]
            first, *rest = (
                OPERATOR([*primals[:i], tangent, *primals[i + 1 :]], ctx.alpha, *ctx.call)
                for i, tangent in enumerate(tangents[3:])
                if tangent is not None
            )
            return sum(rest, first)


# Function.apply would enter torch.func's levels, which the dispatcher has done by now.
_apply: Any = super(torch.autograd.Function, Einsum).apply  # type: ignore[misc, unused-ignore]


def _below_autograd(keys: Any, operands: tuple[Any, ...], alpha: Any, call: Call) -> Any:
    with _C._AutoDispatchBelowAutograd():
        return OPERATOR.redispatch(keys & _C._after_autograd_keyset, operands, alpha, *call)


def _to_next_level(keys: Any, operands: tuple[Any, ...], alpha: Any, call: Call) -> Any:
    """A Function runs with both modes off, which would hide the call from the outer levels."""
    with torch.enable_grad(), _forward_ad._set_fwd_grad_enabled(True):
        return _below_autograd(keys, operands, alpha, call)


def _autograd_kernel(keys: Any, operands: list[Any], alpha: Any, *arguments: Any) -> Any:
    if torch.compiler.is_dynamo_compiling():
        return _tracing.between_graphs(_autograd_kernel, keys, operands, alpha, *arguments)
    call, tensors = read_call(*arguments), tuple(operands)
    if _C._are_functorch_transforms_active():
        with enable_single_level_autograd_function():
            return _apply(partial(_to_next_level, keys), alpha, call, *tensors)
    if _torch_watchers.requires_grad(tensors) or _torch_watchers.is_watched(tensors):
        return _apply(partial(_below_autograd, keys), alpha, call, *tensors)
    return _below_autograd(keys, tensors, alpha, call)


registry.impl("einsum", _autograd_kernel, "Autograd", with_keyset=True)
