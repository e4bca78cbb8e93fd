"""`reliability-suite run`: pytest on the shipped suites, untouched by the repository that it runs in."""

import os
from pathlib import Path
from typing import TYPE_CHECKING
from unittest.mock import patch

import typer

from reliability_suite.cli.options import takes
from reliability_suite.common.demo import SUITES
from reliability_suite.common.options import OPTIONS, Options, flag
from reliability_suite.errors import SettingsError

if TYPE_CHECKING:
    import pytest

_ISOLATED = ("--noconftest", "--import-mode=importlib", "--disable-plugin-autoload", "-p", "xdist")
# pytest would name each test by its long path into site-packages, and the closing table lists them anyway.
_QUIET = ("-q", "-rN")


@takes(*OPTIONS)
def run(options: Options, context: typer.Context) -> None:
    """Gate a checkpoint. pytest's options work too, such as -k pope, -x, -n 8 and --junitxml=FILE."""
    import pytest

    for word in context.args:
        if not "".join(word.split()).isprintable():  # pytest would echo it as it is
            raise SettingsError(f"{word!r} holds a control character")
    given = [
        flag(name) if value is True else f"{flag(name)}={value}"
        for name, values in options.given().items()
        for value in (values if isinstance(values, list) else [values])
    ]
    cache = Path("reports/.pytest_cache").absolute()
    own = [str(SUITES), "-c", str(SUITES / "pytest.ini"), "-o", f"cache_dir={cache}", *_ISOLATED, *_QUIET]
    with patch.dict(os.environ, PYTEST_ADDOPTS="", PYTEST_PLUGINS=""):
        raise typer.Exit(pytest.main([*own, *given, *context.args], plugins=[_OnlyTheSuites()]))


class _OnlyTheSuites:
    def pytest_configure(self, config: "pytest.Config") -> None:
        """Refuse a stray word, which pytest would take for a folder of tests to import."""
        import pytest

        for stray in config.args[1:]:
            raise pytest.UsageError(
                f"run takes options only, not {stray!r}; name a checkpoint with --model=PATH, "
                "and run suites of your own with pytest"
            )
