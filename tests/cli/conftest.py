"""Runs the brim program in a folder of the test's own."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def rows_of(text):
    header, *rows = (line.split("\t") for line in text.splitlines() if not line.startswith("#"))
    return [dict(zip(header, row, strict=True)) for row in rows]


def preload(folder, source):
    """The environment variables that put C code before the functions that the program calls."""
    library = folder / "preloaded.so"
    compiler = ["cc", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE", "-shared", "-fPIC", "-o", library]
    command = [*compiler, "-I", ROOT / "include", "-xc", "-", "-lm"]
    subprocess.run(command, input=source, text=True, check=True)
    return {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}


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
