"""Whatever records or transforms PyTorch's calls sees Brim's. The reference is torch.einsum."""

import io

import numpy as np
import pytest
from trials import HAS_GPU, SCALE, draw_trial, draw_values, run_python

import brim

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
from torch._subclasses.fake_tensor import FakeTensorMode  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

import brim.torch  # noqa: E402

needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="this machine has no NVIDIA GPU")
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.* is deprecated")

X = torch.tensor([[1.0, 2], [3, 4]])
SQUARE_OF_10X = [[700, 1000], [1500, 2200]]
PLAN = brim.plan("ij,jk->ik", X, X)


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def into_out(a):
    out = torch.ones_like(a)
    brim.einsum("ij,jk->ik", a, a, out=out, alpha=2, beta=4)
    return (out - 4) / 2


def into_a_view(a):
    whole = torch.zeros_like(a).repeat(1, 2)
    brim.tensordot(a, a, 1, out=whole[:, ::2])
    return whole[:, ::2] + whole[:, 1::2]


def into_an_operand(a):
    copy = a + 0
    PLAN(copy, copy, out=copy)
    return copy


SQUARES = {
    "torch.einsum": lambda a: brim.torch.einsum("ij,jk->ik", a, a),
    "sublists": lambda a: brim.torch.einsum(a, [..., 70], a, [70, 2], [..., 2]),
    "einsum": lambda a: brim.einsum("ij,kj->ki", a.T, a, alpha=2, device="cpu") / 2,
    "tensordot": lambda a: brim.tensordot(a, brim.transpose(a), ([1], [1])),
    "plan": lambda a: PLAN(a, a),
    "out": into_out,
    "out, a view": into_a_view,
    "out, an operand": into_an_operand,
}


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, a):
        return self.function(a)


def exported_and_loaded(function):
    file = io.BytesIO()
    torch.export.save(torch.export.export(Module(function), (X,)).run_decompositions(), file)
    file.seek(0)
    return torch.export.load(file).module()


def without_dead_code(graph_module):
    graph_module.graph.eliminate_dead_code()
    graph_module.recompile()
    return graph_module


def in_inference_mode(function):
    with torch.inference_mode():
        return make_fx(function)(X.clone())


def compiled(function, **keywords):
    made = torch.compile(function, fullgraph=True, **keywords)
    made(X)
    return made


TRACERS = {
    "make_fx": lambda f: without_dead_code(make_fx(f)(X)),
    "make_fx, fake": lambda f: make_fx(f, tracing_mode="fake")(X),
    "make_fx, symbolic": lambda f: make_fx(f, tracing_mode="symbolic")(X),
    "make_fx, before dispatch": lambda f: make_fx(f, pre_dispatch=True)(X),
    "make_fx, inference": in_inference_mode,
    "symbolic_trace": lambda f: without_dead_code(torch.fx.symbolic_trace(Module(f))),
    "jit.trace": lambda f: torch.jit.trace(Module(f), X),
    "export": exported_and_loaded,
    "export, strict": lambda f: torch.export.export(Module(f), (X,), strict=True).module(),
    "compile, eager": lambda f: compiled(f, backend="eager"),
    "compile, dynamic": lambda f: compiled(f, backend="aot_eager", dynamic=True),
    "compile": compiled,
    "functionalize": lambda f: make_fx(torch.func.functionalize(f))(X),
    "vmap": lambda f: lambda a: torch.vmap(f, 2)(torch.stack([X, a, X], 2))[1],
}


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning")
@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize("square", SQUARES)
def test_a_recorded_call_is_replayed_on_other_values(square, tracer):
    function = SQUARES[square]
    function(X)  # so that there is a plan to bypass the tracer with
    replay = TRACERS[tracer](function)
    assert replay(10 * X).tolist() == SQUARE_OF_10X
    # These two turn a write into aten::copy, for which PyTorch has no derivative.
    if "out" not in square or tracer not in ("export", "functionalize"):
        leaf = X.clone().requires_grad_()
        assert torch.autograd.grad(replay(leaf).sum(), leaf)[0].tolist() == [[7, 11], [9, 13]]


@pytest.mark.parametrize("square", SQUARES)
def test_stand_ins_get_a_shape_and_a_type(square):
    meta = SQUARES[square](X.double().to("meta").requires_grad_())
    assert (meta.shape, meta.dtype, meta.device.type) == ((2, 2), torch.float64, "meta")
    meta.sum().backward()
    with FakeTensorMode() as mode:
        fake = mode.from_tensor(X)
        assert SQUARES[square](fake).shape == (2, 2)
    assert SQUARES[square](fake).fake_mode is mode


def test_a_plan_can_be_made_from_stand_ins():
    plan = brim.plan("ij,jk->ik", X.to("meta"), X.to("meta"), dtype=torch.float64)
    assert plan.shape == (2, 2)
    assert_close(compiled(lambda a: plan(a, a), backend="eager")(X), (X @ X).double())


def draw_leaves(rng, shapes, device="cpu", types=("f8", "c16")):
    return [
        torch.tensor(draw_values(rng, shape, rng.choice(types)), device=device).requires_grad_()
        for shape in shapes
    ]


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        if function.namespace == "brim":
            self.seen.append((function, arguments))
        return function(*arguments, **(keywords or {}))


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk->ki", [(3, 4), (4, 5)]),
        ("...ij,...j,k->k...", [(2, 1, 3, 4), (5, 4), (2,)]),
        ("iij->", [(3, 3, 2)]),
    ],
)
def test_opcheck_passes(rng, real_device, equation, shapes, dtype):
    operands = draw_leaves(rng, shapes, real_device, [dtype])
    with Calls() as calls:
        brim.einsum(equation, *operands, alpha=2j if dtype[0] == "c" else 2, conjugate=0)
    ((operator, arguments),) = calls.seen
    assert torch.ops.brim._dir == ["einsum", "program"]
    assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


def test_compiled_results_and_gradients_match_pytorchs(rng):
    for _ in range(25 * SCALE):
        torch.compiler.reset()
        equation, shapes = draw_trial(rng)
        operands = draw_leaves(rng, shapes)

        def call(*tensors, equation=equation):
            return brim.torch.einsum(equation, *(each.conj() for each in tensors)) * 2

        ours = torch.compile(call, fullgraph=True, dynamic=True, backend="aot_eager")(*operands)
        theirs = torch.einsum(equation, *(each.conj().to(ours.dtype) for each in operands)) * 2
        upstream = torch.rand_like(theirs)
        assert_close(
            [ours, *torch.autograd.grad(ours, operands, upstream)],
            [theirs, *torch.autograd.grad(theirs, operands, upstream)],
            msg=lambda text, equation=equation: f"{equation}: {text}",
        )


def test_one_graph_serves_every_size(rng):
    def mean_product(a, b):
        return brim.einsum("bi,bj->ij", a, b, alpha=1 / a.shape[0]) + brim.tensordot(a, b, (0, 0))

    graphs = []

    def backend(graph, _inputs):
        graphs.append(graph)
        return graph

    class Both(torch.nn.Module):
        def forward(self, a, b):
            return mean_product(a, b)

    rows = {0: torch.export.Dim("rows")}
    example = (torch.ones(7, 3), torch.ones(7, 4))
    exported = torch.export.export(Both(), example, dynamic_shapes=(rows, rows)).module()
    dynamic = torch.compile(mean_product, fullgraph=True, dynamic=True, backend=backend)
    for count in (5, 9, 20):
        a, b = torch.rand(count, 3), torch.rand(count, 4)
        for each in (exported, dynamic):
            assert_close(each(a, b), a.T @ b * (1 + 1 / count))
    assert len(graphs) == 1


def test_numbers_that_dynamo_makes_symbols_of_are_taken():
    def call(a, axis, scale, limit):
        product = brim.tensordot(a, a, ([axis], [0]), memory_limit=limit)
        return brim.einsum("ij,,->ij", product, scale, a.shape[0])

    dynamic = torch.compile(call, fullgraph=True, dynamic=True, backend="aot_eager")
    for axis, scale, limit in ((1, 2.5, 1 << 20), (-2, 3.5, 1 << 21)):
        assert_close(dynamic(X, axis, scale, limit), call(X, axis, scale, limit))


@pytest.mark.parametrize("tracer", ["make_fx", "jit.trace", "export"])
def test_a_recorded_call_follows_its_operands_types_and_autocast(tracer):
    replay = TRACERS[tracer](SQUARES["torch.einsum"])
    for values in (X.double() + 1e-9, X.bfloat16(), X * 1j):
        assert_close(replay(values), values @ values, rtol=1e-14, atol=0)
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(replay(X), X @ X)
        assert TRACERS[tracer](SQUARES["plan"])(X).dtype == torch.float32


def test_a_program_that_is_compiled_ahead_of_time_calls_it(tmp_path):
    def call(a):
        square = brim.torch.einsum("ij,jk->ik", a, a)
        return square + brim.einsum("ij,jk", a, a, alpha=0.5, dtype=torch.float64, conjugate=0)

    program = torch.export.export(Module(call), (X,))
    path = torch._inductor.aoti_compile_and_package(program, package_path=str(tmp_path / "m.pt2"))
    assert_close(torch._inductor.aoti_load_package(path)(10 * X), 150 * (X @ X).double())


def test_compiled_autograd_takes_an_eager_forward_pass():
    leaf = X.clone().requires_grad_()
    loss = brim.torch.einsum("ij,jk,jj->ik", leaf, X, leaf).sum()
    with torch._dynamo.compiled_autograd._enable(
        torch.compile(backend="aot_eager", fullgraph=True)
    ):
        loss.backward()
    assert_close(leaf.grad, torch.func.grad(lambda a: torch.einsum("ij,jk,jj->", a, X, a))(X))


def test_an_extent_may_depend_on_data():
    def gram(a):
        kept = a[a[:, 0] > 2]
        return brim.torch.einsum("bi,bj->ij", kept, kept)

    replay = torch.export.export(Module(gram), (X,)).module()
    assert_close(replay(10 * X), 100 * X.T @ X)
    assert_close(replay(X), X[1:].T @ X[1:])


def test_a_trace_does_not_keep_an_examples_broadcasting():
    traced = torch.jit.trace(lambda a, b: brim.torch.einsum("i,i->i", a, b), (X[0, :1], X[1]))
    assert traced(X[0], X[1]).tolist() == [3, 8]
    traced = torch.jit.trace(lambda a: brim.torch.einsum("...j,jk->...k", a, X), X + 1)
    assert traced(X[0]).tolist() == [7, 10]


class Attention(torch.nn.Module):
    def __init__(self, einsum):
        super().__init__()
        generator = torch.Generator().manual_seed(15)
        self.einsum = einsum
        self.heads = torch.nn.Parameter(torch.randn(3, 2, 8, 4, generator=generator) / 3)
        self.mixing = torch.nn.Parameter(torch.randn(2, 4, 8, generator=generator) / 3)

    def forward(self, x):
        q, k, v = self.einsum("bsd,thde->tbhse", x, self.heads)
        weights = self.einsum("bhse,bhte->bhst", q, k).softmax(-1)
        return self.einsum("bhst,bhte,hed->bsd", weights, v, self.mixing)


def losses_of(einsum, device, **compiling):
    model = Attention(einsum).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 0.2)
    forward = torch.compile(model, fullgraph=True, **compiling) if compiling else model
    x, losses = torch.randn(6, 5, 8, generator=torch.Generator().manual_seed(1)).to(device), []
    for _ in range(12):
        optimizer.zero_grad()
        loss = (forward(x) - x.roll(1, 1)).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def test_a_model_trains_to_the_same_losses_as_one_graph(real_device):
    expected = losses_of(torch.einsum, real_device)
    assert expected[-1] < 0.9 * expected[0]
    for compiling in ({}, {"dynamic": False}, {"dynamic": True}):
        torch.compiler.reset()
        assert losses_of(brim.torch.einsum, real_device, **compiling) == pytest.approx(
            expected, 1e-5
        )


@needs_gpu
def test_a_model_trains_in_cuda_graphs():
    counters = torch._dynamo.utils.counters
    counters.clear()
    losses = losses_of(brim.torch.einsum, "cuda", mode="reduce-overhead")
    assert losses == pytest.approx(losses_of(torch.einsum, "cuda"), 1e-5)
    assert not counters["inductor"]["cudagraph_skips"]
    assert torch._inductor.cudagraph_trees.get_container(0).tree_manager.roots


@pytest.mark.filterwarnings("ignore:Torchinductor does not support code generation for complex")
def test_compiled_code_reads_lazy_conjugates_and_complex_factors(rng, real_device):
    a, b = draw_leaves(rng, [(3, 4), (4, 3)], real_device, ["c16"])

    def ours(a, b):
        return brim.einsum("ij,jk,ik->ik", a.conj(), b, (a @ b).conj().imag, alpha=2j, conjugate=1)

    results = torch.compile(ours, fullgraph=True)(a, b), 2j * (a @ b).conj() * (a @ b).conj().imag
    assert_close(*([each, *torch.autograd.grad(each.abs().sum(), (a, b))] for each in results))


@pytest.mark.filterwarnings("error:Dynamo d")  # had it strayed into Brim's own code
def test_a_compiled_step_may_run_the_backward_pass_and_numpy_calls():
    def step(leaf):
        scale = float(brim.einsum("i,i", np.ones(2), np.ones(2))) * brim.einsum("i->", [1.0])
        plan = brim.plan("ij,jk", leaf, leaf)
        (scale * plan(leaf, leaf) + brim.torch.einsum("ij,jk", leaf, leaf)).sum().backward()

    for backend in ("eager", "aot_eager"):
        leaf = X.clone().requires_grad_()
        torch.compile(step, backend=backend)(leaf)
        assert (leaf.grad / 3).tolist() == [[7, 11], [9, 13]]


def test_the_first_call_of_a_process_may_be_watched():
    printed = run_python("""
        import torch, brim
        from torch.utils.flop_counter import FlopCounterMode
        x, counter = torch.ones(2, 2), FlopCounterMode(display=False)
        square = torch.compile(lambda a: brim.tensordot(a, a, 1), fullgraph=True, backend="eager")
        print(square(x).sum().item())
        with counter:
            brim.einsum("ij,jk", x, x)
        print(counter.get_total_flops())
    """)
    assert printed == "8.0\n16\n"


def dual(function):
    def tangent_of(a):
        with torch.autograd.forward_ad.dual_level():
            result = function(torch.autograd.forward_ad.make_dual(a, a.cos()))
            return torch.autograd.forward_ad.unpack_dual(result).tangent

    return tangent_of


def batched_gradients(function):
    def gradients(a):
        result = function(leaf := a.clone().requires_grad_())
        rows = torch.arange(6).to(a).reshape(2, 3)
        return torch.autograd.grad(result, leaf, rows, is_grads_batched=True)

    return gradients


def checkpointed(**keywords):
    def transform(function):
        def gradient(a):
            leaf = a.clone().requires_grad_()
            checkpoint(function, leaf, **keywords).square().sum().backward()
            return leaf.grad

        return gradient

    return transform


def keeps_products():
    policy = [torch.ops.brim.einsum.default, torch.ops.aten.bmm.default]
    return torch.utils.checkpoint.create_selective_checkpoint_contexts(policy)


func, functional = torch.func, torch.autograd.functional
TRANSFORMS = {
    "jacrev": func.jacrev,
    "jacfwd": func.jacfwd,
    "hessian": func.hessian,
    "jacfwd twice": lambda f: func.jacfwd(func.jacfwd(f)),
    "jacrev twice": lambda f: func.jacrev(func.jacrev(f)),
    "jacrev of jacfwd": lambda f: func.jacrev(func.jacfwd(f)),
    "vmap twice": lambda f: (
        lambda a: func.vmap(func.vmap(f, 2))(a.expand(2, 2, 3, 3).movedim(1, 3))
    ),
    "linearize": lambda f: lambda a: func.linearize(f, a)[1](a.cos()),
    "functionalize of grad": lambda f: func.functionalize(func.grad(lambda a: f(a).sum())),
    "grad of functionalize": lambda f: func.grad(func.functionalize(lambda a: f(a).sum())),
    "grad under no_grad": lambda f: torch.no_grad()(func.grad(lambda a: f(a).sum())),
    "no_grad under grad": lambda f: func.grad(lambda a: (torch.no_grad()(f)(a) * a).sum()),
    "dual": dual,
    "compiled dual": lambda f: torch.compile(dual(f), backend="eager", fullgraph=True),
    "compiled jacfwd": lambda f: torch.compile(func.jacfwd(f), backend="aot_eager", fullgraph=True),
    "compiled jacrev": lambda f: torch.compile(func.jacrev(f), backend="aot_eager", fullgraph=True),
    "vectorized": lambda f: lambda a: functional.jacobian(f, a, vectorize=True),
    "vectorized forward": lambda f: (
        lambda a: functional.jacobian(f, a, vectorize=True, strategy="forward-mode")
    ),
    "vectorized hessian": lambda f: (
        lambda a: functional.hessian(lambda b: f(b).sum(), a, vectorize=True)
    ),
    "batched gradients": batched_gradients,
    "checkpoint": checkpointed(use_reentrant=False),
    "checkpoint, reentrant": checkpointed(use_reentrant=True),
    "checkpoint, selective": checkpointed(use_reentrant=False, context_fn=keeps_products),
    "inference": torch.inference_mode(),
}


@pytest.mark.filterwarnings("ignore:Attempted to insert a get_attr")
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_transforms_match_pytorchs(rng, real_device, transform):
    a, b = (torch.tensor(rng.random((3, 3)), device=real_device) for _ in range(2))

    def with_einsum(einsum):
        return lambda x: einsum("ij,jk,ki,l->k", x, b, x.sin(), einsum("ij,j->i", x, b[0, :1]))

    ours, theirs = (TRANSFORMS[transform](with_einsum(each.einsum)) for each in (brim.torch, torch))
    assert_close(ours(a), theirs(a))


def test_batched_derivatives_of_diagonals_match_finite_differences(rng):
    operands = draw_leaves(rng, [(3, 3, 2), (1, 2)])
    checks = {"check_batched_grad": True, "check_batched_forward_grad": True}

    def function(a, b):
        return brim.einsum("iij,ij->i", a, b, conjugate=[0])

    assert torch.autograd.gradcheck(function, operands, check_forward_ad=True, **checks)
    assert torch.autograd.gradgradcheck(function, operands, check_fwd_over_rev=True)


@pytest.mark.parametrize("square", SQUARES)
def test_it_shows_in_the_profiler_and_the_count_of_flops(square):
    SQUARES[square](X)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        assert SQUARES[square](10 * X).tolist() == SQUARE_OF_10X
    assert "brim::einsum" in [event.name for event in profile.events()]
    with FlopCounterMode(display=False) as counter:
        SQUARES[square](X)
    assert counter.get_total_flops() == 16


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bij,bjk->bik", [(2, 3, 4), (2, 4, 5)]),
        ("ij,jk,k->i", [(9, 8), (8, 7), (7,)]),
        ("ijl,jk->ik", [(3, 4, 6), (4, 5)]),
        ("ij,ij->ij", [(3, 4), (3, 4)]),
    ],
)
def test_flops_are_counted_as_pytorchs_are(rng, equation, shapes):
    counts = []
    for einsum in (brim.torch.einsum, torch.einsum):
        with FlopCounterMode(display=False) as counter:
            einsum(equation, *draw_leaves(rng, shapes, types=["f8"]))
        counts.append(counter.get_total_flops())
    assert counts[0] == counts[1]


def test_a_profiled_call_writes_out_in_place():
    a, out = torch.ones(300, 300), torch.ones(300, 300)
    with torch.profiler.profile(profile_memory=True) as profile, torch.device("cpu"):
        brim.einsum("ij,jk", a, a, out=out, beta=1)
    assert out.eq(301).all() and not any(event.cpu_memory_usage for event in profile.events())


def test_out_of_another_library_is_refused_under_a_tracer():
    out = np.zeros((2, 2), "f4")
    with pytest.raises(RuntimeError, match="out is a ndarray, but must be a tensor"):
        make_fx(lambda a: brim.einsum("ij,jk", a, a, out=out))(X)
    assert not out.any()


def test_subclasses_keep_their_meaning():
    class Tagged(torch.Tensor):
        pass

    class Counting(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, arguments=(), keywords=None):
            result = super().__torch_function__(function, types, arguments, keywords)
            return result.as_subclass(torch.Tensor) + 100 if function is torch.einsum else result

    from torch.testing._internal.two_tensor import TwoTensor

    for einsum in (brim.torch.einsum, brim.einsum):
        for _ in range(2):
            assert type(einsum("ij,jk", X.as_subclass(Tagged), X)) is Tagged
            assert_close(einsum("ij,jk", X.as_subclass(Counting), X), X @ X + 100)
            both = einsum("ij,jk", TwoTensor(X, 2 * X), X)
            assert_close([both.a, both.b], [X @ X, 2 * X @ X])
        with pytest.raises(TypeError, match="with a TwoTensor, so device='cpu' cannot be served"):
            einsum("ij,jk", TwoTensor(X, X), X, device="cpu")


def test_a_stand_in_for_a_tensor_gets_the_keywords():
    class Boxed:
        def __init__(self, tensor):
            self.tensor = tensor

        @classmethod
        def __torch_function__(cls, function, types, arguments=(), keywords=None):
            return function(*(getattr(each, "tensor", each) for each in arguments))

    z = X * (1 + 2j)
    assert_close(brim.torch.einsum("ij,jk", Boxed(z), z, conjugate=0), z.conj() @ z)
    with pytest.raises(TypeError, match="with a Boxed, so precision='f64' cannot be served"):
        brim.torch.einsum("ij,jk", Boxed(z), z, precision="f64")


ADD_ONE = "__global__ void add_one(float *x) { x[threadIdx.x] += 1; }"


@pytest.mark.parametrize(
    "tracer", [name for name in TRACERS if "compile" not in name and "strict" not in name]
)
def test_a_launch_is_refused_where_it_would_be_dropped(gpu, tracer):
    kernel = brim.Kernel(ADD_ONE, "add_one", device=gpu)

    def launch(a):
        copy = a.to("cuda" if gpu == "cuda" else "cpu") + 0
        kernel[1, 4](copy)
        return copy

    with pytest.raises(RuntimeError, match=r"add_one, argument 1: .*(not see the|record a) launch"):
        TRACERS[tracer](launch)(X)


@needs_gpu
def test_a_launch_runs_between_compiled_graphs_and_inside_an_operator():
    kernel, x = brim.Kernel(ADD_ONE, "add_one", device="cuda"), X.cuda()

    def launch(a):
        copy = a * 2
        kernel[1, 4](copy)
        return copy * 2

    @torch.library.custom_op("brim_tests::add_one", mutates_args=["a"])
    def add_one(a: torch.Tensor) -> None:
        kernel[1, 4](a)

    def through_an_operator(a):
        copy = a * 2
        add_one(copy)
        return copy * 2

    for replay in (torch.compile(launch), make_fx(through_an_operator)(x)):
        for values in (x, 10 * x):
            assert_close(replay(values), 4 * values + 2)
    torch.compiler.reset()
    with pytest.raises(torch._dynamo.exc.Unsupported):
        torch.compile(launch, fullgraph=True)(x)
    with torch.profiler.profile(), FlopCounterMode(display=False), torch.device("cuda"):
        assert_close(launch(x), 4 * x + 2)


def block_sparse(data):
    """A symmetric matrix, and its dense twin."""
    blocks = [(0, 0), (0, 1)]
    x = brim.BlockSparse(data, [[1, 2]] * 2, blocks, coefficients=[1, -1], symmetric=(0, 1))
    a, b, c = data
    return x, torch.stack([a, -b, -c, -b, 0 * a, 0 * a, -c, 0 * a, 0 * a]).reshape(3, 3)


def test_torch_func_transforms_calls_with_block_sparse_tensors():
    def trace(data, side):
        x = block_sparse(data)[side]
        return (torch if side else brim).einsum("ij,jk,ki->", x, x, x)

    data = torch.tensor([1.0, 2, 3])
    for transform in torch.func.grad, torch.func.jacfwd, torch.func.hessian:
        assert_close(transform(trace)(data, 0), transform(trace)(data, 1))


def test_a_block_sparse_tensor_breaks_a_compiled_graph_and_other_tracers_are_refused():
    data, program = torch.tensor([1.0, 2, 3]), brim.program("s[] = x[ij] * x[ij]")
    like, dense = block_sparse(data)

    def function(data, vector):
        x = like.with_data(2 * data)
        return brim.einsum("ij,j->i", x, vector + 1).to_dense() + program(x=x)

    expected = 2 * dense.sum(1) + 4 * dense.square().sum()
    assert_close(torch.compile(function, backend="aot_eager")(data, torch.zeros(3)), expected)
    with torch.profiler.profile(acc_events=True):
        assert_close(function(data, torch.zeros(3)), expected)
    with pytest.raises(RuntimeError, match="BlockSparse is not an operator"):
        make_fx(function)(data, torch.zeros(3))
    with pytest.raises(TypeError, match="BlockSparse"):
        brim.torch.einsum("ij->", like)
