"""Compares Brim's orders for large networks with cotengra's, with no limit and under one.

The networks are those of network_families.py, and any JSON files of `inputs`, `output` and
`extents`. Both sides give only a path and cuts. This file costs them alike: every step in every
slice, as log2 of the multiply-adds. cotengra's results are read from tables, such as
order-peers.tsv, or measured with --cotengra, which needs cotengra, cotengrust, kahypar and cmaes.
"""

import argparse
import json
import math
import random
import statistics
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

from network_families import FAMILIES, Network
from tsv import read_table

import brim

# Three such tensors of c64 fit in 2G, beside the kernels' scratch.
PEER_ELEMENTS = 2**26


def log_cost(network: Network, path: Sequence[Sequence[int]], parts: Mapping[Any, int]) -> float:
    terms = [set(labels) for labels in network.inputs]
    uses = Counter(chain(network.output, *terms))
    total = 0.0
    for step in path:
        taken = [terms.pop(position) for position in sorted(step, reverse=True)]
        uses.subtract(chain(*taken))
        labels = set(chain(*taken))
        total += math.prod(network.extents[label] / parts.get(label, 1) for label in labels)
        terms.append({label for label in labels if uses[label]})
        uses.update(terms[-1])
    if len(terms) != 1:
        raise ValueError("the path does not take every operand")
    return math.log2(total) + math.log2(math.prod(parts.values()))


def search_brim(network: Network, limit: str | None, effort: int) -> tuple[float, float, float]:
    """The cost, and the seconds that passed and that all threads took."""
    terms = [([network.extents[label] for label in term], term) for term in network.inputs]
    start, start_cpu = time.perf_counter(), time.process_time()
    path, info = brim.contract_path(
        *chain(*terms),
        network.output,
        shapes=True,
        dtype="complex64",
        memory_limit=limit,
        search_effort=effort,
    )
    seconds = time.perf_counter() - start, time.process_time() - start_cpu
    return log_cost(network, path, info.cuts), *seconds


def search_cotengra(network: Network, seconds: float) -> list[float]:
    """The cost with no limit, and sliced. The best tree of `seconds` is then annealed."""
    peer = import_module("cotengra")
    inputs = [tuple(map(peer.get_symbol, term)) for term in network.inputs]
    output = tuple(map(peer.get_symbol, network.output))
    labels = {peer.get_symbol(label): label for label in chain(*network.inputs)}
    extents = {symbol: network.extents[label] for symbol, label in labels.items()}
    finder = peer.HyperOptimizer(
        ["greedy", "kahypar"], "flops", 1, parallel=False, optlib="cmaes", reconf_opts={}
    )
    end = time.process_time() + seconds
    tree = finder.search(inputs, output, extents)
    while time.process_time() < end:
        tree = finder.search(inputs, output, extents)

    def cost(each: Any) -> float:
        parts = {labels[symbol]: extents[symbol] for symbol in each.sliced_inds}
        return log_cost(network, each.get_path(), parts)

    flops = {"minimize": "flops"}
    tree = min(tree, tree.simulated_anneal(seed=1, **flops).subtree_reconfigure(**flops), key=cost)
    if tree.max_size() <= PEER_ELEMENTS:
        return [cost(tree)] * 2
    annealed = tree.simulated_anneal(target_size=PEER_ELEMENTS, seed=1, **flops)
    sliced = (each.slice_and_reconfigure(PEER_ELEMENTS, **flops) for each in (tree, annealed))
    return [cost(tree), min(map(cost, sliced))]


def read_peers(tables: list[Path]) -> dict[str, list[float]]:
    rows = (row for table in tables for row in read_table(table))
    return {row["name"]: [float(row["cotengra"]), float(row["cotengra_sliced"])] for row in rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--peers", type=Path, action="append", default=[], metavar="TABLE")
    parser.add_argument("--cotengra", type=float, metavar="SECONDS", help="measure it anew")
    parser.add_argument("--seed", type=int, default=1, help="any but 1 needs --cotengra")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--effort", type=int, default=1)
    parser.add_argument("--limits", nargs="+", default=["none", "2G"], metavar="SIZE")
    arguments = parser.parse_args()

    networks = {file.stem: Network(**json.loads(file.read_text())) for file in arguments.files}
    networks |= {name: make(random.Random(arguments.seed)) for name, make in FAMILIES.items()}
    own_table = [Path(__file__).with_name("order-peers.tsv")] if arguments.seed == 1 else []
    peers = read_peers(own_table + arguments.peers)
    ratios: dict[str, list[float]] = {}
    print("name\ttensors\tlimit\tbrim\tcotengra\tseconds\tcpu_seconds")
    for name in arguments.only or networks:
        network = networks[name]
        if arguments.cotengra:
            peers[name] = search_cotengra(network, arguments.cotengra)
        by_limit = dict(zip(["none", "2G"], peers.get(name, []), strict=False))
        for limit in arguments.limits:
            cost, *times = search_brim(
                network, None if limit == "none" else limit, arguments.effort
            )
            figures = (f"{each:.2f}" for each in (cost, by_limit.get(limit, math.nan), *times))
            print(name, len(network.inputs), limit, *figures, sep="\t", flush=True)
            if limit in by_limit:
                ratios.setdefault(limit, []).append(2 ** (cost - by_limit[limit]))
    for limit, found in ratios.items():
        print(
            f"# limit {limit}: {statistics.median(found):.3g} of cotengra's cost at the median, "
            f"and {max(found):.3g} at the worst"
        )


if __name__ == "__main__":
    main()
