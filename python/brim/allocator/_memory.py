"""Allocating for the libraries whose hooks are in Python."""

import gc

from brim import _core


def allocate(device: str, size: int, stream: int) -> int:
    try:
        return _core.alloc_raw(device, size, stream)
    except MemoryError:
        gc.collect()  # arrays in reference cycles, of any of the libraries
    return _core.alloc_raw(device, size, stream)
