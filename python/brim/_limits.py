"""Sizes and counts that may be None, for which the C API has 0."""

import operator
import re
import sys
from fractions import Fraction
from typing import SupportsIndex

Size = int | str | None

_SIZE = re.compile(r"([0-9]+(?:\.[0-9]+)?)([KMGT]?)", re.IGNORECASE | re.ASCII)
_UNITS = ["", "K", "M", "G", "T"]


def read_count(value: int | None, name: str) -> int:
    if value is None:
        return 0
    if not isinstance(value, SupportsIndex):
        raise TypeError(f"{name} is {value!r}, but must be an integer or None")
    if operator.index(value) < 1:
        raise ValueError(f"{name} is {value}, but must be positive or None")
    return min(operator.index(value), sys.maxsize)


def read_size(value: Size, name: str) -> int:
    """Bytes, from a number of them or from text as the command and the environment take it."""
    if value is None or isinstance(value, SupportsIndex):
        return read_count(value, name)
    fault = f"{name} is {value!r}, but must be a size such as 65536, '512M' or '1.5G', or None"
    if not isinstance(value, str):
        raise TypeError(fault)
    found = _SIZE.fullmatch(value)
    size = found and int(Fraction(found[1]) * 1024 ** _UNITS.index(found[2].upper()))
    if not size:
        raise ValueError(fault)
    return read_count(size, name)
