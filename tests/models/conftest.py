from tests.support import pytest_runtest_protocol  # noqa: F401 (it applies to the whole session)
