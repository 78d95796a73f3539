"""Layouts in memory: the order of a new result's modes, and tests of an array's strides."""

from collections.abc import Callable, Sequence
from itertools import chain, combinations

import numpy as np

from brim._arrays import Layout
from brim._network import NUMPY_LETTERS, Network

_ORDERS = (*"KCFAkcfa", None)


def _like_column_major_inputs(network: Network) -> tuple[int, ...]:
    """NumPy's choice: from row-major order, each label in turn moves inward past those that an
    input has after it, and stops at one that an input has before it."""
    summed = sorted(set(chain(*network.inputs)) - set(network.output))
    if len(summed) + len(network.output) > len(NUMPY_LETTERS):  # the sort is quadratic
        return tuple(reversed(range(len(network.output))))
    pairs = {pair for labels in network.inputs for pair in combinations(labels, 2)}
    found: list[int] = []
    for label in reversed((*network.output, *summed)):
        place = 0
        for position, other in enumerate(found):
            if (other, label) in pairs:
                break
            if (label, other) in pairs:
                place = position + 1
        found.insert(place, label)
    return tuple(network.output.index(label) for label in found if label in network.output)


def read_order(order: str | Layout | None) -> str | Layout:
    if isinstance(order, Layout):
        return order
    if order not in _ORDERS:
        raise ValueError(f"order is {order!r}, not 'C', 'F', 'A' or 'K'")
    return (order or "K").upper()


def allows_view(order: str | Layout | None) -> bool:
    """Whether `order` lets a result keep its operand's strides."""
    return order in (None, "K", "k")


def for_order(
    order: str | Layout | None, network: Network, all_are_dense: Callable[[bool], bool]
) -> Layout:
    """The layout that NumPy's `order` asks for. `all_are_dense(True)` says whether every operand
    is column-major, and `all_are_dense(False)` whether every one is row-major."""
    letter, row_major = read_order(order), tuple(range(len(network.output)))
    if isinstance(letter, Layout):
        return letter
    if letter == "F" or (letter == "A" and all_are_dense(True)):
        return Layout(row_major[::-1])
    if letter == "K" and all_are_dense(True) and not all_are_dense(False) and network.keeps_order():
        return Layout(_like_column_major_inputs(network))
    return Layout(row_major)


def overlaps_itself(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """`strides` are in elements, and not negative."""
    modes, span = sorted((s, n) for s, n in zip(strides, shape, strict=True) if n != 1), 1
    for stride, extent in modes:
        if stride < span and 0 not in shape:  # the modes interleave, and may still not meet
            offsets = sum(np.ix_(*(np.arange(n) * s for s, n in modes)))
            return np.unique(offsets).size < np.size(offsets)
        span += stride * (extent - 1)
    return False


def is_dense(shape: Sequence[int], strides: Sequence[int], fortran: bool) -> bool:
    """`strides` are in elements."""
    modes, dense = list(zip(shape, strides, strict=True)), 1
    for extent, stride in modes if fortran else reversed(modes):
        if extent != 1 and stride != dense:
            return 0 in shape
        dense *= extent
    return True
