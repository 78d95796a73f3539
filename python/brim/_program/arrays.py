"""A program's arrays: which can be used as they are, and what the others become."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from brim import _arrays, _core, _dtypes
from brim._arrays import NO_GPU, NUMPY, Shape
from brim._dtypes import BFLOAT16, BY_CODE, CODES, DType
from brim._sparse.structure import Structure
from brim._sparse.tensor import assemble, data_in, structure_in


class Held(NamedTuple):
    array: Any  # of a block-sparse tensor, its data
    library: _arrays.Library
    structure: Structure | None = None

    @property
    def whole(self) -> Any:
        return assemble(self.structure, self.array)

    @property
    def dtype(self) -> DType:
        dtype = self.library.dtype(self.array)
        return dtype if dtype.isnative else dtype.newbyteorder("=")

    @property
    def gpu(self) -> int:
        return self.library.gpu(self.array)

    def is_usable(self) -> bool:
        """A program cannot read a lazy conjugate or sign in place."""
        if not (_dtypes.is_computed(self.dtype) and _core.is_usable(self.array)):
            return False
        described = None if self.library is NUMPY else self.library.describe(self.array, False)
        return described is None or not any(described[-2:])

    def readable_as(self, dtype: DType) -> "Held":
        if dtype == self.dtype and self.is_usable():
            return self
        dtype = _dtypes.holding(dtype) if self.library.is_guest else dtype
        return Held(*_arrays.adopt(self.library.convert(self.array, dtype)), self.structure)


def _require_plain(title: str, value: Any) -> None:
    """A stand-in passes, since only PyTorch's operators ever get one."""
    library = _arrays.library_of(value)
    if _arrays.has_own_meaning(value) and (library is None or library.has_elements(value)):
        raise TypeError(f"{title} is a {type(value).__name__}, which a program cannot compute with")


def adopt_input(name: str, value: Any) -> Held:
    _require_plain(f"the input {name!r}", value)
    held = Held(*_arrays.adopt(data_in(value)), structure_in(value))
    if held.dtype not in CODES:
        raise TypeError(f"the input {name!r} holds {held.dtype}, which Brim does not compute in")
    return held


def adopt_output(name: str, value: Any) -> Held:
    _require_plain(f"out[{name!r}]", value)
    held = Held(*_arrays.adopt_output(data_in(value)), structure_in(value))
    held.library.require_writable(held.array)
    return held


def require_fit(name: str, out: tuple[DType, Shape], result: tuple[DType, Shape]) -> None:
    """Takes each one's type and shape. A result may be rounded, as that of a ufunc may."""
    if out[1] != result[1]:
        raise ValueError(f"out[{name!r}] has shape {out[1]}, but the result {result[1]}")
    if not (_dtypes.is_computed(out[0]) and _dtypes.can_cast(result[0], out[0], "same_kind")):
        raise TypeError(
            f"out[{name!r}] holds {_dtypes.name(out[0])}, but the result is "
            f"{_dtypes.name(result[0])}"
        )


def computed_dtypes(dtypes: Iterable[DType]) -> list[DType]:
    """The type that each input is read as. Integers promote with the narrowest of the other
    inputs, so that they widen no statement more than they would widen an einsum."""
    given = list(dtypes)
    reals = [
        each if each == BFLOAT16 else np.finfo(each).dtype
        for each in given
        if _dtypes.is_computed(each)
    ] or [np.dtype(np.float64)]
    size = min(each.itemsize for each in reals)
    least = _dtypes.promote([each for each in reals if each.itemsize == size])
    return [each if _dtypes.is_computed(each) else _dtypes.promote([each, least]) for each in given]


class Outline(NamedTuple):
    """The Description of an array whose elements are never touched."""

    address: int
    code: int
    shape: Shape
    strides: Shape
    gpu: int = NO_GPU
    conjugate: bool = False
    negate: bool = False


_core.describers[Outline] = lambda outline, for_writing: outline


def dense_outline(dtype: DType, shape: Shape) -> Outline:
    """With no address, it counts as being on the device that computes."""
    return Outline(0, CODES[dtype], shape, _arrays.dense_strides(shape))


def outline_of(held: Held) -> Outline:
    array, library, _ = held
    if library is NUMPY:
        strides = tuple([stride // array.itemsize for stride in array.strides])
    else:
        described = library.describe(array, False)
        assert described is not None
        strides = described[3]
    return Outline(0, CODES[held.dtype], tuple(array.shape), strides)


def on_host(outline: Outline, number: int) -> Outline:
    """Only an address can say so. It is made up, and far from that of any other `number`."""
    return outline._replace(address=(number + 16) << 44)


def shapes_of(handle: object, inputs: Iterable[Any]) -> list[tuple[DType, Shape]]:
    """The type and shape of each output."""
    return [(BY_CODE[code], shape) for code, shape in _core.program_shapes(handle, tuple(inputs))]
