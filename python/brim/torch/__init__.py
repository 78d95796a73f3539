"""Brim's einsum and programs as operators of PyTorch's. Importing this registers them."""

from brim.torch import _program_autograd  # noqa: F401
from brim.torch._einsum import einsum

__all__ = ["einsum"]
