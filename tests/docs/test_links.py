"""Links within the manual lead somewhere, and every page can be reached."""

import re

import pytest

from tests.docs.manual import FENCED, PAGES
from tests.support import REPOSITORY


def links(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", PAGES[page]):
        path, _, anchor = target.partition("#")
        yield ((REPOSITORY / page).parent / path).resolve() if path else REPOSITORY / page, anchor


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.+)$", FENCED.sub("", path.read_text(encoding="utf-8")))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    assert [
        (path, at) for path, at in links(page) if not path.exists() or (at and at not in anchors(path))
    ] == []


def test_the_readme_links_every_page():
    assert {REPOSITORY / page for page in PAGES} - {path for path, _ in links("README.md")} == {
        REPOSITORY / "README.md"
    }
