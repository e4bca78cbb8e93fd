"""Full and read-only disks, without the right to mount one."""

import ctypes
import os
import resource
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest.mock import patch

_CAPABILITIES_V3, _DAC_OVERRIDE = 0x20080522, 1 << 1


@contextmanager
def full_past(size):
    """No file of this process can grow beyond `size`."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with patch.object(sys, "dont_write_bytecode", True):  # Python would keep a truncated .pyc
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def read_only(folder):
    modes = {path: path.stat().st_mode for path in (Path(folder), *Path(folder).rglob("*"))}
    try:
        for path, mode in modes.items():
            path.chmod(mode & ~0o222)
        with _bound_by_permissions() if os.geteuid() == 0 else nullcontext():
            yield
    finally:
        for path, mode in modes.items():
            path.chmod(mode)


@contextmanager
def _bound_by_permissions():
    """Root gives up, for this thread and for a while, its right to write anywhere."""
    libc, header = ctypes.CDLL(None), (ctypes.c_uint32 * 2)(_CAPABILITIES_V3, 0)
    before = (ctypes.c_uint32 * 6)()
    assert libc.capget(header, before) == 0
    assert libc.capset(header, (ctypes.c_uint32 * 6)(before[0] & ~_DAC_OVERRIDE, *before[1:])) == 0
    try:
        yield
    finally:
        libc.capset(header, before)
