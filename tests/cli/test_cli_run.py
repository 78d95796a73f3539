"""`brim run`, against NumPy."""

import io
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

SEED = int(os.environ.get("BRIM_TEST_SEED", "1"))
TEXT = """\
# A step, and its size
y[ik] = A[ij] * x[jk]
y[ik] -= 2 * x[ik]
z[k] = y[ik] / (3
                + x[ik] * x[ik])
size[] = y[ik] * conj(y[ik])
"""
INPUTS = ["A=a.npy", "x=x.npy"]


@pytest.fixture
def run(brim):
    print("seed", SEED)
    rng = np.random.default_rng(SEED)
    np.save("a.npy", rng.normal(size=(5, 5)))
    np.save("x.npy", rng.normal(size=(5, 3)))
    Path("step.brim").write_text(TEXT)
    return lambda *arguments, **expectations: brim(
        "run", "step.brim", "--device", "cpu", *arguments, **expectations
    )


def expected():
    a, x = np.load("a.npy"), np.load("x.npy")
    y = a @ x - 2 * x
    return y, (y / (3 + x * x)).sum(0), np.vdot(y, y)


def new_files():
    return set(os.listdir()) - {"a.npy", "x.npy", "step.brim"}


def printed(result):
    return {
        name: complex(value) for name, value in (s.split(" = ") for s in result.stdout.splitlines())
    }


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_outputs_are_written_and_scalars_printed(run, device):
    result = run(*INPUTS, "-o", "z=z.npy", "-o", "size", "--output=y=y=1.npy", "--device", device)
    y, z, size = expected()
    assert_allclose(np.load("y=1.npy"), y, atol=1e-13)
    assert_allclose(np.load("z.npy"), z, atol=1e-13)
    assert printed(result) == {"size": pytest.approx(size, rel=1e-13)}


def test_the_last_name_is_printed_with_all_its_digits(run):
    np.save("x.npy", np.load("x.npy") * (1 + 2j))
    Path("step.brim").write_text(TEXT + "last[] = size[] * (1 - 2j)")
    assert run(*INPUTS, "-o", "last=last.npy").stdout == ""
    assert printed(run(*INPUTS)) == {"last": np.load("last.npy")}
    assert_allclose(np.load("last.npy"), expected()[2] * (1 - 2j), rtol=1e-13)


def test_inputs_of_any_order_and_type(run):
    np.save("a.npy", np.asfortranarray(np.arange(25).reshape(5, 5)))
    np.save("x.npy", np.load("x.npy").astype(">f4"))
    run(*INPUTS, "-o", "y=y.npy")
    assert np.load("y.npy").dtype == np.float64
    assert_allclose(np.load("y.npy"), expected()[0], atol=1e-12)
    assert "flops: " in run(*INPUTS, "--explain").stdout


def test_outputs_may_replace_inputs(run):
    a, x = np.load("a.npy"), np.load("x.npy")
    Path("step.brim").write_text("p[ij] = A[ji]; q[ik] = A[ij] * x[jk]")
    run(*INPUTS, "-o", "p=x.npy", "-o", "q=a.npy")
    assert_array_equal(np.load("x.npy"), a.T)
    assert_allclose(np.load("a.npy"), a @ x, atol=1e-13)


def test_pipes_carry_the_text_and_an_output(run, program):
    command = [program, "run", "/dev/stdin", *INPUTS, "-o", "y=/dev/stdout", "--device", "cpu"]
    done = subprocess.run(command, input=TEXT.encode(), capture_output=True, check=True)
    assert_allclose(np.load(io.BytesIO(done.stdout)), expected()[0], atol=1e-13)
    run(*INPUTS, "-o", "y=/dev/null", "-o", "z=/dev/null")


def test_an_explanation_runs_only_with_a_file_to_write(run):
    assert "size = " not in run(*INPUTS, "--explain", "-o", "size", "-o", "y").stdout
    assert new_files() == set()
    assert "predicted: " in run(*INPUTS, "--explain", "-o", "y=y.npy").stdout
    assert_allclose(np.load("y.npy"), expected()[0], atol=1e-13)


def test_a_memory_limit_reaches_the_plan(run):
    x = np.linspace(0, 1, 400)
    np.save("x.npy", x)
    Path("step.brim").write_text("p[ij] = exp(x[i] * x[j]); t[] = p[ij] * p[jk] * p[ki]")
    limit = "--memory-limit", "512K"
    assert run("x=x.npy", "--explain").stdout != run("x=x.npy", "--explain", *limit).stdout
    trace = np.trace(np.linalg.matrix_power(np.exp(np.outer(x, x)), 3))
    assert printed(run("x=x.npy", *limit))["t"] == pytest.approx(trace, rel=1e-12)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        "\n" + TEXT.replace(" ", "\t").replace("\n", " \n\n").rstrip(),
    ],
    ids=["windows", "mac", "blanks"],
)
def test_a_file_runs_the_same_however_it_was_saved(run, text):
    clean = run(*INPUTS).stdout
    Path("step.brim").write_bytes(text.encode())
    assert run(*INPUTS).stdout == clean


@pytest.mark.parametrize(
    "content",
    [TEXT.encode("utf-16"), TEXT.encode("utf-16-be"), b"s[] = A[ij]\0 + x[ij]\n"],
    ids=["utf-16", "no-mark", "zero"],
)
def test_a_zero_byte_does_not_end_the_program(run, content):
    Path("step.brim").write_bytes(content)
    assert "step.brim is not UTF-8 text" in run(*INPUTS, status=1).stderr


def test_the_limit_of_a_file(run):
    Path("step.brim").write_text(TEXT.ljust(1 << 24, "#"))
    assert printed(run(*INPUTS))["size"] == pytest.approx(expected()[2])
    Path("step.brim").write_text(TEXT.ljust((1 << 24) + 1, "#"))
    assert "step.brim is over the limit of 16777216 bytes" in run(*INPUTS, status=1).stderr


def test_an_error_names_the_file_and_points_at_the_character(run):
    Path("step.brim").write_text(TEXT.replace("-= 2 *", "-= 2 ?"))
    message = run(*INPUTS, "-o", "y=y.npy", status=1).stderr
    assert message.startswith("brim: step.brim: ")
    assert "line 3" in message
    line, caret = message.splitlines()[-2:]
    assert line.index("?") == caret.index("^")
    assert new_files() == set()


@pytest.mark.parametrize(
    ("arguments", "status", "phrase"),
    [
        (["A=x.npy", "x=x.npy"], 1, "line 2"),
        (["A=a.npy"], 1, "step.brim: "),
        ([*INPUTS, "stray=x.npy"], 1, "stray"),
        ([*INPUTS, "-o", "stray=s.npy"], 1, "stray"),
        (["A=a.npy", "x=absent.npy"], 1, "absent.npy"),
        ([*INPUTS, "-o", "z"], 1, "z is not a scalar"),
        ([*INPUTS, "-o", "z=./y.npy"], 1, "both be written"),
        ([*INPUTS, "-o", "z=x.npy", "-o", "size=./x.npy"], 1, "both be written"),
        ([*INPUTS, "-o", "z=x.npy", "-o", "size=absent/s.npy"], 1, "absent/s.npy"),
        (["a.npy", "x=x.npy"], 2, "NAME=FILE"),
        ([*INPUTS, "-o", "z.npy"], 2, "NAME=FILE"),
        ([*INPUTS, "-o", "z=-"], 2, "/dev/stdout"),
        ([*INPUTS, "--memory-limit", "lots"], 2, "lots"),
    ],
)
def test_a_refusal_changes_no_file(run, arguments, status, phrase):
    before = Path("x.npy").read_bytes()
    assert phrase in run("-o", "y=y.npy", *arguments, status=status).stderr
    assert new_files() == set()
    assert Path("x.npy").read_bytes() == before


def test_a_missing_program(brim):
    assert "file of a program" in brim("run", status=2).stderr
    assert "cannot open absent.brim" in brim("run", "absent.brim", status=1).stderr
    assert "cannot read ." in brim("run", ".", status=1).stderr


def test_an_interrupted_run_leaves_the_old_files(run, program):
    np.save("x.npy", np.ones(3000))
    before = Path("a.npy").read_bytes()
    Path("step.brim").write_text("s[i] = exp(x[i] * x[j] + x[k] * x[l]); t[] = s[i]")
    command = [program, "run", "step.brim", "x=x.npy", "-os=s.npy", "-ot=a.npy", "--explain"]
    with subprocess.Popen(
        [*command, "--device", "cpu"],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as running:
        assert running.stdout.readline()  # the explanation, which comes just before the run
        running.send_signal(signal.SIGINT)
        assert running.wait() == -signal.SIGINT
    assert new_files() == set()
    assert Path("a.npy").read_bytes() == before
