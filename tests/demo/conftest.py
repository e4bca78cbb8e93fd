import pytest

from reliability_suite import load_model
from tests.support import REPOSITORY


@pytest.fixture(scope="session")
def demo_folder():
    return REPOSITORY / "fixtures" / "demo"


@pytest.fixture(scope="session")
def demo_model(demo_folder):
    return load_model(demo_folder / "checkpoint", device="cpu", batch_size=64)
