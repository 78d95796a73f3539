"""GPU arrays that Brim knows only through DLPack or __cuda_array_interface__.

Their libraries name no current stream, and may free or reuse the memory once a call is over. So a
call waits for the whole GPU before it reads one, and again before it returns.
"""

import ctypes
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brim import _core, _dtypes, _layouts
from brim._arrays import NUMPY, Description, Library, Shape, dense_strides, without_repeats
from brim._contraction import contract
from brim._dtypes import BFLOAT16, CODES, DType
from brim._network import Network
from brim._request import Request

_DEVICE_KIND = "cuda"  # tests put the simulator in its place
_LEGACY_STREAM = 1
_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9

# By DLPack's kind of type, bits and lanes.
_DLPACK_KINDS = {"i": 0, "u": 1, "f": 2, BFLOAT16.kind: 4, "c": 5, "b": 6}
_DLPACK_TYPES = {(_DLPACK_KINDS[each.kind], 8 * each.itemsize, 1): each for each in CODES}


@dataclass(frozen=True)
class ForeignArray:
    owner: object  # keeps the memory alive
    gpu: int
    address: int
    dtype: DType
    shape: Shape
    strides: Shape  # in bytes
    is_writable: bool

    def wait(self) -> None:
        if self.address:
            _core.synchronize(f"{_DEVICE_KIND}:{self.gpu}")

    def download(self) -> NDArray[Any]:
        """A copy on the host, which is float32 if this is bfloat16."""
        values = np.empty(0, self.dtype)
        if math.prod(self.shape):
            reaches = [(n - 1) * step for n, step in zip(self.shape, self.strides, strict=True)]
            before = -sum(reach for reach in reaches if reach < 0)
            span = np.empty(sum(map(abs, reaches)) + self.dtype.itemsize, np.uint8)
            _core.download(f"{_DEVICE_KIND}:{self.gpu}", self.address - before, span)
            values = np.ndarray(self.shape, self.dtype, span, before, self.strides)
        if self.dtype == BFLOAT16:
            bits = without_repeats(values, values.strides).view(np.uint16).astype(np.uint32)
            bits <<= 16
            widened = bits.view(np.float32)
            values = np.broadcast_to(widened, values.shape) if bits.size < values.size else widened
        return values.reshape(self.shape)


def _gpu_of(address: int) -> int:
    """__cuda_array_interface__ does not say, so the driver is asked."""
    gpu = ctypes.c_int()
    if code := ctypes.CDLL("libcuda.so.1").cuPointerGetAttribute(
        ctypes.byref(gpu), _CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, ctypes.c_uint64(address)
    ):
        raise ValueError(f"CUDA does not know the array's address, {address:#x} (error {code})")
    return gpu.value


def _from_dlpack(value: Any, for_writing: bool) -> ForeignArray:
    try:
        capsule = value.__dlpack__(stream=_LEGACY_STREAM, max_version=(1, 0))
    except TypeError:  # it is older than that keyword
        capsule = value.__dlpack__(stream=_LEGACY_STREAM)
    address, element, shape, strides, is_writable = _core.read_dlpack(capsule)
    if element not in _DLPACK_TYPES:
        raise TypeError(
            f"Brim does not take the {element[1]}-bit type of this {type(value).__name__}; "
            "cast it to float32"
        )
    # An old capsule cannot say whether it may be written.
    if for_writing and (interface := getattr(value, "__cuda_array_interface__", None)):
        own_address, is_read_only = interface["data"]
        is_writable = not is_read_only and (own_address == address or 0 in shape)
    dtype, gpu = _DLPACK_TYPES[element], int(value.__dlpack_device__()[1])
    steps = tuple(stride * dtype.itemsize for stride in strides or dense_strides(shape))
    return ForeignArray(capsule, gpu, address, dtype, shape, steps, is_writable)


def _from_interface(value: Any) -> ForeignArray:
    interface = value.__cuda_array_interface__
    dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    if interface.get("mask") is not None:
        raise TypeError(f"this {type(value).__name__} has a mask, which Brim would ignore")
    if dtype.kind not in "biufc":
        raise TypeError(f"this {type(value).__name__} holds {dtype}, not numbers")
    address, is_read_only = interface["data"]
    steps = interface.get("strides") or [each * dtype.itemsize for each in dense_strides(shape)]
    address, gpu = (0, 0) if 0 in shape else (address, _gpu_of(address))
    return ForeignArray(value, gpu, address, dtype, shape, tuple(steps), not is_read_only)


def wrap(value: Any, for_writing: bool) -> ForeignArray:
    """Returns once the elements are ready."""
    has_dlpack = hasattr(value, "__dlpack_device__")
    array = _from_dlpack(value, for_writing) if has_dlpack else _from_interface(value)
    array.wait()
    return array


class _Foreign(Library):
    name = "foreign"
    has_views = False
    is_guest = True

    def describe(self, array: ForeignArray, for_writing: bool) -> Description | None:
        size = array.dtype.itemsize
        if array.address % array.dtype.alignment or any(step % size for step in array.strides):
            return None
        code, strides = CODES.get(array.dtype, 0), tuple(step // size for step in array.strides)
        return array.address, code, array.shape, strides, array.gpu, False, False

    def is_contiguous(self, array: ForeignArray, fortran: bool) -> bool:
        strides = [step // array.dtype.itemsize for step in array.strides]
        return _layouts.is_dense(array.shape, strides, fortran)

    def require_writable(self, array: ForeignArray) -> None:
        if not array.is_writable:
            raise ValueError("out is read-only, or its library does not say that it may be written")
        if not (_dtypes.is_computed(array.dtype) and _core.is_usable(array)):
            raise TypeError(
                f"out holds {array.dtype}, but on a GPU it must be floating-point or complex, and "
                "aligned"
            )

    def copy(self, array: ForeignArray, dtype: DType) -> NDArray[Any]:
        return array.download().astype(np.float32 if dtype == BFLOAT16 else dtype)

    def convert(self, array: ForeignArray, dtype: DType) -> Any:
        return NUMPY.convert(array.download(), _dtypes.holding(dtype))

    def for_numpy(self, array: ForeignArray) -> NDArray[Any]:
        return array.download()

    def assign(self, target: ForeignArray, source: NDArray[Any]) -> None:
        modes = tuple(range(source.ndim))
        contract(Request(Network((modes,), modes), casting="unsafe"), (source,), out=target)

    def permute(self, array: ForeignArray, axes: Sequence[int]) -> NDArray[Any]:
        return array.download().transpose(axes)

    def finish(self, array: ForeignArray) -> None:
        array.wait()


LIBRARY = _Foreign()
