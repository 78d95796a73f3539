"""The tasks of one contraction of one or two arrays: a product for each meeting of their chunks,
and for each chunk of the result a tree of sums, which Dask works through depth first."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise, product
from typing import Any

import dask
import dask.array as da
from dask.array.utils import meta_from_array
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.utils import parse_bytes

from brim._dtypes import DType
from brim._network import Network
from brim._request import Request
from brim.dask import _worker

Span = tuple[int, int]


def _cut(arrays: Sequence[Any], network: Network, itemsize: int) -> dict[int, list[Span]]:
    """Cuts each label wherever an operand does, so that a span lies within one chunk of each."""
    edges: dict[int, set[int]] = {}
    for array, labels in zip(arrays, network.inputs, strict=True):
        for label, chunks in zip(labels, array.chunks, strict=True):
            edges.setdefault(label, {0}).update(accumulate(chunks))
    spans = {label: list(pairwise(sorted(found))) or [(0, 0)] for label, found in edges.items()}

    # A result can have far larger chunks than its operands.
    largest = max(math.prod(array.chunksize) for array in arrays)
    limit = max(parse_bytes(dask.config.get("array.chunk-size")) // itemsize, largest, 1)
    while True:
        widths = {
            label: max(stop - start for start, stop in spans[label]) for label in network.output
        }
        if math.prod(widths.values()) <= limit:
            return spans
        widest = max(widths, key=widths.__getitem__)
        spans[widest] = [half for span in spans[widest] for half in _halves(span, widths[widest])]


def _halves(span: Span, widest: int) -> list[Span]:
    start, stop = span
    middle = (start + stop) // 2
    return [(start, middle), (middle, stop)] if stop - start > (widest + 1) // 2 else [span]


def _locate(chunks: Sequence[int], spans: list[Span]) -> list[tuple[int, slice]]:
    """For each span, the chunk that holds it and the part of that chunk."""
    starts = [0, *accumulate(chunks[:-1])]
    found = []
    for start, stop in spans:
        chunk = bisect_right(starts, start) - 1
        found.append((chunk, slice(start - starts[chunk], stop - starts[chunk])))
    return found


def _groups(keys: list[Any], size: int) -> Iterator[list[Any]]:
    return (keys[start : start + size] for start in range(0, len(keys), size))


def contract_chunks(
    arrays: Sequence[Any], request: Request, result_dtype: DType, split_every: int
) -> Any:
    """`request` is that of each product. They are summed in its type, and rounded at the end."""
    network, dtype = request.subscripts, request.dtype
    assert isinstance(network, Network)
    spans = _cut(arrays, network, dtype.itemsize)
    summed = [label for label in spans if label not in network.output]
    places = [
        [_locate(chunks, spans[label]) for label, chunks in zip(labels, array.chunks, strict=True)]
        for array, labels in zip(arrays, network.inputs, strict=True)
    ]
    token = tokenize(*arrays, tuple(network), request[1:], spans, result_dtype, split_every)
    name = f"einsum-{token}"

    def product_task(position: dict[int, int]) -> tuple[Any, ...]:
        keys, parts = [], []
        for array, labels, modes in zip(arrays, network.inputs, places, strict=True):
            found = [mode[position[label]] for label, mode in zip(labels, modes, strict=True)]
            keys.append((array.name, *(chunk for chunk, _ in found)))
            parts.append(tuple(part for _, part in found))
        return (partial(_worker.product, request, tuple(parts)), *keys)

    def indices(labels: Sequence[int]) -> Iterator[tuple[int, ...]]:
        return product(*(range(len(spans[label])) for label in labels))

    tasks: dict[Any, Any] = {}
    for block in indices(network.output):
        keys = []
        for term in indices(summed):
            keys.append((f"einsum_product-{token}", *block, *term, 0))
            position = dict(zip((*network.output, *summed), (*block, *term), strict=True))
            tasks[keys[-1]] = product_task(position)
        level = 0
        while len(keys) > split_every:
            groups, keys, level = _groups(keys, split_every), [], level + 1
            for number, group in enumerate(groups):
                keys.append((f"einsum_sum-{token}", *block, level, number))
                tasks[keys[-1]] = (partial(_worker.total, dtype), *group)
        if len(keys) == 1 and dtype == result_dtype:
            tasks[(name, *block)] = tasks.pop(keys[0])
        else:
            tasks[(name, *block)] = (partial(_worker.total, result_dtype), *keys)

    chunks = tuple(tuple(stop - start for start, stop in spans[label]) for label in network.output)
    like = max((array._meta for array in arrays), key=lambda m: getattr(m, "__array_priority__", 0))
    graph = HighLevelGraph.from_collections(name, tasks, dependencies=arrays)
    return da.Array(graph, name, chunks, meta=meta_from_array(like, len(chunks), result_dtype))
