"""brim::program: its schema, its kernel, and its rules for fake tensors and batches.

Exported programs store calls of it, so an option may only be added, with a default.
"""

import json
import weakref
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch

from brim import _network, _tracing
from brim._arrays import Shape
from brim._libraries.torch_arrays import LIBRARY, TO_TORCH
from brim._network import EinsumError
from brim._program import arrays
from brim._program.runner import Constants, Runner
from brim._program.source import Names, Signature, Source, signature_of
from brim.torch._batches import run_each
from brim.torch._operator import common_device, registry
from brim.torch._sizes import has_example, hinted, shape_of

_library: Any = torch.library
_fake_settings: Any = torch._subclasses.fake_tensor.fake_tensor_tls

# The overload "staged" is the same operator, for calls that move tensors between devices. Its tag
# keeps them out of the CUDA graphs of compiled code.
_SCHEMA = "(Tensor[] tensors, str text, str options) -> Tensor[]"
_TAGS = [torch.Tag.pt2_compliant_tag]
registry.define(f"program{_SCHEMA}", tags=_TAGS)
registry.define(f"program.staged{_SCHEMA}", tags=[*_TAGS, torch.Tag.cudagraph_unsafe])
OVERLOADS: tuple[Any, Any] = torch.ops.brim.program.default, torch.ops.brim.program.staged


class Call(NamedTuple):
    """The tensors are the inputs and then the constants. Each result is new and row-major."""

    source: Source
    inputs: Names
    constants: Names

    def encode(self) -> tuple[str, str]:
        """The operator's `text` and `options`, which is a JSON object."""
        options = self.source._asdict() | {"inputs": self.inputs, "constants": self.constants}
        del options["text"]
        return self.source.text, json.dumps(options)


def _with_tuples(value: Any) -> Any:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


@lru_cache(maxsize=_network.CACHE_CAPACITY)
def decode(text: str, options: str) -> Call:
    fields = {name: _with_tuples(value) for name, value in json.loads(options).items()}
    inputs, constants = fields.pop("inputs"), fields.pop("constants")
    return Call(Source(text, **fields), inputs, constants)


# A graph makes no promise about its tensors. So they count as constants only while a program
# lives that was given that very memory, and are ordinary inputs otherwise.
live_runners: weakref.WeakValueDictionary[object, Runner] = weakref.WeakValueDictionary()


def live_key(source: Source, names: Names, constants: Sequence[Any]) -> object:
    described = [LIBRARY.describe(each, False) for each in constants]
    return source._replace(reversals=()), names, *described


@lru_cache(maxsize=_network.CACHE_CAPACITY)
def _runner_without_constants(source: Source) -> Runner:
    return Runner(source, Constants({}))


def compute(tensors: Sequence[Any], text: str, options: str) -> list[Any]:
    source, inputs, constants = decode(text, options)
    runner = live_runners.get(live_key(source, constants, tensors[len(inputs) :]))
    if runner is None:
        runner = _runner_without_constants(source)
    elif source.reversals:
        runner = runner.for_reverse(source)
    named = dict(zip(inputs + constants, tensors, strict=True))
    results = runner.run([named[name] for name in runner.inputs], [None] * len(runner.outputs))
    # A reverse pass may need none of the tensors that say where its results belong.
    device = common_device(tensors)
    return [torch.as_tensor(each, device=device) for each in results]


def _kernel(tensors: list[Any], text: str, options: str) -> list[Any]:
    if torch.compiler.is_dynamo_compiling():  # a backward pass that compiled code started
        return _tracing.between_graphs(compute, tensors, text, options)
    return compute(tensors, text, options)


def operator_for(tensors: Sequence[Any], text: str, options: str) -> Any:
    device, named = tensors[0].device, decode(text, options).source.device
    stays = named in (None, "auto", device.type, str(device))
    return OVERLOADS[not (stays and all(each.device == device for each in tensors))]


def call_operator(tensors: Sequence[Any], text: str, options: str) -> list[Any]:
    """A program's constants stay real among fake tensors."""
    before = _fake_settings.allow_non_fake_inputs_override
    _fake_settings.allow_non_fake_inputs_override = True
    try:
        results: list[Any] = operator_for(tensors, text, options)(tensors, text, options)
        return results
    finally:
        _fake_settings.allow_non_fake_inputs_override = before


def _example_shapes(tensors: Sequence[Any]) -> list[Shape]:
    """If an extent depends on data they are all 1, so that they agree."""
    shapes = [shape_of(each) for each in tensors]
    are_known = all(has_example(extent) for shape in shapes for extent in shape)
    return [hinted(shape) if are_known else (1,) * len(shape) for shape in shapes]


def _output_shapes(signature: Signature, named: dict[str, Any]) -> list[list[Any]]:
    """Their extents are the inputs' own, which may be symbols."""
    extents: dict[int, Any] = {}
    check: Any = torch._check
    for name, modes, is_needed in signature.inputs:
        for (_, extent_class), extent in (
            zip(modes, named[name].shape, strict=True) if is_needed else ()
        ):
            check(extents.setdefault(extent_class, extent) == extent)
    return [[extents[extent_class] for _, extent_class in each.modes] for each in signature.outputs]


def _fake(tensors: list[Any], text: str, options: str) -> list[Any]:
    source, inputs, constants = decode(text, options)
    named, signature = dict(zip(inputs + constants, tensors, strict=True)), signature_of(source)
    read = {name: named[name] for name in named if name in signature.needed or name in constants}
    dtypes = arrays.computed_dtypes(map(LIBRARY.dtype, read.values()))
    outlines = map(arrays.dense_outline, dtypes, _example_shapes(list(read.values())))
    by_name = dict(zip(read, outlines, strict=True))
    try:
        results = arrays.shapes_of(signature.handle, map(by_name.get, signature.needed))
    except ValueError as error:
        raise EinsumError(*error.args) from None
    return [
        torch.empty(shape, dtype=TO_TORCH[dtype], device=common_device(tensors))
        for shape, (dtype, _) in zip(_output_shapes(signature, named), results, strict=True)
    ]


def _vmap(info: Any, in_dims: Any, tensors: list[Any], *call: str) -> tuple[list[Any], list[int]]:
    results = run_each(lambda own: call_operator(own, *call), tensors, in_dims[0], info.batch_size)
    return results, [0] * len(results)


for _overload in OVERLOADS:
    registry.impl(_overload, _kernel, "CompositeExplicitAutograd")
    _library.register_fake(_overload, _fake, lib=registry)
    _library.register_vmap(_overload, _vmap, lib=registry)
