"""Element types: NumPy's dtypes and rules of promotion, extended to bfloat16."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

DType = np.dtype[Any]
Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]

# NumPy has no such type, so this stands in for it.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])

_COMPUTED = [np.dtype("f2"), BFLOAT16, *map(np.dtype, ["f4", "f8", "c8", "c16"])]
_INTEGERS = map(np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"])

# The values of brim_arg_type.
CODES: dict[DType, int] = {dtype: code for code, dtype in enumerate([*_COMPUTED, *_INTEGERS], 1)}


def name(dtype: DType) -> str:
    return "bfloat16" if dtype == BFLOAT16 else str(dtype)


def is_computed(dtype: DType) -> bool:
    return dtype in _COMPUTED


def require_computed(dtype: DType) -> None:
    if dtype.name == "bfloat16":  # that of ml_dtypes, which the buffer protocol has no format for
        raise TypeError("Brim cannot read bfloat16 from a NumPy array or a buffer; cast to float32")
    if not is_computed(dtype):
        wanted = "complex128" if dtype.kind == "c" else "float64"
        raise TypeError(
            f"Brim does not compute in {name(dtype)}; cast the operands to {wanted}, or to another "
            "floating-point or complex type of at most double precision"
        )


def promote(dtypes: Sequence[DType]) -> DType:
    if BFLOAT16 not in dtypes:
        return np.result_type(*set(dtypes)).newbyteorder("=")
    if np.dtype(np.float16) in dtypes:
        return promote([np.dtype(np.float32), *(d for d in dtypes if d != BFLOAT16)])
    widest = np.result_type(np.float16, *(d for d in set(dtypes) if d != BFLOAT16))
    return BFLOAT16 if widest == np.float16 else widest


def can_cast(source: DType, target: DType, casting: Casting) -> bool:
    if BFLOAT16 not in (source, target):
        return np.can_cast(source, target, casting)
    if casting == "same_kind":
        return source.kind != "c" and (target == BFLOAT16 or target.kind in "fc")
    if casting == "safe":
        return promote([source, target]) == target
    return source == target or casting == "unsafe"


def require_cast(source: DType, target: DType, casting: Casting, what: str) -> None:
    if not can_cast(source, target, casting):
        raise TypeError(
            f"{what} cannot be cast from {name(source)} to {name(target)} with casting={casting!r}"
        )
