"""Fits the CPU's cost model to tools/cpu_model/timings.tsv, and rewrites its weights.c."""

import argparse
import subprocess
from pathlib import Path

from fit import Loss, Model, refit, report

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tools/cpu_model"
WEIGHTS = ROOT / "src/contract/cpu/cost/weights.c"
OPENING = """/* Written by tools/cost_models/fit_cpu.py. */
#include "contract/cpu/cost/weights.h"

const blocking_weights fitted_blocking_weights ="""

# One set of weights serves every processor, so the pull to the prior is strong. On large cases that
# were held out, a weaker one picks no better.
LOSS = Loss(pull=4, shared=0.3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="a configured build")
    parser.add_argument(
        "--check", type=Path, metavar="TABLE", help="only score the present weights on a table"
    )
    options = parser.parse_args()

    subprocess.run(["cmake", "--build", options.build, "--target", "cpu_model"], check=True)
    library = options.build.resolve() / "lib/libcpu_model.so"
    model = Model(library, options.check or DATA / "timings.tsv")
    report(model)
    if not options.check:
        refit(model, DATA / "prior.txt", LOSS, WEIGHTS, OPENING)


if __name__ == "__main__":
    main()
