"""Finding a network's order with its cuts, and giving those to a plan."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from brim import _arrays, _dtypes, _network
from brim._arrays import NUMPY, Shape
from brim._dtypes import DType
from brim._limits import Size, read_count, read_size
from brim._network import Steps
from brim._request import Request
from brim._sparse.tensor import is_among


@dataclass(frozen=True)
class PathInfo:
    """What `contract_path` has found. As `optimize`, it gives a plan the path and the cuts."""

    path: list[tuple[int, ...]] = field(repr=False)
    """A pair of positions for each step, as in opt_einsum."""
    cuts: dict[str | int, int]
    """The number of parts of each label that is cut."""
    flops: float
    """In all slices, with 2 for a real multiply-add and 8 for a complex one."""
    multiply_adds: float
    """In all slices, whatever the type."""
    peak_memory: int
    """The most bytes that the intermediates take at once."""
    _steps: Steps = field(repr=False)

    @property
    def slice_count(self) -> int:
        """One slice for each combination of the cuts' parts."""
        return math.prod(self.cuts.values())


Optimize = bool | str | Sequence[Any] | PathInfo | None
PATH_TYPES = (list, tuple, set, np.ndarray)  # of a path, and of each of its steps


def read_optimize(optimize: Any) -> Any:
    """What a Request holds for it, which has a hash."""
    if isinstance(optimize, PathInfo):
        return optimize._steps
    return tuple(map(read_optimize, optimize)) if isinstance(optimize, PATH_TYPES) else optimize


def read_cuts(request: Request, cuts: Mapping[Any, int] | None, count: int) -> Request:
    """Puts them in the request's `optimize`."""
    if cuts is None:
        return request
    if not isinstance(cuts, Mapping):
        raise TypeError(f"cuts is {cuts!r}, but must map labels to their numbers of parts")
    pairs = []
    for written, parts in cuts.items():
        label = _network.read_label(written)
        if label >= 0 and chr(label) not in request.subscripts:
            raise ValueError(f"cuts has the label {written!r}, but no operand does")
        pairs.append((label, read_count(parts, f"the number of parts of {written!r}")))
    order = _network.read_path(request.optimize, count)
    return request._replace(optimize=Steps(order, tuple(pairs)))


def _device_for_search(device: str | None) -> str | None:
    """The search asks only whether it is for a GPU, and a simulated one needs no driver."""
    if device is None:
        return None
    return "sim" if re.fullmatch(r"cuda(:[0-9]+)?", str(device)) else str(device)


def _describe(operand: Any) -> tuple[Shape, DType]:
    library = _arrays.library_of(operand)
    if not library and hasattr(operand, "shape") and hasattr(operand, "dtype"):
        return _arrays.integers(operand.shape), NUMPY.read_dtype(operand.dtype)
    array, library = _arrays.adopt(operand)
    return _arrays.integers(array.shape), library.dtype(array)


def contract_path(
    subscripts: Any,
    /,
    *operands: Any,
    memory_limit: Size = None,
    search_effort: int | None = None,
    optimize: Optimize = None,
    cuts: Mapping[Any, int] | None = None,
    dtype: Any = None,
    device: str | None = None,
    shapes: bool = False,
) -> tuple[list[tuple[int, ...]], PathInfo]:
    """The order that `plan` would take, as opt_einsum's list of pairs, with its cuts and costs.

    It runs nothing, and reads only each operand's `shape` and `dtype`. With `shapes`, the operands
    are the shapes themselves, of `dtype` or else float64. Given a path as `optimize`, it only cuts
    and costs that. `cuts` is as for `plan`. `device` is the one whose time the search lowers, by
    default a CPU. A GPU need not be present.
    """
    equation, operands = _network.split_arguments(subscripts, operands)
    if is_among(operands):
        raise TypeError("contract_path takes dense operands, and not a BlockSparse")
    described = [
        (_arrays.integers(each), np.dtype(np.float64)) if shapes else _describe(each)
        for each in operands
    ]
    extents, dtypes = zip(*described, strict=True)
    library = _arrays.library_of(operands[0]) or NUMPY
    result = _dtypes.promote(dtypes) if dtype is None else library.read_dtype(dtype)
    request = read_cuts(Request(equation, optimize=read_optimize(optimize)), cuts, len(operands))
    steps, (flops, multiply_adds, peak) = _network.search_path(
        _network.bind(equation, extents, True),
        extents,
        request.optimize,
        _dtypes.CODES[result if _dtypes.is_computed(result) else np.dtype(np.float64)],
        _device_for_search(device),
        read_size(memory_limit, "memory_limit"),
        read_count(search_effort, "search_effort"),
    )
    path = _network.as_pairs(steps.order)
    parts_of = {_network.label_as_written(equation, label): parts for label, parts in steps.cuts}
    # A path lists each step's operands in rising order, and both ways to give it must agree.
    steps = steps._replace(order=_network.read_path(path, len(operands)))
    return path, PathInfo(list(path), parts_of, flops, multiply_adds, int(peak), steps)


def optimizer(
    *,
    memory_limit: Size = None,
    search_effort: int | None = None,
    dtype: Any = None,
    device: str | None = None,
) -> Any:
    """Brim's search, as an `optimize` for opt_einsum, cotengra and quimb.

    The keywords are those of `contract_path`. Only cotengra and quimb can take the cuts that
    `memory_limit` may need, and they slice each such label in full.
    """
    from brim._search.optimizer import Optimizer

    return Optimizer(
        dict(memory_limit=memory_limit, search_effort=search_effort, dtype=dtype, device=device)
    )
