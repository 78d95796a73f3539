"""Brim's pool as the GPU allocator of PyTorch, CuPy and Numba."""

from brim.allocator._public import install, set_limit, trim

__all__ = ["install", "set_limit", "trim"]
