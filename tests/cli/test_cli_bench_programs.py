"""`brim bench` on tables of programs."""

import os
import re
from pathlib import Path

import pytest
from conftest import ROOT, preload, rows_of

HEADER = "name\tdtype\tfile\textents\toutputs\tvarying\tranges\n"
ROW = "step\tf64\tprograms/step.brim\ti=300,j=250,k2=7\ty,size\tx\t\n"
TEXT = "y[i,k2] = A[i,j] * x[j,k2]\nsize[] = y[ik] * y[ik]\nunused[] = absent[z]\n"

# Stands between the command and Brim. It prints what each run is given, or spoils one.
WATCHER = r"""
#include <brim.h>
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

brim_status brim_program_run(brim_program *program, int input_count,
                             const brim_named_tensor *inputs, int output_count,
                             const brim_named_tensor *outputs, const brim_run_options *options) {
    __typeof__(brim_program_run) *run = dlsym(RTLD_NEXT, "brim_program_run");
    static const brim_named_tensor *first_inputs;
    static int number = -1; /* the reference is run 0 */
    if (++number == 1)
        first_inputs = inputs;
    for (int i = 0; i < input_count; i++) {
        const double *x = inputs[i].tensor.data.pointer;
        double low = INFINITY, high = -INFINITY;
        for (int at = 0; at < inputs[i].tensor.layout.extents[0]; at++)
            low = fmin(low, x[at]), high = fmax(high, x[at]);
        fprintf(stderr, "given %s %p %.1f %.1f\n", inputs[i].name, (void *)x, low, high);
    }
    if (getenv("STALE") && number > atoi(getenv("STALE")))
        inputs = first_inputs;
    brim_status status = run(program, input_count, inputs, output_count, outputs, options);
    if (getenv("SPOIL") && number > atoi(getenv("SPOIL")))
        ((double *)outputs[0].tensor.data.pointer)[2099] += 1e-5;
    return status;
}
"""


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    return preload(tmp_path_factory.mktemp("watcher"), WATCHER)


@pytest.fixture
def bench(brim):
    def run(*options, table=HEADER + ROW, text=TEXT, **expectations):
        Path("set/programs").mkdir(parents=True, exist_ok=True)
        Path("set/programs/step.brim").write_bytes(text.encode())
        Path("set/cases.tsv").write_bytes(table.encode())
        return brim("bench", "set/cases.tsv", "--device", "cpu", *options, **expectations)

    return run


def given(result):
    return re.findall(r"^given (\S+) (\S+) (\S+) (\S+)$", result.stderr, re.MULTILINE)


def test_the_columns_follow_from_the_time_and_the_explanation(bench):
    Path("peers.tsv").write_text("name\tslow_us\tfast_us\tabsent_us\nstep\t9e5\t4e5\t-\n")
    output = bench("--peers", "peers.tsv", "--explain").stdout
    assert output.startswith("name\tstrategy\ttime_us\tgflops\tgbytes_s\t")
    (row,) = rows_of(output)
    flops = float(re.search(r"^#   flops: (\S+)", output, re.MULTILINE)[1])
    assert flops >= 2 * 300 * 250 * 7
    for column, amount in {
        "gflops": flops / 1e3,
        "gbytes_s": 8 * (300 * 250 + 250 * 7 + 300 * 7 + 1) / 1e3,
        "vs_best_peer": 4e5,
    }.items():
        expected = amount / float(row["time_us"])
        assert float(row[column]) == pytest.approx(expected, rel=0.02, abs=0.06)
    predicted = float(re.search(r"^#   predicted: (\S+)", output, re.MULTILINE)[1])
    assert float(row["predicted_us"]) == pytest.approx(predicted, abs=0.06)
    assert {"plan_ms", "first_ms"} < set(row)
    Path("peers.tsv").write_text("name\tslow_us\nother\t1\n")
    assert "no row for the case step" in bench("--peers", "peers.tsv", status=1).stderr


def test_only_varying_inputs_are_passed_and_their_arrays_take_turns(bench, watched):
    _, *runs = given(bench("--runs", "2", env=os.environ | watched))
    assert {name for name, *_ in runs} == {"x"}
    first, second, *_ = addresses = [address for _, address, *_ in runs]
    assert first != second
    assert addresses == [first, second] * 7


@pytest.mark.parametrize("fault", ["SPOIL", "STALE"])
@pytest.mark.parametrize("after_run", ["0", "5"])
def test_a_wrong_result_fails(bench, watched, fault, after_run):
    result = bench(status=1, env=os.environ | watched | {fault: after_run})
    assert "step is wrong" in result.stderr
    assert rows_of(result.stdout) == []


ANY, POSITIVE, NEGATIVE = ("-1.0", "1.0"), ("0.5", "1.5"), ("-1.5", "-0.5")


@pytest.mark.parametrize(
    ("text", "ranges", "expected"),
    [
        ("r[i] = a[i] / (b[i] + b[i] - c[i])", "", [ANY, POSITIVE, NEGATIVE]),
        ("r[i] = -a[i] / b[i] * c[i] # / c[i]", "", [ANY, POSITIVE, ANY]),
        ("r[i] = a[i] - log(1e-3 - 2 * (b[i]\n - c[i]))", "", [ANY, NEGATIVE, POSITIVE]),
        ("r[i] = sqrt(-a[i] * b[i]) - c[i]", "", [NEGATIVE, POSITIVE, ANY]),
        ("\ufeffd[i] = a[i]\r\nd[i] -= b[i]; r[i] = c[i] / d[i]", "", [POSITIVE, NEGATIVE, ANY]),
        ("r[i] = a[i] / (\u03b5'\xa0[i] -\u2009\u03b5[i])", "", [ANY, POSITIVE, NEGATIVE]),
        ("n[] = a[i] * a[i] + b[i]\nr[i] = c[i] / sqrt(n[])", "", [ANY, POSITIVE, ANY]),
        (
            "r[i] = a[i] / (b[i] - c[i])",
            "a = 2 : 3,c=-2:-2",
            [("2.0", "3.0"), POSITIVE, ("-2.0",) * 2],
        ),
    ],
)
def test_inputs_are_drawn_to_keep_divisors_from_zero(bench, watched, text, ranges, expected):
    table = HEADER + f"x\tf64\tprograms/step.brim\ti=999\t\tall\t{ranges}\n"
    result = bench(table=table, text=text, env=os.environ | watched)
    assert [(low, high) for _, _, low, high in given(result)[:3]] == expected


def test_a_result_that_is_not_finite_asks_for_ranges(bench):
    table, text = (
        HEADER + "x\tf32\tprograms/step.brim\ti=99",
        "p[i] = a[i] * b[i]; r[i] = log(p[i])",
    )
    assert '"ranges"' in bench(table=table, text=text, status=1).stderr
    assert rows_of(bench(table=table + "\t\t\ta=1:2,b=1:2", text=text).stdout)


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "c64", "c128"])
def test_each_type(bench, dtype):
    table = HEADER + ROW.replace("f64", dtype).replace("i=300,j=250", "i=30,j=25")
    assert len(rows_of(bench("--runs", "1", table=table).stdout)) == 1


def test_the_simulator_with_operands_on_either_side(bench):
    table = HEADER + ROW.replace("i=300,j=250", "i=3,j=5")
    options = "--device", "sim", "--runs", "1", "--explain"
    outputs = [bench(*options, *more, table=table).stdout for more in ([], ["--on-host"])]
    assert [len(rows_of(output)) for output in outputs] == [1, 1]
    assert len({tuple(re.findall(r"^#   .*", output, re.MULTILINE)) for output in outputs}) == 2


def test_a_table_is_listed_as_it_reads(bench):
    assert bench("--list").stdout == HEADER + ROW
    rows = [line.split("\t")[:-1] for line in (HEADER + ROW).splitlines()]
    saved = "\ufeff" + "".join("\t".join(f'"{c}"' for c in row[::-1]) + "\r\n" for row in rows)
    assert bench("--list", table=saved).stdout == HEADER + ROW
    contractions = "name\tdtype\tequation\textents\tfile\nx\tf64\ti->i\ti=2\tnotes.txt\n"
    assert "i->i" in bench("--list", table=contractions).stdout
    assert '"file", for programs' in bench(table="name\tdtype\textents\n", status=1).stderr


@pytest.mark.parametrize(
    ("old", "new", "phrase"),
    [
        ("programs/step.brim", "", "line 2: the row names no file"),
        ("step.brim", "absent.brim", "set/programs/absent.brim"),
        ("i=300", "i=0", 'line 2: "i=0"'),
        ("i=300", "i=3,i=4", '"i" twice'),
        ("i=300,", "", "no extent for the label i of A"),
        ("i=300,j=250", "i=9999999999,j=9999999999", "brim: "),
        ("y,size", "y,other", "other"),
        ("\tx\t", "\tw\t", '"w", which is not an input'),
        ("\tx\t", "\tx\tw=0:1", '"w", which is not an input'),
        ("\tx\t", "\tx\tx=1:0", 'line 2: "x=1:0"'),
        ("\tx\t", "\tx\tx=0,5:1", 'line 2: "x=0"'),
    ],
)
def test_a_bad_row_is_explained(bench, old, new, phrase):
    assert phrase in bench(table=HEADER + ROW.replace(old, new), status=1).stderr


def test_a_bad_program_is_named_and_the_others_run(bench):
    result = bench(table=HEADER + "bad\tf64\tcases.tsv\ti=2\n" + ROW, status=1)
    assert "set/cases.tsv: " in result.stderr
    assert [row["name"] for row in rows_of(result.stdout)] == ["step"]


def test_the_projects_programs_run_at_a_small_size(brim):
    table = (ROOT / "bench/programs.tsv").read_text()
    table = re.sub(r"\S+\.brim", lambda file: f"{ROOT}/bench/{file[0]}", table)
    Path("small.tsv").write_text(
        re.sub(r"=(\d+)(?=[,\t])", lambda n: f"={int(n[1]) % 7 + 2}", table)
    )
    rows = rows_of(brim("bench", "small.tsv", "--device", "cpu", "--runs", "1").stdout)
    assert len(rows) == table.count(".brim")
