"""CuPy's allocator: a function from a size to a MemoryPointer."""

import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import cupy
from cupy.cuda import ExternalStream, MemoryPointer, UnownedMemory, get_current_stream
from cupy.cuda.runtime import getDevice, streamPerThread

from brim import _core
from brim.allocator._memory import allocate


class _Block:
    """Frees on the stream that allocated, as CuPy's pool does, and keeps that stream till then."""

    __slots__ = ("device", "ordinal", "pointer", "stream", "thread")

    def __init__(self, device: str, ordinal: int, pointer: int, stream: Any) -> None:
        self.device, self.ordinal, self.pointer, self.stream = device, ordinal, pointer, stream
        self.thread = threading.current_thread() if stream.ptr == streamPerThread else None

    def _names_its_stream(self) -> bool:
        if self.thread is not None:
            return self.thread is threading.current_thread()
        # Nothing keeps an ExternalStream's handle alive.
        external = isinstance(self.stream, ExternalStream)
        return not external or get_current_stream(self.ordinal) is self.stream

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():
            stream = self.stream.ptr if self._names_its_stream() else _core.ANY_STREAM
            _core.free_raw(self.device, self.pointer, stream)


def malloc(kind: str, size: int) -> Any:
    ordinal = getDevice()
    if size == 0:
        return MemoryPointer(UnownedMemory(0, 0, None, ordinal), 0)
    device, stream = f"{kind}:{ordinal}", get_current_stream(ordinal)
    try:
        pointer = allocate(device, size, stream.ptr)
    except MemoryError as error:
        pool = _core.memory(device)
        raise cupy.cuda.memory.OutOfMemoryError(size, pool["live"], pool["limit"]) from error
    owner = _Block(device, ordinal, pointer, stream)
    return MemoryPointer(UnownedMemory(pointer, size, owner, ordinal), 0)


def prepare(kind: str) -> Callable[[], None]:
    return partial(cupy.cuda.set_allocator, partial(malloc, kind))
