"""The helpers that cotengra looks up in a back end. Each is that of its argument's own library."""

from collections.abc import Callable, Sequence
from typing import Any

from brim import _arrays


def _elementary(name: str) -> Callable[[Any], Any]:
    return lambda value: getattr(_arrays.adopt(value)[1].namespace, name)(value)


def _array(value: Any) -> Any:
    array, library = _arrays.adopt(value)
    return array if library is _arrays.NUMPY else value


def _stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    return _arrays.adopt(arrays[0])[1].namespace.stack(arrays, axis)


def _astype(value: Any, dtype: Any) -> Any:
    array, library = _arrays.adopt(value)
    return library.copy(array, library.read_dtype(dtype))


HELPERS: dict[str, Callable[..., Any]] = {
    "abs": _elementary("abs"),
    "array": _array,
    "astype": _astype,
    "log10": _elementary("log10"),
    "max": _elementary("max"),
    "stack": _stack,
}
