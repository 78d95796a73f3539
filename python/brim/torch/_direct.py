"""Runs a tape straight on memory, when PyTorch neither watches nor records it.

The kept intermediates lie in two workspaces. The forward pass may save the first, which is no
larger than the operands. The backward pass recomputes whatever was not saved, and has a third for
their gradients.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any, NamedTuple

import torch

from brim import _dtypes, _network
from brim._arrays import NO_GPU, Layout, Shape, dense_strides
from brim._contraction import Contraction
from brim._libraries.torch_arrays import COMPUTED, FROM_TORCH, LIBRARY, PLAIN
from brim._network import Labels
from brim.torch import _tape
from brim.torch._operator import Call, cache
from brim.torch._regions import Region
from brim.torch._sizes import Form
from brim.torch._tape import Product, Tape

_region: Callable[[Any], Region] = partial(tuple.__new__, Region)  # quicker than Region._make
_describe = LIBRARY.describe
_run = cache.run

# With fewer intermediates than this, of smaller operands, recomputing costs no more than saving.
_FEW_STEPS, _FEW_BYTES = 4, 64 << 10


class _Step(NamedTuple):
    """A Product, with what it takes to make its result."""

    call: Call
    inputs: Labels
    result: int
    factor: int
    layout: tuple[Any, ...]  # the fields of the result's Region, after the pointer
    allocate: Callable[[], Any]
    dtype: Any  # which the inputs are widened to


def _dense(shape: Shape, dtype: Any, gpu: int) -> tuple[tuple[Any, ...], Callable[[], Any]]:
    """The layout and the allocator of a row-major tensor."""
    ours = FROM_TORCH[dtype]
    layout = _dtypes.CODES[ours], shape, dense_strides(shape), gpu, False, False
    return layout, LIBRARY.allocator(shape, ours, Layout(range(len(shape))), gpu)


def _step(product: Product, gpu: int) -> _Step:
    call, inputs, result, factor, shape, dtype, _ = product
    return _Step(call, inputs, result, factor, *_dense(shape, dtype, gpu), dtype)


def _regions(tensors: Sequence[Any], dtypes: Sequence[Any]) -> list[Any] | None:
    """None if a tensor cannot be read as it is. An operand that was not saved stays None."""
    regions: list[Any] = []
    for each, dtype in zip(tensors, dtypes, strict=True):
        if type(each) in PLAIN and each.dtype is dtype and (described := _describe(each, False)):
            regions.append(_region(described))
        elif each is None:
            regions.append(None)
        else:
            return None
    return regions


def _contract(step: _Step, slots: list[Any], alpha: complex) -> None:
    inputs, out = tuple([slots[i] for i in step.inputs]), slots[step.result]
    if _run(step.call, inputs, out, alpha, 0, None) is None:
        Contraction(step.call.request(step.dtype), inputs, out).run(cache, alpha, 0, step.call)


def _contract_into_new(step: _Step, slots: list[Any], alpha: complex) -> Any:
    result = step.allocate()
    slots[step.result] = _region((result.data_ptr(), *step.layout))
    _contract(step, slots, alpha)
    return result


def _stored_bytes(form: Form) -> int:
    shape, strides, dtype, _ = form
    extents = (extent for extent, stride in zip(shape, strides, strict=True) if stride)
    return int(math.prod(extents) * dtype.itemsize)


class _Workspace:
    """Lays the results of consecutive products out in one tensor, so that they take one allocation.
    Its methods append their regions to `slots`."""

    def __init__(self, products: Sequence[Product], tape: Tape, gpu: int) -> None:
        self.steps = [_step(each, gpu) for each in products]
        recomputed = {each.result for each in tape.recomputed}
        self.read_backward = [step for step in self.steps if step.result in recomputed]
        sizes = [_tape.padded_size(each.shape, each.dtype) for each in products]
        *offsets, size = accumulate(sizes, initial=0)
        self._places = [(at, step.layout) for at, step in zip(offsets, self.steps, strict=True)]
        self._layout, self._allocate = _dense((size,), torch.uint8, gpu)

    def _place(self, slots: list[Any], start: int) -> None:
        slots += [_region((start + offset, *layout)) for offset, layout in self._places]

    def compute(self, slots: list[Any], steps: Sequence[_Step]) -> Any:
        """Returns the tensor, which must outlive the regions' use."""
        if not self.steps:
            return None
        tensor = self._allocate()
        self._place(slots, tensor.data_ptr())
        for step in steps:
            _contract(step, slots, 1)
        return tensor

    def restore(self, slots: list[Any], saved: Any) -> Any:
        """Recomputes it if nothing was saved, or if a hook gave back a tensor of another layout."""
        found = None if saved is None else _regions([saved], [torch.uint8])
        if found is None or found[0][1:] != self._layout:
            return self.compute(slots, self.read_backward)
        self._place(slots, found[0].pointer)
        return saved


def _place_gradients(tape: Tape, operand_count: int) -> tuple[dict[int, int], int]:
    """The offset of each intermediate's gradient in a workspace, by slot, and the size of that. A
    place is used again, for a gradient of the same size, after its last read."""
    offsets: dict[int, int] = {}
    sizes: dict[int, int] = {}
    vacant: defaultdict[int, list[int]] = defaultdict(list)
    total = 0
    for product in tape.backward:
        if product.result >= len(tape.varies) + operand_count:
            size = sizes[product.result] = _tape.padded_size(product.shape, product.dtype)
            if not vacant[size]:
                vacant[size].append(total)
                total += size
            offsets[product.result] = vacant[size].pop()
        for slot in sizes.keys() & product.last_reads:
            vacant[sizes[slot]].append(offsets[slot])
    return offsets, total


def _worth_saving(call: Call, forms: tuple[Form, ...], sizes: list[int]) -> int:
    """How many of the first kept intermediates, which have `sizes` in bytes, to save."""
    device, allowance = forms[0][3], sum(map(_stored_bytes, forms))
    # On another device, a single plan never brings its intermediates back.
    if call.compute_on not in (None, "auto", device.type, str(device)):
        return 0
    if len(sizes) < _FEW_STEPS and allowance < _FEW_BYTES:
        return 0
    # To save any, the forward pass holds them all at once. That pays only if about half stay.
    return bisect_right(list(accumulate(sizes)), allowance) if sum(sizes) <= 2 * allowance else 0


class Runner:
    """A tape for tensors on one device, of types that Brim computes in."""

    def __init__(self, call: Call, forms: tuple[Form, ...], tape: Tape) -> None:
        device, (*kept, last) = forms[0][3], tape.forward
        gpu = device.index if device.type == "cuda" else NO_GPU
        sizes = [math.prod(each.shape) * each.dtype.itemsize for each in kept]
        count = _worth_saving(call, forms, sizes)
        self.tape, self.may_save = tape, count > 0
        self._saved, self._rest = (_Workspace(p, tape, gpu) for p in (kept[:count], kept[count:]))
        self._saved_bytes, self._operand_bytes = sum(sizes[:count]), list(map(_stored_bytes, forms))
        self._dtypes, self._result_dtype = [form[2] for form in forms], last.dtype
        # The result may be narrower than the intermediates that it is computed from.
        self._last = _step(last, gpu)._replace(dtype=tape.forward[0].dtype)
        offsets, size = _place_gradients(tape, len(forms))
        self._backward = [(_step(each, gpu), offsets.get(each.result)) for each in tape.backward]
        self._allocate_gradients = _dense((size,), torch.uint8, gpu)[1] if size else None

    def forward(self, operands: Sequence[Any], alpha: complex) -> tuple[Any, Any] | None:
        """The result and the workspace to save, or None to leave the call to a single plan."""
        slots = _regions(operands, self._dtypes)
        if slots is None:
            return None
        # A tensor that is given twice takes its memory once.
        distinct = {each[0]: size for each, size in zip(slots, self._operand_bytes, strict=True)}
        if self._saved_bytes > sum(distinct.values()):
            return None
        workspaces = [each.compute(slots, each.steps) for each in (self._saved, self._rest)]
        slots.append(None)
        return _contract_into_new(self._last, slots, alpha), workspaces[0]

    def backward(
        self, upstream: Any, operands: Sequence[Any], workspace: Any, alpha: complex
    ) -> list[Any] | None:
        """As `_passes.backward`, or None if a tensor cannot be read as it is."""
        slots = _regions((*operands, upstream), (*self._dtypes, self._result_dtype))
        if slots is None:
            return None
        of_upstream, count = slots.pop(), len(self.tape.varies)
        _alive = self._saved.restore(slots, workspace), self._rest.restore(slots, None)
        slots += [*[None] * count, of_upstream]
        gradients = self._allocate_gradients() if self._allocate_gradients else None
        start = 0 if gradients is None else gradients.data_ptr()
        products, factors = [None] * len(operands), _tape.factors(alpha)
        for step, offset in self._backward:
            if offset is None:
                products[step.result - count] = _contract_into_new(
                    step, slots, factors[step.factor]
                )
            else:
                slots[step.result] = _region((start + offset, *step.layout))
                _contract(step, slots, factors[step.factor])
        return products


@lru_cache(maxsize=_network.CACHE_CAPACITY)
def runner(call: Call, forms: tuple[Form, ...], needed: tuple[bool, ...]) -> Runner | None:
    device = forms[0][3]
    if device.type in ("cpu", "cuda") and all(f[2] in COMPUTED and f[3] == device for f in forms):
        return Runner(call, forms, _tape.record(call, forms, needed, 1))
    return None
