"""A real cluster of two worker processes, on loopback."""

import os
import signal
from collections import Counter

import numpy as np
import pytest

import brim

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")

from brim.dask import contract, einsum, worker_device  # noqa: E402

# Nothing here is timed, and a busy host can take minutes to start a worker. Dask's own deadline
# for connecting stays short, since a worker tries a dead peer for all of it.
PATIENCE = 900

needs_gpu = pytest.mark.skipif(not brim._core.device_count("cuda"), reason="there is no GPU")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("cluster"))
    with (
        # By default the cluster gives up for good on a worker that takes 15 s to start again.
        dask.config.set({"distributed.deploy.lost-worker-timeout": PATIENCE}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            local_directory=folder,
            preload=["brim.dask"],  # a slow import later on would keep a worker from answering
            env={"TMPDIR": folder},  # so that no other process on this host takes a turn
        ) as cluster,
        distributed.Client(cluster, timeout=PATIENCE) as client,
    ):
        yield client


class Watcher(distributed.SchedulerPlugin):
    """Follows the partial results. It can kill the worker that has just made the nth product."""

    def __init__(self, client, kill_after=None):
        self.pids, self.kill_after = client.run(os.getpid), kill_after
        self.products, self.held, self.most_held = Counter(), set(), 0
        self.killed = self.doomed_key = self.done_when_lost = None

    def transition(self, key, start, finish, *args, worker=None, **kwargs):
        if not key[0].startswith(("einsum_", "slices_")):
            return
        if finish != "memory":
            self.held.discard(key)
            return
        self.held.add(key)
        self.most_held = max(self.most_held, len(self.held))
        if key[0].startswith(("einsum_product", "slices_range")):
            self.products[key] += 1
            if len(self.products) == self.kill_after and not self.killed:
                self.killed, self.doomed_key = worker, key
                os.kill(self.pids[worker], signal.SIGKILL)

    def remove_worker(self, scheduler, worker, **kwargs):
        if worker == self.killed:
            self.done_when_lost = len(self.products)


def watch(client, **options):
    watcher = Watcher(client, **options)
    client.cluster.scheduler.add_plugin(watcher, name=str(id(watcher)))
    return watcher


def test_each_worker_has_a_gpu_of_its_own(client):
    a = np.random.default_rng(1).random((16, 16))
    x = da.from_array(a, 4)
    np.testing.assert_allclose(einsum("ij,jk", x, x, device="sim").compute(), a @ a)
    devices = client.run(worker_device, "sim")
    assert sorted(devices.values()) == ["sim:0", "sim:1"]
    for device in devices.values():
        used = {w: bool(s["peak_live"]) for w, s in client.run(brim.statistics, device).items()}
        assert used == {worker: own == device for worker, own in devices.items()}


@needs_gpu
def test_workers_take_a_real_gpu_unasked(client):
    a = np.random.default_rng(4).random((256, 256))
    x = da.from_array(a, 64)
    np.testing.assert_allclose(einsum("ij,jk", x, x).compute(), a @ a, rtol=1e-12)
    devices = client.run(worker_device)
    assert all(device.startswith("cuda:") for device in devices.values())
    uploaded = client.run(lambda: brim.statistics(worker_device())["uploaded"])
    assert sum(uploaded.values()) >= a.nbytes


def test_partial_results_do_not_pile_up(client):
    terms = 4**5
    x = da.random.default_rng(2).random((terms, 64), chunks=(1, 64))
    watcher = watch(client)
    computed = einsum("ki,kj->ij", x, x, device="cpu").compute()
    a = x.compute(scheduler="sync")
    np.testing.assert_allclose(computed, a.T @ a)
    print("most partial results held:", watcher.most_held)
    assert len(watcher.products) == terms
    assert watcher.most_held <= terms / 16


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_the_answer_is_right_although_a_worker_is_killed_midway(client, device):
    random = np.random.default_rng(3)
    a, b, c = random.random((60, 90)), random.random((90, 80)), random.random((80, 50))
    arrays = da.from_array(a, (20, 15)), da.from_array(b, (22, 16)), da.from_array(c, (25, 10))
    result = einsum("ij,jk,kl->li", *arrays, device=device)
    products = sum(key[0].startswith("einsum_product") for key in result.dask)
    devices = client.run(worker_device, "sim")
    watcher = watch(client, kill_after=products // 3)

    np.testing.assert_allclose(result.compute(), (a @ b @ c).T, rtol=1e-12)

    assert products // 3 <= watcher.done_when_lost < len(watcher.products) == products
    assert watcher.products[watcher.doomed_key] == 2  # lost with its worker, and made again
    client.wait_for_workers(2, timeout=PATIENCE)
    now = client.run(worker_device, "sim")
    assert watcher.killed not in now
    assert [now[worker] for worker in now if worker not in devices] == [devices[watcher.killed]]


def test_slices_are_shared_out_and_outlast_a_killed_worker(client):
    a = list(np.random.default_rng(5).random((4, 60, 60)))
    result = contract("ij,jk,kl,lm", *a, cuts={"k": 20, "i": 7}, tasks=60, device="cpu")
    watcher = watch(client, kill_after=20)

    np.testing.assert_allclose(result.compute(), np.linalg.multi_dot(a), rtol=1e-12)

    assert 20 <= watcher.done_when_lost < len(watcher.products) == 60
    assert watcher.products[watcher.doomed_key] == 2
    client.wait_for_workers(2, timeout=PATIENCE)
