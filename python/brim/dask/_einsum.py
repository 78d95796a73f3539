"""Splits an einsum of Dask arrays into steps of one or two operands."""

import array
import math
import operator
from collections import Counter
from itertools import chain
from typing import Any

import dask.array as da
import numpy as np

from brim import _core, _dtypes, _network
from brim._arrays import Shape
from brim._dtypes import Casting
from brim._einsum import Optimize
from brim._network import Labels, Network
from brim.dask._step import contract_chunks


def _search_order(network: Network, shapes: tuple[Shape, ...]) -> Labels:
    terms, extents = (*network.inputs, network.output), network.extents(shapes)
    found = _core.network_order(
        array.array("i", map(len, terms)).tobytes(),
        array.array("q", chain(*terms)).tobytes(),
        array.array("q", (extents[label] for label in chain(*terms))).tobytes(),
    )
    return tuple(array.array("i", found))


def einsum(
    subscripts: Any,
    /,
    *operands: Any,
    dtype: Any = None,
    casting: Casting = "safe",
    optimize: Optimize = False,
    device: str | None = None,
    split_every: int = 4,
) -> Any:
    """The lazy Dask array that `numpy.einsum` of these operands would be.

    Their chunks need not line up. `device` is "cpu", or "cuda" or "sim" for one such GPU a worker.
    By default it is each worker's BRIM_DEVICE, else "cuda" where there is a GPU. Partial results
    are summed `split_every` at a time.
    """
    if operator.index(split_every) < 2:
        raise ValueError(f"split_every is {split_every}, but must be at least 2")
    equation, operands = _network.split_arguments(subscripts, operands)
    arrays = [da.asanyarray(operand) for operand in operands]
    for number, each in enumerate(arrays):
        if any(map(math.isnan, each.shape)):
            raise ValueError(
                f"operand {number} has chunks of unknown size; call its compute_chunk_sizes()"
            )
    shapes = tuple(tuple(map(int, each.shape)) for each in arrays)
    network = _network.bind(equation, shapes)
    order = _network.read_path(optimize, len(arrays)) or _search_order(network, shapes)

    result = _dtypes.promote([each.dtype for each in arrays]) if dtype is None else np.dtype(dtype)
    for number, each in enumerate(arrays):
        _dtypes.require_cast(each.dtype, result, casting, f"operand {number}")
    if network.only_rearranges() and dtype is None:
        return contract_chunks(arrays, network, result, result, device, split_every)
    _dtypes.require_computed(result)
    arrays = [each if np.can_cast(each.dtype, result) else each.astype(result) for each in arrays]
    working = np.promote_types(result, np.float32)  # a sum in 16 bits would stall

    terms = list(network.inputs)
    uses = Counter(chain(network.output, *terms))
    steps = [order[start : start + 2] for start in range(0, len(order), 2)] or [(0,)]
    for number, step in enumerate(steps, 1):
        last = number == len(steps)
        inputs = tuple(terms[i] for i in step)
        uses.subtract(chain(*inputs))
        kept = tuple(label for label in dict.fromkeys(chain(*inputs)) if uses[label])
        uses.update(kept)
        terms.append(network.output if last else kept)
        arrays.append(
            contract_chunks(
                [arrays[i] for i in step],
                Network(inputs, terms[-1]),
                working,
                result if last else working,
                device,
                split_every,
            )
        )
    return arrays[-1]
