"""Adds what has become public to public.txt: python3 tests/api/record.py [BUILD_FOLDER]

It refuses if anything that is recorded has gone or changed.
"""

import re
import sys
from pathlib import Path

import c_surface
import python_surface

ROOT = Path(__file__).resolve().parents[2]
RECORD = Path(__file__).with_name("public.txt")
HEADING = """\
# All that is public, and so is kept. Sizes are those of 64-bit Linux.
# To record an addition, run `make` and then `python3 tests/api/record.py`.
"""


def recorded():
    lines = RECORD.read_text().splitlines()
    return dict(line.split(": ", 1) for line in lines if not line.startswith("#"))


def of_settings(page):
    """Brim's own environment variables. Another test ties the page to the code."""
    section = page.split("## Environment variables")[1].split("\n## ")[0]
    return {f"variable {name}": "read" for name in re.findall(r"^\| `(BRIM_\w+)`", section, re.M)}


def present(build):
    found = (
        c_surface.of_headers(ROOT / "include")
        | c_surface.of_libraries(build / "lib")
        | c_surface.of_command(build / "bin" / "brim")
        | python_surface.of_package(ROOT / "python")
        | of_settings((ROOT / "docs" / "settings.md").read_text())
    )
    if not (build / "lib" / "libbrim_fortran.so").exists():  # it needs a Fortran compiler
        found |= {key: value for key, value in recorded().items() if "libbrim_fortran" in key}
    return found


def first_number(value):
    return int(re.search(r"\d+", value)[0])


def breaks(old, new):
    """Why programs that were built on `old` may fail with `new`."""
    found = []
    for key, value in old.items():
        is_sized = f"field {key.removeprefix('struct ')}.size" in old
        if key not in new:
            found.append(f"{key} is gone")
        elif new[key] != value and not (is_sized and first_number(new[key]) > first_number(value)):
            found.append(f"{key} was '{value}', and is '{new[key]}'")
    for key in sorted(new.keys() - old.keys()):
        owner = re.sub(r"^field (\w+)\..*", r"struct \1", key)
        if owner in old and first_number(new[key]) < first_number(old[owner]):
            found.append(f"{key} lies in the struct's old bytes, which older programs leave unset")
    return found


def main():
    now = present(Path(sys.argv[1] if len(sys.argv) > 1 else ROOT / "build"))
    if found := breaks(recorded(), now):
        sys.exit("\n".join([*found, "Nothing was recorded, since that breaks the public API."]))
    RECORD.write_text(HEADING + "".join(f"{key}: {now[key]}\n" for key in sorted(now)))


if __name__ == "__main__":
    main()
