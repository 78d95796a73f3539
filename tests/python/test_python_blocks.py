"""brim.BlockSparse itself: its attributes, constructors, arithmetic and refusals."""

import copy
import itertools
import pickle
import sys

import numpy as np
import pytest
from block_trials import (
    all_blocks,
    assert_close,
    draw_sections,
    draw_tensor,
    is_unique,
    region,
    stored_part,
)
from numpy.testing import assert_array_equal
from trials import FLOATS, SCALE

import brim
from brim import BlockSparse

SECTIONS, BLOCKS = [[2, 1], [1, 0, 3]], [(1, 2), (0, 0), (0, 1)]
DENSE = [[4, 0, 0, 0], [5, 0, 0, 0], [0, 1, 2, 3]]


def small(**keywords):
    return BlockSparse(np.arange(1.0, 6), SECTIONS, BLOCKS, **keywords)


def draw_any(rng, dtype, sections=None):
    sections = sections or [draw_sections(rng, (0, 1, 2, 3))] * 3 + [[2, 1]]
    groups = [[], [((0, 2), 1)], [((0, 1), -1)], [((0, 1, 2), -1)]][rng.integers(4)]
    return draw_tensor(rng, sections, dtype, groups, rng.random() < 0.5)


def test_attributes_act_as_the_lists_that_were_given():
    data = np.arange(1.0, 6)
    x = BlockSparse(data, SECTIONS, BLOCKS)
    assert x.data is data and (x.shape, x.ndim, x.dtype) == ((3, 4), 2, float)
    assert x.sections == SECTIONS and x.sections == ((2, 1), (1, 0, 3)) and x.sections[0] == [2, 1]
    assert x.sections != [[2, 1], [1, 3]] and not x.sections != SECTIONS  # noqa: SIM202
    assert x.blocks == BLOCKS and x.blocks == [list(each) for each in BLOCKS]
    assert x.blocks != sorted(BLOCKS) and x.blocks != BLOCKS[:2] and x.blocks != [(1,), (0, 0), ()]
    assert [tuple(b) for b in x.blocks] == BLOCKS and len(x.blocks) == 3
    assert (x.blocks[-1], x.blocks[:2], x.blocks.index((0, 0))) == ((0, 1), BLOCKS[:2], 1)
    assert (0, 1) in x.blocks and (1, 1) not in x.blocks and "ab" not in x.blocks
    assert_array_equal(np.asarray(x.blocks), BLOCKS)
    assert not np.asarray(x.blocks).flags.writeable
    assert (x.coefficients, x.symmetric, x.antisymmetric) == (None, (), ())
    assert (
        repr(x)
        == "<brim.BlockSparse of shape (3, 4) and type float64: 3 blocks of 5 elements in all>"
    )
    assert_array_equal(x.to_dense(), DENSE)
    for blocks in np.array(BLOCKS, np.uint8), np.array(BLOCKS, order="F"), iter(BLOCKS), x.blocks:
        assert_array_equal(BlockSparse(data, x.sections, blocks).to_dense(), DENSE)


def test_blocks_are_views_and_data_can_be_replaced():
    x = small(coefficients=[-1, 1, 1])
    x.block((0, 0))[1] = 7
    x.to_blocks()[1, 2][0, 0] = 9
    x.data *= 2
    assert_array_equal(x.to_dense(), [[8, 0, 0, 0], [14, 0, 0, 0], [0, -18, -4, -6]])
    assert x.block((0, 1)).shape == (2, 0) and list(x.to_blocks()) == BLOCKS
    assert x.with_data(np.ones(5, "f4")).to_dense().sum() == -1
    for absent in (1, 0), (0,), (2**32, 0), (0.0, 0.0):
        with pytest.raises(KeyError, match="stores no block"):
            x.block(absent)
    with pytest.raises(ValueError, match="data has 4 elements"):
        x.data = np.ones(4)


def test_tensors_with_no_blocks_no_sections_or_no_modes():
    empty = BlockSparse(np.zeros(0), SECTIONS, [])
    assert empty.blocks == [] and np.asarray(empty.blocks).shape == (0, 2) and empty.norm() == 0
    assert_array_equal(empty.to_dense(), np.zeros((3, 4)))
    assert brim.einsum("ij,kj->ik", small(), empty).blocks == []
    assert BlockSparse(np.zeros(0), [[], [2]], []).to_dense().shape == (0, 2)
    number = BlockSparse(np.array([3.0]), [], [()])
    assert number.to_dense() == 3 and number.block(()) == 3 and number.blocks == [()]
    assert_array_equal(brim.einsum(",ij->ij", number, small()).to_dense(), 3 * np.array(DENSE))


def test_dense_arrays_dicts_and_pickles_round_trip(rng):
    for _ in range(40 * SCALE):
        dtype = rng.choice(FLOATS)
        x, dense = draw_any(rng, dtype)
        symmetry = dict(symmetric=x.symmetric, antisymmetric=x.antisymmetric)
        assert x.to_dense().dtype == dtype
        assert_close(x.to_dense(), dense, dtype)
        assert_close(x.conj().to_dense(), dense.conj(), dtype)
        tolerance = 4 * np.finfo(dtype).eps
        same = BlockSparse.from_dense(dense, x.sections, x.blocks, tolerance=tolerance, **symmetry)
        assert same.blocks == x.blocks and same.dtype == dtype
        assert_array_equal(same.data, stored_part(dense, same))
        joined = BlockSparse.from_blocks(same.to_blocks(), x.sections, **symmetry)
        assert joined.blocks == x.blocks
        assert_array_equal(joined.data, same.data)
        found = BlockSparse.from_dense(dense, x.sections)
        sections = x.sections
        assert found.blocks == [b for b in all_blocks(sections) if dense[region(sections, b)].any()]
        assert_array_equal(found.to_dense(), dense)
        for twin in pickle.loads(pickle.dumps(x)), copy.deepcopy(x), x.copy():
            assert not np.shares_memory(twin.data, x.data)
            assert_array_equal(twin.to_dense(), x.to_dense())


def test_from_dense_drops_only_what_it_is_allowed_to():
    dense = np.array(DENSE, float)
    assert BlockSparse.from_dense(DENSE, SECTIONS).dtype == float
    for value in 1e-300, np.nan, -np.inf:
        dense[2, 0] = value
        assert_array_equal(BlockSparse.from_dense(dense, SECTIONS).to_dense(), dense)
        with pytest.raises(ValueError, match=r"block \(1, 0\) is not among the blocks"):
            BlockSparse.from_dense(dense, SECTIONS, BLOCKS, tolerance=1e-301)
    dense[2, 0] = 1e-9
    assert BlockSparse.from_dense(dense, SECTIONS, tolerance=1e-8).blocks == [(0, 0), (1, 2)]
    with pytest.raises(TypeError, match="mode 0 of sections is the dict"):
        BlockSparse.from_dense(np.ones((3, 3)), [{1: 2, 2: 1}] * 2)
    with pytest.raises(ValueError, match="mode 1 has extent 4, but its sections add up to 3"):
        BlockSparse.from_dense(dense, [[3], [3]])
    with pytest.raises(ValueError, match=r"not antisymmetric in modes 0 and 1: block \(0, 0\)"):
        BlockSparse.from_dense(np.eye(3), [[2, 1]] * 2, antisymmetric=(0, 1))
    with pytest.raises(TypeError, match="MaskedArray"):
        BlockSparse.from_dense(np.ma.array(dense), SECTIONS)


def test_from_blocks_finds_or_checks_the_sections():
    x = BlockSparse.from_blocks({(1, 0): [[1, 2]], (0, 1): np.ones((2, 1), "f4")})
    assert x.sections == [[2, 1], [2, 1]] and x.blocks == [(1, 0), (0, 1)]
    assert_array_equal(x.to_dense(), [[0, 0, 1], [0, 0, 1], [1, 2, 0]])
    with pytest.raises(ValueError, match="no block is in section 0 of mode 1"):
        BlockSparse.from_blocks({(0, 1): np.ones((2, 1))})
    with pytest.raises(ValueError, match=r"block \(0, 1\) has shape \(3, 1\), but .* \(2, 1\)"):
        BlockSparse.from_blocks({(0, 0): np.ones((2, 1)), (0, 1): np.ones((3, 1))})


def test_from_charges_has_the_blocks_that_conserve_them(rng):
    for _ in range(60 * SCALE):
        moduli = rng.choice([0, 0, 2, 3], rng.integers(1, 3))
        rank, total = rng.integers(1, 5), rng.integers(-1, 2, len(moduli))
        charges = [rng.integers(-1, 2, (rng.integers(0, 6), len(moduli))) for _ in range(rank)]
        signs, groups = rng.choice([1, -1], rank), []
        if rank > 2 and rng.random() < 0.5:
            charges[2], signs[2], groups = charges[0], signs[0], [((0, 2), -1)]
        sectors = [[(tuple(q), i) for i, q in enumerate(each)] for each in charges]
        x = BlockSparse.from_charges(
            sectors, signs, total=total, modulus=moduli, antisymmetric=[g for g, _ in groups]
        )
        expected = []
        for block in all_blocks(charges):
            excess = sum(s * q[i] for s, q, i in zip(signs, charges, block, strict=True)) - total
            if not any(e % n if n else e for e, n in zip(excess, moduli, strict=True)):
                expected += [block] * is_unique(block, groups)
        assert x.blocks == expected and not x.data.any()
        assert x.sections == [list(range(len(each))) for each in charges]
    x = BlockSparse.from_charges([{-1: 2, 1: 3}, {1: 1, 3: 4}], "+-", total=-2, fill=np.ones)
    assert x.blocks == [(0, 0), (1, 1)] and x.data.sum() == 14


@pytest.mark.parametrize(
    ("sectors", "signs", "keywords", "message"),
    [
        ([{0: 1}, {0: 1}], "+", {}, "for each of the 2 modes"),
        ([{0: 1}, {(0, 1): 1}], "+-", {}, "a charge of mode 1 .* 1 components"),
        ([{0: 1}, {0.5: 1}], "+-", {}, "a charge of mode 1 .* as integers"),
        ([{0: 1}, [1, 2]], "+-", {}, "mode 1 is .* a dict from charges"),
        ([{0: 1}], "+", {"modulus": -2}, "a modulus must be positive"),
        ([{1: 1}] * 2, "+-", {"symmetric": (0, 1)}, "modes 0 and 1 .* charges differ"),
        ([dict.fromkeys(range(100), 1)] * 12, "+-" * 6, {}, r"allow 3.9\de\+21 blocks"),
    ],
)
def test_bad_charges_are_refused(sectors, signs, keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        BlockSparse.from_charges(sectors, signs, **keywords)


def test_vector_operations_act_on_the_whole_tensor(rng):
    for _ in range(30 * SCALE):
        x, a = draw_any(rng, "c16")
        y, b = draw_any(rng, rng.choice(["f8", "c16"]), x.sections)
        assert_close((x + y).to_dense(), a + b)
        assert_close((y - np.float64(2) * x / 4).to_dense(), b - a / 2)
        assert_close((-x + x * 1j).to_dense(), (1j - 1) * a)
        assert (x + x).blocks == x.blocks
        assert_close(
            [x.vdot(y), x.vdot(b), x.vdot(2 * x)], [*[np.vdot(a, b)] * 2, 2 * np.vdot(a, a)]
        )
        assert_close(x.norm(), np.linalg.norm(a))
    x = small()
    for action in lambda: x * x, lambda: x + 1, lambda: x * np.ones(5), lambda: np.ones(5) * x:
        with pytest.raises(TypeError):
            action()
    with pytest.raises(ValueError, match="mode 1 has the sections"):
        x + BlockSparse(np.zeros(0), [[2, 1], [4]], [])
    with pytest.raises(ValueError, match="shapes"):
        x.vdot(np.ones((1, 4)))


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"blocks": [(1, 2), (0, 3)]}, ValueError, r"block 1 is \(0, 3\).* mode 1 has 3 sections"),
        ({"blocks": [(1, 2), (-1, 0)]}, ValueError, "block 1 .* mode 0"),
        ({"blocks": np.array([(2**32, 0)])}, ValueError, "block 0 .* mode 0"),
        ({"blocks": [(2**70, 0)]}, ValueError, "block 0 .* out of range"),
        ({"blocks": [(1, 2), (0, 0), (1, 2)]}, ValueError, r"block.*\(1, 2\)"),
        ({"blocks": [(1, 2), (0,)]}, ValueError, "block 1 .* 2 modes"),
        ({"blocks": [(1, 2), (0, 0.5)]}, TypeError, "block 1 .* integers"),
        ({"blocks": np.ones((1, 2))}, TypeError, "block 0 .* integers"),
        ({"blocks": np.ones((1, 2), bool)}, TypeError, "block 0 .* integers"),
        ({"blocks": None}, TypeError, "blocks is None"),
        ({"sections": [[2, 1], [1, -1, 3]]}, ValueError, "mode 1 .* extent -1"),
        ({"sections": [[2, 1], [1.5]]}, TypeError, "mode 1 .* integers"),
        ({"sections": [3, 4]}, TypeError, "mode 0"),
        ({"sections": [[1]] * 33, "blocks": []}, ValueError, "33"),
        (
            {"data": np.ones(4)},
            ValueError,
            r"4 elements, but the 3 blocks have 5.* block 1, \(0, 0\)",
        ),
        ({"data": np.ones(6)}, ValueError, "6 elements, but the 3 blocks have 5$"),
        ({"data": np.ones((5, 1))}, ValueError, "must be flat"),
        ({"data": np.ones(10)[::2]}, ValueError, "gaps"),
        ({"data": np.arange(5)}, TypeError, "int64"),
        ({"data": np.ma.ones(5)}, TypeError, "MaskedArray"),
        ({"coefficients": [1, 2]}, ValueError, "3 blocks"),
        ({"coefficients": [1, 1j, 1]}, TypeError, "complex"),
        ({"symmetric": (0, 1)}, ValueError, "modes 0 and 1 .* sections differ"),
        ({"symmetric": (0, 2)}, ValueError, "of the 2 modes"),
        ({"antisymmetric": (0, 0)}, ValueError, "mode 0 is named twice"),
        (
            {"sections": [[1, 1, 1]] * 2, "blocks": [(2, 1)], "symmetric": (0, 1)},
            ValueError,
            r"\(2, 1\)",
        ),
    ],
)
def test_bad_input_is_named(change, kind, message):
    with pytest.raises(kind, match=message):
        BlockSparse(**{"data": np.ones(5), "sections": SECTIONS, "blocks": BLOCKS} | change)


def test_it_never_becomes_dense_by_itself():
    x = small()
    for action in np.asarray, np.sum, lambda x: np.einsum("ij->", x), brim.Buffer((3, 4)).write:
        with pytest.raises(TypeError, match="BlockSparse"):
            action(x)
    kernel = brim.Kernel("template <class T> __global__ void f(T x) {}", "f", device="sim")
    for argument in x, brim.Kernel.view(x):
        with pytest.raises(TypeError, match="BlockSparse"):
            kernel[1, 1](argument)


def test_many_blocks_need_no_loop_in_python():
    sectors = [dict.fromkeys(range(24), 1)] * 4
    x = BlockSparse.from_charges(sectors, "++--", modulus=24, fill=np.ones)
    pairs = itertools.product(range(24), repeat=3)
    assert x.blocks == [(i, j, k, (i + j - k) % 24) for i, j, k in pairs]
    lines = []

    def count(frame, event, argument):
        lines.append(event)
        return count

    sys.settrace(count)
    try:
        y = BlockSparse(x.data, x.sections, np.asarray(x.blocks)[::-1])
        total = brim.einsum("abcd,abcd->ab", x, y).to_dense().sum() + y.block((1, 2, 3, 0)).sum()
    finally:
        sys.settrace(None)
    assert total == 24**3 + 1 and len(lines) < len(x.blocks) / 2
