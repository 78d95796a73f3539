"""A program apart from its arrays: its text and options, and the names that it reads and writes."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from brim import _core, _request
from brim._request import Precision, Tuning

Names = tuple[str, ...]


class Source(NamedTuple):
    """0 means no limit, or the usual effort."""

    text: str
    outputs: Names  # with none, the last name assigned
    device: str | None = None
    precision: Precision = None
    tuning: Tuning = None
    memory_limit: int = 0
    search_effort: int = 0
    # For each reverse pass in turn: the inputs that get a gradient, and the outputs that have one.
    reversals: tuple[tuple[Names, Names], ...] = ()

    def reversed(self, inputs: Names, outputs: Names) -> "Source":
        return self._replace(reversals=(*self.reversals, (inputs, outputs)))

    def create(self, constants: Mapping[str, Any], device: str | None) -> object:
        """The library's program. The constants must be usable as they are."""
        handle = _core.program_create(
            self.text,
            self.outputs,
            tuple(constants),
            tuple(constants.values()),
            device,
            _request.precision_code(self.precision),
            _request.tuning_code(self.tuning),
            self.memory_limit,
            self.search_effort,
        )
        for inputs, outputs in self.reversals:
            handle = _core.program_reverse(handle, inputs, outputs)
        return handle


class Tensor(NamedTuple):
    name: str
    # Each one's label and class. The modes of a class have one extent.
    modes: list[tuple[str, int]]
    is_needed: bool


class Signature(NamedTuple):
    handle: object  # of a program with no constants, which is never run
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    needed: Names  # the inputs that an output depends on


@lru_cache(maxsize=256)
def signature_of(source: Source) -> Signature:
    handle = source.create({}, None)
    inputs, outputs = (
        tuple(map(Tensor._make, _core.program_tensors(handle, of_outputs)))
        for of_outputs in (False, True)
    )
    return Signature(handle, inputs, outputs, tuple(each.name for each in inputs if each.is_needed))


def names_of(tensors: tuple[Tensor, ...]) -> Names:
    return tuple([each.name for each in tensors])
