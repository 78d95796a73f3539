"""The general route of a call of a program that nothing watches: convert, find its home, and run.

The extension first tries each call as it is, by a recipe that was made here. So whatever is checked
here for arrays that need no conversion must follow from their layouts.
"""

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from brim import _arrays, _core, _dtypes, _network
from brim._arrays import NO_GPU, NUMPY, Layout, Library, Shape
from brim._dtypes import DType
from brim._program import arrays
from brim._program.arrays import Held
from brim._program.source import Source, names_of, signature_of
from brim._runtime import scopes
from brim._sparse.cache import Recent
from brim._sparse.structure import DENSE, Structure, Target, adopt
from brim._sparse.tensor import assemble, is_among, noting, structure_in


class Recipe(NamedTuple):
    """What the extension needs for the calls with one set of layouts."""

    handle: object
    allocators: tuple[Callable[[], Any] | None, ...]  # None for an output that is given
    current_stream: Callable[[], int] | None
    note_write: Callable[[Any], object] | None
    outlines: tuple[Any, ...]  # of the inputs and outputs, for explaining a call that is over


Recipes = dict[bytes | None, Recipe]


class Constants:
    """Those that a program needs. Its reverses share them, and so share any converted copies."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.given = dict(given)
        self.held = {name: arrays.adopt_input(name, value) for name, value in given.items()}
        self._readable: dict[tuple[str, DType], Held] = {}
        self.is_sparse = any(each.structure for each in self.held.values())
        for array, library, _ in self.held.values():
            if library.is_guest and library is not NUMPY:  # queued work may still read it
                weakref.finalize(self, library.finish, array).atexit = False

    def readable_as(self, name: str, dtype: DType) -> Held:
        if (name, dtype) not in self._readable:
            array, library, structure = self.held[name]
            with scopes.Workspace.outside():
                made = Held(library.alias(array), library, structure).readable_as(dtype)
            self._readable.setdefault((name, dtype), made)
        return self._readable[name, dtype]


def _common_home(held: Iterable[Held]) -> tuple[Library, int]:
    listed = list(held)
    return _arrays.common_home([each.array for each in listed], [each.library for each in listed])


def _allocator(
    library: Library, gpu: int, dtype: DType, shape: Shape, structure: Structure | None
) -> Callable[[], Any]:
    allocate = library.allocator(shape, dtype, Layout(range(len(shape))), gpu)
    return allocate if structure is None else lambda: assemble(structure, allocate())


def _is_number(held: Held) -> bool:
    return held.library is NUMPY and not held.array.shape


# Dynamo can pass a str out of the code that it traces, but no object.
runners_by_token: "weakref.WeakValueDictionary[str, Runner]" = weakref.WeakValueDictionary()


class Runner:
    """A source with its constants. It keeps what it has made for each set of layouts."""

    def __init__(self, source: Source, constants: Constants) -> None:
        self.source, self.constants, self.signature = source, constants, signature_of(source)
        self.inputs = tuple(name for name in self.signature.needed if name not in constants.held)
        self.outputs = names_of(self.signature.outputs)
        self.recipes: Recipes = {}
        self._sparse_recipes = Recent()  # by the structures of a call
        self.token = str(id(self))
        self.recorded: Any = None  # a brim.torch._program_calls.Recorded, once PyTorch has watched
        runners_by_token[self.token] = self
        self._handles: dict[object, object] = {}
        self._reverses: dict[Source, Runner] = {}

    def for_reverse(self, source: Source) -> "Runner":
        """`source` is this runner's, with reversals."""
        if source not in self._reverses:
            self._reverses.setdefault(source, Runner(source, self.constants))
        return self._reverses[source]

    def _dtypes(self, inputs: Sequence[Held]) -> list[DType]:
        """The types that the inputs are read as, and then the constants."""
        return arrays.computed_dtypes(
            each.dtype for each in (*inputs, *self.constants.held.values())
        )

    def handle_for(self, inputs: Sequence[Held]) -> object:
        """There is one for each device that a kind of device can mean, and for each type that
        the inputs can give to integer constants."""
        device, routed = self.source.device, scopes.innermost_device()
        if routed is not None and routed.partition(":")[0] == device:
            device = routed
        dtypes = self._dtypes(inputs)[len(inputs) :]
        if (key := (device, *dtypes)) not in self._handles:
            pairs = zip(self.constants.held, dtypes, strict=True)
            readable = {
                name: self.constants.readable_as(name, dtype).whole for name, dtype in pairs
            }
            self._handles.setdefault(key, self.source.create(readable, device))
        return self._handles[key]

    def _homes(self, given: Sequence[Held]) -> tuple[Library, int, Callable[[], int] | None]:
        """The library and the GPU of new outputs, and what gives the call's stream."""
        constants = list(self.constants.held.values())
        library, _ = _common_home([each for each in given if not _is_number(each)] or constants)
        _, gpu = _common_home([*given, *(each for each in constants if each.library is library)])
        owner, owned = _common_home([*given, *(each for each in constants if each.gpu != NO_GPU)])
        return library, gpu, owner.stream_getter(owned)

    def _structures(
        self, handle: object, inputs: Sequence[Held], targets: Sequence[Target]
    ) -> list[Structure | None]:
        """Those of the outputs."""
        is_sparse = self.constants.is_sparse or any(each.structure for each in inputs)
        found: list[object] = [None] * len(targets)
        if is_sparse and None in targets:
            found = _core.program_blocks(handle, tuple([each.whole for each in inputs]))
        for_each = zip(targets, found, strict=True)
        chosen = [target or (adopt(blocks) if blocks else DENSE) for target, blocks in for_each]
        return [each if isinstance(each, Structure) else None for each in chosen]

    def _recipe(
        self,
        recipes: Recipes,
        inputs: Sequence[Held],
        outs: Sequence[Held | None],
        asked: Sequence[Target],
    ) -> Recipe:
        library, gpu, current_stream = self._homes([*inputs, *filter(None, outs)])
        handle = self.handle_for(inputs)
        results = arrays.shapes_of(handle, (each.whole for each in inputs))
        targets: list[Target] = [
            out.structure or DENSE if out else target or (None if shape else DENSE)
            for out, target, (_, shape) in zip(outs, asked, results, strict=True)
        ]
        structures = self._structures(handle, inputs, targets)
        allocators: list[Callable[[], Any] | None] = []
        places = [(arrays.outline_of(each), each.library, each.gpu) for each in inputs]
        outputs = zip(self.outputs, outs, structures, results, strict=True)
        for name, out, structure, (dtype, shape) in outputs:
            if out is None:
                stored = (structure.size,) if structure else shape
                allocators.append(_allocator(library, gpu, dtype, stored, structure))
                places.append((arrays.dense_outline(dtype, stored), library, gpu))
            else:
                arrays.require_fit(name, (out.dtype, tuple(out.whole.shape)), (dtype, shape))
                allocators.append(None)
                places.append((arrays.outline_of(out), out.library, out.gpu))
        flat = [
            arrays.on_host(outline, number) if home.is_on_host(on) else outline
            for number, (outline, home, on) in enumerate(places)
        ]
        outlines = tuple(map(assemble, [*(each.structure for each in inputs), *structures], flat))
        if len(recipes) > _network.CACHE_CAPACITY:
            recipes.clear()
        note_write = noting(library.note_write) if any(structures) else library.note_write
        return Recipe(handle, tuple(allocators), current_stream, note_write, outlines)

    def _stand_in(self, name: str, out: Held | None) -> Held | None:
        """For an `out` whose layout Brim cannot write."""
        if out is None or out.is_usable():
            return out
        if not _dtypes.is_computed(out.dtype):
            raise TypeError(f"out[{name!r}] holds {out.dtype}, which Brim does not compute in")
        return out._replace(array=out.library.copy(out.array, out.dtype))

    def _call(
        self,
        action: Callable[..., Any],
        recipes: Recipes,
        values: Sequence[Any],
        given: Sequence[Any],
        asked: Sequence[Target],
    ) -> Any:
        held = list(map(arrays.adopt_input, self.inputs, values))
        outs = [
            None if each is None else arrays.adopt_output(name, each)
            for name, each in zip(self.outputs, given, strict=True)
        ]
        try:
            _common_home([*held, *filter(None, outs)])
            inputs = list(map(Held.readable_as, held, self._dtypes(held)))
            written = list(map(self._stand_in, self.outputs, outs))
            flat = tuple([None if each is None else each.whole for each in (*inputs, *written)])
            planner = partial(self._recipe, recipes, inputs, written, asked or [None] * len(outs))
            result = action(recipes, {}, flat, len(inputs), len(outs), planner)
            if result is None:
                raise TypeError("an array has no memory that Brim can use, even as a copy")
            for out, own in zip(outs, written, strict=True):
                if out and own and own is not out and action is _core.program_run:
                    out.library.assign(out.array, own.array)
            return result
        finally:
            for array, library, _ in (*held, *filter(None, outs)):
                library.finish(array)

    def _run(
        self, recipes: Recipes, values: Sequence[Any], outs: Sequence[Any], asked: Sequence[Target]
    ) -> tuple[Any, ...]:
        counts = len(values), len(outs)
        results = _core.program_run(recipes, {}, (*values, *outs), *counts, None)
        if results is not None:
            return results
        pairs = zip(self._call(_core.program_run, recipes, values, outs, asked), outs, strict=True)
        return tuple([result if out is None else out for result, out in pairs])

    def run(
        self, values: Sequence[Any], outs: Sequence[Any], targets: Sequence[Target] = ()
    ) -> tuple[Any, ...]:
        """Takes a value for each of `inputs`, and an array or None for each of `outputs`. If there
        are `targets`, they say what each new output is to be."""
        if not (targets or is_among((*values, *outs))):
            return self._run(self.recipes, values, outs, ())
        key = (*map(structure_in, (*values, *outs)), *targets)
        kept = self._sparse_recipes.get(key)
        results = self._run(recipes := {} if kept is None else kept, values, outs, targets)
        if kept is None:
            structures = {*key, *map(structure_in, results)}
            size = sum(each.host_bytes for each in structures if isinstance(each, Structure))
            self._sparse_recipes.put(key, recipes, size)
        if last := recipes.get(None):  # another thread may have cleared them
            self.recipes[None] = last
        return results

    def explain(self, values: Sequence[Any], outs: Sequence[Any]) -> str:
        recipes = {} if is_among((*values, *outs)) else self.recipes
        text: str = self._call(_core.program_explain, recipes, values, outs, ())
        return text

    def explain_last(self) -> str | None:
        """None if there has been no call."""
        if (recipe := self.recipes.get(None)) is None:
            return None
        counts = len(self.inputs), len(self.outputs)
        return _core.program_explain({}, {}, recipe.outlines, *counts, lambda: recipe)
