"""What a caller asks for, apart from arrays and scalars, and the meaning of each keyword."""

import operator
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from brim import _dtypes
from brim._arrays import Layout, Library, as_tuple
from brim._dtypes import Casting, DType
from brim._limits import Size
from brim._network import Axes, Network

Conjugate = int | Sequence[int] | None
Precision = Literal["default", "f64", "tf32", "split"] | None
Tuning = Literal["none", "specialize", "measure"] | None

# The values of brim_precision and brim_tuning.
_PRECISIONS = {None: 0, "default": 0, "f64": 1, "tf32": 2, "split": 3}
_TUNINGS = {None: 0, "none": 0, "specialize": 1, "measure": 2}


class Request(NamedTuple):
    """A plain tuple of the same values is equal to it, and so finds the same plan."""

    subscripts: str | Axes | Network
    dtype: Any = None
    order: str | Layout | None = "K"
    casting: Casting = "safe"
    optimize: Any = False
    device: str | None = None
    memory_limit: Size = None
    precision: Precision = None
    conjugate: tuple[int, ...] = ()
    search_effort: int | None = None
    tuning: Tuning = None

    @property
    def sums_ellipsis(self) -> bool:
        """NumPy sums a "..." that the output lacks when it optimizes, and else refuses."""
        return self.optimize is not False

    @property
    def insists(self) -> str | None:
        """The keyword, if any, that asks for what another library could not promise."""
        if self.device not in (None, "auto"):
            return "device"
        if self.precision == "f64":
            return "precision"
        return None if self.memory_limit is None else "memory_limit"

    def result_dtype(self, dtypes: Sequence[DType], has_out: bool, library: Library) -> DType:
        """`dtypes` are those of the operands, and then of `out`."""
        if self.casting != "safe":
            np.can_cast(float, float, self.casting)  # refuses an unknown rule
        dtype = _dtypes.promote(dtypes) if self.dtype is None else library.read_dtype(self.dtype)
        for number in range(len(dtypes) - has_out):
            _dtypes.require_cast(dtypes[number], dtype, self.casting, f"operand {number}")
        if has_out:
            _dtypes.require_cast(dtype, dtypes[-1], self.casting, "the result, for out,")
        return dtype


def _code(value: Any, codes: dict[Any, int], name: str) -> int:
    if value not in tuple(codes):
        raise ValueError(f"{name} is {value!r}, but must be one of {tuple(codes)}")
    return codes[value]


def precision_code(precision: Precision) -> int:
    return _code(precision, _PRECISIONS, "precision")


def tuning_code(tuning: Tuning) -> int:
    return _code(tuning, _TUNINGS, "tuning")


def read_conjugate(given: Conjugate, count: int) -> tuple[int, ...]:
    """The operands' numbers in order, from their positions or from a flag for each."""
    entries = () if given is None else as_tuple(given)
    flags = [isinstance(each, bool | np.bool_) for each in entries]
    if any(flags):
        if not all(flags) or len(flags) != count:
            raise TypeError(
                f"conjugate is {given!r}, but must list positions, or one bool for each of the "
                f"{count} operands"
            )
        return tuple(number for number, flag in enumerate(entries) if flag)
    try:
        positions = [operator.index(each) for each in entries]
    except TypeError:
        raise TypeError(f"conjugate is {given!r}, but must list operands' positions") from None
    for position in positions:
        if not -count <= position < count:
            raise ValueError(f"conjugate names operand {position}, but there are only {count}")
    found = sorted({position % count for position in positions})
    if len(found) != len(positions):
        raise ValueError(f"conjugate is {given!r}, which names an operand twice")
    return tuple(found)


def require_out_for(beta: Any, out: Any) -> None:
    if out is None and beta != 0:
        raise ValueError("beta scales what is in out, but there is no out")


def read_scalar(value: Any) -> Any:
    """An `alpha` or `beta`, which may be an array of one element. It has no say in promotion."""
    if type(value) in (int, float, complex):
        return value
    if isinstance(value, str | bytes) or not any(
        hasattr(value, method) for method in ("__complex__", "__float__", "__index__")
    ):
        raise TypeError(f"alpha and beta must be numbers, not {type(value).__name__}")
    return value.item() if hasattr(value, "item") else value
