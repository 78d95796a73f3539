"""brim.dask.einsum against numpy.einsum, on Dask's schedulers within one process."""

import math
import os
import tracemalloc

import numpy as np
import pytest

import brim

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

from brim.dask import einsum, worker_device  # noqa: E402

SEED = int(os.environ.get("BRIM_TEST_SEED", 1))


@pytest.fixture
def random():
    print("seed", SEED)
    return np.random.default_rng(SEED)


def chunked(random, array):
    """Chunks of uneven sizes, some of them empty."""
    cuts = [np.sort(random.integers(0, n + 1, random.integers(3))) for n in array.shape]
    chunks = [np.diff([0, *cut, n]).tolist() for cut, n in zip(cuts, array.shape, strict=True)]
    return da.from_array(array, tuple(map(tuple, chunks)))


def check(result, expected, tolerance=1e-12):
    assert isinstance(result, da.Array)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    computed, *blocks = dask.compute(result, *result.to_delayed().flat, scheduler="sync")
    shapes = [tuple(c[i] for c, i in zip(result.chunks, at, strict=True))
              for at in np.ndindex(result.numblocks)]  # fmt: skip
    assert [(block.shape, block.dtype) for block in blocks] == [(s, result.dtype) for s in shapes]
    np.testing.assert_allclose(computed, expected, rtol=tolerance, atol=tolerance)


def draw_case(random):
    """Any of: diagonals, lone and batch labels, scalars, broadcasting, "...", implicit outputs."""
    extents = {label: random.choice([0, 1, 2, 3, 4, 5], p=[0.03, 0.07, 0.2, 0.2, 0.25, 0.25])
               for label in "abcDE"}  # fmt: skip
    batch = tuple(random.integers(1, 4, random.integers(3)))
    dots = random.random() < 0.3
    terms, operands = [], []
    for _ in range(random.integers(1, 6)):
        labels = "".join(random.choice(list(extents), random.integers(4)))
        own = {label: 1 if random.random() < 0.1 else extents[label] for label in labels}
        shape = [own[label] for label in labels]
        if dots and random.random() < 0.7:
            at = random.integers(len(labels) + 1)
            shape[at:at] = batch[random.integers(len(batch) + 1) :]
            labels = f"{labels[:at]}...{labels[at:]}"
        terms.append(labels)
        values = random.standard_normal(shape)
        operands.append(values + 1j * random.random(shape) if random.random() < 0.2 else values)
    equation = ",".join(terms)
    if random.random() < 0.8:
        used = [label for label in sorted(set(equation) - set(".,")) if random.random() < 0.5]
        equation += "->" + "".join(random.permutation(used + ["..."] * dots))
    return equation, [np.asarray(operand) for operand in operands]


needs_gpu = pytest.mark.skipif(not brim._core.device_count("cuda"), reason="there is no GPU")


@pytest.mark.parametrize(
    ("device", "cases"), [("cpu", 200), ("sim", 12), pytest.param("cuda", 12, marks=needs_gpu)]
)
def test_random_equations_and_chunks(random, device, cases):
    for _ in range(cases):
        equation, operands = draw_case(random)
        arrays = [chunked(random, each) if random.random() < 0.85 else each for each in operands]
        print(equation, [getattr(each, "chunks", each.shape) for each in arrays])
        result = einsum(equation, *arrays, device=device, split_every=int(random.integers(2, 5)))
        check(result, np.einsum(equation, *operands))
    assert brim.statistics(worker_device(device))["peak_live"] or device == "cpu"


@needs_gpu
def test_cupy_chunks_stay_on_the_gpu(random):
    cupy = pytest.importorskip("cupy")
    a = random.random((40, 50))
    x = da.from_array(a, (16, 7)).map_blocks(cupy.asarray)
    result = einsum("ik,jk,j->i", x, x, a[:, 0])
    computed = result.compute()
    assert type(result._meta) is type(computed) is cupy.ndarray
    np.testing.assert_allclose(computed.get(), a @ a.T @ a[:, 0])
    np.testing.assert_allclose(einsum("ik,ik", x, x).compute().get(), np.sum(a * a))


def test_the_sublist_form_and_a_given_path(random):
    a, b, c = random.random((2, 5, 6)), random.random((6, 7)), random.random((7, 3))
    x, y, z = (chunked(random, each) for each in (a, b, c))
    check(einsum(x, [..., 0, 1], y, [1, 2], [2, ..., 0]), np.einsum("bij,jk->kbi", a, b))
    results = [
        einsum("bij,jk,kl", x, y, z, optimize=["einsum_path", first, (0, 1)])
        for first in [(0, 1), (0, 2), (1, 2)]
    ]
    assert len({result.name for result in results}) == 3
    for result in results:
        check(result, a @ b @ c)


def test_many_operands_go_pairwise(random):
    matrices = random.random((12, 8, 8))
    arguments = [each for i, m in enumerate(matrices) for each in (da.from_array(m, 2), [i, i + 1])]
    result = einsum(*arguments)
    assert len(result.dask) < 12 * 2 * 4**3  # all at once would take 4**13 tasks
    check(result, np.linalg.multi_dot(list(matrices)))


def test_the_order_keeps_intermediates_small():
    a, v = da.ones((4000, 4000), chunks=500), da.ones(4000, chunks=500)
    assert len(einsum("ij,jk,k->i", a, a, v).dask) < 8**3


def test_types(random):
    counts, values = random.integers(9, size=(6, 6), dtype=np.int32), random.random(6)
    x, v = da.from_array(counts, (2, 4)), da.from_array(values, 3)
    check(einsum("ij,j,ij->", x, v, x), np.einsum("ij,j,ij->", counts, values, counts))
    check(einsum("ii->i", x), np.diag(counts))
    check(einsum("ij,jk", x, x, dtype=float), counts @ counts.astype(float))
    narrowed = einsum("i,i", v, v, dtype="f4", casting="same_kind")
    check(narrowed, np.float32(values @ values), 1e-6)
    check(
        einsum("i->", da.full(20000, 1 / 3, dtype="f2", chunks=77)),
        np.float16(20000 * np.float16(1 / 3).item()),
        0,
    )
    with pytest.raises(TypeError, match="operand 0 cannot be cast"):
        einsum("i,i", v, v, dtype="f4")


@pytest.mark.parametrize("dtype", ["?", "i4", "u8", object, "g", "f8"])
@pytest.mark.parametrize(
    "keywords",
    [
        {"out": None},
        {"order": "F"},
        {"optimize": True},
        *({"split_every": n} for n in (None, 1, {1: 3})),
    ],
    ids=str,
)
def test_what_dask_takes_gives_dasks_result(random, dtype, keywords):
    x = da.from_array(random.integers(3, size=(6, 6)).astype(dtype), 2)
    for equation, operands in (("ij,jk", (x, x)), ("a...->a", (x,)), ("ij->ji", (x,))):
        ours, theirs = (each(equation, *operands, **keywords) for each in (einsum, da.einsum))
        assert ours.dtype == theirs.dtype
        np.testing.assert_array_equal(ours.compute(), theirs.compute())


def test_a_cast_that_dask_allows_with_optimize_is_allowed():
    x = da.ones((4, 4), chunks=2)
    check(einsum("ij,jk", x, x, dtype="f4", optimize=True), np.full((4, 4), 4, "f4"))


def test_order_lays_out_the_chunks():
    x = da.ones((4, 4), chunks=2)
    chunk = einsum("ij,jk", x, x, order="F").to_delayed()[0, 0].compute()
    assert chunk.flags.f_contiguous and not chunk.flags.c_contiguous


def test_masked_chunks_and_unknown_sizes_go_to_dask(random):
    x = da.from_array(random.random((4, 4)), 2)
    masked, row = da.ma.masked_greater(x, 0.5), x[0][x[0] > -1]
    ours, theirs = (f("ij,ij->ij", masked, x, optimize=True).compute() for f in (einsum, da.einsum))
    np.testing.assert_array_equal(np.ma.filled(ours, -1), np.ma.filled(theirs, -1))
    assert einsum("i,i", row, row).compute() == pytest.approx(x[0].dot(x[0]).compute())


def test_bfloat16_is_summed_in_single_precision():
    bfloat16 = pytest.importorskip("ml_dtypes", reason="ml_dtypes is not installed").bfloat16
    x = da.from_array(np.ones((2, 1024), bfloat16), 8)
    result = einsum("ij,kj", x, x).compute()
    assert result.dtype == bfloat16 and (result == 1024).all()


def test_refusals():
    x = da.ones((4, 6), chunks=2)
    with pytest.raises(ValueError, match=r"6.*4|4.*6"):
        einsum("ij,jk", x, x)
    for operand, cause in [
        (x[x > 0][:, None], "chunks of unknown size"),
        (da.ma.masked_equal(x, 1), "chunks of MaskedArray"),
        (x.astype(int), "in int64"),
    ]:
        with pytest.raises(TypeError, match=f"{cause}, so device='sim' cannot be served"):
            einsum("ij->", operand, device="sim")
    with pytest.raises(TypeError, match="BlockSparse"):
        einsum("ij,j", x, brim.BlockSparse(np.ones(6), [[6]], [(0,)]))
    with pytest.raises(ValueError, match="order is 'X'"):
        einsum("ij->", x, order="X")
    with pytest.raises((ValueError, RuntimeError), match="tpu"):
        einsum("ij->", x, device="tpu").compute()


def test_persisted_chunks_are_not_changed(random):
    values = random.random((6, 6))
    x = da.from_array(values.copy(), 1).persist()
    for _ in range(2):
        check(einsum("ii->", x), values.trace())


def test_a_results_chunks_keep_to_the_configured_size(random):
    u, v = random.random(101), random.random(67)
    with dask.config.set({"array.chunk-size": "4KiB"}):
        result = einsum("i,j", da.from_array(u, 90), v)
    assert 1024 < math.prod(result.chunksize) * 8 <= 4096
    check(result, np.outer(u, v))


@pytest.mark.parametrize(("scheduler", "threads"), [("sync", 1), ("threads", 2)])
def test_memory_does_not_grow_with_the_length_of_a_sum(scheduler, threads):
    side, terms, depth = 256, 4**4, 4
    x = da.arange(terms * 1.0, chunks=1)[:, None] * da.ones(side, chunks=side)
    result = einsum("ki,kj->ij", x, x, device="cpu")
    tracemalloc.start()
    try:
        computed = result.compute(scheduler=scheduler, num_workers=threads)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (computed == sum(k * k for k in range(terms))).all()
    partial_results = peak / computed.nbytes
    print(f"{partial_results:.1f} partial results' worth at the peak, of {terms}")
    assert 4 <= partial_results <= 4 * depth * (threads + 1)


def test_a_network_is_contracted_in_ranges_of_slices():
    from brim.dask import contract

    a = list(np.random.default_rng(6).random((3, 40, 40)))
    expected = np.linalg.multi_dot(a)
    result = contract("ij,jk,kl", *a, memory_limit="2K", tasks=5, device="cpu")
    assert sum(key[0].startswith("slices_range") for key in result.dask) == 5
    np.testing.assert_allclose(result.compute(), expected)
    trace = contract(a[0], [0, 1], a[1], [1, 2], a[2], [2, 0], cuts={1: 4}, device="cpu")
    np.testing.assert_allclose(trace.compute(), np.trace(expected))
    halves = contract("ij,jk,kl", *(each.astype(np.float16) for each in a), device="cpu").compute()
    assert halves.dtype == np.float16
    np.testing.assert_allclose(halves, expected, rtol=2e-3)
    with pytest.raises(TypeError, match="cannot be cast from float64 to float32"):
        contract("ij,jk,kl", *a, dtype="float32")
    info = brim.contract_path("ij,jk,kl", *a)[1]
    np.testing.assert_allclose(brim.dask.einsum("ij,jk,kl", *a, optimize=info), expected)
    with pytest.raises(TypeError, match="plain NumPy"):
        contract("ij,jk", da.ones((2, 2)), np.ones((2, 2)))
