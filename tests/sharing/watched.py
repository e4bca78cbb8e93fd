"""Loaded into each process of a run: it logs every batch, and can kill one process before it stores one."""

import os
import signal
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from reliability_suite.cli import main
from reliability_suite.runs.trace_store import TraceIndex, trace_key

if os.environ.get("CUDA_STANDIN"):  # the tests run on imitated GPUs, so this process must too
    import_module("standin")

_add, _batches = TraceIndex.add, []


def _watched(index, batch):
    _batches.append(batch)
    with Path(f"{os.getpid()}.decoded").open("a") as log:
        log.write(" ".join(map(trace_key, batch)) + "\n")
    # A quick process must not finish everything before the others have started.
    deadline = time.monotonic() + 60
    while len(list(Path().glob("*.decoded"))) < int(os.environ["DECODERS"]) and time.monotonic() < deadline:
        time.sleep(0.05)
    if os.environ.get("KILL") and len(_batches) == 2:
        with suppress(FileExistsError):
            with Path("lost").open("x") as lost:
                lost.write(" ".join(map(trace_key, batch)))
            os.kill(os.getpid(), signal.SIGKILL)
    _add(index, batch)


TraceIndex.add = _watched

if __name__ == "__main__":
    main()
