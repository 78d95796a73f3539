"""brim.plan: a contraction that is prepared once, and may run a range of its slices."""

import ast
from collections.abc import Mapping
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, Never, NoReturn, Self

import numpy as np

from brim import _arrays, _contraction, _core, _dtypes, _network, _tracing
from brim._arrays import Shape
from brim._contraction import Contraction, contract
from brim._dtypes import Casting
from brim._einsum import Order, tidy
from brim._limits import Size, read_count, read_size
from brim._network import Steps
from brim._request import Conjugate, Precision, Request, Tuning, read_scalar
from brim._search.paths import (
    Optimize,
    read_cuts,
)
from brim._sparse import contraction as _sparse
from brim._sparse.cache import Recent
from brim._sparse.tensor import is_among
from brim._tracing import is_compiling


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
    if request.dtype == "bfloat16":
        request = request._replace(dtype=_dtypes.BFLOAT16)
    return request, shapes


def run_plan_in_graph(text: str, *operands: Any, out: Any, alpha: Any, beta: Any) -> Any:
    request, shapes = _from_text(text)
    _require_shapes(shapes, operands)
    action = _sparse.route if is_among((*operands, out)) else contract
    return action(request, operands, alpha, beta, out)


def _read_range(slices: range, total: int) -> tuple[int, int]:
    """The first slice, and their count."""
    if not isinstance(slices, range):
        raise TypeError(f"slices is {slices!r}, but must be a range")
    first, count = slices.start if slices else 0, len(slices)
    if (slices.step != 1 and count > 1) or not 0 <= first <= total - count:
        raise ValueError(f"slices is {slices}, but must be a part of range({total}), with step 1")
    return first, count


def _run_slices(
    slices: tuple[int, int, int],
    request: Request,
    operands: tuple[Any, ...],
    alpha: Any,
    beta: Any,
    out: Any,
    cache: Any,
) -> Any:
    """`slices` is as in PlanCache.run(). Nothing is handed over, which would sum all slices."""
    if _contraction.is_for_pytorch(operands, out, (alpha, beta)):
        raise TypeError("a range of slices has no gradient; detach the operands")
    has_meaning = any(map(_arrays.has_own_meaning, (*operands, out))) or is_among((*operands, out))
    if has_meaning or (call := Contraction(request, operands, out)).is_handed_over():
        raise TypeError("a range of slices needs dense operands that Brim itself computes with")
    some: Any = SimpleNamespace(run=lambda *arguments: cache.run(*arguments, slices))
    return call.run(some, read_scalar(alpha), read_scalar(beta))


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
            first, count = _read_range(slices, self._slice_count)
            if 0 < count < self._slice_count:
                call = (self._request, operands, alpha, beta, out, self._cache)
                return _run_slices((first, count, self._slice_count), *call)
            alpha = alpha if count else 0
        if not is_compiling():
            result = self._cache.run(self._request, operands, out, alpha, beta, None)
            if result is not None:
                return result
        if _tracing.is_symbolic((*operands, out, alpha, beta)):
            keywords = dict(out=out, alpha=alpha, beta=beta)
            return _tracing.record(
                "brim._plan:run_plan_in_graph", (self._text, *operands), keywords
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
    key, operands = tidy(
        given._replace(search_effort=search_effort, tuning=tuning), operands, conjugate
    )
    request = read_cuts(Request._make(key), cuts, len(operands))
    if _tracing.is_under_dynamo():
        return _tracing.between_graphs(_make_plan, request, operands, out)
    return _make_plan(request, operands, out)
