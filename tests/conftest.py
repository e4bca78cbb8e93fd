import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import CONFORMANCE

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("RELIABILITY_TEST_DATA")
    if not folder:
        pytest.skip("RELIABILITY_TEST_DATA does not name a folder of real POPE and COCO samples")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def tiny_dream_vl(tmp_path_factory):
    """Random weights in the published layout. Copy the folder before changing it."""
    folder = tmp_path_factory.mktemp("dream-vl")
    shutil.unpack_archive(CONFORMANCE / "dream-vl" / "checkpoint.tar.xz", folder, filter="data")
    return folder
