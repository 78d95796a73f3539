"""The general route of a contraction: find who computes it, convert, promote, plan, and run.

The extension first tries each call as it is, and comes here only if that finds no plan. So whatever
is checked here for arrays that need no conversion must follow from the request and their layouts.
"""

import array
import math
import os
import sys
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from brim import _arrays, _core, _dtypes, _handover, _layouts, _network, _request
from brim._arrays import NUMPY, Library, Shape
from brim._dtypes import BFLOAT16, DType
from brim._limits import read_count, read_size
from brim._request import Request, read_scalar

# Up to this many multiply-adds take a few microseconds, and waiting for the GIL up to 5000.
_BRIEF_WORK = 1 << 15

_ORDINARY = {np.ndarray, list, int, float, complex, type(None)}

shared_cache = _core.PlanCache(_network.CACHE_CAPACITY, _arrays.guards)


class Recipe(NamedTuple):
    """What the extension makes a plan from."""

    labels: "array.array[int]"  # of each input, then of the output
    conjugated: bytes  # a flag for each input
    order: "array.array[int]"
    cuts: bytes  # of brim_cut
    device: str | None
    precision: int
    memory_limit: int
    search_effort: int
    tuning: int
    allocate: Callable[[], Any]
    current_stream: Callable[[], int] | None
    note_write: Callable[[Any], object] | None
    gives_scalar: bool
    is_brief: bool  # a run is too short to release the GIL for


class Contraction:
    """One call that nothing watches, with its operands as arrays and its subscripts bound."""

    def __init__(self, request: Request, operands: tuple[Any, ...], out: Any) -> None:
        self.request = request
        self.operands, self.libraries = zip(*map(_arrays.adopt, operands), strict=True)
        self.shapes = self._operand_shapes()
        self.network = _network.bind(request.subscripts, self.shapes, request.sums_ellipsis)
        self.out = self.given_out = out
        arrays, libraries = self.operands, self.libraries
        if out is not None:
            self.out, self.out_library = _arrays.adopt_output(out)
            self._check_out()
            arrays, libraries = (*arrays, self.out), (*libraries, self.out_library)
        self.arrays = tuple(zip(arrays, libraries, strict=True))
        self.library, self.gpu = _arrays.common_home(arrays, libraries)
        self.on_host = libraries.count(NUMPY) == len(libraries)
        self.dtypes = [library.dtype(each) for each, library in self.arrays]
        _layouts.read_order(request.order)
        self.dtype = request.result_dtype(self.dtypes, out is not None, self.library)

    @property
    def shape(self) -> Shape:
        return self.network.output_shape(self.shapes)

    def _operand_shapes(self) -> tuple[Shape, ...]:
        return tuple([tuple(operand.shape) for operand in self.operands])

    def _out_shape(self) -> Shape:
        return tuple(self.out.shape)

    def _check_out(self) -> None:
        if self._out_shape() != self.shape:
            raise ValueError(f"out has shape {self._out_shape()}, but the result {self.shape}")
        self.out_library.require_writable(self.out)

    def _all_are_dense(self, fortran: bool) -> bool:
        pairs = map(_arrays.adopt, self.operands)  # as converted, since the plan is kept for those
        return all(library.is_contiguous(operand, fortran) for operand, library in pairs)

    def _allocator(self) -> Callable[[], Any]:
        layout = _layouts.for_order(self.request.order, self.network, self._all_are_dense)
        return self.library.allocator(self.shape, self.dtype, layout, self.gpu)

    def _recipe(self) -> Recipe:
        request, count = self.request, len(self.operands)
        work = math.prod(self.network.extents(self.shapes).values())
        device = None if request.device is None else str(request.device)
        on_cpu = self.on_host and (device or os.getenv("BRIM_DEVICE") or "cpu") == "cpu"
        is_new_ndarray = self.library is NUMPY and self.out is None
        needs_f64 = self.dtype in (np.float64, np.complex128)
        return Recipe(
            labels=array.array("q", chain(*self.network.inputs, self.network.output)),
            conjugated=bytes(number in request.conjugate for number in range(count)),
            order=array.array("i", _network.read_path(request.optimize, count)),
            cuts=_network.pack_cuts(request.optimize),
            device=device,
            precision=_request.precision_code("f64" if needs_f64 else request.precision),
            memory_limit=read_size(request.memory_limit, "memory_limit"),
            search_effort=read_count(request.search_effort, "search_effort"),
            tuning=_request.tuning_code(request.tuning),
            allocate=self._allocator() if self.out is None else _no_output,
            current_stream=self.library.stream_getter(self.gpu),
            note_write=None if self.out is None else self.out_library.note_write,
            gives_scalar=is_new_ndarray and not self.shape and isinstance(request.subscripts, str),
            is_brief=on_cpu and 0 < work <= _BRIEF_WORK,
        )

    def _usable(self, operand: Any, library: Library, dtype: DType) -> Any:
        """Brim widens as it reads, so only other conversions need a copy."""
        widens = _dtypes.is_computed(dtype) and _dtypes.can_cast(dtype, self.dtype, "safe")
        if widens and _core.is_usable(operand):
            return operand
        if library is NUMPY and not _dtypes.is_in_numpy(self.dtype):
            operand = NUMPY.convert(operand, _dtypes.holding(self.dtype))
            if self.library is NUMPY:
                return operand
            library, operand = self.library, self.library.adopt_guest(operand)
        return library.convert(operand, self.dtype)

    def _convert_operands(self) -> None:
        self.operands = tuple(map(self._usable, self.operands, self.libraries, self.dtypes))

    def _could_be_view(self) -> bool:
        keeps_order = _layouts.allows_view(self.request.order)
        return self.network.only_rearranges() and self.out is None and keeps_order

    def _is_view(self) -> bool:
        keeps_type = self.request.dtype is None or self.dtype == self.dtypes[0]
        keeps_values = not self.request.conjugate or self.dtype.kind in "biuf"
        return self._could_be_view() and keeps_type and keeps_values and self.libraries[0].has_views

    def _key(self) -> object:
        """The first try of a call that should give a view must not find the plan of a copy."""
        return (self.request, "copy") if self._could_be_view() else self.request

    def _view(self) -> Any:
        (operand,), (labels,), output = self.operands, self.network.inputs, self.network.output
        if not output and self.library is NUMPY:
            return operand[()]
        return self.library.diagonals(operand, labels, output)

    def is_handed_over(self) -> bool:
        if not _dtypes.is_computed(self.dtype):
            cause = f"Brim does not compute in {_dtypes.name(self.dtype)}"
            _handover.require_freedom(self.request, cause)
            return True
        # NumPy takes bfloat16 in einsum only when it optimizes, and then may give float32.
        is_optimized = self.request.optimize is not False and not self.request.insists
        return self.dtype == BFLOAT16 and self.on_host and self.out is None and is_optimized

    def _hand_over(self, alpha: Any, beta: Any) -> Any:
        request = self.request
        if self.on_host:
            return _handover.contract(request, self.operands, alpha, beta, self.out)
        if self.library.name == "PyTorch":
            from brim.torch._calls import contract_by_operators

            return contract_by_operators(request, self.operands, alpha, beta, self.given_out)
        _request.require_out_for(beta, self.out)
        own, dtype = self.library.namespace.asarray, _dtypes.to_numpy(self.dtype)
        pairs = zip(self.operands, self.libraries, strict=True)
        product = _handover.product(
            Request(request.subscripts, optimize=request.optimize, conjugate=request.conjugate),
            tuple(own(library.for_numpy(each), dtype) for each, library in pairs),
        )
        target, library = (
            (self._allocator()(), self.library) if self.out is None else self.arrays[-1]
        )
        total = own(library.for_numpy(target))
        library.assign(target, _handover.accumulate(product, alpha, beta, total, "unsafe"))
        return target

    def _stand_in_for_out(self) -> Any:
        """For an `out` that overlaps an operand, or whose type or layout Brim cannot write."""
        if self.out is None:
            raise TypeError("an operand has no memory that Brim can read, even as a copy")
        return self.out_library.copy(self.out, self.dtype)

    def _ask(self, action: Callable[..., Any], key: object, out: Any, *factors: complex) -> Any:
        """`action` is a method of a PlanCache, and `factors` are alpha and beta."""
        return action(key, self.operands, out, *factors, self._recipe)

    def run(self, cache: _core.PlanCache, alpha: complex, beta: complex, key: object = None) -> Any:
        """The plan is kept under `key`, or else under the request."""
        if self._is_view() and alpha == 1 and beta == 0:
            return self._view()
        try:
            if self.is_handed_over():
                result = self._hand_over(alpha, beta)
            else:
                self._convert_operands()
                run = partial(self._ask, cache.run, key or self._key())
                alpha, beta = complex(alpha), complex(beta)
                result = run(self.out, alpha, beta)
                if result is None:
                    temporary = self._stand_in_for_out()
                    written = run(temporary, alpha, beta)
                    assert written is not None
                    self.out_library.assign(self.out, temporary)
        finally:
            for each, library in self.arrays:
                library.finish(each)
        return result if self.out is None else self.given_out

    def explain(self, cache: _core.PlanCache) -> str:
        if self._is_view():
            return _no_steps("the result is a view")
        if self.is_handed_over():
            return _no_steps("the operands' own library computes it")
        with self.library.no_gradients():
            self._convert_operands()
            explain = partial(self._ask, cache.explain, self._key())
            text: str | None = explain(self.out, 1, 0)
            return text or explain(self._stand_in_for_out(), 1, 0)


def _no_output() -> None:
    """A plan for calls with `out` never allocates."""


def _no_steps(reason: str) -> str:
    return f"strategy: none\nsteps: none, since {reason}\n"


def is_for_pytorch(operands: tuple[Any, ...], out: Any, scalars: tuple[Any, ...]) -> bool:
    tensor = getattr(sys.modules.get("torch"), "Tensor", ())
    for each in (*operands, out, *scalars):
        if isinstance(each, tensor):
            library: Any = _arrays.library_of(each)
            return bool(library.needs_operators(operands, out, scalars))
    return False


def _by_numpy_or_refuse(refusal: Exception, *call: Any) -> Any:
    """NumPy takes some odd calls, such as an `out` that `casting` forbids when it optimizes."""
    request, operands, _, _, out = call
    if isinstance(request.subscripts, str) and "\0" in request.subscripts:
        raise refusal  # NumPy would drop the rest of the equation
    libraries = {_arrays.library_of(each) for each in (*operands, out)}
    if request.insists or not libraries <= {None, NUMPY}:
        raise refusal
    try:
        return _handover.contract(*call)
    except (TypeError, ValueError, LookupError, AttributeError):
        raise refusal from None


def route_unwatched(
    request: Request,
    operands: tuple[Any, ...],
    alpha: Any,
    beta: Any,
    out: Any,
    cache: _core.PlanCache,
) -> Any:
    alpha, beta = read_scalar(alpha), read_scalar(beta)
    for each in (*operands, out):
        if type(each) not in _ORDINARY and _arrays.has_own_meaning(each):
            cause = f"Brim does not compute with a {type(each).__name__}"
            _handover.require_freedom(request, cause)
            return _handover.contract(request, operands, alpha, beta, out)
    try:
        contraction = Contraction(request, operands, out)
    except (TypeError, ValueError) as refusal:
        return _by_numpy_or_refuse(refusal, request, operands, alpha, beta, out)
    return contraction.run(cache, alpha, beta)


def route(
    request: Request,
    operands: tuple[Any, ...],
    alpha: Any,
    beta: Any,
    out: Any,
    cache: _core.PlanCache = shared_cache,
) -> Any:
    if request.precision is not None:
        _request.precision_code(request.precision)
    is_ordinary = _ORDINARY.issuperset(map(type, (*operands, out, alpha, beta)))
    if not is_ordinary and is_for_pytorch(operands, out, (alpha, beta)):
        from brim.torch import _calls

        return _calls.contract(request, operands, alpha, beta, out, cache)
    return route_unwatched(request, operands, alpha, beta, out, cache)


def explain(request: Request, operands: tuple[Any, ...], out: Any, cache: _core.PlanCache) -> str:
    """Leaves the plan in the cache."""
    _request.precision_code(request.precision)
    for each in (*operands, out):
        library = _arrays.library_of(each)
        if _arrays.has_own_meaning(each) or (library and not library.has_elements(each)):
            return _no_steps(f"Brim cannot read the elements of this {type(each).__name__}")
    return Contraction(request, operands, out).explain(cache)


def contract(
    request: Request, operands: tuple[Any, ...], alpha: Any = 1, beta: Any = 0, out: Any = None
) -> Any:
    """Tries the call as it is, and then takes the general route."""
    result = shared_cache.run(request, operands, out, alpha, beta, None)
    return route(request, operands, alpha, beta, out) if result is None else result
