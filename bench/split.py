"""Times square f32 and c64 products on a GPU with precision="split", and measures their errors.

The error is the norm of the difference from a product in double precision, over that product's
norm. Plain f32 is `torch.matmul` with TF32 off. It fails if a split product's error is over twice
plain f32's.
"""

import argparse
import statistics
from collections.abc import Callable
from functools import partial

import torch

import brim

MOST_RATIO, RUNS = 2, 9


def wide(shape: tuple[int, ...], device: str) -> torch.Tensor:
    """Normal numbers, each times a power of two from 2^-40 to 2^40."""
    return torch.ldexp(
        torch.randn(shape, device=device), torch.randint(-40, 41, shape, device=device)
    )


DATA: dict[str, Callable[..., torch.Tensor]] = {
    "normal": torch.randn,
    "positive": torch.rand,
    "wide": wide,
}


def median_seconds(call: Callable[[], object]) -> float:
    marks = [
        torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
        for _ in range(RUNS + 1)
    ]
    for mark in marks:
        call()
        mark.record()
    torch.cuda.synchronize()
    return float(statistics.median(map(torch.cuda.Event.elapsed_time, marks, marks[1:]))) / 1e3


def compare(side: int, is_complex: bool, data: str) -> bool:
    """Prints a row, and returns whether the error is within its bound."""
    shape = (side, side, 2) if is_complex else (side, side)
    a, b = (DATA[data](shape, device="cuda") for _ in range(2))
    if is_complex:
        a, b = torch.view_as_complex(a), torch.view_as_complex(b)
    double = torch.promote_types(a.dtype, torch.float64)
    exact, out = a.to(double) @ b.to(double), torch.empty_like(a)
    rates, errors = [], []
    for call in (
        partial(brim.einsum, "ik,kj->ij", a, b, out=out, precision="split"),
        partial(torch.matmul, a, b, out=out),
    ):
        rates.append((8 if is_complex else 2) * side**3 / median_seconds(call) / 1e12)
        errors.append(float(torch.linalg.norm(out - exact) / torch.linalg.norm(exact)))
    cells = [f"{rate:.0f}" for rate in rates] + [f"{error:.1e}" for error in errors]
    print(side, "c64" if is_complex else "f32", data, *cells, sep="\t", flush=True)
    return errors[0] <= MOST_RATIO * errors[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sides", type=int, nargs="*", default=[8192], help="of the matrices")
    sides = parser.parse_args().sides
    torch.set_float32_matmul_precision("highest")
    torch.manual_seed(1)
    print("n\ttype\tdata\tsplit_tflops\tplain_tflops\tsplit_error\tplain_error")
    within = [compare(n, each, data) for n in sides for each in (False, True) for data in DATA]
    if not all(within):
        raise SystemExit("a split product's error is over twice plain f32's")


if __name__ == "__main__":
    main()
