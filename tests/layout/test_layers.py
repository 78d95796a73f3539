"""The tree keeps to the layers of docs/architecture.md."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
GPU = ROOT / "src/contract/gpu"
LAYERS = [
    "base",
    "device",
    "pool",
    "timing",
    "tensor",
    "buffer",
    "kernel",
    "contract",
    "staging",
    "elementwise",
    "chain",
    "sparse",
    "program",
    "einsum",
    "language",
    "ops",
    "runtime",
]
CLIENTS = ["tapp", "fortran", "cli", "python", "examples"]


def private_includes(folder):
    files = sorted(
        path for path in (ROOT / folder).rglob("*") if path.suffix in (".c", ".h", ".cu", ".cuh")
    )
    assert files
    for path in files:
        for name in re.findall(r'^\s*#\s*include\s*["<](.+)[">]', path.read_text(), re.MULTILINE):
            for found in (path.parent / name, ROOT / "src" / name):
                if found.is_file() and found.resolve().is_relative_to(ROOT / "src"):
                    yield path.relative_to(ROOT), found.resolve().relative_to(ROOT / "src")


def test_every_folder_is_a_layer():
    assert {path.name for path in (ROOT / "src").iterdir() if path.is_dir()} == set(LAYERS)


def test_a_layer_includes_only_those_under_it():
    includes = [
        (depth, path, header)
        for depth, layer in enumerate(LAYERS)
        for path, header in private_includes(f"src/{layer}")
    ]
    assert includes
    assert [each for each in includes if LAYERS.index(each[2].parts[0]) > each[0]] == []


def folders_included_by(folder):
    """Other folders of src/ whose headers are included from this one or below."""
    return {
        str(header.parent)
        for _, header in private_includes(f"src/{folder}")
        if not header.is_relative_to(folder)
    }


def among(folders, *prefixes):
    return {each for each in folders if any(Path(each).is_relative_to(p) for p in prefixes)}


def test_the_planner_knows_no_device_and_no_device_another():
    top = [(p, h) for p, h in private_includes("src/contract") if len(p.parts) == 3]
    assert top
    assert [each for each in top if each[1].parts[0] == "contract" and each[1].parts[2:]] == []
    assert among(folders_included_by("contract/cpu"), "contract/gpu") == set()
    assert among(folders_included_by("contract/gpu"), "contract/cpu") == set()


def test_a_family_of_gpu_kernels_is_known_to_no_other_strategy():
    families = {f"contract/gpu/{path.parent.name}" for path in GPU.glob("*/kernel")}
    assert len(families) >= 3
    for path, header in private_includes("src/contract/gpu"):
        for family in families:
            assert path.is_relative_to(f"src/{family}") or not header.is_relative_to(family), path


def test_device_code_includes_only_device_code():
    assert folders_included_by("contract/gpu/device") == set()
    for path in GPU.glob("*/kernel"):
        assert folders_included_by(path.relative_to(ROOT / "src")) == {"contract/gpu/device"}


def test_the_layers_above_see_little_of_a_device_s_strategies():
    seen = {
        str(header)
        for layer in LAYERS[LAYERS.index("contract") + 1 :]
        if layer not in ("elementwise", "chain", "sparse")  # they have kernels of their own
        for _, header in private_includes(f"src/{layer}")
        if header.parts[0] == "contract" and header.parts[2:]
    }
    of_gpu = {f"contract/gpu/{name}.h" for name in ("cublas/blas", "machine", "product_sum")}
    assert seen == {"contract/cpu/cpu.h", *of_gpu}


def test_only_the_driver_runs_a_program():
    for folder in ("einsum", "language", "program/edit", "program/passes", "program/nodes"):
        assert among(folders_included_by(folder), "program/driver") == set()
    for folder in ("einsum", "language", "program/edit", "program/passes"):
        assert among(folders_included_by(folder), "pool", "buffer", "kernel") == set()
        code = "".join(path.read_text() for path in (ROOT / "src" / folder).rglob("*.[ch]"))
        assert not re.search(r"\b(?!passes_run|workers_run)(\w*_run|brim_alloc)\(", code)


def test_no_folder_is_crowded():
    folders = [path for top in ("src", "sim") for path in (ROOT / top).rglob("*") if path.is_dir()]
    counts = {path: sum(each.is_file() for each in path.iterdir()) for path in folders}
    assert {path: count for path, count in counts.items() if count > 17} == {}


def test_clients_use_the_public_api_alone():
    assert [each for client in CLIENTS for each in private_includes(client)] == []


def test_the_library_exports_exactly_what_its_headers_declare():
    headers = [path for path in (ROOT / "include/brim").glob("*.h") if path.name != "sim.h"]
    code = re.sub(r"/\*.*?\*/", "", "".join(path.read_text() for path in headers), flags=re.DOTALL)
    declared = set(re.findall(r"^(?!typedef|static|#)\w[\w *]*?\b(brim_\w+)\(", code, re.MULTILINE))
    library = Path(os.environ["BRIM_BUILD"]) / "lib/libbrim.so"
    listing = subprocess.check_output(["nm", "-D", "--defined-only", "-j", library], text=True)
    assert set(listing.split()) == declared
