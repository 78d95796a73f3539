"""GPU arrays that offer only DLPack or __cuda_array_interface__.

Most are stand-ins, whose capsules NumPy makes. The simulator runs work only when something waits
for it, so there a missing wait gives a wrong answer.
"""

import ctypes
import sys
import weakref
from ctypes import byref, c_size_t, c_void_p
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from trials import FLOATS, HAS_GPU, assert_contraction, draw_trial, draw_values

import brim
from brim import _core
from brim._libraries import foreign_arrays

c_api = ctypes.CDLL(_core.__file__)
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="this machine has no NVIDIA GPU")


class OnGpu(np.ndarray):
    def __repr__(self):  # NumPy's would read the elements, and crash the report of a failure
        return f"OnGpu({self.__array_interface__})"


class Producer:
    """Another library, with streams of its own that do not wait for the default one."""

    def __init__(self, device):
        self.device, self.blocks = device, []
        found, self.writer, self.reader = c_void_p(), c_void_p(), c_void_p()
        assert c_api.brim_device_get(None, device.encode(), byref(found)) == 0
        for stream in (self.writer, self.reader):
            assert c_api.brim_stream_create(found, byref(stream)) == 0

    def close(self):
        _core.synchronize(self.device)
        for address, _ in self.blocks:
            _core.free_raw(self.device, address, _core.ANY_STREAM)
        for stream in (self.writer, self.reader):
            assert c_api.brim_stream_destroy(stream) == 0

    def copy(self, to, source, size, stream):
        assert c_api.brim_copy(c_void_p(to), c_void_p(source), c_size_t(size), stream) == 0

    def upload(self, values):
        """Queues a copy of all that `values` is a view of. The host cannot read the result."""
        whole = values if values.base is None else values.base
        address = _core.alloc_raw(self.device, whole.nbytes or 1, _core.ANY_STREAM)
        self.blocks.append((address, whole))
        self.copy(address, whole.ctypes.data, whole.nbytes, self.writer)
        start = address + values.ctypes.data - whole.ctypes.data
        interface = values.__array_interface__ | {"data": (start, not values.flags.writeable)}
        return np.asarray(SimpleNamespace(__array_interface__=interface)).view(OnGpu)

    def read_back(self):
        """Brings every array that was uploaded up to date."""
        for address, whole in self.blocks:
            self.copy(whole.ctypes.data, address, whole.nbytes, self.reader)
        assert c_api.brim_stream_synchronize(self.reader) == 0


class WithInterface:
    def __init__(self, array):
        self.array = array

    @property
    def __cuda_array_interface__(self):
        return self.array.__array_interface__

    def __array__(self, dtype=None, copy=None):
        raise AssertionError("it was copied to the host")


class WithDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream, max_version=None):
        assert stream == 1
        return self.array.__dlpack__(max_version=max_version)


class WithOldDLPack(WithDLPack):
    def __dlpack__(self, *, stream):
        return super().__dlpack__(stream=stream)


class WithBoth(WithOldDLPack, WithInterface):
    pass


@pytest.fixture
def producer(gpu, monkeypatch):
    if gpu == "sim":
        monkeypatch.setattr(foreign_arrays, "_DEVICE_KIND", "sim")
        monkeypatch.setattr(foreign_arrays, "_gpu_of", lambda address: 0)
    made = Producer(gpu)
    yield made
    made.close()


@pytest.fixture(params=[WithInterface, WithDLPack, WithBoth])
def put(request, producer):
    return lambda values: request.param(producer.upload(values))


def draw_view(rng, shape, dtype):
    steps = rng.choice([1, 1, 2, -1], len(shape))
    extents = [n * abs(step) for n, step in zip(shape, steps, strict=True)]
    whole = np.array(draw_values(rng, extents[::-1], dtype), order="C")
    return whole.T[(*(slice(None, None, int(step)) for step in steps), ...)]


def test_results_match_numpy_and_are_its_arrays(rng, put):
    for _ in range(8):
        (equation, shapes), dtype = draw_trial(rng), rng.choice(FLOATS)
        arrays = [draw_view(rng, shape, dtype) for shape in shapes]
        result = brim.einsum(equation, *map(put, arrays), alpha=-2)
        assert isinstance(result, np.ndarray | np.generic) and result.dtype == dtype
        assert_contraction(result, equation, arrays, alpha=-2)


def test_out_is_complete_on_return_and_nothing_crosses_the_bus(rng, producer, put):
    plan = brim.plan("ij,jk", np.ones((5, 6)), np.ones((6, 7)))
    for call in (plan, plan, lambda *given, **more: brim.tensordot(*given, 1, **more)):
        a, b, c = (draw_view(rng, shape, "f8") for shape in [(5, 6), (6, 7), (5, 7)])
        expected, out, before = a @ b + 2 * c, put(c), brim.statistics(producer.device)
        assert call(put(a), put(b), out=out, beta=2) is out
        producer.read_back()
        assert_allclose(c, expected)
        assert brim.statistics(producer.device)["downloaded"] == before["downloaded"]


def test_conversions_overlaps_and_transposes(rng, producer, put):
    a, counts = rng.random((4, 4)), rng.integers(9, size=(8, 4))[::-2]
    assert_allclose(brim.einsum("ij,jk,kl", put(counts), put(a), a), counts @ a @ a)
    assert_array_equal(brim.einsum("ij,jk", put(counts[:0]), a), np.empty((0, 4)))
    assert_array_equal(brim.transpose(put(counts)), counts.T)
    assert_array_equal(brim.einsum("ii->i", put(a)), np.diag(a))
    assert brim.einsum("ij,jk", *[put(a.T)] * 2).flags.f_contiguous
    expected, both = a @ a + a, put(a)
    assert brim.einsum("ij,jk", both, both, out=both, beta=1) is both
    producer.read_back()
    assert_allclose(a, expected)


def test_packed_and_byte_swapped_arrays_are_converted(producer):
    records = np.zeros(3, [("pad", "u1"), ("value", "f8")])
    records["value"] = 1, 2, 3
    for values in (records["value"], records["value"].astype(">f8")):
        assert brim.einsum("i,i", WithInterface(producer.upload(values)), [1, 10, 100]) == 321


def test_an_array_is_not_kept(put):
    array = put(np.ones(3))
    inner = weakref.ref(array.array)
    assert brim.einsum("i->", array) == 3
    del array
    assert inner() is None


def test_refusals(producer):
    a, frozen = np.ones(3), np.ones(3)
    frozen.flags.writeable = False
    masked = producer.upload(a).__array_interface__ | {"mask": a}
    with pytest.raises(TypeError, match="has a mask"):
        brim.einsum("i->", SimpleNamespace(__cuda_array_interface__=masked))
    assert brim.einsum("i->", WithOldDLPack(producer.upload(a))) == 3
    for kind, values in [(WithInterface, frozen), (WithDLPack, frozen), (WithOldDLPack, a)]:
        with pytest.raises(ValueError, match="out is read-only"):
            brim.einsum("i->i", 2 * a, out=kind(producer.upload(values)))
    with pytest.raises(TypeError, match="out holds int64"):
        brim.einsum("i->i", a, out=WithDLPack(producer.upload(np.ones(3, int))), casting="unsafe")
    producer.read_back()
    assert (a == 1).all() and (frozen == 1).all()


def test_bfloat16_and_gradients(producer):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")

    def put(bits):
        return WithDLPack(torch.from_dlpack(producer.upload(bits)).view(torch.bfloat16))

    bits = torch.tensor([1.0, 2, 3], dtype=torch.bfloat16).view(torch.int16).numpy().copy()
    x = put(bits)
    if "ml_dtypes" in sys.modules:
        assert repr(brim.einsum("i,i", x, x).dtype) == "dtype(bfloat16)"
    else:
        with pytest.raises(TypeError, match="NumPy has no bfloat16"):
            brim.einsum("i,i", x, x)
    assert brim.einsum("i,i", x, x, dtype="float32") == 14
    weights = torch.ones(3, requires_grad=True)
    brim.einsum("i,i", x, weights).backward()
    assert weights.grad.tolist() == [1, 2, 3]
    brim.einsum("i,j,i->i", x, x, np.int8([1, 1, 2]), out=x)
    producer.read_back()
    assert torch.from_numpy(bits).view(torch.bfloat16).tolist() == [6, 12, 36]


@needs_gpu
def test_numbas_arrays_on_a_busy_stream(rng, monkeypatch):
    monkeypatch.setattr(np, "row_stack", np.vstack, raising=False)  # numba-cuda 0.30 imports it
    pytest.importorskip("numba_cuda", reason="numba-cuda is not installed")
    cupy = pytest.importorskip("cupy", reason="CuPy is not installed")
    from numba import cuda

    spin = cupy.RawKernel(
        'extern "C" __global__ void spin() {'
        "    for (long long start = clock64(); clock64() - start < 100000000;) {} }",
        "spin",
    )
    values = rng.random((96, 96))
    source, side = cupy.asarray(values), cupy.cuda.Stream(non_blocking=True)
    for _ in range(3):  # the first compiles, which outlasts the delay
        a, out = (cuda.to_device(np.full_like(values, np.nan)) for _ in range(2))
        alias = cupy.asarray(a)
        cuda.synchronize()
        with side:
            spin((1,), (1,), ())
            cupy.copyto(alias, source)
        assert brim.einsum("ij,jk", a, a, out=out) is out
        with side:
            assert_allclose(cupy.asarray(out).get(), values @ values)
    assert_allclose(brim.einsum("ij,jk", a, source).get(), values @ values)


@needs_gpu
def test_jaxs_arrays(rng, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax", reason="JAX is not installed")
    if jax.default_backend() != "gpu":
        pytest.skip("JAX sees no NVIDIA GPU")
    values = rng.integers(4, size=(64, 64)).astype("f4")
    a = jax.numpy.asarray(values) + 1
    result = brim.einsum("ij,jk", a, a.astype("bfloat16"))
    assert type(result) is np.ndarray
    assert_array_equal(result, (values + 1) @ (values + 1))
    with pytest.raises(ValueError, match="out is read-only"):
        brim.einsum("ij->ij", values, out=a)
