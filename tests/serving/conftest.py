import pytest

from tests.gating.conftest import command, project, run_suites
from tests.serving.server import serving

__all__ = ["command", "project", "run_suites"]

KEY = "made-up/Key+0123456789"


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("openai._base_client.INITIAL_RETRY_DELAY", 0.001)


@pytest.fixture
def server(monkeypatch, quick_retries):
    monkeypatch.setenv("SERVER_KEY", KEY)
    with serving() as mock:
        yield mock
