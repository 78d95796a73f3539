"""brim.BlockSparse."""

import numbers
import operator
from collections.abc import Callable, Mapping, Sequence
from string import ascii_letters
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from brim import _arrays, _core, _dtypes
from brim._arrays import Shape
from brim._network import Network
from brim._request import Request
from brim._sparse import arguments, charges, converters, gathering
from brim._sparse.arguments import Blocks, Groups
from brim._sparse.charges import Charge, Sectors
from brim._sparse.structure import DENSE, Modes, Sections, Structure, Target, union


def _read_data(given: Any, structure: Structure) -> Any:
    library = _arrays.library_of(given)
    if library is None and isinstance(given, list | tuple):
        given, library = _arrays.adopt(given)
    if library is None or _arrays.has_own_meaning(given):
        raise TypeError(
            f"data is a {type(given).__name__}, but must be a plain NumPy, PyTorch or CuPy array, "
            "or a brim.Buffer"
        )
    shape, dtype = tuple(given.shape), library.dtype(given)
    if len(shape) != 1:
        raise ValueError(f"data has shape {shape}, but must be flat, with the blocks end to end")
    if shape[0] != structure.size:
        cut = structure.offsets[1:].searchsorted(shape[0], "right")
        block = structure.coordinates[cut : cut + 1].tolist()
        raise ValueError(
            f"data has {shape[0]} elements, but the {len(structure.coordinates)} blocks have "
            f"{structure.size}"
            + (f": it ends before block {cut}, {tuple(block[0])}, does" if block else "")
        )
    if not library.is_contiguous(given, False):
        raise ValueError("data has gaps between its elements or runs backwards; give a copy of it")
    if not _dtypes.is_computed(dtype if dtype.isnative else dtype.newbyteorder("=")):
        raise TypeError(f"data holds {dtype}, but must be floating-point or complex")
    if structure.is_complex and dtype.kind != "c":
        raise TypeError(f"the coefficients are complex, but data holds {_dtypes.name(dtype)}")
    return given


def _is_number(value: Any) -> bool:
    if isinstance(value, numbers.Number):
        return True
    return _arrays.library_of(value) is not None and tuple(value.shape) == ()


class BlockSparse:
    """A tensor that stores some dense blocks, and is zero elsewhere.

    `data` is one flat array, with the blocks row-major and end to end. It is not copied. `sections`
    lists each mode's section extents, and `blocks` each block's section numbers. The tensor holds
    each block's stored elements times its entry of `coefficients`. `symmetric` and `antisymmetric`
    are groups of modes, along which only blocks whose section numbers do not fall are stored.
    """

    __slots__ = ("__weakref__", "_data", "_structure")
    __array_ufunc__ = None  # so that a NumPy scalar times this one comes to __rmul__

    def __init__(
        self,
        data: Any,
        sections: Sequence[Sequence[int]],
        blocks: Any,
        *,
        coefficients: Any = None,
        symmetric: Groups = (),
        antisymmetric: Groups = (),
    ) -> None:
        self._structure = arguments.read_structure(
            sections, blocks, coefficients, symmetric, antisymmetric
        )
        self._data = _read_data(data, self._structure)

    @classmethod
    def _checked(cls, structure: Structure, data: Any) -> Self:
        made = cls.__new__(cls)
        made._structure, made._data = structure, _read_data(data, structure)
        return made

    @classmethod
    def from_dense(
        cls,
        array: Any,
        sections: Sequence[Sequence[int]],
        blocks: Any = None,
        *,
        symmetric: Groups = (),
        antisymmetric: Groups = (),
        tolerance: float = 0.0,
    ) -> Self:
        """Copies these blocks, or by default those with an element larger than `tolerance`.

        It refuses to drop such an element, or to miss a symmetry by more than that.
        """
        array = gathering.as_computed(array)
        structure = gathering.structure_within(
            array, sections, blocks, symmetric, antisymmetric, tolerance
        )
        return cls._checked(structure, _copy_to(structure, array).data)

    @classmethod
    def from_blocks(
        cls,
        blocks: Mapping[Any, Any],
        sections: Sequence[Sequence[int]] | None = None,
        *,
        symmetric: Groups = (),
        antisymmetric: Groups = (),
    ) -> Self:
        """Copies a dict from section numbers to arrays, whose shapes can stand for `sections`."""
        return cls._checked(*gathering.join(blocks, sections, symmetric, antisymmetric))

    @classmethod
    def from_charges(
        cls,
        sectors: Sequence[Sectors],
        signs: str | Sequence[int],
        *,
        total: Charge = 0,
        modulus: Charge = 0,
        fill: Callable[[int], Any] = np.zeros,
        symmetric: Groups = (),
        antisymmetric: Groups = (),
    ) -> Self:
        """Has every block whose charges, each times its mode's sign, add up to `total`.

        `sectors` has a dict for each mode, from a section's charge to its extent. A charge is an
        integer or a tuple of them. `modulus` is n for Z_n and 0 for U(1), for all components or
        for each. `fill` is called with the length of `data`, and makes it.
        """
        structure = charges.structure_for(sectors, signs, total, modulus, symmetric, antisymmetric)
        return cls._checked(structure, fill(structure.size))

    @classmethod
    def from_tenpy(cls, array: Any) -> Self:
        """Copies a `tenpy.linalg.np_conserved.Array`. Each block of a leg is a section."""
        return cls._checked(*converters.from_tenpy(array))

    @classmethod
    def from_symmray(cls, array: Any, indices: Sequence[Any] | None = None) -> Self:
        """Copies a symmray array. The charges of its `indices`, or of these, are the sections.

        A fermionic array's lazy signs become coefficients.
        """
        return cls._checked(*converters.from_symmray(array, indices))

    @property
    def data(self) -> Any:
        """The stored elements, as one flat array. Another of its length may be assigned."""
        return self._data

    @data.setter
    def data(self, data: Any) -> None:
        self._data = _read_data(data, self._structure)

    @property
    def sections(self) -> Sections:
        """For each mode, the extents of its sections."""
        return self._structure.sections

    @property
    def blocks(self) -> Blocks:
        """The section numbers of each stored block, in the order of `data`."""
        return Blocks(self._structure)

    @property
    def coefficients(self) -> NDArray[Any] | None:
        """The factor of each block, or None if all are 1."""
        return self._structure.coefficients

    @property
    def symmetric(self) -> tuple[Modes, ...]:
        """The groups of modes whose exchange leaves the tensor as it is."""
        return tuple(modes for modes, sign in self._structure.symmetries if sign > 0)

    @property
    def antisymmetric(self) -> tuple[Modes, ...]:
        """The groups of modes whose exchange changes its sign."""
        return tuple(modes for modes, sign in self._structure.symmetries if sign < 0)

    @property
    def shape(self) -> Shape:
        """That of the dense tensor that it stands for."""
        return self._structure.shape

    @property
    def ndim(self) -> int:
        """The number of modes."""
        return len(self._structure.shape)

    @property
    def dtype(self) -> Any:
        """That of `data`."""
        return self._data.dtype

    def with_data(self, data: Any) -> Self:
        """A tensor with the same blocks and other data, in a time that is the same for any size."""
        return self._checked(self._structure, data)

    def copy(self) -> Self:
        """A tensor with the same blocks, and a copy of the data."""
        data = self._data
        return self.with_data(data.clone() if hasattr(data, "clone") else data.copy())

    def conj(self) -> Self:
        """The complex conjugate. It shares the data where their library's `conj` does."""
        return self._checked(self._structure.conjugate(), self._data.conj())

    def block(self, coordinates: Sequence[int]) -> Any:
        """A view of the elements that are stored for one block, without its coefficient."""
        number = self._structure.number_of(coordinates)
        if number < 0:
            raise KeyError(f"the tensor stores no block {coordinates!r}")
        start, end = self._structure.offsets[number : number + 2].tolist()
        return self._data[start:end].reshape(self._structure.block_shape(coordinates))

    def to_blocks(self) -> dict[tuple[int, ...], Any]:
        """What `block` gives, for each one that is stored."""
        ends, shape_of = self._structure.offsets.tolist(), self._structure.block_shape
        return {
            block: self._data[start:end].reshape(shape_of(block))
            for block, start, end in zip(self.blocks, ends, ends[1:], strict=False)
        }

    def to_dense(self) -> Any:
        """A new array of the kind of `data`, with coefficients and symmetries applied."""
        return _copy_to(DENSE, self)

    def _expanded(self) -> "BlockSparse":
        """With every block stored as the tensor holds it."""
        structure = self._structure.plain(self._structure.symmetries)
        return self if structure is self._structure else _copy_to(structure, self)

    def to_tenpy(
        self, legs: Sequence[Any], qtotal: Any = None, labels: Sequence[str | None] | None = None
    ) -> Any:
        """A copy with these `LegCharge`s. By default the blocks decide `qtotal`."""
        return converters.to_tenpy(self._expanded(), legs, qtotal, labels)

    def to_symmray(self, kind: Any, indices: Sequence[Any], **keywords: Any) -> Any:
        """A copy of a class such as `symmray.U1Array`, which also gets the keywords."""
        return converters.to_symmray(self._expanded(), kind, indices, keywords)

    def vdot(self, other: Any) -> Any:
        """The sum of this tensor's conjugate times another, which may be dense."""
        if (shape := tuple(np.shape(other))) != self.shape:
            raise ValueError(f"the tensors have the shapes {self.shape} and {shape}")
        if structure_in(other) is self._structure and self._structure.is_plain:
            return _einsum("i,i", self._data, other.data, conjugate=0)
        labels = ascii_letters[: self.ndim]
        return _einsum(f"{labels},{labels}", self, other, conjugate=0)

    def norm(self) -> Any:
        """The Frobenius norm of the whole tensor."""
        return self.vdot(self).real ** 0.5

    def _combine(self, action: Callable[[Any, Any], Any], other: Any) -> Any:
        if not isinstance(other, BlockSparse):
            return NotImplemented
        if other._structure is self._structure:
            return self.with_data(action(self._data, other._data))
        both = union(self._structure, other._structure)
        first, second = (x if x._structure is both else _copy_to(both, x) for x in (self, other))
        return self._checked(both, action(first._data, second._data))

    def __add__(self, other: "BlockSparse") -> Any:
        return self._combine(operator.add, other)

    def __sub__(self, other: "BlockSparse") -> Any:
        return self._combine(operator.sub, other)

    def __neg__(self) -> Self:
        return self.with_data(-self._data)

    def __mul__(self, factor: Any) -> Any:
        return self.with_data(self._data * factor) if _is_number(factor) else NotImplemented

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> Any:
        return self.with_data(self._data / divisor) if _is_number(divisor) else NotImplemented

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise TypeError(
            "this call cannot take a brim.BlockSparse, which never becomes dense by itself; give "
            "it to_dense() or data"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return self._checked, (self._structure, self._data)

    def __repr__(self) -> str:
        kinds = {"symmetric": self.symmetric, "antisymmetric": self.antisymmetric}
        notes = [f", {kind} in {group}" for kind, groups in kinds.items() for group in groups]
        notes += [] if self.coefficients is None else [", with coefficients"]
        return (
            f"<brim.BlockSparse of shape {self.shape} and type {self.dtype}: {len(self.blocks)} "
            f"blocks of {self._structure.size} elements in all{''.join(notes)}>"
        )


def _describe(tensor: BlockSparse, for_writing: bool) -> tuple[object, Any]:
    structure, data = tensor._structure, tensor._data
    # PyTorch's lazy conjugate is of the data alone, but Brim's is of the coefficients too.
    if structure.is_complex and hasattr(data, "is_conj") and data.is_conj():
        structure = structure.conjugate()
    return structure.handle, data


_core.describers[BlockSparse] = _describe
# Its plans are not among those of dense calls, so the first try of a call stops at once.
_arrays.guards[BlockSparse] = lambda operands, out: True


def is_among(values: Sequence[Any]) -> bool:
    for each in values:  # noqa: SIM110, since any() is slower
        if isinstance(each, BlockSparse):
            return True
    return False


def structure_in(value: Any) -> Structure | None:
    return value._structure if isinstance(value, BlockSparse) else None


def data_in(value: Any) -> Any:
    """A dense array is its own data."""
    return value._data if isinstance(value, BlockSparse) else value


def assemble(structure: Structure | None, data: Any) -> Any:
    """The reverse of those two. It checks nothing."""
    if structure is None:
        return data
    made = BlockSparse.__new__(BlockSparse)
    made._structure, made._data = structure, data
    return made


def noting(note_write: Callable[[Any], object] | None) -> Callable[[Any], object] | None:
    """A library's `note_write`, for an output that may be block-sparse."""
    return None if note_write is None else lambda out: note_write(data_in(out))


# The modules that compute import this one.


def _einsum(*operands: Any, **keywords: Any) -> Any:
    from brim._einsum import einsum

    return einsum(*operands, **keywords)


def _copy_to(target: Target, source: Any) -> Any:
    from brim._sparse.contraction import contract_to

    modes = tuple(range(len(source.shape)))
    return contract_to(target, Request(Network((modes,), modes)), (source,))
