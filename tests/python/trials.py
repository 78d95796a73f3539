"""Random contractions, and NumPy's answers to them in double precision."""

import os
import subprocess
import sys
import textwrap
from collections import Counter
from typing import NamedTuple

import numpy as np

SEED = int(os.environ.get("BRIM_TEST_SEED", "20261225"))
SCALE = int(os.environ.get("BRIM_TEST_SCALE", "1"))
HAS_GPU = os.path.exists("/dev/nvidiactl")
FLOATS = ("f2", "f4", "f8", "c8", "c16")


class Trial(NamedTuple):
    equation: str
    shapes: list


def draw_trial(rng, extents=(0, 1, 1, 2, 2, 3, 3, 3, 4, 4, 5, 5, 7, 9), most_operands=4):
    """With diagonals, lone sums, broadcasting, "..." and implicit outputs."""
    letters = list(rng.permutation(list("abcijkABZ"))[: rng.integers(1, 6)])
    extent = {letter: int(rng.choice(extents)) for letter in letters}
    batch = [int(rng.choice(extents)) for _ in range(rng.choice([0, 0, 0, 1, 2]))]
    terms, shapes = [], []
    for _ in range(min(rng.choice([1, 2, 2, 2, 2, 3, 4]), most_operands)):
        repeats = rng.random() < 0.2
        term = list(rng.choice(letters, rng.integers(0, min(len(letters), 4) + 1), replace=repeats))
        own = {letter: 1 if rng.random() < 0.07 else extent[letter] for letter in term}
        shape = [own[letter] for letter in term]
        if batch and rng.random() < 0.7:
            at = rng.integers(0, len(term) + 1)
            term.insert(at, "...")
            shape[at:at] = [1 if rng.random() < 0.2 else n for n in batch[rng.integers(0, 2) :]]
        terms.append("".join(term))
        shapes.append(tuple(shape))
    equation = ",".join(terms)
    if rng.random() < 0.8:
        used = Counter(equation.replace(".", "").replace(",", ""))
        kept = [letter for letter in rng.permutation(list(used)) if rng.random() < 0.55]
        if "..." in equation:
            kept.insert(rng.integers(0, len(kept) + 1), "...")
        equation += "->" + "".join(kept)
    return Trial(equation, shapes)


def draw_values(rng, shape, dtype):
    values = rng.uniform(-1, 1, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.uniform(-1, 1, shape)
    return np.array(values * 3 if np.dtype(dtype).kind in "iub" else values).astype(dtype)


def draw_array(rng, shape, dtype):
    """A view with its modes in any order, with gaps, and backwards."""
    if rng.random() < 0.4:
        return draw_values(rng, shape, dtype)
    order = rng.permutation(len(shape))
    steps = rng.choice([1, 1, 1, 2, -1, -2], len(shape))
    whole = draw_values(rng, [shape[mode] * abs(steps[mode]) for mode in order], dtype)
    return whole.transpose(np.argsort(order))[(*(slice(None, None, s) for s in steps), ...)]


def widen(array):
    return np.asarray(array).astype("c16" if np.iscomplexobj(array) else "f8")


def assert_contraction(actual, equation, operands, alpha=1, addend=0, epsilon=None):
    """The error is bounded by the sum of the terms' magnitudes."""
    wide = [widen(operand) for operand in operands]
    expected = alpha * np.einsum(equation, *wide) + addend
    magnitude = abs(alpha) * np.einsum(equation, *map(np.abs, wide)) + np.abs(addend)
    assert actual.shape == expected.shape
    limits = np.finfo(actual.dtype)
    rounding = (epsilon or float(limits.eps)) + 32 * min(float(limits.eps), 2.0**-23)
    wrong = ~(np.abs(widen(actual) - expected) <= rounding * magnitude + float(limits.tiny))
    assert not wrong.any(), f"{equation} on {[(o.shape, o.strides, o.dtype) for o in operands]}"


def run_python(source, **environment):
    """Runs a program in a process of its own, and returns what it printed."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
