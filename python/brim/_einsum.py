"""The public ways to ask for a contraction."""

import operator
from collections.abc import Sequence
from typing import Any, Literal, Never, NoReturn, Self

from brim import _arrays, _core, _network
from brim._arrays import as_tuple
from brim._contraction import Contraction, Request, Tuning, contract, shared_cache
from brim._dtypes import Casting
from brim._limits import Size
from brim._network import Axes

Order = Literal["C", "F", "A", "K"]
Optimize = bool | str | Sequence[Any] | None

_run = shared_cache.run


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, (list, tuple)) else value


def einsum(
    subscripts: Any,
    /,
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    order: Order | None = "K",
    casting: Casting = "safe",
    optimize: Optimize = False,
    device: str | None = None,
    alpha: complex = 1,
    beta: complex = 0,
    memory_limit: Size = None,
) -> Any:
    """Contracts the operands as `numpy.einsum` does, and returns an array of their kind.

    With `out`, it sets out = alpha * contraction + beta * out, and returns `out`.

    `device` is where to compute, such as "cpu" or "cuda:0". By default that is where the operands
    are, though long work on host arrays may go to a GPU. `memory_limit`, in bytes or as "4G",
    bounds what the call takes there for tiles, scratch and intermediates. The order of three
    operands or more is always optimised, unless `optimize` spells one out.
    """
    # A plain tuple is quicker to make than a Request, and finds the same plan.
    request = (subscripts, dtype, order, casting, optimize, device, memory_limit, None, None)
    result = _run(request, operands, out, alpha, beta, None)
    if result is not None:
        return result
    equation, operands = _network.split_arguments(subscripts, operands)
    tidy = Request(equation, dtype, order, casting, _frozen(optimize), device, memory_limit)
    return contract(tidy, operands, alpha, beta, out)


def tensordot(
    a: Any,
    b: Any,
    axes: int | Sequence[int | Sequence[int]] = 2,
    *,
    out: Any = None,
    device: str | None = None,
    alpha: complex = 1,
    beta: complex = 0,
    memory_limit: Size = None,
) -> Any:
    """Sums over pairs of axes as `numpy.tensordot` does. The keywords are those of `einsum`."""
    summed: Any = axes
    if type(summed) is not int:
        try:
            of_a, of_b = summed
        except TypeError:
            summed = operator.index(summed)
        else:
            summed = (as_tuple(of_a), as_tuple(of_b))
    request = ((summed,), None, "C", "safe", False, device, memory_limit, None, None)
    result = _run(request, (a, b), out, alpha, beta, None)
    if result is not None:
        return result
    tidy = Request(Axes(summed), order="C", device=device, memory_limit=memory_limit)
    return contract(tidy, (a, b), alpha, beta, out)


def transpose(a: Any, axes: Sequence[int] | None = None) -> Any:
    """A view whose axis i is axis `axes[i]` of `a`. By default the axes are reversed."""
    array, library = _arrays.adopt(a)
    rank = len(array.shape)
    if axes is None:
        return library.permute(array, range(rank - 1, -1, -1))
    found = _network.distinct_axes(as_tuple(axes), rank)
    if len(found) != rank:
        raise ValueError(f"{len(found)} axes are given for an array of rank {rank}")
    return library.permute(array, found)


class Plan:
    """A contraction that was prepared by `plan`. Any threads may call it at once."""

    def __init__(self, *arguments: Never, **keywords: Never) -> None:
        raise TypeError("a Plan is made by brim.plan(), which takes the arguments of einsum")

    def _prepare(self, contraction: Contraction) -> Self:
        self._request, self._shapes = contraction.request, contraction.shapes
        self._shape = contraction.shape
        self._cache = _core.PlanCache(64)
        self._explanation = contraction.explain(self._cache)
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the result."""
        return self._shape

    def __call__(
        self, *operands: Any, out: Any = None, alpha: complex = 1, beta: complex = 0
    ) -> Any:
        """Runs on operands of the planned shapes. Other types or strides are planned anew."""
        result = self._cache.run(self._request, operands, out, alpha, beta, None)
        if result is not None:
            return result
        operands = tuple(_arrays.adopt(operand)[0] for operand in operands)
        shapes = tuple(tuple(operand.shape) for operand in operands)
        if shapes != self._shapes:
            raise ValueError(f"the plan is for the shapes {self._shapes}, but was given {shapes}")
        return Contraction(self._request, operands, out).run(self._cache, alpha, beta)

    def explain(self) -> str:
        """The device, strategy and steps for the operands that were planned, for people to read."""
        return self._explanation

    def __repr__(self) -> str:
        return f"<brim.Plan from the shapes {self._shapes} to {self._shape}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a plan cannot be pickled or copied; call brim.plan() where it is needed")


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
) -> Plan:
    """Prepares what `einsum` would do with these arguments. The arrays are not changed or kept.

    `search_effort` multiplies the length of the search for an order of over 10 operands. `tuning`
    lets the first call on a GPU compile for this shape ("specialize"), or time candidates
    ("measure").
    """
    equation, operands = _network.split_arguments(subscripts, operands)
    path = _frozen(optimize)
    request = Request(
        equation, dtype, order, casting, path, device, memory_limit, search_effort, tuning
    )
    return Plan.__new__(Plan)._prepare(Contraction(request, operands, out))
