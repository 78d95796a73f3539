"""A call of a brim.Program, made of operators that PyTorch can see."""

import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch

from brim import _layouts, _tracing
from brim._arrays import NUMPY
from brim._libraries import torch_watchers
from brim._libraries.torch_arrays import LIBRARY, is_readable
from brim._program import arrays
from brim._program.arrays import Held
from brim._program.runner import Runner
from brim.torch import _calls, _factors, _program_autograd
from brim.torch._program_operator import Call, decode, live_key, live_runners
from brim.torch._sizes import example_sizes, shape_of

_NUMBERS = (int, float, complex, np.generic, *_factors.SYMBOLS)


class Recorded(NamedTuple):
    """What stands for a program in a graph."""

    text: str
    options: str
    constants: tuple[Any, ...]  # as tensors
    key: object  # among the live runners; None if a constant has no memory


def _tensor_for(constant: Held) -> Any:
    """It shares a NumPy array's memory where a tensor can."""
    if constant.library is LIBRARY:
        return constant.array
    if constant.library is NUMPY:
        with suppress(TypeError, ValueError), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            return torch.from_numpy(constant.array)
    return _calls.as_tensor(constant.library.for_numpy(constant.array))


def _make_recorded(runner: Runner) -> Recorded:
    held, source = runner.constants.held, runner.source
    names, tensors = tuple(held), tuple(map(_tensor_for, held.values()))
    key = live_key(source, names, tensors) if all(map(is_readable, tensors)) else None
    return Recorded(*Call(source, runner.inputs, names).encode(), tensors, key)


def prepare(runner: Runner) -> None:
    """Fills `runner.recorded`, and lets the operator find the runner."""
    if runner.recorded is None:
        with ThreadPoolExecutor(1) as thread:  # it is outside of every tracer and transform
            runner.recorded = thread.submit(_make_recorded, runner).result()
    if runner.recorded.key is not None:
        live_runners[runner.recorded.key] = runner


def _require_supported(title: str, value: Any) -> None:
    if isinstance(value, torch.Tensor) and (cause := _calls.cause_for_handover(value, True)):
        raise TypeError(f"{cause}, so it cannot be {title}")


def _require_writable(name: str, out: Any, result: Any) -> None:
    if not isinstance(out, torch.Tensor):
        raise RuntimeError(
            f"out[{name!r}] is a {type(out).__name__}, but must be a tensor while PyTorch records "
            "the call or an input requires a gradient"
        )
    _require_supported(f"out[{name!r}]", out)
    arrays.require_fit(name, *((LIBRARY.dtype(t), tuple(shape_of(t))) for t in (out, result)))
    if not out._has_symbolic_sizes_strides and _layouts.overlaps_itself(*example_sizes(out)):
        raise ValueError(f"out[{name!r}] overlaps itself: its strides are {out.stride()}")


def by_operators(text: str, options: str, *given: Any) -> tuple[Any, ...]:
    """`given` has the inputs, the constants, and then each output or None."""
    source, inputs, constants = decode(text, options)
    count = len(inputs) + len(constants)
    tensors, outs = list(map(_calls.as_tensor, given[:count])), given[count:]
    for name, tensor in zip(inputs + constants, tensors, strict=True):
        _require_supported(f"the input {name!r}", tensor)
        if name in constants:
            _program_autograd.require_no_gradient(name, tensor)
    for out in outs:
        if isinstance(out, torch.Tensor):
            tensors = [_calls.apart_from(out, each) for each in tensors]
    results = _program_autograd.run(tensors, text, options)
    for name, out, result in zip(source.outputs, outs, results, strict=True):
        if out is not None:
            _require_writable(name, out, result)
    return tuple([r if out is None else out.copy_(r) for out, r in zip(outs, results, strict=True)])


def _gives_tensors(runner: Runner, given: Sequence[Any]) -> bool:
    """Numbers have no say in the library of the results."""
    deciding = [each for each in given if each is not None and not isinstance(each, _NUMBERS)]
    candidates = deciding or list(runner.constants.given.values())
    return any(isinstance(each, torch.Tensor) for each in (*given, *candidates))


def run(runner: Runner, values: Sequence[Any], outs: Sequence[Any]) -> tuple[Any, ...]:
    """For a call that PyTorch watches, or with a tensor that Brim cannot read in place."""
    for name, constant in runner.constants.given.items():
        _program_autograd.require_no_gradient(name, constant)
    given = (*values, *outs, *runner.constants.given.values())
    tensors = tuple([each for each in given if isinstance(each, torch.Tensor)])
    is_seen = torch_watchers.is_recorded() or torch_watchers.is_differentiated(tensors)
    is_direct = not is_seen and all(map(is_readable, tensors))
    if is_direct or not _gives_tensors(runner, (*values, *outs)):
        with torch.profiler.record_function("brim::program"):
            return runner.run(values, outs)
    prepare(runner)
    text, options, constants, _ = runner.recorded
    return by_operators(text, options, *values, *constants, *outs)


def record(runner: Runner, values: Sequence[Any], outs: Sequence[Any]) -> Sequence[Any]:
    """Puts the call whole into a graph of Dynamo's or torch.fx's. Dynamo traces this."""
    given = (*values, *outs)
    if _tracing.is_compiling() and _gives_tensors(runner, given):
        from brim.torch import _dynamo

        _dynamo.prepare_program(runner.token)
    elif _tracing.proxy_among(given) is not None:
        prepare(runner)
    else:
        return _tracing.between_graphs(run, runner, values, outs)
    recorded = runner.recorded
    arguments = (recorded.text, recorded.options, *values, *recorded.constants, *outs)
    results = _tracing.record("brim.torch._program_calls:by_operators", arguments, {})
    return tuple([results[i] if out is None else out for i, out in enumerate(outs)])
