"""CuPy's arrays."""

from collections.abc import Callable
from typing import Any

import cupy

from brim._arrays import Description, Layout, Library, Shape
from brim._dtypes import CODES, DType


class CuPy(Library):
    name = "CuPy"
    namespace = cupy

    def is_plain(self, array_type: Any) -> bool:
        return array_type.__array_function__ is cupy.ndarray.__array_function__

    def describe(self, array: Any, for_writing: bool) -> Description | None:
        size, memory = array.itemsize, array.data
        if any(stride % size for stride in array.strides):
            return None
        strides = tuple([stride // size for stride in array.strides])
        code = CODES.get(array.dtype) or CODES.get(self.dtype(array), 0)
        return memory.ptr, code, array.shape, strides, memory.device_id, False, False

    def gpu(self, array: Any) -> int:
        return int(array.data.device_id)

    def stream_getter(self, gpu: int) -> Callable[[], int]:
        return lambda: cupy.cuda.get_current_stream(gpu).ptr

    def allocator(self, shape: Shape, dtype: DType, layout: Layout, gpu: int) -> Callable[[], Any]:
        empty = super().allocator(shape, dtype, layout, gpu)

        def allocate() -> Any:
            with cupy.cuda.Device(gpu):
                return empty()

        return allocate

    def require_writable(self, array: Any) -> None:
        pass

    def copy(self, array: Any, dtype: DType) -> Any:
        with array.device:
            return super().copy(array, dtype)

    def assign(self, target: Any, source: Any) -> None:
        with target.device:
            super().assign(target, source)


LIBRARY = CuPy()
