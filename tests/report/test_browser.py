import pytest

from reliability_suite.report.examples import examples
from tests.report.runs import concluded, measured, with_baseline, written

pytestmark = pytest.mark.slow

PHONE = 390


def background(locator):
    return locator.evaluate("element => getComputedStyle(element).backgroundColor")


def test_the_replay_writes_each_token_at_its_step(evidence, visit):
    written(evidence)
    trace = examples(concluded(evidence), "chair")[0].trace
    page = visit()
    page.clock.install()
    example = page.locator("#chair article").first

    def shown():
        return "".join(example.locator(".token:not([data-masked])").all_text_contents())

    assert example.locator("img").evaluate("image => image.naturalWidth") > 0
    assert shown() == trace.text
    for step in range(0, trace.steps + 1, 4):
        example.get_by_role("slider").fill(str(step))
        by_then = [
            span for span, at in zip(trace.spans, trace.commit_step, strict=True) if span and at <= step
        ]
        assert shown() == "".join(trace.text[start:end] for start, end in by_then)

    page.clock.pause_at(page.evaluate("Date.now() / 1000") + 60)
    example.get_by_role("button", name="Replay").click()
    assert shown() == ""
    page.clock.run_for(2100)
    example.get_by_role("button", name="Pause").click()
    page.clock.run_for(5000)
    assert example.locator("output").text_content() == "step 12 of 24"
    example.get_by_role("button", name="Replay").click()
    page.clock.run_for(5000)
    assert (shown(), example.get_by_role("button").text_content()) == (trace.text, "Replay")


def test_without_javascript_the_evidence_reads_and_the_switch_works(evidence, visit):
    written(evidence)
    page = visit(java_script_enabled=False)
    reply = page.locator("#chair .reply").first
    assert reply.inner_text() == examples(concluded(evidence), "chair")[0].reply
    assert page.get_by_role("button", name="Replay").count() == 0
    by_step = background(reply.locator(".token").first)
    page.locator("#chair").get_by_label("by confidence").check()
    assert background(reply.locator(".token").first) != by_step


@pytest.mark.parametrize("width", [PHONE, 1200])
def test_the_first_screen_has_the_verdict_the_failures_and_the_gaps(evidence, visit, width):
    with_baseline(evidence)
    for name in evidence.metrics:
        if name.endswith("invalid_rate") and name in evidence.selected:
            measured(evidence, name, 0.5)
    written(evidence)
    page = visit(width)
    assert page.locator("h1").inner_text().startswith("FAIL")
    for part in ("h1", "#failed", "#not-measured li >> nth=0"):
        box = page.locator(part).bounding_box()
        assert box["y"] + box["height"] <= page.viewport_size["height"]

    links = page.eval_on_selector_all("a", "links => links.map(link => link.getAttribute('href'))")
    assert set(links) <= set(page.eval_on_selector_all("[id]", "all => all.map(one => '#' + one.id)"))
    page.eval_on_selector_all("details", "all => all.forEach(one => one.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_an_error_reads_in_light_and_dark(evidence, visit):
    evidence.error, evidence.metrics, evidence.sections = f"{'/folder' * 30} is missing", {}, {}
    written(evidence)
    light, dark = (visit(PHONE, color_scheme=scheme) for scheme in ("light", "dark"))
    assert evidence.error in dark.locator("header").inner_text()
    assert dark.evaluate("document.documentElement.scrollWidth") == PHONE
    assert background(light.locator("body")) == "rgb(255, 255, 255)" != background(dark.locator("body"))
