from collections.abc import Callable
from typing import Any, final

from brim._arrays import Description
from brim._contraction import Recipe

version: str

# For each type of array but NumPy's, a function of (array, for_writing). Entries are never removed.
describers: dict[type, Callable[[Any, bool], Description | None]]

def is_usable(array: object, /) -> bool:
    """Whether the array's memory can be read as it is."""

def output_rank(equation: str, shapes: tuple[tuple[int, ...], ...], /) -> int:
    """Raises ValueError if the equation is malformed, or does not fit the shapes."""

@final
class PlanCache:
    def __new__(cls, capacity: int, /) -> PlanCache: ...
    def __len__(self) -> int: ...
    def run(
        self,
        request: object,
        operands: tuple[Any, ...],
        out: Any,
        alpha: complex,
        beta: complex,
        planner: Callable[[], Recipe] | None,
        /,
    ) -> Any:
        """Contracts by the plan for this request and these layouts, and returns the output.

        It returns None, having written nothing, if an array is not usable, if `out` overlaps an
        operand, or if there is neither a plan nor a planner.
        """

    def explain(
        self,
        request: object,
        operands: tuple[Any, ...],
        out: Any,
        alpha: complex,
        beta: complex,
        planner: Callable[[], Recipe] | None,
        /,
    ) -> Any:
        """As run(), but it returns the plan's explanation."""
