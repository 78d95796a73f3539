"""BRIM_STATS and BRIM_TIMELINE, seen from outside a program that never asks for either."""

import json
import os
import subprocess
from pathlib import Path


def solve(**environment):
    solver = Path(os.environ["BRIM_BUILD"]) / "bin/solver"
    return subprocess.run(
        [solver, "sim"], env=os.environ | environment, capture_output=True, text=True, check=False
    )


def test_nothing_is_printed_unasked():
    run = solve(BRIM_STATS="0")
    assert (run.returncode, run.stderr) == (0, "")


def test_a_setting_that_is_not_0_or_1_is_refused():
    run = solve(BRIM_STATS="no")
    assert (run.returncode, run.stderr) == (1, 'BRIM_STATS is "no"; set it to 0 or 1\n')


def test_statistics_and_timeline_agree(tmp_path):
    path = tmp_path / "timeline.json"
    run = solve(BRIM_STATS="1", BRIM_TIMELINE=str(path))
    assert run.returncode == 0
    events = json.loads(path.read_text())
    devices = {event["args"]["name"]: event["pid"] for event in events if event["ph"] == "M"}
    on_gpu = [event for event in events if event["pid"] == devices["sim:0"]]
    names = [event["name"] for event in on_gpu if event["ph"] == "X"]
    assert {"copy from cpu to sim:0", "copy from sim:0 to cpu"} < set(names)
    assert any(name.startswith("contraction") and name.endswith(": ij,j->i") for name in names)
    assert "brim: sim:0" in run.stderr
    for name in set(names):
        assert f" {names.count(name)} x {name}\n" in run.stderr
    assert max(event["args"]["live"] for event in on_gpu if event["ph"] == "C") > 0


def test_a_timeline_that_cannot_be_written_is_an_error(tmp_path):
    run = solve(BRIM_TIMELINE=str(tmp_path / "missing" / "timeline.json"))
    assert run.returncode == 1
    assert "BRIM_TIMELINE" in run.stderr
    assert "No such file" in run.stderr
