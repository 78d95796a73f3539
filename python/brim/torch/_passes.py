"""Runs a tape as calls that PyTorch can record, transform and differentiate again."""

import math
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import torch

from brim._libraries.torch_arrays import LIBRARY
from brim.torch import _sizes, _tape
from brim.torch._operator import OPERATOR, Call
from brim.torch._sizes import Form
from brim.torch._tape import Spread, Tape

Einsum = Callable[[tuple[Any, ...], Any, Call], Any]

_C: Any = torch._C
_functorch = _C._functorch


def _vmap_sizes() -> list[Any]:
    return [
        _functorch.CVmapInterpreterPtr(level).batchSize()
        for level in _functorch.get_interpreter_stack() or ()
        if level.key() == _functorch.TransformType.Vmap
    ]


def tape_for(
    call: Call, forms: Sequence[Form], needed: Sequence[bool], derivatives: Sequence[Any]
) -> Tape:
    """`derivatives` are the upstream gradient or the tangents. Where the true sizes are hidden,
    those of the example stand in, but nothing is kept that could pass a memory limit."""
    batches = _vmap_sizes()
    extents = [*batches, *(extent for form in forms for extent in form[0])]
    strides = (stride for form in forms for stride in form[1])
    is_symbolic = not {int}.issuperset(map(type, chain(extents, strides)))
    is_hidden = is_symbolic or any(
        each is not None and _functorch.is_legacy_batchedtensor(each) for each in derivatives
    )
    keeps = not is_hidden or (not call.memory_limit and all(map(_sizes.has_example, extents)))
    examples = _sizes.example_forms(forms) if is_symbolic else tuple(forms)
    batch = math.prod(_sizes.hinted(batches)) if keeps else 0
    return _tape.record(call, examples, tuple(needed), batch)


def backward(
    einsum: Einsum, tape: Tape, upstream: Any, operands: Sequence[Any], alpha: Any
) -> list[Any]:
    """The product for each operand that needs a gradient, and None for the others."""
    count, factors = len(tape.varies), _tape.factors(alpha)
    slots = [*operands, *[None] * (2 * count - len(operands) - 1), upstream]
    for product in (*tape.recomputed, *tape.backward):
        inputs = tuple([slots[i] for i in product.inputs])
        slots[product.result] = einsum(inputs, factors[product.factor], product.call)
        for slot in product.last_reads:
            slots[slot] = None
    return slots[count : count + len(operands)]


def _spread_out(product: Any, spread: Spread, shape: Any) -> Any:
    labels, distinct = spread.labels, tuple(dict.fromkeys(spread.labels))
    # Along a label that the other operands lack or broadcast, the gradient is constant.
    for mode, label in enumerate(distinct):
        if label not in spread.reached:
            product = product.unsqueeze(mode)
    gradient = product.expand([shape[labels.index(label)] for label in distinct])
    if len(distinct) == len(labels):
        return gradient
    # Off a diagonal it is zero.
    whole = gradient.new_zeros(shape)
    LIBRARY.diagonals(whole, labels, distinct).copy_(gradient)
    return whole


def as_gradients(tape: Tape, products: list[Any], forms: Sequence[Form]) -> list[Any]:
    """Gives each of the backward pass's products the type, device and shape of its operand."""
    for number, spread in tape.unfinished.items():
        product, (shape, _, dtype, device) = products[number], forms[number]
        if product.is_complex() and not dtype.is_complex:
            product = product.real
        if product.dtype != dtype or product.device != device:
            product = product.to(device, dtype)
        is_whole = spread.reached == spread.labels
        products[number] = product if is_whole else _spread_out(product, spread, shape)
    return products


def tangent(tape: Tape, primals: Sequence[Any], tangents: Sequence[Any], alpha: Any) -> Any:
    """Carries the tangents forward. Each segment adds up a term for each input that has one."""
    values, tangents, factors = dict(enumerate(primals)), list(tangents), _tape.factors(alpha)
    is_read = {product.result for product in tape.recomputed}
    for product in tape.forward:
        inputs, total = [values.pop(slot, None) for slot in product.inputs], None
        for i, slot in enumerate(product.inputs):
            if tape.varies[slot]:
                operands = [*inputs[:i], tangents[slot], *inputs[i + 1 :]]
                term = OPERATOR(operands, factors[product.factor], *product.call)
                total, tangents[slot] = term if total is None else total + term, None
        tangents.append(total)
        if product.result in is_read:
            values[product.result] = OPERATOR(inputs, 1, *product.call)
    return tangents[-1].to(tape.forward[-1].dtype)
