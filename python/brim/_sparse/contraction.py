"""The route of a contraction with a block-sparse operand or result."""

import array
import sys
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from brim import _arrays, _contraction, _core, _dtypes, _layouts, _request, _tracing
from brim._arrays import Layout, Shape
from brim._contraction import Contraction, Recipe
from brim._program.arrays import dense_outline
from brim._request import Request, read_scalar
from brim._sparse import cache
from brim._sparse.cache import Recent
from brim._sparse.structure import DENSE, Structure, Target, adopt
from brim._sparse.tensor import BlockSparse, assemble, data_in, noting, structure_in

# Under one request and set of structures: for types, libraries and the dense operands' layouts.
_PLANS_FOR_EACH = 64


class SparseContraction(Contraction):
    """Its operands and `out` are the flat data, which converts as a dense array does."""

    def __init__(
        self, request: Request, operands: tuple[Any, ...], out: Any, target: Target
    ) -> None:
        self.structures = tuple(map(structure_in, operands))
        self.result = target if out is None else structure_in(out) or DENSE
        for each in (*operands, out):
            if isinstance(each, BlockSparse):
                each.with_data(each.data)  # refuses data that has been resized in place
            elif _arrays.has_own_meaning(each):
                raise TypeError(f"a BlockSparse and a {type(each).__name__} cannot be in one call")
        super().__init__(request, tuple(map(data_in, operands)), data_in(out))
        self.given_out = out
        if not _dtypes.is_computed(self.dtype):
            raise TypeError(f"Brim does not compute with a BlockSparse in {self.dtype}")
        if self.result is None and not (self.shape and any(self.structures)):
            self.result = DENSE
        if self.result != DENSE and out is None and _layouts.read_order(request.order) == "F":
            raise ValueError("the blocks of a BlockSparse are row-major, so order cannot be 'F'")
        self._check_sections()

    def _operand_shapes(self) -> tuple[Shape, ...]:
        pairs = zip(self.structures, self.operands, strict=True)
        return tuple([tuple((structure or data).shape) for structure, data in pairs])

    def _out_shape(self) -> Shape:
        return self.result.shape if isinstance(self.result, Structure) else super()._out_shape()

    def _check_sections(self) -> None:
        """The library would name a label that the caller of tensordot never wrote."""
        terms = (*self.network.inputs, self.network.output)
        first: dict[int, tuple[str, Any]] = {}
        for number, structure in enumerate((*self.structures, self.result)):
            if not isinstance(structure, Structure):
                continue
            title = f"operand {number}" if number < len(self.structures) else "out"
            for mode, (label, own) in enumerate(
                zip(terms[number], structure.sections, strict=True)
            ):
                place = f"mode {mode} of {title}"
                other, theirs = first.setdefault(label, (place, own))
                if own != theirs:
                    raise ValueError(
                        f"the sections{self._naming(label)} disagree: they are {theirs} in "
                        f"{other}, but {own} in {place}"
                    )

    def _naming(self, label: int) -> str:
        subscripts = self.request.subscripts
        is_letter = type(subscripts) is str and 0 <= label <= sys.maxunicode
        return f" of label {chr(label)!r}" if is_letter and chr(label) in str(subscripts) else ""

    def _reached_blocks(self) -> Structure:
        widest = np.dtype(complex)
        outlines = tuple(
            assemble(structure, dense_outline(widest, (structure.size,) if structure else shape))
            for structure, shape in zip(self.structures, self.shapes, strict=True)
        )
        labels = array.array("q", chain(*self.network.inputs, self.network.output))
        return adopt(_core.network_blocks(outlines, labels.tobytes()))

    def _all_are_dense(self, fortran: bool) -> bool:
        return not fortran

    def _allocator(self) -> Callable[[], Any]:
        if self.result == DENSE:
            return super()._allocator()
        self.result = structure = self.result or self._reached_blocks()
        allocate = self.library.allocator((structure.size,), self.dtype, Layout((0,)), self.gpu)
        return lambda: assemble(structure, allocate())

    def _recipe(self) -> Recipe:
        recipe = super()._recipe()
        return recipe._replace(note_write=noting(recipe.note_write))

    def _could_be_view(self) -> bool:
        return False

    def is_handed_over(self) -> bool:
        return False

    def _key(self) -> object:
        return None

    def _ask(self, action: Callable[..., Any], key: object, out: Any, *factors: complex) -> Any:
        operands = tuple(map(assemble, self.structures, self.operands))
        if out is not None and isinstance(self.result, Structure):
            out = assemble(self.result, out)
        return action(key, operands, out, *factors, self._recipe)


def _key(request: Request, operands: tuple[Any, ...], out: Any, target: Target) -> tuple[Any, ...]:
    """It keeps the structures alive, whose addresses are in the plans' fingerprints."""
    return (request, target, structure_in(out), *map(structure_in, operands))


def _keep(plans: _core.PlanCache, key: tuple[Any, ...], result: Target, recent: Recent) -> None:
    structures = {each for each in (*key, result) if isinstance(each, Structure)}
    recent.put(key, plans, plans.host_bytes() + sum(each.host_bytes for each in structures))


def run_unwatched(
    request: Request,
    operands: tuple[Any, ...],
    alpha: Any,
    beta: Any,
    out: Any,
    recent: Recent,
    target: Target,
) -> Any:
    key = _key(request, operands, out, target)
    plans = recent.get(key)
    if plans is None:
        plans = _core.PlanCache(_PLANS_FOR_EACH, {})
    elif (result := plans.run(None, operands, out, alpha, beta, None)) is not None:
        return result
    _request.precision_code(request.precision)
    contraction = SparseContraction(request, operands, out, target)
    count = len(plans)
    result = contraction.run(plans, read_scalar(alpha), read_scalar(beta))
    if len(plans) != count or count == _PLANS_FOR_EACH:
        _keep(plans, key, contraction.result, recent)
    return result


def route(
    request: Request,
    operands: tuple[Any, ...],
    alpha: Any,
    beta: Any,
    out: Any,
    recent: Recent = cache.shared,
    target: Target = None,
) -> Any:
    if "torch" in sys.modules and _contraction.is_for_pytorch(
        tuple(map(data_in, operands)), data_in(out), (alpha, beta)
    ):
        from brim.torch import _sparse_calls

        return _sparse_calls.contract(request, operands, alpha, beta, out, recent, target)
    return run_unwatched(request, operands, alpha, beta, out, recent, target)


def contract_to(target: Target, request: Request, operands: tuple[Any, ...], alpha: Any = 1) -> Any:
    """Gives a new result that is dense, or has these blocks."""
    arguments = (request, operands, alpha, 0, None, cache.shared, target)
    if _tracing.is_under_dynamo():
        return _tracing.between_graphs(route, *arguments)
    return route(*arguments)


def explain(request: Request, operands: tuple[Any, ...], out: Any, recent: Recent) -> str:
    """Leaves the plan in the cache."""
    _request.precision_code(request.precision)
    contraction = SparseContraction(request, operands, out, None)
    plans = _core.PlanCache(_PLANS_FOR_EACH, {})
    text = contraction.explain(plans)
    _keep(plans, _key(request, operands, out, None), contraction.result, recent)
    return text
