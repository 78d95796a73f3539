"""CuPy's arrays."""

from collections.abc import Callable
from typing import Any

import cupy

from brim._arrays import Description, Library, Shape
from brim._dtypes import BFLOAT16, CODES, DType


class CuPy(Library):
    name = "CuPy"
    namespace = cupy

    def describe(self, array: Any, for_writing: bool) -> Description | None:
        size, memory = array.itemsize, array.data
        if any(stride % size for stride in array.strides):
            return None
        strides = tuple([stride // size for stride in array.strides])
        code = CODES.get(array.dtype) or CODES.get(self.dtype(array), 0)
        return memory.ptr, code, array.shape, strides, memory.device_id, False, False

    def dtype(self, array: Any) -> DType:
        return self.read_dtype(array.dtype)

    def read_dtype(self, given: Any) -> DType:
        dtype = super().read_dtype(given)
        return BFLOAT16 if dtype.type.__name__ == "bfloat16" else dtype

    def gpu(self, array: Any) -> int:
        return int(array.data.device_id)

    def stream_getter(self, gpu: int) -> Callable[[], int]:
        return lambda: cupy.cuda.get_current_stream(gpu).ptr

    def allocator(self, shape: Shape, dtype: DType, fortran: bool, gpu: int) -> Callable[[], Any]:
        def allocate() -> Any:
            with cupy.cuda.Device(gpu):
                return cupy.empty(shape, _own_dtype(dtype), "F" if fortran else "C")

        return allocate

    def require_writable(self, array: Any) -> None:
        pass

    def copy(self, array: Any, dtype: DType) -> Any:
        with array.device:
            return array.astype(_own_dtype(dtype))

    def assign(self, target: Any, source: Any) -> None:
        with target.device:
            super().assign(target, source)


def _own_dtype(dtype: DType) -> Any:
    """NumPy knows the name once ml_dtypes, which CuPy takes the type from, is imported."""
    return "bfloat16" if dtype == BFLOAT16 else dtype


LIBRARY = CuPy()
