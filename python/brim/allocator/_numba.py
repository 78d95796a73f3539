"""Numba's memory manager. Numba names no stream, so its blocks must be safe on any."""

from collections.abc import Callable
from ctypes import c_void_p
from functools import partial
from typing import Any

from numba import cuda
from numba.cuda.cudadrv import driver

from brim import _core
from brim.allocator._memory import allocate

_CUDA_ERROR_OUT_OF_MEMORY = 2


class Manager(cuda.HostOnlyCUDAMemoryManager):  # type: ignore[misc]
    interface_version = 1
    kind = "cuda"

    def _device(self) -> str:
        return f"{self.kind}:{int(self.context.device.id)}"

    def initialize(self) -> None:
        pass

    def memalloc(self, size: int) -> Any:
        device = self._device()
        try:
            pointer = allocate(device, size, _core.ANY_STREAM)
        except MemoryError as error:
            raise driver.CudaAPIError(_CUDA_ERROR_OUT_OF_MEMORY, str(error)) from None
        free = partial(_core.free_raw, device, pointer, _core.ANY_STREAM)
        memory = cuda.MemoryPointer(self.context, c_void_p(pointer), size, finalizer=free)
        memory._finalizer.atexit = False  # other handlers may still use the array then
        return memory

    def get_memory_info(self) -> Any:
        free, total = driver.driver.cuMemGetInfo()
        pool = _core.memory(self._device())
        free += pool["reserved"] - pool["live"]
        if pool["limit"]:
            free = min(free, max(pool["limit"] - pool["live"], 0))
        return cuda.MemoryInfo(free=free, total=total)

    def get_ipc_handle(self, memory: Any) -> Any:
        raise NotImplementedError("memory from Brim's pool cannot be shared with other processes")


def prepare(kind: str) -> Callable[[], None]:
    for device in driver.driver.devices.values():
        context = device.primary_context
        if context is not None and not isinstance(context.memory_manager, Manager):
            raise RuntimeError(
                f"Numba has started on GPU {int(device.id)}, so its memory manager can no longer "
                "be replaced; call brim.allocator.install() before anything that uses a GPU"
            )

    def switch() -> None:
        Manager.kind = kind
        cuda.set_memory_manager(Manager)

    return switch
