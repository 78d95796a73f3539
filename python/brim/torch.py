"""A differentiable einsum for PyTorch."""

from brim._torch_einsum import einsum

__all__ = ["einsum"]
