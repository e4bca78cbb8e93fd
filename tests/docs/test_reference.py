"""The reference pages are what the code generates."""

import pytest

from docs.reference.generate import PAGES, setting_rows
from tests.support import REPOSITORY


@pytest.mark.parametrize("name", PAGES)
def test_the_page_is_up_to_date(name):
    written = (REPOSITORY / "docs" / "reference" / name).read_text(encoding="utf-8")
    assert written == "".join(PAGES[name]()), "run `make docs`"


def test_every_setting_is_described():
    rows = {key: meaning for key, _, meaning in setting_rows()}
    assert rows.keys() >= {"seed", "data.pope", "language.judge.url", "own.NAME.check", "gates.NAME.rule_out"}
    assert [key for key, meaning in rows.items() if not meaning] == []
