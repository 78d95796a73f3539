"""The tree keeps to the layers of docs/architecture.md."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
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
    "program",
    "einsum",
    "ops",
    "runtime",
]
CLIENTS = ["tapp", "fortran", "cli", "python", "examples"]


def private_includes(folder):
    files = sorted(path for path in (ROOT / folder).rglob("*") if path.suffix in (".c", ".h"))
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


def test_clients_use_the_public_api_alone():
    assert [each for client in CLIENTS for each in private_includes(client)] == []


def test_the_library_exports_exactly_what_its_headers_declare():
    headers = [path for path in (ROOT / "include/brim").glob("*.h") if path.name != "sim.h"]
    code = re.sub(r"/\*.*?\*/", "", "".join(path.read_text() for path in headers), flags=re.DOTALL)
    declared = set(re.findall(r"^(?!typedef|static|#)\w[\w *]*?\b(brim_\w+)\(", code, re.MULTILINE))
    library = Path(os.environ["BRIM_BUILD"]) / "lib/libbrim.so"
    listing = subprocess.check_output(["nm", "-D", "--defined-only", "-j", library], text=True)
    assert set(listing.split()) == declared
