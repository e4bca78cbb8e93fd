"""The manual's pages, and the blocks of code in them."""

import re

from tests.support import REPOSITORY

PAGES = {
    path.relative_to(REPOSITORY).as_posix(): path.read_text(encoding="utf-8")
    for path in (REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md")))
}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page, language):
    return [code for kind, code in FENCED.findall(PAGES[page]) if kind == language]


def pages_with(language):
    return [page for page in PAGES if blocks(page, language)]
