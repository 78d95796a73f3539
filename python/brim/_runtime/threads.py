"""The CPU's thread count, and its controller for threadpoolctl."""

import sys
from typing import Any

from brim import _core
from brim._imports import AfterImport


def get_num_threads() -> int:
    """The most threads that a call would use on the CPU, the caller's included."""
    return _core.get_num_threads()


def set_num_threads(count: int | None) -> None:
    """Sets that for the whole process, from 1 to 1024. None returns to the default."""
    if count is not None and count < 1:
        raise ValueError(f"the thread count is {count}, but must be at least 1, or None")
    _core.set_num_threads(count or 0)


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # before version 3.2
        return

    class BrimController(threadpoolctl.LibController):  # type: ignore[misc]
        # Brim does the work of a BLAS, so whoever limits those means Brim too.
        user_api = "blas"
        internal_api = "brim"
        filename_prefixes = ("libbrim.so",)
        check_symbols = ("brim_set_num_threads",)

        def get_num_threads(self) -> int:
            return int(self.dynlib.brim_get_num_threads())

        def set_num_threads(self, num_threads: int) -> None:
            self.dynlib.brim_set_num_threads(min(max(int(num_threads), 0), 1024))

        def get_version(self) -> str:
            return _core.version

    threadpoolctl.register(BrimController)


def register_with_threadpoolctl() -> None:
    """Now, or when it is imported. Importing it takes time, and changes the environment."""
    if sys.modules.get("threadpoolctl"):
        import threadpoolctl  # waits, if another thread is still importing it

        _register(threadpoolctl)
    else:
        sys.meta_path.insert(0, AfterImport("threadpoolctl".__eq__, _register))
