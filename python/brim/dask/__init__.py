"""Contracts chunked Dask arrays, with Brim on each worker."""

from brim.dask._einsum import einsum
from brim.dask._worker import worker_device

__all__ = ["einsum", "worker_device"]
