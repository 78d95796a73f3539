"""Extents and strides, which under a tracer may be symbols or tensors."""

from collections.abc import Sequence
from typing import Any

import torch

from brim._arrays import Shape

_C: Any = torch._C
_UNKNOWN = (1 << 62) - 1

# A tensor's shape, strides, dtype and device. A plain tuple is quick to make.
Form = tuple[Any, Any, Any, Any]


def is_one(extent: Any) -> bool:
    """An extent that depends on data is taken not to broadcast, as it is by PyTorch."""
    if isinstance(extent, int):
        return extent == 1
    from torch.fx.experimental.symbolic_shapes import guard_or_false

    return bool(guard_or_false(extent == 1))


def has_example(size: Any) -> bool:
    """False for a size that depends on data."""
    return isinstance(size, int) or size.node.hint is not None


def hinted(sizes: Sequence[Any]) -> Shape:
    hints = (size if isinstance(size, int) else size.node.hint for size in sizes)
    return tuple(_UNKNOWN if hint is None else int(hint) for hint in hints)


def example_sizes(tensor: Any) -> tuple[Shape, Shape]:
    """The shape and strides in the example that is traced. Reading them ties no graph to them."""
    shape, strides = shape_of(tensor), tensor.stride()
    if tensor._has_symbolic_sizes_strides:
        return hinted(shape), hinted(strides)
    return shape, strides


def forms_of(tensors: Sequence[Any]) -> tuple[Form, ...]:
    if _C._is_tracing():
        return tuple([(shape_of(each), each.stride(), each.dtype, each.device) for each in tensors])
    return tuple([(each.shape, each.stride(), each.dtype, each.device) for each in tensors])


def example_forms(forms: Sequence[Form]) -> tuple[Form, ...]:
    """With numbers for symbols. An extent is 1 just where it broadcasts, and its example is
    otherwise kept, unless one depends on data: then they are all 2, so that they agree."""
    are_known = all(has_example(extent) for form in forms for extent in form[0])

    def example(extent: Any) -> int:
        if is_one(extent):
            return 1
        return 2 if not are_known or (known := hinted([extent])[0]) == 1 else known

    return tuple(
        (tuple(map(example, shape)), hinted(strides), dtype, device)
        for shape, strides, dtype, device in forms
    )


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
