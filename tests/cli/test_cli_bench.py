"""`brim bench`, `brim info` and the program's own options."""

import csv
import io
import math
import os
import re
from pathlib import Path

import pytest
from conftest import ROOT, preload, rows_of

HEADER = "name\tdtype\tequation\textents\n"
CASES = {
    "product": "f64\tik,kj->ij\ti=300,j=250,k=7",
    "complex": "c64\tbik,bkj->jbi\tb=3,i=5,j=6,k=7",
    "wide": "c128\ti,j->ij\ti=9,j=4",
    "half": "f16\tik,kj->ji\ti=9,j=8,k=300",
    "brain": "bf16\tij,ij->\ti=40,j=50",
    "trace": "f32\tiij->j\ti=11,j=13",
}
TABLE = HEADER + "".join(f"{name}\t{rest}\n" for name, rest in CASES.items())
PEERS = "name\tfloor_us\tslow_us\tfast_us\tabsent_us\n" + "".join(
    f"{name}\t1e5\t9e5\t4e5\t-\n" for name in CASES
)


@pytest.fixture
def bench(brim):
    def run(*options, table=TABLE, peers=PEERS, **expectations):
        Path("cases.tsv").write_bytes(table.encode() if isinstance(table, str) else table)
        Path("peers.tsv").write_text(peers)
        compared = ["--peers", "peers.tsv"] if peers else []
        return brim("bench", "cases.tsv", "--device", "cpu", *compared, *options, **expectations)

    return run


def test_the_columns_follow_from_the_time(bench):
    output = bench().stdout
    assert output.startswith("name\tstrategy\ttime_us\tgflops\tgbytes_s\t")
    rows = rows_of(output)
    assert [row["name"] for row in rows] == list(CASES)
    time_us = float(rows[0]["time_us"])
    for column, amount in {
        "gflops": 2 * 300 * 250 * 7 / 1e3,
        "gbytes_s": 8 * (300 * 7 + 7 * 250 + 300 * 250) / 1e3,
        "floor_share": 1e5,
        "vs_best_peer": 4e5,
    }.items():
        assert float(rows[0][column]) == pytest.approx(amount / time_us, rel=0.02, abs=0.06)
    mean = math.prod(float(row["floor_share"]) for row in rows) ** (1 / len(rows))
    stated = re.search(r"# share of the floor: geometric mean (\S+)", output)
    assert float(stated[1]) == pytest.approx(mean, rel=0.01)


def test_the_floor_is_measured_or_said_to_be_missing(bench):
    output = bench("--only", "^trace$", peers="").stdout
    (row,) = rows_of(output)
    assert ("# no floor: it needs OpenBLAS" in output) == (row["floor_share"] == "-")
    assert ("# floor, from OpenBLAS" in output) == (row["floor_share"] != "-")
    assert "absent.so" in bench("--blas", "./absent.so", peers="", status=1).stderr


def test_a_strategy_is_forced_and_explained(bench):
    output = bench("--strategy", "plain", "--explain", "--only", "wide|half").stdout
    assert [row["strategy"] for row in rows_of(output)] == ["plain", "plain"]
    assert "#   strategy: plain" in output
    assert "# wide: declined by presum" in bench("--strategy", "presum", "--only", "wide").stdout
    assert "wishful" in bench("--strategy", "wishful", status=1).stderr


def test_the_simulator_runs_a_table(bench):
    assert len(rows_of(bench("--device", "sim", "--only", "wide", "--runs", "1").stdout)) == 1


def test_the_check_allows_for_tf32_when_that_is_asked(bench):
    table = HEADER + "wide\tf32\tik,jk->ij\ti=20,j=24,k=64\n"
    options = "--device", "sim", "--runs", "1", "--strategy", "wgmma"
    assert "declined by wgmma" in bench(*options, table=table).stdout
    assert len(rows_of(bench(*options, "--precision", "tf32", table=table).stdout)) == 1


def test_operands_on_the_host_stream_within_a_limit(bench):
    table = HEADER + "wide\tc128\ti,j->ij\ti=90,j=40\n"
    options = "--device", "sim", "--runs", "1", "--explain", "--on-host"
    assert "#   tiles: 1\n" in bench(*options, table=table).stdout
    limited = bench(*options, "--memory-limit", "32K", table=table).stdout
    assert int(re.search(r"#   tiles: (\d+)", limited)[1]) > 1


@pytest.mark.parametrize("tuning", ["none", "specialize"])
def test_tuning_reaches_the_plan(bench, tuning):
    options = "--device", "sim", "--only", "wide", "--runs", "1", "--explain"
    options += "--strategy", "elementwise"
    assert ("specialized" in bench(*options, "--tuning", tuning).stdout) == (tuning != "none")


SPOILER = """
#include <brim.h>
#include <dlfcn.h>
#include <math.h>

brim_status brim_plan_run(brim_plan *plan, const brim_data *inputs, brim_data output,
                          const brim_run_options *options) {
    __typeof__(brim_plan_run) *run = dlsym(RTLD_NEXT, "brim_plan_run");
    brim_status status = run(plan, inputs, output, options);
    double *elements = output.pointer;
    %s;
    return status;
}
"""


@pytest.mark.parametrize(
    "damage",
    ["elements[12345] = NAN", "elements[70000] = NAN", "elements[74999] *= 1 + 1e-9"],
)
def test_a_wrong_result_fails_and_is_not_timed(bench, damage):
    spoiled = preload(Path.cwd(), SPOILER % damage)
    result = bench("--only", "product", status=1, env=os.environ | spoiled)
    assert "product is wrong" in result.stderr
    assert rows_of(result.stdout) == []


@pytest.mark.parametrize(
    "table",
    [
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        "# A comment\n\n" + TABLE.replace("\n", "\t\n\t\t\n").rstrip(),
        re.sub(r"[^\t\n]+", r'"\g<0>"', TABLE),
        TABLE.replace(",", " , ").replace("=", " = ").replace(HEADER, HEADER.upper()),
        "".join("\t".join(line.split("\t")[::-1]) + "\tnote\n" for line in TABLE.splitlines()),
        "".join(f"{i or ''}\t{line}\n" for i, line in enumerate(TABLE.splitlines())),
    ],
    ids=["windows", "mac", "blanks", "quoted", "spaces", "reordered", "indexed"],
)
def test_a_table_reads_the_same_however_it_was_saved(bench, table):
    assert bench("--list", table=table).stdout == TABLE


def saved(text, quoting, padding=0):
    """As a spreadsheet saves it, with rows of one length. A no-break space stands for a tab."""
    rows = [[cell.replace("\xa0", "\t") for cell in line.split("\t")] for line in text.splitlines()]
    width = max(map(len, rows)) + padding
    file = io.StringIO()
    for row in rows:
        cells = row + [""] * (width - len(row))
        if quoting == "all":
            csv.writer(file, "excel-tab", quoting=csv.QUOTE_ALL).writerow(cells)
        else:
            quoted = ['"' + cell.replace('"', '""') + '"' for cell in cells]
            both = zip(cells, quoted, strict=True)
            file.write("\t".join(b if re.search('[,"\t]', a) else a for a, b in both) + "\r\n")
    return file.getvalue()


NOTES = '# a note, with a comma\n# a "quoted" one\n\n# two, cells\tof notes\n\t# one, indented\n'


@pytest.mark.parametrize("padding", [0, 100])
@pytest.mark.parametrize("quoting", ["needed", "all"])
def test_a_spreadsheets_table_reads_as_the_clean_one(bench, quoting, padding):
    table, peers = (text.replace("wide", 'a "wide", one') for text in (TABLE, PEERS))
    noted_table, noted_peers = (NOTES + text.replace("\n", "\n" + NOTES) for text in (table, peers))
    assert bench("--list", table=noted_table, peers=noted_peers).stdout == table
    saved_table, saved_peers = (
        saved(text, quoting, padding) for text in (noted_table, noted_peers)
    )
    assert bench("--list", table=saved_table, peers=peers).stdout == table
    (row,) = rows_of(bench("--only", "wide", table=table, peers=saved_peers).stdout)
    assert float(row["vs_best_peer"]) == pytest.approx(4 * float(row["floor_share"]), rel=0.02)

    with_tabs = "".join(f"a\xa0remark\t{line}\n" for line in TABLE.splitlines())
    assert bench("--list", table=saved(with_tabs, quoting, padding)).stdout == TABLE


def test_quotes_that_are_no_spreadsheets_keep_their_meaning(bench):
    rest = "\tf64\ti->i\ti=2"
    table = f'"#"\t"\t"\t{HEADER}' + "".join(
        f'1\t"\t"\t{name}{rest}\t"\n' for name in ['"#1"', '""x""', '"y', 'z"']
    )
    listed = bench("--list", table=table, peers="").stdout
    names = [row[0] for row in csv.reader(listed.splitlines(), "excel-tab")]
    assert names == ["name", "#1", '"x"', '"y', 'z"']
    assert bench("--list", table=listed, peers="").stdout == listed


def test_what_a_spreadsheet_made_ambiguous_is_explained(bench):
    assert "must start with #" in bench(table="A title\t\t\n" + TABLE, status=1).stderr
    for table in ['"# two\nlines"\n' + TABLE, TABLE + 'x\tf64\ti->i\ti=2\t"two\nlines"']:
        assert "cannot hold a line break" in bench(table=table, status=1).stderr
    assert "has a tab" in bench(table=TABLE.replace("wide", '"wi\tde"'), status=1).stderr
    assert '"f128"' in bench(table='"# a, b"\n' + TABLE.replace("c128", "f128"), status=1).stderr


@pytest.mark.parametrize(
    ("row", "phrase"),
    [
        ("x\tf128\ti->i\ti=2", '"f128"'),
        ("x\tf64\ti,j->i,j\ti=2", "character 7"),
        ("x\tf64\t" + "i," * 16 + "i->i\ti=2", "1 to 16 inputs"),
        ("x\tf64\ti,i,k->i\ti=2", "'k' has no extent"),
        ("x\tf64\ti,i,ij->i\ti=9999999999,j=9999999999", "the limit is"),
        ("x\tf64\ti,j\ti=2,j=2", 'no "->"'),
        ("x\tf64\tij->i\ti=2", "'j' has no extent"),
        ("x\tf64\ti->ii\ti=2", "repeats"),
        ("x\tf64\ti->j\ti=2", "'j' is in no input"),
        ("x\tf64\ti->i\ti=2,i=3", "two extents"),
        ("x\tf64\ti->i\ti=0", '"i=0"'),
        ("x\tf64\ti->i\ti=1,000", '"000"'),
        ("x\tf64\ti->i\ti=1.5", '"i=1.5"'),
        ("x\tf64\tij->i\ti=9999999999,j=9999999999", "limits"),
        pytest.param("x\t" * 65, "64 columns", id="wide"),
        pytest.param("x" * 5000, "4096 bytes", id="long"),
    ],
)
def test_a_bad_row_is_named(bench, row, phrase):
    message = bench(table=HEADER + "\r\n" + row, status=1).stderr
    assert "cases.tsv, line 3: " in message
    assert phrase in message


def test_the_limit_of_a_line_leaves_out_the_byte_order_mark(bench):
    longest = "#" * 4096 + "\r\n"
    assert bench("--list", table="\ufeff" + longest + TABLE).stdout == TABLE
    assert "line 1: " in bench(table="\ufeff#" + longest + TABLE, status=1).stderr


def test_the_most_cases_are_read_and_matched_with_their_peers(bench):
    names = [f"case{i}" for i in range(100_000)]
    table = HEADER + "".join(f"{name}\tf64\ti->i\ti=2\n" for name in names)
    peers = "name\tfloor_us\n" + "".join(f"{name}\t1\n" for name in reversed(names))
    assert bench("--list", table=table, peers=peers).stdout == table
    assert "limit of 100000" in bench(table=table + "x\tf64\ti->i\ti=2", status=1).stderr


def test_bad_tables_and_options(bench):
    assert "tabs separate columns" in bench(table=TABLE.replace("\t", ";"), status=1).stderr
    assert "UTF-8" in bench(table=TABLE.encode("utf-16"), status=1).stderr
    assert "no cases" in bench(table=HEADER, status=1).stderr
    assert "case half" in bench(peers=PEERS.replace("half", "other"), status=1).stderr
    assert '"4,5"' in bench(peers=PEERS.replace("4e5", "4,5"), status=1).stderr
    assert "matches" in bench("--only", "absent", status=1).stderr
    assert "regular expression" in bench("--only", "(", status=1).stderr
    assert "from 1 to 999" in bench("--runs", "0", status=2).stderr
    assert "specialize or measure" in bench("--tuning", "fast", status=2).stderr
    assert "either" in bench("--random", "3", status=2).stderr


@pytest.mark.parametrize("name", ["apps.tsv", "apps-cpu.tsv", "chains.tsv", "chains-cpu.tsv"])
def test_the_projects_tables_are_read(brim, name):
    path = ROOT / "bench" / name
    listed = brim("bench", path, "--device", "cpu", "--list").stdout
    assert rows_of(listed) == rows_of(path.read_text())


def test_random_cases_follow_their_seed_and_their_bounds(brim):
    def drawn(seed):
        command = ["bench", "--random", "120", "--seed", seed, "--device", "cpu", "--list"]
        return rows_of(brim(*command).stdout)

    rows = drawn("7")
    assert rows == drawn("7") != drawn("8")
    sizes = {"f16": 2, "bf16": 2, "f32": 4, "f64": 8, "c64": 8, "c128": 16}
    ranks, batched = set(), set()
    for row in rows:
        extents = {item[0]: int(item[2:]) for item in row["extents"].split(",")}
        terms = re.split(",|->", row["equation"])
        elements = sum(math.prod(extents[label] for label in term) for term in terms)
        assert 4e6 <= elements * sizes[row["dtype"]] <= 4e7
        assert all(2 <= extent <= 400 for extent in extents.values())
        ranks.update(map(len, terms))
        batched.add(bool(set.intersection(*map(set, terms))))
    assert ranks == set(range(2, 11))
    assert batched == {False, True}
    assert {row["dtype"] for row in rows} == set(sizes)


def test_info_lists_devices_and_says_why_one_is_missing(brim):
    output = brim("info").stdout
    assert re.search(r"^cpu: .+ threads?$", output, re.MULTILINE)
    assert re.search(r"^sim:0: .+ sm_\d+", output, re.MULTILINE)
    has_gpu = Path("/dev/nvidiactl").exists()
    assert ("cuda:0: " if has_gpu else "cuda: none, because ") in output
    assert f"default: {'cuda:0' if has_gpu else 'cpu'}" in output


def test_help_and_version(brim):
    assert re.fullmatch(r"brim \d+\.\d+\.\d+\n", brim("--version").stdout)
    commands = re.findall(r"^  (\w+) ", brim("--help").stdout, re.MULTILINE)
    assert {"einsum", "bench", "info"} <= set(commands)
    for command in commands:
        assert brim(command, "--help").stdout.startswith(f"Usage: brim {command}")
    assert "Usage" in brim(status=2).stderr
    assert '"frobnicate"' in brim("frobnicate", status=2).stderr
