"""brim.program: its arguments, its arrays and its errors."""

import copy
import gc
import pickle
import re
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_python_foreign import WithDLPack, WithInterface, producer  # noqa: F401
from test_python_process import ENDLESS
from trials import HAS_GPU, run_python

import brim

PRODUCT = "c[ik] = a[ij] * b[jk]"
BOTH = PRODUCT + "\ntotal[] = c[ik]"
A, B = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(3, 4)


def in_buffer(values):
    buffer = brim.Buffer(values.shape, values.dtype)
    buffer.write(values)
    return buffer


def test_a_list_gives_a_tuple_and_a_name_gives_the_array():
    for _ in range(2):
        total, c = brim.program(BOTH, ["total", "c"])(a=A, b=B)
        assert type(total) is np.float64 and total == (A @ B).sum()
        assert type(c) is np.ndarray and c.flags.c_contiguous
        assert_array_equal(c, A @ B)
    assert brim.program(BOTH)(b=B, a=A) == total
    assert_array_equal(brim.program(BOTH, "c")(a=A, b=B), c)
    assert brim.program(BOTH, ["total"])(a=A, b=B) == (total,)


def test_attributes_name_what_it_reads_and_writes():
    text = "spare[i] = unused[i]; y[row,] = m[row,column] * x[column,]"
    step = brim.program(text, constants={"m": A, "absent": object()})
    assert (step.text, step.inputs, step.constants, step.outputs) == (text, ("x",), ("m",), ("y",))
    assert step.labels["m"] == ("row", "column") and step.labels["y"] == ("row",)
    assert repr(step) == "<brim.Program from x to y, with the constants m>"
    assert_array_equal(step(x=B[:, 0]), A @ B[:, 0])
    assert_array_equal(step(x=B[:, 0], unused=None), A @ B[:, 0])
    assert copy.deepcopy([step])[0] is step
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(step)
    with pytest.raises(TypeError, match=r"made by brim\.program"):
        brim.Program(text)


def test_any_name_can_be_given_in_a_dict():
    step = brim.program("y[] = out[] + 10 * self[] + 100 * inputs[] + 1000 * lambda[]")
    assert step({"out": 1.0, "lambda": 4.0}, self=2.0, inputs=3.0) == 4321
    with pytest.raises(ValueError, match="give 'out' in a dict"):
        step({"lambda": 4.0}, out=np.ones(()), self=2.0, inputs=3.0)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda step: step(), ValueError, "lacks .*'a'"),
        (lambda step: step(x=A), ValueError, "no input 'x'; its inputs are 'a'"),
        (lambda step: step(a=A, x=A), ValueError, "no input 'x'"),
        (lambda step: step(a=A, b=B), ValueError, "'b' is a constant"),
        (lambda step: step(A), TypeError, "by name"),
        (lambda step: step({"a": A}, a=A), ValueError, "both"),
        (lambda step: step(a=A.T), ValueError, r"(?s)line 1.*\^"),
        (lambda step: step(a=A[0]), ValueError, r"(?s)line 1.*\^"),
        (lambda step: step(a=None), TypeError, "'a' holds object"),
        (lambda step: step(a=A.astype(np.longdouble)), TypeError, "'a' holds float"),
        (lambda step: step(a=np.ma.array(A)), TypeError, "'a' is a MaskedArray"),
        (lambda step: step(a=A, out={"d": A}), ValueError, "no output 'd'"),
        (lambda step: step(a=A, out=A), TypeError, "must be a dict"),
        (lambda step: step(a=A, out={"c": [0]}), TypeError, "must be an array"),
        (lambda step: step(a=A, out={"total": 0.0}), TypeError, "must be an array"),
        (lambda step: step(a=A, out={"c": A.copy()}), ValueError, r"\(2, 3\), but .* \(2, 4\)"),
        (lambda step: step(a=A, out={"c": np.zeros((2, 4), int)}), TypeError, "holds int64"),
        (lambda step: step(a=1j * A, out={"c": np.zeros((2, 4))}), TypeError, "is complex128"),
        (lambda step: step(a=A, out={"c": np.broadcast_to(0.0, (2, 4))}), ValueError, "read-only"),
        (lambda step: step(a=A, out={"c": B[:2]}), ValueError, "overlap"),
    ],
)
def test_a_bad_call_is_refused_before_and_after_a_good_one(call, kind, message):
    step = brim.program(BOTH, ["c", "total"], {"b": B})
    for _ in range(2):
        with pytest.raises(kind, match=message):
            call(step)
        assert_array_equal(step(a=A)[0], A @ np.arange(12.0).reshape(3, 4))


@pytest.mark.parametrize(
    ("arguments", "keywords", "kind", "message"),
    [
        (["y[] = x[]\ny[] += * 2"], {}, ValueError, r"(?s)line 2.*\^"),
        (["y[] = x[]\ny[] += 1\0 + 2"], {}, ValueError, "line 2, character 9"),
        (["y[] = x[] # \udc80\ny[] += 1"], {}, ValueError, "line 1, character 13"),
        ([PRODUCT.encode()], {}, TypeError, "must be a str"),
        ([PRODUCT, "c\0d"], {}, ValueError, "null"),
        ([PRODUCT, "d"], {}, ValueError, "d"),
        ([PRODUCT, []], {}, ValueError, "empty"),
        ([PRODUCT, {"c"}], {}, TypeError, "a list of names"),
        ([PRODUCT, [1]], {}, TypeError, "a list of names"),
        ([PRODUCT, None, [A]], {}, TypeError, "constants must be a dict"),
        ([PRODUCT, None, {"a": "text"}], {}, TypeError, "'a' holds"),
        ([PRODUCT, None, {"a": A[0]}], {}, ValueError, "a"),
        ([PRODUCT], {"device": "tpu"}, (ValueError, RuntimeError), "tpu"),
        ([PRODUCT], {"precision": "f128"}, ValueError, "precision is 'f128'"),
        ([PRODUCT], {"tuning": ["measure"]}, ValueError, "tuning is"),
        ([PRODUCT], {"memory_limit": "much"}, ValueError, "memory_limit is 'much'"),
        ([PRODUCT], {"search_effort": 0}, ValueError, "search_effort is 0"),
    ],
)
def test_a_bad_program_is_refused(arguments, keywords, kind, message):
    with pytest.raises(kind, match=message):
        brim.program(*arguments, **keywords)


def misaligned(values):
    array = np.empty(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    array[...] = values
    return array


def in_records(values):
    records = np.zeros(values.shape, [("value", values.dtype), ("tag", "u1")])
    records["value"] = values
    return records["value"]


class Subclass(np.ndarray):
    pass


WRITABLE = {
    "backwards": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "column-major": np.asfortranarray,
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "misaligned": misaligned,
    "records": in_records,
    "subclass": lambda x: x.copy().view(Subclass),
    "float32": np.float32,
    "buffer": in_buffer,
}
READABLE = WRITABLE | {
    "read-only": lambda x: np.broadcast_to(x, x.shape),
    "list": np.ndarray.tolist,
    "int16": np.int16,
    "buffer of integers": lambda x: in_buffer(np.int32(x)),
}


@pytest.mark.parametrize("form", READABLE)
def test_any_array_is_an_input_or_a_constant(form):
    varying, fixed = (
        brim.program(PRODUCT),
        brim.program(PRODUCT, constants={"b": READABLE[form](B)}),
    )
    for a in (A, A + 1):
        assert_array_equal(varying(a=READABLE[form](a), b=B), a @ B)
        assert_array_equal(fixed(a=a), a @ B, strict=True)


@pytest.mark.parametrize("form", WRITABLE)
def test_out_is_written_and_returned(form):
    step = brim.program(BOTH, ["total", "c"])
    for a in (A, A + 1):
        out = WRITABLE[form](np.full((2, 4), np.nan))
        total, c = step(a=a, b=B, out={"c": out})
        assert c is out and np.asarray(total) == (a @ B).sum()
        assert_array_equal(out, a @ B)
    assert brim.program(PRODUCT)(a=A, b=B, out=out) is out
    assert_array_equal(out, A @ B)


def test_outputs_may_swap_the_inputs_that_they_overlap():
    step = brim.program("p[ij] = y[ji]; q[ij] = x[ik] * x[kj]; n[] = x[ii]", ["p", "q", "n"])
    x, y, n = B[:, :3].copy(), B[:, 1:].copy(), np.zeros(())
    for _ in range(2):
        expected = y.T.copy(), x @ x, np.trace(x)
        assert step(x=x, y=y, out={"p": x, "q": y, "n": n})[2] is n
        for actual, wanted in zip((x, y, n), expected, strict=True):
            assert_array_equal(actual, wanted)


@pytest.mark.parametrize("other", ["?", "i1", "u1", "i2", "i4", "u8", "f2", "f8", "c8"])
def test_types_promote_as_einsums_do(other):
    b = B.astype(other)
    varying, fixed = brim.program(PRODUCT), brim.program(PRODUCT, constants={"b": b})
    for dtype in ("f4", "f2", "c8", "f8", "f4"):
        expected = brim.einsum("ij,jk", A.astype(dtype), b)
        assert_array_equal(varying(a=A.astype(dtype), b=b), expected, strict=True)
        assert_array_equal(fixed(a=A.astype(dtype)), expected, strict=True)


def test_integers_alone_give_float64():
    hundreds = np.full(1000, 100, np.int8)
    result = brim.program("y[] = x[i] * x[i] / 3")(x=hundreds)
    assert result.dtype == np.float64 and result == pytest.approx(1e7 / 3, 1e-14)


def test_numbers_are_arrays_of_rank_0():
    step, x = brim.program("y[i] = s[] * x[i]"), np.float32([1, 2])
    for s in (2.0, 3.0, 4, 5j, 6j, True, np.float32(7), np.float64(8), np.array(9.0), np.int8(3)):
        assert_array_equal(step(s=s, x=x), np.einsum(",i", s, x), strict=True)


def test_results_are_of_the_inputs_library_or_else_the_constants():
    text = "y[i] = s[] * x[i] + z[i]"
    x, z = A[0], A[1]
    for constants, inputs, kind in [
        ({"x": in_buffer(x)}, {"s": 2.0, "z": z}, np.ndarray),
        ({"x": x}, {"s": 2.0, "z": in_buffer(z)}, brim.Buffer),
        ({"x": in_buffer(x), "z": z}, {"s": 2.0}, brim.Buffer),
        ({"x": in_buffer(x), "z": z, "s": 2}, {}, brim.Buffer),
        ({"x": x, "z": z, "s": 2}, {}, np.ndarray),
    ]:
        step = brim.program(text, constants=constants)
        for _ in range(2):
            result = step(**inputs)
            assert type(result) is kind
            assert_array_equal(result, 2 * x + z)


def test_constants_live_as_long_as_the_program():
    b, a = B.copy(), A.copy()
    step, references = brim.program(PRODUCT, constants={"b": b}), [weakref.ref(b), weakref.ref(a)]
    step(a=a)
    gc.disable()
    try:
        del a, b
        assert [each() is None for each in references] == [False, True]
        assert_array_equal(step(a=A), A @ B)
        del step
        assert references[0]() is None
    finally:
        gc.enable()


def test_calls_hold_no_references():
    step, a, out = brim.program(BOTH, ["c", "total"]), A.copy(), np.empty((2, 4))
    before = sys.getrefcount(a), sys.getrefcount(out)
    for _ in range(3):
        step(a=a, b=B, out={"c": out})
        step.explain(a=a, b=B, out={"c": out})
        with pytest.raises(ValueError):
            step(a=a, b=a, out={"c": out})
    gc.collect()
    assert (sys.getrefcount(a), sys.getrefcount(out)) == before


def test_a_mapped_constant_is_uploaded_once_for_all_programs(gpu, rng, tmp_path):
    np.save(tmp_path / "m.npy", rng.random((256, 256)))
    m, x = np.load(tmp_path / "m.npy", mmap_mode="r"), rng.random(256)
    before = brim.statistics(gpu)["uploaded"]
    steps = [
        brim.program(f"y[i] = {n} * m[ij] * x[j]", constants={"m": m}, device=gpu) for n in (1, 2)
    ]
    for _ in range(3):
        for n, step in enumerate(steps, 1):
            assert_allclose(step(x=x), n * m @ x)
    assert m.nbytes <= brim.statistics(gpu)["uploaded"] - before < 1.5 * m.nbytes


@pytest.mark.parametrize("wrap", [WithDLPack, WithInterface])
def test_other_gpu_arrays_are_waited_for(producer, wrap):  # noqa: F811
    step = brim.program(
        PRODUCT, constants={"b": wrap(producer.upload(B.copy()))}, device=producer.device
    )
    for a in (A + 1, A.astype(np.int32)):
        assert_array_equal(step(a=wrap(producer.upload(a))), a @ B, strict=True)
        mirror = np.zeros((2, 4))
        out = wrap(producer.upload(mirror))
        assert step(a=a, out=out) is out
        producer.read_back()
        assert_array_equal(mirror, a @ B)


def device_in(explanation):
    (line,) = [line for line in explanation.splitlines() if line.startswith("device: ")]
    return line.split()[1].rstrip(",")


def flops_in(explanation):
    return float(re.search(r"^flops: (.*)", explanation, re.MULTILINE)[1])


def test_it_runs_on_its_scopes_device(gpu):
    step, pinned = brim.program(PRODUCT), brim.program(PRODUCT, device="cpu")
    step(a=A, b=B)
    with brim.Scope(gpu) as scope:
        assert_array_equal(step(a=A, b=B), A @ B)
        assert device_in(step.explain()) == scope.device
        assert device_in(pinned.explain(a=A, b=B)) == "cpu"
    assert scope.statistics["uploaded"] >= A.nbytes + B.nbytes
    assert device_in(step.explain(a=A, b=B)) == "cpu"


def test_a_kind_of_device_means_the_scopes_own():
    printed = run_python(
        """
        import brim, numpy as np
        m = np.ones((4, 4))
        step = brim.program("y[i] = m[ij] * x[j]", constants={"m": m}, device="sim")
        for device in ("sim:0", "sim:1"):
            with brim.Scope(device) as scope:
                y = step(x=m[0])
            print(y[0], scope.statistics["uploaded"] >= m.nbytes)
        """,
        BRIM_SIM_DEVICES="2",
    )
    assert printed == "4.0 True\n" * 2


def test_what_it_keeps_outlasts_a_workspaces_cycle(gpu):
    step = brim.program(
        "d[jk] = b[jl] * b[kl]; c[ik] = a[ij] * d[jk]", constants={"b": in_buffer(np.int32(B))}
    )
    a, workspace = in_buffer(A), brim.Workspace(gpu)
    for _ in range(3):
        with workspace:
            c = step(a=a)
            assert_array_equal(c, A @ B @ B.T)
        with pytest.raises(ValueError):
            c.read()


def test_explain_describes_a_call_or_the_last_one(device):
    step = brim.program(BOTH, ["c", "total"], {"b": B}, device=device)
    with pytest.raises(ValueError, match=r"has not been called.*'a'"):
        step.explain()
    out, tall = np.zeros((2, 4)), np.ones((1000, 3))
    small, large = step.explain(a=A, out={"c": out}), step.explain(a=tall)
    assert (flops_in(small), flops_in(large)) == (56, 28000) and not out.any()
    for a, explanation in [(A, small), (tall, large), (A, small)]:
        step(a=a.copy())
        assert flops_in(step.explain()) == flops_in(explanation)
        assert device_in(step.explain()).startswith(device)
    assert device_in(brim.program(PRODUCT, constants={"a": A, "b": B}).explain()) == "cpu"


def test_precision_reaches_the_sums():
    x = np.float32([2**24, *[1] * 1000, -(2**24)])
    result = brim.program("y[] = x[i] * w[i]", precision="f64")(x=x, w=np.ones_like(x))
    assert result.dtype == np.float32 and result == 1000


def test_threads_share_a_program(rng, real_device):
    b = rng.random((30, 30))
    step = brim.program(
        "d[jk] = b[jl] * b[lk]; c[ik] = a[ij] * d[jk]", constants={"b": b}, device=real_device
    )
    inputs = [rng.random((n % 7 + 1, 30)) for n in range(400)]
    with ThreadPoolExecutor(4) as pool:
        for a, c in zip(inputs, pool.map(lambda a: step(a=a), inputs), strict=True):
            assert_allclose(c, a @ b @ b)


@pytest.mark.parametrize("term", ["a[ik] * b[jlk]", "exp(a[ik] - b[jlk])"])
def test_other_threads_run_meanwhile_and_ctrl_c_stops_the_call(term):
    source = f"""
import os, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
step = brim.program("c[ijl] = {term}", device="cpu")
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    step(a=a, b=b)
except KeyboardInterrupt:
    print("stopped", step(a=a[:1, :5], b=b[:1, :1, :5]))
"""
    assert run_python(ENDLESS + source) == "stopped [[[5.]]]\n"


@pytest.mark.skipif(not HAS_GPU, reason="this machine has no NVIDIA GPU")
def test_cupy_arrays_stay_on_their_stream_and_can_be_captured():
    cupy = pytest.importorskip("cupy", reason="CuPy is not installed")
    step = brim.program(BOTH, ["c", "total"], {"b": B})
    with cupy.cuda.Stream(non_blocking=True) as stream:
        a = cupy.asarray(A[::-1])[::-1]
        for _ in range(3):
            c, total = step(a=a)
        assert type(c) is type(total) is cupy.ndarray and total.get() == (A @ B).sum()
        step(a=a, out={"c": c, "total": total})
        stream.begin_capture()
        step(a=a, out={"c": c, "total": total})
        graph = stream.end_capture()
        a += 1
        graph.launch()
        assert_array_equal(c.get(), (A + 1) @ B)


def test_the_benchmark_checks_each_row(tmp_path):
    (tmp_path / "p.brim").write_text(
        "r[ia] = m[ab] * t[ib] - 2 * e[i]\nr[ia] += conj(r[ia]) * (t[ia] + 1)\n"
        "d[ii] = r[ia] * t[ia] / (e[i] - f[a]); u[ia] = r[ia] / (e[i] - f[a])\n"
    )
    table = tmp_path / "table.tsv"
    table.write_text(
        "# A note\nname\tdtype\tfile\textents\toutputs\tvarying\n"
        "one\tc128\tp.brim\ti=3,a=40,b=40\td,u\tt\ntwo\tf32\tp.brim\ti=3,a=9,b=9\tu\tall\n"
    )
    script = Path(__file__).parents[2] / "bench" / "programs.py"
    command = [sys.executable, script, table, "--ways", "cpu", "--scale=0.5", "--seconds=0.001"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    rows = [line.split("\t") for line in printed.splitlines()]
    assert [row[0] for row in rows] == ["name", "one", "two"] and float(rows[1][-1]) < 1e-13
