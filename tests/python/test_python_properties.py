"""Random contractions against numpy.einsum, on each device."""

import numpy as np
import pytest
from trials import FLOATS, SCALE, assert_contraction, draw_array, draw_trial, draw_values, widen

import brim


def trial_count(device, on_cpu):
    """A GPU compiles a kernel for many of the trials, and the simulator does so slowly."""
    return SCALE * on_cpu // {"cpu": 1, "cuda": 3, "sim": 8}[device]


def draw_types(rng, device, count):
    choices = ("f8", "c8") if device == "sim" else FLOATS
    if device == "sim" or rng.random() < 0.6:
        return [rng.choice(choices)] * count
    return [*rng.choice([*choices, "i1", "i4", "u2", "?", ">f8"], count - 1), rng.choice(choices)]


def test_einsum_matches_numpy(rng, device):
    for _ in range(trial_count(device, 2500)):
        equation, shapes = draw_trial(rng)
        types = draw_types(rng, device, len(shapes))
        operands = [draw_array(rng, *each) for each in zip(shapes, types, strict=True)]
        for operand in operands:
            operand.flags.writeable = rng.random() < 0.7
        theirs = np.einsum(equation, *operands)
        for _ in range(2):  # the second finds the plan of the first
            ours = brim.einsum(equation, *operands, device=device)
            assert type(ours) is type(theirs) and ours.dtype == theirs.dtype, equation
            assert_contraction(ours, equation, operands)


def test_larger_operands_match_numpy(rng, device):
    """These reach the blocked strategies."""
    for _ in range(trial_count(device, 150)):
        equation, shapes = draw_trial(rng, extents=(1, 3, 8, 12, 17, 24), most_operands=3)
        (dtype,) = draw_types(rng, device, 1)
        if "..." not in equation:
            operands = [draw_array(rng, shape, dtype) for shape in shapes]
            assert_contraction(brim.einsum(equation, *operands, device=device), equation, operands)


def test_accumulating_into_out_touches_nothing_else(rng, device):
    for _ in range(trial_count(device, 1000)):
        equation, shapes = draw_trial(rng)
        (dtype,) = draw_types(rng, device, 1)
        operands = [draw_array(rng, shape, dtype) for shape in shapes]
        out = draw_array(rng, np.einsum(equation, *operands).shape, dtype)
        alpha, beta = rng.choice([1, 0, -0.5, 3]), rng.choice([0, 1, -2.0])
        if out.dtype.kind == "c":
            alpha, beta = alpha * (1 - 2j), beta * 1j
        owner = out if out.base is None else out.base
        before, addend = owner.copy(), beta * widen(out)
        old = out.copy()
        if beta == 0:
            out[...] = np.nan
        assert (
            brim.einsum(equation, *operands, out=out, alpha=alpha, beta=beta, device=device) is out
        )
        assert_contraction(out, equation, operands, alpha, addend)
        out[...] = old
        np.testing.assert_array_equal(owner, before)


def test_tensordot_matches_numpy(rng, device):
    for _ in range(trial_count(device, 500)):
        shapes = [list(rng.integers(0, 5, rng.integers(0, 5))) for _ in range(2)]
        count = rng.integers(0, min(map(len, shapes)) + 1)
        axes = [rng.permutation(len(s))[:count] - len(s) * rng.integers(2) for s in shapes]
        for i, j in zip(*axes, strict=True):
            shapes[1][j] = shapes[0][i]
        a, b = (draw_array(rng, shape, "f8") for shape in shapes)
        expected = np.tensordot(a, b, axes)
        for given in (axes, [each.tolist() for each in axes]):
            result = brim.tensordot(a, b, given, device=device)
            assert result.shape == expected.shape and type(result) is np.ndarray
            np.testing.assert_allclose(result, expected, atol=1e-13)


def test_the_sublist_form_matches_numpy(rng):
    def sublist(term):
        return [... if each == "." else ord(each) - 71 for each in term.replace("...", ".")]

    for _ in range(300 * SCALE):
        equation, shapes = draw_trial(rng)
        terms, arrow, output = equation.replace("A", "p").replace("B", "q").partition("->")
        arguments = []
        for term, shape in zip(terms.split(","), shapes, strict=True):
            arguments += [draw_values(rng, shape, "f8"), sublist(term)]
        arguments += [sublist(output)] if arrow else []
        np.testing.assert_allclose(brim.einsum(*arguments), np.einsum(*arguments), atol=1e-11)


@pytest.mark.filterwarnings("ignore:Casting complex values")
def test_dtype_and_casting_are_accepted_and_refused_as_in_numpy(rng):
    types = [*FLOATS, "i2", "i8", "?"]
    refusals = 0
    for _ in range(1000 * SCALE):
        a, b = (rng.integers(0, 2, (2, 2)).astype(rng.choice(each)) for each in (FLOATS, types))
        keywords = {
            "casting": str(rng.choice(["no", "safe", "same_kind", "unsafe"])),
            "dtype": rng.choice([None, *FLOATS]),
        }
        out = np.zeros((2, 2), rng.choice(types)) if rng.random() < 0.5 else None
        # numpy.einsum also reads `out`, and so wants it castable both ways. Brim does not.
        common = keywords["dtype"] or np.result_type(a, b, *([] if out is None else [out]))
        try:
            expected = np.einsum("ij,jk", a, b, casting=keywords["casting"], dtype=common)
            if out is not None:
                expected = expected.astype(out.dtype, casting=keywords["casting"])
        except TypeError:
            refusals += 1
            with pytest.raises(TypeError, match="cannot be cast"):
                brim.einsum("ij,jk", a, b, out=out, **keywords)
            continue
        result = brim.einsum("ij,jk", a, b, out=out, **keywords)
        assert result.dtype == expected.dtype
        np.testing.assert_array_equal(result, expected)
    assert 0 < refusals < 900 * SCALE
