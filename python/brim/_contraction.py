"""The general route of a contraction: convert, promote, plan, and run.

The extension first tries each call as it is, and comes here only if that finds no plan. So whatever
is checked here for arrays that need no conversion must follow from the request and their layouts.
"""

import array
import math
import os
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np

from brim import _arrays, _core, _dtypes, _network
from brim._arrays import NUMPY, Library
from brim._dtypes import Casting, DType
from brim._limits import Size, read_count, read_size
from brim._network import Axes, Network

# Up to this many multiply-adds take a few microseconds, and waiting for the GIL up to 5000.
_BRIEF_WORK = 1 << 15

shared_cache = _core.PlanCache(4096)

Tuning = Literal["specialize", "measure"] | None
_TUNINGS = (None, "specialize", "measure")  # in the order of brim_tuning


class Request(NamedTuple):
    """All of a call but its arrays and scalars. A plain tuple of the same values is equal to it."""

    subscripts: str | Axes | Network
    dtype: Any = None
    order: str | None = "K"
    casting: Casting = "safe"
    optimize: Any = False
    device: str | None = None
    memory_limit: Size = None
    search_effort: int | None = None
    tuning: Tuning = None


class Recipe(NamedTuple):
    """What the extension makes a plan from."""

    labels: "array.array[int]"  # of each input, then of the output
    order: "array.array[int]"
    device: str | None
    needs_f64: bool
    memory_limit: int
    search_effort: int
    tuning: int
    allocate: Callable[[], Any]
    current_stream: Callable[[], int] | None
    gives_scalar: bool
    is_brief: bool


class Contraction:
    """One call, with its operands as arrays and its subscripts bound to their shapes."""

    def __init__(self, request: Request, operands: tuple[Any, ...], out: Any) -> None:
        self.request = request
        self.operands, self.libraries = zip(*map(_arrays.adopt, operands), strict=True)
        self.shapes = tuple(tuple(operand.shape) for operand in self.operands)
        self.network = _network.bind(request.subscripts, self.shapes)
        self.extents = self.network.extents(self.shapes)
        self.shape = tuple(self.extents[label] for label in self.network.output)
        self.out = self.given_out = out
        arrays, libraries = self.operands, self.libraries
        if out is not None:
            self.out, self.out_library = _arrays.adopt_output(out)
            self._check_out()
            arrays, libraries = (*arrays, self.out), (*libraries, self.out_library)
        self.arrays = tuple(zip(arrays, libraries, strict=True))
        self.library, self.gpu = _arrays.common_home(arrays, libraries)
        self.dtypes = [library.dtype(each) for each, library in self.arrays]
        self.needs_gradient = any(library.needs_gradient(each) for each, library in self.arrays)
        if request.order not in (None, *"CFAKcfak"):
            raise ValueError(f"order is {request.order!r}, not 'C', 'F', 'A' or 'K'")
        self.order = (request.order or "K").upper()
        self.dtype = self._result_dtype()

    def _check_out(self) -> None:
        if tuple(self.out.shape) != self.shape:
            raise ValueError(f"out has shape {tuple(self.out.shape)}, but the result {self.shape}")
        self.out_library.require_writable(self.out)

    def _result_dtype(self) -> DType:
        given, casting = self.request.dtype, self.request.casting
        np.can_cast(float, float, casting)  # refuses an unknown rule
        dtype = _dtypes.promote(self.dtypes) if given is None else self.library.read_dtype(given)
        for number in range(len(self.operands)):
            _dtypes.require_cast(self.dtypes[number], dtype, casting, f"operand {number}")
        if self.out is not None:
            _dtypes.require_cast(dtype, self.dtypes[-1], casting, "the result, for out,")
        return dtype

    def _is_fortran(self) -> bool:
        def all_are(fortran: bool) -> bool:
            pairs = map(_arrays.adopt, self.operands)
            return all(library.is_contiguous(operand, fortran) for operand, library in pairs)

        if self.order in "CF":
            return self.order == "F"
        if self.order == "A":
            return all_are(fortran=True)
        return all_are(fortran=True) and not all_are(fortran=False) and self.network.keeps_order()

    def _allocator(self) -> Callable[[], Any]:
        return self.library.allocator(self.shape, self.dtype, self._is_fortran(), self.gpu)

    def _recipe(self) -> Recipe:
        request, work = self.request, math.prod(self.extents.values())
        if request.tuning not in _TUNINGS:
            raise ValueError(f"tuning is {request.tuning!r}, but must be one of {_TUNINGS}")
        device = None if request.device is None else str(request.device)
        on_host = all(library is NUMPY for _, library in self.arrays)
        on_cpu = on_host and (device or os.getenv("BRIM_DEVICE") or "cpu") == "cpu"
        is_new_ndarray = self.library is NUMPY and self.out is None
        return Recipe(
            labels=array.array("q", chain(*self.network.inputs, self.network.output)),
            order=array.array("i", _network.read_path(request.optimize, len(self.operands))),
            device=device,
            needs_f64=self.dtype in (np.float64, np.complex128),
            memory_limit=read_size(request.memory_limit, "memory_limit"),
            search_effort=read_count(request.search_effort, "search_effort"),
            tuning=_TUNINGS.index(request.tuning),
            allocate=self._allocator(),
            current_stream=self.library.stream_getter(self.gpu),
            gives_scalar=is_new_ndarray and not self.shape and isinstance(request.subscripts, str),
            is_brief=on_cpu and 0 < work <= _BRIEF_WORK,
        )

    def _usable(self, operand: Any, library: Library, dtype: DType) -> Any:
        """Brim widens as it reads, so only other conversions need a copy."""
        widens = _dtypes.is_computed(dtype) and _dtypes.can_cast(dtype, self.dtype, "safe")
        if widens and _core.is_usable(operand):
            return operand
        if library is NUMPY and self.dtype == _dtypes.BFLOAT16:
            if self.library is NUMPY:
                return operand.astype(np.float32)
            library, operand = self.library, self.library.namespace.asarray(operand)
        return library.copy(operand, self.dtype)

    def _convert_operands(self) -> None:
        _dtypes.require_computed(self.dtype)
        if self.dtype == _dtypes.BFLOAT16 and self.library is NUMPY and self.out is None:
            raise TypeError("NumPy has no bfloat16 for the result; give out, or dtype='float32'")
        self.operands = tuple(map(self._usable, self.operands, self.libraries, self.dtypes))

    def _could_be_view(self) -> bool:
        return self.network.only_rearranges() and self.out is None and self.order == "K"

    def _is_view(self) -> bool:
        keeps_type = self.request.dtype is None or self.dtype == self.dtypes[0]
        return self._could_be_view() and keeps_type and self.libraries[0].has_views

    def _key(self) -> object:
        """The first try of a call that should give a view must not find the plan of a copy."""
        return (self.request, "copy") if self._could_be_view() else self.request

    def _view(self) -> Any:
        (operand,), (labels,), output = self.operands, self.network.inputs, self.network.output
        if not output and self.library is NUMPY:
            return operand[()]
        return self.library.diagonals(operand, labels, output)

    def _as_tensor(self, operand: Any, library: Library, dtype: DType) -> Any:
        if not library.is_guest:
            return operand
        # A tensor cannot have every layout of NumPy's, and autograd would miss a later write to it.
        copy = library.copy(operand, dtype.newbyteorder("="))
        return self.library.namespace.as_tensor(np.asarray(copy, order="C"))

    def _run_differentiably(self, alpha: complex) -> Any:
        from brim._autograd import contract_differentiably

        if self.out is not None:
            raise RuntimeError("out cannot be used while an array requires a gradient")
        tensors = tuple(map(self._as_tensor, self.operands, self.libraries, self.dtypes))
        return contract_differentiably(
            self.request._replace(subscripts=self.network), tensors, alpha
        )

    def _stand_in_for_out(self) -> Any:
        """For an `out` that overlaps an operand, or whose type or layout Brim cannot write."""
        if self.out is None:
            raise TypeError("an operand has no memory that Brim can read, even as a copy")
        return self.out_library.copy(self.out, self.dtype)

    def run(self, cache: _core.PlanCache, alpha: complex, beta: complex) -> Any:
        if self._is_view() and alpha == 1 and beta == 0:
            return self._view()
        if self.needs_gradient:
            return self._run_differentiably(alpha)
        self._convert_operands()
        run = partial(cache.run, self._key(), self.operands)
        try:
            result = run(self.out, alpha, beta, self._recipe)
            if result is None:
                temporary = run(self._stand_in_for_out(), alpha, beta, self._recipe)
                self.out_library.assign(self.out, temporary)
        finally:
            for each, library in self.arrays:
                library.finish(each)
        return result if self.out is None else self.given_out

    def explain(self, cache: _core.PlanCache) -> str:
        if self._is_view():
            return "strategy: none\nsteps: none, since the result is a view\n"
        with self.library.no_gradients():
            self._convert_operands()
            explain = partial(cache.explain, self._key(), self.operands)
            text: str | None = explain(self.out, 1, 0, self._recipe)
            return text or explain(self._stand_in_for_out(), 1, 0, self._recipe)


def contract(
    request: Request,
    operands: tuple[Any, ...],
    alpha: complex = 1,
    beta: complex = 0,
    out: Any = None,
) -> Any:
    """Tries the call as it is, and then takes the general route."""
    result = shared_cache.run(request, operands, out, alpha, beta, None)
    if result is None:
        return Contraction(request, operands, out).run(shared_cache, alpha, beta)
    return result
