"""`alpha` and `beta`, which may be tensors or symbols, applied by PyTorch's own operators."""

from typing import Any

import torch

from brim._request import read_scalar

SYMBOLS = (torch.SymInt, torch.SymFloat)
VARIABLES = (torch.Tensor, *SYMBOLS)


def read(value: Any) -> Any:
    if isinstance(value, VARIABLES):
        return value
    number = read_scalar(value)
    return number if isinstance(number, int) else _real_if_possible(complex(number))


def _real_if_possible(number: complex) -> complex:
    return number if number.imag else number.real


def _is_complex(factor: Any) -> bool:
    return factor.is_complex() if isinstance(factor, torch.Tensor) else isinstance(factor, complex)


def require_fit(factor: Any, name: str, dtype: Any) -> None:
    """A factor never changes the type of the result."""
    is_tensor = isinstance(factor, torch.Tensor)
    if is_tensor and factor.numel() != 1:
        raise ValueError(f"{name} has {factor.numel()} elements, but must have one")
    if _is_complex(factor) and not dtype.is_complex:
        raise ValueError(f"{name} is complex, but every operand is real")
    is_float = (
        factor.is_floating_point() if is_tensor else isinstance(factor, float | torch.SymFloat)
    )
    if is_float and not (dtype.is_floating_point or dtype.is_complex):
        raise TypeError(
            f"{name} is a floating-point number, but must not change a result of {dtype}"
        )


def scaled(tensor: Any, factor: Any, name: str, dtype: Any) -> Any:
    """With the special values that Brim's kernels give. `dtype` is that of the call's result."""
    if not isinstance(factor, VARIABLES) and factor == 1:
        return tensor
    require_fit(factor, name, dtype)
    if tensor.is_complex() and not _is_complex(factor):
        parts = torch.view_as_real(tensor.resolve_conj())
        return torch.view_as_complex(scaled(parts, factor, name, dtype))
    if isinstance(factor, torch.Tensor):
        factor = factor.reshape(()).to(tensor.device, tensor.dtype)
        # A factor of 0 gives 0 whatever it scales. Finite values still reach its gradient.
        tensor = tensor.where((factor != 0) | tensor.isfinite(), 0)
    return tensor * factor
