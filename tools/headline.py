"""Draws docs/headline.svg, and the first table of docs/performance.md, from bench/headline.tsv."""

import csv
import re
from html import escape
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CHART, PAGE = ROOT / "docs" / "headline.svg", ROOT / "docs" / "performance.md"
TABLE = re.compile(r"^\| Measure \| Unit \|.*?\n\n", re.MULTILINE | re.DOTALL)

# In pixels. Panels go two abreast.
MARGIN, PANEL_WIDTH, NAME_WIDTH, BAR_WIDTH, HEADING_HEIGHT, ROW_HEIGHT = 20, 420, 150, 210, 46, 24
OURS, THEIRS, INK, FAINT = "#1565c0", "#aab2bd", "#1f2328", "#59636e"

Title = tuple[str, str]  # the measure and its unit
Bars = dict[str, str]  # each library's value, as it was written


def read_panels() -> dict[Title, Bars]:
    lines = (ROOT / "bench" / "headline.tsv").read_text(encoding="utf-8-sig").splitlines()
    panels: dict[Title, Bars] = {}
    for row in csv.DictReader((each for each in lines if each[:1] != "#"), delimiter="\t"):
        panels.setdefault((row["measure"], row["unit"]), {})[row["library"]] = row["value"]
    return panels


def is_ours(library: str) -> bool:
    return library.startswith("Brim")


def label(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words, quote=False)}</text>'


def draw_panel(left: int, top: int, title: Title, bars: Bars) -> list[str]:
    """Bars start at 0. A share is drawn against a track that ends at 1."""
    is_share = title[1].startswith("share")
    scale = BAR_WIDTH / (1 if is_share else max(map(float, bars.values())))
    shapes = [
        label(left, top + 14, title[0], 'font-size="14" font-weight="bold"'),
        label(left, top + 32, title[1], f'fill="{FAINT}"'),
    ]
    for row, (library, value) in enumerate(bars.items()):
        x, y = left + NAME_WIDTH, top + HEADING_HEIGHT + row * ROW_HEIGHT
        length = scale * float(value)
        colour, weight = (OURS, "bold") if is_ours(library) else (THEIRS, "normal")
        bar = f'<rect x="{x}" y="{y}" height="17" width="{{:.0f}}" fill="{{}}"/>'
        if is_share:
            shapes.append(bar.format(BAR_WIDTH, "#eef0f3"))
        shapes += [
            bar.format(length, colour),
            label(x - 8, y + 13, library, f'text-anchor="end" font-weight="{weight}"'),
            label(x + length + 5, y + 13, value, f'font-weight="{weight}"'),
        ]
    return shapes


def chart(panels: dict[Title, Bars]) -> str:
    shapes, top, listed = [], MARGIN, list(panels.items())
    for first in range(0, len(listed), 2):
        pair = listed[first : first + 2]
        for column, (title, bars) in enumerate(pair):
            shapes += draw_panel(MARGIN + column * PANEL_WIDTH, top, title, bars)
        top += HEADING_HEIGHT + ROW_HEIGHT * max(len(bars) for _, bars in pair) + MARGIN
    size = f'width="{2 * (MARGIN + PANEL_WIDTH)}" height="{top}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} fill="{INK}"',
            ' font-family="Helvetica, Arial, sans-serif" font-size="12">',
            f'<rect {size} rx="8" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def table(panels: dict[Title, Bars]) -> str:
    rows = ["| Measure | Unit | Figures |", "| --- | --- | --- |"]
    for (measure, unit), bars in panels.items():
        figures = "; ".join(
            f"{library} **{value}**" if is_ours(library) else f"{library} {value}"
            for library, value in bars.items()
        )
        rows.append(f"| {measure} | {unit} | {figures} |")
    return "\n".join(rows) + "\n\n"


def outputs() -> dict[Path, str]:
    panels = read_panels()
    page, count = TABLE.subn(lambda _: table(panels), PAGE.read_text())
    if count != 1:
        raise ValueError(f"{PAGE} has {count} tables that start with '| Measure | Unit |', not 1")
    return {CHART: chart(panels), PAGE: page}


if __name__ == "__main__":
    for path, text in outputs().items():
        path.write_text(text)
