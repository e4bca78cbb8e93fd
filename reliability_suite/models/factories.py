"""Finding and calling a user's `package.module:factory`."""

import inspect
import pkgutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from reliability_suite.common.user_code import wrap_errors
from reliability_suite.errors import ModelError, SettingsError
from reliability_suite.models.options import ModelOptions


def find_factory(name: str) -> Callable[..., object]:
    if str(Path.cwd()) not in sys.path:  # as under `python -m`
        sys.path.insert(0, str(Path.cwd()))
    with wrap_errors(f"importing {name}"):
        factory = pkgutil.resolve_name(name)
    if not callable(factory):
        raise ModelError(f"{name} is not a function or a class")
    return factory


def factory_keywords(options: ModelOptions) -> dict[str, Any]:
    """The load options that are set become its keywords, so that none is ignored."""
    return options.model_dump(exclude={"batch_size", "adapter"}, exclude_defaults=True)


def call_factory(factory: Callable[..., object], name: str, keywords: Mapping[str, Any]) -> object:
    try:
        inspect.signature(factory).bind(**keywords)
    except TypeError as error:
        raise SettingsError(f"{name} cannot be called with the load options {keywords}: {error}") from None
    with wrap_errors(name):
        return factory(**keywords)
