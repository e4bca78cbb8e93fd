"""MME, when it is turned on: has the model kept its general ability?"""

import pytest


@pytest.mark.gates("mme.*")
def test_keeps_its_general_ability(gate):
    gate.check()
