"""Tensor contraction on GPUs and CPUs, for NumPy, PyTorch and CuPy arrays."""

import typing as _typing

from brim import _core
from brim._einsum import einsum, tensordot, transpose
from brim._plan import Plan, plan
from brim._program import Program, program
from brim._runtime import nvidia as _nvidia
from brim._runtime import threads as _threads
from brim._runtime.buffers import Buffer, set_host_limit
from brim._runtime.kernels import Kernel
from brim._runtime.scopes import Scope, Workspace, get_device, set_device
from brim._runtime.statistics import start_timing, statistics, timings
from brim._runtime.threads import get_num_threads, set_num_threads
from brim._search import backend as _backend
from brim._search.paths import PathInfo, contract_path, optimizer
from brim._sparse.tensor import BlockSparse

__all__ = [
    "BlockSparse",
    "Buffer",
    "Kernel",
    "PathInfo",
    "Plan",
    "Program",
    "Scope",
    "Workspace",
    "contract_path",
    "einsum",
    "get_device",
    "get_num_threads",
    "optimizer",
    "plan",
    "program",
    "set_device",
    "set_host_limit",
    "set_num_threads",
    "start_timing",
    "statistics",
    "tensordot",
    "timings",
    "transpose",
]
__version__ = _core.version

_nvidia.announce_wheels()
_threads.register_with_threadpoolctl()

# These serve cotengra and are no part of the API, so type checkers and dir() do not see them.
if not _typing.TYPE_CHECKING:

    def __getattr__(name):
        if name in ("allocator", "dask", "pyscf", "torch"):
            raise AttributeError(f"brim.{name} is a module of its own; `import brim.{name}` first")
        if name not in _backend.HELPERS:
            raise AttributeError(f"module 'brim' has no attribute {name!r}")
        return _backend.HELPERS[name]
