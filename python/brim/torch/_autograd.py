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
        conjugate=tuple(i for i, flag in enumerate(flags) if flag),
        least_dtype=None,  # the upstream gradient has it
        autocasts=False,
        order=(),
        search_effort=0,
        tuning=None,
    )
    return backward, reached, distinct


def _gradient(
    network: Network, number: int, upstream: Any, operands: Any, forms: Any, alpha: Any, call: Call
) -> Any:
    (shape, dtype, device), labels = forms[number], network.inputs[number]
    units = tuple([label for label, n in zip(labels, shape, strict=True) if is_one(n)])
    backward, reached, distinct = _backward_call(call, network, number, units)
    factor = alpha if number in call.conjugate else alpha.conjugate()
    gradient = einsum((upstream, *operands[:number], *operands[number + 1 :]), factor, backward)
    if gradient.is_complex() and not dtype.is_complex:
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


def gradients_of(
    upstream: Any, operands: Any, needed: Any, forms: Any, alpha: Any, fields: Any
) -> tuple[Any, ...]:
    """`forms` has each operand's shape, type and device, and `fields` those of the Call."""
    call = Call._make(fields)
    network = _network.parse(call.equation, tuple([len(form[0]) for form in forms]), True)
    return tuple(
        _gradient(network, number, upstream, operands, forms, alpha, call) if is_needed else None
        for number, is_needed in enumerate(needed)
    )


# mypy runs both with and without PyTorch installed.
class Einsum(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(*arguments: Any) -> Any:
        ctx, run, alpha, call, *operands = arguments
        ctx.fields, ctx.alpha = tuple(call), alpha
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
        (upstream,), needed = gradients, ctx.needs_input_grad[3:]
        if upstream is None:
            return (None,) * len(ctx.needs_input_grad)
        arguments = upstream, ctx.saved_tensors, needed, ctx.forms, ctx.alpha, ctx.fields
        if torch.compiler.is_dynamo_compiling():
            name = "brim.torch._autograd:gradients_of"
            return None, None, None, *_tracing.record(name, arguments, {})
        return None, None, None, *gradients_of(*arguments)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        # PyTorch has turned the forward mode off, and an outer torch.func.jvp would get zeros.
        with _forward_ad._set_fwd_grad_enabled(True):
            primals = [_forward_ad.unpack_dual(each, level=0).primal for each in ctx.saved_tensors]
            first, *rest = (
                OPERATOR([*primals[:i], tangent, *primals[i + 1 :]], ctx.alpha, *ctx.fields)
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
    if _torch_watchers.needs_operator(tensors, None):
        return _apply(partial(_below_autograd, keys), alpha, call, *tensors)
    return _below_autograd(keys, tensors, alpha, call)


registry.impl("einsum", _autograd_kernel, "Autograd", with_keyset=True)
