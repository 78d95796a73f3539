"""Tensor contraction on GPUs and CPUs, for NumPy, PyTorch and CuPy arrays."""

from brim import _core
from brim._einsum import Plan, einsum, plan, tensordot, transpose

__all__ = ["Plan", "einsum", "plan", "tensordot", "transpose"]
__version__ = _core.version
