"""What NumPy takes, Brim takes: by itself, or by handing the call to the operands' own library."""

import re
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from trials import SCALE, draw_array, draw_trial, run_python

import brim

UNCOMPUTED = ["?", "i1", "u2", "i4", "i8", "O", "g", "G"]


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    assert getattr(ours, "dtype", None) == getattr(theirs, "dtype", None)
    assert_array_equal(np.ma.getmaskarray(ours), np.ma.getmaskarray(theirs))
    assert_array_equal(ours, theirs)


def test_numpys_own_tests_pass_with_brim_in_its_place():
    """The one that is left out asks for an error at label 52, where Brim has no limit."""
    printed = run_python("""
        import os, sys, numpy, pytest, brim
        numpy.einsum = brim.einsum
        package = "_core" if int(numpy.__version__[0]) > 1 else "core"
        sys.exit(pytest.main([
            "-q", "--noconftest", "-p", "no:cacheprovider", "-c", os.devnull,
            "-k", "not test_subscript_range", "--pyargs", f"numpy.{package}.tests.test_einsum",
        ]))
    """)
    assert int(re.search(r"(\d+) passed, 1 deselected", printed)[1]) > 60


def test_types_that_brim_does_not_compute_in_give_numpys_result(rng):
    for _ in range(300 * SCALE):
        (equation, shapes), dtype = draw_trial(rng, extents=(1, 2, 3)), rng.choice(UNCOMPUTED)
        operands = [np.asarray(draw_array(rng, shape, "i1"), dtype) for shape in shapes]
        assert_same(brim.einsum(equation, *operands), np.einsum(equation, *operands))


@pytest.mark.parametrize("dtype", UNCOMPUTED)
def test_every_way_to_call_hands_over(dtype):
    a = (np.arange(9).reshape(3, 3) % 4).astype(dtype)
    plan = brim.plan("ij,jk", a, a)
    assert "own library" in plan.explain()
    for result in (
        plan(a, a),
        brim.tensordot(a, a, 1),
        brim.einsum("αβ,βγ", a, a),
        brim.einsum(a, [60, 900], a, [900, 70]),
    ):
        assert_same(result, a @ a)


def test_a_large_integer_is_not_rounded():
    assert brim.einsum("i,i", [2**53 + 1, 1], [1, 2]) == 2**53 + 3
    assert brim.einsum("i,i", [2**80 + 1], [3]) == 3 * 2**80 + 3


def test_brims_keywords_hold_for_a_call_that_is_handed_over():
    a, out = np.full((2, 2), 100, "i1"), np.ones((2, 2), "i8")
    assert brim.einsum("ij,jk", a, a, out=out, alpha=2, beta=3) is out
    assert_array_equal(out, 40003)
    assert brim.tensordot(a, a, 1, out=out) is out
    assert_array_equal(out, 20000)
    z = np.array([1 + 2j], "G")
    assert brim.einsum("i,i", z, z, conjugate=0, alpha=1j) == 5j
    for kind, words, keywords in [
        (TypeError, "alpha is 0.5, but must not change a result of int64", {"alpha": 0.5}),
        (TypeError, "beta is 0.5", {"beta": 0.5}),
        (TypeError, "not compute in int64, so device='sim' cannot be served", {"device": "sim"}),
        (TypeError, "so memory_limit='1G' cannot be served", {"memory_limit": "1G"}),
        (TypeError, "so precision='f64' cannot be served", {"precision": "f64"}),
        (ValueError, "precision is 'f32'", {"precision": "f32"}),
    ]:
        with pytest.raises(kind, match=words):
            brim.einsum("ij,jk", a, a, out=out, **keywords)
        assert_array_equal(out, 20000)
    with pytest.raises(ValueError, match="there is no out"):
        brim.einsum("ij,jk", a, a, beta=1)
    with pytest.raises(TypeError, match="takes 52 labels, not 53"):
        brim.einsum(*[each for label in range(53) for each in ([1], [label])])


def test_brims_keywords_leave_the_type_of_a_call_that_is_handed_over():
    flags, small = np.ones(200, bool), np.ma.array([100, 100], "i1")
    assert_same(brim.einsum("i,i", flags, flags, conjugate=0), np.True_)
    assert_array_equal(brim.einsum("i,i->i", small, small, out=np.zeros(2), alpha=2), 20000)
    single = np.ma.array([1, 2], "f4")
    assert_same(brim.einsum("i,i", single, single, alpha=np.float64(0.5)), np.float32(2.5))
    third = np.longdouble(1) / 3
    assert_same(brim.einsum("i,i", np.ones(1, "g"), [1], alpha=third), third)
    assert_same(brim.einsum("i,i", [Fraction(1, 3)], [1], alpha=Fraction(1, 3)), Fraction(1, 9))
    assert brim.einsum("i,i", [3.0], [1], alpha=Fraction(1, 2)) == 1.5


def test_buffers_of_integers_give_a_buffer():
    a = brim.Buffer((2, 2), "i4")
    a.write([[1, 2], [3, 4]])
    result = brim.einsum("ij,jk", a, a)
    assert_same(result.read(), np.array([[7, 10], [15, 22]], "i4"))
    assert brim.einsum("ij,jk", a, a, out=result, beta=-1) is result and not result.read().any()


def test_an_ellipsis_that_the_output_lacks_is_summed_where_numpy_sums_it(rng):
    a = rng.integers(0, 9, (2, 3, 4)).astype(float)
    for keywords in ({}, {"device": "sim"}):
        assert_same(brim.einsum("a...->a", a, optimize=True, **keywords), a.sum((1, 2)))
        with pytest.raises(ValueError, match=r"\.\.\."):
            brim.einsum("a...->a", a, **keywords)


def test_odd_calls_that_numpy_takes_give_its_result():
    a = np.arange(4.0).reshape(2, 2)
    assert_same(brim.tensordot(a, a, -1), np.tensordot(a, a, -1))
    for out in (np.zeros((2, 2), "f4"), np.zeros((2, 2), "f2")):
        assert_same(brim.einsum("ij,jk", a, a, out=out, optimize=True), (a @ a).astype(out.dtype))


def test_a_mask_is_kept_wherever_numpy_keeps_it():
    a = np.ma.array([[1.0, 2], [3, 1e9]], mask=[[0, 1], [0, 1]])
    assert_same(brim.transpose(a[1]), a[1])
    assert_same(brim.transpose(a), a.T)
    plan = brim.plan("ij,ij->ij", a.data, a.data, optimize=True)
    expected = np.einsum("ij,ij->ij", a, a, optimize=True)
    assert_same(brim.einsum("ij,ij->ij", a.data, a.data, optimize=True), a.data**2)
    assert_same(brim.einsum("ij,ij->ij", a, a, optimize=True), expected)
    assert_same(plan(a, a), expected)
    assert_same(brim.plan("ij,ij->ij", a, a, optimize=True)(a, a), expected)
    with pytest.raises(TypeError, match="with a MaskedArray, so device='sim' cannot be served"):
        brim.tensordot(a, a, device="sim")


def with_units(base):
    """Arrays whose results are in metres to the sum of the operands' powers."""

    class Length(base):
        def __array_function__(self, function, types, arguments, keywords):
            power = sum(each.power for each in arguments if isinstance(each, Length))
            plain = [each.values if isinstance(each, Length) else each for each in arguments]
            return function(*plain, **keywords), power

        def __array__(self, dtype=None, copy=None):
            return self.values

    def make(values):
        length = values.view(Length) if base is np.ndarray else Length()
        length.values, length.power = values, 1
        if base is object:
            length.shape = values.shape
        return length

    return make


@pytest.mark.parametrize("base", [object, np.ndarray])
def test_a_class_with_its_own_array_function_computes(base):
    values = np.arange(4.0).reshape(2, 2)
    a, plan = with_units(base)(values), brim.plan("ij,jk", values, values)
    brim.einsum("ij,jk", values, values), brim.tensordot(values, values, 1)
    for (result, power), expected in [
        (brim.einsum("ij,jk", a, a), 2),
        (brim.einsum(values, [0, 1], a, [1, 2]), 1),
        (brim.tensordot(a, a, 1), 2),
        (plan(a, a), 2),
    ]:
        assert_same(result, values @ values)
        assert power == expected
    assert brim.transpose(a)[1] == brim.einsum("ij->ji", a)[1] == 1


def test_transpose_keeps_a_class_as_numpy_does():
    class Tagged(np.ndarray):
        pass

    class Table:
        def transpose(self, axes):
            return "transposed", axes

    assert type(brim.transpose(np.ones((2, 3)).view(Tagged))) is Tagged
    assert brim.transpose(Table(), (1, 0)) == ("transposed", (1, 0))


def test_bfloat16_arrays_are_read_in_place(rng, device):
    bfloat16 = pytest.importorskip("ml_dtypes", reason="ml_dtypes is not installed").bfloat16
    a = rng.integers(0, 4, (3, 2048)).astype(bfloat16)[::-1, ::2]
    wide = a.astype("f4")
    expected = (wide @ wide.T).astype(bfloat16)
    for _ in range(2):
        assert_same(brim.einsum("ij,kj", a, a, device=device), expected)
        assert_same(brim.einsum("ij,kj", a, a.astype("i1"), device=device), expected)
        assert_same(brim.einsum("ij,kj", a, wide, device=device), wide @ wide.T)
        assert_same(brim.tensordot(a, a.T, 1), np.tensordot(a, a.T, 1))
        assert_same(
            brim.einsum("ij,kj", a, a, optimize=True), np.einsum("ij,kj", a, a, optimize=True)
        )
    held = brim.Buffer(a.shape, bfloat16)
    held.write(a)
    assert_same(brim.einsum("ij,kj", held, held, device=device).read(), expected)
    out = np.zeros((3, 3), bfloat16)
    assert_same(brim.einsum("ij,kj", a, a, out=out, device=device), expected)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        brim.einsum("ij,kj", a, a, out=out, device=device)
