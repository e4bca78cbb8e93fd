"""Which files a repository lacks, and writing them."""

import json
import os
import re
from importlib.metadata import distribution
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from reliability_suite.common.demo import SUITES
from reliability_suite.common.options import not_blank
from reliability_suite.config import find_config
from reliability_suite.data.records import read_text
from reliability_suite.errors import SettingsError, StorageError
from reliability_suite.report.toml_export import toml_value

_DATA = "~/.cache/reliability-suite/data"  # outside the repository, where a CI checkout cannot clean it away
_PLUGIN = "reliability_suite.plugin"
# Braces are GitHub's, and TOML's.
_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    variable_start_string="<<",
    variable_end_string=">>",
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def add_to(repository: Path, *, suites: str, data: str | None, github: bool) -> dict[Path, bool]:
    """Write the files that a repository lacks. Gives each path, and whether it was added."""
    if not repository.is_dir():
        raise SettingsError(f"{repository} is not a folder")
    files = _suite_files(repository, suites) | _config_file(repository, data)
    if not (repository / "reports").exists():
        files[repository / "reports" / ".gitignore"] = "*\n"
    if github:
        workflow = _render("workflow.yml", suites=suites, source=_git_source())
        files[repository / ".github" / "workflows" / "reliability.yml"] = workflow
    return {path: _write_if_absent(path, text) for path, text in files.items()}


def next_steps(*, suites: str, github: bool) -> str:
    return _render("next_steps.txt", suites=suites, github=github)


def _render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)


def _suite_files(repository: Path, name: str) -> dict[Path, str]:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise SettingsError(f"--suites takes a name of letters, digits and underscores, not {name!r}")
    folder, ini = repository / name, repository / name / "pytest.ini"
    taken = folder.exists() and (not folder.is_dir() or any(folder.iterdir()))
    if taken and not (ini.is_file() and _PLUGIN in read_text(ini)):
        raise SettingsError(
            f"{folder} has files of your own, and ours would change how pytest runs them; "
            "choose another folder with --suites=NAME"
        )
    shipped = [SUITES / "pytest.ini", *sorted(SUITES.glob("test_*.py"))]
    return {folder / path.name: read_text(path) for path in shipped} | {
        folder / "conftest.py": _render("conftest.py.txt"),
        folder / "__init__.py": "# As a package, this folder's conftest.py cannot take the place of yours.\n",
    }


def _config_file(repository: Path, data: str | None) -> dict[Path, str]:
    """The settings file to add. One that applies already is kept, since a new file would hide it."""
    if existing := find_config([repository.absolute()]):
        if data is not None:
            raise SettingsError(f"{existing} exists, so --data cannot be written; set data.root there")
        return {Path(os.path.relpath(existing)): ""}
    root = _DATA if data is None else not_blank(data, "--data")
    if not (Path(root).expanduser().is_absolute() or repository.samefile(".")):
        root = Path(os.path.relpath(Path(root).resolve(), repository.resolve())).as_posix()
    return {repository / "reliability.toml": _render("reliability.toml", data=toml_value(root))}


def _git_source() -> str:
    """What pip needs to install this very commit, if it came from a git host. Never a password."""
    origin = json.loads(distribution("reliability-suite").read_text("direct_url.json") or "{}")
    address = re.fullmatch(r"(https://|ssh://)(?:(git@)|[^/]*@)?([\w.:/~-]+)", origin.get("url", ""))
    if not (address and "vcs_info" in origin):
        return ""
    return f"git+{''.join(address.groups(''))}@{origin['vcs_info']['commit_id']}"


def _write_if_absent(path: Path, text: str) -> bool:
    if os.path.lexists(path):
        return False
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8", newline="\n") as file:
            file.write(text)
    except OSError as error:
        if path.is_file() and not isinstance(error, FileExistsError):
            path.unlink()  # or the next try would keep half a file
        raise StorageError(f"{path} cannot be written: {error.strerror}") from None
    return True
