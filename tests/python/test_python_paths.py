"""contract_path, given cuts and ranges of slices, against NumPy and costs that are counted here."""

import math
import os
import random
import re
import runpy
import shutil
import subprocess
import sys
from collections import Counter
from itertools import chain, pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import brim

ROOT = Path(__file__).parents[2]
FAMILIES = SimpleNamespace(**runpy.run_path(str(ROOT / "bench" / "network_families.py")))


def draw_of(rng):
    return random.Random(int(rng.integers(1 << 30)))


def sublists(network, make):
    terms = [(make([network.extents[label] for label in term]), term) for term in network.inputs]
    return [*chain(*terms), network.output]


def walk(network, path, slices):
    """The multiply-adds if every step ran in every slice, and the largest result in a slice."""
    terms = [set(term) for term in network.inputs]
    uses, total, largest = Counter(chain(network.output, *terms)), 0, 0
    widths = [math.ceil(each / slices.get(i, 1)) for i, each in enumerate(network.extents)]
    for i, j in path:
        assert i < j
        taken = [terms.pop(j), terms.pop(i)]
        uses.subtract(chain(*taken))
        total += math.prod(widths[label] for label in taken[0] | taken[1])
        terms.append({label for label in chain(*taken) if uses[label]})
        uses.update(terms[-1])
        largest = max(largest, math.prod(widths[label] for label in terms[-1]))
    assert len(terms) == 1
    return total * math.prod(slices.values()), largest


def by_numpy(arguments, path):
    terms = list(zip(arguments[:-1:2], arguments[1::2], strict=True))
    for i, j in path:
        (b, of_b), (a, of_a) = terms.pop(j), terms.pop(i)
        needed = set(chain(arguments[-1], *(labels for _, labels in terms)))
        both = list(dict.fromkeys(of_a + of_b))
        kept = [label for label in both if label in needed] if terms else arguments[-1]
        small = [[both.index(label) for label in each] for each in (of_a, of_b, kept)]
        terms.append((np.einsum(a, small[0], b, small[1], small[2]), kept))
    return terms[0][0]


def explained(plan, key):
    return float(re.search(rf"^{key}: (\S+)", plan.explain(), re.MULTILINE)[1])


def test_a_path_needs_only_shapes_and_types():
    shapes = [(100, 200), (200, 300), (300, 2)]
    stand_ins = [SimpleNamespace(shape=shape, dtype="complex64") for shape in shapes]
    path, info = brim.contract_path("ij,jk,kl", *stand_ins)
    assert (path, info.cuts, info.slice_count) == ([(1, 2), (0, 1)], {}, 1)
    assert (info.multiply_adds, info.flops, info.peak_memory) == (160_000, 1_280_000, 3200)
    assert brim.contract_path("ij,jk,kl", *shapes, shapes=True)[1].flops == 320_000
    given = brim.contract_path("ij,jk,kl", *stand_ins, optimize=[(0, 1), (0, 1)])[1]
    assert given.multiply_adds == 6_060_000
    assert brim.contract_path("ij->", np.ones((2, 3)))[0] == [(0,)]
    assert brim.contract_path("ij,jk", np.ones((2, 3)), np.ones((3, 4)))[0] == [(0, 1)]
    path, info = brim.contract_path("ij,jk,kl", (2, 0), (0, 3), (3, 4), shapes=True)
    assert (len(path), info.flops) == (2, 0)


def test_a_path_for_a_gpu_needs_no_gpu():
    arguments = ("ij,jk,kl", (100, 200), (200, 300), (300, 2))
    assert brim.contract_path(*arguments, shapes=True, device="cuda:63")[0] == [(1, 2), (0, 1)]
    with pytest.raises(ValueError, match="abacus"):
        brim.contract_path(*arguments, shapes=True, device="abacus")


def test_a_network_that_no_plan_could_run_has_a_path():
    keywords = dict(shapes=True, dtype="float16", memory_limit=64, optimize=[(0, 1), (0, 1)])
    _, info = brim.contract_path("ij,jk,ki->", *((1 << 28, 1 << 28),) * 3, **keywords)
    assert info.slice_count > 2**40
    assert info.peak_memory <= 64
    assert info.multiply_adds >= 2**84


@pytest.mark.parametrize("family", ["lattice", "regular", "circuit", "hypergraph"])
def test_a_found_path_runs_as_it_says(rng, family):
    draw = draw_of(rng)
    network = {
        "lattice": lambda: FAMILIES.lattice((6, 7), (2, 3, 4), draw),
        "regular": lambda: FAMILIES.regular(50, 3, (3, 4), draw),
        "circuit": lambda: FAMILIES.circuit(4, 4, 12, False, draw),
        "hypergraph": lambda: FAMILIES.hypergraph(24, 48, 3, draw),
    }[family]()
    network = network._replace(output=[network.inputs[0][0], network.inputs[-1][0]])
    network.output[:] = dict.fromkeys(network.output)
    arguments = sublists(network, rng.random)
    operands = arguments[:-1:2]
    path, whole = brim.contract_path(*arguments, search_effort=1000)
    assert whole.multiply_adds <= walk(network, path, {})[0] * 2
    expected = by_numpy(arguments, path)
    keywords = dict(memory_limit=max(whole.peak_memory // 2, 8192), search_effort=300)
    path, info = brim.contract_path(*arguments, **keywords)
    assert 8 * walk(network, path, info.cuts)[1] <= info.peak_memory <= keywords["memory_limit"]
    for plan in (
        brim.plan(*arguments, **keywords),
        brim.plan(*arguments, optimize=info),
        brim.plan(*arguments, optimize=path, cuts=info.cuts, **keywords),
    ):
        assert plan.slice_count == info.slice_count
        assert_allclose(plan(*operands), expected)
    assert explained(plan, "flops") == pytest.approx(info.flops, rel=1e-5)
    assert_allclose(brim.einsum(*arguments, optimize=path), expected)


def test_a_lattice_gets_a_sweep_and_cuts_that_suit_it(rng):
    """A sweep of 20 x 20 holds 21 bonds at most, and takes 2^22 multiply-adds for each site."""
    network = FAMILIES.lattice((20, 20), (2,), draw_of(rng))
    arguments = sublists(network, tuple)
    path, whole = brim.contract_path(*arguments, shapes=True, search_effort=10)
    assert walk(network, path, {})[0] == whole.multiply_adds < 400 * 2**22
    keywords = dict(shapes=True, memory_limit=whole.peak_memory // 8)
    _, afterwards = brim.contract_path(*arguments, optimize=path, **keywords)
    _, together = brim.contract_path(*arguments, search_effort=5, **keywords)
    assert together.multiply_adds < afterwards.multiply_adds / 2


def test_the_thread_count_does_not_change_the_path():
    source = f"""if True:
        import brim, itertools, random, runpy
        make = runpy.run_path({str(ROOT / "bench" / "network_families.py")!r})["regular"]
        terms = [([2] * 3, term) for term in make(160, 3, (2,), random.Random(5)).inputs]
        for limit in (None, "32M"):
            print(*brim.contract_path(*itertools.chain(*terms), [], shapes=True,
                                      memory_limit=limit, search_effort=4))
    """
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", source], env=os.environ | {"BRIM_NUM_THREADS": threads}
        )
        for threads in ("1", "5")
    }
    assert len(printed) == 1


def test_what_no_cut_touches_is_done_once(rng):
    """Only the middle two of five products have k."""
    a = [rng.random((80, 80)) for _ in range(6)]
    chained = [(0, 1), (0, 4), (0, 3), (0, 2), (0, 1)]
    for parts in (4, 80):  # the second is a long sum, which goes in groups
        plan = brim.plan("ai,ij,jk,kl,lm,mn", *a, optimize=chained, cuts={"k": parts})
        assert explained(plan, "flops") == 5 * 2 * 80**3
        assert_allclose(plan(*a), np.linalg.multi_dot(a))
        assert_allclose(plan(*a, slices=range(3)) + plan(*a, slices=range(3, parts)), plan(*a))


def test_a_run_is_resumed_range_by_range(rng):
    a = [rng.random((7, 7)) for _ in range(4)]
    plan = brim.plan("ij,jk,kl,lm", *a, cuts={"k": 4, "i": 3})
    ends = [0, *sorted(rng.integers(13, size=4)), plan.slice_count]
    out = np.zeros((7, 7))
    for first, end in pairwise(ends):
        plan(*a, out=out, beta=1, slices=range(first, end))
    assert_allclose(out, np.linalg.multi_dot(a))
    first = np.zeros((7, 7))
    first[:3] = (a[0] @ a[1])[:3, :2] @ (a[2] @ a[3])[:2]
    assert_allclose(plan(*a, slices=range(1)), first)


def test_bad_cuts_and_ranges_are_refused(rng):
    a = [rng.random((10, 10)) for _ in range(3)]
    for cuts, error, words in [
        ({"z": 2}, ValueError, "'z', but no operand"),
        ({"j": 11}, ValueError, "extent 10"),
        ({"j": 6}, ValueError, "only the last may be short"),
        ({"j": 0}, ValueError, "positive"),
        ({"jk": 2}, TypeError, "no label"),
        (["j"], TypeError, "must map"),
    ]:
        with pytest.raises(error, match=words):
            brim.plan("ij,jk,kl", *a, cuts=cuts)
    plan = brim.plan("ij,jk,kl", *a, memory_limit=400)
    for slices in (range(plan.slice_count + 1), range(-1, 1), range(1, -1, -1)):
        with pytest.raises(ValueError, match="must be a part"):
            plan(*a, slices=slices)
    with pytest.raises(ValueError, match="make a plan for their types"):
        plan(*(each.astype(complex) for each in a), slices=range(1))
    plan = brim.plan("ij,jk,kl", *a, cuts={"j": 2})
    with pytest.raises(TypeError, match="Brim itself"):
        plan(*(each.astype(int) for each in a), slices=range(1))


def test_what_numpy_computes_takes_a_path_too():
    a = np.arange(4).reshape(2, 2)
    path, info = brim.contract_path("ij,jk,kl", a, a, a)
    for optimize in (path, info):
        assert (brim.einsum("ij,jk,kl", a, a, a, optimize=optimize) == a @ a @ a).all()


def test_opt_einsum_takes_the_search(rng):
    opt_einsum = pytest.importorskip("opt_einsum")
    equation, shapes = pytest.importorskip("opt_einsum.testing").rand_equation(
        14, 3, seed=1, n_out=2, d_max=4
    )
    operands = [rng.random(shape) for shape in shapes]
    expected = opt_einsum.contract(equation, *operands)
    assert_allclose(opt_einsum.contract(equation, *operands, optimize=brim.optimizer()), expected)
    path = brim.contract_path(equation, *operands)[0]
    assert_allclose(opt_einsum.contract(equation, *operands, optimize=path), expected)
    with pytest.raises(ValueError, match="slicing"):
        opt_einsum.contract(equation, *operands, optimize=brim.optimizer(), memory_limit=10)


def test_quimb_takes_the_search_with_its_cuts(monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    qtn = pytest.importorskip("quimb.tensor")
    lattice = qtn.TN2D_rand(5, 5, 4, seed=1)
    expected = lattice.contract(optimize="greedy")
    assert_allclose(lattice.contract(optimize=brim.optimizer()), expected)
    limited = brim.optimizer(memory_limit="32K")
    tree = lattice.contraction_tree(optimize=limited)
    assert tree.nslices > 1
    assert 8 * tree.max_size() <= 32 << 10
    assert_allclose(lattice.contract(optimize=limited), expected)


@pytest.mark.parametrize(("qubits", "limit"), [(9, "1G"), (17, "16K")])
def test_a_circuit_matches_its_state_vector(qubits, limit):
    command = [sys.executable, ROOT / "examples" / "circuit.py", f"--qubits={qubits}"]
    done = subprocess.run(
        [*command, f"--memory-limit={limit}", "--device=cpu"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "a state vector gives" in done.stdout


def test_mpi_ranks_share_the_slices(tmp_path):
    if not (shutil.which("mpicc") and shutil.which("mpiexec")):
        pytest.skip("MPI is not installed")
    if "LD_PRELOAD" in os.environ:
        pytest.skip("MPI is not built with the sanitizer")
    library = Path(os.environ["BRIM_BUILD"]).resolve() / "lib"
    flags = [f"-I{ROOT}/include", f"-L{library}", f"-Wl,-rpath,{library}", "-lbrim", "-lm"]
    source = ROOT / "examples" / "slices_mpi.c"
    subprocess.run(["mpicc", source, *flags, "-o", tmp_path / "main"], check=True)
    # Open MPI would refuse to run as root, or on fewer cores than ranks.
    allowed = ["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"]
    allowed.append("OMPI_MCA_rmaps_base_oversubscribe")
    settings = os.environ | dict.fromkeys(allowed, "1") | {"BRIM_DEVICE": "cpu"}
    command = ["mpiexec", "-n", "3", tmp_path / "main"]
    printed = subprocess.check_output(command, env=settings, text=True)
    assert int(re.search(r"3 ranks ran (\d+) slices: 5.306047752e\+16", printed)[1]) >= 3
