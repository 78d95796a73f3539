"""einsum, tensordot and transpose, with the arguments of NumPy's."""

import operator
from collections.abc import Sequence
from typing import Any, Literal

from brim import _arrays, _contraction, _handover, _network, _request, _tracing
from brim._arrays import NUMPY, as_tuple
from brim._contraction import shared_cache
from brim._dtypes import Casting
from brim._limits import Size
from brim._network import Axes
from brim._request import Conjugate, Precision, Request
from brim._search.paths import (
    PATH_TYPES,
    Optimize,
    PathInfo,
    read_optimize,
)
from brim._sparse import contraction as _sparse
from brim._sparse.tensor import BlockSparse, is_among
from brim._tracing import is_compiling

Order = Literal["C", "F", "A", "K"]

_run = shared_cache.run
_TIDIED = (*PATH_TYPES, PathInfo)
_REST = ((), None, None)  # the last fields of a Request, at their defaults


def tidy(key: Any, operands: tuple[Any, ...], conjugate: Conjugate) -> tuple[Any, tuple[Any, ...]]:
    """`key` has the fields of a Request as they were given: any first argument, and any path."""
    first, dtype, order, casting, optimize, device, limit, precision, _, *rest = key
    equation, operands = _network.split_arguments(first, operands)
    conjugated = () if conjugate is None else _request.read_conjugate(conjugate, len(operands))
    path = optimize if type(optimize) is bool else read_optimize(optimize)
    return (
        equation,
        dtype,
        order,
        casting,
        path,
        device,
        limit,
        precision,
        conjugated,
        *rest,
    ), operands


def _route(request: Request, operands: tuple[Any, ...], alpha: Any, beta: Any, out: Any) -> Any:
    route = _sparse.route if is_among((*operands, out)) else _contraction.route
    return route(request, operands, alpha, beta, out)


def einsum(
    subscripts: Any = None,
    /,
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    order: Order | None = "K",
    casting: Casting = "safe",
    optimize: Optimize = False,
    device: str | None = None,
    alpha: Any = 1,
    beta: Any = 0,
    memory_limit: Size = None,
    conjugate: Conjugate = None,
    precision: Precision = None,
) -> Any:
    """Contracts the operands as `numpy.einsum` does, and returns an array of their kind.

    With `out`, it sets out = alpha * contraction + beta * out, and returns `out`. `conjugate` gives
    the positions of the operands that are read conjugated. `precision` may ask for sums in "f64",
    or let a GPU's tensor cores speed up single precision: "tf32" rounds the inputs, and "split"
    keeps their accuracy.

    `device` is where to compute, such as "cpu" or "cuda:0". By default that is where the operands
    are, though long work on host arrays may go to a GPU. `memory_limit`, in bytes or as "4G",
    bounds what the call takes there for tiles, scratch and intermediates. The order of three
    operands or more is always optimised, unless `optimize` is a path, or the info of
    `contract_path`, which brings its cuts too.
    """
    if not is_compiling():
        # A plain tuple is quicker to make than a Request, and finds the same plan.
        key = (subscripts, dtype, order, casting, optimize, device, memory_limit, precision, *_REST)
        arrays = operands
        if conjugate is not None or type(subscripts) is not str or type(optimize) in _TIDIED:
            key, arrays = tidy(key, operands, conjugate)
        result = _run(key, arrays, out, alpha, beta, None)
        if result is not None:
            return result
    if _tracing.is_symbolic((subscripts, *operands, out, alpha, beta)):
        keywords = dict(out=out, dtype=dtype, order=order, casting=casting, optimize=optimize)
        keywords.update(device=device, alpha=alpha, beta=beta, memory_limit=memory_limit)
        keywords.update(conjugate=conjugate, precision=precision)
        return _tracing.record("brim:einsum", (subscripts, *operands), keywords)
    _network.require_operands(arrays)
    return _route(Request._make(key), arrays, alpha, beta, out)


def _read_axes(axes: Any) -> Any:
    try:
        of_a, of_b = axes
    except TypeError:
        return operator.index(axes)
    return as_tuple(of_a), as_tuple(of_b)


def tensordot(
    a: Any,
    b: Any,
    axes: int | Sequence[int | Sequence[int]] = 2,
    *,
    out: Any = None,
    device: str | None = None,
    alpha: Any = 1,
    beta: Any = 0,
    memory_limit: Size = None,
    conjugate: Conjugate = None,
    precision: Precision = None,
) -> Any:
    """Sums over pairs of axes as `numpy.tensordot` does. The keywords are those of `einsum`."""
    if not is_compiling():
        summed = axes if type(axes) is int else _read_axes(axes)
        rest = _REST if conjugate is None else (_request.read_conjugate(conjugate, 2), None, None)
        key = ((summed,), None, "C", "safe", False, device, memory_limit, precision, *rest)
        result = _run(key, (a, b), out, alpha, beta, None)
        if result is not None:
            return result
    if _tracing.is_symbolic((a, b, out, alpha, beta)):
        keywords = dict(out=out, device=device, alpha=alpha, beta=beta, memory_limit=memory_limit)
        keywords.update(axes=axes, conjugate=conjugate, precision=precision)
        return _tracing.record("brim:tensordot", (a, b), keywords)
    request = Request._make((Axes(summed), *key[1:]))
    return _route(request, (a, b), alpha, beta, out)


def _is_shared(value: object) -> bool:
    return hasattr(value, "__dlpack_device__") or hasattr(value, "__cuda_array_interface__")


def _read_order(axes: Sequence[int] | None, rank: int) -> tuple[int, ...]:
    if axes is None:
        return tuple(range(rank - 1, -1, -1))
    found = _network.distinct_axes(as_tuple(axes), rank)
    if len(found) != rank:
        raise ValueError(f"{len(found)} axes are given for an array of rank {rank}")
    return found


def transpose(a: Any, axes: Sequence[int] | None = None) -> Any:
    """A view whose axis i is axis `axes[i]` of `a`. By default the axes are reversed.

    A BlockSparse has no such view, and is copied.
    """
    if _tracing.is_symbolic((a,)):
        return _tracing.record("brim:transpose", (a, axes), {})
    if isinstance(a, BlockSparse):
        network = _network.Network((tuple(range(a.ndim)),), _read_order(axes, a.ndim))
        return _route(Request(network), (a,), 1, 0, None)
    library = _arrays.library_of(a)
    if library is NUMPY or (library is None and (_arrays.has_own_meaning(a) or not _is_shared(a))):
        return _handover.transpose(a, axes)
    array, library = _arrays.adopt(a)
    return library.permute(array, _read_order(axes, len(array.shape)))
