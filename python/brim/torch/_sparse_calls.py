"""Calls with a BlockSparse that PyTorch watches. Autograd sees each as a function of flat data."""

from collections.abc import Sequence
from typing import Any

import torch

from brim import _arrays, _layouts, _request
from brim._libraries import torch_watchers
from brim._libraries.torch_arrays import LIBRARY, TO_TORCH, is_readable
from brim._program import arrays
from brim._program.runner import Runner
from brim._request import Request
from brim._sparse import contraction
from brim._sparse.cache import Recent
from brim._sparse.structure import DENSE, Target
from brim._sparse.tensor import assemble, data_in, structure_in
from brim.torch import _calls, _factors, _program_autograd
from brim.torch._sparse_autograd import Product, ProgramRun, apply

_C: Any = torch._C


def _needs_autograd(values: Sequence[Any], outs: Sequence[Any]) -> bool:
    """It refuses what would miss a write through a pointer."""
    tensors = tuple([x for x in map(data_in, (*values, *outs)) if isinstance(x, torch.Tensor)])
    is_transformed = _C._are_functorch_transforms_active()
    if torch_watchers.is_recorded() and not is_transformed:
        raise RuntimeError(
            "PyTorch is tracing this code, but a call with a brim.BlockSparse is not an operator "
            "that it could record"
        )
    for each in tensors:
        cause = _calls.cause_for_handover(each, True)
        if cause or each.is_meta:
            raise TypeError(f"{cause or 'A tensor has no elements'}, in a call with a BlockSparse")
    is_seen = is_transformed or torch_watchers.is_differentiated(tensors)
    if is_seen or not all(map(is_readable, tensors)):
        for out in map(data_in, outs):
            if out is not None and not isinstance(out, torch.Tensor):
                raise RuntimeError(
                    f"out holds a {type(out).__name__}, but must hold a tensor while PyTorch "
                    "records the call or an operand requires a gradient"
                )
        return True
    return False


def _as_tensors(values: Sequence[Any], outs: Sequence[Any]) -> tuple[Any, ...]:
    tensors = [_calls.as_tensor(data_in(each)) for each in values]
    for out in map(data_in, outs):
        if out is not None:
            if _layouts.overlaps_itself(out.shape, out.stride()):
                raise ValueError(f"out overlaps itself: its strides are {out.stride()}")
            tensors = [_calls.apart_from(out, each) for each in tensors]
    return tuple(map(assemble, map(structure_in, values), tensors))


def _target_of(out: Any) -> Target:
    return None if out is None else structure_in(out) or DENSE


def contract(
    request: Request,
    operands: tuple[Any, ...],
    alpha: Any,
    beta: Any,
    out: Any,
    recent: Recent,
    target: Target,
) -> Any:
    if not _needs_autograd((*operands, alpha, beta), (out,)):
        with torch.profiler.record_function("brim::einsum"):
            return contraction.run_unwatched(request, operands, alpha, beta, out, recent, target)
    operands = _as_tensors(operands, (out,))
    alpha, beta = _factors.read(alpha), _factors.read(beta)
    scales, adds = isinstance(alpha, torch.Tensor), isinstance(beta, torch.Tensor) or beta != 0
    _request.require_out_for(adds, out)
    if out is not None:
        checked = contraction.SparseContraction(request, operands, out, None)
        request, target = request._replace(dtype=TO_TORCH[checked.dtype]), _target_of(out)
    (result,) = apply(Product(request, 1 if scales else alpha, recent, target), operands)
    data = data_in(result)
    if scales:
        data = _factors.scaled(data, alpha, "alpha", data.dtype)
    if out is None:
        return assemble(structure_in(result), data)
    if adds:
        old = data_in(out).to(data.device, data.dtype)
        data = data + _factors.scaled(old, beta, "beta", data.dtype)
    data_in(out).copy_(data)
    return out


def run_program(runner: Runner, values: Sequence[Any], outs: Sequence[Any]) -> tuple[Any, ...]:
    for name, constant in runner.constants.held.items():
        _program_autograd.require_no_gradient(name, constant.array)
    if not _needs_autograd(values, outs):
        with torch.profiler.record_function("brim::program"):
            return runner.run(values, outs)
    results = apply(ProgramRun(runner, tuple(map(_target_of, outs))), _as_tensors(values, outs))
    given = [
        each for each in zip(runner.outputs, outs, results, strict=True) if each[1] is not None
    ]
    for name, *pair in given:
        arrays.require_fit(name, *((LIBRARY.dtype(x), _arrays.integers(x.shape)) for x in pair))
    for _, out, result in given:
        data_in(out).copy_(data_in(result))
    return tuple([r if out is None else out for out, r in zip(outs, results, strict=True)])
