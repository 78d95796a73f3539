"""The calls of brim::einsum that differentiate one call of it. Nothing here touches a tensor.

The calls read and write numbered slots: the operands, then each segment's result, and then the
gradients of all those, in the same order.
"""

import math
from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import chain
from typing import Any, NamedTuple

import torch

from brim import _network
from brim._arrays import Shape
from brim._network import Labels, Network
from brim.torch import _budget, _segments
from brim.torch._operator import Call, working_dtype
from brim.torch._segments import Segment
from brim.torch._sizes import Form

# Kept intermediates are aligned to this many bytes, as those of a plan are.
ALIGNMENT = 256

# A tensor has at most 64 modes, and transforms add some.
_MOST_MODES = 48

_search_order = lru_cache(maxsize=_network.CACHE_CAPACITY)(_network.search_order)


class Product(NamedTuple):
    """One call. Its result is a row-major tensor."""

    call: Call
    inputs: Labels
    result: int
    factor: int  # which of `factors` scales it
    shape: Shape
    dtype: Any
    last_reads: Labels = ()  # the slots that are not needed after it


class Spread(NamedTuple):
    """How a product with the labels `reached` fills the gradient of an operand with `labels`."""

    labels: Labels
    reached: Labels


class Tape(NamedTuple):
    forward: tuple[Product, ...]  # one for each segment, the call's result last
    recomputed: tuple[Product, ...]  # those of them that the backward pass reads
    backward: tuple[Product, ...]
    unfinished: dict[int, Spread]  # operands whose product lacks their type, device or shape
    varies: tuple[bool, ...]  # whether each operand and segment has a derivative


_ONE, _ALPHA, _CONJUGATE_ALPHA = range(3)


def factors(alpha: Any) -> tuple[Any, Any, Any]:
    """`alpha` scales only the last product on each path, so intermediates keep their range."""
    return 1, alpha, alpha.conjugate()


def _home_of(forms: Sequence[Form]) -> Any:
    """The device of the result."""
    return next((form[3] for form in forms if form[3].type != "cpu"), forms[0][3])


def padded_size(shape: Shape, dtype: Any) -> int:
    return int(-(-math.prod(shape) * dtype.itemsize // ALIGNMENT) * ALIGNMENT)


def _spelled(network: Network) -> str:
    """Labels are renumbered, so that segments that are alike share a plan."""
    numbers = {label: -1 - i for i, label in enumerate(dict.fromkeys(chain(*network.inputs)))}
    *inputs, output = (
        tuple(map(numbers.__getitem__, t)) for t in (*network.inputs, network.output)
    )
    return _network.spell(Network(tuple(inputs), output))


class _Builder:
    def __init__(self, call: Call, forms: tuple[Form, ...], needed: tuple[bool, ...]) -> None:
        self.call, self.forms, self.count = call, forms, len(forms)
        self.shapes = tuple(tuple(form[0]) for form in forms)
        self.network = _network.bind(call.equation, self.shapes, True)
        self.extents = self.network.extents(self.shapes)
        self.dtypes = [form[2] for form in forms]
        self.dtype = call.dtype(self.dtypes)
        self.working = working_dtype(self.dtype, call.precision)
        self.has_one_device = len({form[3] for form in forms}) == 1
        self.varies = list(needed)
        self.unfinished: dict[int, Spread] = {}

    def shape(self, labels: Labels) -> Shape:
        return tuple(self.extents[label] for label in labels)

    def size_of(self, labels: Labels) -> float:
        fits = len(labels) <= _MOST_MODES
        return padded_size(self.shape(labels), self.working) if fits else math.inf

    def segments(self, budget: int) -> list[Segment]:
        call, network = self.call, self.network
        # A single derivative shares nothing with another.
        if self.count < 3 or sum(self.varies) < 2 or not budget or 0 in self.extents.values():
            return [Segment(tuple(range(self.count)), network, call.order)]
        order = call.order or _search_order(network, self.shapes, call.search_effort)
        strides = [form[1] for form in self.forms]
        return _segments.split(network, strides, order, self.varies, self.size_of, budget)

    def product(
        self, like: Call, network: Network, inputs: Labels, result: int, is_kept: bool
    ) -> Product:
        dtypes = {self.dtypes[slot] for slot in inputs}
        dtype = self.working if is_kept else reduce(torch.promote_types, dtypes)
        call = like._replace(
            equation=_spelled(network),
            least_dtype=str(dtype).removeprefix("torch.") if is_kept else None,
            autocasts=False,
        )
        return Product(call, inputs, result, _ONE, self.shape(network.output), dtype)

    def value(self, segment: Segment, result: int, is_last: bool) -> Product:
        flags = [slot in self.call.conjugate for slot in segment.inputs]
        like = self.call._replace(conjugate=_positions(flags), order=segment.order)
        product = self.product(like, segment.network, segment.inputs, result, not is_last)
        if not is_last:
            return product
        call = product.call._replace(least_dtype=self.call.least_dtype)
        return product._replace(call=call, factor=_ALPHA, dtype=self.dtype)

    def gradient(self, segment: Segment, result: int, position: int) -> Product:
        """Contracts the gradient of the segment's result with all its inputs but one."""
        terms, slots, offset = list(segment.network.inputs), list(segment.inputs), len(self.varies)
        labels, slot = terms.pop(position), slots.pop(position)
        present = set(chain(segment.network.output, *terms))
        reached = tuple(label for label in dict.fromkeys(labels) if label in present)
        is_conjugated = slot in self.call.conjugate
        flags = [is_conjugated, *((i in self.call.conjugate) == is_conjugated for i in slots)]
        like = self.call._replace(
            conjugate=_positions(flags), order=(), search_effort=0, tuning=None
        )
        network = Network((segment.network.output, *terms), reached)
        inputs = (offset + result, *slots)
        product = self.product(like, network, inputs, offset + slot, slot >= self.count)
        if slot < self.count:
            product = product._replace(factor=_ALPHA if is_conjugated else _CONJUGATE_ALPHA)
            is_in_form = product.dtype == self.dtypes[slot] and self.has_one_device
            if reached != labels or not is_in_form:
                self.unfinished[slot] = Spread(labels, reached)
        return product

    def tape(self, budget: int, copies: int) -> Tape:
        segments = dict(enumerate(self.segments(budget // copies), self.count))
        *kept, last = segments
        if self.call.memory_limit:
            taken = copies * sum(int(self.size_of(segments[s].network.output)) for s in kept)
            self.call = self.call._replace(memory_limit=self.call.memory_limit - taken)
        for segment in segments.values():
            self.varies.append(any(self.varies[slot] for slot in segment.inputs))
        self.dtypes = [*self.dtypes, *[self.working] * len(kept), self.dtype] * 2

        forward = [self.value(segment, slot, slot == last) for slot, segment in segments.items()]
        backward = [
            self.gradient(segment, result, position)
            for result, segment in reversed(segments.items())
            for position, slot in enumerate(segment.inputs)
            if self.varies[slot]
        ]
        products = _pruned([*forward[:-1], *backward], len(backward))
        split = len(products) - len(backward)
        return Tape(
            tuple(forward), products[:split], products[split:], self.unfinished, tuple(self.varies)
        )


def _positions(flags: Sequence[bool]) -> Labels:
    return tuple(i for i, flag in enumerate(flags) if flag)


def _pruned(products: Sequence[Product], wanted: int) -> tuple[Product, ...]:
    """The last `wanted` products and those that they depend on, each with its `last_reads`."""
    found: list[Product] = []
    read: set[int] = set()
    for product in reversed(products):
        if len(found) < wanted or product.result in read:
            found.append(product._replace(last_reads=tuple(set(product.inputs) - read)))
            read.update(product.inputs)
    return tuple(reversed(found))


@lru_cache(maxsize=_network.CACHE_CAPACITY)
def record(call: Call, forms: tuple[Form, ...], needed: tuple[bool, ...], batch: int) -> Tape:
    """For the derivatives by the operands that are `needed`. Each tensor stands for `batch` of its
    shape, as under vmap. A `batch` of 0 means that sizes are unknown, and nothing is kept."""
    budget = _budget.for_keeping(call.memory_limit, _home_of(forms)) if batch else 0
    # Each intermediate has a derivative of its own size.
    return _Builder(call, forms, needed).tape(budget, 2 * max(batch, 1))
