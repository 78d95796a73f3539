"""What callers of einsum, tensordot, transpose and plan pass, and what they expect back."""

import array
import pickle
import re
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import brim


class Subclass(np.ndarray):
    pass


class OnlyDLPack:
    def __init__(self, values, kind=1):
        self.values, self.kind = values, kind

    def __dlpack__(self, **keywords):
        return self.values.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.kind, 0


class OnlyArrayMethod:
    def __array__(self, dtype=None, copy=None):
        return np.array([1.0, 2, 3])


def in_a_packed_struct(values):
    records = np.zeros(len(values), [("pad", "u1"), ("value", values.dtype)])
    records["value"] = values
    return records["value"]


def with_half_element_strides(values):
    records = np.zeros(len(values), [("pad", "f8"), ("value", "c16")])
    records["value"] = values
    return records["value"]


ONE_TWO_THREE = np.array([1.0, 2, 3])


@pytest.mark.parametrize(
    "operand",
    [
        [1, 2, 3],
        (1.0, 2.0, 3.0),
        range(1, 4),
        array.array("d", [1, 2, 3]),
        memoryview(array.array("f", [1, 2, 3])),
        ONE_TWO_THREE.view(Subclass),
        ONE_TWO_THREE.astype(">f8"),
        in_a_packed_struct(ONE_TWO_THREE),
        with_half_element_strides(ONE_TWO_THREE),
        OnlyDLPack(ONE_TWO_THREE),
        OnlyArrayMethod(),
    ],
    ids=lambda operand: type(operand).__name__,
)
def test_anything_array_like_is_an_operand(operand):
    for _ in range(2):
        result = brim.einsum("i,i->i", operand, np.array([1.0, 10, 100]))
        assert type(result) is np.ndarray
        assert_array_equal(result, [1, 20, 300])


def test_scalars_go_in_and_come_out():
    result = brim.einsum(",i,->", 2, ONE_TWO_THREE.astype("f4"), np.float32(0.5))
    assert type(result) is np.float64 and result == 6
    assert type(brim.einsum("", 3.0)) is np.float64
    assert type(brim.tensordot(ONE_TWO_THREE, ONE_TWO_THREE, 1)) is np.ndarray


def test_operands_are_not_copied():
    big = np.ones((1000, 2000), "f4")[::-1, ::2]
    big.flags.writeable = False
    tracemalloc.start()
    for operand in (big, OnlyDLPack(np.broadcast_to(big, big.shape).base), memoryview(big)):
        tracemalloc.reset_peak()
        brim.einsum("ij,i->", operand, np.ones(1000))
        assert tracemalloc.get_traced_memory()[1] < 200_000
    tracemalloc.stop()


def test_integers_promote_with_floats():
    charges = np.array([8, 1], "i4")
    assert brim.einsum("i,ij,j->", charges, np.array([[0, 0.5], [0.5, 0]]), charges) == 8
    assert brim.einsum("i,i", charges, charges, dtype=float) == 65


def test_a_wider_dtype_widens_the_sum():
    values = np.array([2.0**24, 1, 1], "f4")
    assert brim.einsum("i->", values, dtype="f8") == 2**24 + 2
    ones, out = np.ones(3, "f4"), np.zeros((), "f4")
    brim.einsum("i,i", values * [1, 1, -(2**24)], ones, out=out, dtype="f8", casting="same_kind")
    assert out == 1


def test_long_sums_keep_their_digits():
    assert brim.einsum("i->", np.full(10**6, 0.1)) / 10**6 == pytest.approx(0.1, abs=1.5e-15)
    assert_array_equal(brim.einsum("ij->j", np.ones((4096, 2), "f2")), [4096, 4096])


def test_labels_are_any_letters_and_sort_upper_case_first(rng):
    a, b = rng.random((2, 3)), rng.random((3, 4))
    assert_allclose(brim.einsum("aÀ,À😀->a😀", a, b), a @ b)
    assert_allclose(brim.einsum("aj, jZ", a, b), (a @ b).T)
    assert_allclose(brim.einsum(b"ij,jk", a, b), a @ b)
    assert_allclose(brim.einsum(a, [500, 70], b, (70, np.int64(3))), (a @ b).T)


def test_a_rearrangement_is_a_view_that_is_as_writable_as_its_input():
    a = np.arange(18.0).reshape(3, 2, 3)
    for equation in ("ijk->kij", "iji->ji", "...", "j...j->j...", "kji"):
        scaled = brim.einsum(equation, a, alpha=2)  # its plan must not serve the next call
        view = brim.einsum(equation, a)
        assert_array_equal(view, np.einsum(equation, a))
        assert_array_equal(scaled, 2 * view)
        assert np.shares_memory(view, a) and view.flags.writeable
        assert not np.shares_memory(scaled, a)
        assert not brim.einsum(equation, np.broadcast_to(a, a.shape)).flags.writeable
    assert brim.einsum("ijk", a.astype(int), dtype=float).dtype == float
    assert np.shares_memory(brim.einsum("ijk", a, dtype=float), a)
    whole_numbers = np.zeros((2, 2), int)
    brim.einsum("ii->i", whole_numbers)[:] = 1
    assert_array_equal(whole_numbers, np.eye(2))


def test_transpose_is_numpys():
    a = np.arange(24).reshape(2, 3, 4)
    for axes in (None, (1, 0, 2), [-1, 0, 1]):
        assert_array_equal(brim.transpose(a, axes), np.transpose(a, axes))
        assert np.shares_memory(brim.transpose(a, axes), a)
    for axes in ((0, 1), (0, 0, 1), (0, 1, 3)):
        with pytest.raises(ValueError):
            brim.transpose(a, axes)


@pytest.mark.parametrize("order", ["C", "F", "A", "K", None])
@pytest.mark.parametrize("layouts", ["CC", "FF"])
def test_order_lays_the_result_out_as_numpy_does(order, layouts):
    a, b = (np.ones((3, 3), order=each) for each in layouts)
    ours, theirs = (each("ij,jk->ik", a, b, order=order) for each in (brim.einsum, np.einsum))
    assert ours.strides == theirs.strides


def test_a_plan_for_converted_operands_does_not_decide_a_later_layout():
    columns = np.ones((3, 3), order="F")
    brim.einsum("ab,bc->ac", np.ones((6, 3), int, order="F")[::2], columns, order="A")
    assert brim.einsum("ab,bc->ac", columns, columns, order="A").flags.f_contiguous


def test_column_major_operands_whose_labels_keep_their_order_get_numpys_layout(rng):
    for equation in (
        "ij,kl->ijkl",
        "bft,mf->bmt",
        "aij,bjk->abik",
        "ia,ja,ka->ijk",
        "ab,cb,cd->ad",
    ):
        operands = [rng.random([3] * len(term)).T for term in equation.split("->")[0].split(",")]
        ours, theirs = (each(equation, *operands) for each in (brim.einsum, np.einsum))
        assert_allclose(ours, theirs)
        assert ours.strides == theirs.strides


def test_out_may_overlap_an_input(rng):
    for equation in ("ij,jk->ik", "ij,jk,kl->il", "ij->ji"):
        for _ in range(2):
            a = rng.random((5, 5))
            operands = [a] * (equation.count(",") + 1)
            expected = np.einsum(equation, *operands) + 2 * a
            assert brim.einsum(equation, *operands, out=a, beta=2) is a
            assert_allclose(a, expected)


@pytest.mark.parametrize(
    "out", [np.zeros(3, "c16"), np.zeros(3, ">f8"), in_a_packed_struct(np.zeros(3))]
)
def test_out_may_have_another_type_or_alignment(out):
    out[:] = 1
    assert brim.einsum("i,i->i", ONE_TWO_THREE, [1, 2, 3], out=out, beta=1) is out
    assert_array_equal(out, [2, 5, 10])


def test_optimize_takes_what_numpy_takes(rng):
    operands = rng.random((3, 6, 6))
    path = np.einsum_path("ij,jk,kl", *operands, optimize="optimal")[0]
    naive = ["einsum_path", (0, 1, 2)]
    odd = ["einsum_path", {0, 1}, np.array([0, 1])]
    assert_allclose(brim.einsum("ij,jk", *operands[:2], optimize="dp"), operands[0] @ operands[1])
    for optimize in (True, False, None, "greedy", "optimal", ("greedy", 100), path, naive, odd):
        result = brim.einsum("ij,jk,kl", *operands, optimize=optimize)
        assert_allclose(result, np.linalg.multi_dot(operands))
    assert brim.einsum("ii", operands[0], optimize=["einsum_path", (0,)]) > 0


def test_a_given_path_is_followed():
    a = np.ones((2, 2))
    for steps, first in [([(0, 1), (0, 1)], "01"), ([(0, 2), (0, 1)], "02")]:
        text = brim.plan("ij,jk,kl", a, a, a, optimize=["einsum_path", *steps]).explain()
        assert set(re.search(r"step 0: (\d) \* (\d)", text).groups()) == set(first)


def test_many_operands():
    shear = np.array([[1.0, 1], [0, 1]])
    arguments = [each for i in range(60) for each in (shear, [i, i + 1])]
    assert_array_equal(brim.einsum(*arguments), [[1, 60], [0, 1]])


def test_the_limit_on_operands_is_the_stated_one():
    def product_of(count):
        return brim.einsum(*[each for _ in range(count) for each in (np.full(2, -1.0), [0])], [0])

    assert_array_equal(product_of(8193), [-1, -1])
    with pytest.raises(ValueError, match=r"16385 .* limit (of|is) 16384"):
        product_of(16385)


@pytest.mark.parametrize("conjugate", [0, -1, [1], (0, 2), [True, False, True], np.arange(3), ()])
def test_conjugate_names_operands(rng, device, conjugate):
    a, b, c = rng.random((3, 4, 4)) + 1j * rng.random((3, 4, 4))
    flags = np.zeros(3, bool)
    flags[np.array(conjugate, None if np.size(conjugate) else int)] = True
    expected = np.linalg.multi_dot(
        [x.conj() if f else x for x, f in zip((a, b, c), flags, strict=True)]
    )
    plan = brim.plan("ij,jk,kl", a, b, c, conjugate=conjugate, device=device)
    for _ in range(2):
        assert_allclose(brim.einsum("ij,jk,kl", a, b, c, device=device), a @ b @ c)
        assert_allclose(
            brim.einsum("ij,jk,kl", a, b, c, conjugate=conjugate, device=device), expected
        )
        assert_allclose(plan(a, b, c), expected)


def test_a_conjugate_takes_no_copy_and_gives_no_view():
    a = np.full((500, 500), 1 + 2j)
    tracemalloc.start()
    assert brim.tensordot(a, a, conjugate=0) == 5 * a.size
    assert tracemalloc.get_traced_memory()[1] < 200_000
    tracemalloc.stop()
    assert_array_equal(brim.einsum("ij->ji", a, conjugate=0), 1 - 2j)
    assert_array_equal(brim.einsum("ij,ij->ij", a, a, conjugate=(1, 0)), -3 - 4j)
    assert_array_equal(brim.einsum("ij,ij->ij", a, a, conjugate=(True, False)), 5)


def test_precision_widens_the_sum_but_not_the_result(device):
    terms, ones = (
        np.array([2.0**25, 1, -(2.0**25), 1, 2.0**25, 1, -(2.0**25)], "f4"),
        np.ones(7, "f4"),
    )
    terms[[0, 4]] += 4
    other = np.where(abs(terms) > 1, np.float32(1 + 2.0**-23), ones)
    exact = np.float32(terms.astype("f8") @ other)
    for result in (
        brim.einsum("i,i", terms, other, precision="f64", device=device),
        brim.tensordot(terms, other, 1, precision="f64", device=device),
        brim.plan("i,i", terms, other, precision="f64", device=device)(terms, other),
    ):
        assert result.dtype == np.float32 and result == exact
    assert brim.einsum("i,i", terms, other, device=device) != exact
    assert (
        brim.einsum("i,i", terms, other, dtype="f8", precision="tf32") == terms.astype("f8") @ other
    )


@pytest.mark.parametrize("dtype", ["?", "i2", ">f4"])
def test_an_operand_that_repeats_its_elements_is_converted_without_them(rng, dtype):
    row = rng.integers(0, 2, 4096).astype(dtype)
    windows = np.lib.stride_tricks.sliding_window_view(row, 2048)
    for view in (np.broadcast_to(row, (2048, 4096)), windows, windows[::-1, ::-2]):
        weights = rng.random(len(view))
        tracemalloc.start()
        result = brim.einsum("ij,i->j", view, weights)
        assert tracemalloc.get_traced_memory()[1] < 500_000
        tracemalloc.stop()
        assert_allclose(result, np.einsum("ij,i->j", view, weights))


def test_memory_limit_slices_the_work(rng):
    operands = rng.random((3, 32, 32))
    plan = brim.plan("ij,jk,kl", *operands, memory_limit=1024)
    assert int(re.search(r"peak memory: (\d+)", plan.explain())[1]) <= 1024
    assert_allclose(plan(*operands), np.linalg.multi_dot(operands))
    with pytest.raises(MemoryError):
        brim.einsum("ij,jk,kl", *operands, memory_limit=1)


def test_a_plan_serves_other_values_types_and_strides(rng):
    a, b = rng.random((3, 4)), rng.random((4, 4))
    plan = brim.plan("ij,jk->ik", a, b, device="cpu")
    assert plan.shape == (3, 4) and "strategy: " in plan.explain()
    assert_allclose(plan(a + 1, b), (a + 1) @ b)
    assert_allclose(plan(a.tolist(), 1j * b.T), 1j * a @ b.T)
    out = np.ones((3, 4))
    assert plan(a, b, out=out, alpha=2, beta=3) is out
    assert_allclose(out, 2 * a @ b + 3)
    with pytest.raises(ValueError, match=r"plan is for the shapes \(\(3, 4\)"):
        plan(b, b)


def test_a_tuning_is_known_by_name(rng):
    a = rng.random((3, 3))
    for tuning in (None, "none", "specialize", "measure"):
        assert_allclose(brim.plan("ij,jk", a, a, device="cpu", tuning=tuning)(a, a), a @ a)
    with pytest.raises(ValueError, match="tuning is 'fast'"):
        brim.plan("ij,jk", a, a, tuning="fast")


def test_planning_leaves_out_alone():
    a = np.ones((2, 2))
    brim.plan("ij,jk", a, a, out=a)
    assert_array_equal(a, 1)


def test_tensordot_takes_every_form_of_axes(rng):
    a, b = rng.random((3, 3, 3)), rng.random((3, 3))
    for axes in (0, 1, 2, np.int64(1), (0, 1), ((), ()), ([0], 1), [range(2), (1, 0)], (-1, [0])):
        for _ in range(2):
            assert_allclose(brim.tensordot(a, b, axes=axes), np.tensordot(a, b, axes))
    assert_allclose(brim.tensordot(a, b), np.tensordot(a, b))


def test_a_list_of_axes_may_change_between_calls(rng):
    a, axes = rng.random((3, 3)), [[0], [0]]
    assert_allclose(brim.tensordot(a, a, axes), a.T @ a)
    axes[0][0] = 1
    assert_allclose(brim.tensordot(a, a, axes), a @ a)


def test_tensordot_obeys_a_memory_limit():
    a = np.ones((64, 64))
    with pytest.raises(MemoryError):
        brim.tensordot(a, a, 1, device="sim", memory_limit=1)


A, B = np.ones((2, 3)), np.ones((3, 4))
SELF_OVERLAPPING = np.lib.stride_tricks.as_strided(np.zeros(4), (2, 4), (0, 8))


@pytest.mark.parametrize(
    ("kind", "words", "call"),
    [
        (ValueError, "'j' has extent 3 in input 0 but 2", lambda: brim.einsum("ij,jk", A, A)),
        (ValueError, "'1' is not a label", lambda: brim.einsum("i1", A)),
        (ValueError, "2 inputs, but 1 was", lambda: brim.einsum("ij,jk", A)),
        (ValueError, "null character", lambda: brim.einsum("ij\0", A)),
        (ValueError, "at least one operand", lambda: brim.einsum("i")),
        (ValueError, "label -1", lambda: brim.einsum(A, [0, -1])),
        (TypeError, "integer", lambda: brim.einsum(A, "ij")),
        (TypeError, "<U1", lambda: brim.einsum("i->", ["a"])),
        (TypeError, "NoneType", lambda: brim.einsum(",", None, 1.0)),
        (TypeError, "invalid data type", lambda: brim.einsum("i->", np.ones(2, "m8[s]"))),
        (TypeError, "DLPack's type 10", lambda: brim.einsum("ij->", OnlyDLPack(A, kind=10))),
        (TypeError, "takes an equation first", lambda: brim.einsum(A, B, "ij,jk")),
        (ValueError, "label 1 has extent 3 in", lambda: brim.einsum(A, [0, 1], A, [1, 2])),
        (ValueError, "label 900 has extent 3 in", lambda: brim.einsum(A, [0, 900], A, [900, 2])),
        (ValueError, "label 30 is in no input", lambda: brim.einsum(A, [0, 1], [30])),
        (
            TypeError,
            "optimize is 'best'",
            lambda: brim.einsum("ij,jk,il", A, B, A, optimize="best"),
        ),
        (TypeError, "made by brim.plan()", lambda: brim.Plan("ij,jk", A, B)),
        (TypeError, "plan cannot be pickled", lambda: pickle.dumps(brim.plan("ij,jk", A, B))),
        (TypeError, "write() fills it", lambda: brim.Buffer(A)),
        (AttributeError, "`import brim.pyscf` first", lambda: brim.__getattr__("pyscf")),
        (ValueError, "axis 1 of a has extent 3", lambda: brim.tensordot(A, np.ones((1, 4)), 1)),
        (ValueError, "out of bounds", lambda: brim.tensordot(A, B, 3)),
        (ValueError, "negative", lambda: brim.tensordot(A, B, -1, device="cpu")),
        (ValueError, "repeated", lambda: brim.tensordot(A, A, ((0, 0), (0, 1)))),
        (ValueError, "2 axes of a", lambda: brim.tensordot(A, A, ((0, 1), 0))),
        (MemoryError, "", lambda: brim.einsum("i,j", *[np.broadcast_to(1.0, 1 << 28)] * 2)),
    ],
)
def test_a_bad_call_says_why(kind, words, call):
    with pytest.raises(kind, match=re.escape(words) or None):
        call()


@pytest.mark.parametrize(
    ("kind", "words", "keywords"),
    [
        (ValueError, "out has shape (4, 2)", {"out": np.zeros((4, 2))}),
        (ValueError, "read-only", {"out": np.broadcast_to(np.zeros((2, 4)), (2, 4))}),
        (ValueError, "overlaps itself", {"out": SELF_OVERLAPPING}),
        (TypeError, "out must be an array", {"out": [[0.0] * 4] * 2}),
        (TypeError, "from float64 to float32", {"out": np.zeros((2, 4), "f4")}),
        (ValueError, "there is no out", {"beta": 1}),
        (TypeError, "must be numbers", {"alpha": "2"}),
        (ValueError, "imaginary", {"alpha": 1j}),
        (ValueError, "order is 'X'", {"order": "X"}),
        (ValueError, "casting", {"casting": "kind"}),
        (TypeError, "optimize is 3", {"optimize": 3}),
        (ValueError, "leaves 2 operands", {"optimize": ["einsum_path"]}),
        (ValueError, "precision is 'f32', but must be one of", {"precision": "f32"}),
        (ValueError, "conjugate names operand 2, but there are only 2", {"conjugate": 2}),
        (ValueError, "names an operand twice", {"conjugate": (1, -1)}),
        (TypeError, "one bool for each of the 2 operands", {"conjugate": True}),
        (TypeError, "must list operands' positions", {"conjugate": "a"}),
        (ValueError, "tpu", {"device": "tpu"}),
        (RuntimeError, "sim:99", {"device": "sim:99"}),
        (ValueError, "memory_limit is -1", {"memory_limit": -1}),
        (ValueError, "memory_limit is '4GB', but must be a size such as", {"memory_limit": "4GB"}),
        (TypeError, "memory_limit is 1.5, but must be a size such as", {"memory_limit": 1.5}),
    ],
)
def test_a_bad_keyword_says_why_although_the_plain_call_has_a_plan(kind, words, keywords):
    brim.einsum("ij,jk", A, B)
    brim.einsum("ij,jk", A, B, out=np.zeros((2, 4)))
    with pytest.raises(kind, match=re.escape(words)):
        brim.einsum("ij,jk", A, B, **keywords)
    assert not np.any(keywords.get("out", 0))


@pytest.mark.parametrize("operands", [(A, B), (A, B, np.ones((4, 4)))], ids=len)
def test_no_message_gives_a_letter_as_a_number(operands):
    equation = "ij,jk->ik" if len(operands) == 2 else "ij,jl,lk->ik"
    with pytest.raises(ValueError, match="output D overlaps itself: its mode 0 has extent 2"):
        brim.einsum(equation, *operands, out=SELF_OVERLAPPING)


def test_a_fault_in_labels_has_its_details_as_attributes():
    def details(*arguments):
        with pytest.raises(ValueError) as caught:
            brim.einsum(*arguments)
        error = pickle.loads(pickle.dumps(caught.value))
        return error.label, error.operands, error.extents, error.position

    assert details("ij,jk", A, A) == (ord("j"), (0, 1), (3, 2), None)
    assert details(A, [0, 900], A, [900, 2]) == (900, (0, 1), (3, 2), None)
    assert details("ij->iz", A) == (ord("z"), (1,), (), 6)
    assert details("i1", A) == (None, (), (), 2)
    assert details(A, [0]) == (None, (), (), None)


def test_a_product_that_overflows_is_blamed_on_a_mode():
    vast = np.broadcast_to(1.0, (1 << 20, 1 << 20))
    with pytest.raises(ValueError, match=r"overflows 2\^63 at mode \d of"):
        brim.einsum("ij,kl->", vast, vast)


def test_out_may_offer_only_dlpack():
    out = OnlyDLPack(np.ones((2, 4)))
    assert brim.einsum("ij,jk", A, B, out=out, beta=1) is out
    assert_array_equal(out.values, A @ B + 1)
