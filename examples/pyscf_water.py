"""The coupled-cluster energy of water, by PySCF with its contractions on Brim.

python examples/pyscf_water.py [--basis cc-pvtz] [--device cuda]
"""

import argparse
import sys
import time

from pyscf import gto, scf
from pyscf.cc import rccsd

import brim
import brim.pyscf

# Hartree-Fock plus CCSD correlation, in Hartree, from PySCF on its own.
REFERENCES = {
    "cc-pvdz": -76.026765673120 - 0.213343234676,
    "cc-pvtz": -76.057114083120 - 0.280879555029,
}


def main() -> None:
    parser = argparse.ArgumentParser(description="The CCSD energy of water, on PySCF and Brim.")
    parser.add_argument("--basis", choices=REFERENCES, default="cc-pvdz")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    brim.pyscf.enable(options.device)
    water = gto.M(atom="O 0 0 0; H 0 -0.757 0.587; H 0 0.757 0.587", basis=options.basis, verbose=0)
    mean_field = scf.RHF(water).run(conv_tol=1e-12)

    brim.start_timing(options.device)
    start = time.perf_counter()
    energy = rccsd.RCCSD(mean_field).run(conv_tol=1e-10, conv_tol_normt=1e-8).e_tot
    seconds = time.perf_counter() - start

    timings = brim.timings(options.device)
    contractions = sum(calls for _, calls, _ in timings)
    in_brim = sum(spent for _, _, spent in timings)
    error = abs(energy - REFERENCES[options.basis])
    print(f"RCCSD/{options.basis}: {energy:.10f} Hartree, {error:.1e} from the reference")
    print(f"{contractions} contractions ran on Brim, in {in_brim:.2f} s of {seconds:.2f} s")
    for name, calls, spent in timings[:3]:
        print(f"  {1e3 * spent:7.1f} ms  {calls:4} x {name}")
    if not (error < 1e-8 and contractions > 0):
        sys.exit("the energy is wrong, or no contraction reached Brim")


if __name__ == "__main__":
    main()
