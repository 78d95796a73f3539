"""PyTorch's tensors and gradients, on the CPU and on CUDA."""

from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_allclose
from trials import FLOATS, HAS_GPU, SCALE, SEED, assert_contraction, draw_trial, draw_values

import brim

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
import brim.torch  # noqa: E402

needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="this machine has no NVIDIA GPU")
GREEN_CONTEXTS = []


def to_numpy(tensor):
    return tensor.detach().resolve_conj().resolve_neg().cpu().numpy()


def draw_tensor(rng, shape, dtype, device):
    """A view that may be permuted, have gaps, and carry a lazy conjugate or sign."""
    order = rng.permutation(len(shape))
    whole = torch.tensor(draw_values(rng, [*(shape[m] for m in order), 2], dtype), device=device)
    tensor = whole[..., 1].permute(tuple(np.argsort(order)))
    if rng.random() < 0.4:
        tensor = tensor.contiguous()
    if dtype == "f8" and rng.random() < 0.3:
        tensor = torch.complex(tensor, tensor).conj().imag
        assert tensor.is_neg()
    return tensor.conj() if rng.random() < 0.5 else tensor


def test_results_match_numpy(rng, real_device):
    for _ in range(SCALE * (600 if real_device == "cpu" else 300)):
        equation, shapes = draw_trial(rng)
        types = rng.choice(FLOATS, len(shapes) if rng.random() < 0.2 else 1)
        tensors = [
            draw_tensor(rng, shape, types[i % len(types)], real_device)
            for i, shape in enumerate(shapes)
        ]
        arrays = list(map(to_numpy, tensors))
        for _ in range(2):
            result = brim.einsum(equation, *tensors)
            assert type(result) is torch.Tensor and result.device == tensors[0].device
            assert to_numpy(result).dtype == np.result_type(*arrays)
            assert_contraction(to_numpy(result), equation, arrays)


def test_bfloat16_is_summed_in_single_precision_and_promotes(rng, real_device):
    a, b = (draw_tensor(rng, s, "f4", real_device).bfloat16() for s in ((5, 4096), (4096, 3)))
    result = brim.einsum("ij,jk", a, b)
    assert result.dtype == torch.bfloat16
    assert_allclose(to_numpy(result.double()), to_numpy(a.double() @ b.double()), 2**-8, 1e-3)
    for other in (torch.float16, torch.float32, torch.float64, torch.int8, torch.complex64):
        assert brim.tensordot(a, b.to(other), 1).dtype == torch.promote_types(a.dtype, other)
    assert brim.einsum("ij,jk", a, b, dtype=torch.float32).dtype == torch.float32
    assert brim.einsum("ij,j", a, np.ones(4096, "i1")).dtype == torch.bfloat16


def test_out_may_be_lazy_overlapping_or_of_another_kind(rng, real_device):
    a = draw_tensor(rng, (4, 4), "c16", real_device).resolve_conj()
    values = to_numpy(a).copy()
    for out in (a.clone(), a.clone().conj(), a.clone().T, values.copy(), a):
        old = (to_numpy(out) if torch.is_tensor(out) else out).copy()
        assert brim.einsum("ij,jk", a, a, out=out, alpha=2j, beta=-1) is out
        assert_allclose(to_numpy(torch.as_tensor(out)), 2j * values @ values - old)


def test_numpy_operands_join_and_another_device_computes(rng, real_device):
    a, b = draw_tensor(rng, (3, 4), "f8", real_device), rng.random(4)
    for device in (None, "cpu", real_device):
        result = brim.einsum("ij,j", a, b, device=device)
        assert result.device == a.device
        assert_allclose(to_numpy(result), to_numpy(a) @ b)


def test_views_share_memory_and_pass_gradients(real_device):
    a = torch.zeros(4, 3, 3, device=real_device)[1:]
    brim.einsum("iij->ji", a)[0] = 1
    assert a.sum() == 3 and a[2, 2, 0] == 1
    assert brim.transpose(a).data_ptr() == a.data_ptr()
    leaf = torch.zeros(3, 3, device=real_device, requires_grad=True)
    brim.einsum("ii->i", leaf).sum().backward()
    assert_allclose(to_numpy(leaf.grad), np.eye(3))


def test_gradients_match_pytorchs(rng, real_device):
    for _ in range(SCALE * (300 if real_device == "cpu" else 80)):
        equation, shapes = draw_trial(rng)
        tensors = [draw_tensor(rng, s, rng.choice(["f8", "c16"]), real_device) for s in shapes]
        wanted = [t.requires_grad_() for t in tensors if t is tensors[0] or rng.random() < 0.7]
        ours = brim.torch.einsum(equation, *tensors)
        theirs = torch.einsum(equation, *(tensor.to(ours.dtype) for tensor in tensors))
        upstream = draw_tensor(rng, ours.shape, "c16" if ours.is_complex() else "f8", real_device)
        torch.testing.assert_close(
            [ours, *torch.autograd.grad(ours, wanted, upstream)],
            [theirs, *torch.autograd.grad(theirs, wanted, upstream)],
            msg=lambda text, equation=equation: f"{equation}: {text}",
        )


def test_first_and_second_derivatives_match_finite_differences(rng):
    for _ in range(40 * SCALE):
        equation, shapes = draw_trial(rng, extents=(1, 2, 2, 3), most_operands=3)
        tensors = [draw_tensor(rng, s, rng.choice(["f8", "c16"]), "cpu") for s in shapes]
        tensors = [t.resolve_conj().resolve_neg().requires_grad_() for t in tensors]
        alpha = 0.5 - 2j if any(map(torch.is_complex, tensors)) else -1.5

        def function(*operands, equation=equation, alpha=alpha):
            return brim.einsum(equation, *operands, alpha=alpha)

        assert torch.autograd.gradcheck(function, tensors, fast_mode=True, check_forward_ad=True)
        assert torch.autograd.gradgradcheck(function, tensors, fast_mode=True)


def test_a_plan_from_a_call_without_gradients_does_not_lose_them(real_device):
    weight = torch.nn.Parameter(torch.ones(3, 3, device=real_device))
    plan = brim.plan("ij,jk", weight, weight)
    for call in (
        plan,
        lambda a, b: brim.tensordot(a, b, 1),
        lambda *x: brim.torch.einsum("ij,jk", x),
    ):
        with torch.no_grad():
            assert not call(weight, weight).requires_grad
        assert torch.autograd.grad(call(weight, weight).sum(), weight)[0].eq(6).all()


def test_torch_func_transforms_match_pytorchs(rng):
    a, b = (torch.tensor(rng.random(shape)) for shape in ((5, 3, 3), (3, 4)))
    results = []
    for einsum in (brim.torch.einsum, torch.einsum):

        def loss(x, y, einsum=einsum):
            return einsum("ij,jk,ii->k", x, y, x).square().sum()

        each_sample = torch.func.vmap(torch.func.grad(loss, 1), (0, None))(a, b)
        results.append([each_sample, torch.func.hessian(loss)(a[0], b)])
    torch.testing.assert_close(*results)


def test_a_compiled_function_can_call_it(rng):
    def loss(x, einsum):
        return einsum("ij,kj->ik", x.sin(), x).cos().sum()

    compiled = torch.compile(loss, backend="aot_eager")
    for rows in (3, 4):
        x = torch.tensor(rng.random((rows, 5)), requires_grad=True)
        values = compiled(x, brim.torch.einsum), loss(x, torch.einsum)
        torch.testing.assert_close(*([each, *torch.autograd.grad(each, x)] for each in values))


def test_autograd_notices_a_write_to_out():
    leaf, saved = torch.ones(3, requires_grad=True), torch.ones(3)
    product = (leaf * saved).sum()
    brim.einsum("i,i->i", torch.ones(3), torch.ones(3), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        product.backward()
    with torch.inference_mode():
        assert brim.einsum("i,i->i", saved, saved, out=torch.empty(3)).sum() == 3


@pytest.mark.filterwarnings("ignore:.*MaskedTensors")
def test_what_cannot_be_served_says_why():
    a = torch.ones(2, 2)
    with pytest.raises(RuntimeError, match="requires a gradient"):
        brim.einsum("ij,jk", a.clone().requires_grad_(), a, out=np.ones((2, 2)))
    for odd, cause in [
        (a.long(), "in int64"),
        (a.to(torch.float8_e5m2), r"in torch\.float8_e5m2"),
        (a.to_sparse(), "with sparse tensors"),
        (torch.masked.masked_tensor(a, a > 0), "with a MaskedTensor"),
    ]:
        with pytest.raises(TypeError, match=f"not compute {cause}, so device='cpu' cannot be"):
            brim.einsum("ij,jk", odd, odd, device="cpu")
    with pytest.raises(TypeError, match="cannot be mixed"):
        brim.einsum("ij,jk", a, brim.Buffer((2, 2)))
    with pytest.raises(TypeError, match="operand 1 must be a tensor, not ndarray"):
        brim.torch.einsum("ij,jk", a, a.numpy())


@needs_gpu
def test_tf32_is_used_only_when_it_is_allowed():
    a, identity = torch.full((4096, 4096), 1 + 2.0**-15).cuda(), torch.eye(4096).cuda()
    for einsum in (brim.einsum, brim.torch.einsum):
        assert einsum("ij,jk", a, identity).equal(a)
        assert einsum("ij,jk", a, identity, precision="tf32").eq(1).all()


@needs_gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_split_products_and_their_gradients_have_the_error_of_f32(dtype):
    generator = torch.Generator("cuda").manual_seed(1)
    a, b, upstream = torch.randn(3, 48, 50, 47, 49, dtype=dtype, device="cuda", generator=generator)
    double = torch.promote_types(dtype, torch.float64)
    a, wide = a.requires_grad_(), a.detach().to(double).requires_grad_()
    b, upstream = b.permute(3, 0, 2, 1), upstream.new_ones(48, 47, 48, 47) * upstream[:, :1, :1, :1]
    equation = "akbl,ljck->abjc"
    assert "split-f32" in brim.plan(equation, a.detach(), b, precision="split").explain()
    found = brim.torch.einsum(equation, a, b, precision="split")
    exact = torch.einsum(equation, wide, b.to(double))
    found.backward(upstream)
    exact.backward(upstream.to(double))
    for value, reference in (found, exact), (a.grad, wide.grad):
        assert (value - reference).norm() < 5e-7 * reference.norm()


def hold_up_the_stream():
    torch.cuda._sleep(100_000_000)


@needs_gpu
def test_results_and_gradients_are_ordered_on_a_side_stream(rng):
    """Work on any other stream would read the operands before they are filled."""
    values = [torch.tensor(rng.random((96, 96)), device="cuda") for _ in range(3)]

    def compute(einsum):
        operands = [torch.full_like(each, torch.nan) for each in values]
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            hold_up_the_stream()
            for operand, source in zip(operands, values, strict=True):
                operand.copy_(source).requires_grad_()
            result = einsum("ij,jk,lk->li", *operands)
            hold_up_the_stream()
            gradients = torch.autograd.grad(result, operands, 2 * result.detach())
            only_queued = not torch.cuda.current_stream().query()
            return [each.cpu() for each in (result, *gradients)], only_queued

    expected, _ = compute(torch.einsum)
    for _ in range(3):  # the first compiles, which outlasts the delay
        results, only_queued = compute(brim.torch.einsum)
        torch.testing.assert_close(results, expected)
    assert only_queued


@contextmanager
def current_context(green):
    green.set_context()
    try:
        yield
    finally:
        green.pop_context()


@needs_gpu
@pytest.mark.parametrize("how", ["stream", "current"])
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [("ij,jk,lk->li", [(96, 96)] * 3), ("ij,jk->ik", [(2048, 2048)] * 2)],
    ids=["own kernels", "cuBLAS"],
)
def test_work_is_ordered_in_a_green_context(rng, how, equation, shapes):
    values = [torch.tensor(rng.random(shape), device="cuda", dtype=torch.half) for shape in shapes]
    try:
        green = torch.cuda.green_contexts.GreenContext.create(16, 0)
    except (AttributeError, RuntimeError) as error:
        pytest.skip(f"this PyTorch or driver has no green contexts: {error}")
    GREEN_CONTEXTS.append(green)  # PyTorch's allocator keeps blocks for its streams
    expected = torch.einsum(equation, *values).cpu()
    for _ in range(3):  # the first compiles, which outlasts the delay
        operands = [torch.full_like(each, torch.nan) for each in values]
        torch.cuda.synchronize()
        with torch.cuda.stream(green.Stream()) if how == "stream" else current_context(green):
            hold_up_the_stream()
            for operand, source in zip(operands, values, strict=True):
                operand.copy_(source)
            result = brim.torch.einsum(equation, *operands).clone()
            only_queued = not torch.cuda.current_stream().query()
            torch.testing.assert_close(result.cpu(), expected, rtol=5e-3, atol=0)
    assert only_queued


@needs_gpu
def test_a_call_can_be_captured_in_a_graph():
    a = torch.ones(48, 48, device="cuda")
    brim.einsum("ij,jk,kl", a, a, a)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = brim.einsum("ij,jk,kl", a, a, a)
    a.fill_(2)
    graph.replay()
    assert result.eq(8 * 48 * 48).all()


@needs_gpu
def test_a_kernel_runs_on_the_current_stream():
    source = """template <class T> __global__ void gather(brim_view<const T, 2> x, T *y) {
        y[threadIdx.x] = x[threadIdx.x];
    }"""
    kernel = brim.Kernel(
        source, "gather", device="cuda", signature="brim_view<const float, 2> x, float *y"
    )
    x, y = torch.zeros(4, 8, device="cuda"), torch.zeros(8, 4, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        hold_up_the_stream()
        x.normal_()
        kernel[1, 32](brim.Kernel.view(x.T), y)
        assert torch.equal(y, x.T)
    with pytest.raises(ValueError, match="contiguous"):
        kernel[1, 16](brim.Kernel.view(x), y[:, :2])
    with pytest.raises(ValueError, match="requires a gradient"):
        kernel[1, 32](brim.Kernel.view(x.requires_grad_()), y)


@pytest.mark.parametrize("equation", ["...i,...j->ij", "i...,...j -> j", "...i,...i->"])
def test_an_ellipsis_that_the_output_lacks_is_summed_as_in_pytorch(rng, equation):
    a, b = (torch.tensor(rng.random(shape), requires_grad=True) for shape in [(3, 1, 3), (4, 3)])
    if equation.startswith("i"):
        a = a.transpose(1, 2)
    ours, theirs = (each(equation, a, b) for each in (brim.torch.einsum, torch.einsum))
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(r.sum(), (a, b)) for r in (ours, theirs)))


@pytest.mark.parametrize("dtype", ["<f8", ">f8"])
def test_a_gradient_takes_any_numpy_operand_as_it_was_at_the_call(dtype):
    x, weights = torch.ones(3, dtype=torch.float64, requires_grad=True), np.arange(3).astype(dtype)
    results = [brim.einsum("i,i->", x, each) for each in (weights, weights[::-1])]
    weights[:] = 7
    assert [torch.autograd.grad(r, x)[0].tolist() for r in results] == [[0, 1, 2], [2, 1, 0]]


def test_planning_is_no_write_to_out():
    a, out = torch.ones(3), torch.ones(3)
    plan = brim.plan("i,i->i", a, a, out=out)
    assert out._version == 0
    for count in (1, 2):
        assert plan(a, a, out=out)._version == count


def test_a_tensor_whose_storage_was_freed_is_refused():
    a = torch.ones(64, 64)
    a.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="storage has been freed"):
        brim.einsum("ij,jk", a, a)


def test_autograds_zeros_that_have_no_memory_are_read():
    zeros = torch._efficientzerotensor(2, 3)
    assert brim.einsum("ij,kj->ik", zeros, torch.ones(1, 3)).tolist() == [[0], [0]]


@needs_gpu
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize(("length", "state"), [(128, 64), (64, 128), (256, 32), (48, 40)])
def test_every_element_of_a_long_16_bit_chain_is_as_accurate_as_torchs(dtype, length, state):
    """Only a long chain gets the kernels with whole tiles and wide stores."""
    equation = "bclhn,bcshn,bhcls,bcshp->bclhp"
    extents = dict(b=8, c=4096 // length, h=24, l=length, s=length, n=state, p=64)
    torch.manual_seed(SEED)
    operands = [
        torch.randn([extents[label] for label in labels], device="cuda").to(getattr(torch, dtype))
        for labels in equation.partition("->")[0].split(",")
    ]
    exact = torch.einsum(equation, *(each.float() for each in operands))
    ours, theirs = (
        einsum(equation, *operands).float() - exact for einsum in (brim.einsum, torch.einsum)
    )
    assert ours.norm() <= 1.01 * theirs.norm(), f"BRIM_TEST_SEED={SEED}"
    assert ours.abs().max() <= 2 * theirs.abs().max(), f"BRIM_TEST_SEED={SEED}"
