import socket
from pathlib import Path

import pytest
from huggingface_hub import constants

from reliability_suite.downloads import client
from reliability_suite.models.checkpoints import hub
from tests.fetching import published
from tests.fetching.server import Server
from tests.gating.conftest import command

__all__ = ["command"]


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """Every address leads here, and no other host can be looked up."""
    server, look_up = Server(), socket.getaddrinfo

    def on_loopback(host, *rest, **options):
        if host != "127.0.0.1":
            pytest.fail(f"a test tried to reach {host}")
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", on_loopback)
    monkeypatch.setattr(client._RETRY, "backoff_factor", 0)
    monkeypatch.setenv("RELIABILITY_DATA_MIRROR", server.url)
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_HUB_CACHE", "HF_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    # The hub client read those when it was imported.
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", server.url)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hf/hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(hub, "_silent_until", 0.0)
    yield server
    server.close()


@pytest.fixture
def sources(server, monkeypatch):
    """Publishes the demo's data. Gives a way to write settings with only some dimensions on."""
    for url, content in published.files().items():
        server.publish(url, content)
    published.pin_demo(monkeypatch.setitem)
    return lambda *on, **changes: Path("reliability.toml").write_text(published.config(*on, **changes))


@pytest.fixture
def data(command):
    def run(verb, *arguments):
        outcome = command("data", verb, "--data=data", *arguments, *["--yes"] * (verb == "fetch"))
        assert "Traceback" not in outcome.output
        return outcome

    return run


def visible(folder):
    """The files that a reader could take for data."""
    paths = (path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file())
    return sorted(str(path) for path in paths if not any(part.startswith(".") for part in path.parts))
