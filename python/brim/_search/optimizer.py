"""Brim's search in the protocols of opt_einsum and cotengra."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from itertools import chain
from typing import Any

from brim._search.paths import PathInfo, contract_path

Terms = Sequence[Iterable[Hashable]]

# opt_einsum takes any object of another class to be a path.
_Base: Any = import_module("opt_einsum.paths").PathOptimizer if find_spec("opt_einsum") else object


class Optimizer(_Base):  # type: ignore[misc]
    def __init__(self, keywords: dict[str, Any]) -> None:
        self._keywords = keywords

    def _find(
        self, inputs: Terms, output: Iterable[Hashable], extents: Mapping[Any, int]
    ) -> tuple[PathInfo, list[Hashable]]:
        # The order within a set changes from one process to the next, and the result must not.
        *terms, kept = [
            sorted(term, key=repr) if isinstance(term, set | frozenset) else list(term)
            for term in (*inputs, output)
        ]
        numbers = {label: number for number, label in enumerate(dict.fromkeys(chain(*terms)))}
        arguments = [
            each
            for term in terms
            for each in ([extents[label] for label in term], [numbers[label] for label in term])
        ]
        output = [numbers[label] for label in kept]
        _, info = contract_path(*arguments, output, shapes=True, **self._keywords)
        return info, [label for label, number in numbers.items() if number in info.cuts]

    def __call__(
        self,
        inputs: Terms,
        output: Iterable[Hashable],
        size_dict: Mapping[Any, int],
        memory_limit: int | None = None,
    ) -> list[tuple[int, ...]]:
        if memory_limit is None:
            info, cut = self._find(inputs, output, size_dict)
            if not cut:
                return info.path
        raise ValueError(
            "Brim keeps to a memory limit by slicing, which a path alone cannot say; "
            "use brim.einsum, or give cotengra or quimb brim.optimizer(memory_limit=...)"
        )

    def search(
        self, inputs: Terms, output: Iterable[Hashable], size_dict: Mapping[Any, int]
    ) -> Any:
        """A cotengra.ContractionTree."""
        info, cut = self._find(inputs, output, size_dict)
        kind = import_module("cotengra").ContractionTree
        tree = kind.from_path(inputs, output, size_dict, path=info.path)
        for label in cut:
            tree.remove_ind_(label)
        return tree
