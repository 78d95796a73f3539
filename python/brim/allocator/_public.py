"""Switching the libraries to the pool, and bounding it."""

import os
import threading
from importlib import import_module
from importlib.util import find_spec
from typing import Literal

from brim import _core
from brim._limits import Size, read_size

Library = Literal["cupy", "numba", "torch"]

# The package that shows each to be installed with GPU support. CuPy's switch comes first, since it
# alone can still refuse.
_PACKAGES: dict[Library, str] = {"cupy": "cupy", "numba": "numba_cuda", "torch": "torch"}

_GPU_KINDS = ("cuda", "sim")
_lock = threading.Lock()


def _is_present(library: Library) -> bool:
    if find_spec(_PACKAGES[library]) is None:
        return False
    return library != "torch" or import_module("torch").version.cuda is not None


def install(*libraries: Library) -> tuple[Library, ...]:
    """Makes these libraries allocate GPU memory from Brim's pools, and returns their names.

    With no name it takes those of the three that are installed. Call it before PyTorch or Numba
    first uses a GPU. It does not start CUDA, and calling it again does no harm. If it raises, no
    library has been changed.
    """
    for name in libraries:
        if name not in list(_PACKAGES):
            raise ValueError(f"{name!r} is not 'torch', 'cupy' or 'numba'")
    chosen = tuple(
        name for name in _PACKAGES if (name in libraries if libraries else _is_present(name))
    )
    if not chosen:
        raise RuntimeError("none of PyTorch for CUDA, CuPy and numba-cuda is installed")
    with _lock:
        switches = [import_module(f"{__package__}._{name}").prepare("cuda") for name in chosen]
        for switch in switches:
            switch()
    return chosen


def _pool_device(device: str | None) -> str:
    """These calls are for GPUs, so they pass over a BRIM_DEVICE of "cpu" or "auto"."""
    if device is not None:
        return str(device)
    usual = os.environ.get("BRIM_DEVICE", "")
    return usual if usual.startswith(_GPU_KINDS) else "cuda"


def set_limit(limit: Size, device: str | None = None) -> None:
    """Bounds the bytes that Brim and the libraries reserve on a device together. None lifts it.

    The device is by default the GPU that BRIM_DEVICE names, or else "cuda".
    """
    _core.set_pool_limit(_pool_device(device), read_size(limit, "limit"))


def trim(device: str | None = None) -> None:
    """Returns the pool's cached memory to the driver. It may wait for the whole device.

    The device is as for `set_limit`.
    """
    _core.trim(_pool_device(device))
