"""Times block-sparse contractions through brim.einsum, on PyTorch's arrays.

    python3 bench/blocks.py CASES.py --peers PEERS.tsv
    python3 bench/blocks.py --ladder 160/8,32/4 200/8,40/8

CASES.py has a function cases(). A case has a name, dtype, equation, flops and bytes; `sections` for
each label; `blocks` of A, B and D; and `products`, the triples of blocks that meet. PEERS.tsv has
the columns name, floor_us and cutensor_us. A time is the median of runs that are queued without
waiting. Planning is the host's time in the first call with new sections, once the kernels are
loaded. The ladder is `abcd,ijcd->ijab`, antisymmetric in each pair, against the dense product; its
sizes are virtuals/sections,occupied/sections. A wrong result ends the run.
"""

import argparse
import importlib.util
import itertools
import math
import random
import re
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from tsv import read_table

import brim

DTYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "c64": torch.complex64,
    "c128": torch.complex128,
}
CHECKED_BLOCKS = 60
Block = tuple[int, ...]


def median_seconds(call: Callable[[], Any], options: argparse.Namespace) -> float:
    call()
    if options.device == "cpu":
        marks = [time.perf_counter()]
        for _ in range(options.runs):
            call()
            marks.append(time.perf_counter())
        return statistics.median(b - a for a, b in itertools.pairwise(marks))
    events = [torch.Event(options.device, enable_timing=True) for _ in range(options.runs + 1)]
    call()
    events[0].record()
    for event in events[1:]:
        call()
        event.record()
    events[-1].synchronize()
    return statistics.median(a.elapsed_time(b) for a, b in itertools.pairwise(events)) / 1e3


class Operand:
    """A block-sparse tensor of random numbers, and a view of each block."""

    def __init__(
        self, sections: list[list[int]], blocks: list[Block], like: torch.Tensor, **options: Any
    ) -> None:
        shapes = [[own[i] for own, i in zip(sections, block, strict=True)] for block in blocks]
        starts = list(itertools.accumulate(map(math.prod, shapes), initial=0))
        self.places = dict(zip(blocks, zip(starts, shapes, strict=False), strict=True))
        self.data = like.new_empty(starts[-1]).normal_()
        self.tensor = brim.BlockSparse(self.data, sections, blocks, **options)

    def __getitem__(self, block: Block) -> torch.Tensor:
        start, shape = self.places[block]
        return self.data[start : start + math.prod(shape)].view(shape)


def check(name: str, found: torch.Tensor, wanted: torch.Tensor) -> None:
    error = float((found - wanted).abs().max() / wanted.abs().max().clamp(min=1))
    epsilon = torch.finfo(found.dtype).eps
    if not error <= epsilon * (2 if found.dtype.itemsize == 2 else 200):
        sys.exit(f"{name} is wrong, by {error:.1e} of its largest element")


def check_blocks(case: Any, a: Operand, b: Operand, d: Operand) -> None:
    """Every element was written, and some blocks match PyTorch's in double precision."""
    if not d.data.isfinite().all():
        sys.exit(f"{case.name} left elements unwritten")
    wide = torch.promote_types(d.data.dtype, torch.float64)
    pairs = defaultdict(list)
    for left, right, result in case.products:
        pairs[result].append((left, right))
    for block in random.Random(1).sample(list(pairs), min(len(pairs), CHECKED_BLOCKS)):
        terms = [torch.einsum(case.equation, a[i].to(wide), b[j].to(wide)) for i, j in pairs[block]]
        check(f"{case.name}'s block {block}", d[block], sum(terms[1:], terms[0]))


def time_case(case: Any, peer: dict[str, str], options: argparse.Namespace) -> tuple[float, float]:
    """Prints a row, and returns the share of the floor and the speed against the peer."""
    like = torch.empty(0, dtype=DTYPES[case.dtype], device=options.device)
    a, b, d = (
        Operand([case.sections[label] for label in term], blocks, like)
        for term, blocks in zip(re.split(",|->", case.equation), case.blocks, strict=True)
    )
    plan = brim.plan(case.equation, a.tensor, b.tensor, out=d.tensor)
    plan(a.tensor, b.tensor, out=d.tensor)  # loads the kernels, and shares nothing else
    strategy = re.findall(r"strategy: (\w+)", plan.explain())[0]
    d.data.fill_(math.nan)
    getattr(torch, options.device).synchronize()
    call = partial(brim.einsum, case.equation, a.tensor, b.tensor, out=d.tensor)
    start = time.perf_counter()
    call()
    first = time.perf_counter() - start
    check_blocks(case, a, b, d)
    seconds = median_seconds(call, options)
    planning = max(first - seconds, 0) if options.device == "cpu" else first
    floor = max(case.flops / options.gemm_rate, case.bytes / options.copy_rate)
    share = float(peer.get("floor_us", 1e6 * floor)) / 1e6 / seconds
    speed = float(peer.get("cutensor_us", math.nan)) / 1e6 / seconds
    row = f"{case.name:22}{strategy:9}{1e6 * seconds:10.1f}{share:7.2f}{speed:7.1f}"
    print(f"{row}{1e3 * planning:9.2f}", flush=True)
    return share, speed


def time_cases(options: argparse.Namespace) -> None:
    found = importlib.util.spec_from_file_location("cases", options.cases)
    if not found or not found.loader:
        sys.exit(f"{options.cases} is not a Python file")
    module = sys.modules["cases"] = importlib.util.module_from_spec(found)
    found.loader.exec_module(module)
    peers = {row["name"]: row for row in read_table(options.peers)} if options.peers else {}
    print(f"{'name':22}{'strategy':9}{'time_us':>10}{'floor':>7}{'peer':>7}{'plan_ms':>9}")
    chosen = [case for case in module.cases() if re.search(options.only, case.name)]
    if not chosen:
        sys.exit(f"no case matches {options.only}")
    results = [time_case(case, peers.get(case.name, {}), options) for case in chosen]
    share, speed = (statistics.geometric_mean(each) for each in zip(*results, strict=True))
    print(f"{'geometric mean':41}{share:7.2f}{speed:7.1f}")


def even_sections(text: str) -> list[int]:
    extent, count = map(int, text.split("/"))
    return [extent // count + (i < extent % count) for i in range(count)]


def unique_blocks(first: list[int], second: list[int]) -> list[Block]:
    pairs = (itertools.combinations_with_replacement(range(len(s)), 2) for s in (first, second))
    return [left + right for left, right in itertools.product(*pairs)]


def with_scratch(plan: brim.Plan, arrays: list[torch.Tensor]) -> int:
    """The arrays' bytes, and the most that the plan takes beside them."""
    scratch = int(re.findall(r"peak memory: (\d+)", plan.explain())[0])
    return scratch + sum(each.nbytes for each in arrays)


def time_ladder(sizes: str, options: argparse.Namespace) -> None:
    equation = "abcd,ijcd->ijab"
    virtual, occupied = map(even_sections, sizes.split(","))
    like = torch.empty(0, dtype=torch.float64, device=options.device)
    dense, sparse, views = [], [], []
    for first in (virtual, occupied, occupied):
        sections = [first, first, virtual, virtual]
        whole = like.new_empty([sum(each) for each in sections]).normal_()
        whole = whole - whole.transpose(0, 1)
        whole = (whole - whole.transpose(2, 3)).contiguous()
        own = Operand(sections, unique_blocks(first, virtual), like, antisymmetric=[(0, 1), (2, 3)])
        edges = [list(itertools.accumulate(each, initial=0)) for each in sections]
        views = [
            whole[tuple(slice(at[i], at[i + 1]) for at, i in zip(edges, block, strict=True))]
            for block in own.places
        ]
        torch.cat([each.flatten() for each in views], out=own.data)
        dense.append(whole)
        sparse.append(own)
    times, memory = [], []
    for (a, b, d), arrays in (
        (dense, dense),
        ([each.tensor for each in sparse], [each.data for each in sparse]),
    ):
        times.append(1e6 * median_seconds(partial(brim.einsum, equation, a, b, out=d), options))
        memory.append(with_scratch(brim.plan(equation, a, b, out=d), arrays))
    check(f"the ladder {sizes}", sparse[2].data, torch.cat([each.flatten() for each in views]))
    memory_share = memory[1] / memory[0]
    print(
        f"{sizes:22}{times[0]:11.1f}{times[1]:11.1f}{times[0] / times[1]:7.2f}{memory_share:8.2f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="?", type=Path)
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--only", default="", help="a pattern for the cases' names")
    parser.add_argument("--ladder", nargs="+", default=[], metavar="SIZES")
    present = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "cuda"], default=present)
    parser.add_argument("--runs", type=int, default=9)
    floor = "for the floor of a case that the peers lack; an H100's by default"
    parser.add_argument("--gemm-rate", type=float, default=60e12, help=f"flops a second, {floor}")
    parser.add_argument("--copy-rate", type=float, default=3e12, help="bytes a second, likewise")
    options = parser.parse_args()
    if not options.cases and not options.ladder:
        parser.error("give a file of cases, or --ladder")
    torch.manual_seed(1)
    if options.cases:
        time_cases(options)
    if options.ladder:
        print(f"{'ladder':22}{'dense_us':>11}{'sparse_us':>11}{'speed':>7}{'memory':>8}")
    for sizes in options.ladder:
        time_ladder(sizes, options)


if __name__ == "__main__":
    main()
