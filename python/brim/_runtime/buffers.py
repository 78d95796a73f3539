"""Buffers, and the bound on their host memory."""

import math
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from brim import _arrays, _core, _dtypes
from brim._arrays import NO_GPU, Description, Layout, Library, Shape
from brim._dtypes import CODES, DType
from brim._limits import Size, read_size
from brim._runtime import cycles


class Buffer:
    """A dense, row-major array that Brim moves between GPUs, the host and a disk.

    It starts as zeros, and always reads as last written. `einsum` and kernels take it as an array.
    """

    def __init__(self, shape: int | Sequence[int], dtype: DTypeLike = np.float64) -> None:
        self._handle = cycles.new_buffer(_core.buffer_create, self._lay_out(shape, dtype))

    def _lay_out(self, shape: int | Sequence[int], dtype: DTypeLike) -> int:
        """Returns the bytes that it needs."""
        try:
            self._shape = _arrays.integers(shape)
        except TypeError:
            raise TypeError("a buffer is made from a shape of integers; write() fills it") from None
        self._dtype = np.dtype(dtype).newbyteorder("=")
        size = math.prod(self._shape) * self._dtype.itemsize
        if min(self._shape, default=0) < 0 or size > sys.maxsize:
            raise ValueError(f"no buffer can have the shape {self._shape}")
        if self._dtype.hasobject or self._dtype.shape or not self._dtype.itemsize:
            raise TypeError(f"a buffer holds numbers or plain structs, not {self._dtype}")
        return size

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""
        return self._dtype

    @property
    def device(self) -> str | None:
        """A GPU that has a current copy, else "cpu" if the host has one, else None."""
        return _core.buffer_device(self._handle)

    def read(self) -> NDArray[Any]:
        """A copy of the elements, once the work that writes them is done."""
        values = np.empty(self._shape, self._dtype)
        _core.buffer_read(self._handle, values)
        return values

    def write(self, values: ArrayLike) -> None:
        """Replaces every element. The values broadcast and convert as in `array[...] = values`."""
        whole = given = np.asarray(values, self._dtype)
        if given.shape != self._shape:
            whole = np.empty(self._shape, self._dtype)
            whole[...] = given
        _core.buffer_write(self._handle, np.ascontiguousarray(whole))

    def copy(self) -> "Buffer":
        """A new buffer with the same elements. They do not pass through the host."""
        made = Buffer.__new__(Buffer)
        made._shape, made._dtype = self._shape, self._dtype
        made._handle = cycles.new_buffer(_core.buffer_duplicate, self._handle)
        return made

    def prefetch(self, device: str) -> None:
        """Starts to bring the elements to a device."""
        _core.buffer_prefetch(self._handle, device)

    def demote(self) -> None:
        """Says that the buffer is not needed soon, so it is the first to be evicted."""
        _core.buffer_demote(self._handle)

    def close(self) -> None:
        """Frees the buffer now, and not with its last reference. Any later use is a ValueError."""
        _core.buffer_destroy(self._handle)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a buffer can only be read as a copy")
        return np.asarray(self.read(), dtype)

    def __repr__(self) -> str:
        return f"<brim.Buffer of shape {self._shape} and type {self._dtype}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a buffer cannot be pickled or copied so; use copy(), or the array from read()"
        )


class _Buffers(Library):
    name = "Brim"
    has_views = False

    def is_plain(self, array_type: Any) -> bool:
        return True

    def describe(self, array: Buffer, for_writing: bool) -> Description:
        code, strides = CODES.get(self.dtype(array), 0), _arrays.dense_strides(array.shape)
        return array._handle, code, array.shape, strides, NO_GPU, False, False

    def is_on_host(self, gpu: int) -> bool:
        return False

    def allocator(self, shape: Shape, dtype: DType, layout: Layout, gpu: int) -> Callable[[], Any]:
        if not layout.is_row_major():
            raise ValueError("a buffer is row-major, so order cannot be 'F'")
        return partial(Buffer, shape, _dtypes.to_numpy(dtype))

    def is_contiguous(self, array: Buffer, fortran: bool) -> bool:
        return not fortran

    def require_writable(self, array: Buffer) -> None:
        pass

    def copy(self, array: Buffer, dtype: DType) -> Buffer:
        copy = Buffer(array.shape, _dtypes.to_numpy(dtype))
        self.assign(copy, array)
        return copy

    def convert(self, array: Buffer, dtype: DType) -> Buffer:
        return self.copy(array, dtype)

    def for_numpy(self, array: Buffer) -> NDArray[Any]:
        return array.read()

    def assign(self, target: Buffer, source: ArrayLike) -> None:
        target.write(source)

    def permute(self, array: Buffer, axes: Sequence[int]) -> NoReturn:
        raise TypeError("a buffer has no views; einsum makes a transposed copy")


LIBRARY = _Buffers()


def set_host_limit(limit: Size, directory: str | os.PathLike[str] | None = None) -> None:
    """Bounds the bytes that buffers take on the host. The rest go to a file in `directory`.

    The directory is given in the first call only. A limit of None lifts the bound.
    """
    path = None if directory is None else os.fsencode(directory)
    _core.set_host_limit(read_size(limit, "limit"), path)
