"""brim::einsum: its schema, its kernel, and its rules for fake tensors, batches and flops.

Exported programs store calls of it, so an argument may only be added, at the end, with a default.
"""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch.utils.flop_counter import flop_registry, register_flop_formula

from brim import _core, _network, _tracing
from brim._contraction import Contraction
from brim._libraries import torch_watchers
from brim._libraries.torch_arrays import COMPUTED
from brim._network import EinsumError, Network, Steps
from brim._request import Request
from brim.torch._sizes import example_sizes, for_binding, is_one

_C: Any = torch._C
_library: Any = torch.library
registry = _library.Library("brim", "DEF")

registry.define(
    "einsum(Tensor[] operands, Scalar alpha, str equation, str? least_dtype, bool autocasts, "
    "int[] conjugate, int[] order, str? compute_on, str? precision, int memory_limit, "
    "int search_effort, str? tuning) -> Tensor",
    tags=[torch.Tag.pt2_compliant_tag],
)
OPERATOR: Any = torch.ops.brim.einsum.default


class Call(NamedTuple):
    """The arguments after `alpha`. The result is a new row-major tensor. Modes of extent 1
    broadcast, and 0 means no limit or the usual effort."""

    equation: str
    least_dtype: str | None  # a name, since AOTInductor garbles a ScalarType
    autocasts: bool
    conjugate: tuple[int, ...] = ()
    order: tuple[int, ...] = ()
    compute_on: str | None = None
    precision: Any = None
    memory_limit: int = 0
    search_effort: int = 0
    tuning: Any = None

    def dtype(self, of_operands: Iterable[Any]) -> Any:
        """The result's. It follows the operands', so a recorded model can move to another type."""
        dtypes = set(of_operands)
        if self.least_dtype:
            dtypes.add(getattr(torch, self.least_dtype))
        dtype = reduce(torch.promote_types, dtypes)
        if dtype not in COMPUTED:
            raise TypeError(f"brim::einsum does not compute in {dtype}; record the call anew")
        return dtype

    def request(self, dtype: Any, layout: Any = "C") -> Request:
        return Request(
            self.equation,
            dtype,
            layout,
            "unsafe",
            Steps(self.order),
            self.compute_on,
            self.memory_limit or None,
            self.precision,
            self.conjugate,
            self.search_effort or None,
            self.tuning,
        )


def working_dtype(dtype: Any, precision: Any) -> Any:
    """The type of the sums and intermediates of a result of `dtype`."""
    return torch.promote_types(dtype, torch.float64 if precision == "f64" else torch.float32)


def read_call(
    equation: str, least_dtype: str | None, autocasts: bool, conjugate: Any, order: Any, *rest: Any
) -> Call:
    """Lists have no hash, and AOTInductor passes None for an empty one."""
    return Call(equation, least_dtype, autocasts, tuple(conjugate or ()), tuple(order or ()), *rest)


# This cache has no guards, since autograd and tracers have seen a call before it gets here.
cache = _core.PlanCache(_network.CACHE_CAPACITY, {})


def compute(operands: tuple[Any, ...], alpha: complex, call: Call) -> Any:
    result = cache.run(call, operands, None, alpha, 0, None)
    if result is not None:
        return result
    try:
        dtype = call.dtype(each.dtype for each in operands)
        contraction = Contraction(call.request(dtype), operands, None)
    except ValueError as error:
        raise EinsumError(*error.args) from None
    return contraction.run(cache, alpha, 0, call)


def _kernel(operands: list[Any], alpha: complex, *arguments: Any) -> Any:
    if torch.compiler.is_dynamo_compiling():  # a backward pass that compiled code started
        return _tracing.between_graphs(_kernel, operands, alpha, *arguments)
    return compute(tuple(operands), alpha, read_call(*arguments))


registry.impl("einsum", _kernel, "CompositeExplicitAutograd")
# The kernel reads a lazy conjugate or sign in place.
registry.impl("einsum", _library.fallthrough_kernel, "Conjugate")
registry.impl("einsum", _library.fallthrough_kernel, "Negative")


def _require_equal(extent: Any, earlier: Any, mode: int, number: int) -> None:
    check: Any = torch._check
    check(
        extent == earlier,
        lambda: f"mode {mode} of operand {number} has extent {extent}, but its label has {earlier}",
    )


def _extents(network: Network, operands: Sequence[Any]) -> dict[int, Any]:
    extents: dict[int, Any] = {}
    for number, (labels, operand) in enumerate(zip(network.inputs, operands, strict=True)):
        own: dict[int, Any] = {}
        for mode, (label, extent) in enumerate(zip(labels, operand.shape, strict=True)):
            if label in own:
                _require_equal(extent, own[label], mode, number)
            elif label not in extents or is_one(extents[label]):
                extents[label] = extent
            elif not is_one(extent):
                _require_equal(extent, extents[label], mode, number)
            own[label] = extent
    return extents


def common_device(tensors: Sequence[Any]) -> Any:
    """That of a result. Tensors on the CPU join those on any other."""
    devices = {each.device for each in tensors if each.device.type != "cpu"}
    if len(devices) > 1:
        raise EinsumError(f"the tensors are on {sorted(map(str, devices))}; move them to one")
    return devices.pop() if devices else "cpu"


def _fake(operands: list[Any], _alpha: complex, *arguments: Any) -> Any:
    call = read_call(*arguments)
    network = _network.parse(call.equation, tuple(each.ndim for each in operands), True)
    extents = _extents(network, operands)
    device = common_device(operands)
    shape = [extents[label] for label in network.output]
    dtype = call.dtype(each.dtype for each in operands)
    return torch.empty(shape, dtype=dtype, device=device)


_library.register_fake(OPERATOR, _fake, lib=registry)


def _batched(operands: list[Any], modes: Sequence[int | None], alpha: Any, call: Call) -> Any:
    """Each operand has the batch at its entry of `modes`, and the result has it first."""
    ranks = [each.ndim - (mode is not None) for each, mode in zip(operands, modes, strict=True)]
    network = _network.parse(call.equation, tuple(ranks), True)
    batch = min(chain([0], *network.inputs)) - 1
    inputs = tuple(
        labels if mode is None else (*labels[:mode], batch, *labels[mode:])
        for labels, mode in zip(network.inputs, modes, strict=True)
    )
    equation = _network.spell(Network(inputs, (batch, *network.output)))
    return OPERATOR(operands, alpha, *call._replace(equation=equation))


def _vmap(_info: Any, in_dims: Any, operands: list[Any], alpha: Any, *rest: Any) -> tuple[Any, int]:
    return _batched(operands, in_dims[0], alpha, read_call(*rest)), 0


_library.register_vmap(OPERATOR, _vmap, lib=registry)


def _older_vmap(operands: list[Any], alpha: Any, *arguments: Any) -> Any:
    """The batching rule for the vmap behind `jacobian(vectorize=True)` and `is_grads_batched`.
    That vmap does not say its level."""
    removed: Any = torch._remove_batch_dim
    is_batched, level, rest = _C._functorch.is_legacy_batchedtensor, 0, operands
    while any(map(is_batched, rest)):
        level += 1
        rest = [removed(each, level, 0, 0) for each in rest]
    # Asked for a level that it lacks, a tensor grows a mode of the given extent.
    modes = [0 if len(removed(each, level, 0, 0)) else None for each in operands]
    unwrapped = [
        each if mode is None else removed(each, level, 0, 0)
        for each, mode in zip(operands, modes, strict=True)
    ]
    return torch._add_batch_dim(_batched(unwrapped, modes, alpha, read_call(*arguments)), 0, level)


registry.impl("einsum", _older_vmap, "Batched")


@register_flop_formula(torch.ops.brim.einsum, get_raw=True)  # type: ignore[untyped-decorator, unused-ignore]
def _flops(operands: list[Any], _alpha: Any, *arguments: Any, **_: Any) -> Any:
    """As for torch.einsum, only the steps that are matrix products count."""
    call = read_call(*arguments)
    shapes = tuple(for_binding(example_sizes(each)[0]) for each in operands)
    network = _network.bind(call.equation, shapes, True)
    extents, flops = network.extents([each.shape for each in operands]), 0
    for _numbers, step in _network.steps_of(
        network, call.order or _network.search_order(network, shapes, call.search_effort)
    ):
        shared = set(step.inputs[0]) & set(step.inputs[-1])
        summed = {label for label in shared - set(step.output) if not is_one(extents[label])}
        if summed and len(step.inputs) == 2:
            flops += 2 * math.prod(extents[label] for label in (*step.output, *summed))
    return flops


def tell_flop_counters() -> None:
    """A counter copies the formulas when it is made, which may have been before this import."""
    for counter in torch_watchers.flop_counters():
        counter.flop_registry.setdefault(
            torch.ops.brim.einsum, flop_registry[torch.ops.brim.einsum]
        )
