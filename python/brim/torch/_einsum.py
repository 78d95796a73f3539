"""An einsum that takes the arguments of PyTorch's, and gives its types and layouts."""

from functools import lru_cache
from typing import Any

import torch

from brim import _arrays, _core, _handover, _network, _request, _tracing
from brim._arrays import Layout
from brim._contraction import Contraction
from brim._libraries import torch_watchers
from brim._libraries.torch_arrays import COMPUTED, LIBRARY, PLAIN, is_readable
from brim._limits import Size
from brim._network import EinsumError, Network
from brim._request import Conjugate, Precision, Request
from brim.torch import _autograd, _calls, _habits
from brim.torch._habits import Form
from brim.torch._operator import OPERATOR, Call, read_call, registry
from brim.torch._sizes import example_sizes, forms_of

_C: Any = torch._C
_is_compiling = torch.compiler.is_dynamo_compiling
_may_autocast = _C._is_any_autocast_enabled
_requires_grad = torch_watchers.requires_grad

_cache = _core.PlanCache(_network.CACHE_CAPACITY, _arrays.guards)


def _form(tensor: Any) -> Form:
    kind = "cuda" if tensor.is_cuda else "cpu" if tensor.is_cpu else None
    autocasts = kind is not None and _may_autocast() and torch.is_autocast_enabled(kind)
    autocast = torch.get_autocast_dtype(kind) if kind and autocasts else None
    return Form(*example_sizes(tensor), tensor.dtype, autocast, kind == "cuda")


@lru_cache(maxsize=_network.CACHE_CAPACITY)
def _prepare(fields: Any, forms: tuple[Form, ...]) -> tuple[Network, Any, Call, Layout]:
    """Takes a Request, or a plain tuple of its values. Returns the network, the result's dtype,
    the operator's call and the result's layout."""
    request = Request._make(fields)
    assert isinstance(request.subscripts, str)
    try:
        network = _calls.read_equation(request.subscripts, [each.shape for each in forms], True)
    except ValueError as error:
        raise EinsumError(*error.args) from None
    dtype, layout = _habits.of_result(network, forms)
    call = _calls.call_for(request, network, [each.dtype for each in forms], dtype, layout)
    return network, dtype, call._replace(autocasts=True), layout


def _autocast_kernel(operands: Any, alpha: Any, *arguments: Any) -> Any:
    """For a call that was recorded without autocast, and is replayed with it."""
    call = read_call(*arguments)
    if call.autocasts:
        dtype = _prepare(Request(call.equation), tuple(map(_form, operands)))[1]
        operands = _calls.narrowed(operands, dtype)
    with _C._DisableAutocast():
        return OPERATOR(operands, alpha, *call)


registry.impl("einsum", _autocast_kernel, "AutocastCPU")
registry.impl("einsum", _autocast_kernel, "AutocastCUDA")


@lru_cache(maxsize=_network.CACHE_CAPACITY)
def _prepare_training(key: Any, forms: tuple[Any, ...]) -> tuple[Call, Layout] | None:
    """None unless Brim computes with these forms, which are those of `_sizes.forms_of`."""
    if not all(dtype in COMPUTED and device.type in ("cpu", "cuda") for *_, dtype, device in forms):
        return None
    habits = tuple([Form(f[0], f[1], f[2], None, f[3].type == "cuda") for f in forms])
    return _prepare(key, habits)[2:]


def _train(key: Any, operands: tuple[Any, ...]) -> Any:
    """Skips the checks of `_route` for the usual step of eager training, by remembering their
    outcome. Returns None for any other call."""
    if len(operands) < 2 or not PLAIN.issuperset(map(type, operands)):
        return None
    if not _autograd.is_unwatched(operands):
        return None
    forms = forms_of(operands)
    if (prepared := _prepare_training(key, forms)) is None:
        return None
    call, layout = prepared
    return _calls.permuted(_autograd.apply_unwatched(1, call, forms, *operands), layout)


def _route(request: Request, operands: tuple[Any, ...]) -> Any:
    assert isinstance(request.subscripts, str)
    for number, operand in enumerate(operands):
        if not hasattr(operand, "__torch_function__"):
            raise TypeError(f"operand {number} must be a tensor, not {type(operand).__name__}")
        if not isinstance(operand, torch.Tensor):
            cause = f"Brim does not compute with a {type(operand).__name__}"
            _handover.require_freedom(request, cause)
            read = [torch.conj(x) if i in request.conjugate else x for i, x in enumerate(operands)]
            return torch.einsum(_network.in_letters(request.subscripts), *read)
    if _calls.is_handed_over(request, operands):
        return _calls.by_pytorch(request, request.subscripts, operands, None)
    network, dtype, call, layout = _prepare(request, tuple([_form(each) for each in operands]))
    operands = _calls.narrowed(operands, dtype)
    if network.only_rearranges():
        view = LIBRARY.diagonals(operands[0], network.inputs[0], network.output)
        return view.conj() if request.conjugate else view
    if _calls.is_handed_over(request, (), dtype):
        return _calls.by_pytorch(request, network, operands, dtype)
    if (
        torch_watchers.needs_operator(operands, None)
        or _may_autocast()
        or not all(map(is_readable, operands))
    ):
        return _calls.permuted(_autograd.einsum(operands, 1, call), layout)
    result = _cache.run(request, operands, None, 1, 0, None)
    if result is not None:
        return result
    direct = call.request(dtype, layout)._replace(subscripts=request.subscripts)
    return Contraction(direct, operands, None).run(_cache, 1, 0, request)


def einsum(
    equation: Any = None,
    /,
    *operands: Any,
    device: str | None = None,
    memory_limit: Size = None,
    conjugate: Conjugate = None,
    precision: Precision = None,
) -> torch.Tensor:
    """Takes the arguments of `torch.einsum`, and gives its type and layout of result.

    The keywords are those of `brim.einsum`, and hold for the backward pass too.
    """
    if not _is_compiling() and type(equation) is str and conjugate is None and not _may_autocast():
        key = (equation, None, "K", "safe", False, device, memory_limit, precision, (), None, None)
        result: torch.Tensor | None = (
            _train(key, operands)
            if _requires_grad(operands)
            else _cache.run(key, operands, None, 1, 0, None)
        )
        if result is not None:
            return result
    if len(operands) == 1 and isinstance(equation, str) and isinstance(operands[0], list | tuple):
        operands = tuple(operands[0])
    if _tracing.is_symbolic((equation, *operands)):
        keywords = {
            "device": device,
            "memory_limit": memory_limit,
            "conjugate": conjugate,
            "precision": precision,
        }
        recorded: torch.Tensor = _tracing.record(
            "brim.torch:einsum", (equation, *operands), keywords
        )
        return recorded
    equation, operands = _network.split_arguments(equation, operands)
    conjugated = _request.read_conjugate(conjugate, len(operands))
    request = Request(
        equation, None, "K", "safe", False, device, memory_limit, precision, conjugated
    )
    routed: torch.Tensor = _route(request, operands)
    return routed
