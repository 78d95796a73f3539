"""PyTorch, CuPy and Numba at work on Brim's pool, on a real GPU. Some tests fill it."""

import gc

import numpy as np
import pytest
from support import PRELUDE, finish, start

import brim.allocator

if not brim._core.device_count("cuda"):
    pytest.skip("there is no GPU", allow_module_level=True)

exec(PRELUDE, {})
torch = pytest.importorskip("torch")
cupy = pytest.importorskip("cupy")
pytest.importorskip("numba_cuda")

from numba import cuda  # noqa: E402

MIB = 1 << 20
COUNT = 16 * MIB
BYTES = 4 * COUNT
SLOW = 100_000_000  # cycles

ALLOCATE = {
    "torch": lambda size: torch.empty(size, dtype=torch.uint8, device="cuda"),
    "cupy": lambda size: cupy.empty(size, np.uint8),
    "numba": lambda size: cuda.device_array(size, np.uint8),
}


def pool(name):
    return brim.statistics("cuda")[name]


@pytest.fixture(autouse=True)
def installed():
    assert brim.allocator.install() == ("cupy", "numba", "torch")
    yield
    torch.cuda.synchronize()
    gc.collect()
    brim.allocator.set_limit(None)
    brim.allocator.trim()


def leave_room_for(size):
    """So that a block which is freed is the only one to be had."""
    brim.allocator.trim()
    brim.allocator.set_limit(pool("reserved") + size)


def test_all_three_compute_in_the_pool():
    @cuda.jit
    def add(a, b, total):
        i = cuda.grid(1)
        total[i] = a[i] + b[i]

    live = pool("live")
    a, b = torch.arange(MIB, dtype=torch.float32, device="cuda"), cupy.full(MIB, 2, np.float32)
    total = cuda.device_array(MIB, np.float32)
    assert pool("live") == live + 3 * 4 * MIB
    add[MIB // 256, 256](a, b, total)
    assert (total.copy_to_host() == np.arange(MIB) + 2).all()
    del a, b, total
    gc.collect()
    assert pool("live") == live


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("torch", torch.OutOfMemoryError),
        ("cupy", cupy.cuda.memory.OutOfMemoryError),
        ("numba", cuda.cudadrv.driver.CudaAPIError),
    ],
)
def test_running_out_raises_the_librarys_own_exception(name, error):
    with pytest.raises(error, match=r"(?i)out of memory"):
        ALLOCATE[name](1 << 40)
    assert ALLOCATE[name](0).shape == (0,)
    assert torch.ones(9, device="cuda").sum() == 9


def test_running_out_in_a_backward_pass():
    x = torch.ones(COUNT, device="cuda", requires_grad=True)
    loss = x.sin().sum()
    leave_room_for(2 * MIB)
    with pytest.raises(torch.OutOfMemoryError, match="limit"):
        loss.backward()


def overwrite():
    return torch.full((COUNT,), 2.0, device="cuda")


@pytest.mark.parametrize("recorded", [True, False])
def test_record_stream(recorded):
    """Without it the race is lost, which shows that the test can tell."""
    side, copy = torch.cuda.Stream(), overwrite()
    torch.cuda._sleep(1)  # loading a kernel waits for the device
    leave_room_for(BYTES)
    x = torch.full((COUNT,), 1.0, device="cuda")
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(SLOW)
        copy.copy_(x)
    if recorded:
        x.record_stream(side)
    del x
    overwrite()
    torch.cuda.synchronize()
    assert (copy.cpu() == (1 if recorded else 2)).all()


@pytest.mark.parametrize("name", ["torch", "external", "cupy", "numba"])
def test_a_block_leaves_a_side_stream_only_after_its_work(name):
    copy, own = overwrite(), cupy.cuda.Stream(non_blocking=True)
    side = torch.cuda.Stream() if name == "torch" else torch.cuda.ExternalStream(own.ptr)
    torch.cuda.synchronize()
    leave_room_for(BYTES)
    with torch.cuda.stream(side), own:
        array = ALLOCATE.get(name, ALLOCATE["torch"])(BYTES)
        x = torch.as_tensor(array, device="cuda").view(torch.float32).fill_(1)
        torch.cuda._sleep(SLOW)
        copy.copy_(x)
    del own, side  # which destroys the stream, unless a CuPy array keeps it
    del array, x
    overwrite()
    torch.cuda.synchronize()
    assert (copy.cpu() == 1).all()


def test_a_training_step_in_a_pytorch_graph():
    def make():
        torch.manual_seed(0)
        layers = torch.nn.Linear(512, 2048), torch.nn.GELU(), torch.nn.Linear(2048, 512)
        return torch.nn.Sequential(*layers).cuda()

    def step(model):
        model(x).square().mean().backward()
        for parameter in model.parameters():
            parameter.data -= 0.1 * parameter.grad
        model.zero_grad()

    eager, graphed, x = make(), make(), torch.randn(4096, 512, device="cuda")
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step(graphed)
    with torch.cuda.graph(graph, stream=side):
        step(graphed)
        torch.cuda.empty_cache()
    step(eager)
    for _ in range(3):
        others = [overwrite() for _ in range(4)]
        graph.replay()
        step(eager)
        assert all((each == 2).all() for each in others)
    for got, expected in zip(graphed.parameters(), eager.parameters(), strict=True):
        torch.testing.assert_close(got, expected)


def test_a_cupy_graph_keeps_its_temporaries():
    stream, x = cupy.cuda.Stream(non_blocking=True), cupy.ones(COUNT, np.float32)
    y = (x + 1) * 3
    cupy.cuda.Device().synchronize()
    with stream:
        stream.begin_capture()
        y = (x + 1) * 3
        graph = stream.end_capture()
        others = [cupy.full(COUNT, 7, np.float32) for _ in range(3)]
        x += 1
        graph.launch()
        assert (y.get() == 9).all()
        assert all((each.get() == 7).all() for each in others)


def test_pytorchs_own_controls():
    overwrite()
    reserved = pool("reserved")
    torch.cuda.empty_cache()
    assert pool("reserved") <= reserved - BYTES // 2
    torch.cuda.set_per_process_memory_fraction(0.01)
    with pytest.raises(torch.OutOfMemoryError):
        ALLOCATE["torch"](torch.cuda.mem_get_info()[1] // 50)
    with pytest.raises(RuntimeError, match="does not yet support"):
        torch.cuda.memory_allocated()


TAKE_TURNS = """
    import cupy, torch
    from numba import cuda
    if {shared}:
        brim.allocator.install()
    piece = torch.cuda.mem_get_info()[0] // 10
    ways = dict(torch=lambda: torch.empty(piece, dtype=torch.uint8, device="cuda"),
                cupy=lambda: cupy.empty(piece, "u1"), numba=lambda: cuda.device_array(piece, "u1"))
    for name in 2 * ["torch", "cupy", "numba"]:
        try:
            arrays = [ways[name]() for _ in range(7)]
            print(name)
        except (MemoryError, torch.OutOfMemoryError, cuda.cudadrv.driver.CudaAPIError):
            print("starved")
        arrays = None
    kept = [way() for way in ways.values()] if {shared} else None  # until the interpreter ends
    if not {shared}:
        for name in ["torch", "numba"]:
            with pytest.raises(RuntimeError, match="has started"):
                brim.allocator.install(name)
"""


@pytest.mark.parametrize("shared", [True, False])
def test_the_libraries_starve_each_other_only_without_the_pool(shared):
    """Each in turn takes 70% of the GPU and lets go of it."""
    served = finish(start(TAKE_TURNS.format(shared=shared))).split()
    if shared:
        assert served == 2 * ["torch", "cupy", "numba"]
    else:
        assert served[:3] == ["torch", "starved", "starved"]
