"""The main job, for a fresh environment with only Brim in it. It writes to the current folder."""

import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np

import brim

assert Path(brim.__file__).is_relative_to(sys.prefix), brim.__file__
for name in ("py.typed", "_core.pyi", "allocator/torch_shim.cpp", "dask/__init__.py"):
    assert (files(brim) / name).is_file(), name

equation, random = "abcd,ijcd->ijab", np.random.default_rng(1)
v, t = random.random((9, 8, 7, 6)), random.random((4, 5, 7, 6))
expected = np.einsum(equation, v, t)
np.save("v.npy", v)
np.save("t.npy", t)
command = Path(sys.prefix) / "bin/brim"
subprocess.run([command, "info"], check=True)

program = "r[ijab] = v[abcd] * t[ijcd]; r[ijab] += 2 * w[ijab]"
w = random.random(expected.shape)
blocks = brim.BlockSparse(random.random(2 * 3 + 4 * 5), [[2, 4], [3, 5]], [(0, 0), (1, 1)])
dense = np.zeros((6, 8))
dense[:2, :3], dense[2:, 3:] = blocks.data[:6].reshape(2, 3), blocks.data[6:].reshape(4, 5)

for device in ("cpu", "sim"):
    np.testing.assert_allclose(brim.einsum(equation, v, t, device=device), expected, rtol=1e-13)
    r = brim.program(program, constants={"v": v}, device=device)(t=t, w=w)
    np.testing.assert_allclose(r, expected + 2 * w, rtol=1e-13)
    gram = brim.einsum("ij,kj->ik", blocks, blocks, device=device)
    assert gram.blocks == [(0, 0), (1, 1)]
    np.testing.assert_allclose(gram.to_dense(), dense @ dense.T, rtol=1e-13)
    options = ["--device", device, "-o", f"{device}.npy"]
    subprocess.run([command, "einsum", equation, "v.npy", "t.npy", *options], check=True)
    np.testing.assert_allclose(np.load(f"{device}.npy"), expected, rtol=1e-13)
assert brim.statistics("sim")["peak_live"] > 0
print(f"brim {brim.__version__} in {sys.prefix} is right on cpu and sim")
