"""brim.torch.einsum gives the types, layouts and exceptions that torch.einsum gives."""

from contextlib import nullcontext

import numpy as np
import pytest
from trials import SCALE, draw_trial

import brim

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
from torch.testing import assert_close  # noqa: E402

import brim.torch  # noqa: E402

X = torch.tensor([[1.0, 2], [3, 4]])
TYPES = [
    *(torch.bool, torch.int8, torch.int32, torch.int64, torch.bfloat16, torch.float16),
    *(torch.float32, torch.float32, torch.float64, torch.complex64),
]


def draw_tensor(rng, shape, dtype, device):
    """Small whole numbers, in any order of modes and sometimes broadcast."""
    order = rng.permutation(len(shape)) if rng.random() < 0.6 else np.arange(len(shape))
    stored = [1 if rng.random() < 0.05 else shape[mode] for mode in order]
    tensor = torch.tensor(rng.integers(0, 2, stored), device=device).to(dtype)
    return tensor.permute(tuple(np.argsort(order))).expand(shape)


def wide_strides(tensor):
    return [stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True) if n > 1]


@pytest.mark.parametrize("with_opt_einsum", [True, False])
def test_the_layout_is_pytorchs(rng, real_device, with_opt_einsum):
    with torch.backends.opt_einsum.flags(enabled=with_opt_einsum):
        for _ in range(SCALE * (1500 if real_device == "cpu" else 200)):
            equation, shapes = draw_trial(rng, extents=(2, 3, 4))
            operands = [draw_tensor(rng, shape, torch.float64, real_device) for shape in shapes]
            if rng.random() < 0.3:
                operands[0].requires_grad_()
            theirs = torch.einsum(equation, *operands)
            for _ in range(2):
                ours = brim.torch.einsum(equation, *operands)
                assert_close(ours, theirs)
                case = equation, [(each.shape, each.stride()) for each in operands]
                assert wide_strides(ours) == wide_strides(theirs), case


def test_the_product_of_transposes_can_be_viewed_flat():
    assert brim.torch.einsum("ij,jk->ik", X.T, X.T).view(-1).tolist() == [7, 15, 10, 22]


@pytest.mark.parametrize("autocast", [None, torch.bfloat16, torch.float16])
def test_the_type_is_pytorchs_or_else_promotes_by_its_rules(rng, real_device, autocast):
    compared = 0
    with torch.autocast(real_device, autocast) if autocast else nullcontext():
        for _ in range(SCALE * (800 if real_device == "cpu" else 150)):
            equation, shapes = draw_trial(rng, extents=(1, 2, 2, 3), most_operands=3)
            types = [TYPES[i] for i in rng.integers(len(TYPES), size=len(shapes))]
            if not any(each.is_floating_point or each.is_complex for each in types):
                types[0] = torch.float32
            operands = [
                draw_tensor(rng, *each, real_device) for each in zip(shapes, types, strict=True)
            ]
            ours = brim.torch.einsum(equation, *operands)
            exact = np.einsum(equation, *(each.cpu().to(torch.complex128) for each in operands))
            np.testing.assert_allclose(ours.cpu().to(torch.complex128), exact, 2**-7)
            try:
                expected = torch.einsum(equation, *operands).dtype
                compared += 1
            except RuntimeError:
                if autocast:
                    continue
                expected = types[0]
                for each in types:
                    expected = torch.promote_types(expected, each)
            assert ours.dtype == expected, (equation, shapes, types)
    assert compared > 50


def test_autocast_lowers_a_product_but_not_its_gradients(real_device):
    x = X.to(real_device).requires_grad_()
    plain = x.detach()
    brim.torch.einsum("ij,jk->ik", plain, plain)
    compiled = torch.compile(brim.torch.einsum, fullgraph=True, backend="aot_eager")
    with torch.autocast(real_device, torch.bfloat16):
        results = [einsum("ij,jk->ik", x, x) for einsum in (brim.torch.einsum, compiled)]
        assert brim.torch.einsum("ij,jk->ik", plain, plain).dtype == torch.bfloat16
        assert brim.einsum("ij,jk->ik", x, x).dtype == torch.float32
    assert brim.torch.einsum("ij,jk->ik", plain, plain).dtype == torch.float32
    for result in results:
        assert_close(result, (plain @ plain).bfloat16())
        assert_close(torch.autograd.grad(result.sum(), x)[0], plain.new_tensor([[7, 11], [9, 13]]))


def test_one_hot_rows_keep_the_weights_type():
    rows = torch.nn.functional.one_hot(torch.tensor([1, 0]))
    assert_close(brim.torch.einsum("ij,jk->ik", rows, X.bfloat16()), X.flip(0).bfloat16())
    assert_close(brim.torch.einsum("ij,ij->ij", rows, X.bfloat16()), rows * X.bfloat16())


def test_integers_are_computed_by_pytorch():
    a = X.int()
    for equation, operands in (("ij,jk", (a, a)), ("ij->j", (a,)), ("ij,ij->ji", (a > 1, a > 2))):
        assert_close(brim.torch.einsum(equation, *operands), torch.einsum(equation, *operands))
        assert_close(brim.einsum(equation, *operands).numpy(), np.einsum(equation, *operands))
    assert_close(brim.torch.einsum("ij,jk", a, a.long()), (a @ a).long())
    out = torch.ones(2, 2, dtype=torch.int64)
    assert brim.tensordot(a, a, 1, out=out, alpha=2, beta=3) is out
    assert_close(out, 2 * (a @ a).long() + 3)
    assert_close(brim.einsum("ij,jk", a, a, dtype=torch.float64), (X @ X).double())
    assert_close(brim.einsum("ij,jk", X, X, dtype=torch.int32, casting="unsafe"), a @ a)
    assert_close(brim.einsum("ij,jk", X, X, dtype="i8", casting="unsafe"), (a @ a).long())
    host = np.ones((2, 2), "i4")
    assert brim.einsum("ij,jk", a, a, out=host, alpha=1.0, beta=1) is host
    assert host.tolist() == (a @ a + 1).tolist()
    with pytest.raises(TypeError, match=r"torch\.int32, so device='sim' cannot be served"):
        brim.torch.einsum("ij,jk", a, a, device="sim")
    with pytest.raises(TypeError, match="alpha is a floating-point number, but"):
        brim.einsum("ij,jk", a, a, alpha=0.5)


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize(
    "arguments",
    [
        lambda x: ("ij,jk", x, x[0]),
        lambda x: ("ij,jk", x, x.new_ones(3, 3)),
        lambda x: ("ij,jk,kl", x, x, x.new_ones(3, 3)),
        lambda x: ("ij,jk", x),
        lambda x: ("ii", x.new_ones(2, 3)),
        lambda x: ("ij->iij", x),
        lambda x: ("ij->k", x),
        lambda x: ("i$", x),
        lambda x: ("i..", x),
        lambda x: ("ij",),
        lambda x: ("ij", []),
        lambda x: (),
        lambda x: (x, [0, -1]),
        lambda x: (x, [0, 1, 2]),
        lambda x: ("ij,jk", x, 2.0),
        lambda x: ("ij,jk", x, np.ones((2, 2))),
    ],
)
def test_a_bad_call_raises_what_pytorch_raises(arguments, device):
    given = arguments(X.to(device))
    with pytest.raises((TypeError, ValueError, RuntimeError)) as theirs:
        torch.einsum(*given)
    with pytest.raises(theirs.type):
        brim.torch.einsum(*given)


def test_conjugated_operands_pass_values_and_gradients(rng):
    for _ in range(100 * SCALE):
        equation, shapes = draw_trial(rng)
        leaves = [torch.randn(shape, dtype=torch.complex128).requires_grad_() for shape in shapes]
        lazy = [each.conj() if rng.random() < 0.3 else each for each in leaves]
        flags = [bool(rng.integers(2)) for _ in shapes]
        theirs = torch.einsum(
            equation, *(t.conj() if f else t for t, f in zip(lazy, flags, strict=True))
        )
        upstream = torch.rand_like(theirs)
        expected = [theirs, *torch.autograd.grad(theirs, leaves, upstream, retain_graph=True)]
        for einsum in (brim.torch.einsum, brim.einsum):
            ours = einsum(equation, *lazy, conjugate=flags)
            gradients = torch.autograd.grad(ours, leaves, upstream, retain_graph=True)
            assert_close([ours, *gradients], expected)
            with torch.no_grad():
                assert_close(einsum(equation, *lazy, conjugate=flags), theirs)


def test_a_broadcast_mask_is_not_expanded():
    mask, weights = torch.ones(1 << 10, dtype=torch.bool).expand(1 << 12, -1), torch.ones(1 << 12)
    windows = torch.ones(5119, dtype=torch.int8).unfold(0, 1 << 10, 1)
    for operand in (mask, windows):
        with torch.profiler.profile(profile_memory=True) as profile:
            assert brim.torch.einsum("ij,i->j", operand, weights).eq(1 << 12).all()
        assert 0 < max(event.cpu_memory_usage for event in profile.events()) < 100_000
