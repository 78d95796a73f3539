"""`brim replay`, and the snapshot that it writes, as Python reads it."""

import csv
import os
import pickle
import random
import subprocess
from pathlib import Path

import pytest

BRIM = Path(os.environ["BRIM_BUILD"]) / "bin" / "brim"
SEED = int(os.environ.get("BRIM_TEST_SEED", "1"))


def replay(*arguments, device="sim"):
    command = [BRIM, "replay", "--device", device, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def rows(result):
    assert result.returncode == 0, result.stderr
    lines = [line for line in result.stdout.splitlines() if not line.startswith("#")]
    return list(csv.DictReader(lines, delimiter="\t"))


@pytest.fixture
def churn(tmp_path):
    """A trace whose blocks grow and die at random, and its peak of live bytes."""
    print("seed", SEED)
    chance = random.Random(SEED)
    live, lines, peak = {}, [], 0
    for block in range(600):
        if len(live) > 60:
            victim = chance.choice(list(live))
            del live[victim]
            lines.append(f"f {victim}")
        live[block] = int(2 ** chance.uniform(22, 29) * (1 + block / 200))
        lines.append(f"a {block} {live[block]}")
        peak = max(peak, sum(live.values()))
    path = tmp_path / "churn.trace"
    path.write_text("\n".join(lines))
    return path, peak


@pytest.mark.parametrize("options", [[], ["--own-stream"]])
def test_little_is_wasted_with_no_limit(churn, options):
    path, peak = churn
    [row] = rows(replay(path, *options))
    assert list(row)[:5] == [
        "trace",
        "peak_live",
        "peak_reserved",
        "first_ms",
        "warm_ns",
    ]
    assert (row["trace"], int(row["peak_live"])) == ("churn", peak)
    assert peak <= int(row["peak_reserved"]) <= 1.08 * peak


def test_a_limit_two_percent_over_the_peak_is_enough(churn):
    path, peak = churn
    [row] = rows(replay(path, "--limit-ratio", "1.02"))
    assert int(row["peak_reserved"]) <= 1.02 * peak + 1


def test_a_trace_that_does_not_fit_fails_and_the_next_still_runs(churn, tmp_path):
    result = replay(churn[0], "--limit-ratio=0.99")
    assert result.returncode == 1
    assert "churn.trace, pass 1: sim:0 is out of memory" in result.stderr
    result = replay(tmp_path / "missing", churn[0])
    assert result.returncode == 1
    assert "missing" in result.stderr
    assert "\nchurn\t" in result.stdout


def test_a_file_reads_however_it_was_saved(tmp_path):
    path = tmp_path / "a\tb.trace"
    text = "\ufeff# mine\r\na 9000000000 100\r\n\r\n a\t7  50 \r\nf 7\r\na 7 0\r\n"
    path.write_bytes(text.encode())
    [row] = rows(replay(path, device="cpu"))
    assert (row["trace"], row["peak_live"]) == ("a_b", "150")


@pytest.mark.parametrize(
    "text",
    [
        '"# a note, with a ""comma"""\t\t\r\na\t1\t100\r\n\t\t\r\na\t2\t50\r\nf\t1\t\r\n',
        '"# a note"\t""\t""\n"a"\t"1"\t"100"\n""\t""\t""\n"a"\t2\t50\n"f"\t"1"\t""\n',
        '"# a note"\n"a 1 100"\n""\n"a 2 50"\n"f 1"\n',
        "a\t1\t100.0\na\t2\t50.0\nf\t1\t\n",
    ],
    ids=["padded", "quoted cells", "quoted lines", "data frame"],
)
def test_a_spreadsheets_trace_reads_as_the_clean_one(tmp_path, text):
    (tmp_path / "saved.trace").write_bytes(text.encode())
    [row] = rows(replay(tmp_path / "saved.trace", device="cpu"))
    assert row["peak_live"] == "150"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a 1 5", "block 1 is allocated while it is still live"),
        ("f 2", "block 2 is freed, but is not live"),
        ("a 2", "`a ID BYTES` or `f ID`"),
        ("f 1 1", "`a ID BYTES` or `f ID`"),
        ("a x 1", 'the ID "x"'),
        ("a 2 1.000", 'the size "1.000"'),
        ("a 2 -1", 'the size "-1"'),
        ("a 2 18446744073709551615", 'the size "18446744073709551615"'),
        ("a 2 9223372036854775807", "more than 2^63 - 1 bytes"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    path = tmp_path / "bad.trace"
    path.write_text(f"a 1 5\n{line}\n")
    result = replay(path, device="cpu")
    assert result.returncode == 1
    assert f"{path}, line 2" in result.stderr
    assert message in result.stderr


@pytest.mark.parametrize("ratio", ["0", "-1", "nan", "inf", "1,02", ""])
def test_a_bad_ratio_is_refused(ratio):
    result = replay("unread.trace", "--limit-ratio", ratio, device="cpu")
    assert result.returncode == 2
    assert f'not "{ratio}"' in result.stderr


@pytest.mark.parametrize("device", ["cpu", "sim:1"])
def test_the_snapshot_is_consistent(churn, tmp_path, device):
    path, peak = churn
    [row] = rows(replay(path, "--snapshot", tmp_path / "pool.pickle", device=device))
    snapshot = pickle.loads((tmp_path / "pool.pickle").read_bytes())
    number = 0 if device == "cpu" else 1
    for segment in snapshot["segments"]:
        assert (segment["device"], segment["segment_pool_id"]) == (number, (0, 0))
        address = segment["address"]
        for block in segment["blocks"]:
            assert (block["address"], block["state"]) == (address, "inactive")
            address += block["size"]
        assert address == segment["address"] + segment["total_size"]
    if device != "cpu":
        assert sum(s["total_size"] for s in snapshot["segments"]) == int(row["peak_reserved"])

    assert len(snapshot["device_traces"]) == number + 1
    live, most = {}, 0
    for event in snapshot["device_traces"][number]:
        start, size = event.get("addr"), event["size"]
        if event["action"] == "alloc":
            assert all(start + size <= other or other + live[other] <= start for other in live)
            live[start] = size
            most = max(most, sum(live.values()))
        elif event["action"] == "free_completed":
            assert live.pop(start) == size
    assert (live, most) == ({}, peak)
