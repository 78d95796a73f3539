"""Compares Brim's pairwise orders with opt_einsum's `auto`, in flops and in search time.

Needs opt_einsum. Both sides get labelled operands and return only an order, which this file
costs. Times are the least CPU time of several calls.
"""

import argparse
import ctypes
import math
import random
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module

BRIM_F64 = 4
Int64s = ctypes.POINTER(ctypes.c_int64)
Order = list[tuple[int, int]]


class Layout(ctypes.Structure):
    _fields_ = (
        ("type", ctypes.c_int),
        ("rank", ctypes.c_int),
        ("extents", Int64s),
        ("strides", Int64s),
    )


class Operand(ctypes.Structure):
    _fields_ = (("layout", Layout), ("labels", Int64s), ("conjugate", ctypes.c_bool))


class PlanOptions(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_size_t),
        ("context", ctypes.c_void_p),
        ("device", ctypes.c_void_p),
        ("precision", ctypes.c_int),
        ("tuning", ctypes.c_int),
        ("strategy", ctypes.c_char_p),
        ("memory_limit", ctypes.c_size_t),
        ("order", ctypes.c_void_p),
        ("search_effort", ctypes.c_size_t),
    )


@dataclass
class Network:
    """A closed network: label i has extents[i] and joins the two tensors of edges[i]."""

    family: str
    edges: list[tuple[int, int]]
    extents: list[int]

    def inputs(self) -> list[list[int]]:
        labels: list[list[int]] = [[] for _ in range(1 + max(map(max, self.edges)))]
        for label, ends in enumerate(self.edges):
            for tensor in ends:
                labels[tensor].append(label)
        return labels


def lattice(rows: int, columns: int, draw: random.Random) -> Network:
    count = rows * columns
    edges = [(i, i + 1) for i in range(count) if (i + 1) % columns]
    edges += [(i, i + columns) for i in range(count - columns)]
    return Network("lattice", edges, [draw.randint(2, 4) for _ in edges])


def mps(count: int, draw: random.Random) -> Network:
    """The inner product of two matrix product states."""
    bonds = [(i, i + 2) for i in range(count - 2)]
    sites = [(i, i + 1) for i in range(0, count, 2)]
    extents = [draw.randint(16, 64) for _ in bonds] + [draw.randint(2, 4) for _ in sites]
    return Network("mps", bonds + sites, extents)


def regular(count: int, degree: int, draw: random.Random) -> Network:
    while True:
        ends = list(range(count)) * degree
        draw.shuffle(ends)
        edges = [(min(pair), max(pair)) for pair in zip(ends[::2], ends[1::2], strict=True)]
        if len(set(edges)) == len(edges) and all(a != b for a, b in edges):
            return Network(f"regular-{degree}", edges, [draw.randint(2, 4) for _ in edges])


def networks(draw: random.Random) -> Iterator[Network]:
    for rows, columns in [(2, 5), (4, 5), (5, 10), (10, 10), (10, 20), (20, 25)]:
        yield lattice(rows, columns, draw)
        yield mps(rows * columns, draw)
        yield regular(rows * columns, 3, draw)
        yield regular(rows * columns, 4, draw)


def flops(network: Network, order: Order) -> int:
    operands = [set(labels) for labels in network.inputs()]
    if Counter(i for pair in order for i in pair) != Counter(range(2 * len(operands) - 2)):
        raise ValueError("the order does not take each operand once")
    total = 0
    for a, b in order:
        total += 2 * math.prod(network.extents[label] for label in operands[a] | operands[b])
        operands.append(operands[a] ^ operands[b])
    return total


def least_seconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(5):
        start = time.thread_time()
        call()
        times.append(time.thread_time() - start)
    return min(times)


def search_brim(library: ctypes.CDLL, network: Network, effort: int) -> tuple[Order, float]:
    def operand(labels: list[int]) -> Operand:
        array = ctypes.c_int64 * len(labels)
        extents = array(*(network.extents[label] for label in labels))
        return Operand(Layout(BRIM_F64, len(labels), extents, None), array(*labels))

    operands = [operand(labels) for labels in network.inputs()]
    count = len(operands)
    inputs, output = (Operand * count)(*operands), ctypes.pointer(operand([]))
    options = ctypes.pointer(PlanOptions(ctypes.sizeof(PlanOptions), search_effort=effort))
    order = (ctypes.c_int * (2 * count - 2))()

    def call() -> None:
        if library.brim_network_order(count, inputs, output, options, order):
            raise RuntimeError(library.brim_last_error().decode())

    seconds = least_seconds(call)
    return list(zip(order[::2], order[1::2], strict=True)), seconds


def search_peer(network: Network) -> tuple[Order, float]:
    peer = import_module("opt_einsum")
    inputs = [frozenset(map(peer.get_symbol, labels)) for labels in network.inputs()]
    sizes = {peer.get_symbol(label): extent for label, extent in enumerate(network.extents)}
    seconds = least_seconds(lambda: peer.paths.auto(inputs, frozenset(), sizes))
    path = peer.paths.linear_to_ssa(peer.paths.auto(inputs, frozenset(), sizes))
    return [(a, b) for a, b in path], seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", default="build/lib/libbrim.so")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--effort", type=int, default=1)
    arguments = parser.parse_args()
    library = ctypes.CDLL(arguments.library)
    library.brim_last_error.restype = ctypes.c_char_p

    ratios: dict[str, list[tuple[float, float]]] = {"all": []}
    print("family\ttensors\tflops\tflops_ratio\tsearch_us\ttime_ratio")
    for network in networks(random.Random(arguments.seed)):
        ours, seconds = search_brim(library, network, arguments.effort)
        theirs, peer_seconds = search_peer(network)
        cost = flops(network, ours)
        ratio = cost / flops(network, theirs), seconds / peer_seconds
        print(
            f"{network.family}\t{len(ours) + 1}\t{cost:.3g}\t{ratio[0]:.3g}"
            f"\t{seconds * 1e6:.0f}\t{ratio[1]:.3f}"
        )
        for group in ("all", network.family):
            ratios.setdefault(group, []).append(ratio)
    for group, rows in ratios.items():
        means = [statistics.geometric_mean(column) for column in zip(*rows, strict=True)]
        print(f"# {group}: {means[0]:.3g} of the flops in {means[1]:.3f} of the time")


if __name__ == "__main__":
    main()
