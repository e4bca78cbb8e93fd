"""A hash of the code of an adapter or a checkpoint: its own source, and the versions of its libraries."""

import ast
import sys
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from reliability_suite.adapters import IMPORTED_AT
from reliability_suite.common.hashing import hash_file, hash_values
from reliability_suite.errors import ModelError

_OURS = __name__.partition(".")[0]
_HUB_CODE = "transformers_modules"  # a cache of every checkpoint's code, with a folder for each

_as_imported: dict[Path, str] = {}


class UserCodeHash:
    def __init__(self, own: Iterable[str], used: Iterable[str], files: Iterable[Path] = ()) -> None:
        """The first two name imported modules. The `own` ones are hashed even if they were installed."""
        self.files: dict[Path, str] = {}
        self.without_source: list[str] = []  # modules, such as a notebook
        self._versions: dict[str, object] = {}
        self._seen = {_OURS, _HUB_CODE, *sys.stdlib_module_names}
        for name in own:
            self._add_module(name, own=True)
        for name in used:
            self._add_module(name, own=False)
        self._add_files(files)
        self._not_yet_imported = {path: _modified(path) for path in self.files.keys() - imported_files()}

    @property
    def digest(self) -> str:
        return hash_values(sorted((path.name, found) for path, found in self.files.items()), self._versions)

    def edited_since_import(self, imported_before: Collection[Path]) -> Path | None:
        """A file that may not hold the code that runs, among those imported before the factory was."""
        for path in self.files:
            if path not in imported_before:
                _as_imported[path] = self.files[path]
            elif path.stat().st_mtime < IMPORTED_AT:
                _as_imported.setdefault(path, self.files[path])
        running = sorted(self.files.keys() & set(imported_before))
        return next((path for path in running if _as_imported.get(path) != self.files[path]), None)

    def check_unchanged(self) -> None:
        """An import inside a method would run code that is newer than the hash."""
        edited = {path for path, time in self._not_yet_imported.items() if _modified(path) != time}
        for path in edited and edited & imported_files():
            raise ModelError(f"{path} changed during the run; run it again")

    def _add_module(self, name: str, *, own: bool) -> None:
        package, file = name.partition(".")[0], getattr(sys.modules.get(name), "__file__", None)
        if package == _HUB_CODE and file:
            self._add_files(Path(file).parent.glob("*.py"))
        elif self._add_package(package, own=own):
            return
        elif file and Path(file).is_file():  # it was run by its path
            self._add_files([Path(file)])
        else:
            self.without_source.append(name)

    def _add_package(self, name: str, *, own: bool = False) -> bool:
        """Whether the name can be imported. A package is taken whole, since its imports may be computed."""
        if name in self._seen:
            return True
        try:
            spec = find_spec(name)
        except (ImportError, ValueError):
            return False
        if spec is None:
            return False
        self._seen.add(name)
        places = [Path(place) for place in spec.submodule_search_locations or filter(None, [spec.origin])]
        installed = any({"site-packages", "dist-packages"} & {*place.parts} for place in places)
        if installed and not own and (versions := _versions_of(name)):
            self._versions[name] = versions
        else:
            self._add_files(file for place in places for file in (place, *place.rglob("*.py")))
        return True

    def _add_files(self, paths: Iterable[Path]) -> None:
        for path in map(Path.absolute, paths):
            if path not in self.files and path.is_file():
                self.files[path] = hash_file(path)
                for name in _imports(path):
                    self._add_package(name)


def imported_files() -> set[Path]:
    # Not getattr, on which a lazy module would import its parts.
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    return {Path(file).absolute() for file in files if isinstance(file, str)}


def _modified(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


def _imports(path: Path) -> Iterator[str]:
    """The top-level packages that a file imports, also inside its functions."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # compiled, or never imported
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


@cache
def _versions_of(package: str) -> list[tuple[str, str]]:
    """An install from git keeps its version from commit to commit, so its origin counts too."""
    found = map(metadata.distribution, _distributions().get(package, ()))
    return sorted({(each.version, each.read_text("direct_url.json") or "") for each in found})


_distributions = cache(metadata.packages_distributions)
