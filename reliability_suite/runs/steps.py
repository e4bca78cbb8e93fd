"""Which training step a checkpoint is from."""

import re
from contextlib import suppress
from pathlib import Path

from reliability_suite.data.records import read_json
from reliability_suite.errors import DataError

_IN_NAME = re.compile(r"(?:checkpoint|ckpt|steps?|iter(?:ation)?)[-_=]?(\d{1,15})(k?)(?![^\W_]|\.\d)", re.I)


def training_step(folder: Path) -> int | None:
    """From the Trainer's state or, as when only the weights were copied, from the folder's name."""
    with suppress(DataError):
        state = read_json(folder / "trainer_state.json")
        if isinstance(state, dict) and isinstance(step := state.get("global_step"), int):
            return step
    found = _IN_NAME.findall(folder.resolve().name)
    return int(found[-1][0]) * (1000 if found[-1][1] else 1) if found else None
