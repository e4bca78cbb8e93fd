"""Content hashes, which name checkpoints, images and traces and also draw the seeded samples."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

import xxhash


def hash_bytes(content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(content)


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def hash_values(*values: object) -> str:
    """Hash anything that JSON can hold."""
    return hash_bytes(json.dumps(values, sort_keys=True).encode())


def hash_files(paths: Iterable[Path]) -> dict[str, str]:
    """Each file's hash, by its name."""
    return {path.name: hash_file(path) for path in paths}
