"""The three libraries' hooks over a simulated GPU's pool.

The libraries cannot see that GPU, so here they only allocate, and are told their device and stream.
"""

import ctypes
import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import PRELUDE, finish, start

import brim.allocator

os.environ["CUDA_VISIBLE_DEVICES"] = ""  # the simulator's handles must not reach a real GPU
exec(PRELUDE, {})
torch = pytest.importorskip("torch")
cupy = pytest.importorskip("cupy")
pytest.importorskip("numba_cuda")

from brim.allocator import _cupy, _numba, _torch  # noqa: E402

gc.freeze()  # or each of the many collections here walks through all three libraries

MIB = 1 << 20
SIZE = 8 * MIB
c_api = ctypes.CDLL(brim._core.__file__)
c_api.brim_stream_handle.restype = c_api.brim_stream_default.restype = c_void_p


def pool(name):
    return brim.statistics("sim:0")[name]


class Stream:
    """A stream of the simulator, whose work runs only when something waits for it."""

    def __init__(self, device=b"sim:0", default=False):
        found, self.stream = c_void_p(), c_void_p()
        assert c_api.brim_device_get(None, device, byref(found)) == 0
        if default:
            self.stream = c_void_p(c_api.brim_stream_default(found))
        else:
            assert c_api.brim_stream_create(found, byref(self.stream)) == 0
        self.handle = 0 if default else c_api.brim_stream_handle(self.stream)

    def copy(self, to, source):
        assert c_api.brim_copy(c_void_p(to), c_void_p(source), c_size_t(SIZE), self.stream) == 0

    def write(self, pointer, value):
        values = np.full(SIZE, value, np.uint8)
        self.copy(pointer, values.ctypes.data)
        self.wait()

    def read_later(self, pointer):
        values = np.zeros(SIZE, np.uint8)
        self.copy(values.ctypes.data, pointer)
        return values

    def wait(self):
        assert c_api.brim_stream_synchronize(self.stream) == 0

    def destroy(self):
        assert c_api.brim_stream_destroy(self.stream) == 0


class Torch:
    error = torch.OutOfMemoryError

    def __init__(self):
        with ThreadPoolExecutor() as threads:  # two compiles, of several seconds each
            driver = threads.submit(_torch.compiled, Path(__file__).with_name("torch_driver.cpp"))
            self.hooks = _torch.hooks("sim")
        self.driver = ctypes.CDLL(driver.result())
        self.driver.attach(c_void_p(self.hooks["alloc"]), c_void_p(self.hooks["free"]))
        self.driver.call_catching.restype = c_char_p

    def use(self, handle, external=False, device=0):
        number = handle if external else 1 if handle else 0
        self.driver.make_current(device, c_void_p(handle), c_int64(number))

    def allocate(self, size):
        tensor = torch.empty(size, dtype=torch.uint8)
        return tensor, tensor.untyped_storage().data_ptr()

    def call(self, hook, first=0, second=0):
        """The message of what the hook threw, if anything."""
        return self.driver.call_catching(*map(c_void_p, (self.hooks[hook], first, second)))


class CuPy:
    error = cupy.cuda.memory.OutOfMemoryError

    def __init__(self):
        _cupy.getDevice, _cupy.get_current_stream = lambda: 0, lambda device: self.stream
        _cupy.prepare("sim")()

    def use(self, handle, external=False):
        self.stream = (
            cupy.cuda.ExternalStream(handle, 0) if external else SimpleNamespace(ptr=handle)
        )

    def allocate(self, size):
        memory = cupy.cuda.alloc(size)
        return memory, memory.ptr


class Numba:
    error = _numba.driver.CudaAPIError

    def __init__(self):
        _numba.prepare("sim")()
        self.context = _numba.driver.Context(SimpleNamespace(id=0), None)

    def use(self, handle):
        pass

    def allocate(self, size):
        memory = self.context.memalloc(size)
        return memory.view(0), memory.device_pointer_value


@pytest.fixture(scope="module")
def plugged():
    return {"torch": Torch(), "cupy": CuPy(), "numba": Numba()}


@pytest.fixture
def libraries(plugged):
    """They share a pool with room for one block."""
    brim.allocator.set_limit(SIZE, "sim:0")
    for each in plugged.values():
        each.use(0)
    yield plugged
    gc.collect()
    brim.allocator.trim("sim:0")
    assert pool("reserved") == 0


NAMES = ["torch", "cupy", "numba"]
pytestmark = pytest.mark.filterwarnings("ignore:.*ExternalStream.*:DeprecationWarning")


@pytest.mark.parametrize("second", NAMES)
@pytest.mark.parametrize("first", NAMES)
def test_one_library_gets_anothers_memory_after_the_work_on_it(libraries, first, second):
    reader, writer = Stream(), Stream()
    libraries[first].use(reader.handle)
    array, pointer = libraries[first].allocate(SIZE)
    reader.write(pointer, 1)
    copy = reader.read_later(pointer)
    libraries[second].use(writer.handle)
    del array

    _array, pointer = libraries[second].allocate(SIZE)
    writer.write(pointer, 2)
    reader.wait()
    assert (copy == 1).all()
    assert pool("live") == pool("reserved") == SIZE


@pytest.mark.parametrize("name", NAMES)
def test_running_out_raises_the_librarys_own_exception(libraries, name):
    library = libraries[name]
    held = library.allocate(SIZE - MIB)
    for size in (2 * MIB, 1 << 60):
        with pytest.raises(library.error, match=f"{size}|{size:,}") as caught:
            library.allocate(size)
        assert name != "numba" or caught.value.code == 2
        assert name != "torch" or str(caught.value).startswith("CUDA out of memory. ")
    assert library.allocate(MIB)[1] != held[1]


@pytest.mark.parametrize("name", ["cupy", "numba"])
def test_garbage_is_collected_before_giving_up(libraries, name):
    cycle = [libraries["torch"].allocate(SIZE)]
    cycle.append(cycle)
    gc.collect()
    del cycle
    assert pool("live") == SIZE
    assert libraries[name].allocate(SIZE)[1]


def test_empty_arrays(libraries):
    tensors = [libraries["torch"].allocate(0) for _ in range(2)]
    assert tensors[0][1] != tensors[1][1]  # PyTorch keeps its records by pointer
    assert libraries["cupy"].allocate(0)[1] == 0


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_a_stream_reuses_its_own_blocks_without_waiting(libraries, name):
    library, stream = libraries[name], Stream()
    for external in (True, False):
        library.use(stream.handle, external)
        array, pointer = library.allocate(SIZE)
        stream.write(pointer, 1)
        copy = stream.read_later(pointer)
        if not external:
            library.use(0)
        del array
        library.use(stream.handle, external)
        assert library.allocate(SIZE)[1] == pointer
        assert not copy.any()
        stream.wait()


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_an_external_stream_may_be_destroyed_before_its_arrays(libraries, name):
    library, stream = libraries[name], Stream()
    library.use(stream.handle, external=True)
    array, pointer = library.allocate(SIZE)
    stream.write(pointer, 1)
    copy = stream.read_later(pointer)
    library.use(0)
    stream.destroy()
    del array
    assert pool("live") == 0
    _array, pointer = library.allocate(SIZE)
    Stream(default=True).write(pointer, 2)
    assert (copy == 1).all()


def test_a_cupy_stream_outlives_its_arrays_in_a_cycle(libraries):
    live_at_its_end = []

    class Owner(SimpleNamespace):
        def __del__(self):
            live_at_its_end.append(pool("live"))

    library = libraries["cupy"]
    library.stream = Owner(ptr=Stream().handle)
    cycle = [library.allocate(SIZE)]
    cycle.append(cycle)
    library.use(0)
    del cycle
    gc.collect()
    gc.collect()
    assert live_at_its_end == [0]


def test_cupys_per_thread_stream_is_not_mistaken_for_another_threads(libraries, monkeypatch):
    streams, free = [], brim._core.free_raw
    monkeypatch.setattr(
        brim._core, "free_raw", lambda *given: (streams.append(given[2]), free(*given))
    )
    libraries["cupy"].use(cupy.cuda.Stream.ptds.ptr)
    arrays = [libraries["cupy"].allocate(MIB) for _ in range(2)]
    arrays.pop()
    thread = threading.Thread(target=arrays.clear)
    thread.start()
    thread.join()
    assert streams == [cupy.cuda.Stream.ptds.ptr, brim._core.ANY_STREAM]


def test_record_stream(libraries):
    library, default, side = libraries["torch"], Stream(default=True), Stream()
    tensor, pointer = library.allocate(SIZE)
    default.write(pointer, 1)
    copy = side.read_later(pointer)
    assert library.call("record_stream", pointer, side.handle) is None
    assert library.call("record_stream", copy.ctypes.data, side.handle) is None
    assert b"another device" in library.call("record_stream", pointer, Stream(b"sim:1").handle)
    del tensor
    _tensor, pointer = library.allocate(SIZE)
    default.write(pointer, 2)
    side.wait()
    assert (copy == 1).all()


def test_empty_cache_trims_but_not_in_a_capture(libraries):
    library = libraries["torch"]
    library.allocate(SIZE)
    for hook, reserved in [("begin_capture", SIZE), ("end_capture", 0)]:
        assert library.call(hook) is library.call("empty_cache") is None
        assert pool("reserved") == reserved


def test_a_memory_fraction_sets_the_limit(libraries):
    set_fraction = ctypes.CFUNCTYPE(None, c_double, c_int)(libraries["torch"].hooks["set_fraction"])
    for fraction, limit in [(0.25, 20 << 30), (0.0, 1), (1.0, 0)]:
        set_fraction(fraction, 0)
        assert pool("limit") == limit


def test_pytorch_is_refused_a_second_gpu(libraries):
    libraries["torch"].allocate(1)
    libraries["torch"].use(0, device=1)
    with pytest.raises(RuntimeError, match="one GPU a process, and sim:0 came before sim:1"):
        libraries["torch"].allocate(1)


def test_numba_counts_the_cache_as_free(libraries, monkeypatch):
    monkeypatch.setitem(vars(_numba.driver.driver), "cuMemGetInfo", lambda: (3 * MIB, 99 * MIB))
    numba = libraries["numba"]
    numba.allocate(SIZE)
    held = numba.allocate(2 * MIB)
    assert numba.context.get_memory_info() == (6 * MIB, 99 * MIB)
    brim.allocator.set_limit(None, "sim:0")
    assert numba.context.get_memory_info() == (9 * MIB, 99 * MIB)
    with pytest.raises(NotImplementedError, match="other processes"):
        numba.context.memory_manager.get_ipc_handle(held[0])


ENDING = """
    import os, sys, warnings
    from test_allocator_sim import CuPy, Numba, Torch
    libraries = [Torch(), CuPy(), Numba()]
    for library in libraries:
        library.use(0)
    sys.arrays = [library.allocate(100) for library in libraries]
    cycle = [library.allocate(100) for library in libraries]
    cycle.append(cycle)
    warnings.filterwarnings("ignore", ".*multi-threaded.*fork")
    if os.fork() == 0:
        sys.arrays.clear()
        os._exit(0)
    print(os.wait()[1], brim.statistics("sim:0")["live"])
"""

INSTALLING = """
    import os, types, cupy, torch
    from unittest.mock import patch
    from numba.cuda.cudadrv import driver
    from brim.allocator import install

    def changed():
        return [cupy.cuda.get_allocator() != before, driver._memory_manager is not None,
                torch.cuda.get_allocator_backend() == "pluggable"]

    def refused(words, *libraries, error=RuntimeError):
        with pytest.raises(error, match=words):
            install(*libraries)
        assert changed() == [False] * 3

    before = cupy.cuda.get_allocator()
    refused("'jax' is not", "cupy", "jax", error=ValueError)
    with patch.object(torch.cuda, "_initialized", True):
        refused("PyTorch has started CUDA")
    gpu = types.SimpleNamespace(id=0, primary_context=types.SimpleNamespace(memory_manager=0))
    with patch.dict(driver.driver.devices, {0: gpu}):
        refused("Numba has started on GPU 0")
    with patch.dict(os.environ, BRIM_CACHE_DIR=".", CXX="./no-such-compiler"):
        refused("install a compiler")
    with patch.dict(os.environ, BRIM_CACHE_DIR=".", CXX="c++ --no-such-option"):
        refused("(?s)failed:.*no-such-option")
    assert os.listdir() == []

    assert install("numba") == ("numba",) and changed() == [False, True, False]
    for again in range(2):
        assert install() == ("cupy", "numba", "torch") and changed() == [True] * 3
    assert not torch.cuda.is_initialized()
"""


@pytest.fixture(scope="module")
def processes(plugged, tmp_path_factory):
    """Each spends most of its time importing the libraries, so they run side by side."""
    environment = os.environ | {"PYTHONPATH": str(Path(brim.__file__).parents[1])}
    with (
        start(ENDING, cwd=Path(__file__).parent, env=environment) as ending,
        start(INSTALLING, cwd=tmp_path_factory.mktemp("empty"), env=environment) as installing,
    ):
        yield {"ending": ending, "installing": installing}


def test_arrays_may_outlive_the_interpreter_or_cross_a_fork(processes):
    assert finish(processes["ending"]).split() == ["0", "600"]


def test_install_changes_all_or_none(processes):
    finish(processes["installing"])
