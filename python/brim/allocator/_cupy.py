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

# Each block's stream. Held by the block alone, it could be finalised first in a reference cycle.
_streams: dict[int, Any] = {}


class _Block:
    """Frees on the stream that allocated, as CuPy's pool does, and keeps that stream till then."""

    __slots__ = ("device", "ordinal", "pointer", "thread")

    def __init__(self, device: str, ordinal: int, pointer: int, stream: Any) -> None:
        self.device, self.ordinal, self.pointer = device, ordinal, pointer
        _streams[pointer] = stream
        self.thread = threading.current_thread() if stream.ptr == streamPerThread else None

    def _can_name(self, stream: Any) -> bool:
        if self.thread is not None:
            return self.thread is threading.current_thread()
        # Nothing keeps an ExternalStream's handle alive.
        return not isinstance(stream, ExternalStream) or get_current_stream(self.ordinal) is stream

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():
            stream = _streams.pop(self.pointer)
            handle = stream.ptr if self._can_name(stream) else _core.ANY_STREAM
            _core.free_raw(self.device, self.pointer, handle)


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
