"""Splits an einsum of Dask arrays into steps of one or two operands."""

import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np

from brim import _arrays, _dtypes, _handover, _layouts, _network
from brim._dtypes import Casting, DType
from brim._einsum import Order
from brim._network import Network
from brim._request import Request
from brim._search.paths import Optimize, read_optimize
from brim._sparse.tensor import is_among
from brim.dask._step import contract_chunks

_USUAL_SPLIT = 4


def read_split(split_every: int | Mapping[int, int] | None) -> int:
    """Dask's mapping has a count for each summed axis, and Brim sums along all in one tree."""
    if not split_every:
        return _USUAL_SPLIT
    counts = split_every.values() if isinstance(split_every, Mapping) else [split_every]
    return max(math.prod(map(operator.index, counts)), 2)


def _cause_for_handover(arrays: Sequence[Any]) -> str | None:
    for number, each in enumerate(arrays):
        if any(map(math.isnan, each.shape)):
            return f"operand {number} has chunks of unknown size"
        if _arrays.has_own_meaning(each._meta) or not _arrays.library_of(each._meta):
            return f"Brim does not compute with chunks of {type(each._meta).__name__}"
    return None


def _by_dask(request: Request, arrays: Sequence[Any], cause: str, split_every: Any) -> Any:
    _handover.require_freedom(request, cause)
    keywords = _handover.given_keywords(request)
    equation = _network.in_letters(request.subscripts)
    return da.einsum(equation, *arrays, split_every=split_every, **keywords)


def _contract(
    request: Request, arrays: list[Any], network: Network, result: DType, split_every: int
) -> Any:
    shapes = tuple(tuple(map(int, each.shape)) for each in arrays)
    order = _network.read_path(request.optimize, len(arrays))
    arrays = [each if np.can_cast(each.dtype, result) else each.astype(result) for each in arrays]
    working = np.promote_types(result, np.float32)  # a sum in 16 bits would stall
    steps = list(_network.steps_of(network, order or _network.search_order(network, shapes)))
    for number, (operands, step) in enumerate(steps, 1):
        is_last = number == len(steps)
        each_product = Request(
            step, working, request.order if is_last else "K", device=request.device
        )
        inputs = [arrays[i] for i in operands]
        arrays.append(
            contract_chunks(inputs, each_product, result if is_last else working, split_every)
        )
    return arrays[-1]


def einsum(
    subscripts: Any = None,
    /,
    *operands: Any,
    dtype: Any = None,
    casting: Casting = "safe",
    optimize: Optimize = False,
    device: str | None = None,
    split_every: int | Mapping[int, int] | None = 4,
    order: Order | None = "K",
    out: None = None,
) -> Any:
    """The lazy Dask array that `numpy.einsum` of these operands would be.

    Their chunks need not line up. `device` is "cpu", or "cuda" or "sim" for one such GPU a worker.
    By default it is each worker's BRIM_DEVICE, else "cuda" where there is a GPU. Partial results
    are summed `split_every` at a time. What Brim does not compute goes to `dask.array.einsum`.
    """
    if out is not None:
        raise TypeError("out must be None, since the result is a lazy array; use dask.array.store")
    split = read_split(split_every)
    equation, operands = _network.split_arguments(subscripts, operands)
    request = Request(equation, dtype, order, casting, read_optimize(optimize), device)
    _layouts.read_order(order)
    if is_among(operands):
        raise TypeError("a brim.BlockSparse cannot be cut into Dask's chunks; use brim.einsum")
    arrays = [da.asanyarray(operand) for operand in operands]
    if cause := _cause_for_handover(arrays):
        return _by_dask(request, arrays, cause, split_every)
    shapes = tuple(tuple(map(int, each.shape)) for each in arrays)
    network = _network.bind(equation, shapes, sums_ellipsis=True)
    dtypes = [_arrays.NUMPY.dtype(each) for each in arrays]
    try:
        result = request.result_dtype(dtypes, False, _arrays.NUMPY)
    except TypeError as refusal:
        if optimize is False:
            raise
        return _by_dask(request, arrays, str(refusal), split_every)  # NumPy may now cast anyway
    is_computed, result = _dtypes.is_computed(result), _dtypes.to_numpy(result)
    if network.only_rearranges() and dtype is None:
        each_view = Request(network, result, order if is_computed else "K", device=device)
        return contract_chunks(arrays, each_view, result, split)
    if not is_computed:
        return _by_dask(request, arrays, f"Brim does not compute in {result}", split_every)
    return _contract(request, arrays, network, result, split)
