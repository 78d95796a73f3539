"""Reads a caller's sections, blocks, coefficients and symmetries."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brim._sparse.structure import Structure, Symmetry, structure_of

Groups = Sequence[int] | Sequence[Sequence[int]]


class Blocks(Sequence[tuple[int, ...]]):
    """The blocks' coordinates. It acts as a list of tuples, and as an array that is read-only."""

    def __init__(self, structure: Structure) -> None:
        self._structure = structure

    def __len__(self) -> int:
        return len(self._structure.coordinates)

    def __getitem__(self, index: Any) -> Any:
        rows = self._structure.coordinates
        if isinstance(index, slice):
            return list(map(tuple, rows[index].tolist()))
        return tuple(rows[operator.index(index)].tolist())

    def __iter__(self) -> Iterator[tuple[int, ...]]:
        return map(tuple, self._structure.coordinates.tolist())

    def __contains__(self, block: object) -> bool:
        return self._structure.number_of(block) >= 0

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return (np.array if copy else np.asarray)(self._structure.coordinates, dtype)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Blocks | list | tuple):
            return NotImplemented
        if len(self) != len(other):
            return False
        return not len(self) or np.array_equal(self._structure.coordinates, _as_array(other))

    def __repr__(self) -> str:
        return repr(self[:]) if len(self) <= 1000 else f"{self[:3]!r}"[:-1] + ", ...]"


def _as_array(given: Any) -> NDArray[Any]:
    """Rows of unequal lengths give an array of rank 0."""
    try:
        return np.asarray(given)
    except ValueError:
        return np.array(None)


def _integer(value: Any) -> int:
    if isinstance(value, bool):
        raise TypeError
    return operator.index(value)


def read_integers(given: Any, title: str, wanted: str) -> tuple[int, ...]:
    if isinstance(given, Mapping):  # whose keys may well be integers
        raise TypeError(f"{title} is the dict {given!r}, but must list {wanted}")
    try:
        found = tuple(map(_integer, given))
    except TypeError:
        raise TypeError(f"{title} is {given!r}, but must list {wanted} as integers") from None
    if any(abs(each) >> 63 for each in found):
        raise ValueError(f"{title} is {given!r}, which is out of range")
    return found


def read_sections(given: Any) -> list[tuple[int, ...]]:
    if not isinstance(given, Iterable):
        raise TypeError(f"sections is {given!r}, but must have a list of extents for each mode")
    found = [
        read_integers(each, f"mode {mode} of sections", "its sections' extents")
        for mode, each in enumerate(given)
    ]
    for mode, extents in enumerate(found):
        if min(extents, default=0) < 0:
            raise ValueError(f"mode {mode} has a section of extent {min(extents)}")
    return found


def read_blocks(given: Any, sections: Sequence[Sequence[int]]) -> NDArray[np.int32]:
    if not isinstance(given, Iterable):
        raise TypeError(f"blocks is {given!r}, but must have each block's section numbers")
    given = given if hasattr(given, "__array__") else list(given)
    rows, rank = _as_array(given), len(sections)
    if rows.ndim != 2 or rows.shape[1] != rank or rows.dtype.kind not in "iu":
        listed = []
        for number, block in enumerate(given.tolist() if hasattr(given, "tolist") else given):
            listed.append(read_integers(block, f"block {number}", "its section numbers"))
            if len(block) != rank:
                raise ValueError(f"block {number} is {listed[-1]}, but the tensor has {rank} modes")
        rows = np.array(listed, np.int64).reshape(len(listed), rank)
    outside = (rows < 0) | (rows >= np.array(list(map(len, sections)), np.int64))
    if outside.any():
        number, mode = np.argwhere(outside)[0]
        raise ValueError(
            f"block {number} is {tuple(rows[number].tolist())}, which is out of range: mode {mode} "
            f"has {len(sections[mode])} sections"
        )
    return rows.astype(np.int32, copy=False)


def read_coefficients(given: Any, count: int) -> NDArray[Any] | None:
    if given is None:
        return None
    values = _as_array(given)
    if values.dtype.kind not in "iufc":
        raise TypeError("coefficients must be a list of numbers, with one for each block")
    if values.shape != (count,):
        raise ValueError(f"coefficients has shape {values.shape}, but there are {count} blocks")
    return values


def _read_groups(given: Groups, name: str, rank: int) -> Iterator[tuple[int, ...]]:
    if not isinstance(given, Iterable):
        raise TypeError(f"{name} is {given!r}, but must be a group of modes, or a list of groups")
    groups: list[Any] = list(given)
    for group in groups if all(isinstance(each, Iterable) for each in groups) else [groups]:
        modes = read_integers(group, f"a group of {name}", "modes")
        if len(modes) < 2 or not all(-rank <= mode < rank for mode in modes):
            raise ValueError(
                f"{name} has the group {modes}, but a group is two or more of the {rank} modes"
            )
        yield tuple(sorted(mode % rank for mode in modes))


def read_symmetries(
    symmetric: Groups, antisymmetric: Groups, sections: Sequence[Sequence[int]]
) -> list[Symmetry]:
    rank = len(sections)
    found = [(modes, 1) for modes in _read_groups(symmetric, "symmetric", rank)]
    found += [(modes, -1) for modes in _read_groups(antisymmetric, "antisymmetric", rank)]
    seen = set()
    for modes, _ in found:
        for mode in modes:
            if mode in seen:
                raise ValueError(f"mode {mode} is named twice in the symmetries")
            if sections[mode] != sections[modes[0]]:
                raise ValueError(
                    f"modes {modes[0]} and {mode} have a symmetry, but their sections differ: "
                    f"{sections[modes[0]]} and {sections[mode]}"
                )
            seen.add(mode)
    return found


def read_structure(
    sections: Any, blocks: Any, coefficients: Any, symmetric: Groups, antisymmetric: Groups
) -> Structure:
    extents = read_sections(sections)
    rows = read_blocks(blocks, extents)
    symmetries = read_symmetries(symmetric, antisymmetric, extents)
    return structure_of(extents, rows, read_coefficients(coefficients, len(rows)), symmetries)
