"""Turns each way of writing a contraction into integer labels."""

import array
import operator
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, count, islice
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.exceptions import AxisError

from brim import _core
from brim._arrays import Shape
from brim._dtypes import CODES

Labels = tuple[int, ...]

NUMPY_LETTERS = ascii_uppercase + ascii_lowercase
_PRIVATE_CHARACTERS = 0xE000

# Entries in the cache of plans, at 10 KB or more each, and in each cache that leads up to a plan.
CACHE_CAPACITY = 8192


class EinsumError(ValueError, RuntimeError):
    """For faults that NumPy and PyTorch report sometimes as the one, and sometimes as the other."""


class Network(NamedTuple):
    """Once it is bound to shapes, a label has one extent: a mode that broadcasts gets its own."""

    inputs: tuple[Labels, ...]
    output: Labels

    def extents(self, shapes: Sequence[Shape]) -> dict[int, int]:
        return dict(zip(chain(*self.inputs), chain(*shapes), strict=True))

    def output_shape(self, shapes: Sequence[Shape]) -> Shape:
        return tuple(map(self.extents(shapes).__getitem__, self.output))

    def keeps_order(self) -> bool:
        """Whether each input's labels come in the order that the output has them."""
        position = {label: mode for mode, label in enumerate(self.output)}
        kept = [[position[label] for label in each if label in position] for each in self.inputs]
        return all(modes == sorted(modes) for modes in kept)

    def only_rearranges(self) -> bool:
        return len(self.inputs) == 1 and set(self.inputs[0]) == set(self.output)


class Axes(NamedTuple):
    """The `axes` of tensordot: a count, or a tuple for each operand."""

    summed: int | tuple[Labels, Labels]


class Steps(NamedTuple):
    """An `optimize` that is already the `order` and `cuts` of brim_plan_options."""

    order: Labels
    cuts: tuple[tuple[int, int], ...] = ()  # each a label and its parts


class _Sublists(str):
    """An equation that the caller wrote in numbers."""


@lru_cache(maxsize=CACHE_CAPACITY)
def bind(
    subscripts: str | Axes | Network, shapes: tuple[Shape, ...], sums_ellipsis: bool = False
) -> Network:
    if isinstance(subscripts, str):
        return _read_equation(subscripts, shapes, sums_ellipsis)
    return subscripts if isinstance(subscripts, Network) else bind_axes(subscripts, *shapes)


@lru_cache(maxsize=CACHE_CAPACITY)
def parse(equation: str, ranks: tuple[int, ...], sums_ellipsis: bool = False) -> Network:
    """Holds for any extents, since a mode that broadcasts keeps its label."""
    return _read_equation(equation, tuple((1,) * rank for rank in ranks), sums_ellipsis)


def _read_equation(equation: str, shapes: tuple[Shape, ...], sums_ellipsis: bool) -> Network:
    try:
        labels = iter(array.array("q", _core.einsum_labels(equation, shapes, sums_ellipsis)))
    except ValueError as error:
        if isinstance(equation, _Sublists) and hasattr(error, "reason"):
            _reword_in_numbers(error)
        raise
    inputs = tuple([tuple(islice(labels, len(shape))) for shape in shapes])
    return Network(inputs, tuple(labels))


def _reword_in_numbers(error: Any) -> None:
    """The caller never saw the equation, or the letters that stand for their labels in it."""
    error.position = None
    if error.label is not None:
        error.label = _number(chr(error.label))
    error.args = (error.reason.format(label=f"label {error.label}"),)


def spell(network: Network) -> str:
    """An explicit equation. Labels that were letters stay, so that messages name them."""
    labels = dict.fromkeys(chain(*network.inputs))
    kept = {each: chr(each) for each in labels if 0 <= each < 0x110000 and chr(each).isalpha()}
    taken = set(kept.values())
    spare = (letter for letter in map(_letter, count()) if letter not in taken)
    letters = {label: kept.get(label) or next(spare) for label in labels}
    *inputs, output = (
        "".join(map(letters.__getitem__, t)) for t in (*network.inputs, network.output)
    )
    return f"{','.join(inputs)}->{output}"


def in_letters(subscripts: str | Axes | Network) -> str:
    """An equation in the 52 labels that other libraries take."""
    assert not isinstance(subscripts, Axes)
    equation = subscripts if isinstance(subscripts, str) else spell(subscripts)
    if equation.isascii():
        return str(equation)
    labels = sorted({each for each in equation if each.isalpha() or not each.isascii()})
    if len(labels) > len(NUMPY_LETTERS):
        raise TypeError(
            f"Brim does not compute with these operands, and their own library takes "
            f"{len(NUMPY_LETTERS)} labels, not {len(labels)}"
        )
    return equation.translate(dict(zip(map(ord, labels), NUMPY_LETTERS, strict=False)))


def distinct_axes(axes: Iterable[int], rank: int) -> Labels:
    given = [operator.index(axis) for axis in axes]
    for axis in given:
        if not -rank <= axis < rank:
            raise AxisError(axis, rank)
    found = tuple(axis % rank for axis in given)
    if len(set(found)) != len(found):
        raise ValueError(f"an axis is repeated in {given}")
    return found


def bind_axes(axes: Axes, a: Shape, b: Shape) -> Network:
    if isinstance(axes.summed, int):
        if axes.summed < 0:
            raise ValueError(f"axes is {axes.summed}, but a count cannot be negative")
        axes = Axes((tuple(range(-axes.summed, 0)), tuple(range(axes.summed))))
    assert isinstance(axes.summed, tuple)
    of_a, of_b = distinct_axes(axes.summed[0], len(a)), distinct_axes(axes.summed[1], len(b))
    if len(of_a) != len(of_b):
        raise ValueError(f"{len(of_a)} axes of a cannot be summed against {len(of_b)} of b")
    labels = list(range(len(a), len(a) + len(b)))
    for i, j in zip(of_a, of_b, strict=True):
        if a[i] != b[j]:
            raise ValueError(f"axis {i} of a has extent {a[i]}, but axis {j} of b has {b[j]}")
        labels[j] = i
    kept = tuple(label for label in (*range(len(a)), *labels) if label not in of_a)
    return Network((tuple(range(len(a))), tuple(labels)), kept)


def _letter(label: Any) -> str:
    """Letters that sort as the numbers do."""
    if label is Ellipsis:
        return "..."
    number = operator.index(label)
    if not 0 <= number < 1 << 20:
        raise ValueError(f"the label {number} is not from 0 to {(1 << 20) - 1}")
    return (
        NUMPY_LETTERS[number] if number < len(NUMPY_LETTERS) else chr(_PRIVATE_CHARACTERS + number)
    )


def _number(letter: str) -> int:
    return NUMPY_LETTERS.index(letter) if letter.isascii() else ord(letter) - _PRIVATE_CHARACTERS


def label_as_written(equation: str, label: int) -> str | int:
    """A mode of "..." has no name, and keeps its negative number."""
    if label < 0:
        return label
    return _number(chr(label)) if isinstance(equation, _Sublists) else chr(label)


def read_label(written: Any) -> int:
    if isinstance(written, str) and len(written) == 1:
        return ord(written)
    if isinstance(written, str) or not isinstance(written, SupportsIndex):
        raise TypeError(f"{written!r} is no label: one is a letter, or an integer of a sublist")
    return operator.index(written) if operator.index(written) < 0 else ord(_letter(written))


def _term(labels: Any) -> str:
    try:
        return "".join(map(_letter, labels))
    except TypeError:
        raise TypeError(
            "einsum takes an equation first, or else each operand and a list of its integer labels"
        ) from None


def require_operands(operands: tuple[Any, ...]) -> None:
    if not operands:
        raise ValueError("einsum needs subscripts and at least one operand")


def split_arguments(first: Any, rest: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """The equation and operands of einsum's arguments, which may be in the sublist form."""
    require_operands(rest)
    if isinstance(first, str | bytes):
        return first if isinstance(first, str) else first.decode(), rest
    arguments = (first, *rest)
    equation = ",".join(map(_term, arguments[1::2]))
    if len(arguments) % 2:
        equation += "->" + _term(arguments[-1])
    return _Sublists(equation), arguments[:-1:2]


def read_path(optimize: Any, input_count: int) -> Labels:
    """The order that `optimize` spells out, as brim_plan_options has it, or () for a search."""
    if optimize is None or isinstance(optimize, bool):
        return ()
    if isinstance(optimize, Steps):
        return optimize.order
    name, *steps = optimize if isinstance(optimize, list | tuple) and optimize else [optimize]
    if isinstance(name, list | tuple):  # as opt_einsum has it
        name, steps = "einsum_path", optimize
    # NumPy looks at a method's name only when there is an order to find.
    if name in ("greedy", "optimal") or (
        isinstance(name, str) and name != "einsum_path" and input_count < 3
    ):
        return ()
    if name != "einsum_path":
        raise TypeError(f"optimize is {optimize!r}, not a bool, 'greedy', 'optimal' or a path")
    live, order = list(range(input_count)), []
    for number, step in enumerate(steps):
        positions = sorted(distinct_axes(step, len(live)), reverse=True)
        order += [live.pop(position) for position in positions]
        live.append(input_count + number)
    if len(live) != 1:
        raise EinsumError(f"the path in optimize leaves {len(live)} operands, not one")
    return tuple(order) if all(len(step) == 2 for step in steps) else ()


def as_pairs(order: Labels) -> list[tuple[int, ...]]:
    """An order as a path of opt_einsum's, in which each step's result goes to the end."""
    count = len(order) // 2 + 1
    live, path = list(range(count)), []
    for number, step in enumerate(zip(order[::2], order[1::2], strict=True), count):
        path.append(tuple(sorted(bisect_left(live, operand) for operand in step)))
        for position in reversed(path[-1]):
            del live[position]
        live.append(number)
    return path or [(0,)]


def pack_cuts(optimize: Any) -> bytes:
    cuts = optimize.cuts if isinstance(optimize, Steps) else ()
    return array.array("q", chain(*cuts)).tobytes()


def search_path(
    network: Network,
    shapes: tuple[Shape, ...],
    optimize: Any = None,
    type_code: int = CODES[np.dtype(np.float64)],
    device: str | None = None,
    memory_limit: int = 0,
    search_effort: int = 0,
) -> tuple[Steps, list[float]]:
    """The order and cuts that a plan would take for a bound network, by default of float64. Then
    their flops, multiply-adds and peak bytes."""
    terms, extents = (*network.inputs, network.output), network.extents(shapes)
    order, cuts, *figures = _core.network_path(
        array.array("i", map(len, terms)).tobytes(),
        array.array("q", chain(*terms)).tobytes(),
        array.array("q", (extents[label] for label in chain(*terms))).tobytes(),
        type_code,
        array.array("i", read_path(optimize, len(shapes))).tobytes() or None,
        pack_cuts(optimize),
        device,
        memory_limit,
        search_effort,
    )
    numbers = array.array("q", cuts)
    pairs = tuple(zip(numbers[::2], numbers[1::2], strict=True))
    return Steps(tuple(array.array("i", order)), pairs), figures


def search_order(network: Network, shapes: tuple[Shape, ...], search_effort: int = 0) -> Labels:
    return search_path(network, shapes, search_effort=search_effort)[0].order


def steps_of(network: Network, order: Labels) -> Iterator[tuple[Labels, Network]]:
    """The operands' numbers and the labels of each step. A result is numbered as in `order`."""
    terms = list(network.inputs)
    uses = Counter(chain(network.output, *terms))
    steps = [order[start : start + 2] for start in range(0, len(order), 2)] or [(0,)]
    for number, step in enumerate(steps, 1):
        inputs = tuple(terms[i] for i in step)
        uses.subtract(chain(*inputs))
        kept = tuple(label for label in dict.fromkeys(chain(*inputs)) if uses[label])
        uses.update(kept)
        terms.append(network.output if number == len(steps) else kept)
        yield step, Network(inputs, terms[-1])
