"""PyTorch's tensors."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from brim import _core, _dtypes, _layouts
from brim._arrays import (
    NO_GPU,
    NUMPY,
    Description,
    Layout,
    Library,
    Shape,
    dense_strides,
    library_of,
)
from brim._dtypes import DType
from brim._libraries import torch_watchers

_C: Any = torch._C
_increment_version = _C._increment_version

PLAIN = {torch.Tensor, torch.nn.Parameter}

TO_TORCH = {
    dtype: getattr(torch, _dtypes.name(dtype))
    for dtype in _dtypes.CODES
    if hasattr(torch, _dtypes.name(dtype))
}
FROM_TORCH = {theirs: ours for ours, theirs in TO_TORCH.items()}
COMPUTED = {theirs for theirs, ours in FROM_TORCH.items() if _dtypes.is_computed(ours)}
_CODES = {theirs: _dtypes.CODES[ours] for ours, theirs in TO_TORCH.items()}
_COMPLEX_CODES = {code for dtype, code in _CODES.items() if dtype.is_complex}


class Torch(Library):
    name = "PyTorch"
    namespace = torch
    guard = staticmethod(torch_watchers.needs_operator)
    note_write = staticmethod(lambda out: _increment_version((out,)))  # for autograd to notice

    def is_plain(self, array_type: Any) -> bool:
        return array_type.__torch_dispatch__ is torch.Tensor.__torch_dispatch__

    def has_elements(self, array: Any) -> bool:
        return is_readable(array)

    def describe(self, array: Any, for_writing: bool) -> Description | None:
        # Every call comes here for each tensor, and each question costs a tenth of a microsecond.
        try:
            pointer, shape, strides = array.data_ptr(), array.shape, array.stride()
        except RuntimeError:  # it is sparse, nested, or wrapped by torch.func
            return None
        if not pointer and array.numel():  # autograd's zeros have no memory
            return None
        if array.is_cuda:
            gpu = array.get_device()
        elif array.is_cpu:
            gpu = NO_GPU
        else:
            return None
        code, negate = _CODES.get(array.dtype, 0), array.is_neg()
        conjugate = code in _COMPLEX_CODES and array.is_conj()
        if for_writing and (conjugate or negate):
            return None
        return pointer, code, shape, strides, gpu, conjugate, negate

    def dtype(self, array: Any) -> DType:
        return self.read_dtype(array.dtype)

    def read_dtype(self, given: Any) -> DType:
        if not isinstance(given, torch.dtype):
            return super().read_dtype(given)
        if given not in FROM_TORCH:
            wanted = torch.complex64 if given.is_complex else torch.float32
            raise TypeError(f"Brim does not take {given}; cast to {wanted}")
        return FROM_TORCH[given]

    def gpu(self, array: Any) -> int:
        if array.layout is not torch.strided or not (array.is_cuda or array.is_cpu):
            raise TypeError(
                f"Brim takes strided tensors on cpu or cuda, not {array.layout} on {array.device}"
            )
        return int(array.get_device())

    def stream_getter(self, gpu: int) -> Callable[[], int] | None:
        # torch.cuda.current_stream() takes longer than a launch. Compiled graphs call this too.
        return None if gpu == NO_GPU else partial(_C._cuda_getCurrentRawStream, gpu)

    def allocator(self, shape: Shape, dtype: DType, layout: Layout, gpu: int) -> Callable[[], Any]:
        # These take a third as long as torch.empty_strided. Compiled graphs call them too.
        quick, strides, own = _C._dynamo.guards, dense_strides(shape, layout), TO_TORCH[dtype]
        if gpu == NO_GPU:
            return partial(quick._empty_strided_cpu, shape, strides, own)
        on_current_gpu, current_gpu = quick._empty_strided_cuda, _C._cuda_getDevice

        def allocate() -> Any:
            if current_gpu() == gpu:
                return on_current_gpu(shape, strides, own)
            return torch.empty_strided(shape, strides, dtype=own, device=torch.device("cuda", gpu))

        return allocate

    def is_contiguous(self, array: Any, fortran: bool) -> bool:
        return _layouts.is_dense(array.shape, array.stride(), fortran)

    def require_unwatched(self, array: Any, title: str) -> None:
        is_plain = type(array) in _core.describers
        if is_plain and not torch_watchers.needs_operator((array,), None):
            return
        if torch_watchers.is_recorded() or not is_plain:
            raise RuntimeError(
                f"{title}: PyTorch is tracing or transforming this code, and would not see the "
                "launch; make it inside a torch.library.custom_op that names what it writes"
            )
        if torch_watchers.is_differentiated((array,)):
            raise ValueError(f"{title}: a kernel cannot take a tensor that requires a gradient")

    def no_gradients(self) -> Any:
        return torch.no_grad()

    def require_writable(self, array: Any) -> None:
        pass

    def alias(self, array: Any) -> Any:
        return array.detach()  # Module.to() gives a parameter other memory

    def copy(self, array: Any, dtype: DType) -> Any:
        if array.numel() and not (array._is_zerotensor() or array.untyped_storage().nbytes()):
            raise RuntimeError("a tensor's storage has been freed")
        return array.to(TO_TORCH[dtype], copy=True)

    def strides(self, array: Any) -> Shape:
        return tuple(stride * array.itemsize for stride in array.stride())

    def strided(self, array: Any, shape: Shape, strides: Shape) -> Any:
        return array.as_strided(shape, [stride // array.itemsize for stride in strides])

    def adopt_guest(self, array: Any) -> Any:
        if _dtypes.from_numpy(array.dtype) == _dtypes.BFLOAT16:
            return self.adopt_guest(array.view("u2")).view(torch.bfloat16)
        if not array.dtype.isnative:
            array = NUMPY.convert(array, array.dtype.newbyteorder("="))
        return super().adopt_guest(array)

    def assign(self, target: Any, source: Any) -> None:
        target.copy_(source)

    def permute(self, array: Any, axes: Sequence[int]) -> Any:
        return array.permute(tuple(axes))

    def needs_operators(
        self, operands: tuple[Any, ...], out: Any, scalars: tuple[Any, ...]
    ) -> bool:
        """Whether a call with a tensor in it must be made of operators that PyTorch can see."""
        tensors = tuple([each for each in (*operands, out) if isinstance(each, torch.Tensor)])
        factors: tuple[Any, ...] = ()
        for each in scalars:
            if isinstance(each, (int, float, complex)):
                continue
            if isinstance(each, (torch.SymInt, torch.SymFloat)):
                return True
            if isinstance(each, torch.Tensor):
                factors += (each,)
        if not tensors:
            is_seen = torch_watchers.is_recorded() or torch_watchers.is_differentiated(factors)
            return is_seen or not all(map(is_readable, factors))
        return torch_watchers.needs_operator(tensors + factors, None) or not all(
            map(is_readable, tensors + factors)
        )


LIBRARY = Torch()


def is_readable(tensor: Any) -> bool:
    """Whether the elements are at the tensor's pointer, and of a type that Brim knows."""
    if type(tensor) is not torch.Tensor:
        library_of(tensor)  # registers a new subclass
    return tensor.dtype in FROM_TORCH and _core.is_usable(tensor)
