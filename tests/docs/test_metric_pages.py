"""The pages under docs/metrics/ state the limits that the code applies."""

import re

import pytest

from reliability_suite.config import parse_settings
from reliability_suite.gates import Limit
from reliability_suite.propositions import TASKS
from tests.docs.manual import PAGES

HEADINGS = ["metrics", "how it differs from the paper", "when it fails"]
LIMIT = re.compile(r"At least (?P<min>\S+)|At most (?P<max>\S+)|(?P<low>\S+) to (?P<high>\S+)")

EVERYTHING = parse_settings({"mme": {"enabled": True}, "length_bias": {"easy": True, "dcba": True}})
DIMENSIONS = sorted({name.partition(".")[0] for name in EVERYTHING.scorers})


def split(text, heading):
    _, *parts = re.split(rf"^{heading} (.*)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def chapter(dimension):
    """The page, title and text of the one chapter that gives this dimension's metric names."""
    (found,) = [
        (page, title, text)
        for page in PAGES
        if page.startswith("docs/metrics/")
        for title, text in split(PAGES[page], "##").items()
        if f"The names are `{dimension}." in text
    ]
    return found


def sections(dimension):
    _, title, text = chapter(dimension)
    return {heading.removeprefix(f"{title}: "): body for heading, body in split(text, "###").items()}


def applied(dimension):
    """As pairs, so that two splits with different limits cannot share one row."""
    return {
        (key, spec.default)
        for name, part in EVERYTHING.scorers.items()
        if name.partition(".")[0] == dimension
        for key, spec in part.specs.items()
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


@pytest.mark.parametrize("dimension", DIMENSIONS)
def test_a_chapter_has_every_default_limit_and_no_other(dimension):
    assert stated(sections(dimension)["metrics"]) == applied(dimension)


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
def test_a_chapter_that_has_drifted_is_caught(old, new):
    assert stated(sections("pope")["metrics"].replace(old, new)) != applied("pope")


@pytest.mark.parametrize("dimension", DIMENSIONS)
def test_a_chapter_has_the_usual_headings_and_is_in_the_overview(dimension):
    assert list(sections(dimension))[: len(HEADINGS)] == HEADINGS
    page, title, _ = chapter(dimension)
    assert f"]({page.removeprefix('docs/')}#{title.lower().replace(' ', '-')})" in PAGES["docs/metrics.md"]


@pytest.mark.parametrize("dimension", DIMENSIONS)
def test_a_chapter_says_what_to_do_about_each_gate(dimension):
    advice = sections(dimension)["when it fails"]
    explained = {name.replace("<task>", task) for name in re.findall(r"`(.*?)`", advice) for task in TASKS}
    assert {key for key, _ in applied(dimension)} <= explained
