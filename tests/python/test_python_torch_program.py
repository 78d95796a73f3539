"""Programs on PyTorch's tensors: their gradients, and what tracers see."""

import numpy as np
import pytest
from program_reference import Evaluation
from program_trials import IS_THOROUGH, TRIALS, draw_program
from trials import HAS_GPU, run_python

import brim

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
from test_python_program_random import check  # noqa: E402
from test_python_torch_operator import TRACERS, Calls, Module, X, fresh_compiler  # noqa: E402, F401
from torch._subclasses.fake_tensor import FakeTensorMode  # noqa: E402
from torch.testing import assert_close  # noqa: E402

needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="this machine has no NVIDIA GPU")
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.* is deprecated")

TEXT = 'p[ik] = a[ij] * m[jk]  # a "note"\ny[ik] = p[ik] * p[ik] / (1 + s[])\ntotal[] = p[ik]'
M = np.array([[1, 0.5], [-2, 3]], np.float32)
M.flags.writeable = False
STEP = brim.program(TEXT, ["y", "total"], {"m": M, "s": np.float32(3)})
PRODUCT = "c[ik] = a[ij] * b[jk]"


def by_pytorch(a):
    p = a @ torch.tensor(M, dtype=a.dtype, device=a.device)
    return p * p / 4 + p.sum()


def by_brim(a):
    y, total = STEP(a=a)
    return y + total


def into_an_input(a):
    copy = a + 0
    _, total = STEP({"a": copy}, out={"y": copy})
    return copy + total


class OnDevice:
    gives_outputs = True

    def __init__(self, device):
        self.device = device

    def put(self, values):
        return torch.from_numpy(np.array(values, order="K")).to(self.device)

    def get(self, array):
        return torch.as_tensor(array).numpy(force=True)


def test_random_programs_match_the_reference(rng, real_device):
    for _ in range(10 * TRIALS):
        check(rng, draw_program(rng), OnDevice(real_device))


def test_results_are_tensors_on_the_inputs_device(real_device):
    a = X.to(real_device)
    for _ in range(3):
        y, total = STEP(a=a)
        assert y.device == total.device == a.device and total.shape == ()
        assert_close(y + total, by_pytorch(a))
    assert STEP.explain().startswith(f"device: {real_device}")
    fixed = brim.program("c[ik] = s[] * a[ij] * b[jk]", constants={"b": a})
    assert type(fixed(s=2.0, a=M)) is np.ndarray
    assert_close(fixed(s=np.float32(2), a=X), 2 * a @ a)
    assert_close(
        brim.program("c[ik] = s[] * a[ij] * a[jk]", constants={"a": a})(s=2),
        2 * a.double() @ a.double(),
    )


@pytest.mark.parametrize(
    "form",
    [
        lambda z: z.conj(),
        lambda z: z.conj().imag,
        lambda z: z.real.T,
        lambda z: z.real.bfloat16(),
        lambda z: z.real.to(torch.int16),
        lambda z: z[:1].expand(2, 2),
        lambda z: torch.nn.Parameter(z, requires_grad=False),
    ],
)
def test_any_tensor_is_an_input_or_a_constant(real_device, form):
    a = X.to(real_device)
    b = form(torch.complex(a, 2 * a.T))
    expected = brim.einsum("ij,jk", a, b)
    for _ in range(2):
        assert_close(brim.program(PRODUCT)(a=a, b=b), expected)
        assert_close(brim.program(PRODUCT, constants={"b": b})(a=a), expected)


def test_a_lazy_conjugate_can_be_out():
    z, out = torch.complex(X, X.T), torch.zeros(2, 2, dtype=torch.complex64).conj()
    assert brim.program(PRODUCT)(a=z, b=z, out=out) is out
    assert_close(out, z @ z)


def test_a_constant_keeps_its_memory():
    b = torch.nn.Parameter(X.clone(), requires_grad=False)
    step = brim.program(PRODUCT, constants={"b": b})
    b.data = torch.zeros(2, 2)
    _reused = [torch.zeros(2, 2) for _ in range(10)]
    assert_close(step(a=X), X @ X)


def test_what_cannot_be_read_is_refused():
    step = brim.program(PRODUCT)
    with pytest.raises(TypeError, match="sparse tensors, so it cannot be the input 'b'"):
        step(a=X, b=X.to_sparse())
    with pytest.raises(TypeError, match="cannot be mixed"):
        step(a=X, b=brim.Buffer((2, 2)))
    with pytest.raises(ValueError, match="line 1"):
        step(a=X.clone().requires_grad_(), b=torch.ones(3, 3))
    with pytest.raises(RuntimeError, match="must be a tensor"):
        step(a=X.clone().requires_grad_(), b=X, out=np.zeros((2, 2)))


def draw_differentiable(rng, device):
    """A function of the inputs that are not constants, and a point where it is smooth."""
    while True:
        types = [["f8"], ["c16"], ["f8", "c16"]][rng.integers(3)]
        trial = draw_program(rng, types, (0, 1, *[2, 2, 3] * 5), most_statements=4)
        values = {name: trial.draw(rng, name) for name in trial.inputs}
        step = brim.program(
            trial.text, trial.outputs, {name: values[name] for name in trial.constants}
        )
        evaluation = Evaluation(trial.text, values)
        if step.inputs and evaluation.nearest_kink > 1e-2 and evaluation.largest < 1e3:
            break
    print(f"\n{trial.text}\n{trial[1:]}")
    leaves = [
        OnDevice(device).put(values[name]).clone(memory_format=torch.contiguous_format)
        for name in step.inputs
    ]
    for number, leaf in enumerate(leaves):
        leaf.requires_grad_(number == 0 or bool(rng.random() < 0.8))
    return lambda *given: step(dict(zip(step.inputs, given, strict=True))), leaves


def test_random_programs_have_derivatives_of_two_orders(rng, real_device):
    for _ in range((12 if real_device == "cpu" else 3) * TRIALS):
        function, leaves = draw_differentiable(rng, real_device)
        torch.manual_seed(int(rng.integers(1 << 32)))
        assert torch.autograd.gradcheck(function, leaves, fast_mode=True, check_forward_ad=True)
        assert torch.autograd.gradgradcheck(function, leaves, fast_mode=True)


def test_abs_has_two_derivatives_at_a_complex_zero(real_device):
    def second_derivative(function):
        x = torch.tensor([0, 2j, 1e-30 - 3e-30j], dtype=torch.complex128, device=real_device)
        (first,) = torch.autograd.grad(function(x.requires_grad_()), x, create_graph=True)
        return torch.autograd.grad(first.sum().real, x)[0]

    step = brim.program("y[] = abs(x[i])")
    torch.testing.assert_close(
        second_derivative(lambda x: step(x=x)), second_derivative(lambda x: x.abs().sum())
    )


def test_each_gradient_has_its_inputs_type_and_device(real_device):
    step = brim.program("y[] = s[] * a[i] * z[i] * n[i]; unused[] = w[]", "y")
    a, s = torch.ones(2, device=real_device).half(), torch.tensor(2.0, dtype=torch.float64)
    z, w = torch.tensor([1 + 2j, 3j], device=real_device), torch.ones(())
    leaves = [each.requires_grad_() for each in (a, s, z, w)]
    y = step(a=a, s=s, z=z, w=w, n=np.array([1, 2]))
    expected = (s * a.double() * z * torch.tensor([1, 2], device=real_device)).sum()
    assert_close(
        *(torch.autograd.grad(each.imag, leaves, allow_unused=True) for each in (y, expected))
    )


def test_writes_in_place_are_noticed():
    step, a, b = brim.program(PRODUCT), X.clone().requires_grad_(), X.clone()
    c = step(a=a, b=b)
    b += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        c.sum().backward()
    for _ in range(2):
        c = a * b
        step(a=X, b=X, out=b)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            c.sum().backward()
    with pytest.raises(RuntimeError, match="leaf Variable"):
        step(a=X, b=X, out=a)


def test_a_constant_that_requires_a_gradient_is_refused():
    step = brim.program(PRODUCT, constants={"b": X.clone().requires_grad_()})
    with torch.no_grad():
        assert_close(step(a=X), X @ X)
    for a in (X, X.numpy()):
        with pytest.raises(ValueError, match="the constant 'b' requires a gradient"):
            step(a=a)


def test_reverse_programs_are_made_once(monkeypatch):
    step, made, reverse = brim.program("y[] = exp(x[i]) / 7"), [], brim._core.program_reverse
    monkeypatch.setattr(brim._core, "program_reverse", lambda *a: made.append(a) or reverse(*a))
    counts = []
    for n in (2, 2, 3):
        step(x=torch.ones(n, requires_grad=True)).backward()
        counts.append(len(made))
    assert 0 < counts[0] == counts[2]


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning")
@pytest.mark.parametrize("tracer", [name for name in TRACERS if IS_THOROUGH or name != "compile"])
@pytest.mark.parametrize("function", [by_brim, into_an_input])
def test_a_recorded_call_is_replayed_on_other_values(function, tracer):
    function(X)  # so that there is a recipe to bypass the tracer with
    replay, leaf = TRACERS[tracer](function), (10 * X).requires_grad_()
    assert_close(replay(10 * X), by_pytorch(10 * X))
    # These two turn a write into aten::copy, for which PyTorch has no derivative.
    if function is by_brim or tracer not in ("export", "functionalize"):
        assert_close(*(torch.autograd.grad(f(leaf).sum(), leaf) for f in (replay, by_pytorch)))


def test_transforms_compose():
    ours, theirs = (
        torch.func.hessian(lambda a, f=f: f(a).square().sum())(X) for f in (by_brim, by_pytorch)
    )
    assert_close(ours, theirs)


def test_stand_ins_get_a_shape_and_a_type():
    meta = by_brim(torch.ones(5, 2, dtype=torch.float64, device="meta", requires_grad=True))
    assert (meta.shape, meta.dtype, meta.device.type) == ((5, 2), torch.float64, "meta")
    meta.sum().backward()
    with FakeTensorMode() as mode:
        fake = mode.from_tensor(X)
        assert by_brim(fake).shape == (2, 2)
        assert brim.program(PRODUCT, constants={"b": fake})(a=fake[:1]).shape == (1, 2)
        with pytest.raises(ValueError, match="line 1"):
            by_brim(torch.ones(3, 3))


def test_opcheck_passes(real_device):
    with Calls() as calls:
        by_brim(X.to(real_device).clone().requires_grad_()).sum().backward()
    assert len(calls.seen) == 2
    operator, (tensors, *rest) = calls.seen[0]
    torch.library.opcheck(operator, ([tensors[0], *(each.clone() for each in tensors[1:])], *rest))


def test_extents_that_only_the_example_has_equal_stay_apart():
    step = brim.program("c[ki] = a[ij] * a[lj] * w[lk]", constants={"w": np.ones((2, 2), "f4")})
    batch, tall = torch.export.Dim("batch"), torch.arange(14.0).reshape(7, 2)
    exported = torch.export.export(Module(by_brim), (X,), dynamic_shapes=[{0: batch}])
    assert_close(exported.module()(tall), by_pytorch(tall))
    exported = torch.export.export(Module(lambda a: step(a=a)), (X,), dynamic_shapes=[{1: batch}])
    assert_close(exported.module()(tall.T), step(a=tall.T))


def test_an_exported_graph_carries_the_text(tmp_path):
    exported = torch.export.export(Module(by_brim), (X,))
    assert any(TEXT in node.args for node in exported.graph.nodes)
    if not IS_THOROUGH:
        return
    torch.export.save(exported, tmp_path / "model.pt2")
    printed = run_python(
        f"""
        import torch, brim.torch
        model = torch.export.load({str(tmp_path / "model.pt2")!r}).module()
        print(model(torch.ones(2, 2)).tolist())
        """
    )
    assert printed == f"{by_pytorch(torch.ones(2, 2)).tolist()}\n"


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_constants_stay_on_the_gpu_in_training(gpu, rng, backend):
    m = rng.random((256, 256))
    step = brim.program("y[] = x[i] * m[ij] * x[j]", constants={"m": m}, device=gpu)

    def loss(x):
        return step(x=x)

    function = torch.compile(loss, fullgraph=True, backend=backend) if backend else loss
    for _ in range(3):
        before, x = (
            brim.statistics(gpu)["uploaded"],
            torch.tensor(rng.random(256), requires_grad=True),
        )
        function(x).backward()
        assert_close(x.grad, torch.tensor(m + m.T) @ x)
    assert brim.statistics(gpu)["uploaded"] - before < m.nbytes / 4


def test_compiled_code_may_make_a_program_and_call_it_with_anything():
    def function(a):
        step = brim.program("y[ij] = s[] * a[ij]")
        return step(a=a, s=0.5) + float(step(a=M, s=2.0)[0, 0])

    assert_close(torch.compile(function, backend="eager")(X), X.double() / 2 + 2)


def test_a_call_that_moves_tensors_is_marked_unfit_for_cuda_graphs(device):
    with Calls() as calls:
        brim.program(PRODUCT, device=device)(a=X.clone().requires_grad_(), b=X).sum().backward()
    marks = [torch.Tag.cudagraph_unsafe in operator.tags for operator, _ in calls.seen]
    assert marks == [device != "cpu"] * 2


def test_the_profiler_sees_a_call():
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        assert_close(by_brim(X), by_pytorch(X))
    assert "brim::program" in {event.name for event in profile.events()}


@needs_gpu
def test_a_call_is_ordered_on_the_current_stream_and_can_be_captured():
    a, stream, graph = X.cuda(), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            torch.cuda._sleep(20_000_000)
            a += 1
            assert_close(by_brim(a), by_pytorch(a))
    with torch.cuda.graph(graph, stream=stream):
        result = by_brim(a)
    a += 1
    graph.replay()
    assert_close(result, by_pytorch(a))


@needs_gpu
@pytest.mark.parametrize("home", ["cpu", "cuda"])
def test_compiled_training_works_with_cuda_graphs(home):
    constants = {"m": torch.tensor(M, device=home), "s": torch.tensor(3.0, device=home)}
    step = brim.program(TEXT, ["y", "total"], constants)
    function = torch.compile(
        lambda a: torch.add(*step(a=a)), fullgraph=True, mode="reduce-overhead"
    )
    for n in range(5):
        a = (X + n).cuda().requires_grad_()
        assert_close(*(torch.autograd.grad(f(a).sum(), a) for f in (function, by_pytorch)))


@pytest.mark.parametrize("count", [0, 2])
def test_vmap_takes_any_batch(count):
    batch, product = torch.rand(2, count, 3), brim.program(PRODUCT)
    found = torch.vmap(lambda b: product(a=X, b=b), 1)(batch)
    assert_close(found, torch.einsum("ij,jnk->nik", X, batch))
