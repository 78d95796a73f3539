"""Times each program of a table from Python, and checks it against running it term by term.

The table is one that `brim bench` takes; see docs/cli.md. The ways to run are
  gpu   on a GPU, with every array there, as PyTorch's or CuPy's
  host  on a GPU, from NumPy arrays to NumPy arrays
  cpu   on the CPU
The rows are tab-separated. `plan_ms` is for making and explaining the program, and `first_ms` for
the first call, which also compiles and uploads. `us` is a call among many that are queued, and
`waited_us` one that is waited for. `terms_us` is as `us`, for brim.einsum term by term.
"""

import argparse
import ast
import re
import sys
import time
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from term_by_term import TermByTerm, read_statements, split, tensors_under
from tsv import parse_extents, read_table

import brim

TYPES = {"f32": "f4", "f64": "f8", "c64": "c8", "c128": "c16"}
COLUMNS = ["name", "way", "plan_ms", "first_ms", "us", "waited_us", "terms_us", "error"]
ROUNDS = 7
LEAST_SCALED_EXTENT = 8


def find_signs(text: str) -> dict[str, int]:
    """The sign to draw each tensor with, so that the terms of a divisor, or of the argument of
    `sqrt` or `log`, cannot cancel. It follows sums that are assigned first."""
    signs: dict[str, int] = {}

    def require(node: ast.expr, sign: int) -> None:
        inner = node.args[0] if isinstance(node, ast.Call) else node
        for part, is_subtracted in split(inner, ast.Add, ast.Sub):
            for tensor in tensors_under(part):
                signs.setdefault(tensor.name, -sign if is_subtracted else sign)

    for statement in reversed(read_statements(text)):
        for term in statement.terms:
            if statement.target.name in signs and len(term.factors) == 1:
                require(
                    term.factors[0],
                    signs[statement.target.name] * (1 if term.coefficient.real > 0 else -1),
                )
            for divisor in term.divisors:
                require(divisor, 1)
            for node in (each for factor in term.factors for each in ast.walk(factor)):
                if isinstance(node, ast.Call) and ast.unparse(node.func) in ("sqrt", "log"):
                    require(node, 1)
    return signs


class Case(NamedTuple):
    text: str
    outputs: list[str]
    inputs: dict[str, Any]
    constants: set[str]


def draw_case(row: dict[str, str], options: argparse.Namespace) -> Case:
    text = (options.table.parent / row["file"]).read_text(encoding="utf-8-sig")
    dtype = np.dtype(TYPES[row["dtype"]])
    extents = {
        label: max(round(extent * options.scale), min(extent, LEAST_SCALED_EXTENT))
        for label, extent in parse_extents(row["extents"]).items()
    } | options.extents
    whole = brim.program(text, row["outputs"].split(",") if row.get("outputs") else None)
    ranges = {name: (sign - 0.5, sign + 0.5) for name, sign in find_signs(text).items()}
    for name, low, high in re.findall(r"([^,=]+)=([^:]+):([^,]+)", row.get("ranges") or ""):
        ranges[name] = float(low), float(high)
    rng, inputs = np.random.default_rng(options.seed), {}
    for name in whole.inputs:
        array = np.empty([extents[label] for label in whole.labels[name]], dtype)
        parts = array.reshape(-1).view(array.real.dtype)
        rng.random(out=parts, dtype=parts.dtype)
        parts -= 0.5
        low, high = ranges.get(name, (-1, 1))
        parts *= high - low
        array += (low + high) / 2
        inputs[name] = array
    varying = inputs if row.get("varying") in (None, "", "all") else row["varying"].split(",")
    return Case(text, list(whole.outputs), inputs, set(inputs).difference(varying))


class Home(NamedTuple):
    """Where arrays are."""

    library: Any
    put: Callable[[Any], Any]
    get: Callable[[Any], Any]
    wait: Callable[[], Any]


HOST = Home(np, np.asarray, np.asarray, lambda: None)


def gpu_home(name: str | None) -> Home | None:
    if (
        name != "cupy"
        and find_spec("torch")
        and (torch := import_module("torch")).cuda.is_available()
    ):
        return Home(
            torch,
            lambda x: torch.from_numpy(x).cuda(),
            lambda x: x.cpu().numpy(),
            torch.cuda.synchronize,
        )
    if name != "torch" and find_spec("cupy") and (cupy := import_module("cupy")).is_available():
        return Home(cupy, cupy.asarray, cupy.asnumpy, cupy.cuda.Device().synchronize)
    return None


def seconds_for(call: Callable[[], Any], count: int, wait: Callable[[], Any]) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    wait()
    return time.perf_counter() - start


def microseconds(call: Callable[[], Any], wait: Callable[[], Any], seconds: float) -> float:
    """The median of several rounds, which together take about `seconds`."""
    once = min(seconds_for(call, 1, wait) for _ in range(3))
    count = max(1, round(seconds / ROUNDS / once))
    return 1e6 * float(np.median([seconds_for(call, count, wait) for _ in range(ROUNDS)])) / count


def run_terms(case: Case, home: Home, device: str, seconds: float) -> tuple[list[Any], float]:
    inputs = {name: home.put(array) for name, array in case.inputs.items()}
    terms = TermByTerm(case.text, inputs, case.constants, home.library, device=device)
    taken = microseconds(terms, home.wait, seconds)
    return [home.get(terms.arrays[name]) for name in case.outputs], taken


def run_program(
    case: Case, home: Home, device: str, options: argparse.Namespace
) -> tuple[list[Any], list[float]]:
    """Returns the first call's results and then the last's, and the times of the columns."""
    inputs = {name: home.put(array) for name, array in case.inputs.items()}
    constants = {name: inputs.pop(name) for name in case.constants}
    home.wait()
    start = time.perf_counter()
    keywords = {"memory_limit": options.memory_limit, "tuning": options.tuning}
    step = brim.program(case.text, case.outputs, constants, device=device, **keywords)
    explanation = step.explain(inputs)
    planned = time.perf_counter()
    first = step(inputs)
    home.wait()
    times = [1e3 * (planned - start), 1e3 * (time.perf_counter() - planned)]
    if options.explain:
        print("".join(f"# {line}\n" for line in explanation.splitlines()), end="")
    times.append(microseconds(lambda: step(inputs), home.wait, options.seconds))
    if home is HOST:
        times.append(times[-1])
    else:
        times.append(microseconds(lambda: (step(inputs), home.wait()), HOST.wait, options.seconds))
    return list(map(home.get, (*first, *step(inputs)))), times


def relative_error(actual: Any, expected: Any) -> float:
    scale = np.max(np.abs(expected), initial=np.finfo(expected.dtype).tiny)
    return float(np.max(np.abs(actual - expected), initial=0) / scale)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("table", type=Path)
    add("--peers", type=Path, metavar="TSV", help="times by name, to print beside those on a GPU")
    add("--rows", nargs="+", metavar="NAME")
    add(
        "--ways",
        nargs="+",
        choices=["gpu", "host", "cpu"],
        help="by default gpu and host, or with no GPU cpu",
    )
    add("--library", choices=["torch", "cupy"], help="of the arrays on the GPU")
    add("--memory-limit", metavar="SIZE")
    add("--tuning", choices=["specialize", "measure"])
    add(
        "--scale",
        type=float,
        default=1,
        help=f"multiplies extents, but takes none below {LEAST_SCALED_EXTENT}",
    )
    add(
        "--extents",
        type=parse_extents,
        default={},
        metavar="a=40,b=40",
        help="in place of the table's",
    )
    add("--seconds", type=float, default=1, help="for each timing")
    add("--seed", type=int, default=1)
    add("--explain", action="store_true")
    options = parser.parse_args()
    rows = read_table(options.table)
    if unknown := set(options.rows or ()) - {row["name"] for row in rows}:
        parser.error(f"{options.table} has no row {', '.join(sorted(unknown))}")
    options.rows = [row for row in rows if not options.rows or row["name"] in options.rows]
    options.gpu = None if options.ways == ["cpu"] else gpu_home(options.library)
    options.ways = options.ways or (["gpu", "host"] if options.gpu else ["cpu"])
    if options.gpu is None and set(options.ways) != {"cpu"}:
        parser.error("the ways gpu and host need a GPU, and PyTorch or CuPy")
    return options


def main() -> int:
    options, status = read_options(), 0
    peers = {row.pop("name"): row for row in read_table(options.peers)} if options.peers else {}
    peer_columns = list(next(iter(peers.values()), ()))
    print(*COLUMNS, *peer_columns, sep="\t")
    for row in options.rows:
        case, baselines = draw_case(row, options), {}
        for way in options.ways:
            # The terms of the way "host" are only checked, on the GPU's own arrays.
            home, device = (HOST, "cpu") if way == "cpu" else (options.gpu, "cuda")
            results, times = run_program(case, home if way == "gpu" else HOST, device, options)
            if device not in baselines:
                baselines[device] = run_terms(case, home, device, options.seconds)
            expected, terms_time = baselines[device]
            error = np.max(list(map(relative_error, results, expected * 2)))
            of_peers = peers.get(row["name"], {}) if way == "gpu" else {}
            cells = [
                *(f"{each:.1f}" for each in times),
                "-" if way == "host" else f"{terms_time:.1f}",
            ]
            cells += [f"{error:.0e}", *(of_peers.get(column, "-") for column in peer_columns)]
            print(row["name"], way, *cells, sep="\t", flush=True)
            if not error <= np.finfo(expected[0].dtype).eps ** 0.5:
                print(f"{row['name']} differs from its terms, run by way of {way}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
