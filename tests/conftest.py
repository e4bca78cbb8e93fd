import gc
import os
import shutil
from functools import cache
from pathlib import Path

# Before torch is imported, and inherited by every process that a test starts. The tests run side by side, and
# threads that wait for a busy core make a tiny model many times slower.
os.environ["OMP_NUM_THREADS"] = "1"

import pytest
from hypothesis import settings

from reliability_suite.common import demo
from tests.models import stock_models
from tests.support import CONFORMANCE, pytest_runtest_protocol  # noqa: F401 (a hook)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="module")
def _frozen_heap():
    """Each run that a test starts collects garbage as it ends, and need not look through torch for it."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("RELIABILITY_TEST_DATA")
    if not folder:
        pytest.skip("RELIABILITY_TEST_DATA does not name a folder of real POPE and COCO samples")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A family's folder of random weights in the published layout. Copy it before changing it."""

    @cache
    def unpacked(name):
        folder = tmp_path_factory.mktemp(name)
        shutil.unpack_archive(CONFORMANCE / name / "checkpoint.tar.xz", folder, filter="data")
        return folder

    return unpacked


@pytest.fixture(scope="session")
def stock(tmp_path_factory):
    """An architecture's tiny checkpoint. Copy it before changing it."""
    return cache(lambda name: stock_models.save(getattr(stock_models, name), tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="session")
def llava(stock):
    return stock("llava")


@pytest.fixture
def checkpoint(tmp_path):
    """A copy of the demo's checkpoint, free to be damaged."""
    return Path(shutil.copytree(demo.CHECKPOINT, tmp_path / "checkpoint"))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    """Runs write under the working folder, and look for a config in it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)  # it would reach the runs that tests start
