"""`reliability-suite run`: pytest on the shipped suites, untouched by the repository that it runs in."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from unittest.mock import patch

import typer

from reliability_suite.cli.options import (
    Base,
    Data,
    Device,
    DType,
    ItemLimit,
    ModelName,
    ProfileName,
    SteeringFile,
    Store,
    SuiteConfig,
    option,
)
from reliability_suite.common.demo import SUITES
from reliability_suite.common.options import REQUIRE_COMPLETE
from reliability_suite.errors import SettingsError

if TYPE_CHECKING:
    import pytest

_APART = ("--noconftest", "--import-mode=importlib", "--disable-plugin-autoload", "-p", "xdist")
# pytest would name each test by its long path into site-packages, and the closing table lists them anyway.
_QUIET = ("-q", "-rN")


def run(
    context: typer.Context,
    model: ModelName = None,
    data: Data = None,
    baseline: Annotated[str | None, option("--baseline")] = None,
    out: Annotated[str | None, option("--out")] = None,
    profile: ProfileName = None,
    limit: ItemLimit = None,
    require_complete: Annotated[bool, typer.Option("--require-complete", help=REQUIRE_COMPLETE)] = False,
    suite_config: SuiteConfig = None,
    base: Base = None,
    steering: SteeringFile = None,
    step: Annotated[str | None, option("--step")] = None,
    store: Store = None,
    device: Device = None,
    dtype: DType = None,
) -> None:
    """Gate a checkpoint. pytest's options work too, such as -k pope, -x, -n 8 and --junitxml=FILE."""
    import pytest

    for word in context.args:
        if not "".join(word.split()).isprintable():  # pytest would echo it as it is
            raise SettingsError(f"{word!r} holds a control character")
    given = [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in context.params.items()
        if value is not None and value is not False
    ]
    cache = Path("reports/.pytest_cache").absolute()
    own = [str(SUITES), "-c", str(SUITES / "pytest.ini"), "-o", f"cache_dir={cache}", *_APART, *_QUIET]
    with patch.dict(os.environ, PYTEST_ADDOPTS="", PYTEST_PLUGINS=""):
        raise typer.Exit(pytest.main([*own, *given, *context.args], plugins=[_OnlyTheSuites()]))


class _OnlyTheSuites:
    def pytest_configure(self, config: "pytest.Config") -> None:
        """pytest would take a stray word for a folder of tests, and import what it finds there."""
        import pytest

        for stray in config.args[1:]:
            raise pytest.UsageError(
                f"run takes options only, not {stray!r}; name a checkpoint with --model=PATH, "
                "and run suites of your own with pytest"
            )
