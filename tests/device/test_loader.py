"""The loaders, against stand-in libraries staged where users have the real ones."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

PROBE = Path(os.environ["BRIM_BUILD"]) / "tests" / "loader_probe"
DRIVER_HEADER = Path(__file__).parents[2] / "src" / "device" / "api" / "cuda.h"


def make_library(path, source="int staged;", *needed):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [
        "cc",
        "-shared",
        "-fPIC",
        f"-Wl,-soname,{path.name}",
        "-o",
        path,
        "-Wl,--no-as-needed",
        *needed,
        "-xc",
        "-",
    ]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def make_driver(folder, result, without=None):
    """A libcuda.so.1 whose functions all return `result`. Two of them say that they were called."""
    source = "#include <stdio.h>\n"
    for symbol in re.findall(r"^ +X\(\w+, (\w+),", DRIVER_HEADER.read_text(), re.MULTILINE):
        say = f'puts("{symbol}");' if symbol in ("cuInit", "cuPointerGetAttributes") else ""
        if symbol != without:
            source += f"int {symbol}(void) {{ {say} return {result}; }}\n"
    make_library(folder / "libcuda.so.1", source)
    return {"LD_LIBRARY_PATH": str(folder)}


def probe(*steps, program=PROBE, **environment):
    done = subprocess.run(
        [program, *steps], env=environment, capture_output=True, text=True, check=True
    )
    return done.stdout.splitlines()


def test_the_stub_is_named_and_auto_takes_the_cpu(tmp_path):
    _, refusal, _, chosen = probe("cuda", "auto", **make_driver(tmp_path, 34))
    assert refusal.startswith("BRIM_ERROR_UNAVAILABLE") and "stub" in refusal
    assert chosen == "cpu"


def test_an_old_driver_is_named_with_what_it_lacks(tmp_path):
    (refusal,) = probe("cuda", **make_driver(tmp_path, 0, without="cuStreamGetId"))
    assert "too old" in refusal and "cuStreamGetId" in refusal and str(tmp_path) in refusal


def test_a_driver_started_by_the_parent_does_not_read_as_no_gpu(tmp_path):
    _, refusal = probe("auto", **make_driver(tmp_path, 3))
    assert refusal.startswith("BRIM_ERROR_FORKED") and "spawn" in refusal


def test_a_look_up_asks_only_a_loaded_driver_and_never_starts_it(tmp_path):
    lines = probe("locate", "libcuda.so.1", "locate", **make_driver(tmp_path, 3))
    assert lines == ["cpu", "loaded", "cuPointerGetAttributes", "cpu"]


def test_a_child_does_not_take_another_librarys_gpu_memory_for_the_hosts(tmp_path):
    _, _, host, _, refusal = probe("libcuda.so.1", "child", **make_driver(tmp_path, 3))
    assert host == "cpu"
    assert refusal.startswith("BRIM_ERROR_FORKED")


@pytest.mark.parametrize(
    ("variable", "folder"),
    [
        ("CUDA_HOME", "lib64"),
        ("LD_LIBRARY_PATH", "."),
        ("BRIM_WHEEL_PATH", "nvidia/cu12/lib"),
        ("CONDA_PREFIX", "lib"),
        ("VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/staged/lib"),
        ("VIRTUAL_ENV", "lib/python3.9/site-packages/nvidia/cu12/lib"),
    ],
)
def test_a_toolkit_library_is_found(tmp_path, variable, folder):
    root = tmp_path / "odd [name] {a,b}*"
    library = make_library(root / folder / "libstaged.so.12")
    (found,) = probe("13000", **{variable: str(root)})
    assert library.samefile(found)


def test_a_wheel_beside_brim_is_found_in_the_version_that_the_driver_serves(tmp_path):
    (tmp_path / "brim").mkdir()
    program = shutil.copy(PROBE, tmp_path / "brim")
    old = make_library(tmp_path / "nvidia/staged/lib/libstaged.so.12")
    new = make_library(tmp_path / "nvidia/cu13/lib/libstaged.so.13")
    for_old, for_new = probe("12080", "13000", program=program)
    assert old.samefile(for_old) and new.samefile(for_new)


def test_a_missing_library_says_what_to_install():
    (refusal,) = probe("13000")
    assert "libstaged.so.13" in refusal and "install" in refusal


def test_a_broken_library_is_named_unless_a_later_one_loads(tmp_path):
    broken = tmp_path / "lib64/libstaged.so.13"
    broken.parent.mkdir()
    broken.write_text("cut short")
    (refusal,) = probe("13000", CUDA_HOME=str(tmp_path))
    assert str(broken) in refusal and "too short" in refusal and "install" not in refusal
    whole = make_library(tmp_path / "lib/libstaged.so.12")
    (found,) = probe("13000", CUDA_HOME=str(tmp_path))
    assert whole.samefile(found)


@pytest.mark.parametrize(("step", "file"), [("13000", "libstaged.so.13"), ("cuda", "libcuda.so.1")])
def test_a_missing_dependency_is_named(tmp_path, step, file):
    needed = make_library(tmp_path / "libneeded.so")
    make_library(tmp_path / file, "extern int staged; int *use = &staged;", needed)
    needed.unlink()
    (refusal,) = probe(step, LD_LIBRARY_PATH=str(tmp_path))
    assert "libneeded.so" in refusal and "install" not in refusal


@pytest.mark.parametrize(
    ("step", "success"), [("13000", "libstaged.so.13"), ("cuda", "stub"), ("sim", "sim:0")]
)
def test_a_lack_of_descriptors_is_named_and_not_remembered(tmp_path, step, success):
    make_library(tmp_path / "libstaged.so.13")
    lines = probe("cpu", "descriptors", step, "descriptors", step, **make_driver(tmp_path, 34))
    assert "Too many open files" in lines[1] and "install" not in lines[1]
    assert success in lines[-1] and "Too many" not in lines[-1]


def test_a_driver_that_another_library_finds_later_is_used(tmp_path):
    make_driver(tmp_path, 34)
    first, *_, second = probe("cuda", tmp_path / "libcuda.so.1", "cuda")
    if "no NVIDIA driver" not in first:
        pytest.skip("this machine has a libcuda.so.1 on its library path")
    assert "stub" in second


def test_gpu_memory_is_not_taken_for_the_hosts_when_the_driver_is_too_old(tmp_path):
    old = make_driver(tmp_path, 0, without="cuStreamGetId")
    _, host, refusal = probe("libcuda.so.1", "locate", "locate-gpu", **old)
    assert host == "cpu" and "too old" in refusal
