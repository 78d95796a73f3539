"""Fits the GPU's cost models and their corrections to the timings in tools/gpu_model.

It rewrites their files in cost/fitted, and scores them on timings that it did not fit. The models
that are not named stay as they are, and their samples serve as rivals.
"""

import argparse
import math
import shutil
import subprocess
import tarfile
import tempfile
from itertools import groupby
from pathlib import Path

import correction
import numpy as np
from fit import Loss, Model, fit, read_prior, read_values, report

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tools/gpu_model"
FITTED = ROOT / "src/contract/gpu/cost/fitted"
TABLES = ("cases.tsv", "timings.tsv")
PRIOR = read_values(DATA / "prior.txt")
MODELS = list(dict.fromkeys(name.split(".")[0] for name in PRIOR))
# Any other model has the name of its one strategy.
MODEL_OF_STRATEGY = {"elementwise": "box", "mma": "box", "mma-ws": "box"}

# Of the few that were tried, this picked best on the timings of another seed.
LOSS = Loss(pull=1, outlier=1)
# The formulas have so few weights that more would only slow their fit.
CASES_FOR_FORMULAS = 3000


def read_table(archive: Path, name: str) -> list[str]:
    """Its lines, without the comments. The first is a header."""
    with tarfile.open(archive) as opened:
        table = opened.extractfile(name)
        assert table
        return [line for line in table.read().decode().splitlines() if line[0] != "#"]


def has_model(samples: list[list[str]], chosen: list[str]) -> bool:
    return any(MODEL_OF_STRATEGY.get(fields[2], fields[2]) in chosen for fields in samples)


def load_fitted(library: Path, chosen: list[str], most_cases: float = math.inf) -> Model:
    """Loads the cases on which those models were timed, into a copy of the library."""
    found: list[tuple[str, list[list[str]]]] = []
    for archive in sorted((DATA / "fitted").glob("*.tar.xz")):
        (columns, *cases), (gpu, *lines) = (read_table(archive, name) for name in TABLES)
        for number, rows in groupby((line.split("\t") for line in lines), lambda row: row[0]):
            if has_model(samples := list(rows), chosen):
                found.append((cases[int(number)].split("\t", 1)[1], samples))
    found = found[:: max(1, math.ceil(len(found) / most_cases))]
    cases = [f"{i}\t{case}" for i, (case, _) in enumerate(found)]
    timings = ["\t".join([str(i), *row[1:]]) for i, (_, own) in enumerate(found) for row in own]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for table, lines in zip(TABLES, ([columns, *cases], [gpu, *timings]), strict=True):
            (folder / table).write_text("\n".join(lines) + "\n")
        return Model(Path(shutil.copy(library, folder)), folder, chosen)


def fit_formulas(library: Path, model: str) -> dict[str, float]:
    loaded = load_fitted(library, [model], CASES_FOR_FORMULAS)
    prior = read_prior(DATA / "prior.txt", loaded.names, (f"{model}.",))
    weights = fit(loaded, prior, LOSS)
    return {name: float(f"{w:.4g}") for name, w in zip(loaded.names, weights, strict=True)}


def write_model(model: str, weights: dict[str, float], network: str) -> None:
    own = {name: value for name, value in weights.items() if name.startswith(f"{model}.")}
    fields = "".join(f"    {name[len(model) :]} = {value:.4g},\n" for name, value in own.items())
    (FITTED / f"{model}.c").write_text(
        "/* Written by tools/cost_models/fit_gpu.py. */\n"
        '#include "contract/gpu/cost/weights.h"\n\n'
        "// clang-format off\n"
        f"const {model}_weights {model}_fitted_weights = {{\n{fields}}};\n\n"
        f"const correction {model}_correction = {{\n{network}}};\n"
    )


def archive_of(seed: int) -> Path:
    return DATA / f"fitted/{seed}.tar.xz"


def measure(build: Path, seed: int, groups: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([build / "bin/gpu_measure", folder, str(seed), *groups], check=True)
        with tarfile.open(archive_of(seed), "x:xz") as archive:
            for table in TABLES:
                archive.add(Path(folder) / table, table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help=f"some of {', '.join(MODELS)}")
    parser.add_argument(
        "--reset", action="store_true", help="only give them their priors, and no correction"
    )
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="a configured build")
    parser.add_argument(
        "--measure", type=int, nargs="+", default=[], metavar="SEED", help="first add timings"
    )
    parser.add_argument("--groups", nargs="+", default=[], help="only these of measure.c's groups")
    options = parser.parse_args()
    if unknown := [model for model in options.models if model not in MODELS]:
        parser.error(f"there is no model {unknown[0]}; prior.txt has {', '.join(MODELS)}")
    if taken := [seed for seed in options.measure if archive_of(seed).exists()]:
        parser.error(f"{archive_of(taken[0])} has timings already; choose another seed")

    if options.reset:
        for model in options.models:
            write_model(model, PRIOR, ".last_bias = 0,\n")
        return

    build = options.build.resolve()
    library = build / "lib/libgpu_model.so"
    compile_models = ["cmake", "--build", str(build), "--target", "gpu_model"]
    subprocess.run(compile_models, check=True)
    for seed in options.measure:
        measure(build, seed, options.groups)

    weights: dict[str, float] = {}
    for model in options.models:
        weights |= fit_formulas(library, model)
    vector = np.array(list(weights.values()))
    samples = correction.gather_samples(load_fitted(library, options.models), vector)
    networks = correction.fit_networks(samples, len(options.models))
    for model, network in zip(options.models, networks, strict=True):
        write_model(model, weights, network.as_initializer())

    subprocess.run(compile_models, check=True)
    held_out = Model(library, DATA / "held_out", options.models)
    report(held_out)
    print("without their corrections:", held_out.accuracy(vector))


if __name__ == "__main__":
    main()
