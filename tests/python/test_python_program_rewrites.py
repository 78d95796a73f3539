"""What the passes may not do to a program's numbers or to its memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import brim

ONES, TINY = np.ones(4), np.full(4, 1e-20)
LARGE = np.full(4, 1e25, np.float32)
ROWS = np.full((4, 4), 64, np.float32)
MOMENTS = "squares[b] = x[bi] * x[bi] / 4; mean[b] = x[bi] / 4\n"


@pytest.mark.parametrize(
    ("text", "inputs", "expected"),
    [
        ("y[i] = (a[i] - b[i]) + e[i]", {"a": ONES, "b": ONES, "e": TINY}, 1e-20),
        ("y[i] = e[i] + (a[i] - b[i])", {"a": ONES, "b": ONES, "e": TINY}, 1e-20),
        (
            "d[i] = m[ij] * a[j] - a[i]; y[i] = 1 / (d[i] + e[i])",
            {"m": np.eye(4), "a": ONES, "e": TINY},
            1e20,
        ),
        (
            "y[i] = a[i] - b[i] + m[ij] * e[j]",
            {"m": np.eye(4), "a": ONES, "b": ONES, "e": TINY},
            1e-20,
        ),
        (
            MOMENTS + "y[b] = 1 / sqrt(squares[b] - mean[b] * mean[b] + 1e-6)",
            {"x": ROWS},
            1000,
        ),
        ("t[i] = 1e-25 * a[i]; y[] = t[i] * t[i]", {"a": LARGE}, 4),
        ("y[] = a[i] / s[] * a[i] / s[]", {"a": LARGE, "s": LARGE[0]}, 4),
    ],
)
def test_a_guard_against_cancellation_or_overflow_still_guards(device, text, inputs, expected):
    assert_allclose(brim.program(text, device=device)(inputs), expected, rtol=1e-6)


@pytest.mark.parametrize("limit", ["64K", "1M"])
def test_a_long_sum_in_single_precision_loses_nothing_to_its_slices(limit):
    x = np.full(2000, 0.1, np.float32)
    text = "t[ij] = x[i] * w[jk] * w[jk]; y[] = t[ij] * t[ji]"
    total = brim.program(text, device="cpu", memory_limit=limit)(x=x, w=np.ones((2000, 2), x.dtype))
    assert_allclose(total, 2000**2 * (2 * float(x[0])) ** 2, rtol=2e-6)


@pytest.mark.parametrize("dtype", [np.float64, np.complex64])
@pytest.mark.parametrize(
    ("text", "update"),
    [
        ("x[ij] += 2 * p[ij]", lambda x, p: x + 2 * p),
        ("x[ij] = x[ij] * p[ji] - 1", lambda x, p: x * p.T - 1),
        ("x[ij] -= p[ik] * p[kj]", lambda x, p: x - p @ p),
    ],
)
def test_an_update_in_place_needs_no_temporary(rng, text, update, dtype):
    x, p = (rng.integers(-3, 4, (2, 600, 600)) * (1 + 1j if dtype is np.complex64 else 1)).astype(
        dtype
    )
    expected = update(x, p)
    brim.program(text, device="cpu", memory_limit=x.nbytes // 2)(x=x, p=p, out=x)
    assert_array_equal(x, expected)


def test_an_array_that_was_filled_anew_gives_a_new_program_its_new_values(device):
    matrix, programs = np.empty((8, 8)), []
    for value in (1, 2, 3):
        matrix[:] = value
        programs.append(brim.program("y[i] = m[ij] * x[j]", constants={"m": matrix}, device=device))
        for _ in range(3):
            assert_array_equal(programs[-1](x=np.ones(8)), 8 * value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("d[ij] = e[ik] * e[kj]; y[in] = x[jn] / d[ij]", 1),
        ("d[ij] = e[ik] * e[kj]; y[in] = d[ij] * x[jn]", 1600),
    ],
)
def test_what_is_kept_for_many_shapes_stays_within_the_limit(device, text, expected):
    step = brim.program(text, constants={"e": np.ones((40, 40))}, device=device, memory_limit=60000)
    before = brim.statistics(device)["live"]
    for columns in range(1, 13):
        assert_allclose(step(x=np.ones((40, columns))), expected)
        assert brim.statistics(device)["live"] - before <= 60000
