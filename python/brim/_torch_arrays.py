"""PyTorch's tensors."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from brim import _dtypes
from brim._arrays import NO_GPU, Description, Library, Shape, dense_strides
from brim._dtypes import DType

forward_ad: Any = torch.autograd.forward_ad

_TO_TORCH = {
    dtype: getattr(torch, _dtypes.name(dtype))
    for dtype in _dtypes.CODES
    if hasattr(torch, _dtypes.name(dtype))
}
_FROM_TORCH = {theirs: ours for ours, theirs in _TO_TORCH.items()}
_CODES = {theirs: _dtypes.CODES[ours] for ours, theirs in _TO_TORCH.items()}


class Torch(Library):
    name = "PyTorch"
    namespace = torch

    def require_plain(self, array_type: Any) -> None:
        if array_type.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            raise TypeError(
                f"{array_type.__name__} defines __torch_dispatch__, so Brim cannot read its "
                "memory; convert it to a plain tensor"
            )

    def describe(self, array: Any, for_writing: bool) -> Description | None:
        # Every call comes here for each tensor, and each question costs a tenth of a microsecond.
        if (array.requires_grad or forward_ad._current_level >= 0) and self.needs_gradient(array):
            return None
        try:
            pointer, shape, strides = array.data_ptr(), array.shape, array.stride()
        except RuntimeError:  # it is sparse, or wrapped by torch.func
            return None
        if not pointer and array.numel():  # autograd's zeros have no memory
            return None
        gpu = array.get_device()
        if not (array.is_cpu if gpu == NO_GPU else array.is_cuda):
            return None
        conjugate, negate = array.is_conj(), array.is_neg()
        if for_writing:
            if conjugate or negate:
                return None
            # So that autograd notices if it had saved the old values.
            torch.autograd.graph.increment_version(array)
        return pointer, _CODES.get(array.dtype, 0), shape, strides, gpu, conjugate, negate

    def dtype(self, array: Any) -> DType:
        return self.read_dtype(array.dtype)

    def read_dtype(self, given: Any) -> DType:
        if not isinstance(given, torch.dtype):
            return super().read_dtype(given)
        if given not in _FROM_TORCH:
            wanted = torch.complex64 if given.is_complex else torch.float32
            raise TypeError(f"Brim does not take {given}; cast to {wanted}")
        return _FROM_TORCH[given]

    def gpu(self, array: Any) -> int:
        if array.layout is not torch.strided or not (array.is_cuda or array.is_cpu):
            raise TypeError(
                f"Brim takes strided tensors on cpu or cuda, not {array.layout} on {array.device}"
            )
        return int(array.get_device())

    def stream_getter(self, gpu: int) -> Callable[[], int] | None:
        # torch.cuda.current_stream() takes longer than a launch. Compiled graphs call this too.
        return None if gpu == NO_GPU else partial(torch._C._cuda_getCurrentRawStream, gpu)

    def allocator(self, shape: Shape, dtype: DType, fortran: bool, gpu: int) -> Callable[[], Any]:
        return partial(
            torch.empty_strided,
            shape,
            dense_strides(shape, fortran),
            dtype=_TO_TORCH[dtype],
            device=torch.device("cpu") if gpu == NO_GPU else torch.device("cuda", gpu),
        )

    def is_contiguous(self, array: Any, fortran: bool) -> bool:
        if fortran:
            array = array.permute(tuple(reversed(range(array.ndim))))
        return bool(array.is_contiguous())

    def needs_gradient(self, array: Any) -> bool:
        return bool(
            (array.requires_grad and torch.is_grad_enabled())
            or torch._C._functorch.is_functorch_wrapped_tensor(array)
            or (
                forward_ad._current_level >= 0 and forward_ad.unpack_dual(array).tangent is not None
            )
        )

    def no_gradients(self) -> Any:
        return torch.no_grad()

    def require_writable(self, array: Any) -> None:
        pass

    def copy(self, array: Any, dtype: DType) -> Any:
        return array.to(_TO_TORCH[dtype], copy=True)

    def assign(self, target: Any, source: Any) -> None:
        target.copy_(source)

    def permute(self, array: Any, axes: Sequence[int]) -> Any:
        return array.permute(tuple(axes))


LIBRARY = Torch()
