"""`brim einsum` against NumPy."""

import io
import itertools
import os
import pickle
import pty
import re
import resource
import signal
import string
import subprocess
from pathlib import Path

import numpy as np
import pytest

SEED = int(os.environ.get("BRIM_TEST_SEED", "20261225"))
FLOATS = ["f2", "f4", "f8", "c8", "c16"]
INTEGERS = ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]


@pytest.fixture
def random():
    print(f"BRIM_TEST_SEED={SEED}")
    return np.random.default_rng(SEED)


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asarray(array), version)
    return file.getvalue()


def with_header(header, data=b""):
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + data


def shaped(shape):
    return with_header(f"{{'descr': '<f8', 'fortran_order': False, 'shape': {shape}}}", bytes(64))


@pytest.fixture
def einsum(brim):
    """Takes arrays or files' bytes. Returns the result, or the message if `status` is not 0."""

    def run(equation, *inputs, options=(), status=0):
        names = [f"in{i}.npy" for i in range(len(inputs))]
        for name, contents in zip(names, inputs, strict=True):
            Path(name).write_bytes(contents if isinstance(contents, bytes) else npy_bytes(contents))
        Path("out.npy").write_text("old")
        result = brim("einsum", "-o", "out.npy", *options, "--", equation, *names, status=status)
        assert not list(Path().glob(".*"))
        if status == 0:
            return np.load("out.npy")
        assert Path("out.npy").read_text() == "old"
        return result.stderr

    return run


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def random_term(random, extents, broadcast):
    labels = list(random.choice(list(extents), random.integers(4)))
    own = {label: 1 if random.random() < 0.15 else extent for label, extent in extents.items()}
    shape = [own[label] for label in labels]
    if random.random() < 0.4:
        at = random.integers(len(labels) + 1)
        labels.insert(at, "...")
        modes = broadcast[random.integers(3) :]
        shape[at:at] = [1 if random.random() < 0.2 else extent for extent in modes]
    return labels, shape


def random_einsum(random):
    """Mostly valid, but some have a wrong extent or character, which NumPy must refuse too."""
    extents = {label: random.choice([0, 1, 2, 2, 3, 3, 4, 4, 5, 5]) for label in "aZbY"}
    terms = [random_term(random, extents, [2, 3]) for _ in range(random.integers(1, 3))]
    text = ",".join(" ".join(labels) for labels, _ in terms)
    if random.random() < 0.6:
        used = sorted({label for labels, _ in terms for label in labels})
        kept = [label for label in used if random.random() < (0.9 if label == "..." else 0.6)]
        text += "->" + "".join(random.permutation(kept))
    shapes = [shape for _, shape in terms]
    if random.random() < 0.1:
        at = random.integers(len(text) + 1)
        text = text[:at] + random.choice(list("a.->,1 q")) + text[at:]
    elif shapes[0] and random.random() < 0.1:
        shapes[0][0] += 2
    return text, [np.asarray(random.integers(-9, 10, shape), float) for shape in shapes]


def test_the_grammar_is_numpys(einsum, random):
    refused = 0
    for _ in range(300):
        equation, arrays = random_einsum(random)
        print(repr(equation), [array.shape for array in arrays])
        try:
            expected = np.einsum(equation, *arrays)
        except ValueError:
            refused += 1
            assert einsum(equation, *arrays, status=1).startswith("brim: ")
        else:
            assert_same(einsum(equation, *arrays), expected)
    assert 10 < refused < 100


@pytest.mark.parametrize("kind", FLOATS + INTEGERS)
def test_every_numeric_file_is_read(einsum, random, kind):
    if kind in FLOATS:
        values = random.normal(size=(2, 3, 8)).view("c16") * 100
        values = (values if kind[0] == "c" else values.real).astype(kind)
        values.flat[:2] = np.inf, np.finfo(kind).smallest_subnormal
    else:
        low, high = (0, 1) if kind == "b1" else (np.iinfo(kind).min, np.iinfo(kind).max)
        values = random.integers(low, high, (2, 3, 4), dtype=kind, endpoint=True)
        values.flat[:2] = low, high
    expected = values.transpose(2, 0, 1).astype(kind if kind in FLOATS else "f8")
    for version, ends, order in itertools.product([1, 2, 3], "<>", "CF"):
        file = npy_bytes(values.astype(ends + kind, order=order), (version, 0))
        assert_same(einsum("abc->cab", file), expected)


def test_types_are_promoted(einsum, random):
    for left, right in itertools.product([*FLOATS, "i2", "b1"], repeat=2):
        a = random.integers(5, size=(3, 4)).astype(left)
        b = random.integers(5, size=(4, 2)).astype(right)
        kind = np.result_type(*(name if name in FLOATS else "f8" for name in (left, right)))
        assert_same(einsum("ik,kj", a, b), a.astype(kind) @ b.astype(kind))


def test_scalars_empty_arrays_and_rank_64(einsum):
    assert_same(einsum(",", 3.0, 2j), np.array(6j))
    assert_same(einsum("->", 7), np.array(7.0))
    assert_same(einsum("ik,kj", np.ones((2, 0)), np.ones((0, 3))), np.zeros((2, 3)))
    assert_same(einsum("ji", np.ones((0, 5), ">i4")), np.ones((5, 0)))
    deep = np.arange(6.0).reshape(2, *[1] * 62, 3)
    assert_same(einsum("a...b->b...a", deep), deep.swapaxes(0, 63))
    assert "rank 65" in einsum("...,i", deep, np.ones(2), status=1)


@pytest.mark.parametrize(
    "header",
    [
        "{'shape': (2L, 3L), 'fortran_order': False, 'descr': '<f8'}\n",
        '{"descr":"<f8","fortran_order":False,"shape":(2,3,),}',
        "{ 'descr' : '<f8' ,\n 'shape' : ( 2 , 3 ) , 'fortran_order' : False }" + " " * 999,
    ],
)
def test_headers_from_other_writers(einsum, header):
    values = np.arange(6.0).reshape(2, 3)
    assert_same(einsum("ij->ji", with_header(header, values.tobytes() + b"more")), values.T)


BAD_FILES = {
    "pickled Python objects": npy_bytes(np.array([{}, 1])),
    "is a pickle": pickle.dumps(np.ones(2)),
    "structured": npy_bytes(np.zeros(2, "f8,i4")),
    "'<U3'": npy_bytes(["abc"]),
    "'<M8[s]'": npy_bytes(np.zeros(2, "M8[s]")),
    "long double": shaped((2,)).replace(b"'<f8', ", b"'<f16',"),
    "zip archive": b"PK\x03\x04" + bytes(99),
    "not a .npy file": b"1,2,3\n",
    "is empty": b"",
    "version 4.0": npy_bytes(1.0).replace(b"NUMPY\x01", b"NUMPY\x04"),
    "needs 80 bytes of data, but it has 64": shaped((10,)),
    "size overflows": shaped((2**40, 2**40)),
    "extent that overflows": shaped((2**70,)),
    "expected an extent": shaped((-1,)),
    "limit of 64": shaped((1,) * 65),
    "over the limit of 1048576": b"\x93NUMPY\2\0" + (2**21).to_bytes(4, "little") + b" " * 2**21,
    "no 'shape'": with_header("{'descr': '<f8', 'fortran_order': False}", bytes(8)),
}


@pytest.mark.parametrize("phrase", BAD_FILES)
def test_a_bad_file_is_named_with_its_fault(einsum, phrase):
    message = einsum("i,i", np.ones(2), BAD_FILES[phrase], status=1)
    assert "in1.npy" in message
    assert phrase in message


def test_a_file_cut_anywhere_is_refused(einsum):
    whole = npy_bytes(np.ones(2), (2, 0))
    for length in [*range(1, 14), *range(14, len(whole), 9), len(whole) - 1]:
        assert "truncated" in einsum("i", whole[:length], status=1)


def test_messages_name_the_operand_and_the_character(einsum):
    message = einsum("ik,kj", np.ones((2, 37)), np.ones((41, 2)), status=1)
    assert "label 'k' has extent 37 in input 0 but 41 in input 1" in message
    assert "input 1 is in1.npy, of shape (41, 2)" in message
    assert "  i;j\n   ^" in einsum("i;j", np.ones(2), status=1)
    assert "tpu" in einsum("i", np.ones(2), options=["--device", "tpu"], status=1)
    huge = shaped((2**40, 0))
    assert "overflows" in einsum("ik,jk", huge, huge, status=1)


@pytest.mark.parametrize("device", ["cpu", "sim", "cuda"])
def test_the_device_is_obeyed_and_explained(brim, random, device):
    if device == "cuda" and not Path("/dev/nvidiactl").exists():
        pytest.skip("this machine has no NVIDIA GPU")
    v, t = random.normal(size=(5, 6, 7, 8)), random.normal(size=(3, 4, 7, 8))
    np.save("v.npy", v)
    np.save("t.npy", t)
    equation = "abcd,ijcd->ijab"
    result = brim("einsum", equation, "v.npy", "t.npy", "-o", "r", "--device", device, "--explain")
    assert f"device: {device}" in result.stdout
    assert "strategy: " in result.stdout
    np.testing.assert_allclose(np.load("r"), np.einsum(equation, v, t), atol=1e-12)


def test_the_output_may_replace_an_input_through_a_link(brim):
    values = np.arange(9.0).reshape(3, 3)
    np.save("a.npy", values)
    Path("a.npy").chmod(0o640)
    Path("link.npy").symlink_to("a.npy")
    brim("einsum", "ij,jk", "a.npy", "a.npy", "-o", "link.npy")
    assert_same(np.load("a.npy"), values @ values)
    assert Path("link.npy").is_symlink()
    assert Path("a.npy").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(("action", "status"), [(signal.SIG_IGN, 1), (None, -signal.SIGXFSZ)])
def test_a_failed_write_leaves_nothing(brim, action, status):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        signal.signal(signal.SIGXFSZ, action or signal.SIG_DFL)

    np.save("a.npy", np.ones(100))
    brim("einsum", "i,j", "a.npy", "a.npy", "-o", "out", status=status, preexec_fn=limit_file_size)
    assert os.listdir() == ["a.npy"]


def test_bad_paths_and_arguments(brim):
    np.save("a.npy", np.ones(2))
    os.mkfifo("pipe")
    for source, target, phrase in [
        ("absent.npy", "out", "absent.npy: No such file"),
        ("pipe", "out", "not a regular file"),
        ("a.npy", ".", "Is a directory"),
        ("a.npy", "absent/out", "absent/out: No such file"),
    ]:
        assert phrase in brim("einsum", "i", source, "-o", target, status=1).stderr
    assert "-o" in brim("einsum", "i", "a.npy", status=2).stderr
    assert "--fast" in brim("einsum", "i", "a.npy", "-o", "out", "--fast", status=2).stderr
    assert sorted(os.listdir()) == ["a.npy", "pipe"]


@pytest.mark.parametrize("limit", [(), ("--memory-limit", "1k")])
def test_many_files(einsum, random, limit):
    equation = "ab,bcd,...de,ef,fa->c...a"
    shapes = [(12, 9), (9, 8, 10), (3, 10, 6), (6, 7), (7, 12)]
    arrays = [random.integers(-3, 4, shape).astype("f8") for shape in shapes]
    assert_same(einsum(equation, *arrays, options=limit), np.einsum(equation, *arrays))


def test_a_shells_habits_are_met_with_advice(brim):
    np.save("a.npy", np.ones((2, 2)))
    assert "in quotes" in brim("einsum", "ij-", "a.npy", "-o", "b.npy", status=2).stderr
    assert "needs a file" in brim("einsum", "ij", "a.npy", "-o", "-", status=2).stderr


def test_a_plan_is_explained_without_an_output(brim):
    np.save("a.npy", np.ones((32, 32)))
    arguments = ["einsum", "ij,jk,kl", *["a.npy"] * 3, "--explain", "--device", "cpu"]
    text = brim(*arguments, "--memory-limit", "3K").stdout
    assert f"flops: {4 * 32**3}\npeak memory: 2048 bytes\nslices: 4\n" in text
    assert text.count("\nstep ") == 2
    for size in ["", "0", "-1", "4X", "4GG", "nan", "1e3", "0x10", "9" * 30]:
        assert "needs a size" in brim(*arguments, "--memory-limit", size, status=2).stderr


def test_the_precision_reaches_the_plan(brim):
    np.save("a.npy", np.full(2, 2.0**100, np.float32))
    np.save("b.npy", np.array([2.0**100, -(2.0**100)], np.float32))
    arguments = ["einsum", "i,i", "a.npy", "b.npy", "-o", "out.npy", "--precision"]
    brim(*arguments, "f64", "--device", "cpu")
    assert np.load("out.npy") == 0
    np.save("a.npy", np.ones((2048, 2048), np.float32))
    square = ["einsum", "ik,kj", "a.npy", "a.npy", "--explain", "--device", "sim", "--precision"]
    assert "split-f32" in brim(*square, "split").stdout
    assert "split-f32" not in brim(*square, "default").stdout
    assert "must be default, f64, tf32 or split" in brim(*arguments, "half", status=2).stderr


def test_a_longer_search_finds_cheaper_orders(brim, random):
    np.save("a.npy", np.ones((2,) * 4))
    flops = {"1": 0, "100": 0}
    for _ in range(20):
        terms = random.permutation(list(2 * string.ascii_letters)).reshape(26, 4)
        arguments = ["einsum", ",".join(map("".join, terms)), *["a.npy"] * 26, "--explain"]
        for effort in flops:
            printed = brim(*arguments, "--device", "cpu", "--search-effort", effort).stdout
            flops[effort] += float(re.search(r"flops: (.*)", printed)[1])
    assert flops["100"] < flops["1"]
    assert "from 1 to 10000" in brim(*arguments, "--search-effort", "0", status=2).stderr


def test_files_larger_than_the_limit_stream_through_a_gpu(brim, random):
    a, b = (random.integers(-3, 4, shape).astype("f8") for shape in [(700, 900), (900, 3)])
    np.save("a.npy", np.asfortranarray(a))
    np.save("b.npy", b)
    arguments = ["einsum", "ik,kj", "a.npy", "b.npy", "--device", "sim", "--explain"]
    planned = brim(*arguments, "--memory-limit", "2M").stdout
    done = brim(*arguments, "--memory-limit", "2M", "-o", "out.npy")
    assert_same(np.load("out.npy"), a @ b)
    assert (done.stdout, done.stderr) == (planned, "")
    lines = dict(line.split(": ", 1) for line in planned.splitlines())
    assert int(lines["tiles"]) >= 4
    assert 0 < int(lines["peak memory"].split()[0]) <= 2 << 20

    message = brim(*arguments[:-1], "--memory-limit", "9", "-o", "no.npy", status=1).stderr
    assert "leaves 9 bytes on sim:0" in message
    assert sorted(os.listdir()) == ["a.npy", "b.npy", "out.npy"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["ij,jk", "a.npy", "a.npy", "--device", "sim", "--memory-limit", "64K"],
        ["ij,jk,kl,lm,im,jl->", *["a.npy"] * 6, "--device", "cpu", "--memory-limit", "1M"],
    ],
)
@pytest.mark.usefixtures("brim")
def test_a_terminal_shows_progress_and_ctrl_c_leaves_the_old_output(program, arguments):
    np.save("a.npy", np.ones((2048, 2048)))
    Path("out.npy").write_text("old")
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [program, "einsum", *arguments, "-o", "out.npy"],
        stderr=terminal,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(terminal)
        shown = b""
        while b"%" not in shown:
            shown += os.read(screen, 99)
        process.send_signal(signal.SIGINT)
    os.close(screen)
    assert process.returncode == -signal.SIGINT
    assert Path("out.npy").read_text() == "old"
    assert sorted(os.listdir()) == ["a.npy", "out.npy"]
