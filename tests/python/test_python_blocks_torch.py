"""Block-sparse tensors whose data is PyTorch's, against torch.einsum on the dense ones."""

import numpy as np
import pytest
from block_trials import (
    assert_close,
    check_result,
    draw_tensor,
    draw_trial,
    groups_of,
    mask_of,
    moved,
    region,
    symmetrized,
)
from conftest import present
from trials import FLOATS, SCALE, draw_values

import brim
from brim import BlockSparse

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

I, J = [2, 0, 1], [1, 2]  # noqa: E741


def on_host(tensor):
    return tensor.numpy(force=True)


def to(device):
    return lambda array: torch.tensor(array, device=device)


def stored_part(dense, like):
    coefficients = np.ones(len(like.blocks)) if like.coefficients is None else like.coefficients
    pairs = zip(like.blocks, coefficients.tolist(), strict=True)
    parts = [dense[region(like.sections, b)].ravel() / c for b, c in pairs]
    return torch.cat([dense.ravel()[:0], *parts])


def from_leaf(leaf, like):
    """The operand and its dense twin, both as functions of a dense tensor with no constraints."""
    if not isinstance(like, BlockSparse):
        return leaf, leaf
    groups = groups_of(like)
    mask = torch.tensor(mask_of(like.sections, like.blocks, groups), device=leaf.device)
    dense = symmetrized(leaf, groups) * mask
    return like.with_data(stored_part(dense, like)), dense


def data_of(result):
    return result.data if isinstance(result, BlockSparse) else result


def assert_same_derivatives(rng, actual, expected, leaves, note=""):
    """Of the first and second order, in random directions."""

    def project(tensors, directions):
        pairs = zip(tensors, directions, strict=True)
        return sum((x * d + x * x).real.sum() for x, d in pairs) + 0 * sum(
            x.sum().real for x in leaves
        )

    for order in range(3):
        for ours, theirs in zip(actual, expected, strict=True):
            assert_close(on_host(ours), on_host(theirs), float, note)
        if order == 2:
            break
        directions = [
            torch.tensor(draw_values(rng, x.shape, "c16"), device=x.device) for x in expected
        ]
        actual, expected = (
            torch.autograd.grad(project(each, directions), leaves, create_graph=True)
            for each in (actual, expected)
        )


def test_results_match_numpy(rng, real_device):
    for _ in range(100 * SCALE):
        dtype = rng.choice(FLOATS)
        trial = draw_trial(rng, dtype, (0, 1, 2, 3, 5, 9))
        operands = [moved(each, to(real_device)) for each in trial.operands]
        for alpha in 1, -2:
            result = brim.einsum(trial.equation, *operands, alpha=alpha)
            assert data_of(result).device.type == real_device
            check_result(result, trial, dtype, alpha, on_host)


def test_results_in_bfloat16_match_numpy(rng, device):
    def rounded(array):
        return torch.tensor(array, device="cuda" if device == "cuda" else "cpu").bfloat16()

    for _ in range((4 if device == "sim" else 40) * SCALE):
        trial = draw_trial(rng, "f4", (0, 1, 2, 3, 5, 9))
        operands = [moved(each, rounded) for each in trial.operands]
        trial = trial._replace(arrays=[on_host(rounded(each).float()) for each in trial.arrays])
        result = brim.einsum(trial.equation, *operands, device=device)
        assert result.dtype == torch.bfloat16
        check_result(result, trial, "bfloat16", 1, lambda tensor: on_host(tensor.float()))


def test_a_lazy_conjugate_is_of_the_data_alone(rng, real_device):
    (a, x), (b, y) = (draw_tensor(rng, [[9, 17, 4]] * 2, "c16", scaled=True) for _ in range(2))
    a, b = moved(a, to(real_device)), moved(b, to(real_device))
    assert a.conj().data.is_conj()
    assert_close(on_host(brim.einsum("ij,jk", a.conj(), b).to_dense()), x.conj() @ y)
    assert_close(on_host(a.conj().vdot(b)), np.sum(x * y))
    out = b.with_data(b.data.clone().conj())
    brim.einsum("ij,jk", a.conj(), b, out=out)
    assert_close(on_host(out.data), stored_part(torch.tensor(x.conj() @ y), out))
    assert_close(on_host(brim.program("s[] = a[ij] * b[ij]")(a=a.conj(), b=b)), np.vdot(x, y))


def test_constructors_keep_the_library_and_the_gradient(rng, real_device):
    _, values = draw_tensor(rng, [I, I], "f8", [((0, 1), -1)], density=1)
    leaf = torch.tensor(values, device=real_device, requires_grad=True)
    x = BlockSparse.from_dense(leaf - leaf.T, [I, I], antisymmetric=(0, 1))
    y = BlockSparse.from_blocks(x.to_blocks(), [I, I], antisymmetric=(0, 1)).copy()
    assert y.data.device == leaf.device
    (y - BlockSparse.from_dense(leaf, [I, I])).norm().backward()
    assert_close(on_host(leaf.grad), values / np.linalg.norm(values))


def test_gradients_match_those_of_the_dense_contraction(rng, real_device):
    for _ in range(60 * SCALE):
        dtype = rng.choice(["f8", "c16"])
        trial = draw_trial(rng, dtype, (0, 1, 1, 2, 2), 3)
        is_real = [
            getattr(x, "coefficients", None) is None and rng.random() < 0.2 for x in trial.operands
        ]
        is_real[0] = False
        leaves = [
            torch.tensor(a.real if real else a, device=real_device, requires_grad=True)
            for a, real in zip(trial.arrays, is_real, strict=True)
        ]
        operands, dense = zip(*map(from_leaf, leaves, trial.operands), strict=True)
        flags = [bool(rng.integers(2)) for _ in leaves]
        alpha = 2 - 1j if dtype == "c16" else -2
        read = [
            (x.conj() if f else x).to(dense[0].dtype) for x, f in zip(dense, flags, strict=True)
        ]
        expected, keywords = alpha * torch.einsum(trial.equation, *read), {}
        if rng.random() < 0.3:
            like, before = draw_tensor(rng, trial.sections, dtype, scaled=True)
            leaves.append(torch.tensor(before, device=real_device, requires_grad=True))
            out, added = from_leaf(leaves[-1], like)
            expected, keywords = expected + 3 * added, dict(out=out, beta=3)
        result = brim.einsum(trial.equation, *operands, alpha=alpha, conjugate=flags, **keywords)
        expected = stored_part(expected, result) if isinstance(result, BlockSparse) else expected
        assert_same_derivatives(rng, [data_of(result)], [expected], leaves, trial.equation)


def test_the_gradient_of_symmetric_data_has_the_symmetry(rng):
    pairs = [((0, 1), -1), ((2, 3), -1)]
    v, t = (moved(draw_tensor(rng, [J] * 4, "f8", pairs, density=1)[0], to("cpu")) for _ in "vt")
    v.data.requires_grad_()
    weights = torch.tensor(draw_values(rng, [3] * 4, "f8"))
    (brim.einsum("abcd,ijcd->ijab", v, t).to_dense() * weights).sum().backward()
    gradient = v.with_data(v.data.grad).to_dense()
    assert gradient.abs().max() > 0.1
    assert_close(gradient, symmetrized(gradient, pairs))


def test_factors_get_gradients_and_writes_are_noticed(rng):
    x, dense = draw_tensor(rng, [J, J], "f8", density=1)
    x, alpha = moved(x, to("cpu")), torch.tensor(2.0, requires_grad=True)
    brim.einsum("ij,ij->", x, x, alpha=alpha).backward()
    assert_close(alpha.grad, np.sum(dense**2), "f4")
    weights = torch.ones(3, dtype=torch.float64, requires_grad=True)
    total = brim.einsum("ij,j->", x, weights)
    brim.einsum("ij->ij", dense, out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        total.backward()
    with pytest.raises(RuntimeError, match="must hold a tensor"):
        brim.einsum("ij,j->ij", x, weights, out=x.with_data(np.empty(9)))


PROGRAM = """
    t[ik] = a[ij] * b[jk]
    r[ik] = 2 * t[ik] - c[ik] * w[k]
    e[] = r[ik] * conj(t[ik])
"""


@pytest.mark.parametrize("dtype", ["f8", "c16"])
@pytest.mark.parametrize("constant", [False, True])
def test_gradients_flow_through_programs(rng, real_device, dtype, constant):
    drawn = [
        draw_tensor(rng, [I, J], dtype, scaled=True, density=0.9),
        draw_tensor(rng, [J, J], dtype, [((0, 1), -1)], density=0.9),
        draw_tensor(rng, [I, J], dtype),
        (None, draw_values(rng, 3, "f8")),
    ]
    leaves = [torch.tensor(dense, device=real_device, requires_grad=True) for _, dense in drawn]
    leaves[0].requires_grad_(not constant)
    operands, (a, b, c, w) = zip(*map(from_leaf, leaves, [x for x, _ in drawn]), strict=True)
    given = dict(zip("abcw", operands, strict=True))
    program = brim.program(PROGRAM, ["r", "e"], {"a": given.pop("a")} if constant else {})
    for out in None, moved(draw_tensor(rng, [I, J], dtype)[0], to(real_device)):
        r, e = program(given, out={"r": out})
        expected = 2 * a @ b - c * w
        wanted = [stored_part(expected, r), (expected * (a @ b).conj()).sum()]
        assert_same_derivatives(rng, [r.data, e], wanted, leaves[constant:])


def test_work_is_ordered_on_the_current_stream_and_can_be_captured(rng):
    present("cuda")
    x, dense = draw_tensor(rng, [[40, 3, 70]] * 2, "f8", density=1)
    x = moved(x, to("cuda"))
    values, square = x.data.clone(), brim.einsum("ij,jk", x, x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        x.data.copy_(2 * values)
        assert_close(on_host(brim.einsum("ij,jk", x, x, out=square).to_dense()), 4 * dense @ dense)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        brim.einsum("ij,jk", x, x, out=square)
    x.data.copy_(3 * values)
    graph.replay()
    assert_close(on_host(square.to_dense()), 9 * dense @ dense)


@pytest.mark.parametrize("count", [0, 2])
def test_vmap_takes_any_batch(count):
    like = BlockSparse(torch.ones(3), [[1, 2], [1]], [(0, 0), (1, 0)])
    batch = torch.rand(count, 3)
    found = torch.vmap(lambda data: brim.einsum("ij->", like.with_data(data)))(batch)
    torch.testing.assert_close(found, batch.sum(1))
