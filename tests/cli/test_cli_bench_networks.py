"""`brim bench` on equations of three inputs or more."""

import os
import string
from pathlib import Path

import pytest
from conftest import preload, rows_of

SIZES = {"f16": 2, "bf16": 2, "f32": 4, "f64": 8, "c64": 8, "c128": 16}
LETTERS = string.ascii_letters[:17]
SHAPES = {
    "elements": "eijk,ai,bj,ck->eabc\ta=4,b=3,c=5,e=20,i=3,j=2,k=4",
    "scalar": "ijab,iajb,ijab->\ta=30,b=31,i=9,j=10",
    "weighted": "gp,g,gq->pq\tg=40,p=5,q=6",
    "diagonals": "iij,,jkk,lm->li\ti=5,j=4,k=3,l=2,m=7",
    "outer": "A,z,b->bAz\tA=3,b=1,z=5",
    # Its sums would overflow f16 with inputs of size 1.
    "longest": ",".join(LETTERS[i : i + 2] for i in range(16))
    + "->aq\t"
    + ",".join(f"{label}={2 if label in 'aq' else 30}" for label in LETTERS),
}


def table_of(cases):
    return "name\tdtype\tequation\textents\n" + "".join(f"{a}\t{b}\n" for a, b in cases.items())


@pytest.fixture
def bench(brim):
    def run(cases, *options, device="cpu", **expectations):
        Path("cases.tsv").write_text(table_of(cases))
        Path("peers.tsv").write_text("name\tfloor_us\n" + "".join(f"{name}\t1\n" for name in cases))
        command = ["bench", "cases.tsv", "--peers", "peers.tsv", "--device", device, "--runs", "1"]
        return brim(*command, *options, **expectations)

    return run


def spoiled(before="", after=""):
    """An environment in which C statements come before and after each run of a plan."""
    source = f"""
    #include <brim.h>
    #include <dlfcn.h>
    #include <math.h>
    #include <stdlib.h>
    #include <string.h>

    brim_status brim_plan_run(brim_plan *plan, const brim_data *inputs, brim_data output,
                              const brim_run_options *options) {{
        __typeof__(brim_plan_run) *run = dlsym(RTLD_NEXT, "brim_plan_run");
        {before};
        brim_status status = run(plan, inputs, output, options);
        {after};
        return status;
    }}
    """
    return os.environ | preload(Path.cwd(), source)


@pytest.mark.parametrize("dtype", SIZES)
def test_networks_of_every_shape_pass_and_are_listed(bench, dtype):
    cases = {name: f"{dtype}\t{shape}" for name, shape in SHAPES.items()}
    assert [row["name"] for row in rows_of(bench(cases).stdout)] == list(cases)
    assert bench(cases, "--list").stdout == table_of(cases)


@pytest.mark.parametrize(("strategy", "shown"), [("fused", "fused"), ("unfused", "pairwise")])
def test_flops_are_the_cheapest_orders_whatever_the_strategy(bench, strategy, shown):
    cases = {"x": "f64\teijk,ai,bj,ck->eabc\ta=8,b=7,c=9,e=500,i=6,j=6,k=6"}
    output = bench(cases, "--strategy", strategy).stdout
    (row,) = rows_of(output)
    assert list(row)[-3:] == ["floor_share", "vs_best_peer", "first_ms"]
    assert row["strategy"] == shown
    assert float(row["first_ms"]) > 0
    flops = 2 * 500 * 6 * (6 * 6 * 7 + 6 * 7 * 8 + 7 * 8 * 9)
    size = 8 * (500 * (6**3 + 7 * 8 * 9) + 6 * (7 + 8 + 9))
    for column, amount in {"gflops": flops, "gbytes_s": size}.items():
        rate = amount / 1e3 / float(row["time_us"])
        assert float(row[column]) == pytest.approx(rate, rel=0.005, abs=0.06)


def test_the_simulator_runs_a_network(bench):
    cases = {dtype: f"{dtype}\t{SHAPES['weighted']}" for dtype in ("bf16", "f64")}
    assert len(rows_of(bench(cases, device="sim").stdout)) == 2


def test_a_dropped_term_fails_in_every_type(bench):
    env = spoiled(before='memset(inputs[1].pointer, 0, atoi(getenv("SIZE")))')
    for dtype, size in SIZES.items():
        cases = {name: f"{dtype}\t{SHAPES[name]}" for name in ("weighted", "elements")}
        if size > 2:
            cases["scalar"] = f"{dtype}\tij,ij,ij->\ti=30,j=40"
        result = bench(cases, status=1, env=env | {"SIZE": str(size)})
        assert result.stderr.count(" is wrong: element") == len(cases)


@pytest.mark.parametrize(
    ("dtype", "damage"),
    [
        ("f64", "((double *)output.pointer)[74999] *= 1 + 1e-11"),
        ("f32", "((float *)output.pointer)[74999] *= 1.001"),
        ("bf16", "((short *)output.pointer)[74999] ^= 0x40"),
        ("f64", "((double *)output.pointer)[12345] = NAN"),
    ],
)
def test_a_wrong_element_fails(bench, dtype, damage):
    cases = {"x": f"{dtype}\tik,kl,lj->ij\ti=300,j=250,k=7,l=9"}
    result = bench(cases, status=1, env=spoiled(after=damage))
    assert "x is wrong" in result.stderr
    assert rows_of(result.stdout) == []
