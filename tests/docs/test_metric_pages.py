"""The pages under docs/metrics/ state the limits that the code applies."""

import re
from pathlib import Path

import pytest

from reliability_suite.config import parse_settings
from reliability_suite.gates import Limit
from reliability_suite.propositions import TASKS

DOCS = Path(__file__).parents[2] / "docs"
HEADINGS = ["What it measures", "Metrics", "How it differs from the paper", "When it fails"]
LIMIT = re.compile(r"At least (?P<min>\S+)|At most (?P<max>\S+)|(?P<low>\S+) to (?P<high>\S+)")

EVERYTHING = parse_settings({"mme": {"enabled": True}, "length_bias": {"easy": True, "dcba": True}})


def page_of(dimension):
    return f"metrics/{dimension.partition('.')[0].replace('_', '-')}.md"


PAGES = sorted(set(map(page_of, EVERYTHING.scorers)))


def sections(page):
    _, *parts = re.split(r"^## (.*)\n", (DOCS / page).read_text(encoding="utf-8"), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def applied(page):
    """As pairs, so that two splits with different limits cannot share one row."""
    return {
        (key, spec.default)
        for name, dimension in EVERYTHING.scorers.items()
        if page_of(name) == page
        for key, spec in dimension.specs.items()
        if spec.default
    }


def stated(text):
    found = set()
    for names, cell in re.findall(r"^\| (`.*?) \|.*\| (.+) \|$", text, flags=re.MULTILINE):
        match = LIMIT.fullmatch(cell)
        assert match, f"{names} has {cell!r} for a limit"
        low, high = match["min"] or match["low"], match["max"] or match["high"]
        limit = Limit(min=low and float(low), max=high and float(high))
        for name in re.findall(r"`(.*?)`", names):
            found |= {(name.replace("<task>", task), limit) for task in TASKS}
    return found


@pytest.mark.parametrize("page", PAGES)
def test_a_page_has_every_default_limit_and_no_other(page):
    assert stated(sections(page)["Metrics"]) == applied(page)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("At least 0.80", "At least 0.85"),
        ("At least 0.80", "At most 0.80"),
        (" At least 0.80", ""),
        ("-0.10 to 0.10", "At most 0.10"),
        ("`f1`", "`f_1`"),
        ("`f1`", "`f1`, `accuracy`"),
    ],
)
def test_a_page_that_has_drifted_is_caught(old, new):
    page = "metrics/pope.md"
    assert stated(sections(page)["Metrics"].replace(old, new)) != applied(page)


@pytest.mark.parametrize("page", PAGES)
def test_a_page_has_the_usual_headings_and_is_in_the_index(page):
    assert list(sections(page))[: len(HEADINGS)] == HEADINGS
    assert f"]({page})" in (DOCS / "metrics.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES)
def test_a_page_says_what_to_do_about_each_gate(page):
    advice = sections(page)["When it fails"]
    explained = {name.replace("<task>", task) for name in re.findall(r"`(.*?)`", advice) for task in TASKS}
    assert {key for key, _ in applied(page)} <= explained
