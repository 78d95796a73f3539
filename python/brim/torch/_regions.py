"""Memory that Brim's plans read and write with no tensor in between.

Asking a tensor for its pointer, shape and strides takes longer than a small contraction. A region
has the answers ready. It owns nothing: whoever makes one keeps its memory alive.
"""

from typing import Any, NamedTuple

from brim import _arrays, _dtypes
from brim._arrays import Description, Shape
from brim._dtypes import DType
from brim._libraries.torch_arrays import Torch


class Region(NamedTuple):
    """The fields of a Description."""

    pointer: int
    code: int
    shape: Shape
    strides: Shape
    gpu: int
    conjugate: bool
    negate: bool


class _Regions(Torch):
    """They are PyTorch's memory, and so are used on its current stream."""

    guard = note_write = None  # type: ignore[assignment, unused-ignore]

    def is_plain(self, array_type: Any) -> bool:
        return True

    def describe(self, array: Region, for_writing: bool) -> Description:
        return array

    def dtype(self, array: Region) -> DType:
        return _dtypes.BY_CODE[array.code]

    def gpu(self, array: Region) -> int:
        return array.gpu


_arrays.register(Region, _Regions())
