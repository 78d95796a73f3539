"""Element types: NumPy's dtypes and rules of promotion, extended to bfloat16."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

DType = np.dtype[Any]
Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]

# NumPy has no such type until ml_dtypes is imported, so this stands in for it.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])

_COMPUTED = [np.dtype("f2"), BFLOAT16, *map(np.dtype, ["f4", "f8", "c8", "c16"])]
_INTEGERS = map(np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"])

# The values of brim_arg_type.
CODES: dict[DType, int] = {dtype: code for code, dtype in enumerate([*_COMPUTED, *_INTEGERS], 1)}
BY_CODE = {code: dtype for dtype, code in CODES.items()}


def name(dtype: DType) -> str:
    return "bfloat16" if dtype == BFLOAT16 else str(dtype)


def from_numpy(dtype: DType) -> DType:
    return BFLOAT16 if dtype.kind == "V" and dtype.type.__name__ == "bfloat16" else dtype


def is_in_numpy(dtype: DType) -> bool:
    return dtype != BFLOAT16 or "bfloat16" in np.sctypeDict


def to_numpy(dtype: DType) -> DType:
    if not is_in_numpy(dtype):
        raise TypeError(
            "NumPy has no bfloat16 for the result; give out or dtype='float32', or import ml_dtypes"
        )
    return np.dtype("bfloat16") if dtype == BFLOAT16 else dtype


def holding(dtype: DType) -> DType:
    """A type for NumPy arrays that has all the values of this one."""
    return dtype if is_in_numpy(dtype) else np.dtype(np.float32)


def is_computed(dtype: DType) -> bool:
    return dtype in _COMPUTED


def promote(dtypes: Sequence[DType]) -> DType:
    if len(distinct := set(dtypes)) == 1 and distinct <= CODES.keys():
        return dtypes[0]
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
    if source is not target and not can_cast(source, target, casting):
        raise TypeError(
            f"{what} cannot be cast from {name(source)} to {name(target)} with casting={casting!r}"
        )
