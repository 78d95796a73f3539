"""A call of brim.einsum, tensordot or a plan, made of operators that PyTorch can see."""

from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from typing import Any

import torch

from brim import _arrays, _core, _dtypes, _handover, _layouts, _network, _request
from brim._arrays import Layout, Shape
from brim._contraction import route_unwatched
from brim._libraries import torch_watchers
from brim._libraries.torch_arrays import FROM_TORCH, LIBRARY, PLAIN, TO_TORCH, is_readable
from brim._limits import read_count, read_size
from brim._network import Axes, Network
from brim._request import Request
from brim.torch import _autograd, _factors
from brim.torch._operator import Call, working_dtype
from brim.torch._sizes import example_sizes, for_binding, shape_of

_subclasses: Any = torch._subclasses


def call_for(
    request: Request, network: Network, dtypes: Iterable[Any], dtype: Any, layout: Layout
) -> Call:
    """For operands of `dtypes` that have been `narrowed`. The result's modes come in the order of
    `layout`."""
    _request.precision_code(request.precision)
    _request.tuning_code(request.tuning)
    output = tuple(network.output[mode] for mode in layout)
    is_as_given = isinstance(request.subscripts, str) and layout.is_row_major()
    widest = reduce(torch.promote_types, {dtype if _is_wider(d, dtype) else d for d in dtypes})
    return Call(
        str(request.subscripts) if is_as_given else _network.spell(Network(network.inputs, output)),
        None if widest == dtype else str(dtype).removeprefix("torch."),
        False,
        request.conjugate,
        _network.read_path(request.optimize, len(network.inputs)),
        None if request.device is None else str(request.device),
        request.precision,
        read_size(request.memory_limit, "memory_limit"),
        read_count(request.search_effort, "search_effort"),
        request.tuning,
    )


def cause_for_handover(tensor: Any, insists: bool) -> str | None:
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
    causes = [cause_for_handover(each, bool(request.insists)) for each in tensors]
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


def _is_wider(dtype: Any, than: Any) -> bool:
    return bool(dtype != than and torch.promote_types(dtype, than) != than)


def narrowed(tensors: Sequence[Any], dtype: Any) -> tuple[Any, ...]:
    """The operator only widens, so this rounds the operands that are wider than the result."""
    return tuple([each.to(dtype) if _is_wider(each.dtype, dtype) else each for each in tensors])


def as_tensor(value: Any) -> Any:
    """A NumPy array is copied, since autograd would miss a later write to it."""
    if isinstance(value, torch.Tensor):
        return value
    if isinstance(value, _factors.SYMBOLS):
        dtype = torch.int64 if isinstance(value, torch.SymInt) else torch.float64
        return torch.scalar_tensor(value, dtype=dtype)  # type: ignore[arg-type, unused-ignore]
    array, library = _arrays.adopt(value)
    if not library.is_guest or _arrays.has_own_meaning(value):
        raise TypeError(
            f"a tensor and a {type(value).__name__} cannot be mixed in this call; convert them to "
            "one kind"
        )
    return LIBRARY.adopt_guest(library.for_numpy(array))


def apart_from(out: Any, tensor: Any) -> Any:
    """A gradient needs an operand as it was before `out` was written."""
    own, outs = (each if each._base is None else each._base for each in (tensor, out))
    return tensor.clone() if own is outs else tensor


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
    request: Request,
    network: Network,
    forms: tuple[tuple[Shape, Shape], ...],
    dtypes: tuple[Any, ...],
    dtype: Any,
) -> tuple[Call, Layout]:
    def all_are_dense(fortran: bool) -> bool:
        return all(_layouts.is_dense(shape, strides, fortran) for shape, strides in forms)

    layout = _layouts.for_order(request.order, network, all_are_dense)
    return call_for(request, network, dtypes, dtype, layout), layout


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
    added to keeps the precision of the sums meanwhile."""
    network = _read_subscripts(request, tensors)
    everything = tensors if out is None else (*tensors, out)
    dtypes, dtype = tuple([each.dtype for each in everything]), None
    if all(each in FROM_TORCH for each in dtypes):
        dtype = _result_dtype(
            Request("", request.dtype, casting=request.casting), dtypes, out is not None
        )
    if is_final and out is None and alpha == 1 and network.only_rearranges():
        keeps_values = dtype in (None, dtypes[0]) and not request.conjugate
        if keeps_values and _layouts.allows_view(request.order):
            return LIBRARY.diagonals(tensors[0], network.inputs[0], network.output), dtypes[0]
    if is_handed_over(request, everything, dtype):
        result = by_pytorch(request, network, tensors, dtype)
        dtype = dtype or result.dtype
        return _factors.scaled(result, alpha, "alpha", dtype).to(dtype), dtype
    assert dtype is not None
    _factors.require_fit(alpha, "alpha", dtype)
    working = dtype if is_final else working_dtype(dtype, request.precision)
    tensors = narrowed(tensors, dtype)
    forms, dtypes = tuple(map(example_sizes, tensors)), tuple([each.dtype for each in tensors])
    call, layout = _prepare(request, network, forms, dtypes, working)
    return permuted(_autograd.einsum(tensors, alpha, call), layout), dtype


def contract_by_operators(
    request: Request, operands: tuple[Any, ...], alpha: Any, beta: Any, out: Any
) -> Any:
    if out is not None and not isinstance(out, torch.Tensor):
        target, library = _arrays.adopt_output(out)
        library.require_writable(target)
        total = contract_by_operators(request, operands, alpha, beta, as_tensor(out))
        library.assign(target, total.numpy(force=True))
        return out
    tensors = tuple(map(as_tensor, operands))
    if out is not None:
        tensors = tuple([apart_from(out, each) for each in tensors])
    alpha, beta = _factors.read(alpha), _factors.read(beta)
    scales, adds = (
        isinstance(alpha, _factors.VARIABLES),
        isinstance(beta, torch.Tensor) or beta != 0,
    )
    _request.require_out_for(adds, out)
    result, dtype = _product(request, tensors, 1 if scales else alpha, out, not (scales or adds))
    if scales:
        result = _factors.scaled(result, alpha, "alpha", dtype)
    if out is None:
        return result.to(dtype) if scales else result
    if shape_of(out) != shape_of(result):
        shapes = tuple(shape_of(out)), tuple(shape_of(result))
        raise ValueError("out has shape {}, but the result {}".format(*shapes))
    if not out._has_symbolic_sizes_strides and _layouts.overlaps_itself(*example_sizes(out)):
        raise ValueError(f"out overlaps itself: its strides are {out.stride()}")
    if adds:
        result = result + _factors.scaled(out.to(result.device, result.dtype), beta, "beta", dtype)
    return out.copy_(result)


def contract(
    request: Request,
    operands: tuple[Any, ...],
    alpha: Any,
    beta: Any,
    out: Any,
    cache: _core.PlanCache,
) -> Any:
    """For a call that PyTorch watches, or with a tensor that Brim cannot read in place."""
    if out is None:
        return contract_by_operators(request, operands, alpha, beta, None)
    values = (*operands, out, alpha, beta)
    tensors = tuple([each for each in values if isinstance(each, torch.Tensor)])
    if torch_watchers.is_recorded() or torch_watchers.is_differentiated(tensors):
        if not isinstance(out, torch.Tensor):
            raise RuntimeError(
                f"out is a {type(out).__name__}, but must be a tensor while PyTorch records the "
                "call or an operand requires a gradient"
            )
    elif not torch_watchers.flop_counters() and all(
        type(each) in PLAIN and is_readable(each) for each in tensors
    ):
        # The operator's result is a new tensor, which a large `out` may leave no room for.
        with torch.profiler.record_function("brim::einsum"):
            return route_unwatched(request, operands, alpha, beta, out, cache)
    return contract_by_operators(request, operands, alpha, beta, out)
