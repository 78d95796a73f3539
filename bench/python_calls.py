"""Times repeated small calls from Python, beside NumPy's, PyTorch's and CuPy's own.

With --calls, it also replays a table of logged calls. Its columns are a count, a type, an equation,
and then the extents and the strides in elements of each operand.
"""

import argparse
import itertools
import operator
import timeit
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from tsv import read_rows

import brim

ROUNDS = 15


def microseconds(call: Callable[[], Any], wait: Callable[[], Any], repeats: int) -> float:
    """The least mean of several rounds, each of which ends when the device has finished."""

    def one_round() -> None:
        for _ in range(repeats):
            call()
        wait()

    return 1e6 * min(timeit.repeat(one_round, number=1, repeat=ROUNDS)) / repeats


def compare(title: str, library: Any, a: Any, wait: Callable[[], Any]) -> None:
    for name, arguments in [
        ("einsum", ("ik,kj->ij", a, a)),
        ("einsum", ("ij,jk,kl->il", a, a, a)),
        ("tensordot", (a, a, 1)),
        ("tensordot", (a, a, ([1], [0]))),
    ]:
        ours, theirs = (
            microseconds(partial(getattr(each, name), *arguments), wait, 500)
            for each in (brim, library)
        )
        call = f"{name} {arguments[0] if name == 'einsum' else arguments[-1]}"
        print(f"{title:24} {call:22} {ours:8.2f} {theirs:8.2f}")


def compare_gradients(torch: Any, device: str, wait: Callable[[], Any]) -> None:
    a = torch.rand(4, 4, device=device, requires_grad=True)
    plain = a.detach()

    def step(einsum: Callable[..., Any]) -> None:
        torch.autograd.grad(einsum("ik,kj->ij", a, a), a, a)

    def forward(einsum: Callable[..., Any]) -> None:
        einsum("ik,kj->ij", plain, plain)

    for call, function, repeats in [
        ("torch.einsum", forward, 500),
        ("einsum and gradients", step, 100),
    ]:
        ours, theirs = (
            microseconds(partial(function, each.einsum), wait, repeats)
            for each in (import_module("brim.torch"), torch)
        )
        print(f"{'PyTorch ' + device:24} {call:22} {ours:8.2f} {theirs:8.2f}")


def cycle_shapes() -> None:
    """A program with many small blocks, such as a block-sparse one, must not fall off the cache."""
    for count in (1500, 3000, 6000, 12000):
        pairs = [(np.ones((1 + n % 23, 1 + n // 23 % 23)), 1 + n // 529) for n in range(count)]
        calls = [partial(brim.tensordot, a, np.ones((a.shape[1], n)), 1) for a, n in pairs]
        calling = partial(next, map(operator.call, itertools.cycle(calls)))
        call = f"tensordot, {count} shapes"
        print(f"{'NumPy':24} {call:22} {microseconds(calling, lambda: None, count):8.2f}")


def strided(dtype: str, extents: str, strides: str) -> Any:
    shape, steps = ([int(n) for n in text.split(",") if n] for text in (extents, strides))
    reach = sum(max(extent - 1, 0) * step for extent, step in zip(shape, steps, strict=True))
    memory: Any = np.ones(reach + 1, {"f64": np.float64, "c128": np.complex128}[dtype])
    return np.lib.stride_tricks.as_strided(memory, shape, [n * memory.itemsize for n in steps])


def replay(table: Path) -> None:
    contenders: dict[str, Callable[..., Any]] = {
        "brim.einsum": brim.einsum,
        "numpy.einsum": np.einsum,
        "numpy.einsum, optimize": partial(np.einsum, optimize=True),
    }
    if find_spec("pyscf"):
        contenders["pyscf.lib.einsum"] = import_module("pyscf.lib").einsum
    rows = read_rows(table)
    seconds = np.empty((len(rows), len(contenders), 2))  # of a first call, and of a later one
    for row, (_, dtype, equation, *layouts) in zip(seconds, rows, strict=True):
        operands = strided(dtype, *layouts[:2]), strided(dtype, *layouts[2:])
        for times, einsum in zip(row, contenders.values(), strict=True):
            first, *later = timeit.repeat(partial(einsum, equation, *operands), number=1, repeat=6)
            times[:] = first, min(later)
    counts = np.array([int(row[0]) for row in rows])
    print(f"\n{counts.sum()} calls, {len(rows)} distinct")
    print(f"{'':24}  total ms  median us  first call, median us  faster than Brim")
    for name, (first, later) in zip(contenders, seconds.transpose(1, 2, 0), strict=True):
        total = (first + (counts - 1) * later).sum()
        print(
            f"{name:24} {1e3 * total:9.1f} {1e6 * np.median(later):10.1f}"
            f" {1e6 * np.median(first):22.1f} {(later < seconds[:, 0, 1]).sum():17}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=Path, metavar="TSV")
    options = parser.parse_args()

    print(f"{'4x4x4, in microseconds':47} {'Brim':>8} {'its own':>8}")
    compare("NumPy", np, np.ones((4, 4)), lambda: None)
    if find_spec("torch"):
        torch = import_module("torch")
        for device in ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]:
            wait = getattr(torch, device).synchronize
            compare(f"PyTorch {device}", torch, torch.ones(4, 4, device=device), wait)
            compare_gradients(torch, device, wait)
    if find_spec("cupy") and (cupy := import_module("cupy")).cuda.is_available():
        compare("CuPy", cupy, cupy.ones((4, 4)), cupy.cuda.Device().synchronize)
    cycle_shapes()
    if options.calls:
        replay(options.calls)


if __name__ == "__main__":
    main()
