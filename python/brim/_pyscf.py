"""PySCF has no setting for an outside einsum, and many of its modules bind the name when imported.

So this replaces `pyscf.lib.einsum` and `numpy.einsum` in every module that holds one of them.
"""

import functools
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

import brim
from brim import _arrays

_Einsum = Callable[..., Any]

_lock = threading.Lock()
_replacements: dict[_Einsum, _Einsum] = {}  # by the function that each stands in for


def _belongs_to_numpy(value: object) -> bool:
    """Whether numpy.einsum would compute with it, and return a NumPy array."""
    own = np.ndarray.__array_function__
    is_overridden = getattr(type(value), "__array_function__", own) is not own
    return not is_overridden and _arrays.library_of(value) in (None, _arrays.NUMPY)


def _stand_in(original: _Einsum, device: str | None) -> _Einsum:
    @functools.wraps(original)
    def einsum(*arguments: Any, **keywords: Any) -> Any:
        if _replacements.get(original) is not einsum:  # a reference that outlived disable()
            return original(*arguments, **keywords)
        for each in arguments:
            if (
                type(each) is not np.ndarray
                and type(each) is not str
                and not _belongs_to_numpy(each)
            ):
                return original(*arguments, **keywords)
        try:
            return brim.einsum(*arguments, device=device, **keywords)
        except (TypeError, ValueError):
            # Nothing was written. The original computes it, or raises what its callers expect.
            return original(*arguments, **keywords)

    return einsum


def _rebind(changes: dict[_Einsum, _Einsum]) -> None:
    by_identity = {id(old): new for old, new in changes.items()}
    for name, module in list(sys.modules.items()):
        # NumPy's inner modules keep theirs, which its own einsum calls.
        if issubclass(type(module), ModuleType) and not name.startswith("numpy."):
            # Not through the attribute, which would make a lazy module load.
            names = object.__getattribute__(module, "__dict__")
            for key, value in list(names.items()):
                if id(value) in by_identity:
                    names[key] = by_identity[id(value)]


def _restore() -> None:
    _rebind({new: old for old, new in _replacements.items()})
    _replacements.clear()


def enable(device: str | None = None) -> None:
    """Sends `pyscf.lib.einsum` and `numpy.einsum` to Brim in the whole process.

    Calls that Brim does not compute, such as those on integers, go to the original functions.
    `device` is that of `brim.einsum`.
    """
    from pyscf import lib

    if device is not None:
        brim.statistics(device)  # a wrong name fails here, and does not send every call back
    with _lock:
        _restore()
        _replacements.update({each: _stand_in(each, device) for each in (lib.einsum, np.einsum)})
        _rebind(_replacements)


def disable() -> None:
    """Undoes `enable`, also in modules that were imported since."""
    with _lock:
        _restore()
