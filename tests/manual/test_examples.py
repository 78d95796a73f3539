"""Each example in the manual is a whole program, and prints what its comments say."""

import os
import re
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from manual import FENCED, GUIDES, PAGES, ROOT, name_of

BUILD = Path(os.environ["BRIM_BUILD"]).resolve()
LINK = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib"]
C_LIBRARIES = {"<brim.h>": "-lbrim", "<brim/sim.h>": "-lbrim_sim", "<tapp.h>": "-lbrim_tapp"}

# Messages, and ways to build and install, which tests/install and CI follow.
NOT_RUN = {"text", "sh", "cmake"}


def output_of(folder, *command):
    path = os.pathsep.join([f"{BUILD}/bin", str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "PYTHONPATH": f"{BUILD}/python"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def compile_and_run(folder, source, compiler, standard, file):
    (folder / file).write_text(source)
    libraries = [flag for header, flag in C_LIBRARIES.items() if header in source]
    flags = [f"-std={standard}", "-Wall", "-Werror", f"-I{ROOT}/include"]
    output_of(folder, compiler, *flags, file, *LINK, *libraries)
    return output_of(folder, "./a.out")


def run_c(folder, source):
    return compile_and_run(folder, source, "cc", "c11", "main.c")


def run_cpp(folder, source):
    return compile_and_run(folder, source, "c++", "c++17", "main.cpp")


def run_fortran(folder, source):
    if not (BUILD / "lib" / "libbrim_fortran.so").exists():
        pytest.skip("Brim was built without a Fortran compiler")
    compiler = re.search(
        r"^CMAKE_Fortran_COMPILER:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE
    )[1]
    (folder / "main.f90").write_text(source)
    output_of(folder, compiler, f"-I{BUILD}/modules", "main.f90", *LINK, "-lbrim_fortran")
    return output_of(folder, "./a.out")


def run_python(folder, source):
    if not (BUILD / "python" / "brim").exists():
        pytest.skip("Brim was built without Python's headers")
    for name in re.findall(r"^(?:import|from) (?!brim)(\w+)", source, re.MULTILINE):
        if not find_spec(name):
            pytest.skip(f"{name} is not installed")
    (folder / "main.py").write_text(source)
    return output_of(folder, sys.executable, "main.py")


def run_console(folder, source):
    commands = re.findall(r"^\$ (.*)", source, re.MULTILINE)
    return "".join(output_of(folder, *shlex.split(command)) for command in commands)


# How to run each language, and where its examples say what they print.
LANGUAGES = {
    "c": (run_c, r"^ *printf\(.*\); +/\* (.*) \*/$"),
    "cpp": (run_cpp, r"^ *std::printf\(.*\); +// (.*)$"),
    "fortran": (run_fortran, r"^ *print .* ! (.*)$"),
    "python": (run_python, r"^ *print\(.*\)  # (.*)$"),
    "console": (run_console, r"^(?!\$ )(.+)$"),
}


def examples():
    for page in PAGES:
        text = page.read_text()
        for block in FENCED.finditer(text):
            if block[1] not in NOT_RUN:
                line = text.count("\n", 0, block.start()) + 1
                yield pytest.param(*block.groups(), id=f"{name_of(page)}:{line}")


def test_each_language_has_an_example():
    assert {example.values[0] for example in examples()} >= set(LANGUAGES)


def test_each_guide_starts_from_an_example_that_is_run():
    assert GUIDES
    for guide in GUIDES:
        first = FENCED.search(guide.read_text().split("\n## ")[0])
        assert first and first[1] in LANGUAGES, name_of(guide)


@pytest.mark.parametrize(("language", "source"), list(examples()))
def test_an_example_prints_what_it_says(tmp_path, language, source):
    assert language in LANGUAGES, f"mark the block as one of {sorted({*LANGUAGES, *NOT_RUN})}"
    run, said = LANGUAGES[language]
    expected = re.findall(said, source, re.MULTILINE)
    assert expected, "the example must print something, and say what in a comment on that line"
    assert run(tmp_path, source).splitlines() == expected
