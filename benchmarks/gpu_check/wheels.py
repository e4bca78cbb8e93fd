"""Download the wheels that a GPU machine without a network may lack. The check unpacks them there."""

import argparse
import re
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from . import REPOSITORY

FOLDER = REPOSITORY / "wheels"
_PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
# The project itself is there for its version, which a run records. The CUDA tests import the last two.
_REQUIRED = [_PROJECT["name"], *_PROJECT["dependencies"], "hypothesis", "peft"]
# Too large to carry, so the GPU machine must have them.
_NOT_CARRIED = {"numpy", "pyarrow", "scikit-learn", "scipy", "torch"}
_LIMIT_MIB = 52  # with the checkout, under 64
_PLATFORMS = ["manylinux2014_x86_64", *(f"manylinux_2_{minor}_x86_64" for minor in range(17, 29))]


def required_names() -> list[str]:
    return [re.split(r"[^\w.-]", requirement)[0] for requirement in _REQUIRED]


def unmet() -> list[str]:
    """The requirements that this Python lacks, or has at another version."""
    try:
        from packaging.requirements import Requirement
    except ImportError:
        return ["packaging"]

    def is_met(requirement: Requirement) -> bool:
        try:
            return requirement.specifier.contains(metadata.version(requirement.name), prereleases=True)
        except metadata.PackageNotFoundError:
            return False

    return [text for text in _REQUIRED if not is_met(Requirement(text))]


def unpack_if_needed(folder: Path, site: Path) -> list[str]:
    """Unpack all the wheels or none, since they were tested together, and name them. Nothing is installed."""
    carried = sorted(folder.glob("*.whl")) if unmet() else []
    for path in carried:
        with ZipFile(path) as wheel:
            wheel.extractall(site)
    return [path.name for path in carried]


def pins(markers: Mapping[str, str]) -> list[str]:
    """The requirements and all that they need, at the versions that are installed here."""
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    pinned, seen, waiting = set(), set(), [(Requirement(text), "") for text in _REQUIRED]
    while waiting:
        requirement, extra = waiting.pop()
        name = canonicalize_name(requirement.name)
        if name in (*_NOT_CARRIED, _PROJECT["name"]) or (requirement, extra) in seen:
            continue
        seen.add((requirement, extra))
        if requirement.marker and not requirement.marker.evaluate({**markers, "extra": extra}):
            continue
        installed = metadata.distribution(name)
        pinned.add(f"{name}=={installed.version}")
        needs = map(Requirement, installed.requires or [])
        waiting += [(need, extra) for need in needs for extra in ("", *requirement.extras)]
    return sorted(pinned)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check.wheels", description=__doc__)
    parser.add_argument("python", help="the version of Python on the GPU machine, such as 3.12")
    python = parser.parse_args().python
    markers = {"python_version": python, "python_full_version": f"{python}.0", "sys_platform": "linux"}
    markers |= {"platform_system": "Linux", "platform_machine": "x86_64"}
    target = [
        "--only-binary=:all:",
        f"--python-version={python}",
        *(f"--platform={tag}" for tag in _PLATFORMS),
    ]
    pip = [sys.executable, "-m", "pip", "--quiet"]
    with TemporaryDirectory() as folder:
        subprocess.run(
            [*pip, "download", "--no-deps", f"--dest={folder}", *target, *pins(markers)], check=True
        )
        subprocess.run([*pip, "wheel", "--no-deps", f"--wheel-dir={folder}", REPOSITORY], check=True)
        sizes = [path.stat().st_size / 2**20 for path in Path(folder).iterdir()]
        if sum(sizes) > _LIMIT_MIB:
            sys.exit(f"The wheels take {sum(sizes):.0f} MiB, and at most {_LIMIT_MIB} can be carried.")
        for old in FOLDER.glob("*.whl"):
            old.unlink()
        shutil.copytree(folder, FOLDER, dirs_exist_ok=True)
    print(f"{len(sizes)} wheels for Python {python}, {sum(sizes):.0f} MiB, are in {FOLDER}")
    print(f"The GPU machine must have its own {', '.join(sorted(_NOT_CARRIED))}.")


if __name__ == "__main__":
    main()
