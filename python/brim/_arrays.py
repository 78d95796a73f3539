"""What differs between the libraries whose arrays Brim takes. NumPy's ways are the default."""

import math
import operator
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from brim import _core, _dtypes
from brim._dtypes import BFLOAT16, CODES, DType

Shape = tuple[int, ...]

# The address or buffer, brim_arg_type, shape, strides in elements, GPU number or -1, and whether
# the elements are still to be conjugated and negated.
Description = tuple[object, int, Shape, Shape, int, bool, bool]

NO_GPU = -1

# For a type of array, a function of (operands, out) that is true if the call may not run as it is.
guards: dict[type, Callable[[tuple[Any, ...], Any], bool]] = {}

# Converting an array this small takes less time than finding the elements that it repeats.
_FEW_ELEMENTS = 4096

_DLPACK_HOST = (1, 3)  # kDLCPU and kDLCUDAHost
_DLPACK_CUDA = (2, 13)  # kDLCUDA and kDLCUDAManaged


def as_tuple(given: Any) -> tuple[Any, ...]:
    """NumPy takes a lone integer wherever it takes a sequence of them."""
    try:
        return tuple(given)
    except TypeError:
        return (given,)


def integers(given: Any) -> Shape:
    return tuple(map(operator.index, as_tuple(given)))


class Layout(tuple[int, ...]):
    """The modes of a dense array, from the slowest in memory to the fastest."""

    def is_row_major(self) -> bool:
        return self == tuple(range(len(self)))

    def inverse(self) -> Shape:
        return tuple(map(self.index, range(len(self))))


def dense_strides(shape: Shape, layout: Layout | None = None) -> Shape:
    strides, stride = [0] * len(shape), 1
    for mode in reversed(layout or range(len(shape))):
        strides[mode] = stride
        stride *= max(shape[mode], 1)
    return tuple(strides)


def without_repeats(array: Any, strides: Shape) -> Any:
    """A view with one element along each mode that is broadcast."""
    return array[(*(slice(None if stride else 1) for stride in strides), ...)]


class Library:
    name = "NumPy"
    namespace: Any = np
    has_views = True
    is_guest = False  # a guest's arrays join any call, and have no say in its result's kind

    guard: Callable[[tuple[Any, ...], Any], bool] | None = None
    note_write: Callable[[Any], object] | None = None  # is told of an `out` before it is written

    def is_plain(self, array_type: Any) -> bool:
        """False for a subclass whose arrays mean more than the elements at their pointer."""
        masked = getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())
        return not (_overrides_numpy(array_type) or issubclass(array_type, masked))

    def has_elements(self, array: Any) -> bool:
        """False for a stand-in that has only a shape and a type."""
        return True

    def describe(self, array: Any, for_writing: bool) -> Description | None:
        """None if the array cannot be used as it is. The extension reads NumPy's own types."""
        flags = array.flags
        if self.dtype(array) != BFLOAT16 or not flags.aligned or for_writing > flags.writeable:
            return None
        strides = tuple(stride // array.itemsize for stride in array.strides)
        return array.ctypes.data, CODES[BFLOAT16], array.shape, strides, NO_GPU, False, False

    def dtype(self, array: Any) -> DType:
        return _dtypes.from_numpy(array.dtype)

    def read_dtype(self, given: Any) -> DType:
        """The meaning of a `dtype=` argument."""
        return _dtypes.from_numpy(np.dtype(given).newbyteorder("="))

    def gpu(self, array: Any) -> int:
        return NO_GPU

    def is_on_host(self, gpu: int) -> bool:
        """Whether an array for which `gpu()` gives this stays in the host's memory."""
        return gpu == NO_GPU

    def stream_getter(self, gpu: int) -> Callable[[], int] | None:
        return None

    def allocator(self, shape: Shape, dtype: DType, layout: Layout, gpu: int) -> Callable[[], Any]:
        empty, own = self.namespace.empty, _dtypes.to_numpy(dtype)
        if layout.is_row_major():
            return partial(empty, shape, own)
        if Layout(layout[::-1]).is_row_major():
            return partial(empty, shape, own, "F")
        in_memory, axes = tuple(shape[mode] for mode in layout), layout.inverse()
        return lambda: empty(in_memory, own).transpose(axes)

    def is_contiguous(self, array: Any, fortran: bool) -> bool:
        return bool(array.flags.f_contiguous if fortran else array.flags.c_contiguous)

    def require_unwatched(self, array: Any, title: str) -> None:
        """Refuses an array whose library would have to know of a kernel's use of it."""

    def no_gradients(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def require_writable(self, array: Any) -> None:
        if not array.flags.writeable:
            raise ValueError("out is read-only")

    def alias(self, array: Any) -> Any:
        """What keeps the array's present memory alive."""
        return array

    def copy(self, array: Any, dtype: DType) -> Any:
        return array.astype(_dtypes.to_numpy(dtype))

    def strides(self, array: Any) -> Shape:
        """In bytes."""
        return tuple(array.strides)

    def strided(self, array: Any, shape: Shape, strides: Shape) -> Any:
        """A view from the array's first element on, with strides in bytes."""
        return self.namespace.lib.stride_tricks.as_strided(array, shape, strides)

    def convert(self, array: Any, dtype: DType) -> Any:
        """A copy for reading, where elements that share memory still do."""
        shape = tuple(array.shape)
        if math.prod(shape) <= _FEW_ELEMENTS or self.is_contiguous(array, False):
            return self.copy(array, dtype)
        strides, size = self.strides(array), array.itemsize
        distinct = without_repeats(array, strides)
        reaches = [(n - 1) * stride for n, stride in zip(distinct.shape, strides, strict=True)]
        span = sum(map(abs, reaches)) // size + 1
        if span >= math.prod(distinct.shape) or any(s % size for s in strides):
            return self.namespace.broadcast_to(self.copy(distinct, dtype), shape)
        # Windows that overlap, as those of a convolution do.
        lowest = distinct[tuple(slice(-1, None) if reach < 0 else slice(1) for reach in reaches)]
        elements = self.copy(self.strided(lowest, (span,), (size,)), dtype)
        first = -sum(reach for reach in reaches if reach < 0) // size
        return self.strided(
            elements[first:], shape, tuple(s // size * dtype.itemsize for s in strides)
        )

    def adopt_guest(self, array: Any) -> Any:
        """One of this library's arrays, with a copy of a NumPy array's elements."""
        distinct = np.array(without_repeats(array, array.strides), order="C")
        return self.namespace.broadcast_to(self.namespace.asarray(distinct), array.shape)

    def for_numpy(self, array: Any) -> Any:
        """The elements, in an array that NumPy's functions take or pass on."""
        return array

    def assign(self, target: Any, source: Any) -> None:
        self.namespace.copyto(target, source, casting="unsafe")

    def permute(self, array: Any, axes: Sequence[int]) -> Any:
        return array.transpose(axes)

    def finish(self, array: Any) -> None:
        """A call that used the array is about to return."""

    def diagonals(self, array: Any, labels: Sequence[int], output: Sequence[int]) -> Any:
        """A view with the modes of `output`, which has each of the array's labels once."""
        view, modes = array, list(labels)
        for label in output:
            while modes.count(label) > 1:
                first = modes.index(label)
                second = modes.index(label, first + 1)
                view = view.diagonal(0, first, second)
                del modes[second], modes[first]
                modes.append(label)
        if isinstance(array, np.ndarray) and array.flags.writeable and view is not array:
            view.flags.writeable = True  # NumPy's diagonals start read-only
        return self.permute(view, [modes.index(label) for label in output])


def _overrides_numpy(value_type: Any) -> bool:
    own = np.ndarray.__array_function__
    return getattr(value_type, "__array_function__", own) is not own


NUMPY = Library()
NUMPY.is_guest = True

# The module and class of each other library's arrays, and our module for them.
_OTHERS = [
    ("brim", "Buffer", "brim._runtime.buffers"),
    ("torch", "Tensor", "brim._libraries.torch_arrays"),
    ("cupy", "ndarray", "brim._libraries.cupy_arrays"),
]
_libraries: dict[type, Library] = {}
_describers: dict[Library, Callable[[Any, bool], Description | None]] = {}


def register(array_type: type, library: Library) -> None:
    if library.is_plain(array_type):
        if library.guard:
            guards[array_type] = library.guard
        # The extension tells libraries apart by the identity of this function.
        _core.describers[array_type] = _describers.setdefault(library, library.describe)
    _libraries[array_type] = library


register(np.ndarray, NUMPY)


def library_of(value: object) -> Library | None:
    """It imports no library that the program has not."""
    if library := _libraries.get(type(value)):
        return library
    if isinstance(value, np.ndarray):
        register(type(value), NUMPY)
        return NUMPY
    for module, class_name, ours in _OTHERS:
        base = getattr(sys.modules.get(module), class_name, None)
        if base and isinstance(value, base):
            found: Library = import_module(ours).LIBRARY
            register(base, found)  # the type of new outputs
            register(type(value), found)
            return found
    return None


def has_own_meaning(value: object) -> bool:
    """Whether it has a mask, units or the like, which only its own class can compute with."""
    if library_of(value):
        return type(value) not in _core.describers
    return _overrides_numpy(type(value))


def _adopt_by_protocol(value: Any, for_writing: bool) -> tuple[Any, Library] | None:
    if hasattr(value, "__dlpack_device__"):
        kind = int(value.__dlpack_device__()[0])
        if kind in _DLPACK_HOST:
            # __array__ may know more types, but may also give a copy.
            by_array = hasattr(value, "__array__") and not for_writing
            return None if by_array else (np.from_dlpack(value), NUMPY)
        if kind not in _DLPACK_CUDA:
            raise TypeError(
                f"this {type(value).__name__} is on a device of DLPack's type {kind}, which is "
                "neither the host nor an NVIDIA GPU"
            )
    elif not hasattr(value, "__cuda_array_interface__"):
        return None
    foreign = import_module("brim._libraries.foreign_arrays")
    register(foreign.ForeignArray, foreign.LIBRARY)
    return foreign.wrap(value, for_writing), foreign.LIBRARY


def adopt(value: Any) -> tuple[Any, Library]:
    """Makes an array of anything, with no copy if it has a protocol for sharing its memory."""
    library = library_of(value)
    if library is not None and library is not NUMPY:
        return value, library
    return (library is None and _adopt_by_protocol(value, False)) or (np.asarray(value), NUMPY)


def adopt_output(value: Any) -> tuple[Any, Library]:
    """Never a copy."""
    library = library_of(value)
    found = (value, library) if library else _adopt_by_protocol(value, True)
    if found is None:
        raise TypeError(f"out must be an array, not {type(value).__name__}")
    return found


def common_home(arrays: Sequence[Any], libraries: Sequence[Library]) -> tuple[Library, int]:
    """The library and GPU that own a call."""
    others = [each for each in set(libraries) if not each.is_guest]
    if len(others) > 1:
        names = sorted(each.name for each in others)
        raise TypeError(
            f"{names[0]} and {names[1]} arrays cannot be mixed in one call; "
            "convert them to one kind"
        )
    gpus = {library.gpu(array) for array, library in zip(arrays, libraries, strict=True)} - {NO_GPU}
    if len(gpus) > 1:
        raise ValueError(f"the arrays are on GPUs {sorted(gpus)}; move them to one")
    return others[0] if others else NUMPY, gpus.pop() if gpus else NO_GPU
