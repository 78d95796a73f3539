"""The manual's names, settings, codes, links and figures are those of the tree."""

import re
import runpy

from manual import FENCED, GUIDES, PAGES, ROOT, name_of

PRODUCT = ("src", "sim", "tapp", "fortran", "cli", "python")
RECORD = (ROOT / "tests" / "api" / "public.txt").read_text()


def code_in(*folders, suffixes=(".c", ".h", ".cuh", ".py", ".f90")):
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*")]
    return "\n".join(path.read_text() for path in paths if path.suffix in suffixes)


def settings_rows(heading, file="settings.md"):
    page = (ROOT / "docs" / file).read_text()
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = [line.strip("| ").split("|") for line in section.splitlines() if line.startswith("| `")]
    return [[cell.strip(" `") for cell in row] for row in rows]


def settings_names(heading, file="settings.md"):
    return {name for row in settings_rows(heading, file) for name in re.findall(r"\w+", row[0])}


def test_the_environment_variables_are_those_that_are_read():
    code = code_in(*PRODUCT)
    ours = re.findall(r'"(BRIM_(?!OK|ERROR_)\w+)"', code)
    others = re.findall(r'(?:getenv|environ\.get|setting|read_count)\("([A-Z0-9_]+)"', code)
    assert settings_names("Environment variables") == {*ours, *others}


def test_the_test_settings_are_those_that_are_read():
    read = set(re.findall(r'"(BRIM_TEST_\w+)"', code_in("tests")))
    read.discard("BRIM_TEST_SECOND_PROCESS")  # a test sets it for its own child
    assert settings_names("Test settings", "testing.md") == read


def test_the_build_options_are_cmakes():
    code = (ROOT / "CMakeLists.txt").read_text()
    code += code_in("cmake", "tests", *PRODUCT, suffixes=(".cmake", ".txt"))
    found = re.findall(r"option\((BRIM_\w+)|set\((BRIM_\w+) \S+ CACHE (?!INTERNAL)", code)
    assert settings_names("Build options") == {option or cached for option, cached in found}


def test_the_error_codes_are_the_headers():
    declared = re.findall(r"(BRIM_\w+) = (\d+)", (ROOT / "include/brim/status.h").read_text())
    assert [(name, number) for name, number, *_ in settings_rows("Error codes")] == declared


def test_the_exceptions_are_the_extensions():
    code = (ROOT / "python" / "extension" / "errors.c").read_text()
    listed = [
        (name, exception) for name, _, exception, _ in settings_rows("Error codes") if exception
    ]
    assert listed
    for name, exception in listed:
        assert exception == re.search(rf"(?:{name}|default):.*?PyExc_(\w+)", code, re.DOTALL)[1]


def test_each_option_of_the_command_is_described():
    options = set(re.findall(r"^option \w+ (\S+):", RECORD, re.MULTILINE))
    prose = FENCED.sub("", (ROOT / "docs" / "cli.md").read_text())
    described = re.findall(r"(?<![\w-])--?[a-z][a-z-]*", prose)
    assert options == set(described) - {"--help"}


def test_each_name_that_a_page_uses_exists():
    name = re.compile(r"\b(?:brim|BRIM|TAPP)_\w+")
    known = set(
        name.findall(
            code_in("include", "tests", *PRODUCT) + (ROOT / "tapp/CMakeLists.txt").read_text()
        )
    )
    known |= settings_names("Build options")
    unknown = [
        (name_of(page), each)
        for page in PAGES
        for each in name.findall(page.read_text())
        if each not in known
    ]
    assert unknown == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for target in re.findall(r"\]\((?!https:)(.*?)\)", FENCED.sub("", page.read_text())):
        file, _, anchor = target.partition("#")
        yield (page.parent / file if file else page), anchor


def test_each_link_leads_somewhere():
    broken = [
        (name_of(page), target.name, anchor)
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert {target for target, _ in links(PAGES[0])} >= set(PAGES[1:])


def test_the_readme_lists_the_guides_first():
    index = PAGES[0].read_text().split("\n## Manual\n")[1]
    listed = [ROOT / file for file in re.findall(r"\]\((.*?)\)", index)]
    assert sorted(listed[: len(GUIDES)]) == GUIDES


def test_the_chart_and_the_headlines_are_made_from_the_measured_figures():
    tool = runpy.run_path(str(ROOT / "tools" / "headline.py"))
    for path, text in tool["outputs"]().items():
        assert path.read_text() == text, "run `python3 tools/headline.py`"
    measured = re.findall(r"\d+(?:\.\d+)?", tool["TABLE"].sub("", tool["PAGE"].read_text()))
    for (measure, _), bars in tool["read_panels"]().items():
        for library, value in bars.items():
            assert value in measured, (
                f"bench/headline.tsv has {value} for {library} on {measure}, "
                "but no section of docs/performance.md does"
            )
