"""Derivatives of many operands: their values, the work that they take, and their memory."""

import math
from contextlib import nullcontext

import numpy as np
import pytest
from trials import HAS_GPU, SCALE, draw_values, run_python

import brim

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
from torch.autograd import forward_ad  # noqa: E402
from torch.autograd.graph import saved_tensors_hooks  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

import brim.torch  # noqa: E402
from brim.torch import _budget, _direct  # noqa: E402

needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="this machine has no NVIDIA GPU")
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.* is deprecated")

LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
# No limit, and limits under which small networks keep nothing, and a few intermediates.
LIMITS = [None, "4K", "17K", "18K"]


def draw_network(rng, most_operands=9, extents=(1, 2, 3, 3, 4)):
    """With diagonals, broadcasts, scalars, and labels that one operand or many have."""
    count = rng.integers(3, most_operands + 1)
    letters = list(LETTERS[: rng.integers(2, min(count + 3, 9))])
    extent = {letter: int(rng.choice(extents)) for letter in letters}
    terms, shapes = [], []
    for _ in range(count):
        rank = min(rng.choice([0, 1, 2, 2, 2, 3, 3]), len(letters))
        term = rng.choice(letters, rank, replace=rng.random() < 0.15)
        own = {letter: 1 if rng.random() < 0.07 else extent[letter] for letter in term}
        terms.append("".join(term))
        shapes.append(tuple(own[letter] for letter in term))
    output = [each for each in rng.permutation(sorted(set("".join(terms)))) if rng.random() < 0.25]
    return f"{','.join(terms)}->{''.join(output)}", shapes


def draw_tensor(rng, shape, dtype, device="cpu"):
    order = rng.permutation(len(shape))
    tensor = torch.tensor(draw_values(rng, [shape[mode] for mode in order], dtype), device=device)
    tensor = tensor.permute(tuple(np.argsort(order)))
    return tensor.conj() if rng.random() < 0.2 else tensor


def draw_path(rng, count):
    pairs = [tuple(map(int, rng.choice(left, 2, replace=False))) for left in range(count, 1, -1)]
    return ["einsum_path", *pairs]


def draw_call(rng, device="cpu", **sizes):
    """The operands, Brim's function of them, PyTorch's, and a description."""
    equation, shapes = draw_network(rng, **sizes)
    types = ["f8", "c16"] if rng.random() < 0.5 else ["f8"]
    operands = [draw_tensor(rng, shape, rng.choice(types), device) for shape in shapes]
    is_complex = any(map(torch.is_complex, operands))
    flags = [bool(rng.random() < 0.3) for _ in shapes]
    keywords = {"conjugate": flags, "memory_limit": LIMITS[rng.integers(len(LIMITS))]}
    einsum, alpha = brim.torch.einsum, 1
    if rng.random() < 0.6:
        einsum, alpha = brim.einsum, 0.5 - 2j if is_complex else -1.5
        path = draw_path(rng, len(shapes)) if rng.random() < 0.5 else True
        keywords.update(alpha=alpha, optimize=path)

    def ours(*tensors):
        return einsum(equation, *tensors, **keywords)

    def theirs(*tensors):
        read = [each.conj() if flag else each for each, flag in zip(tensors, flags, strict=True)]
        dtype = torch.complex128 if is_complex else torch.float64
        with torch.backends.opt_einsum.flags(enabled=False):
            return alpha * torch.einsum(equation, *(each.to(dtype) for each in read))

    return operands, ours, theirs, f"{equation} on {shapes} with {keywords}"


def ring(count):
    return ",".join(LETTERS[i] + LETTERS[(i + 1) % count] for i in range(count)) + "->"


def matrices(rng, count, extent=4, dtype=torch.float64, device="cpu"):
    values = torch.tensor(rng.normal(size=(count, extent, extent)) / math.sqrt(extent))
    return [each.to(device, dtype, copy=True).requires_grad_() for each in values]


def ring_gradients(operands):
    wide = [each.detach().double().requires_grad_() for each in operands]
    return torch.autograd.grad(torch.linalg.multi_dot(wide).trace(), wide)


def saved_bytes(result):
    saved = {each.data_ptr(): each.nbytes for each in result.grad_fn.saved_tensors}
    return sum(saved.values())


@pytest.mark.parametrize("way", ["eager", "hooked", "recorded"])
def test_gradients_match_pytorchs(rng, real_device, way):
    for _ in range(SCALE * (200 if real_device == "cpu" else 30)):
        operands, ours, theirs, case = draw_call(rng, real_device)
        share = rng.choice([0.4, 1])
        wanted = [t.requires_grad_() for t in operands if t is operands[0] or rng.random() < share]
        with torch.autograd.graph.save_on_cpu() if way == "hooked" else nullcontext():
            result = ours(*operands)
        expected = theirs(*operands)
        upstream = torch.rand_like(expected)
        assert_close(
            [
                result,
                *torch.autograd.grad(result, wanted, upstream, create_graph=way == "recorded"),
            ],
            [expected, *torch.autograd.grad(expected, wanted, upstream)],
            msg=lambda text, case=case: f"{case}: {text}",
        )


def test_tangents_match_pytorchs(rng, real_device):
    for _ in range(SCALE * (150 if real_device == "cpu" else 30)):
        operands, ours, theirs, case = draw_call(rng, real_device)
        with forward_ad.dual_level():
            duals = [
                forward_ad.make_dual(t, torch.rand_like(t))
                if t is operands[-1] or rng.random() < 0.7
                else t
                for t in operands
            ]
            assert_close(
                *(tuple(forward_ad.unpack_dual(each(*duals))) for each in (ours, theirs)),
                msg=lambda text, case=case: f"{case}: {text}",
            )


def test_first_and_second_derivatives_match_finite_differences(rng):
    for _ in range(15 * SCALE):
        operands, ours, _, case = draw_call(rng, most_operands=7, extents=(1, 2, 2, 3))
        leaves = [each.resolve_conj().requires_grad_() for each in operands]
        checks = {"check_forward_ad": True, "check_batched_grad": True}
        assert torch.autograd.gradcheck(ours, leaves, fast_mode=True, **checks), case
        assert torch.autograd.gradgradcheck(ours, leaves, fast_mode=True, check_fwd_over_rev=True)


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(
    ("dtype", "precision"), [(torch.bfloat16, None), (torch.float16, None), (torch.float32, "f64")]
)
def test_results_and_gradients_are_rounded_once(rng, real_device, dtype, precision, create_graph):
    operands = matrices(rng, 12, 8, dtype, real_device)
    result = brim.einsum(ring(12)[:-3] + "z->az", *operands, precision=precision)
    assert saved_bytes(result) > sum(each.nbytes for each in operands)
    wide = [each.detach().double().requires_grad_() for each in operands]
    expected, upstream = torch.linalg.multi_dot(wide), torch.ones_like(result)
    for ours, exact in zip(
        [result, *torch.autograd.grad(result, operands, upstream, create_graph=create_graph)],
        [expected, *torch.autograd.grad(expected, wide, upstream.double())],
        strict=True,
    ):
        assert ours.dtype == dtype
        slack = (1e-13 if precision else 1e-5) * exact.abs().max().item()
        assert_close(ours.double(), exact, rtol=torch.finfo(dtype).eps / 2, atol=slack)


def test_operands_of_other_types_and_places_join(rng, real_device):
    operands = matrices(rng, 8, device=real_device)
    operands[1] = operands[1].detach().float().requires_grad_()
    mask = torch.tensor(rng.integers(0, 3, (4, 4)), device=real_device)
    on_host = operands[2].detach().cpu().requires_grad_()
    for changed in ({}, {3: mask}, {2: on_host}):
        given = [changed.get(i, each) for i, each in enumerate(operands)]
        leaves = [each for each in given if each.requires_grad]
        product = torch.linalg.multi_dot([each.to(real_device, torch.float64) for each in given])
        expected = torch.autograd.grad(product.trace(), leaves)
        for device in (None, "cpu" if real_device == "cuda" else "sim"):
            result = brim.torch.einsum(ring(8), *given, device=device)
            assert_close(torch.autograd.grad(result, leaves), expected)


def test_an_empty_sum_has_gradients_of_zero(rng):
    operands = matrices(rng, 8)
    operands[:2] = (torch.ones(s, dtype=torch.float64).requires_grad_() for s in [(4, 0), (0, 4)])
    gradients = torch.autograd.grad(brim.torch.einsum(ring(8), *operands), operands)
    assert_close(gradients, list(map(torch.zeros_like, operands)))


def test_alpha_scales_last(rng):
    operands = matrices(rng, 8)
    operands[3] = operands[3] * math.inf
    result = brim.einsum(ring(8), *operands, alpha=0)
    assert not any(each.any() for each in torch.autograd.grad(result, operands[:3]))


def test_eager_passes_take_a_few_contractions_for_each_operand():
    printed = run_python("""
        import torch, brim, brim.torch
        labels = [chr(0x4E00 + i) for i in range(60)]
        equation = ",".join(labels[i - 1] + labels[i] for i in range(60)) + "->"
        operands = [torch.eye(4, requires_grad=True) for _ in labels]
        plan = brim.plan(equation, *operands, search_effort=4)
        brim.start_timing("cpu")

        def count():
            return sum(calls for _, calls, _ in brim.timings("cpu"))

        for call in (
            lambda: brim.torch.einsum(equation, *operands),
            lambda: brim.einsum(equation, *operands, memory_limit="1M"),
            lambda: plan(*operands),
        ):
            before = count()
            result = call()
            between = count()
            result.backward()
            print(between - before, count() - between)
    """)
    assert printed == "59 118\n" * 3


def calls_in(graph):
    return [node for node in graph.graph.nodes if node.target is torch.ops.brim.einsum.default]


def products_in(graph):
    """How many products of two tensors the graph's calls of Brim take."""
    return sum(len(node.args[0]) - 1 for node in calls_in(graph))


def by_autograd(function, operands):
    return torch.autograd.grad(function(*operands), operands)


def second_derivatives(function, operands):
    first = torch.autograd.grad(function(*operands), operands, create_graph=True)
    return torch.autograd.grad(sum(each.square().sum() for each in first), operands)


def by_func(function, operands):
    return torch.func.grad(function, tuple(range(len(operands))))(*operands)


def of_each_sample(function, operands):
    return torch.vmap(lambda *each: by_func(function, each))(*(t[None] for t in operands))


def by_tangents(function, operands):
    return torch.func.jvp(function, tuple(operands), tuple(operands))


@pytest.mark.parametrize(
    ("derive", "tracing", "products_for_each"),
    [
        (by_autograd, "real", 4),
        (by_autograd, "symbolic", 4),
        (by_func, "real", 4),
        (of_each_sample, "real", 4),
        (by_tangents, "real", 4),
        (second_derivatives, "real", 10),
    ],
)
def test_recorded_derivatives_take_linear_work(rng, derive, tracing, products_for_each):
    operands = matrices(rng, 20)
    graph = make_fx(
        lambda *each: derive(lambda *x: brim.torch.einsum(ring(20), *x), each), tracing_mode=tracing
    )(*operands)
    assert products_in(graph) <= products_for_each * len(operands)
    others = matrices(rng, 20, 5 if tracing == "symbolic" else 4)
    assert_close(graph(*others), derive(lambda *x: torch.linalg.multi_dot(x).trace(), others))


def test_a_compiled_backward_pass_is_linear_and_serves_every_size(rng):
    from torch._dynamo.backends.common import aot_autograd
    from torch._functorch.aot_autograd import make_boxed_func

    counts, equation = [], ring(12)

    def compiler(graph, _inputs):
        counts.append(products_in(graph))
        return make_boxed_func(graph)

    torch.compiler.reset()
    compiled = torch.compile(
        lambda *x: brim.torch.einsum(equation, *x),
        backend=aot_autograd(fw_compiler=compiler),
        fullgraph=True,
        dynamic=True,
    )
    for extent in (4, 7):
        operands = matrices(rng, 12, extent)
        assert_close(by_autograd(compiled, operands), ring_gradients(operands))
    assert len(counts) == 2 and sum(counts) <= 4 * 12


def test_compiled_autograd_takes_a_forward_pass_that_saved_intermediates(rng):
    operands = matrices(rng, 8)
    result = brim.torch.einsum(ring(8), *operands)
    torch.compiler.reset()
    compiler = torch.compile(backend="aot_eager", fullgraph=True)
    with torch._dynamo.compiled_autograd._enable(compiler):
        result.backward()
    assert_close([each.grad for each in operands], ring_gradients(operands))


def backward_flops(result, leaves):
    with FlopCounterMode(display=False) as counter:
        torch.autograd.grad(result, leaves, torch.ones_like(result))
    return counter.get_total_flops()


def test_the_backward_pass_follows_the_given_order_and_skips_constants(rng):
    operands, product = matrices(rng, 9, 16), 2 * 16**3
    operands[0] = operands[0][:1]
    equation = ring(9)[:-3] + "z->az"
    from_the_right = ["einsum_path", *((left - 2, left - 1) for left in range(9, 1, -1))]
    assert backward_flops(brim.einsum(equation, *operands), operands) < 2 * product
    given = brim.einsum(equation, *operands, optimize=from_the_right)
    assert 3 * 7 * product <= backward_flops(given, operands) < (3 * 7 + 1) * product
    operands[2:] = [each.detach() for each in operands[2:]]
    given = brim.einsum(equation, *operands, optimize=from_the_right)
    assert 8 * product <= backward_flops(given, operands[:2]) < 9 * product


def test_the_backward_pass_searches_as_hard_as_its_plan():
    count, flops = 40, []
    ends = np.random.default_rng(1).permutation(np.repeat(np.arange(count), 4)).reshape(-1, 2)
    terms = [[chr(0x4E00 + i) for i in np.nonzero(ends == each)[0]] for each in range(count)]
    equation = ",".join(map("".join, terms)) + "->"
    operands = [torch.ones([2] * len(term), requires_grad=True) for term in terms]
    for effort in (None, 100):
        plan = brim.plan(equation, *operands, search_effort=effort)
        with FlopCounterMode(display=False) as counter:
            result = plan(*operands)
        flops.append(counter.get_total_flops())
        assert backward_flops(result, operands) <= 3 * flops[-1]
    assert flops[1] < 0.9 * flops[0]


def test_work_grows_smoothly_as_the_limit_falls(rng):
    operands, size = matrices(rng, 33, 64), 64 * 64 * 8
    counts = []
    for kept in (31, 15, 7, 3, 0):
        limit = 4 * kept * size + size

        def function(*x, limit=limit):
            return brim.torch.einsum(ring(33), *x, memory_limit=limit)

        graph = make_fx(lambda *x: by_autograd(function, x), tracing_mode="fake")(*operands)
        counts.append(products_in(graph))
        inputs = 32 / (kept + 1) + 1  # of each segment, if they are equal
        assert counts[-1] <= 1.25 * 32 * (inputs + 2)
    assert counts == sorted(counts)


MEASURE_MEMORY = """
    import weakref, torch, brim, brim.torch
    from brim._libraries.torch_arrays import Torch

    live = peak = 0

    def note(size):
        global live, peak
        live += size
        peak = max(peak, live)

    def allocator(*arguments, plain=Torch.allocator):
        def allocate(allocate=plain(*arguments)):
            tensor = allocate()
            note(tensor.nbytes)
            weakref.finalize(tensor.untyped_storage(), note, -tensor.nbytes)
            return tensor

        return allocate

    Torch.allocator = allocator
    torch.manual_seed(1)
    x = torch.randn(4096, 8, dtype=torch.float64, device=device)
    weights = [torch.randn(8, 8).to(x).div(3).requires_grad_() for _ in range(10)]
    equation = "za,ab,bc,cd,de,ef,fg,gh,hi,ij,jk,zk->"
    path = ["einsum_path", (0, 1), *((0, last) for last in range(10, 0, -1))]

    def function(*w):
        return brim.einsum(equation, x, *w, x, optimize=path, memory_limit=limit, device=device)

    def derive(function):
        if way == "vmap":
            each = torch.func.grad(lambda w: function(*w))
            return torch.vmap(each)([w.detach().expand(4, 8, 8) for w in weights])
        return torch.autograd.grad(function(*weights), weights, create_graph=way == "recorded")

    with torch.no_grad() if way == "vmap" else torch.enable_grad():
        ours = derive(function)
    torch.testing.assert_close(ours, derive(lambda *w: (x @ torch.linalg.multi_dot(w) * x).sum()))
    print(peak - sum(each.nbytes for each in ours), brim.statistics(device)["peak_live"])
"""


@pytest.mark.parametrize(
    ("way", "limit", "keeps"),
    [
        ("eager", 200 << 10, False),
        ("eager", 3 << 20, True),
        ("recorded", 3 << 20, True),
        ("vmap", 9 << 20, True),
    ],
)
def test_intermediates_and_scratch_stay_within_the_limit(real_device, way, limit, keeps):
    """Each of the 10 intermediates has 256 KiB, or four times that under vmap."""
    settings = f"\n    way, limit, device = {way!r}, {limit}, {real_device!r}"
    in_tensors, in_pool = map(int, run_python(settings + MEASURE_MEMORY).split())
    assert in_tensors + in_pool <= limit
    assert (in_tensors >= 256 << 10) == keeps


def test_saved_intermediates_count_against_the_limit_of_a_recorded_backward_pass(rng):
    operands, limit = matrices(rng, 10, 16), 1 << 20
    result = brim.torch.einsum(ring(10), *operands, memory_limit=limit)
    graph = make_fx(lambda g: torch.autograd.grad(result, operands, g))(torch.ones_like(result))
    saved = recomputed = gradients = 8 * operands[0].nbytes
    limits = {node.args[9] for node in calls_in(graph)}
    assert limits == {limit - saved - recomputed - gradients}


def test_with_a_limit_nothing_is_kept_whose_size_could_grow(rng):
    def gradients(*x):
        return by_autograd(lambda *y: brim.torch.einsum(ring(6), *y, memory_limit="1M"), x)

    graph = make_fx(gradients, tracing_mode="symbolic")(*matrices(rng, 6))
    assert products_in(graph) == 5 + 6 * 5


def test_with_no_limit_a_share_of_the_device_is_kept(rng, monkeypatch):
    operands = matrices(rng, 17, 32)
    monkeypatch.setattr(_budget, "_memory_of", lambda _: 8 * 2 * 3 * operands[0].nbytes)
    result = brim.torch.einsum(ring(17), *operands)
    assert saved_bytes(result) == (17 + 3) * operands[0].nbytes
    assert_close(torch.autograd.grad(result, operands), ring_gradients(operands))


def test_with_no_memory_for_intermediates_none_are_kept(rng, monkeypatch):
    def refuse(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(_direct._Workspace, "compute", refuse)
    operands = matrices(rng, 8)
    result = brim.torch.einsum(ring(8), *operands)
    assert_close(torch.autograd.grad(result, operands), ring_gradients(operands))


def test_saved_intermediates_at_most_double_what_is_saved(rng):
    operands = matrices(rng, 10, 16)
    size = operands[0].nbytes
    assert saved_bytes(brim.torch.einsum(ring(10), *operands)) == 18 * size
    assert saved_bytes(brim.torch.einsum(ring(10), *[operands[0]] * 10)) == size
    halves = [each.detach().half().requires_grad_() for each in operands]
    assert saved_bytes(brim.torch.einsum(ring(10), *halves)) == 20 * halves[0].nbytes
    rows = [each.detach()[0].clone().requires_grad_() for each in operands]
    broadcast = brim.torch.einsum(ring(10), *(each.expand(16, 16) for each in rows))
    assert len(broadcast.grad_fn.saved_tensors) == 10
    with saved_tensors_hooks(lambda tensor: tensor, lambda tensor: tensor):
        assert saved_bytes(brim.torch.einsum(ring(10), *operands)) == 10 * size


def test_a_graph_is_kept_freed_and_guarded_as_any_other(rng, real_device):
    operands = matrices(rng, 8, device=real_device)
    expected, copy = ring_gradients(operands), operands[4] + 0
    results = [brim.torch.einsum(ring(8), *operands[:4], copy, *operands[5:]) for _ in range(2)]
    for keywords in ({"retain_graph": True}, {"create_graph": True}, {}):
        assert_close(torch.autograd.grad(results[0], operands, **keywords), expected)
    with pytest.raises(RuntimeError, match="a second time"):
        results[0].backward()
    copy += 1
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        results[1].backward()


def test_a_hook_may_replace_any_saved_tensor(rng):
    operands = matrices(rng, 8)
    for change in (torch.clone, lambda t: torch.stack([t, t], -1)[..., 0]):
        result = brim.torch.einsum(ring(8), *operands)
        for each in result.grad_fn._raw_saved_tensors:
            each.register_hooks(torch.Tensor.detach, change)
        assert_close(torch.autograd.grad(result, operands), ring_gradients(operands))


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_may_be_watched_only_when_it_is_recomputed(rng, reentrant):
    operands = matrices(rng, 8)
    result = checkpoint(brim.torch.einsum, ring(8), *operands, use_reentrant=reentrant)
    with torch.profiler.profile():
        result.backward()
    assert_close([each.grad for each in operands], ring_gradients(operands))


def test_autocast_lowers_the_operands_but_not_the_intermediates(rng, real_device):
    operands = matrices(rng, 8, dtype=torch.float32, device=real_device)
    with torch.autocast(real_device, torch.bfloat16):
        result = brim.torch.einsum(ring(8), *operands)
        gradients = torch.autograd.grad(result, operands)
    assert result.dtype == torch.bfloat16
    expected = ring_gradients([each.bfloat16() for each in operands])
    assert_close([each.double() for each in gradients], expected, rtol=2**-8, atol=1e-5)


@needs_gpu
def test_both_passes_can_be_captured_in_a_graph(rng):
    operands = matrices(rng, 8, 32, device="cuda")

    def gradients():
        return torch.autograd.grad(brim.torch.einsum(ring(8), *operands), operands)

    with torch.cuda.stream(stream := torch.cuda.Stream()):
        stream.wait_stream(torch.cuda.default_stream())
        gradients()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        captured = gradients()
    with torch.no_grad():
        operands[0] *= 2
    graph.replay()
    assert_close(captured, ring_gradients(operands))
