"""What autograd saves, and `alpha`, `beta` and `out` in calls that PyTorch watches."""

from contextlib import nullcontext

import numpy as np
import pytest
from trials import draw_values

import brim

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

import brim.torch  # noqa: E402

X = torch.tensor([[1.0, 2], [3, 4]])


def test_only_what_the_gradients_need_is_saved():
    w = X.clone().requires_grad_()
    for einsum in (brim.torch.einsum, brim.einsum):
        h = 2 * w
        y = einsum("ij,jk->ik", h, X)
        h += 1
        assert torch.autograd.grad(y.sum(), w)[0].tolist() == [[6, 14], [6, 14]]
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        brim.torch.einsum("ij->i", w)
        brim.torch.einsum("ij,jk", w, X)
    assert [each.data_ptr() for each in saved] == [X.data_ptr()]


def test_alpha_gets_its_gradient():
    w, s = X.clone().requires_grad_(), torch.tensor(3.0, requires_grad=True)
    for operands in ((w, X), (X, X), (X.numpy(), X.numpy())):
        brim.einsum("ij,jk", *operands, alpha=2)
        assert torch.autograd.grad(brim.einsum("ij,jk", *operands, alpha=s).sum(), s)[0] == 54
    replay = make_fx(lambda s: brim.einsum("ij,jk", X, X, alpha=s))(torch.tensor(1.0))
    assert replay(torch.tensor(100.0)).tolist() == [[700, 1000], [1500, 2200]]
    assert type(brim.einsum("ij,jk", X.numpy(), X.numpy(), alpha=s.detach())) is np.ndarray


@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_alpha_beta_and_out_have_derivatives(rng, dtype):
    leaves = [
        torch.tensor(draw_values(rng, shape, dtype), requires_grad=True)
        for shape in [(2, 3), (3, 2), (2, 2), (), (1,)]
    ]

    def update(a, b, old, alpha, beta):
        return brim.tensordot(a, b, 1, out=old.clone(), alpha=alpha, beta=beta)

    a, b, old, alpha, beta = leaves
    assert_close(update(*leaves), alpha * a @ b + beta * old)
    assert torch.autograd.gradcheck(update, leaves, check_forward_ad=True)
    zero = torch.zeros_like(beta, requires_grad=True)
    assert torch.autograd.gradcheck(update, (a, b, old, alpha, zero))
    assert_close(update(a, b, old * torch.nan, alpha, zero), alpha * a @ b)


def test_a_tensor_alpha_scales_before_the_result_is_rounded():
    a, alpha = torch.full((1000,), 100.0).half(), torch.tensor(1e-4, requires_grad=True)
    assert brim.einsum("i,i", a, a, alpha=alpha) == torch.tensor(1000.0).half()


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_gradient_changes_no_value(requires_grad):
    def leaf(values):
        return torch.tensor(values, requires_grad=requires_grad)

    out = torch.tensor(-1e8)
    assert brim.einsum("i,i", leaf([1e8, 1]), torch.ones(2), out=out, beta=1, precision="f64") == 1
    assert brim.einsum("i->i", leaf([complex(np.inf, 2)]), alpha=leaf(2.0)).imag == 4
    assert brim.einsum("i,i", leaf([np.nan]), torch.ones(1), alpha=leaf(0.0)) == 0


def test_an_operand_that_overlaps_out_is_saved_as_it_was():
    weights, out = X.clone().requires_grad_(), X.clone()
    brim.einsum("ij,jk", out.T, weights, out=out).sum().backward()
    assert_close([out.detach(), weights.grad], [X.T @ X, X @ torch.ones(2, 2)])


@pytest.mark.parametrize("requires_grad", [False, True])
def test_out_may_interleave_but_not_overlap_itself(requires_grad):
    a, b, memory = X.clone().requires_grad_(requires_grad), torch.ones(2, 3), torch.zeros(8)
    with pytest.raises(ValueError, match="overlaps itself"):
        brim.einsum("ij,jk", a, b, out=memory.as_strided((2, 3), (2, 1)))
    assert not memory.any()
    assert_close(brim.einsum("ij,jk", a, b, out=memory.as_strided((2, 3), (3, 2))), a @ b)


@pytest.mark.parametrize(
    "watcher",
    [
        nullcontext,
        lambda: torch.device("cpu"),
        torch.profiler.profile,
        lambda: FlopCounterMode(display=False),
    ],
)
def test_out_may_be_numpys_where_nothing_is_recorded(watcher):
    class Tagged(torch.Tensor):
        pass

    for operand, out in ((X, np.ones((2, 2))), (X.as_subclass(Tagged), np.ones((2, 2), "f4"))):
        with watcher():
            assert brim.einsum("ij,jk", operand, X, out=out, beta=1) is out
        assert out.tolist() == [[8, 11], [16, 23]]


def test_a_masked_out_is_written_whether_or_not_the_call_is_watched():
    for watcher in (nullcontext(), torch.device("cpu")):
        out = np.ma.zeros((2, 2), "f4")
        with watcher:
            brim.einsum("ij,jk", X, X, out=out)
        assert out.tolist() == [[7, 10], [15, 22]]
