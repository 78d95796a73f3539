"""Fits the weights of the CPU's chains, and rewrites src/chain/cpu/weights.c.

It reads tools/chain_model/timings-KIND.tsv, which have the rows of chain_measure_cpu. A chain is
chosen by comparing its prediction with that of its separate steps. So each time is first scaled by
the error of the latter, and the weights are fitted to err alike.
"""

import re
from pathlib import Path

import numpy as np
from fit import Loss, Model, Vector, fit, read_prior, write_weights

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "tools/chain_model"
CYCLES_A_SECOND = 2.8e9
NAMES = re.findall(r"^    X\((\w+)\)", (ROOT / "src/chain/cpu/weights.h").read_text(), re.M)
FIRST_OF_WAITING = NAMES.index("near_byte")


class ChainModel(Model):
    """tiling_seconds() of one thread, from the amounts of each weight."""

    def __init__(self, timings: Path) -> None:
        rows = [line.split("\t") for line in timings.read_text().splitlines() if line[0] != "#"]
        designs = [row for row in rows if row[1] != "apart"]
        apart = {row[0]: (float(row[2]), float(row[3])) for row in rows if row[1] == "apart"}
        chains, cases = np.unique([row[0] for row in designs], return_inverse=True)
        self.names = NAMES
        self.cases = cases.astype(np.intc)
        errors = np.array([apart[name][1] / apart[name][0] for name in chains])
        self.seconds = np.array([float(row[2]) for row in designs]) * 1e-6 * errors[cases]
        self.amounts = np.array([row[4].split() for row in designs], float)

    def predict(self, weights: Vector | None = None) -> Vector:
        assert weights is not None
        cycles = self.amounts * weights
        parts = cycles[:, :FIRST_OF_WAITING].sum(1), cycles[:, FIRST_OF_WAITING:].sum(1)
        unhidden = min(weights[-1], 1) * np.minimum(*parts)
        seconds: Vector = (np.maximum(*parts) + unhidden) / CYCLES_A_SECOND
        return seconds


def main() -> None:
    prior = read_prior(FOLDER / "prior-cpu.txt", NAMES)
    source = ROOT / "src/chain/cpu/weights.c"
    opening = "/* Written by tools/cost_models/fit_cpu_chains.py. */\n"
    opening += '#include "chain/cpu/weights.h"\n'
    for kind in ("avx2", "avx512", "avx512_amd"):
        model = ChainModel(FOLDER / f"timings-{kind}.tsv")
        weights = fit(model, prior, Loss(pull=0.1), most_rounds=60)
        weights[-1] = min(weights[-1], 1)
        print(f"{kind}: {len(model.seconds)} designs of {model.cases.max() + 1} chains")
        print(f"  prior: {model.accuracy(prior)}\n  fit:   {model.accuracy(weights)}")
        opening += f"\ncpu_chain_weights {kind}_chain_weights ="
        write_weights(source, opening, NAMES, weights)
        opening = source.read_text()


if __name__ == "__main__":
    main()
