"""Workspaces, each thread's device, and the routing of work inside a scope."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import brim


def buffer_of(values):
    buffer = brim.Buffer(values.shape)
    buffer.write(values)
    return buffer


def test_a_loop_overflows_only_while_it_learns(rng, device):
    values = rng.random((6, 6)) / 3
    a, x = buffer_of(values), buffer_of(np.eye(6))
    workspace, overflows = brim.Workspace(device), []
    for _ in range(5):
        with workspace as cycle:
            twice = brim.einsum("ij,jk,kl->il", a, a, x.copy())
            brim.einsum("ij->ij", twice, out=x)
            assert twice.device == cycle.device == workspace.device
        overflows.append(workspace.statistics["overflows"])
    assert overflows[0] == overflows[-1] > 0
    assert workspace.statistics["cycles"] == 5
    assert_allclose(x.read(), np.linalg.matrix_power(values, 10))
    with pytest.raises(ValueError, match="cycle"):
        twice.read()
    workspace.close()
    with pytest.raises(ValueError, match="closed"), workspace:
        pass


def test_buffers_escape_from_nested_cycles(rng, device):
    values = rng.random(9)
    x, outer, inner = buffer_of(values), brim.Workspace(device, "1M"), brim.Workspace(device, "1M")
    with outer:
        with inner as cycle:
            passed_up, detached = cycle.output(x.copy()), cycle.detach(x.copy())
            with brim.Workspace.outside():
                outside = x.copy()
            with pytest.raises(RuntimeError, match="another workspace"), inner:
                pass
        with inner:
            for _ in range(3):
                brim.einsum("i->i", x, alpha=-1)
        assert_array_equal(passed_up.read(), values)
    with pytest.raises(ValueError, match="is gone"):
        passed_up.read()
    assert_array_equal([detached.read(), outside.read()], [values, values])


def test_an_exception_ends_the_cycle(device):
    workspace = brim.Workspace(device)
    with pytest.raises(KeyError), workspace:
        raise KeyError
    kept = brim.Buffer(3)
    with workspace:
        pass
    assert_array_equal(kept.read(), np.zeros(3))


def test_a_scope_routes_buffers_arrays_and_kernels(rng, gpu):
    values = rng.random((5, 5))
    with brim.Scope(gpu) as scope:
        square = brim.einsum("ij,jk", buffer_of(values), buffer_of(values))
        assert square.device == scope.device
        negate = brim.Kernel("__global__ void f(double *x) { x[threadIdx.x] *= -1; }", "f")
        negate[1, 25](square)
        assert brim.einsum("ij->ji", square, device="cpu").device == "cpu"
    assert_allclose(square.read(), -values @ values)
    with brim.Scope(gpu) as scope:
        assert_allclose(brim.einsum("ij,jk", values, values), values @ values)
    assert scope.statistics["downloaded"] == values.nbytes


def test_each_thread_keeps_its_device_or_the_one_that_it_sets():
    together = threading.Barrier(4)

    def devices(_):
        together.wait()
        seen = set()
        for _ in range(5):
            with brim.Scope("sim") as scope:
                seen.add(scope.device)
        assert seen == {brim.get_device("sim")}
        brim.set_device("sim:1")
        with brim.Scope() as scope:
            assert scope.device == brim.Workspace().device == "sim:1"
        return seen.pop()

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(devices, range(4))) == ["sim:0", "sim:0", "sim:1", "sim:1"]


def test_a_kind_alone_means_the_scopes_device():
    x = buffer_of(np.ones(3))
    for device in ("sim:1", "sim:0", "sim:1"):
        with brim.Scope(device):
            assert brim.einsum("i,i->i", x, x, device="sim").device == device
    assert brim.einsum("i,i->i", x, x, device="sim").device == "sim:0"


def test_tasks_that_interleave_keep_their_buffers_and_end_their_scopes():
    async def in_a_scope():
        with brim.Scope("sim:1"):
            await asyncio.sleep(0)

    async def in_a_cycle():
        with brim.Workspace("sim:0"):
            for _ in range(3):
                await asyncio.sleep(0)
            return brim.Buffer(2)

    async def in_neither():
        return buffer_of(np.ones(2))

    async def together():
        return await asyncio.gather(in_a_scope(), in_a_cycle(), in_neither())

    _, temporary, kept = asyncio.run(together())
    assert_array_equal(kept.read(), [1, 1])
    with pytest.raises(ValueError, match="is gone"):
        temporary.read()
    assert brim.einsum("i->i", kept).device == "cpu"


def test_another_thread_may_drop_a_cycles_buffers():
    workspace = brim.Workspace("cpu")
    with ThreadPoolExecutor(1) as pool:
        for _ in range(2000):
            with workspace:
                pool.submit([brim.Buffer(2) for _ in range(20)].clear)
    assert workspace.statistics["cycles"] == 2000
