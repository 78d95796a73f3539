"""Fits the GPU's cost models and their corrections to the timings in tools/gpu_model.

It rewrites weights.c and corrections.c, and scores them on timings that it did not fit.
"""

import argparse
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import correction
from fit import Loss, Model, fit, read_prior, report, write_weights

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tools/gpu_model"
COST = ROOT / "src/contract/gpu/cost"
TABLES = ("cases.tsv", "timings.tsv")
OPENING = """/* Written by tools/cost_models/fit_gpu.py. */
#include "contract/gpu/cost/weights.h"

const gpu_weights gpu_fitted_weights ="""

# Of the few that were tried, this picked best on the timings of another seed.
LOSS = Loss(pull=1, outlier=1)
# The formulas have so few weights that more than the largest seeds would only slow their fit.
SEEDS_FOR_FORMULAS = 2


def read_table(archive: Path, name: str) -> list[str]:
    """Its lines, without the comments. The first is a header."""
    with tarfile.open(archive) as opened:
        table = opened.extractfile(name)
        assert table
        return [line for line in table.read().decode().splitlines() if line[0] != "#"]


def load_joined(library: Path, archives: list[Path]) -> Model:
    """Loads several seeds' timings as one, into a copy of the library, since each loads once."""
    cases: list[str] = []
    timings: list[str] = []
    for archive in archives:
        (columns, *own_cases), (gpu, *samples) = (read_table(archive, name) for name in TABLES)
        for number, rest in (line.split("\t", 1) for line in samples):
            timings.append(f"{int(number) + len(cases)}\t{rest}")
        for _, rest in (line.split("\t", 1) for line in own_cases):
            cases.append(f"{len(cases)}\t{rest}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for table, lines in zip(TABLES, ([columns, *cases], [gpu, *timings]), strict=True):
            (folder / table).write_text("\n".join(lines) + "\n")
        return Model(Path(shutil.copy(library, folder)), folder)


def measure(build: Path, seed: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([build / "bin/gpu_measure", folder, str(seed)], check=True)
        with tarfile.open(DATA / f"fitted/{seed}.tar.xz", "w:xz") as archive:
            for table in TABLES:
                archive.add(Path(folder) / table, table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="a configured build")
    parser.add_argument(
        "--measure", type=int, nargs="+", default=[], metavar="SEED", help="first add timings"
    )
    options = parser.parse_args()

    build = options.build.resolve()
    library = build / "lib/libgpu_model.so"
    compile_models = ["cmake", "--build", str(build), "--target", "gpu_model"]
    subprocess.run(compile_models, check=True)
    for seed in options.measure:
        measure(build, seed)

    archives = sorted((DATA / "fitted").glob("*.tar.xz"))
    few = load_joined(library, sorted(archives, key=os.path.getsize)[-SEEDS_FOR_FORMULAS:])
    weights = fit(few, read_prior(DATA / "prior.txt", few.names), LOSS)
    write_weights(COST / "weights.c", OPENING, few.names, weights)
    samples = correction.gather_samples(load_joined(library, archives), weights)
    correction.write_networks(COST / "corrections.c", correction.fit_networks(samples))

    subprocess.run(compile_models, check=True)
    held_out = Model(library, DATA / "held_out")
    report(held_out)
    print("with no correction:", held_out.accuracy(weights))


if __name__ == "__main__":
    main()
