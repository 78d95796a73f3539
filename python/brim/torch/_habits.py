"""The type and the layout that torch.einsum would give a result.

Later code may rely on either. Both follow from the steps that torch.einsum takes: a matrix product
where two operands share a summed label, and else an element-wise product. Asking it, with meta
tensors, would miss autocast, and show up in whatever is watching.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

import torch

from brim import _layouts, _network
from brim._arrays import Layout, Shape, dense_strides
from brim._network import NUMPY_LETTERS, Labels, Network


class Form(NamedTuple):
    """What the result's type and layout depend on in an operand."""

    shape: Shape
    strides: Shape
    dtype: Any
    autocast: Any  # the type that autocast has on its device, or None
    is_cuda: bool

    def lowered(self) -> Any:
        is_lowered = self.autocast and self.dtype.is_floating_point and self.dtype != torch.float64
        return self.autocast if is_lowered else self.dtype

    def dense(self, shape: Sequence[int], layout: Sequence[int] = ()) -> "Form":
        extents = tuple(shape)
        return self._replace(shape=extents, strides=dense_strides(extents, Layout(layout)))


def _aligned(form: Form, labels: Labels, all_labels: Labels) -> Form:
    """With a mode for every label of the equation."""
    extents, strides = dict(zip(labels, form.shape, strict=True)), dict.fromkeys(labels, 0)
    for label, stride in zip(labels, form.strides, strict=True):
        strides[label] += stride
    return form._replace(
        shape=tuple(extents.get(label, 1) for label in all_labels),
        strides=tuple(strides.get(label, 1) for label in all_labels),
    )


def _matrix_product(a: Form, b: Form, shape: list[int], summed: list[int]) -> Form:
    kept = [mode for mode in range(len(shape)) if mode not in summed]
    batch = [mode for mode in kept if a.shape[mode] != 1 and b.shape[mode] != 1]
    rows = [mode for mode in kept if a.shape[mode] != 1 and b.shape[mode] == 1]
    columns = [mode for mode in kept if a.shape[mode] == 1]
    if rows and columns and columns[-1] < rows[0]:
        rows, columns = columns, rows
    extents = [1 if mode in summed else extent for mode, extent in enumerate(shape)]
    dtype = torch.promote_types(a.lowered(), b.lowered())
    return a.dense(extents, [*batch, *rows, *summed, *columns])._replace(dtype=dtype)


def _elementwise_product(a: Form, b: Form, shape: list[int]) -> Form:
    """Its modes are ordered by the first operand that has strides along both of two."""
    result = a._replace(dtype=torch.promote_types(a.dtype, b.dtype))
    if a.shape == b.shape and all(_layouts.is_dense(f.shape, f.strides, False) for f in (a, b)):
        return result.dense(shape)

    def is_slower(x: int, y: int) -> bool | None:
        for form in (a, b):
            own, other = (form.strides[m] * (form.shape[m] == shape[m]) for m in (x, y))
            if own and other and (own != other or shape[x] > shape[y]):
                return own >= other
        return None

    modes = list(reversed(range(len(shape))))  # from the fastest
    for moving in range(1, len(modes)):
        for place in reversed(range(moving)):
            verdict = is_slower(modes[place], modes[moving])
            if verdict is False:
                break
            if verdict:
                modes[place], modes[moving], moving = modes[moving], modes[place], place
    return result.dense(shape, modes[::-1])


def _product(a: Form, b: Form, others: list[Form], output_rank: int) -> Form:
    modes = range(output_rank, len(a.shape))
    ending = [mode for mode in modes if all(each.shape[mode] == 1 for each in others)]
    summed = [mode for mode in ending if a.shape[mode] != 1 and b.shape[mode] != 1]

    def summed_alone(form: Form) -> Form:
        shape = [1 if m in ending and m not in summed else n for m, n in enumerate(form.shape)]
        return form if tuple(shape) == form.shape else form.dense(shape)

    a, b = summed_alone(a), summed_alone(b)
    shape = [other if own == 1 else own for own, other in zip(a.shape, b.shape, strict=True)]
    return _matrix_product(a, b, shape, summed) if summed else _elementwise_product(a, b, shape)


def _path(network: Network, forms: Sequence[Form]) -> Any:
    """The pairs that opt_einsum picks, where PyTorch would ask it."""
    backend: Any = torch.backends.opt_einsum
    if len(forms) < 3 or not (backend.enabled and backend.is_available()):
        return None
    equation, shapes = _network.in_letters(network), [form.shape for form in forms]
    finder = backend.get_opt_einsum()
    path = finder.contract_path(equation, *shapes, shapes=True, optimize=backend.strategy)[0]
    return path if all(len(step) == 2 for step in path) else None


def of_result(network: Network, forms: Sequence[Form]) -> tuple[Any, Layout]:
    """Where PyTorch refuses to mix two types, they promote by its rules."""
    rank = len(network.output)
    all_labels = tuple(dict.fromkeys((*network.output, *sorted(chain(*network.inputs)))))
    if len(all_labels) > len(NUMPY_LETTERS):  # more than torch.einsum takes
        return reduce(torch.promote_types, {each.lowered() for each in forms}), Layout(range(rank))
    # On CUDA autocast applies to einsum as a whole, and on the CPU to its matrix products.
    terms = [
        _aligned(form._replace(dtype=form.lowered()) if form.is_cuda else form, labels, all_labels)
        for form, labels in zip(forms, network.inputs, strict=True)
    ]
    if len(terms) == 1:
        return terms[0].dtype, Layout(range(rank))
    path = _path(network, forms)
    for step in range(len(terms) - 1):
        first, second = sorted(path[step]) if path else (0, 1)
        b, a = terms.pop(second), terms.pop(first)
        terms.insert(len(terms) if path else 0, _product(a, b, terms, rank))
    (result,) = terms
    wide = [mode for mode in range(rank) if result.shape[mode] > 1]
    moved = iter(sorted(wide, key=lambda mode: -result.strides[mode]))
    return result.dtype, Layout(next(moved) if mode in wide else mode for mode in range(rank))
