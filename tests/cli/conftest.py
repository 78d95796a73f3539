"""Runs the brim program in a folder of the test's own."""

import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def program():
    return Path(os.environ["BRIM_BUILD"]).resolve() / "bin" / "brim"


@pytest.fixture
def brim(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("BRIM_DEVICE", raising=False)

    def run(*arguments, status=0, **options):
        command = [program, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert result.returncode == status, result.stdout + result.stderr
        assert "Sanitizer" not in result.stderr
        return result

    return run
