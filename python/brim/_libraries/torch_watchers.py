"""The ways in which PyTorch can watch a call. It sees only operators, and so would miss a write
through a tensor's pointer."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._device import DeviceContext

_C: Any = torch._C
_forward_ad: Any = torch.autograd.forward_ad
_profiler: Any = torch.autograd.profiler
_python_dispatch: Any = torch.utils._python_dispatch

# Every call asks these, and each lookup of a name costs as much as an answer.
_dispatch_modes = _C._len_torch_dispatch_stack
_has_torch_function = _C._has_torch_function
_transforms_are_active = _C._are_functorch_transforms_active
_jit_is_tracing = _C._is_tracing
_is_profiled = _C._autograd._profiler_enabled
_grad_is_enabled = _C.is_grad_enabled

# One entry for each open `presumed()` block. Threads share it: a needless operator is harmless.
_presumptions: list[None] = []


@contextmanager
def presumed() -> Iterator[None]:
    """For a call from a graph, which may have entered a dual level without telling Python."""
    _presumptions.append(None)
    try:
        yield
    finally:
        _presumptions.pop()


def requires_grad(values: tuple[Any, ...]) -> bool:
    for each in values:
        if getattr(each, "requires_grad", False) is True:  # that of an fx.Proxy has no value
            return bool(_grad_is_enabled())
    return False


def is_watched(values: tuple[Any, ...]) -> bool:
    """Whether anything but autograd's backward mode watches. `values` need not all be tensors."""
    return bool(
        _dispatch_modes()
        or _has_torch_function(values)
        or _transforms_are_active()
        or _jit_is_tracing()
        or _is_profiled()
        or _profiler._is_profiler_enabled
        or _forward_ad._current_level >= 0
        or _presumptions
        or _python_dispatch._is_in_torch_dispatch_mode  # those before dispatch too
    )


def needs_operator(operands: tuple[Any, ...], out: Any) -> bool:
    values = operands if out is None else (*operands, out)
    return requires_grad(values) or is_watched(values)


def flop_counters() -> list[Any]:
    """The FlopCounterModes that are active."""
    modes: list[Any] = _python_dispatch._get_current_dispatch_mode_stack()
    return [mode.counter for mode in modes if type(mode).__module__ == "torch.utils.flop_counter"]


def is_recorded() -> bool:
    """Whether a watcher may replay or transform what it sees. The profiler, a count of flops and
    a default device do neither."""
    overrides: Any = torch.overrides
    modes = overrides._get_current_function_mode_stack()
    return bool(
        _dispatch_modes() > len(flop_counters())
        or not all(isinstance(mode, DeviceContext) for mode in modes)
        or _transforms_are_active()
        or _jit_is_tracing()
        or _C._dispatch_tls_is_dispatch_key_included(_C.DispatchKey.PreDispatch)
    )


def is_differentiated(tensors: tuple[Any, ...]) -> bool:
    may_be_dual = bool(_forward_ad._current_level >= 0 or _presumptions)
    return requires_grad(tensors) or (
        may_be_dual
        and any(_forward_ad.unpack_dual(each, level=0).tangent is not None for each in tensors)
    )
