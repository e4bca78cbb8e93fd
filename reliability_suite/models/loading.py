"""From a folder, a hub id, a server's address, a factory's name or an object in memory, to a model."""

import inspect
import os
import pkgutil
import re
import sys
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from reliability_suite.adapters import LoopAdapter, MaskedAdapter
from reliability_suite.common.endpoint_settings import is_url
from reliability_suite.common.user_code import wrap_errors
from reliability_suite.common.validation import explain
from reliability_suite.errors import ModelError, SettingsError
from reliability_suite.models.base import Model
from reliability_suite.models.options import ModelOptions
from reliability_suite.models.served import ServedModel


def load_model(source: object, **options: Any) -> Model:
    """Load a checkpoint, or take up a server's URL, an adapter or a live module.

    The keywords are those of `ModelOptions`.
    """
    paths = {name: os.fspath(value) for name, value in options.items() if isinstance(value, os.PathLike)}
    try:
        checked = ModelOptions(**options | paths)
    except ValidationError as error:
        raise SettingsError(f"load_model: {explain(error)}") from None
    return open_model(source, checked).load()


def open_model(source: object, options: ModelOptions) -> Model:
    """As `load_model`, but the weights load when they are first needed."""
    if not isinstance(source, str | os.PathLike):
        return _in_memory(source, options, name=type(source).__name__)
    name = os.fspath(source)
    if not name.strip():
        raise SettingsError("the model's path is empty")
    if is_url(name):
        return ServedModel(name, options)
    if _HOST_AND_PORT.fullmatch(name) and not Path(name).exists():
        raise SettingsError(f"a server's address starts with http:// or https://, as in http://{name}")
    if names_a_factory(name):
        return _in_memory(call_factory(name, options), ModelOptions(batch_size=options.batch_size), name)
    from reliability_suite.models.families.recognition import open_checkpoint

    return open_checkpoint(name, options)


def _in_memory(source: object, options: ModelOptions, name: str) -> Model:
    if isinstance(source, MaskedAdapter | LoopAdapter):
        from reliability_suite.models.adapted import AdaptedLoop, AdaptedMasked

        kind: Any = AdaptedMasked if isinstance(source, MaskedAdapter) else AdaptedLoop
        source = kind(source, name, options.batch_size)
    if isinstance(source, Model):
        for option in options.model_dump(exclude={"batch_size"}, exclude_defaults=True):
            raise SettingsError(f"{source.name} is already built, so it cannot honour {option}")
        return source.untrusted()
    from reliability_suite.models.families.recognition import open_live

    return open_live(source, options, name)


_HOST_AND_PORT = re.compile(r"[\w.-]+:\d+(?:/[\w./-]*)?")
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
