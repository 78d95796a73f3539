"""The public ways to ask for a contraction."""

import ast
import operator
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, Never, NoReturn, Self

import numpy as np

from brim import _arrays, _contraction, _core, _dtypes, _handover, _network, _request, _tracing
from brim._arrays import NUMPY, Shape, as_tuple
from brim._contraction import contract, shared_cache
from brim._dtypes import Casting
from brim._limits import Size, read_count, read_size
from brim._network import Axes, Steps
from brim._paths import (
    PATH_TYPES,
    Optimize,
    PathInfo,
    read_cuts,
    read_optimize,
    read_range,
    run_slices,
)
from brim._request import Conjugate, Precision, Request, Tuning
from brim._sparse import contraction as _sparse
from brim._sparse.cache import Recent
from brim._sparse.tensor import BlockSparse, is_among
from brim._tracing import is_compiling

Order = Literal["C", "F", "A", "K"]

_run = shared_cache.run
_TIDIED = (*PATH_TYPES, PathInfo)
_REST = ((), None, None)  # the last fields of a Request, at their defaults


def _tidy(key: Any, operands: tuple[Any, ...], conjugate: Conjugate) -> tuple[Any, tuple[Any, ...]]:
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
            key, arrays = _tidy(key, operands, conjugate)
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


def _shape_of(value: Any) -> Shape:
    return _arrays.integers(
        value.shape if hasattr(value, "shape") else _arrays.adopt(value)[0].shape
    )


def _require_shapes(planned: tuple[Shape, ...], operands: tuple[Any, ...]) -> None:
    shapes = tuple(map(_shape_of, operands))
    if shapes != planned:
        raise ValueError(f"the plan is for the shapes {planned}, but was given {shapes}")


def _as_text(request: Request, shapes: tuple[Shape, ...]) -> str:
    """A plan as a constant that a graph can hold."""
    dtype = request.dtype
    if dtype is not None:
        dtype = (
            str(dtype).removeprefix("torch.")
            if "torch" in type(dtype).__module__
            else np.dtype(dtype).name
        )
    order = _network.read_path(request.optimize, len(shapes))
    cuts = request.optimize.cuts if isinstance(request.optimize, Steps) else ()
    plain = request._replace(
        subscripts=str(request.subscripts),
        dtype=dtype,
        optimize=(order, cuts) if order or cuts else request.optimize is not False,
        device=request.device and str(request.device),
        memory_limit=read_size(request.memory_limit, "memory_limit") or None,
        search_effort=read_count(request.search_effort, "search_effort") or None,
    )
    return repr((tuple(plain), shapes))


@lru_cache(maxsize=64)
def _from_text(text: str) -> tuple[Request, tuple[Shape, ...]]:
    fields, shapes = ast.literal_eval(text)
    request = Request._make(fields)
    if isinstance(request.optimize, tuple):
        request = request._replace(optimize=Steps(*request.optimize))
    return request._replace(
        dtype=_dtypes.BFLOAT16
    ) if request.dtype == "bfloat16" else request, shapes


def run_plan_in_graph(text: str, *operands: Any, out: Any, alpha: Any, beta: Any) -> Any:
    request, shapes = _from_text(text)
    _require_shapes(shapes, operands)
    action = _sparse.route if is_among((*operands, out)) else contract
    return action(request, operands, alpha, beta, out)


class Plan:
    """A contraction that was prepared by `plan`. Any threads may call it at once."""

    def __init__(self, *arguments: Never, **keywords: Never) -> None:
        raise TypeError("a Plan is made by brim.plan(), which takes the arguments of einsum")

    def _prepare(self, request: Request, operands: tuple[Any, ...], out: Any) -> Self:
        self._request, self._shapes = request, tuple(map(_shape_of, operands))
        network = _network.bind(request.subscripts, self._shapes, request.sums_ellipsis)
        self._shape = network.output_shape(self._shapes)
        self._cache, self._sparse_cache = _core.PlanCache(64, _arrays.guards), Recent()
        if is_among((*operands, out)):
            self._explanation = _sparse.explain(request, operands, out, self._sparse_cache)
        else:
            self._explanation = _contraction.explain(request, operands, out, self._cache)
        self._slice_count = self._cache.slice_count()
        self._text = _as_text(request, self._shapes)
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the result."""
        return self._shape

    @property
    def slice_count(self) -> int:
        """The result is the sum of this many slices: one for each combination of parts."""
        return self._slice_count

    def __call__(
        self,
        *operands: Any,
        out: Any = None,
        alpha: Any = 1,
        beta: Any = 0,
        slices: range | None = None,
    ) -> Any:
        """Runs on operands of the planned shapes. Other types or strides are planned anew.

        With `slices`, a part of `range(slice_count)`, it computes the sum of only those.
        """
        if slices is not None:
            _require_shapes(self._shapes, operands)
            first, count = read_range(slices, self._slice_count)
            if 0 < count < self._slice_count:
                call = (self._request, operands, alpha, beta, out, self._cache)
                return run_slices((first, count, self._slice_count), *call)
            alpha = alpha if count else 0
        if not is_compiling():
            result = self._cache.run(self._request, operands, out, alpha, beta, None)
            if result is not None:
                return result
        if _tracing.is_symbolic((*operands, out, alpha, beta)):
            keywords = dict(out=out, alpha=alpha, beta=beta)
            return _tracing.record(
                "brim._einsum:run_plan_in_graph", (self._text, *operands), keywords
            )
        _require_shapes(self._shapes, operands)
        if is_among((*operands, out)):
            return _sparse.route(self._request, operands, alpha, beta, out, self._sparse_cache)
        return _contraction.route(self._request, operands, alpha, beta, out, self._cache)

    def explain(self) -> str:
        """The device, strategy and steps for the operands that were planned, for people to read."""
        return self._explanation

    def __repr__(self) -> str:
        return f"<brim.Plan from the shapes {self._shapes} to {self._shape}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a plan cannot be pickled or copied; call brim.plan() where it is needed")


def _make_plan(request: Request, operands: tuple[Any, ...], out: Any) -> Plan:
    return Plan.__new__(Plan)._prepare(request, operands, out)


def plan(
    subscripts: Any,
    /,
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    order: Order | None = "K",
    casting: Casting = "safe",
    optimize: Optimize = False,
    device: str | None = None,
    memory_limit: Size = None,
    search_effort: int | None = None,
    tuning: Tuning = None,
    conjugate: Conjugate = None,
    precision: Precision = None,
    cuts: Mapping[Any, int] | None = None,
) -> Plan:
    """Prepares what `einsum` would do with these arguments. The arrays are not changed or kept.

    `search_effort` multiplies the length of the search for an order. `tuning` lets the first call
    on a GPU compile for this shape ("specialize"), or time candidates ("measure"). `cuts` maps
    each label to cut to its number of parts, as `contract_path` gives them.
    """
    given = Request(subscripts, dtype, order, casting, optimize, device, memory_limit, precision)
    key, operands = _tidy(
        given._replace(search_effort=search_effort, tuning=tuning), operands, conjugate
    )
    request = read_cuts(Request._make(key), cuts, len(operands))
    if _tracing.is_under_dynamo():
        return _tracing.between_graphs(_make_plan, request, operands, out)
    return _make_plan(request, operands, out)
