"""Replies, prompts, file names and model names stay text."""

import pytest
from markdown_it import MarkdownIt

from reliability_suite.report import failure_message
from tests.report.runs import REGRESSED, concluded, with_baseline, written

MARKUP = "</script></pre><b onclick='x'>\"` [link](y) ![z](y) | @team *a*\n# b \x1b[2J\x9b\u202e"


@pytest.fixture
def marked_up(evidence):
    item = with_baseline(evidence)
    baseline = evidence.baseline
    evidence.demo = False
    evidence.subject = baseline.subject = baseline.source = MARKUP
    item.id = item.image = item.prompt = item.reply = item.fault = MARKUP
    item.trace = item.trace.model_copy(update={"spans": [(0, 11), (11, len(MARKUP))]})
    baseline.changes[REGRESSED].broken = [MARKUP]
    baseline.replies = {"pope.random": {MARKUP: MARKUP}}
    baseline.decoding = {"chair": {"stop": ([], MARKUP)}}
    baseline.not_compared = {MARKUP: MARKUP}
    evidence.first_contact.warnings = [MARKUP]
    evidence.metrics["language.error_rate"].skip = MARKUP
    evidence.settings["chair"]["prompt"] = MARKUP
    return evidence


def test_no_output_holds_a_terminal_code(marked_up):
    message = failure_message(REGRESSED, concluded(marked_up).gates[REGRESSED], marked_up)
    for text in (message, *written(marked_up)):
        assert "\\x1b[2J" in text
        assert not {"\x1b", "\x9b", "\u202e"} & set(text)


@pytest.mark.parametrize("error", [None, MARKUP])
def test_markdown_holds_them_only_as_code(marked_up, error):
    marked_up.error = error
    blocks = MarkdownIt().enable("table").parse(written(marked_up)[1])
    tokens = [token for block in blocks for token in block.children or [block]]
    holding = [token.type for token in tokens if any(part in token.content for part in ("onclick", "@team"))]
    assert len(holding) >= 6
    assert set(holding) == {"code_inline"}


def test_the_page_and_its_replay_show_them_as_text(marked_up, visit):
    written(marked_up)
    page = visit()
    example = page.locator("[id='pope.random'] article").first
    example.get_by_role("slider").fill("0")
    assert example.locator(".reply").text_content() == MARKUP[:-6] + "\\x1b[2J\\x9b\\u202e"
    assert example.locator("[data-masked]").count() == 2
    assert (page.locator("b, [onclick]").count(), page.locator("script").count()) == (0, 1)
