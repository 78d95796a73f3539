"""The peak memory of a Dask contraction, as its sum gets longer."""

import tracemalloc

import dask.array as da
import numpy as np

import brim.dask


def main() -> None:
    for terms in (16, 64, 256, 1024, 4096):
        x = da.random.default_rng(0).random((8 * terms, 512), chunks=(8, 512))
        result = brim.dask.einsum("ki,kj->ij", x, x, device="cpu")
        tracemalloc.start()  # it sees NumPy's arrays, and Dask's own records
        values = result.compute(num_workers=2)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        whole = x.compute()
        np.testing.assert_allclose(values, whole.T @ whole, rtol=1e-10)
        print(
            f"{terms:5} partial results, {terms * values.nbytes >> 20:5} MiB: peak {peak >> 20} MiB"
        )


if __name__ == "__main__":
    main()
