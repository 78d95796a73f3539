"""Fits the GPU's cost models to the timings in tools/gpu_model, and rewrites their weights.c."""

import argparse
import subprocess
from pathlib import Path

from fit import Loss, Model, refit, report

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tools/gpu_model"
WEIGHTS = ROOT / "src/contract/gpu/cost/weights.c"
OPENING = """/* Written by tools/cost_models/fit_gpu.py. */
#include "contract/gpu/cost/weights.h"

const gpu_weights gpu_fitted_weights ="""

# Of the few that were tried, this picked best on the timings of another seed.
LOSS = Loss(pull=1, outlier=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="a configured build")
    parser.add_argument("--measure", metavar="SEED", help="first take new timings, on this GPU")
    parser.add_argument(
        "--check", type=Path, metavar="FOLDER", help="only score the weights, on the timings there"
    )
    options = parser.parse_args()

    build, timings = options.build.resolve(), options.check or DATA
    subprocess.run(["cmake", "--build", build, "--target", "gpu_model"], check=True)
    if options.measure:
        timings.mkdir(exist_ok=True)
        subprocess.run([build / "bin/gpu_measure", timings, options.measure], check=True)
    model = Model(build / "lib/libgpu_model.so", timings)
    report(model)
    if not options.check:
        refit(model, DATA / "prior.txt", LOSS, WEIGHTS, OPENING)


if __name__ == "__main__":
    main()
