"""What a compiler and the loader see of the TAPP libraries."""

import os
import re
import subprocess
from pathlib import Path

import pytest

INCLUDE = Path(__file__).parents[2] / "include"
LIBRARIES = [
    Path(os.environ["BRIM_BUILD"]) / "lib" / name
    for name in ("libbrim_tapp.so", "libbrim_tapp_nohandle.so")
]


def output_of(*command, source=None):
    result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("library", LIBRARIES, ids=lambda path: path.name)
def test_exports_are_the_headers_functions(library):
    declared = set(re.findall(r"^\w+ (TAPP_\w+)\(", (INCLUDE / "tapp.h").read_text(), re.MULTILINE))
    symbols = output_of("nm", "--dynamic", "--defined-only", library).splitlines()
    assert {line.split()[-1] for line in symbols} == declared


@pytest.mark.parametrize("library", LIBRARIES, ids=lambda path: path.name)
def test_no_call_can_land_in_another_tapp_library(library):
    relocations = output_of("readelf", "--relocs", "--wide", library)
    assert "brim_plan_run" in relocations
    assert "TAPP_" not in relocations


@pytest.mark.parametrize("handle", [True, False])
@pytest.mark.parametrize(
    ("compiler", "language", "include"),
    [
        ("cc", "c", "#include <tapp.h>"),
        ("c++", "c++", "#include <tapp.h>"),
        ("c++", "c++", 'extern "C" {\n#include <tapp.h>\n}'),
    ],
)
def test_the_header_compiles(compiler, language, include, handle):
    source = f"""{"" if handle else "#define BRIM_TAPP_NOHANDLE"}
        {include}
        TAPP_error scalar(TAPP_tensor_info *info) {{
            return TAPP_create_tensor_info(info, {"0, " if handle else ""}TAPP_F32, 0, NULL, NULL);
        }}"""
    flags = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-I", INCLUDE, "-S", "-o-"]
    assembly = output_of(compiler, *flags, "-x", language, "-", source=source)
    assert re.search(r"\bTAPP_create_tensor_info\b", assembly)
