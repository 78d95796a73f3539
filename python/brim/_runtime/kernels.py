"""The user's own CUDA C++ kernels."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from brim import _arrays, _core, _tracing
from brim._arrays import NO_GPU, NUMPY, Library, Shape
from brim._dtypes import CODES
from brim._runtime import scopes
from brim._runtime.buffers import LIBRARY as BUFFERS
from brim._sparse.tensor import BlockSparse

Dimensions = int | Sequence[int]

# It cannot be wrapped, but it and the default stream wait for each other.
_PER_THREAD_STREAM = 2


class _View(NamedTuple):
    array: Any


def _dimensions(given: Dimensions, name: str) -> Shape:
    sizes = _arrays.integers(given)
    if not 1 <= len(sizes) <= 3:
        raise ValueError(f"the {name} has {len(sizes)} dimensions, not 1 to 3")
    return sizes


class Kernel:
    """A __global__ function, or a template of one, compiled at run time for one device.

    Launch it as `kernel[grid, block](...)`, `kernel[grid, block, shared_bytes](...)` or
    `kernel.forall(n)(...)`. With a `signature`, such as "int n, float *x", it is compiled at once,
    and otherwise at its first launch with each set of types. `compiler_options` are NVRTC's.
    The device is by default the GPU of the scope that it is made in.
    """

    def __init__(
        self,
        source: str,
        name: str,
        *,
        device: str | None = None,
        signature: str | None = None,
        compiler_options: Sequence[str] = (),
    ) -> None:
        if isinstance(compiler_options, str):
            example = compiler_options.split()
            raise TypeError(f"compiler_options is a sequence of strings, such as {example}")
        if device is None and scopes.innermost_device() != "cpu":
            device = scopes.innermost_device()
        self._name = name
        self._handle, self._device = _core.kernel_create(
            source, name, signature, tuple(compiler_options), device
        )

    def __repr__(self) -> str:
        return f"<brim.Kernel {self._name} for {self._device}>"

    @staticmethod
    def view(array: Any) -> object:
        """Marks an array for a brim_view<T, RANK> parameter, which takes any strides."""
        return _View(array)

    def __call__(self, *arguments: Any) -> NoReturn:
        raise TypeError(
            f"{self._name} needs a launch configuration: kernel[grid, block](...) or "
            "kernel.forall(n)(...)"
        )

    def __getitem__(
        self, configuration: tuple[Dimensions, Dimensions] | tuple[Dimensions, Dimensions, int]
    ) -> Callable[..., None]:
        if not isinstance(configuration, tuple) or len(configuration) not in (2, 3):
            raise TypeError("a launch is kernel[grid, block] or kernel[grid, block, shared_bytes]")
        grid, block, shared_bytes = (*configuration, 0)[:3]
        if operator.index(shared_bytes) < 0:
            raise ValueError(f"shared_bytes is {shared_bytes}, but cannot be negative")
        return partial(
            self._launch, _dimensions(grid, "grid"), _dimensions(block, "block"), shared_bytes
        )

    def forall(self, n: int) -> Callable[..., None]:
        """A launch of at least n threads along x. The kernel must skip those past n."""
        return partial(self._launch, (operator.index(n),), (), 0)

    def _title(self, number: int) -> str:
        return f"{self._name}, argument {number}"

    def _value(self, number: int, value: Any) -> tuple[bytes, int]:
        """Python's numbers become bool, int64_t, double and brim_c128."""
        scalar = np.int64(value) if type(value) is int else np.asarray(value)[()]
        if not isinstance(scalar, np.generic) or (
            scalar.dtype not in CODES and (not scalar.dtype.fields or scalar.dtype.hasobject)
        ):
            raise TypeError(f"{self._title(number)}: a kernel cannot take {type(value).__name__}")
        return scalar.tobytes(), CODES.get(scalar.dtype, 0)

    def _check_array(self, number: int, array: Any, library: Library | None, as_view: bool) -> None:
        if library is not None:
            library.require_unwatched(array, self._title(number))
        if library is None or (library is not BUFFERS and library.gpu(array) == NO_GPU):
            raise TypeError(
                f"{self._title(number)}: it is not on a GPU; pass a brim.Buffer, or a PyTorch or "
                "CuPy array on the kernel's device"
            )
        if library is not BUFFERS and f"cuda:{library.gpu(array)}" != self._device:
            raise ValueError(
                f"{self._title(number)}: it is on cuda:{library.gpu(array)}, but the kernel is for "
                f"{self._device}"
            )
        if not (
            as_view or library.is_contiguous(array, False) or library.is_contiguous(array, True)
        ):
            raise ValueError(
                f"{self._title(number)}: a pointer needs a contiguous array; copy it, or pass "
                "Kernel.view(array) for a brim_view"
            )

    def _launch(self, grid: Shape, block: Shape, shared_bytes: int, *arguments: Any) -> None:
        if _tracing.is_under_dynamo():
            return _tracing.between_graphs(self._launch, grid, block, shared_bytes, *arguments)
        pairs: list[tuple[Any, int]] = []
        arrays, libraries = [], []
        for number, argument in enumerate(arguments, 1):
            as_view = isinstance(argument, _View)
            value = argument.array if as_view else argument
            library = _arrays.library_of(value)
            if library is None and isinstance(value, BlockSparse):
                raise TypeError(f"{self._title(number)}: it is a BlockSparse; pass its data")
            if library is None and _tracing.proxy_among((value,)) is not None:
                raise RuntimeError(f"{self._title(number)}: torch.fx cannot record a launch")
            if library is None and not as_view:
                pairs.append(self._value(number, value))
                continue
            self._check_array(number, value, library, as_view)
            pairs.append((value, as_view))
            if library is not BUFFERS:
                arrays.append(value)
                libraries.append(library or NUMPY)
        owner, gpu = _arrays.common_home(arrays, libraries)
        current_stream = owner.stream_getter(gpu)
        stream = current_stream() if current_stream else 0
        if stream == _PER_THREAD_STREAM:
            stream = 0
        _core.launch(self._handle, grid, block, shared_bytes, stream, tuple(pairs))
