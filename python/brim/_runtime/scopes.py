"""Scopes, the workspaces whose cycles are scopes, and each thread's own device."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import TracebackType
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from brim import _core
from brim._limits import Size, read_size
from brim._runtime import cycles
from brim._runtime.buffers import Buffer


class _OpenScopes(threading.local):
    def __init__(self) -> None:
        self.newest_last: list[Scope] = []


_open = _OpenScopes()


def innermost_device() -> str | None:
    """That of the scope to which this thread's work goes, if it is in one."""
    return _open.newest_last[-1].device if _open.newest_last else None


def get_device(kind: str | None = None) -> str:
    """This thread's device of a kind, "cuda" or "sim". Threads get them in turn, and keep them.

    With no kind, it is the device that a scope takes by default.
    """
    return _core.thread_device(None if kind is None else str(kind))


def set_device(device: str | None) -> None:
    """Makes a device this thread's own of its kind, and that of its scopes that name none.

    None undoes it. It does not affect calls that are made outside any scope.
    """
    _core.set_thread_device(device)


class Scope:
    """A unit of work for a `with` block: it leases a device, owns buffers, and ends cleanly.

    A kind of device alone, "cuda" or "sim", means the thread's own of that kind. Inside the block,
    a contraction that names no device runs on the scope's. An exclusive lease waits for the other
    scopes on its device, and makes them wait. One thread uses a scope, once.
    """

    def __init__(
        self, device: str | None = None, *, exclusive: bool = False, parent: "Scope | None" = None
    ) -> None:
        self._wanted = None if device is None else str(device)
        self._exclusive, self._parent = exclusive, parent
        self._handle: object = None
        self._thread = threading.current_thread()
        self._device: str | None = None
        self._open_children = 0
        self._statistics: dict[str, int] = {}

    def _require_own_thread(self) -> None:
        if threading.current_thread() is not self._thread:
            raise RuntimeError("a scope belongs to the thread that made it")

    def _open_handle(self) -> object:
        self._require_own_thread()
        if self._handle is None:
            raise RuntimeError("the scope is not open; use it inside its `with` block")
        return self._handle

    def _begin(self) -> tuple[object, str]:
        parent = self._parent and self._parent._open_handle()
        return _core.scope_begin(self._wanted, self._exclusive, parent)

    def _end(self, handle: object) -> None:
        _core.scope_end(handle)

    def __enter__(self) -> Self:
        self._require_own_thread()
        if self._device is not None:
            raise RuntimeError("a scope can be entered only once")
        self._handle, self._device = self._begin()
        _open.newest_last.append(self)
        self._at_start = _core.counts(self._device)
        if self._parent:
            self._parent._open_children += 1
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        handle = self._open_handle()
        if self._open_children:
            raise RuntimeError("a scope cannot end while one nested in it is open")
        self._handle = None
        _open.newest_last.remove(self)
        try:
            self._end(handle)
        except Exception as later:
            if error is None:
                raise
            error.add_note(f"Ending the scope failed too: {later}")
        finally:
            if self._parent:
                self._parent._open_children -= 1
            now = _core.counts(self._device)
            self._statistics = {name: now[name] - self._at_start[name] for name in now}

    @property
    def device(self) -> str:
        """The device that was leased."""
        if self._device is None:
            raise RuntimeError("the scope has no device until it is entered")
        return self._device

    @property
    def statistics(self) -> dict[str, int]:
        """By how much the device's counts rose during the scope. It is empty until the end."""
        return self._statistics

    def buffer(self, shape: int | Sequence[int], dtype: DTypeLike = np.float64) -> Buffer:
        """A new buffer, which the end of the scope closes."""
        buffer = Buffer.__new__(Buffer)
        buffer._handle = _core.scope_buffer(self._open_handle(), buffer._lay_out(shape, dtype))
        return buffer

    def output(self, buffer: Buffer) -> Buffer:
        """Has the end keep a buffer for the parent or the caller. It comes to the host, but a
        workspace's cycle leaves it on the device."""
        handle = _handle_of(buffer, "an output")
        _core.scope_output(self._open_handle(), handle)
        return buffer

    def detach(self, buffer: Buffer) -> Buffer:
        """Makes a buffer of this scope, or of one that it is nested in, the caller's at once."""
        _core.scope_detach(self._open_handle(), _handle_of(buffer, "what is detached"))
        return buffer


def _handle_of(buffer: Buffer, role: str) -> object:
    if not isinstance(buffer, Buffer):
        raise TypeError(f"{role} must be a brim.Buffer, not {type(buffer).__name__}")
    return buffer._handle


class _Cycle(Scope):
    def __init__(self, workspace: object) -> None:
        super().__init__()
        self._workspace = workspace

    def _begin(self) -> tuple[object, str]:
        begun = _core.workspace_begin(self._workspace)
        self._outer_cycle = cycles.of_task.get()
        cycles.of_task.set(self)
        cycles.of_thread.newest_last.append(self)
        return begun

    def _end(self, handle: object) -> None:
        cycles.of_thread.newest_last.remove(self)
        cycles.of_task.set(self._outer_cycle)
        super()._end(handle)


class Workspace:
    """Memory that a loop takes once. Each `with` block on it is one cycle, and gives a `Scope`.

    The buffers that the thread makes in a cycle, and the temporaries of its contractions, come from
    the workspace. The end of the block closes those buffers, and does not wait for the device. The
    workspace starts at `size`, and grows to what its cycles need. Its device is by default that of
    the scope that it is made in, or else `get_device()`. One thread at a time may use it.
    """

    def __init__(self, device: str | None = None, size: Size = None) -> None:
        self._device = get_device(device if device is not None else innermost_device())
        self._handle: object = _core.workspace_create(self._device, read_size(size, "size"))
        self._cycle: _Cycle | None = None

    def _open_handle(self) -> object:
        if self._handle is None:
            raise ValueError("the workspace is closed")
        return self._handle

    def __enter__(self) -> Scope:
        if self._cycle is not None:
            raise RuntimeError(
                "the workspace has a cycle open; a nested one needs another workspace"
            )
        self._cycle = _Cycle(self._open_handle()).__enter__()
        return self._cycle

    def __exit__(self, *failure: Any) -> None:
        cycle = self._cycle
        if cycle is None:
            raise RuntimeError("the workspace has no cycle open")
        try:
            cycle.__exit__(*failure)
        finally:
            self._cycle = None if cycle._handle is None else cycle

    @staticmethod
    @contextmanager
    def outside() -> Iterator[None]:
        """For a block that steps out of the thread's cycle, so that its buffers outlast that."""
        inside = cycles.of_task.get()
        cycles.of_task.set(None)
        try:
            yield
        finally:
            cycles.of_task.set(inside)

    @property
    def device(self) -> str:
        """The device whose memory it holds."""
        return self._device

    @property
    def statistics(self) -> dict[str, int]:
        """Its `capacity` and the most that a cycle has `needed`, in bytes, and two counts: the
        `cycles` that have ended, and the `overflows` that were left to the pool."""
        return _core.workspace_query(self._open_handle())

    def close(self) -> None:
        """Frees it now, and not with its last reference. It raises any fault of its cycles."""
        if self._cycle is not None:
            raise RuntimeError("a workspace cannot be closed while its cycle is open")
        handle, self._handle = self._handle, None
        if handle is not None:
            _core.workspace_close(handle)
