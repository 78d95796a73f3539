"""Extents and strides, which under a tracer may be symbols or tensors."""

from collections.abc import Sequence
from typing import Any

import torch

from brim._arrays import Shape

_C: Any = torch._C
_UNKNOWN = (1 << 62) - 1


def is_one(extent: Any) -> bool:
    """An extent that depends on data is taken not to broadcast, as it is by PyTorch."""
    if isinstance(extent, int):
        return extent == 1
    from torch.fx.experimental.symbolic_shapes import guard_or_false

    return bool(guard_or_false(extent == 1))


def _hinted(sizes: Sequence[Any]) -> Shape:
    hints = (size if isinstance(size, int) else size.node.hint for size in sizes)
    return tuple(_UNKNOWN if hint is None else int(hint) for hint in hints)


def example_sizes(tensor: Any) -> tuple[Shape, Shape]:
    """The shape and strides in the example that is traced. Reading them ties no graph to them."""
    shape, strides = shape_of(tensor), tensor.stride()
    if tensor._has_symbolic_sizes_strides:
        return _hinted(shape), _hinted(strides)
    return shape, strides


def for_binding(shape: Shape) -> Shape:
    """An extent that depends on data becomes 1, which agrees with any other."""
    return tuple([1 if extent == _UNKNOWN else extent for extent in shape])


def shape_of(tensor: Any) -> Any:
    """torch.jit.trace would give tensors, and warn when they are compared."""
    if not _C._is_tracing():
        return tensor.shape
    state = _C._get_tracing_state()
    _C._set_tracing_state(None)
    try:
        return tensor.shape
    finally:
        _C._set_tracing_state(state)
