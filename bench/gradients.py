"""Times the forward and backward passes of the trace of a product of matrices, in PyTorch.

Every matrix gets a gradient. Each figure is the best of several rounds, in which the passes take
turns, and each pass ends when the device has finished. It fails if a backward pass of 60 matrices
or more takes over 3 times its forward pass.
"""

import argparse
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import brim
import brim.torch

EXTENTS = {"cpu": [4, 32, 128, 512], "cuda": [4, 32, 256, 1024, 4096]}
MANY, MOST_RATIO = 60, 3


def ring(count: int) -> str:
    labels = [chr(0x4E00 + i) for i in range(count)]
    return ",".join(labels[i] + labels[(i + 1) % count] for i in range(count)) + "->"


def contenders(matrices: list[Any], device: str) -> dict[str, Callable[..., Any]]:
    equation = ring(len(matrices))
    return {
        "brim.torch.einsum": partial(brim.torch.einsum, equation, device=device),
        "brim.einsum": partial(brim.einsum, equation, device=device),
        "brim.plan": brim.plan(equation, *matrices, device=device),
    }


def best_times(function: Callable[..., Any], matrices: list[Any], seconds: float) -> list[float]:
    """Of the forward pass with no gradients, the forward pass, and the backward pass."""
    wait = getattr(torch, matrices[0].device.type).synchronize
    plain = [each.detach() for each in matrices]
    upstream = matrices[0].new_ones(())

    def timed(call: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
        start = time.perf_counter()
        result = call(*arguments)
        wait()
        return time.perf_counter() - start, result

    def one_round() -> tuple[float, float, float]:
        alone = timed(function, *plain)[0]
        forward, result = timed(function, *matrices)
        return alone, forward, timed(torch.autograd.grad, result, matrices, upstream)[0]

    one_round()  # plans, and compiles
    end = time.perf_counter() + seconds
    rounds = [one_round()]
    while len(rounds) < 5 or time.perf_counter() < end:
        rounds.append(one_round())
    return [min(column) for column in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    present = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    parser.add_argument("--devices", nargs="+", choices=EXTENTS, default=present)
    parser.add_argument("--counts", nargs="+", type=int, default=[3, MANY], help="of matrices")
    parser.add_argument("--extents", nargs="+", type=int)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--seconds", type=float, default=1, help="for each line")
    options = parser.parse_args()

    print(f"{'microseconds':37} {'no gradient':>11} {'forward':>11} {'backward':>11} {'ratio':>6}")
    dtype, worst = getattr(torch, options.dtype), 0.0
    for device in options.devices:
        for count in options.counts:
            for extent in options.extents or EXTENTS[device]:
                values = torch.randn(count, extent, extent, device=device) / math.sqrt(extent)
                matrices = [each.to(dtype, copy=True).requires_grad_() for each in values]
                for name, function in contenders(matrices, device).items():
                    times = best_times(function, matrices, options.seconds)
                    ratio = times[2] / times[1]
                    worst = max(worst, ratio if count >= MANY else 0)
                    columns = " ".join(f"{1e6 * each:11.1f}" for each in times)
                    case = f"{device} {count} of {extent}x{extent}"
                    print(f"{case:20}{name:17} {columns} {ratio:6.2f}", flush=True)
    raise SystemExit(worst > MOST_RATIO)


if __name__ == "__main__":
    main()
