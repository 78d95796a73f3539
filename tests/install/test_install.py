"""The examples, built and run outside the checkout against an installed copy that has moved."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["BRIM_BUILD"]).resolve()
HAS_FORTRAN = (BUILD / "lib/libbrim_fortran.so").exists()
needs_fortran = pytest.mark.skipif(not HAS_FORTRAN, reason="the Fortran module is not built")

# A program, its source, its pkg-config package, and what it prints when it is right.
EXAMPLES = [
    ("axpy", "axpy.cpp", "brim", "the sum is 1000000\n"),
    ("power", "power.c", "brim", "the largest eigenvalue is"),
    ("solver", "solver.c", "brim", ""),
    ("tapp_product", "tapp_product.c", "brim-tapp", "Success: 7 10 15 22"),
    ("tapp_product_nohandle", "tapp_product.c", "brim-tapp-nohandle", "Success: 7 10 15 22"),
    pytest.param("ladder", "ladder.f90", "brim-fortran", "largest error", marks=needs_fortran),
    pytest.param("mp2", "mp2.f90", "brim-fortran", "and by loops", marks=needs_fortran),
]
each_example = pytest.mark.parametrize(("name", "source", "package", "printed"), EXAMPLES)


def run(*command, **variables):
    result = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.rglob("libbrim.so")).parent


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return shutil.copytree(ROOT / "examples", tmp_path_factory.mktemp("user") / "examples")


@pytest.fixture(scope="module")
def built_by_cmake(prefix, sources):
    run("cmake", "-S", sources, "-B", sources / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", sources / "build", "-j", "2")
    return sources / "build"


def check_program(program, printed, prefix):
    loaded = re.findall(r"libbrim\S* => (.*) \(", run("ldd", program))
    assert loaded
    assert all(Path(path).resolve().is_relative_to(prefix) for path in loaded)
    launches_a_kernel = program.name == "axpy"
    for device in ["sim"] if launches_a_kernel else ["cpu", "sim"]:
        assert printed in run(program, device, BRIM_DEVICE=device)


def compiler_of(source):
    if source.endswith(".cpp"):
        return ["c++", "-std=c++17"]
    language = "C" if source.endswith(".c") else "Fortran"
    cache = (BUILD / "CMakeCache.txt").read_text()
    return [re.search(rf"^CMAKE_{language}_COMPILER:\w+=(.*)", cache, re.MULTILINE)[1]]


@each_example
def test_with_cmake(prefix, built_by_cmake, name, source, package, printed):
    check_program(built_by_cmake / name, printed, prefix)


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="pkg-config is not installed")
@each_example
def test_with_pkg_config(prefix, libraries, sources, tmp_path, name, source, package, printed):
    flags = run(
        "pkg-config", "--cflags", "--libs", package, PKG_CONFIG_PATH=libraries / "pkgconfig"
    )
    links = [*shlex.split(flags), "-lm", f"-Wl,-rpath,{libraries}"]
    run(*compiler_of(source), sources / source, *links, "-o", tmp_path / name)
    check_program(tmp_path / name, printed, prefix)


def test_it_runs_on_the_versioned_libraries_alone(prefix, tmp_path):
    copy = shutil.copytree(prefix, tmp_path / "runtime", symlinks=True)
    for link in list(copy.rglob("libbrim*.so")):
        assert re.fullmatch(re.escape(link.name) + r"\.\d+\.\d+\.\d+", link.resolve().name)
        link.unlink()
    library = next(copy.rglob("libbrim_tapp.so.?"))
    flags = ["-I", copy / "include", library, f"-Wl,-rpath,{library.parent}"]
    run("cc", ROOT / "examples/tapp_product.c", *flags, "-o", copy / "product")
    assert "7 10 15 22" in run(copy / "product", BRIM_DEVICE="sim")
    assert "cpu" in run(copy / "bin/brim", "info")


def test_nothing_points_back_at_the_checkout(prefix):
    texts = [path.read_text() for kind in ("*.cmake", "*.pc") for path in prefix.rglob(kind)]
    binaries = [prefix / "bin/brim", *prefix.rglob("libbrim*.so")]
    texts += [run("readelf", "--dynamic", path) for path in binaries]
    assert len(texts) >= 13
    assert not [text for text in texts if str(ROOT) in text or str(BUILD) in text]


def find_package(prefix, folder, request):
    (folder / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.20)\nproject(user C)\nfind_package(brim {request})\n"
    )
    run("cmake", "-S", folder, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={prefix}")


def test_a_missing_component_is_named(prefix, tmp_path):
    with pytest.raises(AssertionError, match=r"without\s+the\s+component\s+cobol"):
        find_package(prefix, tmp_path, "REQUIRED COMPONENTS tapp cobol")


def test_it_serves_programs_of_the_first_release_and_none_of_a_later_one(
    prefix, libraries, tmp_path
):
    find_package(prefix, tmp_path, "0.1 REQUIRED")
    for link in libraries.glob("libbrim*.so"):
        assert f"soname: [{link.name}.0]" in run("readelf", "--dynamic", link)
    with pytest.raises(AssertionError, match=r'requested\s+version\s+"0.999"'):
        find_package(prefix, tmp_path, "0.999 REQUIRED")


def test_a_fortran_compiler_is_not_needed(tmp_path):
    configure = ["cmake", "-S", ROOT, "-B", tmp_path]
    assert "so it is left out" in run(*configure, FC=tmp_path / "no-such-compiler")
    with pytest.raises(AssertionError, match="needs a Fortran 2018 compiler"):
        run(*configure, "-DBRIM_FORTRAN=ON", FC=tmp_path / "no-such-compiler")
