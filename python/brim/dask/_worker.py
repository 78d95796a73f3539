"""What runs on a worker. Tasks never change their arguments, since Dask may run them again."""

import fcntl
import hashlib
import os
import platform
import tempfile
import threading
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from brim import _arrays, _core
from brim._contraction import contract
from brim._dtypes import DType
from brim._request import Request

_lock = threading.Lock()


@cache
def _claim_gpu(kind: str, _process: int) -> int | None:
    """Processes that see the same GPUs take turns, by each locking the first free byte of one file.

    The lock ends with the process, so a worker that replaces a dead one gets its GPU.
    """
    gpus = _core.device_count(kind)
    if gpus < 2:
        return 0 if gpus else None
    seen = (platform.node(), os.getuid(), kind, os.environ.get("CUDA_VISIBLE_DEVICES"))
    name = f"brim-gpus-{hashlib.sha256(repr(seen).encode()).hexdigest()[:16]}"
    file = os.open(
        Path(tempfile.gettempdir()) / name, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600
    )
    for turn in count():
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, turn)
        except BlockingIOError:
            continue
        break
    return turn % gpus


@cache
def _first_usable(claimed: int, _process: int) -> str:
    """As "auto" chooses, but from the claimed GPU on, so that no other gets a context in vain."""
    gpus = _core.device_count("cuda")
    for turn in range(claimed, claimed + gpus):
        name = f"cuda:{turn % gpus}"
        with suppress(RuntimeError, MemoryError):
            _core.check_device(name)
            return name
    return "cpu"


def worker_device(device: str | None = None) -> str:
    """Where this process contracts NumPy chunks, given the `device` of `einsum`."""
    name = str(device or os.environ.get("BRIM_DEVICE") or "auto")
    kind = "cuda" if name == "auto" else name
    if kind not in ("cuda", "sim"):
        return name
    with _lock:
        gpu = _claim_gpu(kind, os.getpid())
    if gpu is None:
        return "cpu" if name == "auto" else name  # which fails with the reason when it is used
    return _first_usable(gpu, os.getpid()) if name == "auto" else f"{kind}:{gpu}"


def product(request: Request, parts: tuple[tuple[slice, ...], ...], *chunks: Any) -> Any:
    operands = tuple(
        chunk[part] if part else chunk for chunk, part in zip(chunks, parts, strict=True)
    )
    # Other libraries' chunks are contracted where they are, and those with a mask by NumPy.
    on_host = all(isinstance(operand, np.ndarray | np.generic) for operand in operands)
    if on_host and not any(map(_arrays.has_own_meaning, operands)):
        request = request._replace(device=worker_device(request.device))
    return contract(request, operands)


def total(dtype: DType, first: Any, *others: Any) -> Any:
    result = first + others[0] if others else first
    for other in others[1:]:
        result += other
    return result.astype(dtype, copy=False)
