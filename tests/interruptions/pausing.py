"""Loaded into each process of a run: it waits at the stage in PAUSE_AT until the file `go` appears."""

import os
import time
from pathlib import Path

from reliability_suite.cli import main
from tests.interruptions.stages import step_in


def _pause():
    Path(f"{os.getpid()}.paused").touch()
    while not Path("go").exists():
        time.sleep(0.02)


step_in(os.environ["PAUSE_AT"], _pause)

if __name__ == "__main__":
    main()
