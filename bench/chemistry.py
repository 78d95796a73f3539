"""Times whole calculations in PySCF, with and without Brim, and checks that their energies agree.

    python bench/chemistry.py [--only PATTERN]
    python bench/chemistry.py --large --device cuda [--limit 1G] [--gpu4pyscf]

The first runs each method as it is and under brim.pyscf.enable(), in turns. The second runs CCSD(T)
by PySCF's solver and by brim.pyscf.CCSD. A time is from the converged mean field to the energy, and
`first` includes planning, and compiling what the cache lacks. A difference over 1e-8 ends the run.
"""

import argparse
import importlib
import re
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pyscf
from pyscf import adc, cc, lib, mp
from pyscf.pbc import cc as crystal_cc
from pyscf.pbc import gto as crystal_gto

import brim.allocator
import brim.pyscf

WATER = "O 0 0 0; H 0 -0.757 0.587; H 0 0.757 0.587"
WATER_DIMER = """
    O -1.551 -0.115 0; H -1.934 0.763 0; H -0.600 0.041 0
    O 1.351 0.111 0; H 1.680 -0.374 -0.759; H 1.680 -0.374 0.759"""
METHANOL = """
    C -0.047 0.666 0; O -0.047 -0.757 0; H -1.093 0.975 0
    H 0.437 1.080 0.892; H 0.437 1.080 -0.892; H 0.863 -1.057 0"""
BENZENE = [
    (element, (radius * np.cos(turn), radius * np.sin(turn), 0))
    for element, radius in (("C", 1.39), ("H", 2.48))
    for turn in np.arange(6) * np.pi / 3
]
Calculation = Callable[[], Any]
Timing = tuple[float, Any]  # seconds, and the energy


def molecule(atoms: Any, basis: str, **keywords: Any) -> Any:
    return pyscf.M(atom=atoms, basis=basis, verbose=0, max_memory=16000, **keywords)


def diamond() -> Any:
    cell = crystal_gto.M(
        atom="C 0 0 0; C 0.8917 0.8917 0.8917",
        a=1.7834 * (1 - np.eye(3)),
        basis="gth-dzv",
        pseudo="gth-pade",
        verbose=0,
    )
    return cell.KRHF(kpts=cell.make_kpts([2, 2, 1])).density_fit().run()


def with_triples(solver: Any) -> Any:
    return solver.kernel()[0] + solver.ccsd_t()


def correlation(make: Callable[[Any], Any], mean_field: Any) -> Calculation:
    return lambda: make(mean_field).kernel()[0]


def triples(mean_field: Any) -> Calculation:
    return lambda: with_triples(cc.CCSD(mean_field))


def excitations(mean_field: Any) -> Calculation:
    def run() -> Any:
        return cc.CCSD(mean_field).run().eomee_ccsd_singlet(nroots=2)[0]

    return run


def ionisations(mean_field: Any) -> Calculation:
    return lambda: adc.ADC(mean_field).set(method="adc(3)").kernel(nroots=2)[0]


def dimer(**keywords: Any) -> Any:
    return molecule(WATER_DIMER, "aug-cc-pvdz", **keywords).RHF()


METHODS: dict[str, Callable[[], Calculation]] = {
    "CCSD, water dimer": lambda: correlation(cc.CCSD, dimer().run()),
    "CCSD, methanol": lambda: correlation(cc.CCSD, molecule(METHANOL, "cc-pvdz").RHF().run()),
    "CCSD, water": lambda: correlation(cc.CCSD, molecule(WATER, "cc-pvdz").RHF().run()),
    "CCSD(T), water dimer": lambda: triples(dimer().run()),
    "CCSD(T), water in C2v": lambda: triples(molecule(WATER, "cc-pvtz", symmetry=True).RHF().run()),
    "DF-CCSD, water dimer": lambda: correlation(cc.CCSD, dimer().density_fit().run()),
    "UCCSD, methanol cation": lambda: correlation(
        cc.CCSD, molecule(METHANOL, "cc-pvdz", charge=1, spin=1).UHF().run()
    ),
    "EOM-CCSD, methanol": lambda: excitations(molecule(METHANOL, "cc-pvdz").RHF().run()),
    "ADC(3), methanol": lambda: ionisations(molecule(METHANOL, "cc-pvdz").RHF().run()),
    "MP2, water dimer": lambda: correlation(mp.MP2, dimer().run()),
    "k-point CCSD, diamond": lambda: correlation(crystal_cc.KRCCSD, diamond()),
    "RCCSDT, water": lambda: correlation(cc.RCCSDT, molecule(WATER, "cc-pvdz").RHF().run()),
}


def timed(calculation: Calculation) -> Timing:
    start = time.perf_counter()
    energy = calculation()
    return time.perf_counter() - start, energy


def report(name: str, stock: list[Timing], ours: list[Timing]) -> None:
    error = max(np.abs(np.subtract(energy, stock[0][1])).max() for _, energy in ours)
    theirs, best = (min(seconds for seconds, _ in runs) for runs in (stock, ours))
    row = f"{name:28}{theirs:9.2f}{ours[0][0]:9.2f}{best:9.2f}{theirs / best:7.1f}{error:10.0e}"
    print(row, flush=True)
    if not error < 1e-8:
        sys.exit(f"{name} has another energy")


def time_hook(options: argparse.Namespace) -> None:
    for name, prepare in METHODS.items():
        if re.search(options.only, name):
            calculation, stock, ours = prepare(), [], []
            for _ in range(options.runs):
                stock.append(timed(calculation))
                brim.pyscf.enable(options.device)
                ours.append(timed(calculation))
                brim.pyscf.disable()
            report(name, stock, ours)


def in_stages(solver: Any) -> dict[str, Timing]:
    ccsd, correction = timed(lambda: solver.kernel()[0]), timed(solver.ccsd_t)
    whole = ccsd[0] + correction[0], ccsd[1] + correction[1]
    return {"CCSD": ccsd, "(T)": correction, "CCSD(T)": whole}


def time_gpu4pyscf(mean_field: Any, stock: Timing, runs: int) -> None:
    """It has no triples. Importing it patches PySCF, so it runs last."""
    solver = importlib.import_module("gpu4pyscf.cc.ccsd_incore").CCSD
    theirs = [timed(correlation(solver, mean_field)) for _ in range(runs)]
    report("CCSD by GPU4PySCF", [stock], theirs)


def time_large(options: argparse.Namespace) -> None:
    mean_field = molecule(BENZENE, options.basis).set(max_memory=64000).RHF().run()
    print(f"benzene, {mean_field.mol.nao} orbitals", flush=True)

    def solve() -> dict[str, Timing]:
        return in_stages(brim.pyscf.CCSD(mean_field).set(device=options.device))

    ours = {"": [solve() for _ in range(options.runs)]}
    if options.limit:
        brim.allocator.set_limit(options.limit, options.device)
        ours[f" under {options.limit}"] = [solve() for _ in range(options.runs)]
    stock = in_stages(cc.CCSD(mean_field))
    for condition, runs in ours.items():
        for stage, timing in stock.items():
            report(stage + condition, [timing], [run[stage] for run in runs])
    if options.gpu4pyscf:
        time_gpu4pyscf(mean_field, stock["CCSD"], options.runs)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", default="", help="a pattern for the methods' names")
    parser.add_argument("--device")
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--large", action="store_true", help="CCSD(T) of benzene")
    parser.add_argument("--basis", default="6-311+g**", help="for --large")
    parser.add_argument("--limit", help="for --large: also run with the GPU's pool limited to this")
    parser.add_argument("--gpu4pyscf", action="store_true", help="for --large: also time its CCSD")
    options = parser.parse_args()
    if options.limit and not options.device:
        parser.error("--limit needs --device")
    print(f"PySCF {pyscf.__version__}, {lib.num_threads()} threads; seconds")
    print(f"{'':28}{'PySCF':>9}{'first':>9}{'best':>9}{'speed':>7}{'error':>10}")
    (time_large if options.large else time_hook)(options)


if __name__ == "__main__":
    main()
