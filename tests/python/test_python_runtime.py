"""Buffers, scopes, kernels and statistics, used well and used out of order."""

import copy
import gc
import re
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import PurePath

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from trials import run_python

import brim
import brim.allocator

SOURCE = """
struct shift { int32_t by; float scale; };

__global__ void axpy(int64_t n, double a, const double *x, double *y) {
    int64_t i = brim_thread_index();
    if (i < n) y[i] += a * x[i];
}

__global__ void reverse_rows(brim_view<const double, 2> from, int32_t *to, shift how) {
    extern __shared__ double row[];
    row[threadIdx.x] = from(blockIdx.y, threadIdx.x);
    __syncthreads();
    double mirrored = row[blockDim.x - 1 - threadIdx.x];
    to[blockIdx.y * blockDim.x + threadIdx.x] = mirrored * how.scale + BY * how.by;
}
"""


def make_kernel(name, device, **keywords):
    return brim.Kernel(SOURCE, name, device=device, compiler_options=["-DBY=100"], **keywords)


def filled(values):
    buffer = brim.Buffer(values.shape, values.dtype)
    buffer.write(values)
    return buffer


def test_a_buffer_starts_as_zeros_and_reads_as_last_written():
    buffer = brim.Buffer((2, 3), "i4")
    assert (buffer.shape, buffer.dtype, buffer.device) == ((2, 3), np.int32, None)
    assert_array_equal(buffer, np.zeros((2, 3)))
    buffer.write([1, 2, 3])
    values = buffer.read()
    values[:] = 0
    assert_array_equal(buffer.read(), [[1, 2, 3]] * 2)
    assert buffer.device == "cpu"
    for shape in ((), 0, (3, 0)):
        edge = brim.Buffer(shape)
        edge.write(7)
        assert_array_equal(edge.read(), np.full(shape, 7.0), strict=True)


def test_buffers_stay_on_the_device_between_contractions(rng, device):
    values = rng.random((6, 6))
    a = filled(values)
    before = brim.statistics(device)
    square = brim.einsum("ij,jk->ik", a, a, device=device)
    brim.einsum("ij,jk->ik", a, a, out=square, beta=1, device=device)
    after = brim.statistics(device)
    assert isinstance(square, brim.Buffer) and square.device.startswith(device)
    assert after["uploaded"] - before["uploaded"] == (0 if device == "cpu" else values.nbytes)
    assert after["downloaded"] == before["downloaded"]
    assert_allclose(square.read(), 2 * values @ values)


def test_buffers_mix_with_arrays_convert_and_overlap(rng):
    values, whole = rng.random((3, 3)), np.arange(9).reshape(3, 3)
    a = filled(values)
    assert_allclose(brim.tensordot(a, whole, 1).read(), values @ whole)
    assert_allclose(brim.einsum("ij,jk", filled(whole), a, out=np.empty((3, 3))), whole @ values)
    assert_array_equal(brim.einsum("ij->ji", a).read(), values.T)
    assert brim.einsum("ij,jk", a, a, out=a) is a
    assert_allclose(a.read(), values @ values)


def test_a_subclass_may_be_the_first_array_of_its_kind():
    printed = run_python("""
        import brim
        class Mine(brim.Buffer): pass
        print(type(brim.einsum("i,i->i", Mine(2), Mine(2))).__name__)
    """)
    assert printed == "Buffer\n"


def test_a_closed_buffer_refuses_every_use():
    buffer, other = brim.Buffer(3), brim.Buffer(3)
    brim.einsum("i,i", buffer, other)
    buffer.close()
    buffer.close()
    reuses_its_record = filled(np.ones(3))
    for use in (
        buffer.read,
        buffer.demote,
        lambda: buffer.write(1),
        lambda: buffer.device,
        lambda: buffer.prefetch("sim"),
        lambda: brim.einsum("i,i", buffer, other),
    ):
        with pytest.raises(ValueError, match="buffer"):
            use()
    buffer = use = None
    assert_array_equal(reuses_its_record.read(), 1)


def test_a_buffer_goes_with_its_last_reference(gpu):
    gc.collect()
    live = brim.statistics(gpu)["live"]
    buffer = filled(np.ones(1000))
    buffer.prefetch(gpu)
    assert brim.statistics(gpu)["live"] == live + 8000
    del buffer
    assert brim.statistics(gpu)["live"] == live


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        (ValueError, lambda: brim.Buffer((-1, -1))),
        (ValueError, lambda: brim.Buffer((1 << 40, 1 << 40))),
        (TypeError, lambda: brim.Buffer(2.5)),
        (TypeError, lambda: brim.Buffer(2, object)),
        (ValueError, lambda: brim.Buffer(2).write([1, 2, 3])),
        (TypeError, lambda: copy.copy(brim.Buffer(2))),
        (TypeError, lambda: brim.transpose(brim.Buffer(2))),
        (ValueError, lambda: brim.statistics(0)),
        (ValueError, lambda: brim.set_host_limit(-1)),
    ],
)
def test_a_bad_request_is_refused(kind, call):
    with pytest.raises(kind):
        call()


def test_buffers_spill_past_the_host_limit(tmp_path):
    printed = run_python(f"""
        import brim, pathlib
        brim.set_host_limit(1 << 21, pathlib.Path({str(tmp_path)!r}))
        buffers = [brim.Buffer(1 << 17) for _ in range(8)]
        for number, buffer in enumerate(buffers):
            buffer.write(number)
        print([int(b.read().mean()) for b in buffers], brim.statistics("cpu")["spilled"] > 0)
    """)
    assert printed == f"{list(range(8))} True\n"


def test_a_scope_keeps_only_its_outputs(rng, device):
    values = rng.random((6, 6))
    with brim.Scope(device) as outer:
        with brim.Scope(parent=outer) as inner:
            assert inner.device == outer.device and inner.device.startswith(device)
            a, passed_up = inner.buffer((6, 6)), inner.output(inner.buffer((6, 6)))
            a.write(values)
            brim.einsum("ij,jk->ik", a, a, out=passed_up, device=inner.device)
            inner.buffer(1)  # dropped before the end
            inner.buffer(1).close()
        with pytest.raises(ValueError):
            a.read()
        kept = outer.output(brim.einsum("ij,jk->ik", passed_up, passed_up, device=outer.device))
    with pytest.raises(ValueError):
        passed_up.read()
    assert outer.statistics["downloaded"] == (0 if device == "cpu" else 2 * values.nbytes)
    assert_allclose(kept.read(), np.linalg.matrix_power(values, 4))


def test_scopes_keep_the_threads_device_and_return_their_lease_after_an_exception():
    devices = set()
    for _ in range(4):
        with pytest.raises(KeyError), brim.Scope("sim", exclusive=True) as scope:
            devices.add(scope.device)
            raise KeyError
    assert devices == {brim.get_device("sim")}


def test_a_scope_out_of_order_is_an_error():
    outer = brim.Scope("cpu")
    with pytest.raises(RuntimeError, match="not open"):
        outer.buffer(1)
    with outer:
        with ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match="thread"):
            pool.submit(outer.buffer, 1).result()
        with brim.Scope(parent=outer), pytest.raises(RuntimeError, match="nested"):
            outer.__exit__(None, None, None)
        twin = copy.copy(outer)
    for use in (outer.__enter__, lambda: outer.buffer(1), brim.Scope(parent=outer).__enter__):
        with pytest.raises(RuntimeError):
            use()
    with pytest.raises(ValueError):
        twin.buffer(1)


def test_a_scope_reports_a_kernels_fault_but_the_first_error_wins():
    printed = run_python("""
        import brim
        for device, error in (("sim:0", None), ("sim:1", KeyError())):
            try:
                with brim.Scope(device):
                    source = "__global__ void bad() { *(volatile int *)64 = 1; }"
                    brim.Kernel(source, "bad", device=device)[1, 1]()
                    if error:
                        raise error
            except Exception as caught:
                print(type(caught).__name__, "illegal" in str(getattr(caught, "__notes__", caught)))
    """)
    assert printed == "RuntimeError True\nKeyError True\n"


def test_a_launch_outlives_its_kernel_and_its_inputs(rng, gpu):
    values = rng.random(100)
    y = filled(values)
    make_kernel("axpy", gpu)[4, 32](100, 2.0, filled(values), y)
    gc.collect()
    make_kernel("axpy", gpu).forall(100)(np.int64(100), np.float64(1), y, y)
    make_kernel("axpy", gpu).forall(0)(0, 1.0, y, y)
    assert_allclose(y.read(), 6 * values)


def test_a_kernel_takes_views_structs_and_shared_memory(gpu):
    values, to = np.arange(12.0).reshape(3, 4), brim.Buffer((3, 4), np.int32)
    how = np.array((5, 2), [("by", "i4"), ("scale", "f4")])[()]
    make_kernel("reverse_rows", gpu)[(1, 3), [4], 32](brim.Kernel.view(filled(values)), to, how)
    assert_array_equal(to.read(), 2 * values[:, ::-1] + 500)


def test_a_bad_launch_says_why_and_runs_nothing(gpu):
    axpy, x, y = make_kernel("axpy", gpu), filled(np.ones(4)), brim.Buffer(4)
    for kind, words, launch in [
        (TypeError, "kernel[grid, block]", lambda: axpy(4, 1.0, x, y)),
        (TypeError, "kernel[grid, block]", lambda: axpy[4](4, 1.0, x, y)),
        (ValueError, "0 dimensions", lambda: axpy[1, ()](4, 1.0, x, y)),
        (ValueError, "grid y is 65536", lambda: axpy[(1, 65536), 4](4, 1.0, x, y)),
        (ValueError, "block x is 0", lambda: axpy[1, 0](4, 1.0, x, y)),
        (ValueError, "negative", lambda: axpy[1, 4, -1](4, 1.0, x, y)),
        (ValueError, "negative", lambda: axpy.forall(-1)(4, 1.0, x, y)),
        (
            TypeError,
            "takes double, but was given float",
            lambda: axpy[1, 4](4, np.float32(1), x, y),
        ),
        (TypeError, "takes 4 arguments, not 3", lambda: axpy[1, 4](4, 1.0, x)),
        (TypeError, "argument 3: it is not on a GPU", lambda: axpy[1, 4](4, 1.0, np.ones(4), y)),
        (TypeError, "cannot take list", lambda: axpy[1, 4](4, 1.0, [1.0], y)),
        (TypeError, "cannot take str", lambda: axpy[1, 4](4, "1", x, y)),
    ]:
        with pytest.raises(kind, match=re.escape(words)):
            launch()
    assert_array_equal(y.read(), 0)


def test_a_kernel_that_cannot_be_made_says_why(gpu):
    with pytest.raises(RuntimeError, match="nonsense"):
        brim.Kernel("__global__ void f(int n) { nonsense; }", "f", device=gpu, signature="int n")
    with pytest.raises(RuntimeError, match="sim"):
        make_kernel("axpy", "cpu")


def test_timings_list_every_operation():
    printed = run_python("""
        import brim, numpy as np
        brim.start_timing("cpu")
        for n in (*range(1, 71), 70):
            brim.einsum("i,i", np.ones(n), np.ones(n))
        rows = brim.timings("cpu")
        print(len(rows), sum(row[1] for row in rows), all("contraction" in row[0] for row in rows))
    """)
    assert printed == "70 71 True\n"


def test_timings_name_the_equation():
    printed = run_python("""
        import brim, numpy as np
        a = np.ones((2, 2))
        brim.start_timing("cpu")
        brim.einsum("ij,jk", a, a)
        brim.einsum("...a,éa->é...", a, a)
        brim.tensordot(a, a, 1)
        brim.einsum(",".join(["ij"] * 20), *[a] * 20)
        brim.program("y[i] = exp(x[ij])")(x=a)
        brim.program("é" * 30 + "[] = x[ii]")(x=a)
        print(*sorted({name.split(": ")[1] for name, _, _ in brim.timings("cpu")}), sep=";", end="")
    """)
    assert printed.split(";") == [
        "ab,bc->ac",
        "ba,ca->cb",
        "ij," * 14 + "ij...",
        "ij,jk->ik",
        "program for y",
        "program for " + "é" * 16 + "...",
    ]


def test_a_write_broadcasts_as_an_assignment_does():
    buffer = brim.Buffer((2, 3))
    buffer.write([[[1, 2, 3]]])
    assert buffer.read().tolist() == [[1, 2, 3]] * 2
    with pytest.raises(ValueError, match=r"from shape \(4,\) into shape \(2,3\)"):
        buffer.write(np.ones(4))


@pytest.mark.parametrize(
    ("text", "size"), [("65536", 65536), ("3k", 3072), ("1.5G", 3 << 29), ("2T", 2 << 40)]
)
def test_a_size_may_be_written_as_for_the_command(text, size):
    brim.allocator.set_limit(text, "sim:1")
    try:
        assert brim.statistics("sim:1")["limit"] == size
    finally:
        brim.allocator.set_limit(None, "sim:1")


def test_a_limit_that_nothing_fits_is_explained():
    source = """
        import brim.allocator
        brim.allocator.set_limit("1M")
        try:
            brim.Buffer(4).prefetch("sim")
        except MemoryError as error:
            print(error)
    """
    assert "usable in steps of 2" in run_python(source, BRIM_DEVICE="sim")


def test_the_limit_is_for_the_gpu_that_computes():
    source = """
        import brim.allocator
        brim.allocator.set_limit("2M")
        print([brim.statistics(each)["limit"] >> 20 for each in (None, "sim:1", "sim:0")])
    """
    assert run_python(source, BRIM_DEVICE="sim:1") == "[2, 2, 0]\n"


def test_a_device_is_whatever_prints_as_one():
    with brim.Scope(PurePath("sim:1")) as scope:
        assert scope.device == "sim:1"


def test_every_size_is_read_alike():
    a = np.ones((32, 32))
    explain = [
        brim.plan("ij,jk,kl", a, a, a, device="cpu", memory_limit=limit).explain()
        for limit in ("3K", 3072, None)
    ]
    assert explain[0] == explain[1] != explain[2]
    for take in (
        lambda size: brim.einsum("ij,jk", a, a, memory_limit=size),
        lambda size: brim.tensordot(a, a, memory_limit=size),
        lambda size: brim.allocator.set_limit(size, "sim"),
        brim.set_host_limit,
    ):
        for text in ("", "0", "0.1", "-1", "4GB", "4 G", "1e3", "1.G"):
            with pytest.raises(ValueError, match="must be a size such as"):
                take(text)


def test_a_device_may_be_anything_that_prints_as_its_name():
    assert brim.statistics(PurePath("sim:1")) == brim.statistics("sim:1")


@pytest.mark.parametrize(
    ("name", "needs"),
    [("", "numpy"), (".allocator", "numpy"), (".dask", "dask"), (".pyscf", "numpy"),
     (".torch", "torch")],
)  # fmt: skip
def test_a_module_shows_only_its_public_names(name, needs):
    pytest.importorskip(needs, reason=f"{needs} is not installed")
    module = import_module(f"brim{name}")
    shown = {each for each in dir(module) if not each.startswith("_")}
    submodules = set() if name else {"allocator", "dask", "pyscf", "torch"}
    assert shown - submodules == set(module.__all__)
