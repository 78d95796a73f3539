"""Which cycle of a workspace a new buffer belongs to.

The library knows only threads. Tasks of asyncio share one, so a task that is not inside its
thread's innermost cycle makes its buffers outside that.
"""

import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from brim import _core


class _OpenCycles(threading.local):
    def __init__(self) -> None:
        self.newest_last: list[object] = []


of_thread = _OpenCycles()
of_task: ContextVar[object] = ContextVar("brim cycle", default=None)


def new_buffer(make: Callable[[Any], object], argument: object) -> object:
    if not of_thread.newest_last or of_thread.newest_last[-1] is of_task.get():
        return make(argument)
    _core.workspace_suspend(True)
    try:
        return make(argument)
    finally:
        _core.workspace_suspend(False)
