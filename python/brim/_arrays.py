"""What differs between the libraries whose arrays Brim takes. NumPy's ways are the default."""

import operator
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from brim import _core
from brim._dtypes import DType

Shape = tuple[int, ...]

# The address or buffer, brim_arg_type, shape, strides in elements, GPU number or -1, and whether
# the elements are still to be conjugated and negated.
Description = tuple[object, int, Shape, Shape, int, bool, bool]

NO_GPU = -1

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


def dense_strides(shape: Shape, fortran: bool = False) -> Shape:
    strides, stride = [], 1
    for extent in shape if fortran else reversed(shape):
        strides.append(stride)
        stride *= max(extent, 1)
    return tuple(strides if fortran else reversed(strides))


class Library:
    name = "NumPy"
    namespace: Any = np
    has_views = True
    is_guest = False  # a guest's arrays join any call, and have no say in its result's kind

    def require_plain(self, array_type: type) -> None:
        """Refuses a subclass whose elements may not be where its pointer says."""

    def describe(self, array: Any, for_writing: bool) -> Description | None:
        """None if the array cannot be used as it is. The extension reads NumPy's by itself."""
        raise NotImplementedError

    def dtype(self, array: Any) -> DType:
        dtype: DType = array.dtype
        return dtype

    def read_dtype(self, given: Any) -> DType:
        """The meaning of a `dtype=` argument."""
        dtype: DType = np.dtype(given)
        return dtype.newbyteorder("=")

    def gpu(self, array: Any) -> int:
        return NO_GPU

    def stream_getter(self, gpu: int) -> Callable[[], int] | None:
        return None

    def allocator(self, shape: Shape, dtype: DType, fortran: bool, gpu: int) -> Callable[[], Any]:
        return partial(np.empty, shape, dtype, "F" if fortran else "C")

    def is_contiguous(self, array: Any, fortran: bool) -> bool:
        return bool(array.flags.f_contiguous if fortran else array.flags.c_contiguous)

    def needs_gradient(self, array: Any) -> bool:
        return False

    def no_gradients(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def require_writable(self, array: Any) -> None:
        if not array.flags.writeable:
            raise ValueError("out is read-only")

    def copy(self, array: Any, dtype: DType) -> Any:
        return array.astype(dtype)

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


NUMPY = Library()
NUMPY.is_guest = True

# The module and class of each other library's arrays, and our module for them.
_OTHERS = [
    ("brim", "Buffer", "brim._buffers"),
    ("torch", "Tensor", "brim._torch_arrays"),
    ("cupy", "ndarray", "brim._cupy_arrays"),
]
_libraries: dict[type, Library] = {np.ndarray: NUMPY}
_describers: dict[Library, Callable[[Any, bool], Description | None]] = {}


def _register(array_type: type, library: Library) -> None:
    library.require_plain(array_type)
    # The extension tells libraries apart by the identity of this function.
    _core.describers[array_type] = _describers.setdefault(library, library.describe)
    _libraries[array_type] = library


def library_of(value: object) -> Library | None:
    """It imports no library that the program has not."""
    if library := _libraries.get(type(value)):
        return library
    if isinstance(value, np.ndarray):
        return NUMPY
    for module, class_name, ours in _OTHERS:
        base = getattr(sys.modules.get(module), class_name, None)
        if base and isinstance(value, base):
            found: Library = import_module(ours).LIBRARY
            _register(base, found)  # the type of new outputs
            _register(type(value), found)
            return found
    return None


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
    foreign = import_module("brim._foreign_arrays")
    _register(foreign.ForeignArray, foreign.LIBRARY)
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
    others = sorted({each for each in libraries if not each.is_guest}, key=lambda each: each.name)
    if len(others) > 1:
        raise TypeError(
            f"{others[0].name} and {others[1].name} arrays cannot be mixed in one call; "
            "convert them to one kind"
        )
    gpus = {library.gpu(array) for array, library in zip(arrays, libraries, strict=True)} - {NO_GPU}
    if len(gpus) > 1:
        raise ValueError(f"the arrays are on GPUs {sorted(gpus)}; move them to one")
    return others[0] if others else NUMPY, gpus.pop() if gpus else NO_GPU
