"""Times Brim, pytblis, NumPy and PyTorch on the CPU, side by side, and checks that they agree.

Each library gets the same operands and threads, and must leave a row-major result. It is called
in each of its ordinary ways, and its best time counts. A library that is not installed is left
out. The rows are tab-separated, with times in microseconds; summaries are `#` lines.
"""

import argparse
import math
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tsv import parse_extents, parse_table, read_rows, read_table

THREAD_SETTINGS = ("BRIM", "OMP", "OPENBLAS", "MKL", "TBLIS")
TYPES = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
TYPES |= {"c64": "complex64", "c128": "complex128"}
TOLERANCES = {"f16": 5e-3, "bf16": 4e-2, "f32": 1e-3, "c64": 1e-3, "f64": 1e-11, "c128": 1e-11}
SHORTEST_BATCH = 1e-4  # seconds
NOISE_SECONDS = 0.005  # what waking threads and filling caches may add to a call
SAMPLES = 10007  # elements that are drawn, and about as many that are compared

Way = Callable[[], Any]


@dataclass
class Case:
    name: str
    dtype: str
    equation: str
    extents: dict[str, int]
    strides: tuple[list[int], ...] | None = None  # of the inputs, in elements
    count: int = 1

    def shapes(self) -> list[list[int]]:
        return [[self.extents[x] for x in labels] for labels in re.split(",|->", self.equation)]


def table_cases(rows: list[dict[str, str]]) -> Iterator[Case]:
    for row in rows:
        yield Case(row["name"], row["dtype"], row["equation"], parse_extents(row["extents"]))


def recorded_cases(path: Path) -> Iterator[Case]:
    for number, (count, dtype, equation, *lists) in enumerate(read_rows(path)):
        numbers = [[int(x) for x in each.split(",") if x] for each in lists]
        labels = equation.split("->")[0].replace(",", "")
        extents = dict(zip(labels, numbers[0] + numbers[2], strict=True))
        yield Case(f"call{number}", dtype, equation, extents, tuple(numbers[1::2]), int(count))


class Libraries:
    """Makes a case's operands as PyTorch tensors, which have every type, and the ways to run it."""

    def __init__(self, names: list[str]) -> None:
        self.numpy, self.torch = import_module("numpy"), import_module("torch")
        self.modules = {name: import_module(name) for name in names}

    def empty(self, size: int, dtype: Any) -> Any:
        """NumPy's memory, as most callers have it: in huge pages, but not on a cache line."""
        return self.torch.from_numpy(self.numpy.empty(size * dtype.itemsize, "u1")).view(dtype)

    def operands(self, case: Case) -> list[Any]:
        dtype, made = getattr(self.torch, TYPES[case.dtype]), []
        for number, shape in enumerate(case.shapes()):
            strides = [math.prod(shape[i + 1 :]) for i in range(len(shape))]
            if case.strides and number < len(case.strides):
                strides = case.strides[number]
            size = 1 + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
            pattern = self.torch.randn(SAMPLES + 2 * number, dtype=dtype)
            flat = self.empty(size + len(pattern), dtype)
            flat[: len(flat) - size % len(pattern)].view(-1, len(pattern)).copy_(pattern)
            made.append(flat.as_strided(shape, strides))
        return made

    def ways(self, name: str, case: Case, tensors: list[Any]) -> list[Way]:
        module, equation = self.modules[name], case.equation
        if tensors[0].itemsize == 2:
            return self.half_ways(name, case, tensors)
        if name == "torch":
            return self.torch_ways(equation, tensors)
        *inputs, out = (tensor.numpy() for tensor in tensors)
        if name == "brim":
            return [partial(module.einsum, equation, *inputs, out=out)]
        if name == "pytblis":
            if len(inputs) == 1:
                return [partial(module.einsum, equation, *inputs, out=out)]
            return [partial(module.contract, equation, *inputs, out=out, allow_partial_trace=True)]
        optimized = partial(module.einsum, equation, *inputs, optimize=True)
        ways: list[Way] = [
            lambda: module.asarray(optimized(), order="C"),
            partial(optimized, out=out),
        ]
        # The plain loops win when there is little arithmetic, and take minutes when there is much.
        if math.prod(case.extents.values()) < 1e6 + 3 * sum(x.size for x in (*inputs, out)):
            ways.append(partial(module.einsum, equation, *inputs, out=out))
        if equation == "ik,kj->ij":
            ways.append(partial(module.matmul, *inputs, out=out))
        return ways

    def torch_ways(self, equation: str, tensors: list[Any]) -> list[Way]:
        *inputs, out = tensors
        call = partial(self.torch.einsum, equation, *inputs)
        return [lambda: call().contiguous(), lambda: out.copy_(call())]

    def half_ways(self, name: str, case: Case, tensors: list[Any]) -> list[Way]:
        """Few processors have 16-bit arithmetic, so the peers get copies in f32 at no cost."""
        *inputs, out = tensors
        if name == "brim":
            return [partial(self.modules[name].einsum, case.equation, *inputs, out=out)]
        wide = [self.empty(x.numel(), self.torch.float32).view(x.shape).copy_(x) for x in tensors]
        ways = self.ways(name, case, wide)
        supported = f"_is_mkldnn_{'fp16' if case.dtype == 'f16' else 'bf16'}_supported"
        if name == "torch" and getattr(self.torch.ops.mkldnn, supported)():
            ways += self.torch_ways(case.equation, tensors)
        return ways

    def sample(self, result: Any) -> Any:
        flat = self.torch.as_tensor(result).view(-1)  # which fails unless it is row-major
        return flat[:: len(flat) // SAMPLES | 1].to(self.torch.complex128, copy=True)


def wait_until_idle() -> None:
    """Lets the last library's threads stop spinning."""
    for _ in range(250):
        before = time.process_time()
        time.sleep(0.004)
        if time.process_time() - before < 0.0005:
            return


def least_seconds(way: Way) -> float:
    """Times one long call, or batches of short ones."""
    least, calls, end = math.inf, 1, time.perf_counter() + NOISE_SECONDS
    while (start := time.perf_counter()) < end:
        for _ in range(calls):
            way()
        least = min(least, (time.perf_counter() - start) / calls)
        calls = math.ceil(SHORTEST_BATCH / least)
    return least


def checked_ways(libraries: Libraries, case: Case) -> dict[str, list[tuple[float, Way]]]:
    """Calls each way once. Those that are far behind their library's best are dropped."""
    tensors = libraries.operands(case)
    typical = (math.prod(case.extents.values()) / tensors[-1].numel()) ** 0.5
    kept, expected = {}, None
    for name in libraries.modules:
        wait_until_idle()
        timed = []
        for way in libraries.ways(name, case, tensors):
            tensors[-1].fill_(math.nan)
            start = time.perf_counter()
            result = way()
            timed.append((time.perf_counter() - start, way))
            got = libraries.sample(result)
            expected = got if expected is None else expected
            error = float((got - expected).abs().max() / (expected.abs().max() + typical))
            if not error <= TOLERANCES[case.dtype]:
                sys.exit(f"{case.name}: {name} differs from the first result by {error:.2g}")
        best = min(seconds for seconds, _ in timed)
        kept[name] = [pair for pair in timed if pair[0] < NOISE_SECONDS + 1.5 * best]
    return kept


def measure(libraries: Libraries, case: Case, rounds: int) -> dict[str, float]:
    """The libraries take turns, so that a busy spell of the host slows them alike."""
    ways = checked_ways(libraries, case)
    best = {name: min(seconds for seconds, _ in ways[name]) for name in ways}
    for turn in range(rounds):
        for name in ways:
            if turn > 0 and best[name] > NOISE_SECONDS + 2 * sorted(best.values())[1]:
                continue  # it cannot be the best peer
            wait_until_idle()
            for _, way in ways[name]:
                best[name] = min(best[name], least_seconds(way))
    return best


def summarize(group: str, cases: list[Case], times: list[dict[str, float]]) -> Iterator[str]:
    for peer in [name for name in times[0] if name != "brim"]:
        ratios = [each[peer] / each["brim"] for each in times]
        least, name = min(zip(ratios, (case.name for case in cases), strict=True))
        yield (
            f"# {group}: Brim is {statistics.geometric_mean(ratios):.2f} times as fast as {peer}"
            f" (geometric mean of {len(cases)}); least {least:.2f} on {name}"
        )
    if cases[0].strides:
        for name in times[0]:
            total = sum(case.count * each[name] for case, each in zip(cases, times, strict=True))
            yield f"# {group}: weighted by their counts, the calls take {total:.4f} s with {name}"


def groups_of(arguments: argparse.Namespace) -> Iterator[tuple[str, Iterable[Case]]]:
    for path in arguments.tables:
        yield path.stem, table_cases(read_table(path))
    if arguments.random:
        command = [arguments.brim, "bench", "--device", "cpu", "--list"]
        command += ["--random", str(arguments.random), "--seed", str(arguments.seed)]
        yield "random", table_cases(parse_table(subprocess.check_output(command, text=True)))
    if arguments.calls:
        yield arguments.calls.stem, recorded_cases(arguments.calls)
    if arguments.gemm:
        extents, types = dict.fromkeys("ijk", arguments.gemm), ("f32", "f64", "c64", "c128")
        yield "gemm", (Case(f"gemm_{dtype}", dtype, "ik,kj->ij", extents) for dtype in types)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("tables", nargs="*", type=Path, help="as for `brim bench`")
    add("--random", type=int, metavar="N", help="also N cases that `brim bench` draws")
    add("--seed", type=int, default=0)
    add("--brim", default="build/bin/brim", help="the program that draws them")
    add("--calls", type=Path, help="rows of count, dtype, equation, and each shape and strides")
    add("--gemm", type=int, metavar="SIDE", help="also square matrix products")
    add("--only", default="", metavar="REGEX", help="just the cases whose names match")
    add("--peers", nargs="+", default=["pytblis", "numpy", "torch"])
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--rounds", type=int, default=4, help="turns that each library gets after the check")
    add("--tsv", type=Path, help="write the rows here too")
    return parser.parse_args()


def report(arguments: argparse.Namespace) -> Iterator[str]:
    peers = [name for name in arguments.peers if find_spec(name)]
    libraries = Libraries(["brim", *peers])
    versions = (f"{name} {version(name)}" for name in peers)
    yield f"# {arguments.threads} threads; {', '.join(versions)}"
    columns = [f"{name}_us" for name in ("brim", *peers, "best_peer")]
    yield "\t".join(["group", "name", "dtype", "equation", "count", *columns, "speedup"])
    for group, found in groups_of(arguments):
        cases, times = [case for case in found if re.search(arguments.only, case.name)], []
        for case in cases:
            seconds = measure(libraries, case, arguments.rounds)
            seconds["the best peer"] = best = min(seconds[name] for name in peers)
            times.append(seconds)
            figures = [*(each * 1e6 for each in seconds.values()), best / seconds["brim"]]
            words = [group, case.name, case.dtype, case.equation, str(case.count)]
            yield "\t".join(words + [f"{figure:.2f}" for figure in figures])
        if cases:
            yield from summarize(group, cases, times)


def main() -> None:
    arguments = parse_arguments()
    for library in THREAD_SETTINGS:
        os.environ[f"{library}_NUM_THREADS"] = str(arguments.threads)
    with open(arguments.tsv or os.devnull, "w", buffering=1) as copy:
        for line in report(arguments):
            print(line, flush=True)
            print(line, file=copy)


if __name__ == "__main__":
    main()
