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

for device in ("cpu", "sim"):
    np.testing.assert_allclose(brim.einsum(equation, v, t, device=device), expected, rtol=1e-13)
    options = ["--device", device, "-o", f"{device}.npy"]
    subprocess.run([command, "einsum", equation, "v.npy", "t.npy", *options], check=True)
    np.testing.assert_allclose(np.load(f"{device}.npy"), expected, rtol=1e-13)
assert brim.statistics("sim")["peak_live"] > 0
print(f"brim {brim.__version__} in {sys.prefix} is right on cpu and sim")
