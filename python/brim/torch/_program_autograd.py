"""brim::program for autograd. Every derivative is a call of it too, with a reversed program."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function

from brim import _network, _tracing
from brim._libraries import torch_watchers
from brim._libraries.torch_arrays import is_readable
from brim._program.source import names_of, signature_of
from brim.torch._autograd import is_unwatched
from brim.torch._operator import registry
from brim.torch._program_operator import (
    OVERLOADS,
    Call,
    call_operator,
    compute,
    decode,
    operator_for,
)

_C: Any = torch._C
_forward_ad: Any = torch.autograd.forward_ad

# Program takes this many arguments before the tensors.
_OPTIONS = 3

Flags = tuple[bool, ...]


def run(tensors: Sequence[Any], text: str, options: str) -> Sequence[Any]:
    """Calls the operator, or with nothing watching does the same without the dispatcher."""
    given = tuple(tensors)
    if not (is_unwatched(given) and all(map(is_readable, given))):
        return call_operator(given, text, options)
    if torch_watchers.requires_grad(given):
        results: Sequence[Any] = _apply(compute, text, options, *given)
        return results
    return compute(given, text, options)


@lru_cache(maxsize=_network.CACHE_CAPACITY)
def _reverse(text: str, options: str, wanted: Flags, given: Flags) -> tuple[str, list[int], int]:
    """`wanted` has a flag for each tensor, and `given` for each output. Returns the options of the
    reverse pass, the tensors whose gradients it gives, and where the outputs' gradients go among
    its tensors."""
    source, inputs, constants = decode(text, options)
    signature = signature_of(source)
    numbers = [i for i, name in enumerate(inputs) if wanted[i] and name in signature.needed]
    outputs = [each.name for each, has in zip(signature.outputs, given, strict=True) if has]
    if not (numbers and outputs):
        return "", [], len(inputs)
    reverse = source.reversed(tuple(inputs[i] for i in numbers), tuple(outputs))
    upstream = names_of(signature_of(reverse).inputs)[-len(outputs) :]
    return Call(reverse, inputs + upstream, constants).encode()[1], numbers, len(inputs)


def like(value: Any, tensor: Any) -> Any:
    real = value.real if value.is_complex() and not tensor.is_complex() else value
    return real.to(tensor.device, tensor.dtype)


def gradients_of(text: str, options: str, wanted: Flags, *arrays: Any) -> tuple[Any, ...]:
    """`arrays` are the call's tensors, and then the gradient of each output or None."""
    tensors, upstream = arrays[: len(wanted)], arrays[len(wanted) :]
    given = tuple([each is not None for each in upstream])
    reverse, numbers, at = _reverse(text, options, wanted, given)
    gradients: list[Any] = [None] * len(tensors)
    if numbers:
        read = (*tensors[:at], *(each for each in upstream if each is not None), *tensors[at:])
        for number, gradient in zip(numbers, run(read, text, reverse), strict=True):
            gradients[number] = like(gradient, tensors[number])
    return tuple(gradients)


def _tangents(ctx: Any, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, ...]:
    """The reverse pass is linear in the outputs' gradients, so its own reverse gives tangents."""
    wanted = tuple([each is not None for each in tangents])
    zeros = [torch.zeros((), dtype=t, device=d).expand(shape) for shape, t, d in ctx.results]
    reverse, numbers, at = _reverse(ctx.text, ctx.options, wanted, (True,) * len(zeros))
    found: Sequence[Any] = [None] * len(zeros)
    if numbers:
        read = (*primals[:at], *zeros, *primals[at:])
        of_zeros = tuple([at <= i < at + len(zeros) for i in range(len(read))])
        gradients = gradients_of(
            ctx.text, reverse, of_zeros, *read, *(tangents[i] for i in numbers)
        )
        found = gradients[at : at + len(zeros)]
    return tuple([z.clone() if t is None else t for t, z in zip(found, zeros, strict=True)])


# mypy runs both with and without PyTorch installed.
class Program(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(*arguments: Any) -> Any:
        (ctx, action, ctx.text, ctx.options), tensors = arguments[:4], arguments[4:]
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors)
        results = tuple(action(tensors, ctx.text, ctx.options))
        if action is not compute:
            ctx.save_for_forward(*tensors)
            ctx.results = [(each.shape, each.dtype, each.device) for each in results]
        return results

    @staticmethod
    def backward(ctx: Any, *upstream: Any) -> Any:
        wanted = ctx.needs_input_grad[_OPTIONS:]
        arguments = (ctx.text, ctx.options, wanted, *ctx.saved_tensors, *upstream)
        if torch.compiler.is_dynamo_compiling():
            gradients = _tracing.record("brim.torch._program_autograd:gradients_of", arguments, {})
        else:
            gradients = gradients_of(*arguments)
        return *(None,) * _OPTIONS, *gradients

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        # An outer torch.func.jvp must see these calls, but PyTorch has turned the forward mode off.
        with _forward_ad._set_fwd_grad_enabled(True):
            duals = [_forward_ad.unpack_dual(each, level=0) for each in ctx.saved_tensors]
            return _tangents(ctx, [each.primal for each in duals], tangents[_OPTIONS:])


# This skips Function.apply's own handling of torch.func, which the dispatcher has done already.
_apply: Any = super(torch.autograd.Function, Program).apply  # type: ignore[misc, unused-ignore]


def _below_autograd(keys: Any, *call: Any) -> Any:
    with _C._AutoDispatchBelowAutograd():
        return operator_for(*call).redispatch(keys & _C._after_autograd_keyset, *call)


def _to_next_level(keys: Any, *call: Any) -> Any:
    """Function.forward turns autograd off, but outer transforms must see the call."""
    with torch.enable_grad(), _forward_ad._set_fwd_grad_enabled(True):
        return _below_autograd(keys, *call)


def _autograd_kernel(keys: Any, tensors: list[Any], text: str, options: str) -> Any:
    if torch.compiler.is_dynamo_compiling():
        return _tracing.between_graphs(_autograd_kernel, keys, tensors, text, options)
    inputs, constants = decode(text, options)[1:]
    for name, constant in zip(constants, tensors[len(inputs) :], strict=True):
        require_no_gradient(name, constant)
    if _C._are_functorch_transforms_active():
        with enable_single_level_autograd_function():
            return list(_apply(partial(_to_next_level, keys), text, options, *tensors))
    if torch_watchers.needs_operator(tuple(tensors), None):
        return list(_apply(partial(_below_autograd, keys), text, options, *tensors))
    return _below_autograd(keys, tensors, text, options)


def require_no_gradient(name: str, constant: Any) -> None:
    if torch_watchers.requires_grad((constant,)):
        raise ValueError(
            f"the constant {name!r} requires a gradient; give it to each call as an input, or "
            "detach it"
        )


for _overload in OVERLOADS:
    registry.impl(_overload, _autograd_kernel, "Autograd", with_keyset=True)
