"""A call of brim.einsum, tensordot or a plan, made of operators that PyTorch can see."""

from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from typing import Any

import torch

from brim import _arrays, _core, _dtypes, _handover, _layouts, _network, _request, _torch_watchers
from brim._arrays import Layout, Shape
from brim._contraction import Contraction
from brim._limits import read_count, read_size
from brim._network import Axes, Network
from brim._request import Request
from brim._torch_arrays import FROM_TORCH, LIBRARY, TO_TORCH, is_readable
from brim.torch import _autograd
from brim.torch._operator import Call
from brim.torch._sizes import example_sizes, for_binding, shape_of

_VARIABLE = (torch.Tensor, torch.SymInt, torch.SymFloat)
PLAIN = (torch.Tensor, torch.nn.Parameter)
_subclasses: Any = torch._subclasses


def call_for(request: Request, network: Network, dtype: Any, layout: Layout) -> Call:
    """Its result has the modes in the order of `layout`."""
    _request.precision_code(request.precision)
    _request.tuning_code(request.tuning)
    output = tuple(network.output[mode] for mode in layout)
    return Call(
        _network.spell(Network(network.inputs, output)),
        dtype,
        request.conjugate,
        _network.read_path(request.optimize, len(network.inputs)),
        None if request.device is None else str(request.device),
        request.precision,
        read_size(request.memory_limit, "memory_limit"),
        read_count(request.search_effort, "search_effort"),
        request.tuning,
    )


def _cause_for_handover(tensor: Any, insists: bool) -> str | None:
    kind = type(tensor)
    if kind not in PLAIN:
        is_stand_in = isinstance(
            tensor, _subclasses.FakeTensor | _subclasses.functional_tensor.FunctionalTensor
        )
        hook = getattr(kind.__torch_function__, "__func__", None)
        has_hook = (
            hook is not None and hook is not vars(torch.Tensor)["__torch_function__"].__func__
        )
        # A class with its own __torch_function__ knows torch.einsum, and may not know Brim's.
        if not is_stand_in and (not LIBRARY.is_plain(kind) or (has_hook and not insists)):
            return f"Brim does not compute with a {kind.__name__}"
    if tensor.dtype not in FROM_TORCH:
        return f"Brim does not compute in {tensor.dtype}"
    if tensor.is_nested or tensor.layout is not torch.strided:
        return f"Brim does not compute with {'nested' if tensor.is_nested else 'sparse'} tensors"
    if not (tensor.is_cpu or tensor.is_cuda or tensor.is_meta):
        return f"Brim does not compute on {tensor.device}"
    return None


def is_handed_over(request: Request, tensors: Sequence[Any], dtype: Any = None) -> bool:
    """Whether it is for torch.einsum to compute. `dtype` is that of the result, once known."""
    causes = [_cause_for_handover(each, request.insists) for each in tensors]
    if dtype is not None and not (dtype.is_floating_point or dtype.is_complex):
        causes.append(f"Brim does not compute in {dtype}")
    for cause in causes:
        if cause:
            _handover.require_freedom(request, cause)
            return True
    return False


def by_pytorch(
    request: Request, equation: str | Network, tensors: Sequence[Any], dtype: Any
) -> Any:
    """With no `dtype`, the types promote by PyTorch's rules."""
    dtype = dtype or reduce(torch.promote_types, {each.dtype for each in tensors})
    read = [each if each.dtype == dtype else each.to(dtype) for each in tensors]
    read = [each.conj() if i in request.conjugate else each for i, each in enumerate(read)]
    return torch.einsum(_network.in_letters(equation), *read)


def narrowed(tensors: tuple[Any, ...], dtype: Any) -> tuple[Any, ...]:
    """Rounds the floating-point operands that are wider than the result, once for both passes."""
    return tuple(
        [
            each.to(dtype)
            if each.dtype != dtype and torch.promote_types(each.dtype, dtype) != dtype
            else each
            for each in tensors
        ]
    )


def _as_tensor(value: Any, is_out: bool) -> Any:
    """A gradient needs an operand as it was at the call, so `out` and guests are copied."""
    if isinstance(value, torch.Tensor):
        return value.clone() if is_out else value
    array, library = _arrays.adopt(value)
    if not library.is_guest or _arrays.has_own_meaning(value):
        raise TypeError(
            f"a tensor and a {type(value).__name__} cannot be mixed in one call; convert them to "
            "one kind"
        )
    return LIBRARY.adopt_guest(library.for_numpy(array))


def read_equation(equation: str, shapes: Iterable[Shape], sums_ellipsis: bool) -> Network:
    """Binding finds the extents that disagree, and names their label as the caller did."""
    known = tuple(map(for_binding, shapes))
    _network.bind(equation, known, sums_ellipsis)
    return _network.parse(equation, tuple(map(len, known)), sums_ellipsis)


def _read_subscripts(request: Request, tensors: tuple[Any, ...]) -> Network:
    subscripts = request.subscripts
    if isinstance(subscripts, Axes):
        return _network.bind_axes(subscripts, *map(shape_of, tensors))
    if isinstance(subscripts, Network):
        return subscripts
    shapes = [
        example_sizes(each)[0] if each.layout is torch.strided else each.shape for each in tensors
    ]
    return read_equation(subscripts, shapes, request.sums_ellipsis)


@lru_cache(maxsize=_network.CACHE_CAPACITY)
def _prepare(
    request: Request, network: Network, forms: tuple[tuple[Shape, Shape], ...], dtype: Any
) -> tuple[Call, Layout]:
    def all_are_dense(fortran: bool) -> bool:
        return all(_layouts.is_dense(shape, strides, fortran) for shape, strides in forms)

    layout = _layouts.for_order(request.order, network, all_are_dense)
    return call_for(request, network, dtype, layout), layout


@lru_cache(maxsize=1024)
def _result_dtype(request: Request, dtypes: tuple[Any, ...], has_out: bool) -> Any:
    dtype = request.result_dtype(list(map(LIBRARY.read_dtype, dtypes)), has_out, LIBRARY)
    if dtype not in TO_TORCH:
        raise TypeError(f"a tensor cannot hold {_dtypes.name(dtype)}")
    return TO_TORCH[dtype]


def permuted(result: Any, layout: Layout) -> Any:
    """Undoes the reordering of `call_for`."""
    return result if layout.is_row_major() else result.permute(layout.inverse())


def _product(
    request: Request, tensors: tuple[Any, ...], alpha: Any, out: Any, is_final: bool
) -> tuple[Any, Any]:
    """alpha times the contraction, and the type of the call's result. One that will be scaled or
    added to is not rounded to 16 bits meanwhile."""
    network = _read_subscripts(request, tensors)
    everything = tensors if out is None else (*tensors, out)
    dtypes, dtype = tuple([each.dtype for each in everything]), None
    if all(each in FROM_TORCH for each in dtypes):
        dtype = _result_dtype(
            Request("", request.dtype, casting=request.casting), dtypes, out is not None
        )
    if is_final and out is None and alpha == 1 and network.only_rearranges():
        keeps_values = dtype in (None, dtypes[0]) and not request.conjugate
        if keeps_values and request.order in (None, "K", "k"):
            return LIBRARY.diagonals(tensors[0], network.inputs[0], network.output), dtypes[0]
    if is_handed_over(request, everything, dtype):
        result = by_pytorch(request, network, tensors, dtype)
        dtype = dtype or result.dtype
        _require_fit(alpha, "alpha", dtype)
        return (result if alpha == 1 else result * alpha).to(dtype), dtype
    assert dtype is not None
    _require_fit(alpha, "alpha", dtype)
    working = dtype if is_final else torch.promote_types(dtype, torch.float32)
    call, layout = _prepare(request, network, tuple(map(example_sizes, tensors)), working)
    return permuted(_autograd.einsum(narrowed(tensors, dtype), alpha, call), layout), dtype


def _require_fit(factor: Any, name: str, dtype: Any) -> None:
    """`alpha` and `beta` never change the type of the result."""
    is_tensor = isinstance(factor, torch.Tensor)
    if is_tensor and factor.numel() != 1:
        raise ValueError(f"{name} has {factor.numel()} elements, but must have one")
    is_complex = factor.is_complex() if is_tensor else isinstance(factor, complex)
    if is_complex and not dtype.is_complex:
        raise ValueError(f"{name} has an imaginary part, but every operand is real")
    is_real = (
        factor.is_floating_point() if is_tensor else isinstance(factor, float | torch.SymFloat)
    )
    if is_real and not (dtype.is_floating_point or dtype.is_complex):
        raise TypeError(f"{name} is not an integer, but must not change a result of {dtype}")


def _read_factor(value: Any) -> Any:
    if isinstance(value, _VARIABLE):
        return value
    number = _request.read_scalar(value)
    return number.real if number.imag == 0 else number


def _scaled(tensor: Any, factor: Any, name: str, dtype: Any) -> Any:
    _require_fit(factor, name, dtype)
    if isinstance(factor, torch.Tensor):
        return tensor * factor.reshape(()).to(tensor.device, tensor.dtype)
    return tensor * factor


def _addend(out: Any, beta: Any, product: Any, dtype: Any) -> Any:
    old = out.to(product.device, product.dtype)
    if isinstance(beta, torch.Tensor):
        # With a beta of 0, nothing in `out` may reach the result. Finite values reach its gradient.
        old = old.where((beta.reshape(()).to(old.device) != 0) | old.isfinite(), 0)
    return _scaled(old, beta, "beta", dtype)


def _may_write_directly(values: tuple[Any, ...], out: Any) -> bool:
    """The operator's result is a new tensor, which a large `out` may leave no room for."""
    tensors = tuple(each for each in values if isinstance(each, torch.Tensor))
    return not (
        _torch_watchers.is_recorded()
        or (_torch_watchers.flop_counters() and isinstance(out, torch.Tensor))
        or _torch_watchers.is_differentiated(tensors)
        or any(type(each) not in PLAIN or not is_readable(each) for each in tensors)
        or any(isinstance(each, torch.SymInt | torch.SymFloat) for each in values)
        or (isinstance(out, torch.Tensor) and not (out.is_floating_point() or out.is_complex()))
    )


def contract(
    request: Request,
    operands: tuple[Any, ...],
    alpha: Any,
    beta: Any,
    out: Any,
    cache: _core.PlanCache,
) -> Any:
    if out is not None and _may_write_directly((*operands, out, alpha, beta), out):
        with torch.profiler.record_function("brim::einsum"):
            factors = _request.read_scalar(alpha), _request.read_scalar(beta)
            return Contraction(request, operands, out).run(cache, *factors)
    if not (out is None or isinstance(out, torch.Tensor)):
        raise RuntimeError(
            f"out is a {type(out).__name__}, but must be a tensor while PyTorch records the call "
            "or an operand requires a gradient"
        )
    tensors = tuple([_as_tensor(each, each is out) for each in operands])
    alpha, beta = _read_factor(alpha), _read_factor(beta)
    scales, adds = isinstance(alpha, _VARIABLE), isinstance(beta, torch.Tensor) or beta != 0
    _request.require_out_for(adds, out)
    result, dtype = _product(request, tensors, 1 if scales else alpha, out, not (scales or adds))
    if scales:
        result = _scaled(result, alpha, "alpha", dtype)
    if out is None:
        return result.to(dtype) if scales else result
    if shape_of(out) != shape_of(result):
        shapes = tuple(shape_of(out)), tuple(shape_of(result))
        raise ValueError("out has shape {}, but the result {}".format(*shapes))
    return out.copy_(result + _addend(out, beta, result, dtype) if adds else result)
