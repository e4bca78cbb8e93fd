"""The probes of your own that the settings name."""

import pytest


@pytest.mark.gates("own.*")
def test_meets_your_own_probes(gate):
    gate.check()
