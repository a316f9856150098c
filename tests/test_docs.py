"""The Python examples and relative links in the README and the manual."""

import re
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parents[1]
PAGES = [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]
PYTHON_EXAMPLES = [
    pytest.param(code, id=f"{page.name}-{index}")
    for page in PAGES
    for index, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
]


def list_heading_anchors(path):
    headings = re.findall(r"^#+ (.+)", path.read_text(), re.MULTILINE)
    return [heading.lower().replace("`", "").replace(" ", "-") for heading in headings]


def test_python_examples_are_discovered():
    assert PYTHON_EXAMPLES


@pytest.mark.parametrize("code", PYTHON_EXAMPLES)
def test_python_example_passes_its_assertions(code):
    assert "assert" in code
    exec(code, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for relative_path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / relative_path if relative_path else page
        assert target.is_file()
        if anchor:
            assert anchor in list_heading_anchors(target)
