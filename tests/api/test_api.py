"""Nothing that public.txt records goes or changes, and nothing becomes public unrecorded."""

import os
import shutil
from pathlib import Path

import c_surface
import pytest
import python_surface
from record import ROOT, breaks, of_settings, present, recorded

BUILD = Path(os.environ["BRIM_BUILD"])


@pytest.fixture(scope="module")
def now():
    return present(BUILD)


def test_nothing_public_is_gone_or_changed(now):
    found = breaks(recorded(), now)
    assert not found, "\n".join(["This breaks programs that use Brim:", *found])


def test_all_that_is_public_is_recorded(now):
    added = [f"{key}: {value}" for key, value in sorted(now.items() - recorded().items())]
    advice = "If these are to be kept for good, run `python3 tests/api/record.py`:"
    assert not added, "\n".join([advice, *added])


def test_every_python_name_has_a_docstring_and_types(tmp_path):
    assert not list(python_surface.omissions(ROOT / "python"))
    (tmp_path / "brim").mkdir()
    (tmp_path / "brim" / "__init__.py").write_text(
        '__all__ = ["A"]\nclass A:\n  "A."\n  x: int\n  def f(self, y) -> None: "F."\n'
    )
    found = list(python_surface.omissions(tmp_path))
    assert found == ["brim.A.x has no docstring", "brim.A.f lacks a type"]


def breaks_of_an_edit(tmp_path, file, old, new):
    folder = file.split("/")[0]
    read = c_surface.of_headers if folder == "include" else python_surface.of_package
    shutil.copytree(ROOT / folder, tmp_path / folder)
    text = (ROOT / file).read_text()
    assert old in text
    (tmp_path / file).write_text(text.replace(old, new, 1))
    before, after = read(ROOT / folder), read(tmp_path / folder)
    assert before != after
    return "\n".join(breaks(before, after))


@pytest.mark.parametrize(
    ("file", "old", "new", "complaint"),
    [
        ("include/brim/pool.h", "brim_pool_trim(", "brim_trim(", "brim_pool_trim is gone"),
        ("include/brim/pool.h", "size_t keep", "int keep", "function brim_pool_trim was"),
        ("include/brim/pool.h", "allocations, frees", "frees, allocations", ".frees was"),
        ("include/brim/tensor.h", "BRIM_F16 = 1", "BRIM_F16 = 7", "constant BRIM_F16 was"),
        ("include/brim/tensor.h", "} brim_data;", "int more; } brim_data;", "struct brim_data"),
        ("include/brim/scope.h", "bool exclusive;", "bool exclusive, shy;", "old bytes"),
        ("python/brim/__init__.py", '"timings",', "", "brim.timings is gone"),
        ("python/brim/_einsum.py", "alpha: Any = 1", "alpha: Any = 2", "(alpha=) was"),
        ("python/brim/_einsum.py", "out: Any = None", "out: Any", "python brim.einsum was"),
    ],
)
def test_a_break_is_found(tmp_path, file, old, new, complaint):
    assert complaint in breaks_of_an_edit(tmp_path, file, old, new)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("include/brim/scope.h", "} brim_scope_options;", "int more; } brim_scope_options;"),
        ("python/brim/_einsum.py", "out: Any = None", "more: int = 0, out: Any = None"),
    ],
)
def test_an_addition_is_no_break(tmp_path, file, old, new):
    assert not breaks_of_an_edit(tmp_path, file, old, new)


def test_a_library_that_goes_is_found(tmp_path):
    (tmp_path / "libbrim.so").symlink_to(BUILD / "lib" / "libbrim.so")
    found = breaks(c_surface.of_libraries(BUILD / "lib"), c_surface.of_libraries(tmp_path))
    assert "symbol libbrim_sim brim_sim_fail is gone" in found


def test_a_variable_that_goes_is_found():
    page = (ROOT / "docs" / "settings.md").read_text()
    renamed = page.replace("BRIM_STATS", "BRIM_STATISTICS")
    assert breaks(of_settings(page), of_settings(renamed)) == ["variable BRIM_STATS is gone"]


@pytest.mark.parametrize(
    ("compiler", "dialect"), [("cc", "c11"), ("c++", "c++11"), ("c++", "c++17")]
)
def test_each_header_compiles_by_itself(compiler, dialect):
    flags = [f"-std={dialect}", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only"]
    headers = sorted((ROOT / "include").rglob("*.h"))
    assert headers
    c_surface.output_of(compiler, *flags, "-I", ROOT / "include", "-x", dialect[:-2], *headers)


def test_cxx_values_are_typed_launch_arguments(tmp_path):
    libraries, program = BUILD / "lib", tmp_path / "program"
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-I", ROOT / "include"]
    links = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lbrim"]
    c_surface.output_of("c++", *flags, ROOT / "tests/api/cxx_arguments.cpp", *links, "-o", program)
    assert c_surface.output_of(program).strip() == "4321205.5"
