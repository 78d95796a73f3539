"""The general route of a call of a program that nothing watches: convert, find its home, and run.

The extension first tries each call as it is, by a recipe that was made here. So whatever is checked
here for arrays that need no conversion must follow from their layouts.
"""

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from brim import _arrays, _core, _dtypes, _network, _scopes
from brim._arrays import NO_GPU, NUMPY, Layout, Library
from brim._dtypes import DType
from brim._program import arrays
from brim._program.arrays import Held, Outline
from brim._program.source import Source, names_of, signature_of


class Recipe(NamedTuple):
    """What the extension needs for the calls with one set of layouts."""

    handle: object
    allocators: tuple[Callable[[], Any] | None, ...]  # None for an output that is given
    current_stream: Callable[[], int] | None
    note_write: Callable[[Any], object] | None
    outlines: tuple[Outline, ...]  # of the inputs and outputs, for explaining a call that is over


class Constants:
    """Those that a program needs. Its reverses share them, and so share any converted copies."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.given = dict(given)
        self.held = {name: arrays.adopt_input(name, value) for name, value in given.items()}
        self._readable: dict[tuple[str, DType], Held] = {}
        for array, library in self.held.values():
            if library.is_guest and library is not NUMPY:  # queued work may still read it
                weakref.finalize(self, library.finish, array).atexit = False

    def readable_as(self, name: str, dtype: DType) -> Held:
        if (name, dtype) not in self._readable:
            array, library = self.held[name]
            with _scopes.Workspace.outside():
                made = Held(library.alias(array), library).readable_as(dtype)
            self._readable.setdefault((name, dtype), made)
        return self._readable[name, dtype]


def _common_home(held: Iterable[Held]) -> tuple[Library, int]:
    listed = list(held)
    return _arrays.common_home([each.array for each in listed], [each.library for each in listed])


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
        self.recipes: dict[bytes | None, Recipe] = {}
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
        device, routed = self.source.device, _scopes.innermost_device()
        if routed is not None and routed.partition(":")[0] == device:
            device = routed
        dtypes = self._dtypes(inputs)[len(inputs) :]
        if (key := (device, *dtypes)) not in self._handles:
            pairs = zip(self.constants.held, dtypes, strict=True)
            readable = {
                name: self.constants.readable_as(name, dtype).array for name, dtype in pairs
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

    def _recipe(self, inputs: Sequence[Held], outs: Sequence[Held | None]) -> Recipe:
        library, gpu, current_stream = self._homes([*inputs, *filter(None, outs)])
        handle = self.handle_for(inputs)
        results = arrays.shapes_of(handle, (each.array for each in inputs))
        allocators: list[Callable[[], Any] | None] = []
        places = [(arrays.outline_of(each), each.library, each.gpu) for each in inputs]
        for name, out, (dtype, shape) in zip(self.outputs, outs, results, strict=True):
            if out is None:
                allocators.append(library.allocator(shape, dtype, Layout(range(len(shape))), gpu))
                places.append((arrays.dense_outline(dtype, shape), library, gpu))
            else:
                arrays.require_fit(name, (out.dtype, tuple(out.array.shape)), (dtype, shape))
                allocators.append(None)
                places.append((arrays.outline_of(out), out.library, out.gpu))
        outlines = tuple(
            arrays.on_host(outline, number) if home.is_on_host(on) else outline
            for number, (outline, home, on) in enumerate(places)
        )
        if len(self.recipes) > _network.CACHE_CAPACITY:
            self.recipes.clear()
        return Recipe(handle, tuple(allocators), current_stream, library.note_write, outlines)

    def _stand_in(self, name: str, out: Held | None) -> Held | None:
        """For an `out` whose layout Brim cannot write."""
        if out is None or out.is_usable():
            return out
        if not _dtypes.is_computed(out.dtype):
            raise TypeError(f"out[{name!r}] holds {out.dtype}, which Brim does not compute in")
        return Held(out.library.copy(out.array, out.dtype), out.library)

    def _call(self, action: Callable[..., Any], values: Sequence[Any], given: Sequence[Any]) -> Any:
        held = list(map(arrays.adopt_input, self.inputs, values))
        outs = [
            None if each is None else arrays.adopt_output(name, each)
            for name, each in zip(self.outputs, given, strict=True)
        ]
        try:
            _common_home([*held, *filter(None, outs)])
            inputs = list(map(Held.readable_as, held, self._dtypes(held)))
            targets = list(map(self._stand_in, self.outputs, outs))
            flat = tuple([None if each is None else each.array for each in (*inputs, *targets)])
            planner = partial(self._recipe, inputs, targets)
            result = action(self.recipes, {}, flat, len(inputs), len(outs), planner)
            if result is None:
                raise TypeError("an array has no memory that Brim can use, even as a copy")
            for out, target in zip(outs, targets, strict=True):
                if out and target and target is not out and action is _core.program_run:
                    out.library.assign(out.array, target.array)
            return result
        finally:
            for array, library in (*held, *filter(None, outs)):
                library.finish(array)

    def run(self, values: Sequence[Any], outs: Sequence[Any]) -> tuple[Any, ...]:
        """Takes a value for each of `inputs`, and an array or None for each of `outputs`."""
        counts = len(values), len(outs)
        results = _core.program_run(self.recipes, {}, (*values, *outs), *counts, None)
        if results is not None:
            return results
        pairs = zip(self._call(_core.program_run, values, outs), outs, strict=True)
        return tuple([result if out is None else out for result, out in pairs])

    def explain(self, values: Sequence[Any], outs: Sequence[Any]) -> str:
        text: str = self._call(_core.program_explain, values, outs)
        return text

    def explain_last(self) -> str | None:
        """None if there has been no call."""
        if (recipe := self.recipes.get(None)) is None:
            return None
        counts = len(self.inputs), len(self.outputs)
        return _core.program_explain({}, {}, recipe.outlines, *counts, lambda: recipe)
