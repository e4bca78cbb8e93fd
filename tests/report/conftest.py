import os
import shutil
from pathlib import Path

import pytest

from reliability_suite.common import demo
from reliability_suite.config import Options, load_settings
from reliability_suite.runs.evaluator import Evaluator
from reliability_suite.runs.run import Run
from tests.gating.conftest import command  # noqa: F401
from tests.report.runs import concluded

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="session")
def _demo_evidence(tmp_path_factory):
    store = tmp_path_factory.mktemp("traces")
    settings, _ = load_settings(Options(suite_config=str(demo.CONFIG), store=str(store)))
    run = Run(Evaluator(settings, limit=28))
    return run.measure(run.named_model())


@pytest.fixture
def evidence(_demo_evidence):
    """A small sample of the demo in every dimension, free to be changed. Its gates are those that pass."""
    copy = _demo_evidence.model_copy(deep=True)
    copy.selected = [name for name, gate in concluded(copy).gates.items() if gate.status != "fail"]
    return copy


@pytest.fixture(scope="package")
def browser():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)


@pytest.fixture
def visit(browser):
    """Opens out/report.html. Any console message, error or request fails the test."""
    contexts, trouble = [], []

    def opened(width=1200, **options):
        address = Path("out/report.html").absolute().as_uri()
        contexts.append(
            browser.new_context(viewport={"width": width, "height": 844}, offline=True, **options)
        )
        page = contexts[-1].new_page()
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error.message))
        page.on("request", lambda request: request.url == address or trouble.append(request.url))
        page.goto(address)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert trouble == []
