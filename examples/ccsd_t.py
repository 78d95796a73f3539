"""The CCSD(T) energy of water, by the programs ccsd.brim and triples.brim.

PySCF gives the integrals and the orbitals, and then its own energies to compare with.

python examples/ccsd_t.py [--basis cc-pvtz] [--device cuda] [--explain]
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
from pyscf import cc, gto, scf

import brim

HERE = Path(__file__).parent
MOST_ITERATIONS = 200


def constants_of(mean_field: Any) -> dict[str, Any]:
    occupied = mean_field.mo_occ > 0
    return {
        "h": mean_field.get_hcore(),
        "g": mean_field.mol.intor("int2e"),
        "Co": mean_field.mo_coeff[:, occupied],
        "Cv": mean_field.mo_coeff[:, ~occupied],
        "eo": mean_field.mo_energy[occupied],
        "ev": mean_field.mo_energy[~occupied],
    }


def ccsd_t(constants: dict[str, Any], device: str, explain: bool) -> tuple[float, float]:
    """The correlation energy of CCSD, and the (T) correction."""
    step = brim.program(
        (HERE / "ccsd.brim").read_text(),
        outputs=["t1_new", "t2_new", "energy", "squared_residual"],
        constants=constants,
        device=device,
    )
    triples = brim.program((HERE / "triples.brim").read_text(), constants=constants, device=device)

    o, v = len(constants["eo"]), len(constants["ev"])
    t1, t2 = np.zeros((o, v)), np.zeros((o, o, v, v))
    for _ in range(MOST_ITERATIONS):
        t1, t2, energy, squared_residual = step(t1=t1, t2=t2)
        if squared_residual < 1e-19:
            break
    else:
        sys.exit(f"CCSD did not converge in {MOST_ITERATIONS} iterations")
    if explain:
        print(step.explain())
    return float(energy), float(triples(t1=t1, t2=t2))


def main() -> None:
    parser = argparse.ArgumentParser(description="The CCSD(T) energy of water, as Brim's programs.")
    parser.add_argument("--basis", default="cc-pvdz")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--explain", action="store_true", help="print the plan of an iteration")
    options = parser.parse_args()

    water = gto.M(atom="O 0 0 0; H 0 -0.757 0.587; H 0 0.757 0.587", basis=options.basis, verbose=0)
    mean_field = scf.RHF(water).run(conv_tol=1e-13, conv_tol_grad=1e-9)
    energies = ccsd_t(constants_of(mean_field), options.device, options.explain)

    solved = cc.CCSD(mean_field).run(conv_tol=1e-11, conv_tol_normt=1e-8)
    errors = np.abs(np.subtract(energies, [solved.e_corr, solved.ccsd_t()]))
    for name, energy, error in zip(["CCSD", "(T)"], energies, errors, strict=True):
        print(f"{name:4} {energy:.10f} Hartree, {error:.1e} from PySCF's")
    if not errors.max() < 1e-8:
        sys.exit("an energy is wrong")


if __name__ == "__main__":
    main()
