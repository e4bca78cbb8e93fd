"""Calling the function that `--model=package.module:factory` names."""

import inspect
import pkgutil
import re
import sys
from pathlib import Path

from reliability_suite.common.user_code import wrap_errors
from reliability_suite.errors import ModelError, SettingsError
from reliability_suite.models.options import ModelOptions

_NAME = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")


def names_a_factory(source: str) -> bool:
    return bool(_NAME.fullmatch(source)) and not Path(source).exists()


def call_factory(source: str, options: ModelOptions) -> object:
    """The load options that are set become its keywords, so that none is ignored."""
    if str(Path.cwd()) not in sys.path:  # as under `python -m`
        sys.path.insert(0, str(Path.cwd()))
    with wrap_errors(f"importing {source}"):
        factory = pkgutil.resolve_name(source)
    if not callable(factory):
        raise ModelError(f"{source} is not a function or a class")
    keywords = options.model_dump(exclude={"batch_size"}, exclude_defaults=True)
    try:
        inspect.signature(factory).bind(**keywords)
    except TypeError as error:
        raise SettingsError(f"{source} cannot be called with the load options {keywords}: {error}") from None
    with wrap_errors(source):
        return factory(**keywords)
