"""Brim's einsum as an operator of PyTorch's. Importing this registers it."""

from brim.torch._einsum import einsum

__all__ = ["einsum"]
