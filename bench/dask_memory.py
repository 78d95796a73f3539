"""Time and peak memory of Dask contractions, by brim.dask.einsum and by dask.array.einsum."""

import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

import brim.dask


def measure(einsum: Callable[..., Any], equation: str, *arrays: Any) -> tuple[Any, str]:
    result = einsum(equation, *arrays, optimize=True)
    start = time.perf_counter()
    values = result.compute(num_workers=2)
    seconds = time.perf_counter() - start
    tracemalloc.start()  # it sees NumPy's arrays, and slows the run
    result.compute(num_workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return values, f"{peak >> 20:5} MiB {seconds:6.2f} s"


def compare(title: str, equation: str, *arrays: Any) -> None:
    ours, our_figures = measure(brim.dask.einsum, equation, *arrays)
    theirs, their_figures = measure(da.einsum, equation, *arrays)
    np.testing.assert_allclose(ours, theirs, rtol=1e-10)
    print(f"{title:36} brim {our_figures}   dask {their_figures}", flush=True)


def main() -> None:
    random = da.random.default_rng(0)
    for terms in (16, 64, 256, 1024):
        x = random.random((8 * terms, 512), chunks=(8, 512))
        compare(f"ki,kj->ij, {terms} terms of 2 MiB", "ki,kj->ij", x, x)
    matrices = [random.random((600, 600), chunks=size) for size in (200, 200, 150)]
    compare("ij,jk,kl->il, 600 a side", "ij,jk,kl->il", *matrices)


if __name__ == "__main__":
    main()
