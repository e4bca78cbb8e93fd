"""A repository in which the manual's placeholders are real: `path/to/ckpt` is the demo, and so on."""

import shutil
import sys
from pathlib import Path

import pytest

from reliability_suite.common import demo
from tests.docs.manual import blocks
from tests.gating.conftest import Outcome, command
from tests.support import DEMO_DATA, SCENES, read_rows, write_rows

__all__ = ["command"]

SMALLER = {
    "images = 400": "images = 12",
    "per_cell = 15": "per_cell = 1",
    "dcba = true": "images_per_class = 1",
    "size = 960": "size = 32",
    '"checkpoint"': '"path/to/ckpt"',
    '"data/': '"path/to/data/',
    # At these sizes, the first is skipped and the second fails by chance.
    "[gates]": '[gates]\n"commit_step.auc" = "off"\n"demographics.*.gender_gap" = "off"',
}


@pytest.fixture(scope="session")
def small_data(tmp_path_factory):
    data = Path(shutil.copytree(DEMO_DATA, tmp_path_factory.mktemp("manual") / "data"))
    for path in (data / "pope").iterdir():
        write_rows(path, read_rows(path)[:48])
    return data


@pytest.fixture
def repository(small_data, command, monkeypatch):
    """Its settings are the demo's, with small samples. All pages share one trace store."""
    Path("path/to").mkdir(parents=True)
    Path("path/to/data").symlink_to(small_data)
    for name in ("path/to/ckpt", "path/to/next", "path/to/base"):
        shutil.copytree(demo.CHECKPOINT, name)
    shutil.copy(SCENES[0], "photo.jpg")
    settings = demo.CONFIG.read_text()
    for usual, smaller in SMALLER.items():
        assert usual in settings
        settings = settings.replace(usual, smaller)
    Path("reliability.toml").write_text(f"store = '{small_data.parent / 'traces'}'\n{settings}")
    assert command("init").code == 0
    monkeypatch.setenv(
        "RELIABILITY_DATA_MIRROR", "http://127.0.0.1:9"
    )  # nothing is lacking, so nothing is asked
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def run_pytest(capsys):
    def run(*arguments):
        try:
            code = pytest.main([*arguments, "--capture=sys"])
        finally:  # the next repository has modules of the same names
            for name in [
                name for name in sys.modules if name.partition(".")[0] in ("suites", "block_adapter")
            ]:
                del sys.modules[name]
        return Outcome(code, "".join(capsys.readouterr()))

    return run


@pytest.fixture
def block_adapter(llava, monkeypatch):
    """The manual's adapter, beside the checkpoint that it names."""
    Path("block_adapter.py").write_text(blocks("docs/adapters.md", "python")[0])
    shutil.copytree(llava, "checkpoints/final")
    monkeypatch.delitem(sys.modules, "block_adapter", raising=False)
