"""Reads the benchmarks' tab-separated files, which may have blank lines and # comments."""

import csv
from pathlib import Path


def lines_of(text: str) -> list[str]:
    return [line for line in text.splitlines() if line.strip() and not line.startswith("#")]


def parse_table(text: str) -> list[dict[str, str]]:
    return list(csv.DictReader(lines_of(text), delimiter="\t"))


def read_table(path: Path) -> list[dict[str, str]]:
    return parse_table(path.read_text("utf-8-sig"))


def read_rows(path: Path) -> list[list[str]]:
    """For a file with no header."""
    return [line.split("\t") for line in lines_of(path.read_text("utf-8-sig"))]


def parse_extents(text: str) -> dict[str, int]:
    """From text such as "i=3,j=4"."""
    pairs = (pair.split("=") for pair in text.split(",") if pair)
    return {label: int(extent) for label, extent in pairs}
