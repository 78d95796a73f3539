"""brim::einsum for autograd: what a call saves, and which way its derivatives are computed."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function

from brim import _tracing
from brim._libraries import torch_watchers
from brim._libraries.torch_arrays import PLAIN, is_readable
from brim.torch import _direct, _passes, _tape
from brim.torch._operator import (
    OPERATOR,
    Call,
    cache,
    compute,
    read_call,
    registry,
    tell_flop_counters,
)
from brim.torch._sizes import forms_of

_C: Any = torch._C
_forward_ad: Any = torch.autograd.forward_ad
_saved_tensor_hooks = _C._autograd._top_saved_tensors_default_hooks

# Einsum takes this many arguments before the operands.
_OPTIONS = 4
_NO_GRADIENTS = (None,) * _OPTIONS

# A single plan can be sliced to fit what is free, which kept intermediates cannot.
_NO_MEMORY = (torch.OutOfMemoryError, MemoryError)


def _run_unwatched(operands: tuple[Any, ...], alpha: complex, call: Call) -> Any:
    result = cache.run(call, operands, None, alpha, 0, None)
    if result is not None:
        return result
    if all(map(is_readable, operands)):
        return compute(operands, alpha, call)
    return OPERATOR(operands, alpha, *call)


def is_unwatched(operands: tuple[Any, ...]) -> bool:
    """Whether at most autograd's backward mode watches."""
    # A tensor with no storage may wrap another, which is the one that autograd knows.
    return not torch_watchers.is_watched(operands) and all(map(_C._has_storage, operands))


def einsum(operands: tuple[Any, ...], alpha: complex, call: Call) -> Any:
    """Calls the operator, or with nothing watching does the same without the dispatcher."""
    if not is_unwatched(operands):
        tell_flop_counters()
        return OPERATOR(operands, alpha, *call)
    if torch_watchers.requires_grad(operands):
        return apply_unwatched(alpha, call, forms_of(operands), *operands)
    return _run_unwatched(operands, alpha, call)


def _run_and_save(ctx: Any, operands: Any, needed: Any, call: Call) -> Any:
    """Runs the call and saves its intermediates with its operands, or else returns None."""
    # Hooks are there to save memory. Checkpointing also needs both of its runs to save the same
    # tensors, although only one of them may be watched.
    if _saved_tensor_hooks(True) is not None:
        return None
    ctx.runner = runner = _direct.runner(call, ctx.forms, needed)
    try:
        done = runner.forward(operands, ctx.alpha) if runner and runner.may_save else None
    except _NO_MEMORY:
        return None
    if done is None:
        return None
    result, workspace = done
    ctx.save_for_backward(*operands, workspace)
    if call.memory_limit:  # a backward pass without the runner recomputes beside the workspace
        ctx.fields = tuple(call._replace(memory_limit=call.memory_limit - workspace.nbytes))
    return result


def gradients_of(
    upstream: Any, operands: Any, needed: Any, forms: Any, alpha: Any, fields: Any
) -> tuple[Any, ...]:
    """By calls that PyTorch can see. `fields` are those of the Call."""
    tape = _passes.tape_for(Call._make(fields), forms, needed, [upstream])
    products = _passes.backward(einsum, tape, upstream, operands, alpha)
    return tuple(_passes.as_gradients(tape, products, forms))


def _unwatched_gradients(
    ctx: Any, upstream: Any, operands: Any, workspace: Any, needed: Any
) -> Sequence[Any]:
    """Straight on memory where the tensors allow it. If memory runs out, it keeps nothing."""
    call, forms, alpha = Call._make(ctx.fields), ctx.forms, ctx.alpha
    with suppress(*_NO_MEMORY):
        runner = ctx.runner or _direct.runner(call, forms, needed)
        if runner and (products := runner.backward(upstream, operands, workspace, alpha)):
            return _passes.as_gradients(runner.tape, products, forms)
        return gradients_of(upstream, operands, needed, forms, alpha, call)
    tape = _tape.record(call, forms, needed, 0)
    products = _passes.backward(einsum, tape, upstream, operands, alpha)
    return _passes.as_gradients(tape, products, forms)


# mypy runs both with and without PyTorch installed.
class Einsum(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(*arguments: Any) -> Any:
        (ctx, run, alpha, call, forms), operands = arguments[:5], arguments[5:]
        ctx.fields, ctx.alpha, ctx.forms, ctx.runner = tuple(call), alpha, forms, None
        ctx.set_materialize_grads(False)
        needed, saved = ctx.needs_input_grad[_OPTIONS:], operands
        count = sum(needed)
        if run is not _run_unwatched:
            ctx.save_for_forward(*operands)
        elif count > 1 and len(operands) > 2:
            result = _run_and_save(ctx, operands, needed, call)
            if result is not None:
                return result
        if count < 2:  # an operand is read only for the gradients of the others
            pairs = zip(operands, needed, strict=True)
            saved = tuple([each if count > own else None for each, own in pairs])
        ctx.save_for_backward(*saved)
        return run(operands, alpha, call)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        (upstream,), needed = gradients, ctx.needs_input_grad[_OPTIONS:]
        if upstream is None:
            return (None,) * len(ctx.needs_input_grad)
        saved = ctx.saved_tensors
        operands = saved[: len(needed)]
        arguments = upstream, operands, needed, ctx.forms, ctx.alpha, ctx.fields
        if torch.compiler.is_dynamo_compiling():
            name = "brim.torch._autograd:gradients_of"
            return *_NO_GRADIENTS, *_tracing.record(name, arguments, {})
        if (
            torch_watchers.needs_operator((upstream, *operands), None)
            or type(upstream) not in PLAIN
        ):
            return *_NO_GRADIENTS, *gradients_of(*arguments)
        workspace = saved[-1] if len(saved) > len(needed) else None
        return *_NO_GRADIENTS, *_unwatched_gradients(ctx, upstream, operands, workspace, needed)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        tangents = tangents[_OPTIONS:]
        needed = [each is not None for each in tangents]
        tape = _passes.tape_for(Call._make(ctx.fields), ctx.forms, needed, tangents)
        # PyTorch has turned the forward mode off, and an outer torch.func.jvp would get zeros.
        with _forward_ad._set_fwd_grad_enabled(True):
            primals = [_forward_ad.unpack_dual(each, level=0).primal for each in ctx.saved_tensors]
            return _passes.tangent(tape, primals, tangents, ctx.alpha)


# This skips Function.apply's own handling of torch.func, which the dispatcher has done already.
_apply: Any = super(torch.autograd.Function, Einsum).apply  # type: ignore[misc, unused-ignore]
apply_unwatched = partial(_apply, _run_unwatched)


def _below_autograd(keys: Any, operands: tuple[Any, ...], alpha: Any, call: Call) -> Any:
    with _C._AutoDispatchBelowAutograd():
        return OPERATOR.redispatch(keys & _C._after_autograd_keyset, operands, alpha, *call)


def _to_next_level(keys: Any, operands: tuple[Any, ...], alpha: Any, call: Call) -> Any:
    """Function.forward turns autograd off, but outer transforms must see the call."""
    with torch.enable_grad(), _forward_ad._set_fwd_grad_enabled(True):
        return _below_autograd(keys, operands, alpha, call)


def _autograd_kernel(keys: Any, operands: list[Any], alpha: Any, *arguments: Any) -> Any:
    if torch.compiler.is_dynamo_compiling():
        return _tracing.between_graphs(_autograd_kernel, keys, operands, alpha, *arguments)
    call, tensors = read_call(*arguments), tuple(operands)
    if _C._are_functorch_transforms_active():
        with enable_single_level_autograd_function():
            return _apply(partial(_to_next_level, keys), alpha, call, forms_of(tensors), *tensors)
    if torch_watchers.needs_operator(tensors, None):
        return _apply(partial(_below_autograd, keys), alpha, call, forms_of(tensors), *tensors)
    return _below_autograd(keys, tensors, alpha, call)


registry.impl("einsum", _autograd_kernel, "Autograd", with_keyset=True)
