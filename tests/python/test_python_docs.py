"""Runs each example of the manual's page on Python."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest
from trials import run_python

PAGE = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
EXAMPLES = re.findall(r"^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def test_the_page_has_examples():
    assert EXAMPLES


@pytest.mark.parametrize("example", EXAMPLES, ids=map(str, range(len(EXAMPLES))))
def test_an_example_prints_what_its_comments_say(example):
    for name in re.findall(r"^(?:import|from) (\w+)", example, re.MULTILINE):
        if not find_spec(name):
            pytest.skip(f"{name} is not installed")
    expected = re.findall(r"^ *print\(.*\)  # (.*)$", example, re.MULTILINE)
    assert expected and run_python(example).splitlines() == expected
