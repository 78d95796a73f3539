"""The derivatives of calls with a BlockSparse. Each is made of such calls, so it has its own.

The gradient of symmetric data has the symmetry too, so a step along it keeps a tensor valid.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from brim import _network
from brim._network import Labels, Network
from brim._program.runner import Runner
from brim._program.source import names_of
from brim._request import Request
from brim._sparse import contraction
from brim._sparse.cache import Recent
from brim._sparse.structure import DENSE, Structure, Symmetry, Target, rearrangements, structure_of
from brim._sparse.tensor import assemble, data_in, structure_in
from brim.torch._batches import run_each
from brim.torch._program_autograd import like

Term = tuple[Labels, Any]  # an operand of a contraction, after its labels


def _weighted(data: Any, structure: Structure, weights: NDArray[Any]) -> Any:
    """`weights` has one for each block."""
    factors = torch.tensor(weights, dtype=data.dtype, device=data.device)
    sizes = torch.tensor(structure.sizes, device=data.device)
    return data * factors.repeat_interleave(sizes, output_size=structure.size)


def _as_upstream(structure: Structure | None, gradient: Any) -> Any:
    """The gradient of a whole result, from that of its data. Only stored blocks have one."""
    if structure is None:
        return gradient
    if structure.coefficients is not None:
        gradient = _weighted(gradient, structure, 1 / structure.coefficients.conj())
    return assemble(structure.plain(), gradient)


def _target_for(operand: Any, expanded: tuple[Symmetry, ...]) -> Target:
    structure = structure_in(operand)
    return structure.plain(expanded) if structure else DENSE


def _symmetries_in(operand: Any) -> tuple[Symmetry, ...]:
    structure = structure_in(operand)
    return structure.symmetries if structure else ()


def _for_data(gradient: Any, operand: Any, expanded: tuple[Symmetry, ...]) -> Any:
    """The gradient of an operand's data, from that of the blocks of `_target_for`. That must have
    the operand's other symmetries already."""
    structure = structure_in(operand)
    if structure is None or structure.is_plain:
        return like(data_in(gradient), data_in(operand))
    modes = tuple(range(len(structure.shape)))
    for number, symmetry in enumerate(expanded, 1):
        target, share = structure.plain(expanded[number:]), 1 / math.factorial(len(symmetry[0]))
        images = (
            contraction.contract_to(
                target, Request(Network((modes,), order)), (gradient,), sign * share
            ).data
            for order, sign in rearrangements(len(modes), symmetry)
        )
        gradient = assemble(target, sum(images))
    weights: NDArray[Any] = structure.image_counts()
    if structure.coefficients is not None:
        weights = weights * structure.coefficients.conj()
    return like(_weighted(gradient.data, structure, weights), operand.data)


def _is_inherited(symmetry: Symmetry, labels: Labels, terms: Sequence[Term]) -> bool:
    """Whether a product of `terms` has this symmetry among its `labels`."""
    group = {labels[mode] for mode in symmetry[0]}
    holders = [(own, operand) for own, operand in terms if group.intersection(own)]
    if len(holders) != 1 or len(group) != len(symmetry[0]):
        return False
    own, operand = holders[0]
    modes = tuple(mode for mode, label in enumerate(own) if label in group)
    is_whole = len(modes) == len(group) and group.issubset(own)
    return is_whole and (modes, symmetry[1]) in _symmetries_in(operand)


def _identity(extents: Sequence[int], data: Any) -> Any:
    """It has the type and device of `data`."""
    blocks = np.arange(len(extents)).repeat(2).reshape(-1, 2)
    flat = np.concatenate([np.zeros(0), *(np.eye(n).ravel() for n in extents)])
    values = torch.tensor(flat, dtype=data.dtype, device=data.device)
    return assemble(structure_of([extents, extents], blocks), values)


@dataclass
class Product:
    request: Request
    alpha: complex
    recent: Recent
    target: Target

    def run(self, operands: tuple[Any, ...]) -> tuple[Any, ...]:
        arguments = self.request, operands, self.alpha, 0, None, self.recent, self.target
        return (contraction.run_unwatched(*arguments),)

    def reads(self, needed: Sequence[bool]) -> list[bool]:
        """Which operands the backward pass reads: each only for the gradients of the others."""
        return [sum(needed) > own for own in needed]

    def _gradient(self, number: int, operands: tuple[Any, ...], upstream: Any) -> Any:
        request, operand = self.request, operands[number]
        shapes = tuple(tuple(each.shape) for each in operands)
        network = _network.bind(request.subscripts, shapes, request.sums_ellipsis)
        everything = list(zip(network.inputs, operands, strict=True))
        terms = [(network.output, upstream), *everything[:number], *everything[number + 1 :]]
        flags = [True, *(i in request.conjugate for i in range(len(operands)) if i != number)]
        is_conjugated = number in request.conjugate
        conjugate = tuple(i for i, flag in enumerate(flags) if flag == is_conjugated)

        # A label that the operand repeats needs an identity, and one that it alone has needs ones.
        sections = {label: (n,) for label, n in network.extents(shapes).items()}
        for labels, each in (*everything, terms[0]):
            if structure := structure_in(each):
                sections.update(zip(labels, structure.sections, strict=True))
        output: list[int] = []
        for label in network.inputs[number]:
            if label in output:
                output.append(max(*sections, *output) + 1)
                terms.append(((label, output[-1]), _identity(sections[label], data_in(upstream))))
            else:
                output.append(label)
        for label in set(output).difference(*(labels for labels, _ in terms)):
            terms.append(((label,), data_in(upstream).new_ones(sum(sections[label]))))

        expanded = tuple(
            each for each in _symmetries_in(operand) if not _is_inherited(each, (*output,), terms)
        )
        reverse = request._replace(
            subscripts=Network(tuple(labels for labels, _ in terms), tuple(output)),
            dtype=None,
            order="C",
            casting="safe",
            optimize=False,
            conjugate=conjugate,
        )
        gradient = contraction.contract_to(
            _target_for(operand, expanded),
            reverse,
            tuple(each for _, each in terms),
            self.alpha if is_conjugated else self.alpha.conjugate(),
        )
        return _for_data(gradient, operand, expanded)

    def gradients(
        self, operands: tuple[Any, ...], upstream: Sequence[Any], needed: Sequence[bool]
    ) -> list[Any]:
        return [
            self._gradient(number, operands, upstream[0]) if is_needed else None
            for number, is_needed in enumerate(needed)
        ]

    def tangents(self, operands: tuple[Any, ...], given: Sequence[Any]) -> tuple[Any, ...]:
        terms = (
            apply(self, (*operands[:i], assemble(structure_in(each), tangent), *operands[i + 1 :]))
            for i, (each, tangent) in enumerate(zip(operands, given, strict=True))
            if tangent is not None
        )
        return (sum(data_in(term) for (term,) in terms),)


@dataclass
class ProgramRun:
    runner: Runner
    targets: tuple[Target, ...]

    def run(self, operands: tuple[Any, ...]) -> tuple[Any, ...]:
        return self.runner.run(operands, (None,) * len(self.targets), self.targets)

    def reads(self, needed: Sequence[bool]) -> list[bool]:
        return [True] * len(needed)

    def gradients(
        self, operands: tuple[Any, ...], upstream: Sequence[Any], needed: Sequence[bool]
    ) -> list[Any]:
        forward = self.runner
        values = dict(zip(forward.inputs, operands, strict=True))
        wanted = tuple(name for name, flag in zip(forward.inputs, needed, strict=True) if flag)
        given = {n: g for n, g in zip(forward.outputs, upstream, strict=True) if g is not None}
        reverse = forward.for_reverse(forward.source.reversed(wanted, tuple(given)))
        names = names_of(reverse.signature.inputs)[-len(given) :]
        values.update(zip(names, given.values(), strict=True))
        targets = tuple(_target_for(values[n], _symmetries_in(values[n])) for n in wanted)
        results = apply(ProgramRun(reverse, targets), [values[name] for name in reverse.inputs])
        found = {
            name: _for_data(result, values[name], _symmetries_in(values[name]))
            for name, result in zip(wanted, results, strict=True)
        }
        return [found.get(name) for name in forward.inputs]

    def tangents(self, operands: tuple[Any, ...], given: Sequence[Any]) -> tuple[Any, ...]:
        raise NotImplementedError("a program with a brim.BlockSparse has no forward-mode gradient")


@dataclass(eq=False)
class _Call:
    action: Product | ProgramRun
    inputs: tuple[Structure | None, ...]
    outputs: tuple[Structure | None, ...] = ()  # known once it has run

    def operands(self, data: Iterable[Any]) -> tuple[Any, ...]:
        return tuple(map(assemble, self.inputs, data))


# mypy runs both with and without PyTorch installed.
class BlockSparseCall(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(call: _Call, *data: Any) -> Any:
        pairs = zip(call.inputs, data, strict=True)
        operands = call.operands(x.contiguous() if structure else x for structure, x in pairs)
        results = call.action.run(operands)
        call.outputs = tuple(map(structure_in, results))
        return tuple(map(data_in, results))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.call, *data = inputs
        ctx.set_materialize_grads(False)
        reads = ctx.call.action.reads([each.requires_grad for each in data])
        # What is not read leaves its shape, type and device, and may then change in place.
        pairs = zip(data, reads, strict=True)
        ctx.save_for_backward(
            *(x if is_read else x.new_zeros(()).expand(x.shape) for x, is_read in pairs)
        )
        ctx.save_for_forward(*data)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        call, needed = ctx.call, ctx.needs_input_grad[1:]
        if all(each is None for each in gradients):
            return None, *(None for _ in needed)
        upstream = [
            None if gradient is None else _as_upstream(structure, gradient.contiguous())
            for structure, gradient in zip(call.outputs, gradients, strict=True)
        ]
        return None, *call.action.gradients(call.operands(ctx.saved_tensors), upstream, needed)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        return ctx.call.action.tangents(ctx.call.operands(ctx.saved_tensors), tangents[1:])

    @staticmethod
    def vmap(info: Any, dimensions: Any, call: _Call, *data: Any) -> Any:
        modes, count = dimensions[1:], info.batch_size
        results = run_each(lambda own: _function.apply(call, *own), data, modes, count)
        return tuple(results), (0,) * len(results)


_function: Any = BlockSparseCall


def apply(action: Product | ProgramRun, operands: Sequence[Any]) -> tuple[Any, ...]:
    """The operands hold tensors."""
    call = _Call(action, tuple(map(structure_in, operands)))
    results = _function.apply(call, *map(data_in, operands))
    return tuple(map(assemble, call.outputs, results))
